/* From a problem to CUDA: the variants that can serve it, ranked by the cost model, and the text of each. No GPU. */
#ifndef LC_VARIANT_H
#define LC_VARIANT_H

#include "gen/knobs.h"
#include "gen/pattern.h"

enum { LC_MAX_PASSES = 24 };

typedef struct {
    int arch; /* 90 for sm_90 */
    int sm_count, shared_bytes_per_block, shared_bytes_per_sm;
    double flops, bytes_per_second; /* what a good kernel sustains */
} lc_target;

/* The facts of a typical GPU of that architecture. */
lacuna_status lc_target_for(int arch, lc_target *out, lacuna_error *err);

typedef struct {
    char lowering[LC_NAME_BYTES];
    int pass_count;
    lc_knobs passes[LC_MAX_PASSES];
} lc_variant;

/* One line, such as "views: template=1 rows=128 keys=144 | template=1 rows=64 keys=64 split=1". The caller frees it. */
char *lc_variant_text(const lc_variant *variant);
lacuna_status lc_variant_parse(const char *text, lc_variant *out, lacuna_error *err);

typedef struct {
    lc_knobs knobs;
    double estimate_us;
} lc_candidate;

/* Sorts an stb_ds array, best first, and cuts it to at most `count`. */
void lc_keep_best_candidates(lc_candidate **candidates, size_t count);

/* A lowering, and for each of its passes the most promising settings, best first. Any mix of them is a valid variant.
 */
typedef struct {
    char lowering[LC_NAME_BYTES];
    int pass_count;
    lc_candidate *candidates[LC_MAX_PASSES]; /* stb_ds arrays, never empty */
    double estimate_us;                      /* with the first candidate of each pass */
} lc_choices;

/* The lowerings worth timing, best first, as an stb_ds array. `pattern` is NULL for an operation that takes none. */
lacuna_status lc_list_choices(const lc_pattern *pattern, const lacuna_problem *problem, const lc_target *target,
                              lc_choices **out, lacuna_error *err);
void lc_choices_free(lc_choices *choices);
lc_variant lc_first_choice(const lc_choices *choices); /* The first candidate of each pass. */

/* A variant as text. Each unit is a whole source file for NVRTC, with no includes; the same input gives the same bytes,
 * and changing one pass's knobs changes only that pass's unit. */
typedef struct {
    lc_manifest manifest;
    char *sources[LC_MAX_UNITS];
    char arch[LC_MAX_UNITS][16]; /* NVRTC's target for each, such as "sm_90a" */
    int pass[LC_MAX_UNITS];      /* the pass whose knobs shape each, or -1 */
} lc_program;

lacuna_status lc_generate(const lc_pattern *pattern, const lacuna_problem *problem, const lc_target *target,
                          const lc_variant *variant, lc_program **out, lacuna_error *err);
void lc_program_free(lc_program *program); /* Accepts NULL. */

extern const lacuna_input_declaration lc_merge_input; /* The one input of LACUNA_MERGE, which a call may leave out. */

/* The operations and the bytes of memory traffic that the problem cannot do without, at its typical sizes. */
lacuna_status lc_least_work(const lc_pattern *pattern, const lacuna_problem *problem, double *flops, double *bytes,
                            lacuna_error *err);

#endif
