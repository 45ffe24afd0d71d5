/* Modules, libraries and their functions. A CUkernel is a CUfunction of a module that has no context. */
#include "tests/sim/driver/driver.h"

static CUresult check_target(const ptx_module *m, CUcontext context) {
    int number = context->architecture->number;
    if (m->target_suffix == 'a' ? m->target == number : m->target / 10 == number / 10 && m->target <= number)
        return CUDA_SUCCESS;
    return lc_refuse(CUDA_ERROR_NO_BINARY_FOR_GPU, "a cubin for sm_%d%.1s does not run on sm_%d", m->target,
                     &m->target_suffix, number);
}

static u64 allocate_variable(void *owner, size_t bytes) { return lc_allocate(((CUmodule)owner)->context, bytes); }

static void destroy(CUmodule m) {
    for (int i = 0; i < arrlen(m->contents.variables); i++)
        lc_release(m->contents.variables[i].address);
    lc_free_module(&m->contents);
    arrfree(m->functions);
    free(m);
}

static CUresult load(CUmodule *loaded, CUcontext context, const void *image) {
    if (!image)
        return CUDA_ERROR_INVALID_VALUE;
    CUmodule m = calloc(1, sizeof *m);
    m->context = context;
    CUresult result = lc_open_cubin(&m->contents, image) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
    if (!result && context)
        result = check_target(&m->contents, context);
    if (!result && !lc_parse_module(&m->contents, allocate_variable, m))
        result = CUDA_ERROR_INVALID_PTX;
    if (result) {
        destroy(m);
        return result;
    }
    for (const ptx_kernel *k = m->contents.kernels; k < m->contents.kernels + arrlen(m->contents.kernels); k++) {
        struct CUfunc_st function = {k, m};
        for (int device = 0; device < MAX_DEVICES; device++)
            function.dynamic_shared_limits[device] = DEFAULT_SHARED_LIMIT - (int)k->static_shared_bytes;
        arrput(m->functions, function);
    }
    m->number = ++lc_driver.modules_loaded;
    lc_driver.counts.modules_loaded++;
    arrput(lc_driver.modules, m);
    *loaded = m;
    return CUDA_SUCCESS;
}

static CUresult find_module(CUmodule m, int *index) {
    for (*index = 0; *index < arrlen(lc_driver.modules); ++*index)
        if (lc_driver.modules[*index] == m)
            return CUDA_SUCCESS;
    return CUDA_ERROR_INVALID_HANDLE;
}

static CUresult unload(CUmodule m) {
    int index;
    TRY(find_module(m, &index));
    arrdel(lc_driver.modules, index);
    destroy(m);
    return CUDA_SUCCESS;
}

void lc_unload_context_modules(CUcontext context) {
    for (int i = (int)arrlen(lc_driver.modules); i--;)
        if (lc_driver.modules[i]->context == context)
            unload(lc_driver.modules[i]);
}

CUresult lc_check_function(CUfunction function, CUcontext context) {
    for (int i = (int)arrlen(lc_driver.modules); i--;) {
        CUmodule m = lc_driver.modules[i];
        if (function < m->functions || function >= m->functions + arrlen(m->functions))
            continue;
        if (m->context && m->context != context)
            return lc_refuse(CUDA_ERROR_INVALID_HANDLE, "%s was loaded on device %d, and is used on device %d",
                             function->kernel->name, m->context->ordinal, context->ordinal);
        return check_target(&m->contents, context);
    }
    return lc_refuse(CUDA_ERROR_INVALID_HANDLE, "the function belongs to no loaded module");
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER_CONTEXT();
    TRY(lc_check_unsafe_call("cuModuleLoadData"));
    return load(module, lc_current_context(), image);
}

CUresult cuModuleUnload(CUmodule hmod) {
    ENTER_CONTEXT();
    return unload(hmod);
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
    ENTER();
    int index;
    TRY(find_module(hmod, &index));
    for (CUfunction f = hmod->functions; f < hmod->functions + arrlen(hmod->functions); f++)
        if (!strcmp(f->kernel->name, name)) {
            *hfunc = f;
            return CUDA_SUCCESS;
        }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *jitOptions, void **jitOptionsValues,
                           unsigned numJitOptions, CUlibraryOption *libraryOptions, void **libraryOptionValues,
                           unsigned numLibraryOptions) {
    ENTER();
    (void)jitOptions, (void)jitOptionsValues, (void)numJitOptions;
    (void)libraryOptions, (void)libraryOptionValues, (void)numLibraryOptions;
    return load((CUmodule *)library, NULL, code);
}

CUresult cuLibraryUnload(CUlibrary library) {
    ENTER();
    return unload((CUmodule)library);
}

CUresult cuLibraryGetKernel(CUkernel *pKernel, CUlibrary library, const char *name) {
    return cuModuleGetFunction((CUfunction *)pKernel, (CUmodule)library, name);
}

CUresult cuKernelGetFunction(CUfunction *pFunc, CUkernel kernel) {
    ENTER_CONTEXT();
    *pFunc = (CUfunction)kernel;
    return lc_check_function(*pFunc, lc_current_context());
}

static CUresult set_attribute(CUfunction f, CUcontext context, CUfunction_attribute attribute, int value) {
    TRY(lc_check_function(f, context));
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)
        return value >= -1 && value <= 100 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return lc_refuse(CUDA_ERROR_INVALID_VALUE, "function attribute %d cannot be set", attribute);
    int limit = lc_shared_limit(context->architecture) - (int)f->kernel->static_shared_bytes;
    if (value < 0 || value > limit)
        return lc_refuse(CUDA_ERROR_INVALID_VALUE, "%s asks for %d bytes of dynamic shared memory; the limit is %d",
                         f->kernel->name, value, limit);
    f->dynamic_shared_limits[context->ordinal] = value;
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value) {
    ENTER_CONTEXT();
    return set_attribute(hfunc, lc_current_context(), attrib, value);
}

CUresult cuKernelSetAttribute(CUfunction_attribute attrib, int val, CUkernel kernel, CUdevice dev) {
    ENTER();
    TRY(lc_check_device(dev));
    return set_attribute((CUfunction)kernel, &lc_driver.devices[dev], attrib, val);
}

/* Registers go to warps in eights, from four equal files. */
static int warps_per_sm(const ptx_kernel *k) {
    return REGISTERS_PER_SM / 4 / (int)(round_up(k->hardware_registers, 8) * LANES) * 4;
}

int lc_thread_limit(const ptx_kernel *k) {
    return warps_per_sm(k) * LANES < (int)k->max_threads ? warps_per_sm(k) * LANES : (int)k->max_threads;
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc) {
    ENTER_CONTEXT();
    TRY(lc_check_function(hfunc, lc_current_context()));
    const ptx_kernel *k = hfunc->kernel;
    const int values[] = {
        [CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = lc_thread_limit(k),
        [CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = (int)k->static_shared_bytes,
        [CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES] = (int)k->hardware_stack_bytes,
        [CU_FUNC_ATTRIBUTE_NUM_REGS] = (int)k->hardware_registers,
        [CU_FUNC_ATTRIBUTE_PTX_VERSION] = k->module->target,
        [CU_FUNC_ATTRIBUTE_BINARY_VERSION] = k->module->target,
        [CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = hfunc->dynamic_shared_limits[lc_current_context()->ordinal],
    };
    if (attrib >= COUNT_OF(values))
        return lc_refuse(CUDA_ERROR_INVALID_VALUE, "function attribute %d is not simulated", attrib);
    *pi = values[attrib];
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *numBlocks, CUfunction func, int blockSize,
                                                     size_t dynamicSMemSize) {
    ENTER_CONTEXT();
    CUcontext context = lc_current_context();
    TRY(lc_check_function(func, context));
    if (blockSize < 1)
        return CUDA_ERROR_INVALID_VALUE;
    const architecture *a = context->architecture;
    int warps = (int)round_up(blockSize, LANES) / LANES;
    int shared_bytes = (int)round_up(SHARED_START + func->kernel->static_shared_bytes + dynamicSMemSize, 128);
    bool launchable = blockSize <= lc_thread_limit(func->kernel) &&
                      (s64)dynamicSMemSize <= func->dynamic_shared_limits[context->ordinal];
    const int limits[] = {a->threads_per_sm / LANES / warps, warps_per_sm(func->kernel) / warps,
                          a->shared_bytes_per_sm / shared_bytes};
    *numBlocks = launchable ? a->blocks_per_sm : 0;
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        *numBlocks = limits[i] < *numBlocks ? limits[i] : *numBlocks;
    return CUDA_SUCCESS;
}
