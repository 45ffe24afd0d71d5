/* Every option of every command. A command names the ones that it takes; a job file sets the same ones. */
#ifndef LC_OPTIONS_H
#define LC_OPTIONS_H

#include "common/words.h"
#include "include/lacuna_compiler.h"
#include <argp.h>

typedef enum {
    LC_OPTION_SET,
    LC_OPTION_TOKENS,
    LC_OPTION_QUERIES,
    LC_OPTION_BATCH,
    LC_OPTION_HEADS,
    LC_OPTION_KV_HEADS,
    LC_OPTION_DIM,
    LC_OPTION_VALUE_DIM,
    LC_OPTION_DTYPE,
    LC_OPTION_OPERATION,
    LC_OPTION_BACKWARD,
    LC_OPTION_PAGE_SIZE,
    LC_OPTION_FP8,
    LC_OPTION_ROLLING,
    LC_OPTION_FLOAT32_OUT,
    LC_OPTION_FLOAT32_GATE,
    LC_OPTION_DROPOUT,
    LC_OPTION_DETERMINISTIC,
    LC_OPTION_MIXED_BATCH,
    LC_OPTION_PINNED,
    LC_OPTION_ARCH,
    LC_OPTION_VARIANT,
    LC_OPTION_RANKS,
    LC_OPTION_MODEL,
    LC_OPTION_TENSOR_PARALLEL,
    LC_OPTION_JOBS,
    LC_OPTION_DRY_RUN,
    LC_OPTION_HEAD,
    LC_OPTION_PNG,
    LC_OPTION_SIZE,
    LC_OPTION_SVG,
    LC_OPTION_INPUT,
    LC_OPTION_RANDOM,
    LC_OPTION_OUTPUT,
    LC_OPTION_SCALE,
    LC_OPTION_REFERENCE,
    LC_OPTION_CHECK,
    LC_OPTION_CANDIDATES,
    LC_OPTION_DEADLINE,
    LC_OPTION_AGAIN,
    LC_OPTION_ALL,
    LC_OPTION_GPU,
    LC_OPTION_PATTERN,
    LC_OPTION_SCRIPT,
    LC_OPTION_NO_RUN,
    LC_OPTION_DEVICE,
    LC_OPTION_DB,
    LC_OPTION_JSON,
    LC_OPTION_COUNT
} lc_option_id;

/* Sets of options, a bit for each. */
#define LC_TAKES(name) (UINT64_C(1) << LC_OPTION_##name)
#define LC_TAKES_RANGE(first, last) (2 * LC_TAKES(last) - LC_TAKES(first))
#define LC_TAKES_PROBLEM LC_TAKES_RANGE(SET, PINNED)
#define LC_TAKES_JOBS LC_TAKES_RANGE(MODEL, DRY_RUN)

enum { LC_MAX_LIST = 64 };

typedef struct {
    int count;
    int32_t values[LC_MAX_LIST];
} lc_numbers;

typedef struct {
    int count;
    const char *values[LC_MAX_LIST + 1]; /* ends with NULL */
} lc_strings;

/* An option that was not given is zero. The strings belong to the command line or the job file. */
typedef struct {
    uint64_t given;
    char *const *arguments;
    int argument_count;

    lc_strings settings; /* each is "name=value", or "name=value,value" in a sweep */
    lc_numbers tokens, queries, batch, arch;
    int32_t heads, kv_heads, dim, value_dim, page_size, dtype, operation;
    bool backward;
    uint32_t problem_options;

    const char *variant, *model, *jobs, *png, *svg, *input, *output, *db;
    int32_t ranks, tensor_parallel, head, size, candidates, device;
    double scale, deadline_s;
    bool dry_run, random, reference, check, again, all, no_run, json;
    lc_strings gpus, patterns, scripts;
} lc_options;

/* Fills `table`, which ends with a zeroed row, with the options of a set. An option's key is its id plus this. */
enum { LC_FIRST_KEY = 0x100 };
void lc_argp_options(uint64_t set, struct argp_option table[2 * LC_OPTION_COUNT]);

/* Whether the option takes a value, and its name without the dashes. */
bool lc_option_has_value(lc_option_id id);
const char *lc_option_name(lc_option_id id);

/* `value` is NULL for an option that takes none, and must outlive the options. */
lacuna_status lc_set_option(lc_options *options, lc_option_id id, const char *value, lacuna_error *err);

/* Fails if any option of the set was given, with a message that ends in `why`. */
lacuna_status lc_refuse_options(const lc_options *options, uint64_t set, const char *why, lacuna_error *err);

/* Reads a whole number such as 4096, 32k or 1m from the first `length` characters. */
bool lc_parse_size(const char *text, size_t length, int64_t *size);

/* Calls `visit` with the name of each bit of lacuna_problem.options that is set. */
void lc_visit_problem_options(uint32_t bits, void (*visit)(const char *name, void *context), void *context);

#endif
