/* Spellings that hide a bound or a stride. */
#ifndef LC_IDIOMS_H
#define LC_IDIOMS_H

#include "gen/expr/expr.h"

/* The same condition with loops over offsets, remainders of distances, bits and squares as bounds and strides. */
lc_expr lc_respell(lc_graph *graph, lc_expr condition);

#endif
