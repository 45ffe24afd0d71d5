/* Finding the host memory that a call reaches. */
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "runtime/call.h"
#include "tuner/mirror.h"

typedef struct {
    size_t field;
    char *pointer;
    lc_span span;
} reach;

typedef struct {
    const lacuna_call *call;
    int count;
    reach reaches[LC_MAX_POINTERS];
} reach_list;

typedef struct {
    int64_t extent, stride;
} axis;

lacuna_status lc_check_host_call(const lacuna_problem *problem, int input_count, const lacuna_input_declaration *inputs,
                                 const lacuna_call *call, bool *empty, lacuna_error *err) {
    if (!call)
        return lc_fail(err, LACUNA_INVALID, "the call is NULL");
    LC_TRY(lc_check_call(problem, call, empty, err));
    if (*empty)
        return LACUNA_OK;
    lc_shaped_tensor tensors[LC_MAX_TENSORS];
    LC_TRY(lc_check_tensors(lc_call_tensors(problem, call, tensors), tensors, false, err));
    return lc_check_inputs(problem, input_count, inputs, call, err);
}

/* Adds the rows of `columns` elements that lie along three axes from the pointer in that field of the call. */
static void add_rows(reach_list *list, size_t field, const axis axes[3], int64_t columns, int element_bytes, bool read,
                     bool written) {
    char *pointer = *(char *const *)((const char *)list->call + field);
    int64_t low = 0, high = columns;
    bool empty = columns <= 0;
    for (int i = 0; i < 3; i++) {
        *(axes[i].stride < 0 ? &low : &high) += (axes[i].extent - 1) * axes[i].stride;
        empty |= axes[i].extent <= 0;
    }
    if (pointer && empty)
        low = high = 0;
    if (pointer)
        list->reaches[list->count++] =
            (reach){field, pointer, {pointer + low * element_bytes, (high - low) * element_bytes, read, written}};
}

static void add_array(reach_list *list, size_t field, int64_t count, int element_bytes, bool written) {
    add_rows(list, field, (axis[]){{1}, {1}, {1}}, count, element_bytes, !written, written);
}

static void add_input(reach_list *list, int index, const lacuna_input_declaration *declared) {
    const lacuna_call *call = list->call;
    const lacuna_input *input = &call->inputs[index];
    int heads = lc_input_heads(declared, call->heads, call->kv_heads);
    const axis axes[] = {
        {call->batch, input->batch_stride}, {heads, input->head_stride}, {input->rows, input->row_stride}};
    add_rows(list, offsetof(lacuna_call, inputs) + index * sizeof *input + offsetof(lacuna_input, data), axes,
             input->columns, lc_input_element_bytes(declared->kind), true, false);
}

static void add_arrays(reach_list *list, const lacuna_problem *problem) {
    const lacuna_call *call = list->call;
    int64_t batch = call->batch;
    add_array(list, offsetof(lacuna_call, queries.offsets), batch + 1, 4, false);
    add_array(list, offsetof(lacuna_call, queries.lengths), batch, 4, false);
    add_array(list, offsetof(lacuna_call, keys.offsets), batch + 1, 4, false);
    add_array(list, offsetof(lacuna_call, keys.lengths), batch, 4, false);
    add_array(list, offsetof(lacuna_call, pages.starts), batch + 1, 4, false);
    add_array(list, offsetof(lacuna_call, pages.last_lengths), batch, 4, false);
    add_array(list, offsetof(lacuna_call, dropout_seed), 1, 8, false);
    if (problem->operation == LACUNA_BACKWARD)
        add_array(list, offsetof(lacuna_call, grad_sinks), call->heads, 4, true);
    if (problem->page_size) {
        int64_t last_row = ((int64_t)call->keys.capacity + problem->page_size - 1) / problem->page_size;
        int64_t entries = call->pages.starts ? call->pages.starts[batch] : (batch - 1) * call->pages.stride + last_row;
        add_array(list, offsetof(lacuna_call, pages.table), entries, 4, false);
    }
}

static int by_address(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)((const reach *)left)->span.host, b = (uintptr_t)((const reach *)right)->span.host;
    return (a > b) - (a < b);
}

static void merge_overlaps(reach_list *list, lc_call_memory *out) {
    qsort(list->reaches, list->count, sizeof *list->reaches, by_address);
    lc_span *span = NULL;
    for (int i = 0; i < list->count; i++) {
        const reach *next = &list->reaches[i];
        if (!span || (uintptr_t)next->span.host >= (uintptr_t)span->host + span->bytes) {
            span = &out->spans[out->span_count++];
            *span = next->span;
        }
        size_t end = next->span.host + next->span.bytes - span->host;
        span->bytes = end > span->bytes ? end : span->bytes;
        span->read |= next->span.read;
        span->written |= next->span.written;
        out->pointers[i].field = next->field;
        out->pointers[i].span = out->span_count - 1;
        out->pointers[i].offset = next->pointer - span->host;
    }
    out->pointer_count = list->count;
}

void lc_find_call_memory(const lacuna_problem *problem, int input_count, const lacuna_input_declaration *inputs,
                         const lacuna_call *call, lc_call_memory *out) {
    reach_list list = {call};
    lc_shaped_tensor tensors[LC_MAX_TENSORS];
    int tensor_count = lc_call_tensors(problem, call, tensors);
    for (const lc_shaped_tensor *shaped = tensors; shaped < tensors + tensor_count; shaped++) {
        const axis axes[] = {{shaped->batch, shaped->tensor.batch_stride},
                             {shaped->tokens, shaped->tensor.token_stride},
                             {shaped->heads, shaped->tensor.head_stride}};
        add_rows(&list, shaped->offset + offsetof(lacuna_tensor, data), axes, shaped->columns, shaped->element_bytes,
                 shaped->read, shaped->written);
    }
    for (int i = 0; i < input_count; i++)
        add_input(&list, i, &inputs[i]);
    add_arrays(&list, problem);
    *out = (lc_call_memory){*call};
    merge_overlaps(&list, out);
}

lacuna_call lc_moved_call(const lc_call_memory *memory, const uint64_t *starts) {
    lacuna_call call = memory->call;
    for (int i = 0; i < memory->pointer_count; i++) {
        uint64_t address = starts[memory->pointers[i].span] + memory->pointers[i].offset;
        memcpy((char *)&call + memory->pointers[i].field, &address, sizeof address);
    }
    return call;
}
