/* What the files of the ring share. docs/ring.md has the ideas. */
#ifndef LC_RING_H
#define LC_RING_H

#include "gen/lower/lower.h"
#include "include/lacuna_analysis.h"

static inline int32_t lc_length(lacuna_range range) { return range.end - range.first; }

/* shards.c */

lacuna_status lc_check_ring(const lacuna_ring *ring, lacuna_error *err);
lacuna_shard lc_shard_of(lacuna_sharding sharding, int ranks, int rank, int32_t tokens);
int lc_rank_holding(lacuna_sharding sharding, int ranks, int32_t tokens, int32_t token);

/* reach.c */

/* Completes a problem, if a ring can run it with that pattern. */
lacuna_status lc_ring_problem(const lc_pattern *pattern, const lacuna_problem *problem, lacuna_problem *out,
                              lacuna_error *err);

/* Answers which numbers of one shard's piece may meet another's. It stays where it is until it is closed. */
typedef struct {
    lacuna_sharding sharding;
    int ranks;
    lacuna_problem problem;
    lc_classifier *classifier;
    lc_point point;
    lacuna_input inputs[LACUNA_MAX_INPUTS];
    int batches, head_step; /* the sequences and heads that the mask can tell apart */
    int32_t stripe;         /* set it before asking about striped shards */
} lc_reach;

/* Checks the pattern, the problem and the inputs, which may be NULL. Close it also after a failure. */
lacuna_status lc_reach_open(lc_reach *reach, const lc_pattern *pattern, const lacuna_problem *problem,
                            const lacuna_input *inputs, const lacuna_ring *ring, lacuna_error *err);
void lc_reach_close(lc_reach *reach);

/* Shrinks a rectangle, in the numbers of lacuna_shard, until each edge may hold a visible pair. False if none is left.
 */
bool lc_trim_rectangle(lc_reach *reach, lacuna_range *queries, lacuna_range *keys);
/* Appends to an stb_ds array, in order, ranges that hold all of `keys` that the queries may see. */
void lc_list_seen_keys(lc_reach *reach, lacuna_range queries, lacuna_range keys, lacuna_range **ranges);

/* schedule.c */

/* A rank's steps, but for what it sends. Free them with lacuna_ring_schedule_free. */
lacuna_ring_step *lc_schedule_calls(lc_reach *reach, int rank);

#endif
