/* The launch manifest: all that the runtime knows about a variant. It is stored as JSON. */
#ifndef LC_MANIFEST_H
#define LC_MANIFEST_H

#include "include/lacuna.h"
#include "runtime/hash.h"
#include "runtime/params.h"

enum { LC_MAX_LAUNCHES = 72, LC_MAX_UNITS = 32, LC_MAX_PRECONDITIONS = 16, LC_NAME_BYTES = LACUNA_NAME_BYTES };

/* The sizes of a call that the host knows. */
typedef enum {
    LC_SIZE_NONE, /* an unused factor */
    LC_SIZE_BATCH,
    LC_SIZE_HEADS,
    LC_SIZE_KV_HEADS,
    LC_SIZE_Q_LEN,  /* the most that a pattern can see as q_len */
    LC_SIZE_K_LEN,  /* the most that a pattern can see as k_len */
    LC_SIZE_Q_ROWS, /* tokens in the query tensor over all sequences: capacity, times batch unless it is packed */
    LC_SIZE_K_ROWS, /* likewise for the keys */
    LC_SIZE_SMS,
    LC_SIZE_COUNT
} lc_size;

/* ceil(size / divisor); a divisor of 0 means 1. */
typedef struct {
    lc_size size;
    int32_t divisor;
} lc_formula_factor;

/* The coefficient times each factor. */
typedef struct {
    int64_t coefficient;
    lc_formula_factor factors[4];
} lc_formula_term;

/* The sum of its terms. */
typedef struct {
    lc_formula_term terms[4];
} lc_formula;

typedef struct {
    lc_formula bytes;
    bool cleared; /* zeroed at the start of each run; all such regions lie together, under one memset */
} lc_region;

typedef enum { LC_TENSOR_Q, LC_TENSOR_K, LC_TENSOR_V, LC_TENSOR_GRAD_OUT } lc_mapped_tensor;

/* A five-dimensional map of 16-bit elements: column, head, row / stride, row % stride, batch. The third extent is
 * capacity / stride, rounded down but at least 1, and a packed tensor has one batch entry. The box is `swizzle_bytes`
 * wide, by box_heads, by box_rows. */
typedef struct {
    lc_mapped_tensor tensor;
    int32_t stride, swizzle_bytes, box_heads, box_rows;
} lc_map_recipe;

/* Kernels count their own work and loop over it, so any grid is right. The grid is `blocks`, or fewer if that is more
 * than blocks_per_sm on every multiprocessor; a zero formula means no bound. */
typedef struct {
    int32_t unit; /* which of the variant's cubins holds the entry */
    char entry[LC_NAME_BYTES];
    int32_t threads, shared_bytes, blocks_per_sm;
    lc_formula blocks;
    int32_t map_count;
    lc_map_recipe maps[LC_MAX_MAPS];
} lc_launch;

/* A bound that a size must keep, such as a table's extent. */
typedef struct {
    lc_size size;
    int64_t least, most;
    char reason[192];
} lc_precondition;

typedef struct {
    int32_t unit_count, launch_count, region_count, precondition_count, input_count;
    lc_launch launches[LC_MAX_LAUNCHES];
    lc_region regions[LC_MAX_REGIONS];
    lc_precondition preconditions[LC_MAX_PRECONDITIONS];
    lacuna_input_declaration inputs[LACUNA_MAX_INPUTS];
    lacuna_layer_shape layer;
    /* If not 0, the first launch leaves this many keys and values of each sequence in the last two regions, and the
     * other launches take those for the call's. */
    int32_t compressed_keys;
    lc_hash cubins[LC_MAX_UNITS]; /* each unit's key in the database; the generator leaves them empty */
    lacuna_retention retention;
} lc_manifest;

/* The caller frees the text, which is NULL if memory ran out. */
char *lc_manifest_json(const lc_manifest *manifest);
/* Checks every field. A manifest for another layout of lc_params is LACUNA_NOT_FOUND; a wrong one, LACUNA_DATABASE. */
lacuna_status lc_manifest_parse(const char *json, lc_manifest *out, lacuna_error *err);

/* A result that would pass LC_FORMULA_MOST is that. */
#define LC_FORMULA_MOST ((int64_t)1 << 56)
int64_t lc_formula_value(const lc_formula *formula, const int64_t sizes[LC_SIZE_COUNT]);

typedef struct {
    size_t offsets[LC_MAX_REGIONS];
    size_t cleared_bytes, bytes; /* the cleared regions come first */
} lc_workspace_layout;

lc_workspace_layout lc_lay_out_workspace(const lc_manifest *manifest, const int64_t sizes[LC_SIZE_COUNT]);

lacuna_status lc_check_preconditions(const lc_manifest *manifest, const int64_t sizes[LC_SIZE_COUNT],
                                     lacuna_error *err);

#endif
