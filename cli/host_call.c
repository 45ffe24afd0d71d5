/* Queries, keys, values, lengths and results for `lacuna run`. */
#include "cli/host_call.h"

#include <inttypes.h>
#include <math.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/half.h"

/* Zeroed, and aligned as malloc aligns, which is enough for a kernel's rows. */
static void *allocate(lc_host_call *host, const lc_array *array) {
    double bytes = lc_element_bytes(array->type);
    for (int axis = 0; axis < array->rank; axis++)
        bytes *= array->shape[axis];
    void *memory = host->status || bytes > 0x1p46 ? NULL : calloc(1, (size_t)bytes + 1);
    if (memory)
        arrput(host->memory, memory);
    else
        LC_HOST_FAIL(host, "no memory for '%s', %s", array->name, lc_label_array(array).text);
    return memory;
}

void lc_host_call_free(lc_host_call *host) {
    for (int i = 0; i < arrlen(host->memory); i++)
        free(host->memory[i]);
    arrfree(host->memory);
}

static bool is_float(lc_element_type type) { return type >= LC_ELEMENT_BF16 && type <= LC_ELEMENT_F64; }
lc_element_type lc_element_of(lacuna_dtype dtype) { return dtype == LACUNA_FP16 ? LC_ELEMENT_F16 : LC_ELEMENT_BF16; }
static lacuna_dtype dtype_of(lc_element_type type) { return type == LC_ELEMENT_F16 ? LACUNA_FP16 : LACUNA_BF16; }

static double element_at(const lc_array *array, int64_t index) {
    union {
        uint8_t u8;
        int8_t i8;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        uint16_t half;
        float f32;
        double f64;
    } value = {0};
    const size_t bytes = lc_element_bytes(array->type);
    memcpy(&value, (const char *)array->data + index * bytes, bytes);
    switch (array->type) {
    case LC_ELEMENT_I8:
        return value.i8;
    case LC_ELEMENT_I16:
        return value.i16;
    case LC_ELEMENT_I32:
        return value.i32;
    case LC_ELEMENT_I64:
        return (double)value.i64;
    case LC_ELEMENT_BF16:
    case LC_ELEMENT_F16:
        return lc_half_to_float(dtype_of(array->type), value.half);
    case LC_ELEMENT_F32:
        return value.f32;
    case LC_ELEMENT_F64:
        return value.f64;
    default:
        return value.u8;
    }
}

/* Returns false if the type cannot hold the value. */
static bool store_element(void *data, lc_element_type type, int64_t index, double value) {
    if (type == LC_ELEMENT_BOOL) {
        ((uint8_t *)data)[index] = value != 0;
        return true;
    }
    if (type == LC_ELEMENT_I32) {
        const bool fits = value >= INT32_MIN && value <= INT32_MAX;
        ((int32_t *)data)[index] = fits ? (int32_t)value : 0;
        return fits;
    }
    float stored = (float)value;
    if (type == LC_ELEMENT_F32)
        ((float *)data)[index] = stored;
    else
        stored =
            lc_half_to_float(dtype_of(type), ((uint16_t *)data)[index] = lc_half_from_double(dtype_of(type), value));
    return isfinite(stored) || !isfinite(value);
}

void *lc_convert_array(lc_host_call *host, const lc_array *array, lc_element_type type) {
    if (array->type == LC_ELEMENT_OTHER || is_float(array->type) != is_float(type))
        LC_HOST_FAIL(host, "'%s' is %s, but it must hold %s", array->name, lc_label_array(array).text,
                     is_float(type) ? "floats, such as F32 or BF16" : "integers or booleans, such as I32 or BOOL");
    lc_array converted = *array;
    converted.type = type;
    void *data = allocate(host, &converted);
    if (data && array->type == type)
        return memcpy(data, array->data, lc_array_bytes(array));
    for (int64_t i = 0, count = lc_array_elements(array); data && !host->status && i < count; i++)
        if (!store_element(data, type, i, element_at(array, i)))
            LC_HOST_FAIL(host, "'%s' holds %.17g, which does not fit in %s", array->name, element_at(array, i),
                         lc_element_name(type));
    return data;
}

lacuna_tensor lc_dense_tensor(void *data, const int64_t shape[4]) {
    const int64_t row = shape[3] ? shape[3] : 1;
    return data ? (lacuna_tensor){data, shape[1] * shape[2] * row, shape[2] * row, row} : (lacuna_tensor){0};
}

lc_array lc_array_of(const char *name, lc_element_type type, const int64_t shape[4]) {
    return (lc_array){name, type, shape[3] ? 4 : 3, {shape[0], shape[1], shape[2], shape[3]}};
}

lacuna_tensor lc_bind_result(lc_host_call *host, const char *name, lc_element_type type, const int64_t shape[4]) {
    lc_array *result = &host->results[host->result_count++];
    *result = lc_array_of(name, type, shape);
    void *data = allocate(host, result);
    result->data = data;
    return lc_dense_tensor(data, shape);
}

/* Uniform, with a variance of 1. The tensor's name is the seed. */
static void *random_data(lc_host_call *host, const lc_array *array) {
    void *data = allocate(host, array);
    unsigned short seed[3] = {array->name[0], strlen(array->name), 1};
    for (int64_t i = 0; data && i < lc_array_elements(array); i++)
        store_element(data, array->type, i, (erand48(seed) - 0.5) * sqrt(12));
    return data;
}

/* Returns NULL after a failure. */
static const lc_array *find_heads(lc_host_call *host, const char *name) {
    const lc_array *array = lc_tensor_file_find(host->file, name);
    if (!array)
        LC_HOST_FAIL(host, "there is no tensor '%s'", name);
    else if (array->rank != 4)
        LC_HOST_FAIL(host, "'%s' is %s, but it must be [batch, token, head, dim]", name, lc_label_array(array).text);
    for (int axis = 0; array && axis < array->rank; axis++)
        if (array->shape[axis] > LACUNA_MAX_LENGTH || (array->shape[axis] == 0 && axis >= 2))
            LC_HOST_FAIL(host, "'%s' is %s: it needs a head of some size, and no size may pass %d", name,
                         lc_label_array(array).text, LACUNA_MAX_LENGTH);
    return host->status ? NULL : array;
}

lacuna_tensor lc_bind_tensor(lc_host_call *host, const char *name, const int64_t shape[4]) {
    const lc_array wanted = lc_array_of(name, lc_element_of(host->problem.dtype), shape);
    if (!host->file)
        return lc_dense_tensor(random_data(host, &wanted), shape);
    const lc_array *array = find_heads(host, name);
    if (!array)
        return (lacuna_tensor){0};
    if (memcmp(array->shape, shape, 4 * sizeof *shape) != 0)
        LC_HOST_FAIL(host, "'%s' is %s, but the other tensors call for %s, as [batch, token, head, dim]", name,
                     lc_label_array(array).text, lc_label_array(&wanted).text);
    if (array->type != wanted.type && !(host->options->given & LC_TAKES(DTYPE)))
        LC_HOST_FAIL(host,
                     "'%s' is %s, but the tensors must be all BF16 or all F16. --dtype bf16 or --dtype fp16 rounds "
                     "floats to that type",
                     name, lc_element_name(array->type));
    return lc_dense_tensor(lc_convert_array(host, array, wanted.type), shape);
}

/* A size on the command line must be the file's. */
static void take_size(lc_host_call *host, lc_option_id option, int32_t *size, int64_t found) {
    if (host->options->given >> option & 1 && *size != found)
        LC_HOST_FAIL(host, "--%s is %d, but the tensors have %" PRId64, lc_option_name(option), *size, found);
    *size = (int32_t)found;
}

static void take_sizes(lc_host_call *host, bool recurs) {
    const lc_array *q = find_heads(host, "q"), *k = find_heads(host, "k"), *v = find_heads(host, "v");
    if (!q || !k || !v)
        return;
    lacuna_problem *problem = &host->problem;
    take_size(host, LC_OPTION_BATCH, &problem->batch, q->shape[0]);
    take_size(host, LC_OPTION_QUERIES, &problem->q_len, q->shape[1]);
    take_size(host, LC_OPTION_HEADS, &problem->heads, (recurs ? v : q)->shape[2]);
    take_size(host, LC_OPTION_DIM, &problem->dim, q->shape[3]);
    take_size(host, LC_OPTION_TOKENS, &problem->k_len, k->shape[1]);
    take_size(host, LC_OPTION_KV_HEADS, &problem->kv_heads, k->shape[2]);
    take_size(host, LC_OPTION_VALUE_DIM, &problem->value_dim, v->shape[3]);
    if (!(host->options->given & LC_TAKES(DTYPE)))
        problem->dtype = dtype_of(q->type);
    if (problem->heads % problem->kv_heads)
        LC_HOST_FAIL(host,
                     "%s has %d heads, which is no multiple of the %d of k. The layout is [batch, token, head, dim]",
                     recurs ? "v" : "q", problem->heads, problem->kv_heads);
}

/* The tensor `name`, or else "lengths" if that applies; NULL if the file has neither. */
static const int32_t *bind_lengths(lc_host_call *host, const char *name, bool shares, int32_t capacity) {
    const lc_array *array = lc_tensor_file_find(host->file, name);
    if (!array && !(shares && (array = lc_tensor_file_find(host->file, "lengths"))))
        return NULL;
    if (array->rank > 1 || lc_array_elements(array) != host->call.batch)
        LC_HOST_FAIL(host, "'%s' is %s, but it must be [%d], a length for each sequence", array->name,
                     lc_label_array(array).text, host->call.batch);
    const int32_t *lengths = lc_convert_array(host, array, LC_ELEMENT_I32);
    for (int i = 0; lengths && !host->status && i < host->call.batch; i++)
        if (lengths[i] < 0 || lengths[i] > capacity)
            LC_HOST_FAIL(host, "'%s' holds %d, but lengths run from 0 to the tensor's %d tokens", array->name,
                         lengths[i], capacity);
    return lengths;
}

void lc_bind_attention(lc_host_call *host) {
    lacuna_problem *p = &host->problem;
    lacuna_call *call = &host->call;
    lacuna_pattern_details details;
    lacuna_pattern_info(host->pattern, &details);
    const bool is_layer = details.is_layer, recurs = is_layer && lc_has_state(host->pattern);
    if (host->file)
        take_sizes(host, recurs);
    if (recurs || (is_layer && !host->file))
        p->k_len = p->q_len;
    if (host->status)
        return;
    const int value_dim = p->value_dim ? p->value_dim : p->dim;
    *call = (lacuna_call){.batch = p->batch,
                          .heads = p->heads,
                          .kv_heads = p->kv_heads,
                          .queries.capacity = p->q_len,
                          .keys.capacity = p->k_len,
                          .scale = (float)host->options->scale};
    call->q = lc_bind_tensor(host, "q", (int64_t[]){p->batch, p->q_len, recurs ? p->kv_heads : p->heads, p->dim});
    call->k = lc_bind_tensor(host, "k", (int64_t[]){p->batch, p->k_len, p->kv_heads, p->dim});
    call->v = lc_bind_tensor(host, "v", (int64_t[]){p->batch, p->k_len, recurs ? p->heads : p->kv_heads, value_dim});
    const lc_element_type out_type = p->options & LACUNA_FLOAT32_OUT ? LC_ELEMENT_F32 : lc_element_of(p->dtype);
    call->out = lc_bind_result(host, "out", out_type, (int64_t[]){p->batch, p->q_len, p->heads, value_dim});
    if (is_layer)
        lc_bind_layer(host);
    else
        call->lse = lc_bind_result(host, "lse", LC_ELEMENT_F32, (int64_t[]){p->batch, p->q_len, p->heads, 0});
    /* Rows past a sequence's length belong to no query, so nothing writes them. They read as rows with no keys. */
    for (int64_t i = 0; call->lse.data && i < call->lse.batch_stride * p->batch; i++)
        ((float *)call->lse.data)[i] = -INFINITY;
    if (host->file) {
        call->queries.lengths = bind_lengths(host, "q_lengths", p->q_len == p->k_len, p->q_len);
        call->keys.lengths = bind_lengths(host, "k_lengths", true, p->k_len);
    }
    if (host->file && !is_layer)
        lc_bind_inputs(host);
    /* A call may be empty, but a problem's typical sizes may not. */
    p->batch += !p->batch;
    p->q_len += !p->q_len;
    p->k_len += !p->k_len;
}

static lacuna_tensor bind_grad_lse(lc_host_call *host, const int64_t shape[4]) {
    const lc_array *array = host->file ? lc_tensor_file_find(host->file, "grad_lse") : NULL;
    if (!array)
        return (lacuna_tensor){0};
    const lc_array wanted = lc_array_of("grad_lse", LC_ELEMENT_F32, shape);
    if (array->rank != 3 || memcmp(array->shape, shape, 3 * sizeof *shape) != 0)
        LC_HOST_FAIL(host, "'grad_lse' is %s, but the other tensors call for %s, as [batch, token, head]",
                     lc_label_array(array).text, lc_label_array(&wanted).text);
    return lc_dense_tensor(lc_convert_array(host, array, LC_ELEMENT_F32), shape);
}

void lc_bind_gradients(lc_host_call *host) {
    const lacuna_problem *p = &host->problem;
    lacuna_call *call = &host->call;
    if (host->status ||
        !(p->operation == LACUNA_BACKWARD || (host->file && lc_tensor_file_find(host->file, "grad_out"))))
        return;
    const int64_t batch = call->batch, queries = call->queries.capacity, keys = call->keys.capacity;
    const int value_dim = p->value_dim ? p->value_dim : p->dim;
    call->grad_out = lc_bind_tensor(host, "grad_out", (int64_t[]){batch, queries, p->heads, value_dim});
    call->grad_lse = bind_grad_lse(host, (int64_t[]){batch, queries, p->heads, 0});
    const lc_element_type type = p->options & LACUNA_FLOAT32_OUT ? LC_ELEMENT_F32 : lc_element_of(p->dtype);
    call->grad_q = lc_bind_result(host, "grad_q", type, (int64_t[]){batch, queries, p->heads, p->dim});
    call->grad_k = lc_bind_result(host, "grad_k", type, (int64_t[]){batch, keys, p->kv_heads, p->dim});
    call->grad_v = lc_bind_result(host, "grad_v", type, (int64_t[]){batch, keys, p->kv_heads, value_dim});
    lacuna_pattern_details details;
    lacuna_pattern_info(host->pattern, &details);
    if (details.sink_input >= 0) {
        lc_array *result = &host->results[host->result_count++];
        *result = (lc_array){"grad_sinks", LC_ELEMENT_F32, 1, {p->heads}};
        result->data = call->grad_sinks = allocate(host, result);
    }
}

void lc_narrow_out(lc_host_call *host) {
    for (const lc_array *result = host->results; result < host->results + host->result_count; result++)
        if (result->data && result->data == host->call.out.data && result->type == LC_ELEMENT_F32)
            host->call.out.data = lc_convert_array(host, result, lc_element_of(host->problem.dtype));
}
