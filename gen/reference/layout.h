/* Where a call's tokens lie in host memory, and their values as doubles. */
#ifndef LC_REFERENCE_LAYOUT_H
#define LC_REFERENCE_LAYOUT_H

#include "gen/lua/pattern.h"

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

/* The rows in use of a tensor that is neither paged nor rolling, without their place in the sequence. */
lc_held_tokens lc_held_in_tensor(const lacuna_tokens *tokens, int batch);
lc_held_sequence lc_held_sequence_of(const lacuna_problem *problem, const lacuna_call *call, int batch);

/* Whether each of the *count slots of call->queries or call->keys holds a token. The caller frees it; NULL if memory is
 * short. */
bool *lc_held_slots(const lacuna_problem *problem, const lacuna_call *call, const lacuna_tokens *tokens,
                    int64_t *count);

void *lc_tensor_row(const lacuna_tensor *tensor, size_t element_bytes, int entry, int row, int head);

/* The row of call->k or call->v for the key `index` of those held, or NULL if its page is unmapped. */
void *lc_cached_row(const lacuna_problem *problem, const lacuna_call *call, const lacuna_tensor *tensor,
                    const lc_held_tokens *keys, int index, int kv_head);
/* Reads that row. An unmapped page gives zeros. */
void lc_read_cached(const lacuna_problem *problem, const lacuna_call *call, const lacuna_tensor *tensor,
                    const lc_held_tokens *keys, int index, int kv_head, double *values);

/* Rounds a row of results to floats, or to the dtype. */
void lc_write_row(lacuna_dtype dtype, bool float32, const double *values, int count, void *to);

double lc_score_scale(const lacuna_problem *problem, const lacuna_call *call);
/* A head's sink logit, or minus infinity. */
double lc_sink_at(const lacuna_input *sinks, int batch, int head);
double lc_sink_of(const lc_pattern *pattern, const lacuna_call *call, int batch, int head);
/* What dropout multiplies the weight of positions q and k by. */
double lc_dropout_factor(const lacuna_call *call, int batch, int head, int q, int k);

static inline int lc_value_dim(const lacuna_problem *problem) {
    return problem->value_dim ? problem->value_dim : problem->dim;
}

#endif
