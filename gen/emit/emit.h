/* A pattern's own part of a unit's text. */
#ifndef LC_EMIT_H
#define LC_EMIT_H

#include "gen/lower/lower.h"

/* Writes the CUDA that templates/pattern/pattern.cuh specifies. */
void lc_emit_pass(FILE *out, const lc_pass *pass, lc_tile_shape shape);

/* Adds the regions and launches that build the lowering's views and summaries before its passes, and returns the text
 * that follows the problem's constants in their unit, or NULL if it needs none. The lowering notes its regions, so call
 * this before lc_emit_pass. */
char *lc_emit_preparation(const lc_lowering *lowering, int unit, lc_manifest *manifest);

/* Writes the structs that templates/linear/layer.cuh describes. */
void lc_emit_layer(FILE *out, const lc_pattern *pattern, const lacuna_problem *problem);

#endif
