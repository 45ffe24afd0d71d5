/* Packed batches, shards, pages and rolling caches, as plain address arithmetic. */
#include "gen/reference/layout.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/half.h"
#include "templates/base/dropout.h"

static int within(int64_t x, int64_t least, int64_t most) { return (int)(x < least ? least : x > most ? most : x); }

lc_held_tokens lc_held_in_tensor(const lacuna_tokens *tokens, int batch) {
    lc_held_tokens held = {.count = tokens->capacity, .entry = batch};
    if (tokens->offsets) {
        held.entry = 0;
        held.row = within(tokens->offsets[batch], 0, tokens->capacity);
        held.count = within(tokens->offsets[batch + 1], held.row, tokens->capacity) - held.row;
    }
    if (tokens->lengths)
        held.count = within(tokens->lengths[batch], 0, held.count);
    return held;
}

static lc_held_tokens held_in_cache(const lacuna_problem *problem, const lacuna_call *call, int batch) {
    const lacuna_pages *pages = &call->pages;
    bool rolling = problem->options & LACUNA_ROLLING_CACHE;
    int count = call->keys.capacity;
    if (call->keys.lengths)
        count = within(call->keys.lengths[batch], 0, rolling ? LACUNA_MAX_LENGTH : count);
    if (problem->page_size && pages->starts && !rolling) {
        int64_t full_pages = (int64_t)pages->starts[batch + 1] - pages->starts[batch] - 1;
        int last = pages->last_lengths ? within(pages->last_lengths[batch], 0, problem->page_size) : problem->page_size;
        count = within(full_pages * problem->page_size + last, 0, count);
    }
    return (lc_held_tokens){.count = count, .entry = batch};
}

static void place(lc_held_tokens *held, const lacuna_tokens *tokens) {
    held->total = tokens->total ? tokens->total : held->count;
    held->position = tokens->first;
    held->count = within(held->total - tokens->first, 0, held->count);
}

lc_held_sequence lc_held_sequence_of(const lacuna_problem *problem, const lacuna_call *call, int batch) {
    bool cached = problem->page_size || problem->options & LACUNA_ROLLING_CACHE;
    lc_held_sequence sequence = {lc_held_in_tensor(&call->queries, batch),
                                 cached ? held_in_cache(problem, call, batch) : lc_held_in_tensor(&call->keys, batch)};
    place(&sequence.queries, &call->queries);
    place(&sequence.keys, &call->keys);
    sequence.queries.position += sequence.keys.total - sequence.queries.total;
    return sequence;
}

bool *lc_held_slots(const lacuna_problem *problem, const lacuna_call *call, const lacuna_tokens *tokens,
                    int64_t *count) {
    *count = (int64_t)tokens->capacity * (tokens->offsets ? 1 : call->batch);
    bool *held = calloc((size_t)*count + 1, sizeof *held);
    for (int batch = 0; held && batch < call->batch; batch++) {
        lc_held_sequence sequence = lc_held_sequence_of(problem, call, batch);
        lc_held_tokens span = tokens == &call->keys ? sequence.keys : sequence.queries;
        for (int i = 0; i < span.count; i++)
            held[(int64_t)span.entry * tokens->capacity + span.row + i] = true;
    }
    return held;
}

void *lc_tensor_row(const lacuna_tensor *tensor, size_t element_bytes, int entry, int row, int head) {
    int64_t index = entry * tensor->batch_stride + row * tensor->token_stride + head * tensor->head_stride;
    return (char *)tensor->data + index * (int64_t)element_bytes;
}

void *lc_cached_row(const lacuna_problem *problem, const lacuna_call *call, const lacuna_tensor *tensor,
                    const lc_held_tokens *keys, int index, int kv_head) {
    int entry = keys->entry, slot = keys->row + index, keep = call->rolling_keep;
    if (problem->options & LACUNA_ROLLING_CACHE && slot >= keep)
        slot = keep + (slot - keep) % (call->keys.capacity - keep);
    if (problem->page_size) {
        const lacuna_pages *pages = &call->pages;
        int64_t first_page =
            pages->starts ? within(pages->starts[entry], 0, INT32_MAX) : (int64_t)entry * pages->stride;
        entry = pages->table[first_page + slot / problem->page_size];
        slot %= problem->page_size;
        if (entry < 0 || entry >= pages->count)
            return NULL;
    }
    return lc_tensor_row(tensor, problem->options & LACUNA_FP8_CACHE ? 1 : sizeof(uint16_t), entry, slot, kv_head);
}

void lc_read_cached(const lacuna_problem *problem, const lacuna_call *call, const lacuna_tensor *tensor,
                    const lc_held_tokens *keys, int index, int kv_head, double *values) {
    int count = tensor == &call->v ? lc_value_dim(problem) : problem->dim;
    const void *row = lc_cached_row(problem, call, tensor, keys, index, kv_head);
    if (!row) {
        memset(values, 0, (size_t)count * sizeof *values);
        return;
    }
    if (!(problem->options & LACUNA_FP8_CACHE)) {
        lc_halves_to_doubles(problem->dtype, row, count, values);
        return;
    }
    const uint8_t *bytes = row;
    double scale = tensor == &call->v ? call->v_scale : call->k_scale;
    for (int c = 0; c < count; c++)
        values[c] = lc_e4m3_to_float(bytes[c]) * (scale == 0 ? 1 : scale);
}

void lc_write_row(lacuna_dtype dtype, bool float32, const double *values, int count, void *to) {
    for (int c = 0; c < count; c++)
        lc_store_element(dtype, float32 ? 4 : 2, to, c, values[c]);
}

double lc_score_scale(const lacuna_problem *problem, const lacuna_call *call) {
    return call->scale != 0 ? call->scale : 1 / sqrt(problem->dim);
}

double lc_sink_at(const lacuna_input *sinks, int batch, int head) {
    if (!sinks->data || head >= sinks->columns)
        return -INFINITY;
    return ((const float *)sinks->data)[batch * sinks->batch_stride + head];
}

double lc_sink_of(const lc_pattern *pattern, const lacuna_call *call, int batch, int head) {
    return pattern->sink_input >= 0 ? lc_sink_at(&call->inputs[pattern->sink_input], batch, head) : -INFINITY;
}

double lc_dropout_factor(const lacuna_call *call, int batch, int head, int q, int k) {
    if (call->dropout == 0)
        return 1;
    lc_dropout dropout = lc_dropout_for(*call->dropout_seed, batch, head, call->dropout);
    return lc_dropout_keeps(dropout, q, k) ? 1 / (1 - (double)call->dropout) : 0;
}
