/* Expressions as CUDA, over templates/pattern/arithmetic.cuh and templates/pattern/inputs.cuh. Inputs are read through
 * a Context `c`.
 */
#ifndef LC_EMIT_EXPRESSION_H
#define LC_EMIT_EXPRESSION_H

#include "gen/expr/expr.h"

/* Writes the body of one function. */
typedef struct lc_emitter lc_emitter;

/* `names` has the CUDA of each variable that the roots use, by its number; it and `prefix` must outlive the emitter.
 * Temporaries are written to `out` as statements, `indent` spaces in, and are named by `prefix` and a number. */
lc_emitter *lc_emitter_new(FILE *out, const lc_graph *graph, const char *const *names, int indent, const char *prefix,
                           int count, const lc_expr *roots);
void lc_emitter_free(lc_emitter *emitter);

/* Writes the temporaries that a node under the roots needs, and returns its text, which lasts as long as the emitter.
 * An integer is an int if its bounds allow, and otherwise an i64. A float is float32, or the type `Real` if it depends
 * on LC_SCORE; but floats that decide an integer or a condition are doubles, unless they depend on LC_SCORE. */
const char *lc_emit(lc_emitter *emitter, lc_expr expr);

/* Defines the tables that the roots read. Call it once in a unit, ahead of their code. */
void lc_emit_tables(FILE *out, const lc_graph *graph, int count, const lc_expr *roots);

#endif
