/* liblacuna: finds tuned attention kernels in a database and launches them.
 *
 * Open a database, prepare a plan for each problem, then run the plan as often as you like. The library needs the
 * NVIDIA driver and nothing else of CUDA. A function that fails returns its status and fills `err`, which may be NULL.
 */
#ifndef LACUNA_H
#define LACUNA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lacuna_call.h"

#ifdef __cplusplus
extern "C" {
#endif

#define LACUNA_API __attribute__((visibility("default")))

LACUNA_API const char *lacuna_version(void); /* of the loaded library, such as "0.1.0" */

typedef enum {
    LACUNA_OK,
    LACUNA_INVALID,     /* an argument is wrong, or past a limit */
    LACUNA_NOT_FOUND,   /* no such pattern, or no stored kernel for the problem */
    LACUNA_NO_MEMORY,   /* on the host or the device */
    LACUNA_NO_DRIVER,   /* no NVIDIA driver, or no GPU */
    LACUNA_CUDA,        /* the driver refused a call */
    LACUNA_DATABASE,    /* the database is damaged, foreign, newer, locked or unwritable */
    LACUNA_PATTERN,     /* the Lua script is wrong, or cannot be compiled */
    LACUNA_COMPILE,     /* no variant could be built, or none passed its check */
    LACUNA_IO,          /* a file could not be read or written */
    LACUNA_INTERRUPTED, /* the caller asked to stop */
} lacuna_status;

typedef struct {
    lacuna_status status;
    char message[4096];
} lacuna_error;

typedef enum { LACUNA_BF16, LACUNA_FP16 } lacuna_dtype;

typedef enum {
    LACUNA_ATTENTION, /* out and lse from q, k and v */
    LACUNA_BACKWARD,  /* grad_q, grad_k and grad_v from those five and grad_out */
    LACUNA_MERGE,     /* folds other_out and other_lse into out and lse; takes no pattern */
    LACUNA_APPEND,    /* writes new_k and new_v into the cache; takes no pattern */
    LACUNA_LINEAR,    /* out and a new state from q, k, v and a state, for a linear layer's script */
} lacuna_operation;

/* Bits of lacuna_problem.options. */
enum {
    LACUNA_FLOAT32_OUT = 1,    /* results are float32, to be merged or summed later */
    LACUNA_FP8_CACHE = 2,      /* k and v are e4m3, times call.k_scale and call.v_scale */
    LACUNA_ROLLING_CACHE = 4,  /* positions wrap around the cache; see call.rolling_keep */
    LACUNA_DROPOUT = 8,        /* the kernels honour call.dropout */
    LACUNA_DETERMINISTIC = 16, /* gradients have the same bits on every run */
    LACUNA_PINNED = 32,        /* one variant for all sizes, with no split keys: a sequence's bits ignore its batch */
    LACUNA_MIXED_BATCH = 64,   /* sequences of up to 16 queries get kernels of their own; q_len is that of the others */
    LACUNA_FLOAT32_GATE = 128  /* a linear layer's gate is float32 */
};

/* What a kernel is specialised on, and the sizes at which it should be fast. A plan is right at every size. */
typedef struct {
    lacuna_operation operation;
    const char *pattern;    /* a name, such as "sliding_window" */
    const char *parameters; /* such as "sinks=4 window=1020", in any order; NULL for the defaults */
    lacuna_dtype dtype;
    int32_t heads, kv_heads; /* only their ratio is fixed in the plan */
    int32_t dim, value_dim;  /* a value_dim of 0 means dim */
    int32_t page_size;       /* tokens in a page of k and v; 0 if they are not paged */
    uint32_t options;
    int32_t batch, q_len, k_len; /* typical sizes */
} lacuna_problem;

typedef enum {
    LACUNA_INPUT_SCALAR,   /* int32 [batch]: one column */
    LACUNA_INPUT_FLAGS,    /* bytes [batch][token] */
    LACUNA_INPUT_INTEGERS, /* int32 [batch][token] */
    LACUNA_INPUT_SEGMENTS, /* int32 [batch][segments + 1], sorted offsets */
    LACUNA_INPUT_LIST,     /* int32 [batch][head][query block][entry]; rows count from the first query */
    LACUNA_INPUT_MASK,     /* bytes [batch][query][key], a small mask such as a tree's */
    LACUNA_INPUT_FLOATS,   /* float32 [head]: one column for each query head */
} lacuna_input_kind;

typedef enum { LACUNA_SHARED_BY_HEADS, LACUNA_PER_KV_HEAD, LACUNA_PER_HEAD } lacuna_head_sharing;

enum { LACUNA_NAME_BYTES = 64 };

/* What a pattern declares with `input`. The four fields after its kind are for lists. */
typedef struct {
    char name[LACUNA_NAME_BYTES];
    lacuna_input_kind kind;
    lacuna_head_sharing sharing;
    int32_t query_block, key_block; /* tokens that share a row, and tokens that an entry stands for */
    int32_t entries;                /* the most columns that a call may give */
    /* If not 0, the input is a linear layer's weights, with at least these rows and `entries` columns: in all, or for
     * each head if `sharing` says so. Entries of 0 mean a column for each key. */
    int32_t weight_rows;
    int32_t per_token; /* 1 for flags or integers that the pattern reads at q or k, so that they must cover k_len */
} lacuna_input_declaration;

typedef struct {
    char name[128];
    int32_t arch; /* 90 for sm_90 */
    int32_t sm_count, shared_bytes_per_block, shared_bytes_per_sm, l2_bytes;
    bool simulated; /* the tests' stand-in for a GPU, whose times mean nothing */
} lacuna_device_info;

/* Both fail with LACUNA_NO_DRIVER on a machine with no driver or no GPU. */
LACUNA_API lacuna_status lacuna_device_count(int *count, lacuna_error *err);
LACUNA_API lacuna_status lacuna_device_describe(int device, lacuna_device_info *out, lacuna_error *err);

typedef struct lacuna_db lacuna_db;
typedef struct lacuna_plan lacuna_plan;

/* Opens a database for reading; it may lie in a read-only folder. On failure *out is NULL. */
LACUNA_API lacuna_status lacuna_db_open(const char *path, lacuna_db **out, lacuna_error *err);
LACUNA_API void lacuna_db_close(lacuna_db *db); /* Accepts NULL. Plans outlive their database. */

/* Finds the best stored variant for a problem and loads it on a device, given by its ordinal. */
LACUNA_API lacuna_status lacuna_prepare(lacuna_db *db, const lacuna_problem *problem, int device, lacuna_plan **out,
                                        lacuna_error *err);
LACUNA_API void lacuna_plan_close(lacuna_plan *plan); /* Accepts NULL. */

/* How a plan was found, best first. */
typedef enum {
    LACUNA_THIS_SIZE,    /* measured on this GPU model at these sizes */
    LACUNA_NEAREST_SIZE, /* measured on this GPU model at other sizes */
    LACUNA_SAME_ARCH,    /* measured on another GPU model of this architecture */
    LACUNA_COST_MODEL,   /* never measured: the cost model's choice, or the caller's */
} lacuna_origin;

/* The keys that a pattern may still need. No query at position q or later sees a key from `keep` up to, but not
 * including, (q - back) / chunk * chunk. A chunk of 0 means that no key is ever safe to drop. */
typedef struct {
    int32_t keep, back, chunk;
} lacuna_retention;

typedef struct {
    int32_t first, end; /* empty if they are equal */
} lacuna_range;

/* The keys that are dead for good once every query before `next_query` has run. Their pages can be freed. */
LACUNA_API lacuna_range lacuna_dead_keys(const lacuna_retention *retention, int32_t next_query);

/* The least keys.capacity of a rolling cache for calls of up to this many queries in a sequence, with rolling_keep set
 * to retention->keep. 0 if the pattern cannot use one. */
LACUNA_API int32_t lacuna_rolling_capacity(const lacuna_retention *retention, int32_t queries);

/* The pointers live as long as the plan. */
typedef struct {
    lacuna_origin origin;
    const char *origin_text; /* "this GPU and size", "nearest size", "same architecture" or "cost model" */
    const char *variant;     /* the lowering and its knobs */
    const char *gpu;         /* the model that measured it, or "" */
    double time_us;          /* 0 if it was never measured on a real GPU */
    bool stale;              /* the time is that of an older kernel of the same variant */
    lacuna_problem problem;  /* with every parameter spelt out, and the sizes that the variant was chosen for */
    int device;
    int32_t launch_count, input_count;
    const lacuna_input_declaration *inputs; /* in the order of lacuna_call.inputs */
    lacuna_retention retention;
    lacuna_layer_shape layer;
} lacuna_plan_details;

LACUNA_API const lacuna_plan_details *lacuna_plan_info(const lacuna_plan *plan);

/* The index in lacuna_call.inputs of the pattern's input of that name, or -1. */
LACUNA_API int lacuna_plan_input(const lacuna_plan *plan, const char *name);

/* The bytes of device memory that a call of these sizes needs as its workspace. */
LACUNA_API size_t lacuna_workspace_bytes(const lacuna_plan *plan, const lacuna_call *call);

/* Launches the plan on `stream` (a CUstream or cudaStream_t). It never compiles, allocates or synchronises, can be
 * captured in a graph, and is safe from any thread. Calls that may overlap need a workspace each. */
LACUNA_API lacuna_status lacuna_run(const lacuna_plan *plan, const lacuna_call *call, void *workspace,
                                    size_t workspace_bytes, void *stream, lacuna_error *err);

#ifdef __cplusplus
}
#endif
#endif
