/* Running a plan: lay out the workspace, describe the tensors to TMA, and launch. */
#include <math.h>
#include <string.h>

#include "common/error.h"
#include "runtime/call.h"
#include "runtime/plan.h"

enum { REGION_ALIGNMENT = 256, SWIZZLED_BASE_ALIGNMENT = 128, MAP_RANK = 5 };

_Static_assert(sizeof(lc_tensor_map) == sizeof(CUtensorMap), "kernels declare their own tensor map");

lc_workspace_layout lc_lay_out_workspace(const lc_manifest *manifest, const int64_t sizes[LC_SIZE_COUNT]) {
    lc_workspace_layout layout = {0};
    for (int cleared = 1; cleared >= 0; cleared--) {
        for (int i = 0; i < manifest->region_count; i++) {
            if (manifest->regions[i].cleared != cleared)
                continue;
            size_t bytes = lc_formula_value(&manifest->regions[i].bytes, sizes);
            layout.offsets[i] = layout.bytes;
            layout.bytes += (bytes + REGION_ALIGNMENT - 1) / REGION_ALIGNMENT * REGION_ALIGNMENT;
        }
        if (cleared)
            layout.cleared_bytes = layout.bytes;
    }
    return layout;
}

size_t lacuna_workspace_bytes(const lacuna_plan *plan, const lacuna_call *call) {
    if (!plan || !call || call->batch <= 0 || call->heads < 0 || call->kv_heads < 0 || call->queries.capacity < 0 ||
        call->keys.capacity < 0 || call->queries.total < 0 || call->keys.total < 0)
        return 0;
    int64_t sizes[LC_SIZE_COUNT];
    lc_call_sizes(&plan->details.problem, call, plan->device.info.sm_count, sizes);
    return lc_lay_out_workspace(&plan->manifest, sizes).bytes;
}

static bool encode_map(const lc_driver *driver, const lc_map_recipe *recipe, const lc_shaped_tensor *shaped,
                       lc_tensor_map *out) {
    const lacuna_tensor *tensor = &shaped->tensor;
    if (shaped->element_bytes != 2 || shaped->tokens == 0 || (uintptr_t)tensor->data % SWIZZLED_BASE_ALIGNMENT != 0)
        return false;
    int64_t residues = shaped->tokens < recipe->stride ? shaped->tokens : recipe->stride;
    const cuuint64_t extents[MAP_RANK] = {shaped->columns, shaped->heads, shaped->tokens / residues, residues,
                                          shaped->batch};
    const uint64_t steps[MAP_RANK - 1] = {tensor->head_stride, (uint64_t)tensor->token_stride * recipe->stride,
                                          tensor->token_stride, tensor->batch_stride};
    cuuint64_t stride_bytes[MAP_RANK - 1];
    for (int i = 0; i < MAP_RANK - 1; i++) {
        /* An axis of one entry may have any stride in a call, but needs a valid one here. */
        stride_bytes[i] = 2 * (extents[i + 1] == 1 ? (uint64_t)shaped->columns : steps[i]);
        if (stride_bytes[i] == 0 || stride_bytes[i] >> 40)
            return false;
    }
    const cuuint32_t box[MAP_RANK] = {recipe->swizzle_bytes / 2, recipe->box_heads, recipe->box_rows, 1, 1};
    const cuuint32_t element_steps[MAP_RANK] = {1, 1, 1, 1, 1};
    CUtensorMapSwizzle swizzle = recipe->swizzle_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                 : recipe->swizzle_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                 : recipe->swizzle_bytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
                                                               : CU_TENSOR_MAP_SWIZZLE_NONE;
    /* A copy moves bits and fills with zeros, so one 16-bit type serves both dtypes. */
    return driver->encode_map((CUtensorMap *)out, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, MAP_RANK, tensor->data, extents,
                              stride_bytes, box, element_steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                              CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

/* One run, once its call is checked. */
typedef struct {
    const lacuna_plan *plan;
    int tensor_count;
    lc_shaped_tensor tensors[LC_MAX_TENSORS];
    int64_t sizes[LC_SIZE_COUNT];
    CUstream stream;
} checked_run;

static bool encode_maps(const checked_run *run, const lc_launch *launch, lc_params *params) {
    static const size_t offsets[] = {
        [LC_TENSOR_Q] = offsetof(lacuna_call, q),
        [LC_TENSOR_K] = offsetof(lacuna_call, k),
        [LC_TENSOR_V] = offsetof(lacuna_call, v),
        [LC_TENSOR_GRAD_OUT] = offsetof(lacuna_call, grad_out),
    };
    for (int i = 0; i < launch->map_count; i++) {
        const lc_shaped_tensor *shaped = run->tensors, *end = run->tensors + run->tensor_count;
        while (shaped < end && shaped->offset != offsets[launch->maps[i].tensor])
            shaped++;
        if (shaped == end || !encode_map(&run->plan->device.driver, &launch->maps[i], shaped, &params->maps[i]))
            return false;
    }
    return true;
}

static unsigned grid_blocks(const lc_launch *launch, const int64_t sizes[LC_SIZE_COUNT]) {
    int64_t resident = launch->blocks_per_sm * sizes[LC_SIZE_SMS], wanted = lc_formula_value(&launch->blocks, sizes);
    return wanted > 0 && wanted < resident ? wanted : resident;
}

/* Points the call at the keys and values that the first launch has left in the workspace. */
static void use_compressed_keys(checked_run *run, lc_params *params) {
    const lc_manifest *manifest = &run->plan->manifest;
    const lacuna_problem *problem = &run->plan->details.problem;
    lacuna_call *call = &params->call;
    call->keys = (lacuna_tokens){manifest->compressed_keys};
    for (int i = 0; i < 2; i++) {
        int64_t width = i ? problem->value_dim : problem->dim, row = width * call->kv_heads;
        *(i ? &call->v : &call->k) =
            (lacuna_tensor){params->regions[manifest->region_count - 2 + i], row * call->keys.capacity, row, width};
    }
    run->tensor_count = lc_call_tensors(problem, call, run->tensors);
}

static lacuna_status launch_all(checked_run *run, lc_params *params, void *workspace, size_t cleared_bytes,
                                lacuna_error *err) {
    const lacuna_plan *plan = run->plan;
    const lc_driver *driver = &plan->device.driver;
    if (cleared_bytes)
        LC_TRY(lc_cuda(driver, driver->fill((CUdeviceptr)workspace, 0, cleared_bytes, run->stream),
                       "clear the workspace", err));
    for (int i = 0; i < plan->manifest.launch_count; i++) {
        const lc_launch *launch = &plan->manifest.launches[i];
        if (i == 1 && plan->manifest.compressed_keys)
            use_compressed_keys(run, params);
        params->maps_usable = encode_maps(run, launch, params);
        /* Each kernel waits for the one before it in follow_earlier_launch. */
        CUlaunchAttribute early = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                   .value.programmaticStreamSerializationAllowed = 1};
        const CUlaunchConfig config = {grid_blocks(launch, run->sizes),
                                       1,
                                       1,
                                       launch->threads,
                                       1,
                                       1,
                                       launch->shared_bytes,
                                       run->stream,
                                       &early,
                                       .numAttrs = i > 0 && plan->device.info.arch >= 90};
        CUresult result = driver->launch(&config, plan->functions[i], (void *[]){params}, NULL);
        LC_TRY(lc_cuda(driver, result, "launch a kernel", err));
    }
    return LACUNA_OK;
}

static void fill_default_scales(lacuna_call *call, int dim) {
    call->scale = call->scale != 0 ? call->scale : (float)(1 / sqrt(dim));
    call->k_scale = call->k_scale != 0 ? call->k_scale : 1;
    call->v_scale = call->v_scale != 0 ? call->v_scale : 1;
}

lacuna_status lacuna_run(const lacuna_plan *plan, const lacuna_call *call, void *workspace, size_t workspace_bytes,
                         void *stream, lacuna_error *err) {
    if (!plan || !call)
        return lc_fail(err, LACUNA_INVALID, "the %s is NULL", plan ? "call" : "plan");
    const lacuna_problem *problem = &plan->details.problem;
    const lc_manifest *manifest = &plan->manifest;
    bool empty = false;
    LC_TRY(lc_check_layer(problem, &manifest->layer, call, err));
    LC_TRY(lc_check_call(problem, call, &empty, err));
    if (empty)
        return LACUNA_OK;

    checked_run run = {.plan = plan, .stream = stream};
    run.tensor_count = lc_call_tensors(problem, call, run.tensors);
    lc_call_sizes(problem, call, plan->device.info.sm_count, run.sizes);
    LC_TRY(lc_check_tensors(run.tensor_count, run.tensors, true, err));
    LC_TRY(lc_check_inputs(problem, manifest->input_count, manifest->inputs, call, err));
    LC_TRY(lc_check_rolling(problem, &manifest->retention, call, err));
    LC_TRY(lc_check_preconditions(manifest, run.sizes, err));
    lc_workspace_layout layout = lc_lay_out_workspace(manifest, run.sizes);
    if (layout.bytes > (workspace ? workspace_bytes : 0))
        return lc_fail(err, LACUNA_INVALID, "the call needs a workspace of %zu bytes, but has %zu", layout.bytes,
                       workspace ? workspace_bytes : 0);
    if (layout.bytes && (uintptr_t)workspace % REGION_ALIGNMENT != 0)
        return lc_fail(err, LACUNA_INVALID, "the workspace must be aligned to %d bytes", REGION_ALIGNMENT);

    lc_params params = {.call = *call, .sm_count = plan->device.info.sm_count};
    if (!lc_is_recurrence(problem, call))
        fill_default_scales(&params.call, problem->dim);
    for (int i = 0; workspace && i < manifest->region_count; i++)
        params.regions[i] = (char *)workspace + layout.offsets[i];
    LC_TRY(lc_device_enter(&plan->device, err));
    lacuna_status status = launch_all(&run, &params, workspace, layout.cleared_bytes, err);
    lc_device_leave(&plan->device);
    return status;
}
