/* What the files that write a lowering as CUDA share. */
#ifndef LC_EMIT_PATTERN_H
#define LC_EMIT_PATTERN_H

#include "gen/emit/emit.h"
#include "gen/emit/expression.h"
#include "gen/lower/parts.h"

/* An emitter for a function in which the row's token is `row` and the column's is `column`. */
lc_emitter *lc_pattern_emitter(FILE *out, const lc_lowering *lowering, int indent, const char *prefix, int count,
                               const lc_expr *roots);
/* Writes the braces and the body of a function that returns one expression. */
void lc_emit_body(FILE *out, const lc_lowering *lowering, int indent, lc_expr result);

/* Writes the body of a part's word(), whose tiles have that box. */
void lc_emit_word(FILE *out, const lc_pass *pass, int part, const int box[LC_AXES]);

/* Names the type of each prepared data that the lowering reads. */
void lc_emit_prepared_types(FILE *out, const lc_lowering *lowering);

#endif
