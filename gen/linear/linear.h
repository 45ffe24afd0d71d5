/* LACUNA_LINEAR: how a linear layer becomes kernels. A recurrence has one pass, whose lowering names its template. */
#ifndef LC_LINEAR_H
#define LC_LINEAR_H

#include "gen/lua/layer.h"
#include "gen/program/operation.h"

typedef enum { LC_CHUNKS, LC_SCAN, LC_ONE_STEP, LC_LINEAR_TEMPLATES } lc_linear_template;

extern const char *const lc_linear_lowerings[LC_LINEAR_TEMPLATES];

/* A piece shorter than this would move more bytes of state than of tokens. */
enum { LC_SHORTEST_PIECE = 128 };

/* A setting of the knobs, and what it takes of the GPU. */
typedef struct {
    const lc_job *job;
    const lc_layer *layer;
    lacuna_layer_shape shape;
    lc_linear_template template;
    lc_knobs knobs;
    bool decays_keys; /* the chunked template puts the decay into q and k */
    int slices;       /* blocks that share a head */
    int lanes;        /* that share a row of the state in one step */
    int threads, shared_bytes, blocks_per_sm;
    int spare_registers; /* by estimate */
} lc_recurrence;

/* Returns why the knobs cannot serve, or NULL. */
const char *lc_fit_recurrence(const lc_job *job, lc_linear_template template, const lc_knobs *knobs, lc_recurrence *r);
double lc_recurrence_us(const lc_recurrence *recurrence);
lacuna_status lc_recurrence_program(const lc_job *job, const lc_variant *variant, lc_program *program,
                                    lacuna_error *err);

/* The operations and bytes that a recurrence cannot do without. Its state goes in and comes out once. */
void lc_recurrence_work(const lc_layer *layer, const lacuna_problem *problem, double *flops, double *bytes);

/* The second is for a layer that compresses its keys. */
extern const lc_operation lc_linear, lc_compressed_attention;

#endif
