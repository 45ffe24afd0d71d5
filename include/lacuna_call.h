/* The arguments of one run. Kernels receive this struct as it is, so the file is both C and CUDA.
 *
 * Start from a zeroed struct: every field that a call does not need may stay zero. Pointers are device addresses. */
#ifndef LACUNA_CALL_H
#define LACUNA_CALL_H

#ifndef __CUDACC_RTC__
#include <stdint.h>
#endif

enum { LACUNA_MAX_INPUTS = 8, LACUNA_MAX_LENGTH = 1 << 30 };

/* Element (b, t, h, c) is data[b * batch_stride + t * token_stride + h * head_stride + c]. Rows must be 16-byte
 * aligned. A packed tensor ignores batch_stride, and in a paged one b is the page. `lse` has one float for a row. */
typedef struct {
    void *data;
    int64_t batch_stride, token_stride, head_stride;
} lacuna_tensor;

/* Data that a pattern declares with `input`. Element (b, h, r, c) is
 * data[b * batch_stride + h * head_stride + r * row_stride + c]; a stride of 0 shares the data. Flags and masks are
 * bytes, floats are float32, and the rest is int32. What lies outside rows x columns is never read. */
typedef struct {
    const void *data;
    int64_t batch_stride, head_stride, row_stride;
    int32_t rows, columns;
} lacuna_input;

/* Where the tokens of each sequence lie, for the queries or for the keys. */
typedef struct {
    /* Tokens in the tensor: for each sequence, or in all if it is packed. Paged: the most that a sequence holds. */
    int32_t capacity;
    const int32_t *offsets; /* [batch + 1]: sequence b is packed into rows offsets[b] to offsets[b + 1] - 1 */
    const int32_t *lengths; /* [batch]: the tokens in use; NULL means all */
    /* For a piece of a longer sequence, such as a ring's shard: that sequence's length, and the index in it of this
     * piece's first token. With a total of 0 the piece is the whole. */
    int32_t total, first;
} lacuna_tokens;

/* Page i of sequence b is table[starts ? starts[b] + i : b * stride + i]. Entries outside 0 to count - 1 are unmapped.
 */
typedef struct {
    const int32_t *table;
    const int32_t *starts;       /* [batch + 1] */
    const int32_t *last_lengths; /* [batch]: with `starts`, the tokens in each last page, in place of keys.lengths */
    int32_t stride, count;
} lacuna_pages;

/* The sizes of a linear layer's own tensors, which follow from its script and the problem. 0 means that it has none. */
typedef struct {
    int32_t state_rows, state_columns; /* of one head */
    int32_t gate_columns, out_gate_columns;
} lacuna_layer_shape;

typedef struct {
    int32_t batch, heads, kv_heads;
    lacuna_tokens queries, keys; /* queries are aligned with the end of the keys */
    lacuna_tensor q, k, v, out;
    lacuna_tensor lse;                      /* float32, base e; optional in the forward pass */
    lacuna_input inputs[LACUNA_MAX_INPUTS]; /* in the order that the pattern declares them */
    float scale;                            /* multiplies q . k; 0 means 1 / sqrt(dim) */
    int32_t keep_empty_rows;                /* if not 0, a row with no keys leaves out and lse as they are */

    lacuna_pages pages;
    int32_t rolling_keep; /* a rolling cache keeps this many first tokens, and wraps the others over its other slots */
    float k_scale, v_scale; /* of an FP8 cache; 0 means 1 */

    float dropout;                /* the chance that a weight is dropped */
    const uint64_t *dropout_seed; /* one number in device memory, so that a graph can change it */

    lacuna_tensor grad_out, grad_lse, grad_q, grad_k, grad_v; /* LACUNA_BACKWARD; grad_lse is optional */
    float *grad_sinks;                                        /* [heads] */
    lacuna_tensor other_out, other_lse;                       /* LACUNA_MERGE */
    lacuna_tensor new_k, new_v;                               /* LACUNA_APPEND: laid out as `queries` says */

    /* LACUNA_LINEAR. A recurrence lays out all its tokens as `queries` says; q and k have kv_heads, and the rest heads.
     * A scale of 0 means the script's. */
    lacuna_layer_shape layer;     /* as in lacuna_plan_details */
    lacuna_tensor gate, out_gate; /* in the problem's dtype; see LACUNA_FLOAT32_GATE */
    /* float32, with the state's rows in place of tokens. Either may be absent, and both may be the same tensor. */
    lacuna_tensor state_in, state_out;
} lacuna_call;

#endif
