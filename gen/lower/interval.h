/* Interval arithmetic as a transformation of the tree, so that the device and the host class tiles by the same
 * expressions. */
#ifndef LC_INTERVAL_H
#define LC_INTERVAL_H

#include "gen/expr/sum.h"

/* For a condition, `low` holds if it must hold throughout, and `high` if it may hold somewhere. */
typedef struct {
    lc_expr low, high;
    bool sweeps; /* it differs from one position to the next, so that it is not worth asking whether it is one value */
} lc_interval;

/* Gives the interval of a node that it knows, or one with a NULL `low`. */
typedef lc_interval lc_interval_source(lc_graph *graph, lc_expr node, void *data);

/* Bounds an integer or a condition while the `varying` variables vary. */
lc_interval lc_interval_of(lc_graph *graph, lc_expr expr, uint64_t varying, lc_interval_source *source, void *data);

#endif
