/* The reference for merge and append, which change a call's tensors in place. */
#include <math.h>
#include <string.h>

#include "common/half.h"
#include "gen/reference/layout.h"
#include "gen/reference/reference.h"

/* A result with no keys may hold anything, so it is not read. */
static void add_result(const lacuna_problem *problem, const void *row, double weight, double *sums) {
    for (int c = 0; weight != 0 && c < problem->value_dim; c++)
        sums[c] += weight * lc_load_element(problem->dtype, problem->options & LACUNA_FLOAT32_OUT ? 4 : 2, row, c);
}

static void merge_row(const lacuna_problem *problem, const lacuna_call *call, int entry, int row, int head,
                      double sink) {
    bool float32 = problem->options & LACUNA_FLOAT32_OUT;
    size_t element_bytes = float32 ? sizeof(float) : sizeof(uint16_t);
    void *out = lc_tensor_row(&call->out, element_bytes, entry, row, head);
    float *lse = lc_tensor_row(&call->lse, sizeof(float), entry, row, head);
    double own = *lse, other = *(const float *)lc_tensor_row(&call->other_lse, sizeof(float), entry, row, head);
    double peak = fmax(fmax(own, other), sink), both = peak, sums[LC_REFERENCE_MOST_DIM] = {0};
    if (peak != -INFINITY) {
        both = peak + log(exp(own - peak) + exp(other - peak) + exp(sink - peak));
        add_result(problem, out, exp(own - both), sums);
        add_result(problem, lc_tensor_row(&call->other_out, element_bytes, entry, row, head), exp(other - both), sums);
    }
    lc_write_row(problem->dtype, float32, sums, problem->value_dim, out);
    *lse = (float)both;
}

static void merge_sequence(const lacuna_problem *problem, const lacuna_call *call, int batch) {
    lc_held_tokens queries = lc_held_in_tensor(&call->queries, batch);
    for (int i = 0; i < queries.count; i++)
        for (int head = 0; head < call->heads; head++)
            merge_row(problem, call, queries.entry, queries.row + i, head, lc_sink_at(&call->inputs[0], batch, head));
}

static void store_row(const lacuna_problem *problem, const uint16_t *fresh, int count, float scale, void *cached) {
    if (!cached)
        return;
    if (!(problem->options & LACUNA_FP8_CACHE)) {
        memcpy(cached, fresh, count * sizeof *fresh);
        return;
    }
    for (int c = 0; c < count; c++)
        ((uint8_t *)cached)[c] = lc_e4m3_from_double(lc_half_to_float(problem->dtype, fresh[c]) / (scale ? scale : 1));
}

/* Tokens go in order, so in a rolling cache the last one for a slot stays. */
static void append_sequence(const lacuna_problem *problem, const lacuna_call *call, int batch) {
    lc_held_sequence sequence = lc_held_sequence_of(problem, call, batch);
    const lc_held_tokens *queries = &sequence.queries, *keys = &sequence.keys;
    for (int i = 0; i < queries->count; i++) {
        int index = queries->position + i - keys->position, row = queries->row + i;
        for (int head = 0; index >= 0 && index < keys->count && head < call->kv_heads; head++) {
            store_row(problem, lc_tensor_row(&call->new_k, sizeof(uint16_t), queries->entry, row, head), problem->dim,
                      call->k_scale, lc_cached_row(problem, call, &call->k, keys, index, head));
            store_row(problem, lc_tensor_row(&call->new_v, sizeof(uint16_t), queries->entry, row, head),
                      problem->value_dim, call->v_scale, lc_cached_row(problem, call, &call->v, keys, index, head));
        }
    }
}

void lc_reference_in_place(const lacuna_problem *problem, const lacuna_call *call) {
    for (int batch = 0; batch < call->batch; batch++)
        (problem->operation == LACUNA_MERGE ? merge_sequence : append_sequence)(problem, call, batch);
}
