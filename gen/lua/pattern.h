/* A pattern: what a Lua script returns, with its parameters filled in. */
#ifndef LC_PATTERN_H
#define LC_PATTERN_H

#include "gen/expr/expr.h"

typedef struct lc_script lc_script; /* the live interpreter */

typedef struct lacuna_pattern {
    char *name;       /* the shipped name, or the file's name without folder and extension */
    char *parameters; /* every parameter with its value, as "name=value" sorted by name and joined by spaces */
    char *defaults;   /* the same, with the script's default values */
    char hash[33];    /* of the canonical trees, tables and inputs, in hexadecimal */
    const char *const *helpers; /* as in lacuna_pattern_details */
    lc_graph *graph;
    lc_expr mask;   /* a boolean, or an integer count that hides the key unless it is positive */
    lc_expr score;  /* a float; LC_SCORE itself if the script has no score function */
    int sink_input; /* the input that holds a sink logit for each head, or -1 */
    int precondition_count;
    lc_precondition preconditions[LC_MAX_PRECONDITIONS];
    struct lc_layer *layer; /* NULL unless the script describes a linear layer; the mask is then what it connects */
    lc_script *script;
} lc_pattern;

/* `source` is a shipped name or the path of a file. `parameters` is as in lacuna_problem. */
lacuna_status lc_pattern_load(const char *source, const char *parameters, lc_pattern **out, lacuna_error *err);
/* The same for a script in memory, which messages call `name`. */
lacuna_status lc_pattern_load_text(const char *name, const char *text, size_t bytes, const char *parameters,
                                   lc_pattern **out, lacuna_error *err);
void lc_pattern_free(lc_pattern *pattern); /* Accepts NULL. */

/* Completes a caller's problem, with the pattern's own name and parameters. */
lacuna_status lc_problem_of(const lc_pattern *pattern, const lacuna_problem *problem, lacuna_problem *out,
                            lacuna_error *err);
/* Whether the pattern's preconditions hold at a complete problem's typical sizes. */
lacuna_status lc_check_pattern_sizes(const lc_pattern *pattern, const lacuna_problem *problem, lacuna_error *err);

/* Host data for the pattern's inputs at a problem's typical sizes: the script's own samples, or plausible seeded ones.
 */
lacuna_status lc_sample_inputs(const lc_pattern *pattern, const lacuna_problem *problem,
                               lacuna_input inputs[LACUNA_MAX_INPUTS], lacuna_error *err);
/* The same less a layer's weights, which can be large and which no walk over tiles reads. */
lacuna_status lc_sample_mask_inputs(const lc_pattern *pattern, const lacuna_problem *problem,
                                    lacuna_input inputs[LACUNA_MAX_INPUTS], lacuna_error *err);
enum { LC_MOST_SAMPLED_ELEMENTS = 1 << 30 }; /* in one input */
void lc_sample_inputs_free(lacuna_input inputs[LACUNA_MAX_INPUTS]);

#endif
