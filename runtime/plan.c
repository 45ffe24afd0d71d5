/* Loading a variant on a device, and what a plan tells about itself. */
#include "runtime/plan.h"

#include <stdlib.h>
#include <string.h>

#include "common/error.h"

static const char *const origin_texts[] = {
    [LACUNA_THIS_SIZE] = "this GPU and size",
    [LACUNA_NEAREST_SIZE] = "nearest size",
    [LACUNA_SAME_ARCH] = "same architecture",
    [LACUNA_COST_MODEL] = "cost model",
};

const char *lacuna_version(void) { return LC_VERSION; }

static lacuna_status load_kernels(lacuna_plan *plan, const lc_image *image, lacuna_error *err) {
    const lc_driver *driver = &plan->device.driver;
    for (int i = 0; i < plan->manifest.unit_count; i++) {
        CUmodule module;
        LC_TRY(lc_cuda(driver, driver->module_load(&module, image->cubins[i].data),
                       "load a kernel (the driver may be older than the NVRTC that compiled it)", err));
        plan->modules[i] = module;
    }
    for (int i = 0; i < plan->manifest.launch_count; i++) {
        const lc_launch *launch = &plan->manifest.launches[i];
        CUresult result = driver->module_function(&plan->functions[i], plan->modules[launch->unit], launch->entry);
        LC_TRY(lc_cuda(driver, result, "find a kernel in its cubin", err));
        result = driver->function_set_attribute(plan->functions[i], CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                                launch->shared_bytes);
        LC_TRY(lc_cuda(driver, result, "give a kernel its shared memory", err));
    }
    return LACUNA_OK;
}

/* Loading allocates, which would void a graph capture in progress on any thread unless this one is in relaxed mode. */
static lacuna_status load_beside_captures(lacuna_plan *plan, const lc_image *image, lacuna_error *err) {
    LC_TRY(lc_device_enter(&plan->device, err));
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    plan->device.driver.exchange_capture_mode(&mode);
    lacuna_status status = load_kernels(plan, image, err);
    plan->device.driver.exchange_capture_mode(&mode);
    lc_device_leave(&plan->device);
    return status;
}

lacuna_status lc_plan_load(const lc_image *image, const lc_choice *choice, lacuna_origin origin, int device,
                           lacuna_plan **out, lacuna_error *err) {
    *out = NULL;
    lacuna_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return lc_no_memory(err);
    plan->manifest = image->manifest;
    lacuna_plan_details *details = &plan->details;
    *details = (lacuna_plan_details){
        .origin = origin,
        .origin_text = origin_texts[origin],
        .variant = strdup(choice->variant),
        .gpu = strdup(origin == LACUNA_COST_MODEL ? "" : choice->gpu),
        .time_us = choice->time_us,
        .stale = origin != LACUNA_COST_MODEL && lc_choice_is_stale(choice),
        .problem = choice->problem,
        .device = device,
        .launch_count = plan->manifest.launch_count,
        .input_count = plan->manifest.input_count,
        .inputs = plan->manifest.inputs,
        .retention = plan->manifest.retention,
        .layer = plan->manifest.layer,
    };
    details->problem.pattern = strdup(choice->problem.pattern);
    details->problem.parameters = strdup(choice->problem.parameters);

    bool copied = details->variant && details->gpu && details->problem.pattern && details->problem.parameters;
    lacuna_status status = copied ? lc_device_open(device, &plan->device, err) : lc_no_memory(err);
    if (status == LACUNA_OK)
        status = load_beside_captures(plan, image, err);
    if (status == LACUNA_OK)
        *out = plan;
    else
        lacuna_plan_close(plan);
    return status;
}

void lacuna_plan_close(lacuna_plan *plan) {
    if (!plan)
        return;
    if (plan->modules[0] && lc_device_enter(&plan->device, NULL) == LACUNA_OK) {
        for (int i = 0; i < plan->manifest.unit_count && plan->modules[i]; i++)
            plan->device.driver.module_unload(plan->modules[i]);
        lc_device_leave(&plan->device);
    }
    lc_device_close(&plan->device);
    free((char *)plan->details.variant);
    free((char *)plan->details.gpu);
    free((char *)plan->details.problem.pattern);
    free((char *)plan->details.problem.parameters);
    free(plan);
}

const lacuna_plan_details *lacuna_plan_info(const lacuna_plan *plan) { return &plan->details; }

int lacuna_plan_input(const lacuna_plan *plan, const char *name) {
    for (int i = 0; i < plan->manifest.input_count; i++) {
        if (!strcmp(plan->manifest.inputs[i].name, name))
            return i;
    }
    return -1;
}
