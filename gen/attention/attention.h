/* The forward pass: how a lowering's passes become kernels. */
#ifndef LC_ATTENTION_H
#define LC_ATTENTION_H

#include "gen/lower/lower.h"
#include "gen/operation.h"

/* In a mixed batch, sequences with at most this many queries are the short ones. */
enum { LC_SHORT_QUERIES = 16 };

/* One pass of a variant. A mixed batch runs the lowering's passes twice: on its long sequences, then on its short ones.
 */
typedef struct {
    lc_job job; /* with the typical sizes of the sequences that it picks */
    const lc_pass *pass;
    int index;
    bool first, last; /* for its sequences */
    int least_queries, most_queries;
} lc_step;

int lc_step_count(const lc_job *job, const lc_lowering *lowering);
lc_step lc_step_at(const lc_job *job, const lc_lowering *lowering, int index);

/* What a setting of the knobs takes of the GPU. */
typedef struct {
    int threads, shared_bytes, blocks_per_sm;
    int spare_registers;    /* of each multiplying thread, by estimate */
    int consumer_registers; /* of the Hopper template */
} lc_resources;

lc_tile_shape lc_shape_of(const lc_knobs *knobs);
/* The bytes in a slab of a tile whose rows have this many; SharedTile has the layout. */
int lc_swizzle_bytes(int row_bytes);
/* Whether the tensor copy engine can load a part's keys. */
bool lc_part_takes_tma(const lacuna_problem *problem, const lc_pass_facts *facts, int part);

/* Both return why the knobs cannot serve, or NULL. The first needs only the template, rows, keys and pack. */
const char *lc_why_shape_unfit(const lc_step *step, const lc_knobs *knobs, lc_pass_facts *facts);
const char *lc_why_unfit(const lc_step *step, const lc_knobs *knobs, const lc_pass_facts *facts,
                         lc_resources *resources);

/* The cost model: microseconds for one pass. */
double lc_estimate_us(const lc_step *step, const lc_knobs *knobs, const lc_pass_facts *facts,
                      const lc_resources *resources, const lc_census *census);

/* A variant with its lowering at hand. */
typedef struct {
    lc_lowering **lowerings; /* owned */
    const lc_lowering *lowering;
    int step_count;
    struct {
        lc_step step;
        lc_knobs knobs;
        lc_pass_facts facts;
        lc_resources resources;
    } steps[LC_MAX_PASSES];
} lc_resolved_variant;

/* Fails if the variant cannot serve the job. The caller frees out->lowerings with lc_lowerings_free, even then. */
lacuna_status lc_resolve_variant(const lc_job *job, const lc_variant *variant, lc_resolved_variant *out,
                                 lacuna_error *err);

lacuna_status lc_attention_choices(const lc_job *job, lc_choices **out, lacuna_error *err);
lacuna_status lc_attention_program(const lc_job *job, const lc_variant *variant, lc_program *program,
                                   lacuna_error *err);

#endif
