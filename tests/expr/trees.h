/* Seeded random trees over q, k and head. */
#ifndef LC_TEST_TREES_H
#define LC_TEST_TREES_H

#include "gen/expr/expr.h"

enum { POINTS = 48 };

/* An expression, and what it should be at each point. */
typedef struct {
    lc_expr expr;
    lc_value at[POINTS];
} sample;

typedef struct {
    lc_graph *graph;
    int64_t seed, draws;
    lc_point points[POINTS];
} maker;

void choose_points(maker *m);
sample random_tree(maker *m, lc_type type, int depth);

#endif
