/* Where a call's tokens lie in host memory, and their values as doubles. */
#ifndef LC_REFERENCE_LAYOUT_H
#define LC_REFERENCE_LAYOUT_H

#include "runtime/lacuna.h"

enum { LC_REFERENCE_MOST_DIM = 256 };

/* The queries, or the keys, that a call holds of one sequence. */
typedef struct {
    int count;
    int total, position; /* as the pattern sees them: the length, and the position of the first token here */
    int entry, row;      /* of that token in the tensor */
} lc_held_tokens;

typedef struct {
    lc_held_tokens queries, keys;
} lc_held_sequence;

lc_held_sequence lc_held_sequence_of(const lacuna_problem *problem, const lacuna_call *call, int batch);

void *lc_tensor_row(const lacuna_tensor *tensor, size_t element_bytes, int entry, int row, int head);

/* Reads the row of call->k or call->v for the key `index` of those held. An unmapped page gives zeros. */
void lc_read_cached(const lacuna_problem *problem, const lacuna_call *call, const lacuna_tensor *tensor,
                    const lc_held_tokens *keys, int index, int kv_head, double *values);

static inline int lc_value_dim(const lacuna_problem *problem) {
    return problem->value_dim ? problem->value_dim : problem->dim;
}

#endif
