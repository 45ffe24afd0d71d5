/* Variants, and the ranked choices that they are put together from. */
#ifndef LC_VARIANT_H
#define LC_VARIANT_H

#include "gen/program/knobs.h"
#include "runtime/manifest.h"

enum { LC_MAX_PASSES = 24 };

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

void lc_choices_free(lc_choices *choices);
lc_variant lc_first_choice(const lc_choices *choices); /* The first candidate of each pass. */

#endif
