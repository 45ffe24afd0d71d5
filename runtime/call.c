/* Checking a call. This runs on every launch, so it only compares numbers until something is wrong. */
#include "runtime/call.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/error.h"

#define REQUIRE(condition, ...)                                                                                        \
    do {                                                                                                               \
        if (!(condition))                                                                                              \
            return lc_fail(err, LACUNA_INVALID, __VA_ARGS__);                                                          \
    } while (0)

enum { ROW_ALIGNMENT = 16 };

static bool is_aligned(const void *pointer, size_t bytes) { return ((uintptr_t)pointer & (bytes - 1)) == 0; }

static bool is_length(int64_t value) { return value >= 0 && value <= LACUNA_MAX_LENGTH; }

static lacuna_status check_heads(const lacuna_problem *problem, const lacuna_call *call, lacuna_error *err) {
    bool has_heads = problem->operation != LACUNA_APPEND, has_kv_heads = problem->operation != LACUNA_MERGE;
    REQUIRE(!has_heads || call->heads > 0, "call.heads is %d, but must be positive", call->heads);
    REQUIRE(!has_kv_heads || call->kv_heads > 0, "call.kv_heads is %d, but must be positive", call->kv_heads);
    int64_t ratio = problem->heads / problem->kv_heads;
    REQUIRE(!has_heads || !has_kv_heads || call->heads == ratio * call->kv_heads,
            "the call has %d heads and %d kv_heads, but the plan is for %" PRId64 " heads to each kv_head", call->heads,
            call->kv_heads, ratio);
    return LACUNA_OK;
}

static lacuna_status check_tokens(const char *name, const lacuna_tokens *tokens, lacuna_error *err) {
    REQUIRE(is_length(tokens->capacity), "%s.capacity is %d, but must be from 0 to 2^30", name, tokens->capacity);
    REQUIRE(is_length(tokens->total), "%s.total is %d, but must be from 0 to 2^30", name, tokens->total);
    REQUIRE(tokens->first >= 0 && tokens->first <= tokens->total, "%s.first is %d, but must be from 0 to %s.total (%d)",
            name, tokens->first, name, tokens->total);
    REQUIRE(is_aligned(tokens->offsets, 4) && is_aligned(tokens->lengths, 4),
            "%s.offsets and %s.lengths must be aligned to 4 bytes", name, name);
    return LACUNA_OK;
}

static lacuna_status check_pages(const lacuna_problem *problem, const lacuna_call *call, lacuna_error *err) {
    const lacuna_pages *pages = &call->pages;
    if (!problem->page_size) {
        REQUIRE(!pages->table && !pages->starts && !pages->last_lengths,
                "the call has a page table, but the plan's problem has no page_size");
        return LACUNA_OK;
    }
    REQUIRE(pages->table || call->keys.capacity == 0, "the plan is for paged keys, but pages.table is NULL");
    REQUIRE(is_aligned(pages->table, 4) && is_aligned(pages->starts, 4) && is_aligned(pages->last_lengths, 4),
            "the page table's arrays must be aligned to 4 bytes");
    REQUIRE(pages->count > 0 || (pages->count == 0 && call->keys.capacity == 0),
            "pages.count is %d, but must be the number of pages in k and v", pages->count);
    REQUIRE(!call->keys.offsets, "paged keys cannot be packed too: give keys.lengths, not keys.offsets");
    REQUIRE(!pages->last_lengths || (pages->starts && !call->keys.lengths),
            "pages.last_lengths needs pages.starts, and takes the place of keys.lengths");
    int32_t needed = (int32_t)(((int64_t)call->keys.capacity + problem->page_size - 1) / problem->page_size);
    REQUIRE(pages->starts || pages->stride >= needed || (pages->stride == 0 && call->batch == 1),
            "keys.capacity (%d) takes %d pages, but pages.stride is %d", call->keys.capacity, needed, pages->stride);
    return LACUNA_OK;
}

static lacuna_status check_options(const lacuna_problem *problem, const lacuna_call *call, lacuna_error *err) {
    REQUIRE(isfinite(call->scale) && isfinite(call->k_scale) && isfinite(call->v_scale),
            "the call's scales must be finite");
    REQUIRE(call->scale >= 0 && call->k_scale >= 0, "scale and k_scale must not be negative");
    bool scaled = (call->k_scale != 0 && call->k_scale != 1) || (call->v_scale != 0 && call->v_scale != 1);
    REQUIRE(!scaled || problem->options & LACUNA_FP8_CACHE, "k_scale and v_scale need a plan with LACUNA_FP8_CACHE");

    REQUIRE(call->dropout >= 0 && call->dropout < 1, "dropout is %g, but must be at least 0 and below 1",
            call->dropout);
    REQUIRE(call->dropout == 0 || problem->options & LACUNA_DROPOUT, "dropout needs a plan with LACUNA_DROPOUT");
    REQUIRE(call->dropout == 0 || (call->dropout_seed && is_aligned(call->dropout_seed, 8)),
            "dropout needs dropout_seed, aligned to 8 bytes");

    if (problem->options & LACUNA_ROLLING_CACHE) {
        REQUIRE(call->rolling_keep >= 0 && call->rolling_keep < call->keys.capacity,
                "rolling_keep is %d, but must leave some of the cache's %d slots", call->rolling_keep,
                call->keys.capacity);
        REQUIRE(!call->keys.offsets, "a rolling cache cannot be packed: give keys.lengths, not keys.offsets");
    } else {
        REQUIRE(call->rolling_keep == 0, "rolling_keep needs a plan with LACUNA_ROLLING_CACHE");
    }
    REQUIRE(!call->keep_empty_rows || problem->operation == LACUNA_ATTENTION,
            "keep_empty_rows is only for LACUNA_ATTENTION");
    return LACUNA_OK;
}

lacuna_status lc_check_call(const lacuna_problem *problem, const lacuna_call *call, bool *empty, lacuna_error *err) {
    REQUIRE(is_length(call->batch), "call.batch is %d, but must be from 0 to 2^30", call->batch);
    LC_TRY(check_heads(problem, call, err));
    LC_TRY(check_tokens("queries", &call->queries, err));
    LC_TRY(check_tokens("keys", &call->keys, err));
    bool writes_keys = problem->operation == LACUNA_BACKWARD && call->keys.capacity > 0;
    bool writes_state = lc_is_recurrence(problem, call) && call->state_out.data;
    *empty = call->batch == 0 || (call->queries.capacity == 0 && !writes_keys && !writes_state);
    if (*empty)
        return LACUNA_OK;
    LC_TRY(check_pages(problem, call, err));
    return check_options(problem, call, err);
}

static lacuna_status check_tensor(const lc_shaped_tensor *shaped, bool on_device, lacuna_error *err) {
    const lacuna_tensor *tensor = &shaped->tensor;
    if (shaped->batch == 0 || shaped->tokens == 0 || (!tensor->data && shaped->optional))
        return LACUNA_OK;
    REQUIRE(tensor->data, "call.%s.data is NULL", shaped->name);
    int alignment = !on_device ? 1 : shaped->columns == 1 ? shaped->element_bytes : ROW_ALIGNMENT;
    REQUIRE(is_aligned(tensor->data, alignment), "call.%s.data must be aligned to %d bytes", shaped->name, alignment);
    const struct {
        const char *name;
        int64_t extent, stride;
    } axes[] = {
        {"batch", shaped->batch, tensor->batch_stride},
        {"token", shaped->tokens, tensor->token_stride},
        {"head", shaped->heads, tensor->head_stride},
    };
    for (int i = 0; i < LC_COUNT(axes); i++) {
        int64_t stride = axes[i].stride;
        if (axes[i].extent == 1)
            continue;
        REQUIRE(((uint64_t)stride * shaped->element_bytes & (alignment - 1)) == 0,
                "call.%s.%s_stride is %" PRId64 " elements, but rows must be aligned to %d bytes", shaped->name,
                axes[i].name, stride, alignment);
        REQUIRE(!shaped->written || stride >= shaped->columns || stride <= -shaped->columns,
                "call.%s.%s_stride is %" PRId64 ", so rows that are written would overlap", shaped->name, axes[i].name,
                stride);
    }
    return LACUNA_OK;
}

lacuna_status lc_check_tensors(int count, const lc_shaped_tensor *tensors, bool on_device, lacuna_error *err) {
    for (int i = 0; i < count; i++)
        LC_TRY(check_tensor(&tensors[i], on_device, err));
    return LACUNA_OK;
}

static bool lengths_are_on_device(const lacuna_tokens *tokens) { return tokens->offsets || tokens->lengths; }

/* The length that the pattern sees, or 0 if only the device knows it. */
static int32_t known_length(const lacuna_tokens *tokens) {
    return tokens->total ? tokens->total : lengths_are_on_device(tokens) ? 0 : tokens->capacity;
}

lacuna_status lc_check_layer(const lacuna_problem *problem, const lacuna_layer_shape *layer, const lacuna_call *call,
                             lacuna_error *err) {
    if (problem->operation != LACUNA_LINEAR)
        return LACUNA_OK;
    REQUIRE(memcmp(&call->layer, layer, sizeof *layer) == 0,
            "call.layer must be the plan's: a state of %d x %d, %d gate columns and %d out_gate columns",
            layer->state_rows, layer->state_columns, layer->gate_columns, layer->out_gate_columns);
    REQUIRE(layer->gate_columns || !call->gate.data, "the call has a gate, but this layer reads none");
    REQUIRE(layer->out_gate_columns || !call->out_gate.data, "the call has an out_gate, but this layer reads none");
    REQUIRE(layer->state_rows || (!call->state_in.data && !call->state_out.data), "this layer has no state");
    REQUIRE(!call->lse.data, "a linear layer has no lse");
    REQUIRE(!call->queries.total && !call->keys.total,
            "a linear layer takes no shards; pass the state from one piece of a sequence to the next");
    return LACUNA_OK;
}

lacuna_status lc_check_rolling(const lacuna_problem *problem, const lacuna_retention *retention,
                               const lacuna_call *call, lacuna_error *err) {
    /* Without lengths the cache holds the whole sequence, and nothing wraps. */
    if (problem->operation != LACUNA_ATTENTION || !(problem->options & LACUNA_ROLLING_CACHE) || !call->keys.lengths)
        return LACUNA_OK;
    int32_t queries = lengths_are_on_device(&call->queries) ? 1 : call->queries.capacity;
    int32_t wrapping = lacuna_rolling_capacity(retention, queries) - retention->keep;
    REQUIRE(
        call->rolling_keep >= retention->keep && call->keys.capacity - call->rolling_keep >= wrapping,
        "for %d queries the pattern needs a rolling cache that keeps %d first tokens and has %d slots more, but this "
        "one keeps %d and has %d more",
        queries, retention->keep, wrapping, call->rolling_keep, call->keys.capacity - call->rolling_keep);
    return LACUNA_OK;
}

static int64_t weight_columns(const lacuna_input_declaration *declared, const lacuna_call *call) {
    if (declared->entries == 0)
        return known_length(&call->keys);
    return (int64_t)declared->entries * (declared->sharing == LACUNA_PER_HEAD ? call->heads : 1);
}

static lacuna_status check_input(const lacuna_input_declaration *declared, const lacuna_input *input,
                                 const lacuna_call *call, lacuna_error *err) {
    int64_t rows = 1, columns = 0; /* the least that it needs */
    switch (declared->kind) {
    case LACUNA_INPUT_FLAGS:
    case LACUNA_INPUT_INTEGERS:
        if (declared->per_token)
            columns = call->pages.starts ? call->keys.total : known_length(&call->keys);
        break;
    case LACUNA_INPUT_LIST:
        REQUIRE(input->columns <= declared->entries, "the input '%s' has %d columns, but the pattern allows at most %d",
                declared->name, input->columns, declared->entries);
        rows = known_length(&call->queries);
        rows = declared->query_block > 1 ? (rows + declared->query_block - 1) / declared->query_block : rows;
        break;
    case LACUNA_INPUT_FLOATS:
        rows = declared->weight_rows ? declared->weight_rows : 1;
        columns = declared->weight_rows ? weight_columns(declared, call) : call->heads;
        break;
    case LACUNA_INPUT_MASK:
        break;
    default:
        columns = 1;
    }
    REQUIRE(input->data || (input->rows > 0 && input->columns == 0), "the call lacks the pattern's input '%s'",
            declared->name);
    REQUIRE(input->rows >= rows && input->columns >= columns,
            "the input '%s' is %d x %d, but this call needs at least %" PRId64 " x %" PRId64 " (rows x columns)",
            declared->name, input->rows, input->columns, rows, columns);
    REQUIRE(is_aligned(input->data, lc_input_element_bytes(declared->kind)),
            "the input '%s' must be aligned to 4 bytes", declared->name);
    return LACUNA_OK;
}

lacuna_status lc_check_inputs(const lacuna_problem *problem, int count, const lacuna_input_declaration *declared,
                              const lacuna_call *call, lacuna_error *err) {
    for (int i = 0; i < count; i++) {
        bool optional = problem->operation == LACUNA_MERGE; /* its one input is the sink logits */
        if (call->inputs[i].data || !optional)
            LC_TRY(check_input(&declared[i], &call->inputs[i], call, err));
    }
    for (int i = count; i < LACUNA_MAX_INPUTS; i++)
        REQUIRE(!call->inputs[i].data, "the call gives input %d, but the pattern declares %d", i, count);
    return LACUNA_OK;
}

static int64_t row_count(const lacuna_tokens *tokens, int32_t batch) {
    return (int64_t)tokens->capacity * (tokens->offsets ? 1 : batch);
}

void lc_call_sizes(const lacuna_problem *problem, const lacuna_call *call, int sm_count, int64_t sizes[LC_SIZE_COUNT]) {
    bool wraps = problem->options & LACUNA_ROLLING_CACHE && call->keys.lengths;
    sizes[LC_SIZE_NONE] = 1;
    sizes[LC_SIZE_BATCH] = call->batch;
    sizes[LC_SIZE_HEADS] = call->heads;
    sizes[LC_SIZE_KV_HEADS] = call->kv_heads;
    sizes[LC_SIZE_Q_LEN] = call->queries.total ? call->queries.total : call->queries.capacity;
    sizes[LC_SIZE_K_LEN] = call->keys.total ? call->keys.total : wraps ? LACUNA_MAX_LENGTH : call->keys.capacity;
    sizes[LC_SIZE_Q_ROWS] = row_count(&call->queries, call->batch);
    sizes[LC_SIZE_K_ROWS] = row_count(&call->keys, call->batch);
    sizes[LC_SIZE_SMS] = sm_count;
}
