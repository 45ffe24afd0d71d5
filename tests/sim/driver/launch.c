/* Checks a launch against the device's limits and runs it, with any fault that LACUNA_SIM_FAULT asks for. */
#include "tests/sim/driver/driver.h"

#include <unistd.h>

/* The selector is empty, ":launch=N", ":module=N" or ":ptx=TEXT". */
static bool is_selected(const char *selector, CUmodule m) {
    const char *value = strchrnul(selector, '=') + 1;
    if (!strncmp(selector, ":launch=", value - selector))
        return strtoull(value, NULL, 10) == lc_driver.launches;
    if (!strncmp(selector, ":module=", value - selector))
        return strtoull(value, NULL, 10) == m->number;
    if (!strncmp(selector, ":ptx=", value - selector))
        return strstr(m->contents.ptx, value);
    if (*selector)
        lc_refuse(CUDA_SUCCESS, "LACUNA_SIM_FAULT has the unknown selector '%s'", selector);
    return !*selector;
}

static bool injects(const char *faults, const char *kind, CUmodule m) {
    char *list = strdupa(faults);
    for (char *fault; (fault = strsep(&list, ";"));)
        if (!strncmp(fault, kind, strlen(kind)) && is_selected(fault + strlen(kind), m))
            return true;
    return false;
}

static CUresult inject_faults(launch *l, CUmodule m) {
    const char *faults = getenv("LACUNA_SIM_FAULT");
    if (!faults)
        return CUDA_SUCCESS;
    if (injects(faults, "abort", m))
        abort();
    while (injects(faults, "hang", m))
        pause();
    l->spoil_results = injects(faults, "wrong", m);
    if (injects(faults, "crash", m))
        return lc_refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "%s crashed, as LACUNA_SIM_FAULT asks", l->kernel->name);
    return CUDA_SUCCESS;
}

/* As on hardware, it is a later call that reports a kernel's failure. */
void lc_run_launch(CUcontext context, const operation *op) {
    lc_driver.launches++;
    lc_driver.counts.launches++;
    if (lc_driver.skips_work)
        return;
    launch l = op->launch;
    const char *seed = getenv("LACUNA_SIM_SEED");
    l.seed = seed ? strtoull(seed, NULL, 10) : 0;
    u64 duration_ns = 0;
    context->sticky_error = inject_faults(&l, op->function->module);
    if (!context->sticky_error)
        context->sticky_error = lc_run_grid(&l, &lc_driver.counts, &duration_ns);
    context->clock_ns += duration_ns;
}

static CUresult check_shape(const launch *l, CUfunction function) {
    const ptx_kernel *k = l->kernel;
    u64 threads = (u64)l->block[0] * l->block[1] * l->block[2];
    if (l->grid[0] - 1 >= INT32_MAX || l->grid[1] - 1 >= UINT16_MAX || l->grid[2] - 1 >= UINT16_MAX)
        return lc_refuse(CUDA_ERROR_INVALID_VALUE, "%s cannot run on a grid of %u x %u x %u", k->name, l->grid[0],
                         l->grid[1], l->grid[2]);
    if (!threads || threads > k->max_threads || l->block[2] > 64 ||
        (k->required_threads && threads != k->required_threads))
        return lc_refuse(CUDA_ERROR_INVALID_VALUE, "%s cannot run with %u x %u x %u threads", k->name, l->block[0],
                         l->block[1], l->block[2]);
    if ((int)threads > lc_thread_limit(k))
        return lc_refuse(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "%s has too many registers for %lu threads", k->name,
                         threads);
    if ((s64)l->dynamic_shared_bytes > function->dynamic_shared_limits[l->device])
        return lc_refuse(CUDA_ERROR_INVALID_VALUE,
                         "%s is launched with %u bytes of dynamic shared memory; its attribute allows %d", k->name,
                         l->dynamic_shared_bytes, function->dynamic_shared_limits[l->device]);
    return CUDA_SUCCESS;
}

static CUresult gather_parameters(const launch *l, void **values, void **extra) {
    const ptx_kernel *k = l->kernel;
    if (values && !extra) {
        for (int i = 0; i < arrlen(k->parameters); i++)
            memcpy(l->parameters + k->parameters[i].offset, values[i], k->parameters[i].bytes);
        return CUDA_SUCCESS;
    }
    const void *buffer = "";
    size_t bytes = 0;
    for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else
            bytes = *(size_t *)extra[1];
    }
    if (values || bytes < k->parameter_bytes)
        return lc_refuse(CUDA_ERROR_INVALID_VALUE, "%s takes %u bytes of parameters, given one way", k->name,
                         k->parameter_bytes);
    memcpy(l->parameters, buffer, k->parameter_bytes);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ, unsigned blockDimX,
                        unsigned blockDimY, unsigned blockDimZ, unsigned sharedMemBytes, CUstream hStream,
                        void **kernelParams, void **extra) {
    ENTER();
    CUcontext context;
    TRY(lc_stream_context(hStream, &context));
    TRY(lc_check_function(f, context));
    _Alignas(16) char parameters[f->kernel->parameter_bytes + 1];
    launch l = {f->kernel,
                {gridDimX, gridDimY, gridDimZ},
                {blockDimX, blockDimY, blockDimZ},
                sharedMemBytes,
                parameters,
                context->ordinal,
                lc_driver.sm_count};
    TRY(check_shape(&l, f));
    TRY(gather_parameters(&l, kernelParams, extra));
    return lc_submit(hStream, &(operation){OPERATION_LAUNCH, l, f, f->kernel->parameter_bytes});
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams, void **extra) {
    for (unsigned i = 0; i < config->numAttrs; i++) {
        CUlaunchAttributeID id = config->attrs[i].id;
        if (id != CU_LAUNCH_ATTRIBUTE_IGNORE && id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            return lc_refuse(CUDA_ERROR_NOT_SUPPORTED, "launch attribute %d is not simulated", id);
    }
    return cuLaunchKernel(f, config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX, config->blockDimY,
                          config->blockDimZ, config->sharedMemBytes, config->hStream, kernelParams, extra);
}
