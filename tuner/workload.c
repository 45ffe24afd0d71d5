/* Making workloads. The tensors come from the operation's table in runtime/tensors.c. */
#include "tuner/workload.h"

#include <math.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "common/error.h"
#include "common/half.h"
#include "gen/lower/retention.h"
#include "gen/reference/layer.h"
#include "runtime/tensors.h"

enum { PALETTE_BITS = 12, PALETTE_SIZE = 1 << PALETTE_BITS, VALUES_PER_DRAW = 64 / PALETTE_BITS, ALIGNMENT = 16 };

static const float FP8_SCALE = 1.0f / 16, DROPOUT = 0.1f;

uint64_t lc_draw(uint64_t seed, uint64_t index) { return XXH3_64bits_withSeed(&index, sizeof index, seed); }

void *lc_workload_allocate(lc_workload *workload, size_t bytes) {
    void *memory = NULL;
    if (posix_memalign(&memory, ALIGNMENT, bytes ? bytes : 1) != 0)
        return NULL;
    arrput(workload->allocations, memory);
    return memory;
}

static uint32_t encode(double value, lacuna_dtype dtype, int element_bytes) {
    if (element_bytes < 4)
        return element_bytes == 1 ? lc_e4m3_from_double(value / FP8_SCALE) : lc_half_from_double(dtype, value);
    float single = (float)value;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    return bits;
}

/* Elements are drawn from a small palette of normal numbers, since a large workload has a billion of them. Timing needs
 * real data: a GPU multiplies zeros with less power, and so at a higher clock. */
static void fill_normal(void *data, int64_t count, lacuna_dtype dtype, int element_bytes, uint64_t seed) {
    uint32_t palette[PALETTE_SIZE];
    for (int i = 0; i < PALETTE_SIZE; i++) {
        uint64_t bits = lc_draw(~seed, i);
        double radius = sqrt(-2 * log(((double)(bits >> 32) + 1) * 0x1p-32)),
               angle = 2 * M_PI * (uint32_t)bits * 0x1p-32;
        palette[i] = encode(radius * cos(angle), dtype, element_bytes);
    }
#pragma omp parallel for if (count > 1 << 22)
    for (int64_t first = 0; first < count; first += VALUES_PER_DRAW) {
        uint64_t bits = lc_draw(seed, first);
        for (int64_t i = first; i < first + VALUES_PER_DRAW && i < count; i++, bits >>= PALETTE_BITS) {
            uint32_t value = palette[bits % PALETTE_SIZE];
            if (element_bytes == 1)
                ((uint8_t *)data)[i] = value;
            else if (element_bytes == 2)
                ((uint16_t *)data)[i] = value;
            else
                ((uint32_t *)data)[i] = value;
        }
    }
}

static double tensor_bytes(const lc_shaped_tensor *shaped) {
    return (double)shaped->batch * (double)shaped->tokens *
           (double)(shaped->heads * shaped->columns * shaped->element_bytes);
}

/* The system would grant the memory, and end the process once it is used. The worker holds a second copy. */
static lacuna_status check_room(double bytes, lacuna_error *err) {
    double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    if (2 * bytes <= memory)
        return LACUNA_OK;
    return lc_fail(err, LACUNA_NO_MEMORY,
                   "the problem's tensors take %.1f GiB, more than half of this machine's memory. "
                   "Use smaller sizes: a plan is right at every size",
                   bytes * 0x1p-30);
}

lacuna_status lc_workload_fill_tensors(lc_workload *workload, lacuna_error *err) {
    lc_shaped_tensor tensors[LC_MAX_TENSORS];
    int count = lc_call_tensors(&workload->problem, &workload->call, tensors);
    double total_bytes = 0;
    for (int i = 0; i < count; i++)
        total_bytes += tensor_bytes(&tensors[i]);
    LC_TRY(check_room(total_bytes, err));
    for (int i = 0; i < count; i++) {
        const lc_shaped_tensor *shaped = &tensors[i];
        int64_t token_stride = shaped->heads * shaped->columns,
                elements = shaped->batch * shaped->tokens * token_stride;
        void *data = lc_workload_allocate(workload, elements * shaped->element_bytes);
        if (!data)
            return lc_no_memory(err);
        if (shaped->read)
            fill_normal(data, elements, workload->problem.dtype, shaped->element_bytes, lc_draw(workload->seed, i));
        else
            memset(data, 0xff, elements * shaped->element_bytes);
        *(lacuna_tensor *)((char *)&workload->call + shaped->offset) =
            (lacuna_tensor){data, shaped->tokens * token_stride, token_stride, shaped->columns};
    }
    if (lc_is_recurrence(&workload->problem, &workload->call))
        lc_make_plausible(workload->pattern->layer, &workload->problem, &workload->call);
    return workload->problem.operation == LACUNA_BACKWARD ? lc_workload_prepare_backward(workload, err) : LACUNA_OK;
}

/* One sequence of q_len queries, and the others of one each. */
static lacuna_status mix_queries(lc_workload *workload, lacuna_error *err) {
    const lacuna_problem *problem = &workload->problem;
    int32_t *offsets = lc_workload_allocate(workload, ((size_t)problem->batch + 1) * sizeof *offsets);
    if (!offsets)
        return lc_no_memory(err);
    for (int b = 0; b <= problem->batch; b++)
        offsets[b] = b ? problem->q_len + (b - 1) : 0;
    workload->call.queries = (lacuna_tokens){offsets[problem->batch], offsets};
    return LACUNA_OK;
}

/* A server's lengths are in device memory. */
static lacuna_status give_key_lengths(lc_workload *workload, lacuna_error *err) {
    int32_t *lengths = lc_workload_allocate(workload, workload->problem.batch * sizeof *lengths);
    if (!lengths)
        return lc_no_memory(err);
    for (int b = 0; b < workload->problem.batch; b++)
        lengths[b] = workload->problem.k_len;
    workload->call.keys.lengths = lengths;
    return LACUNA_OK;
}

static void shrink_to_rolling_cache(lc_workload *workload) {
    lacuna_retention retention = lc_retention_of(workload->pattern);
    int32_t slots = lacuna_rolling_capacity(&retention, workload->problem.q_len);
    if (slots)
        workload->call.keys.capacity = slots, workload->call.rolling_keep = retention.keep;
}

/* A server's pages lie in no order. */
static lacuna_status scatter_pages(lc_workload *workload, lacuna_error *err) {
    const lacuna_problem *problem = &workload->problem;
    int32_t stride = (workload->call.keys.capacity - 1) / problem->page_size + 1, count = stride * problem->batch;
    int32_t *table = lc_workload_allocate(workload, count * sizeof *table);
    if (!table)
        return lc_no_memory(err);
    for (int32_t i = 0; i < count; i++) {
        int32_t other = (int32_t)(lc_draw(workload->seed + 1, i) % (i + 1));
        table[i] = other < i ? table[other] : i;
        table[other] = i;
    }
    workload->call.pages = (lacuna_pages){table, .stride = stride, .count = count};
    return LACUNA_OK;
}

static lacuna_status apply_options(lc_workload *workload, lacuna_error *err) {
    const lacuna_problem *problem = &workload->problem;
    lacuna_call *call = &workload->call;
    if (problem->options & LACUNA_MIXED_BATCH)
        LC_TRY(mix_queries(workload, err));
    if (problem->page_size || problem->options & LACUNA_ROLLING_CACHE)
        LC_TRY(give_key_lengths(workload, err));
    if (problem->options & LACUNA_ROLLING_CACHE && workload->pattern)
        shrink_to_rolling_cache(workload);
    if (problem->page_size)
        LC_TRY(scatter_pages(workload, err));
    if (problem->options & LACUNA_FP8_CACHE)
        call->k_scale = call->v_scale = FP8_SCALE;
    if (problem->options & LACUNA_DROPOUT) {
        uint64_t *seed = lc_workload_allocate(workload, sizeof *seed);
        if (!seed)
            return lc_no_memory(err);
        *seed = workload->seed;
        call->dropout = DROPOUT;
        call->dropout_seed = seed;
    }
    return LACUNA_OK;
}

lacuna_status lc_workload_make(const lc_pattern *pattern, const lacuna_problem *problem, uint64_t seed,
                               lc_workload *out, lacuna_error *err) {
    *out = (lc_workload){pattern, .seed = seed};
    LC_TRY(lc_problem_of(pattern, problem, &out->problem, err));
    problem = &out->problem;
    if ((int64_t)problem->batch * (problem->k_len > problem->q_len ? problem->k_len : problem->q_len) >
        LACUNA_MAX_LENGTH)
        return lc_fail(err, LACUNA_INVALID, "a workload holds at most 2^30 tokens over its batch");
    out->call = (lacuna_call){problem->batch, problem->heads, problem->kv_heads, {problem->q_len}, {problem->k_len}};
    out->call.layer = lc_layer_shape(pattern ? pattern->layer : NULL, problem);
    LC_TRY(apply_options(out, err));
    if (pattern)
        LC_TRY(lc_sample_inputs(pattern, problem, out->samples, err));
    memcpy(out->call.inputs, out->samples, sizeof out->samples);
    return lc_workload_fill_tensors(out, err);
}

void lc_workload_free(lc_workload *workload) {
    lc_sample_inputs_free(workload->samples);
    for (int i = 0; i < arrlen(workload->allocations); i++)
        free(workload->allocations[i]);
    arrfree(workload->allocations);
}
