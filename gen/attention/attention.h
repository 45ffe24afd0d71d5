/* How a lowering's passes become kernels: the forward pass, and the machinery that the backward pass shares. */
#ifndef LC_ATTENTION_H
#define LC_ATTENTION_H

#include "gen/lower/lower.h"
#include "gen/program/operation.h"

/* In a mixed batch, sequences with at most this many queries are the short ones. */
enum { LC_SHORT_QUERIES = 16 };

typedef struct lc_model lc_model;

/* One pass of a variant. A mixed batch runs the lowering's passes twice: on its long sequences, then on its short ones.
 */
typedef struct {
    lc_job job; /* with the typical sizes of the sequences that it picks */
    const lc_pass *pass;
    int index;
    bool first, last; /* for its sequences */
    int least_queries, most_queries;
    const lc_model *model;
} lc_step;

int lc_step_count(const lc_job *job, const lc_lowering *lowering);
lc_step lc_step_at(const lc_job *job, const lc_model *model, const lc_lowering *lowering, int index);

/* What a setting of the knobs takes of the GPU. */
typedef struct {
    int threads, shared_bytes, blocks_per_sm;
    int spare_registers;    /* of each multiplying thread, by estimate */
    int consumer_registers; /* of the Hopper template */
    int tables;             /* its items that are planned at once */
} lc_resources;

/* What the cost model needs to know of a kernel. */
typedef struct {
    double pair_flops;    /* of the products, for one row and one column */
    double rows, columns; /* in the whole problem, over all heads */
    double row_bytes;     /* read and written for a row */
    double column_bytes;  /* read for a column of a tile */
    double added_bytes;   /* added atomically for a column of a tile */
    double result_floats; /* that a row accumulates */
    double other_bytes;   /* of memory traffic in the small kernels that these knobs call for */
} lc_work;

/* One kind of kernel over a lowering. Arrays go by the template. */
struct lc_model {
    bool transposed;                          /* the keys are the rows */
    bool fused;                               /* a backward kernel that also adds up its columns' gradients */
    const lc_knob_id *knobs[LC_PORTABLE + 1]; /* those beside the tile's shape, up to LC_KNOB_COUNT */
    /* Knobs of 0 or 1 whose effect the cost model cannot predict. They stay 0 unless a timing favours them. */
    const lc_knob_id *switches[LC_PORTABLE + 1];
    const char *(*fit[LC_PORTABLE + 1])(const lc_step *, const lc_knobs *, const lc_pass_facts *, lc_resources *);
    lc_work (*work)(const lc_step *, const lc_knobs *);
};

extern const lc_model lc_forward_model;

/* For a model's `fit`. Both take the shared memory from `r` and fill in the rest. `registers` are those of a thread's
 * accumulators and operands. `sum_columns` is the width of the widest result that a row keeps. */
const char *lc_fit_hopper_block(const lc_step *step, const lc_knobs *knobs, int registers, int sum_columns,
                                lc_resources *r);
const char *lc_fit_portable_block(const lc_step *step, const lc_knobs *knobs, int registers, lc_resources *r);
/* An upper bound on the size of a RowTable, which the templates assert. */
int lc_row_table_bytes(const lc_knobs *knobs, const lc_pass_facts *facts);

/* How the portable template's warps, or those of one role, share a tile. All zero if they cannot. */
typedef struct {
    int row_warps, key_warps, strips, warp_keys;
} lc_warp_shares;

lc_warp_shares lc_share_tile(const lc_knobs *knobs);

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

typedef struct {
    lc_step step;
    lc_knobs knobs;
    lc_pass_facts facts;
    lc_resources resources;
} lc_kernel;

/* A variant with its lowering at hand. */
typedef struct {
    lc_lowering **lowerings; /* owned */
    const lc_lowering *lowering;
    int step_count;
    lc_kernel steps[LC_MAX_PASSES];
} lc_resolved_variant;

/* Fails if the variant cannot serve the job. The caller frees out->lowerings with lc_lowerings_free, even then. */
lacuna_status lc_resolve_variant(const lc_job *job, const lc_model *model, const lc_variant *variant,
                                 lc_resolved_variant *out, lacuna_error *err);

lacuna_status lc_model_choices(const lc_job *job, const lc_model *model, lc_choices **out, lacuna_error *err);

/* Adds the launches that build a lowering's views, if it has any. */
void lc_add_preparation(const lc_job *job, const lc_lowering *lowering, lc_program *program);

/* The regions that deal out items and hold their splits' results. */
typedef struct {
    int counters, partials;
} lc_schedule_regions;

/* A row of a split's result has `row_bytes`. */
lc_schedule_regions lc_add_schedule_regions(const lc_kernel *kernels, int count, int row_bytes, lc_manifest *manifest);

bool lc_is_hopper(const lc_kernel *kernel);
/* Adds a pass's launch, and starts its unit with the constants, pattern code and tensor maps that all passes have.
 * `row_tensors` is 1 if the rows load only q, and 2 if they also load grad_out, or k and v. */
void lc_begin_pass(lc_unit *unit, const lc_kernel *kernel, const char *entry, lc_schedule_regions regions,
                   int row_tensors, lc_program *program);
/* Ends that unit, which has defined combine_row if the pass is split. */
void lc_end_pass(lc_unit *unit, const lc_kernel *kernel, lc_program *program);

typedef struct {
    double pairs, flops, bytes;
    bool sampled; /* the pairs were counted on some of the rows */
} lc_useful_work;
lacuna_status lc_attention_work(const lc_job *job, lc_useful_work *work, lacuna_error *err);
lacuna_status lc_attention_least_work(const lc_job *job, double *flops, double *bytes, lacuna_error *err);
lacuna_status lc_attention_program(const lc_job *job, const lc_variant *variant, lc_program *program,
                                   lacuna_error *err);

extern const lc_operation lc_attention, lc_merge, lc_append;
extern const lacuna_input_declaration lc_merge_input; /* The one input of LACUNA_MERGE, which a call may leave out. */

#endif
