/* The backward operation. docs/training.md has the method.
 *
 * A variant has passes over tiles of queries, passes over tiles of keys, or both, and its lowering's name says which:
 * "q=views,k=views". With only one side, that side's kernels are fused, and add up the other side's gradients too. */
#ifndef LC_BACKWARD_H
#define LC_BACKWARD_H

#include "gen/attention/attention.h"

/* Indexed by [transposed][fused]. */
extern const lc_model lc_backward_models[2][2];

/* Whether each query head of a group leaves its own float32 copy of the keys' gradients. */
bool lc_leaves_copies(const lc_step *step, const lc_knobs *knobs);

/* The lowering of one side, or "" if the variant has no passes on that side. */
typedef struct {
    char of[2][LC_NAME_BYTES]; /* indexed by transposed */
} lc_side_names;

void lc_join_side_names(const char *by_queries, const char *by_keys, char name[LC_NAME_BYTES]);
lc_side_names lc_split_side_names(const char *name);

/* Fails for a cache, which has no gradient. Otherwise *out is the job without the options that mean nothing here. */
lacuna_status lc_backward_job(const lc_job *job, lc_job *out, lacuna_error *err);

lacuna_status lc_backward_program(const lc_job *job, const lc_variant *variant, lc_program *program, lacuna_error *err);

extern const lc_operation lc_backward;

#endif
