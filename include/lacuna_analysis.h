/* The part of liblacuna-compiler that answers questions about patterns, rings and models, with no GPU and no NVRTC.
 * lacuna_compiler.h includes it, loads the patterns, and has the conventions. */
#ifndef LACUNA_ANALYSIS_H
#define LACUNA_ANALYSIS_H

#include "lacuna.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lacuna_pattern lacuna_pattern;

/* ---- Looking at a pattern ---- */

/* One head of one sequence, at the problem's q_len and k_len. */
typedef struct {
    int32_t batch, head;
    const lacuna_input *inputs; /* in host memory; NULL for the samples */
} lacuna_slice;

typedef struct {
    int64_t pairs;      /* visible pairs of a query and a key */
    int64_t empty_rows; /* -1 if the problem is too large to count, and `pairs` is an estimate */
} lacuna_counts;

/* A NULL slice is head 0 of sequence 0. */
LACUNA_API lacuna_status lacuna_count_pairs(const lacuna_pattern *pattern, const lacuna_problem *problem,
                                            const lacuna_slice *slice, lacuna_counts *out, lacuna_error *err);

/* Cuts the score matrix into rows x columns cells, and writes the visible share of each, from 0 to 1, row by row. */
LACUNA_API lacuna_status lacuna_density_picture(const lacuna_pattern *pattern, const lacuna_problem *problem,
                                                const lacuna_slice *slice, int rows, int columns, float *cells,
                                                lacuna_error *err);

/* A variant's passes, parts, tiles and memory, and the problem's floor in time, as JSON. `arch` is 90 for sm_90, and a
 * NULL `variant` is the cost model's choice. */
LACUNA_API lacuna_status lacuna_explain(const lacuna_pattern *pattern, const lacuna_problem *problem, int arch,
                                        const char *variant, char **json, lacuna_error *err);

/* ---- Rings: one sequence across several GPUs ---- */

typedef enum {
    LACUNA_CONTIGUOUS, /* rank p of P holds chunk p of P */
    LACUNA_ZIGZAG,     /* chunks p and 2P - 1 - p of 2P */
    LACUNA_STRIPED,    /* tokens p, p + P, p + 2P and so on */
} lacuna_sharding;

enum { LACUNA_MAX_RANKS = 4096 };

typedef struct {
    lacuna_sharding sharding;
    int32_t ranks, rank;
} lacuna_ring;

/* A rank's rows are the numbers of pieces[0], then those of pieces[1]. Number i is the token phase + stride * i. */
typedef struct {
    int32_t rows, phase, stride;
    lacuna_range pieces[2];
} lacuna_shard;

/* Where the length does not divide evenly, the first chunks have one more token. A shard may be empty. */
LACUNA_API lacuna_status lacuna_ring_shard(const lacuna_ring *ring, int32_t tokens, lacuna_shard *out,
                                           lacuna_error *err);

/* Rows of the sender's shard of k and v, in order. In the backward pass their gradients travel the other way. */
typedef struct {
    int32_t peer, rows, range_count;
    const lacuna_range *ranges;
} lacuna_ring_transfer;

/* One run of a plan. Rows of `keys` that were not sent are hidden by the pattern, but must be finite: zero them. */
typedef struct {
    lacuna_range queries, keys;     /* rows of this rank's shard, and of the shard of the step's receive.peer */
    int32_t query_first, key_first; /* for queries.first and keys.first; the totals are the whole lengths */
    /* No earlier call has any of these queries, or no earlier call of the step any of these keys. A result for those
     * rows can then be written in place. Otherwise it must be merged or added. */
    bool first_for_queries, first_for_keys;
} lacuna_ring_call;

/* In step t, rank p attends to the keys of rank p - t, and rank p + t to its own. Step 0 transfers nothing. */
typedef struct {
    lacuna_ring_transfer send, receive;
    int32_t stripe; /* the value of the input "ring.stripe", if the shards are striped */
    int32_t call_count;
    lacuna_ring_call calls[4];
} lacuna_ring_step;

/* Gives one rank's `ranks` steps for the problem's batch, heads, q_len and k_len, which are the whole lengths. `inputs`
 * are in host memory and must be alike on all ranks; with NULL the schedule holds for any data, and may send more.
 * The calls of striped shards need a plan of the same pattern with the setting "ring.stripes=RANKS". */
LACUNA_API lacuna_status lacuna_ring_schedule(const lacuna_pattern *pattern, const lacuna_problem *problem,
                                              const lacuna_input *inputs, const lacuna_ring *ring,
                                              lacuna_ring_step **steps, lacuna_error *err);
LACUNA_API void lacuna_ring_schedule_free(lacuna_ring_step *steps); /* Accepts NULL. */

/* Each rank's work and traffic under each sharding, and the best of them, as JSON. NULL inputs mean the samples. */
LACUNA_API lacuna_status lacuna_ring_explain(const lacuna_pattern *pattern, const lacuna_problem *problem,
                                             const lacuna_input *inputs, int ranks, char **json, lacuna_error *err);

/* ---- Models ---- */

typedef struct {
    char pattern[LACUNA_NAME_BYTES],
        parameters[LACUNA_NAME_BYTES]; /* a shipped pattern, as lacuna_pattern_load takes */
    int32_t cached_tokens; /* the most that its cache must hold for a sequence: 0 in an encoder, or LACUNA_MAX_LENGTH */
    int32_t first_alike;   /* the first layer with this pattern and these parameters */
} lacuna_layer;

typedef struct {
    const char *type; /* the config's model_type, or its text_config's */
    const char *note; /* what the model does beyond its layers' patterns, or NULL */
    bool causal;      /* a decoder, which keeps a cache */
    lacuna_dtype dtype;
    int32_t heads, kv_heads, dim;
    int32_t max_tokens;
    int32_t reach; /* how many positions information can travel through all layers; LACUNA_MAX_LENGTH if any number */
    double scale;  /* multiplies q . k */
    int32_t layer_count;
    lacuna_layer *layers;
} lacuna_model;

/* Reads the text of a Hugging Face config.json. Absent keys take the defaults of the config's class, and an attention
 * setting that is not understood is an error. The heads are those of one GPU among `tensor_parallel`; 0 means 1. */
LACUNA_API lacuna_status lacuna_model_parse(const char *json, size_t bytes, int tensor_parallel, lacuna_model **out,
                                            lacuna_error *err);
LACUNA_API void lacuna_model_free(lacuna_model *model); /* Accepts NULL. */

#ifdef __cplusplus
}
#endif
#endif
