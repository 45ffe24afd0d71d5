/* Linear forms under construction, and the integer arithmetic of Lua that they rest on. */
#ifndef LC_SUM_H
#define LC_SUM_H

#include "gen/expr/expr.h"

typedef __int128 lc_wide;

enum { LC_SUM_TERMS = 40 };

/* constant + the sum of coefficients[i] * terms[i], with the terms in order of their hashes. */
typedef struct {
    int count;
    bool wrapped; /* a coefficient or the constant overflowed, so it equals what was added only modulo 2^64 */
    int64_t constant;
    lc_expr terms[LC_SUM_TERMS];
    int64_t coefficients[LC_SUM_TERMS];
} lc_sum;

lc_sum lc_sum_of(lc_graph *graph, lc_expr expr);
/* The terms of an expression that is no constant, just as they stand in it. */
lc_sum lc_terms_in(lc_expr expr);
void lc_sum_add(lc_graph *graph, lc_sum *sum, lc_expr expr, int64_t factor);
/* Trades x // d for x % d, or back, wherever that leaves fewer terms. */
void lc_sum_shorten(lc_graph *graph, lc_sum *sum);
lc_expr lc_sum_finish(lc_graph *graph, lc_sum *sum);

/* Bounds a sum. Returns false if it, or any part of it, could wrap. */
bool lc_sum_bounds(const lc_sum *sum, int64_t *least, int64_t *most);
/* Whether an integer is the true value of the sum that lc_sum_of gives for it. */
static inline bool lc_is_exact(lc_expr expr) { return expr->op != LC_LINEAR || expr->least > INT64_MIN; }

int64_t lc_floor_div(int64_t a, int64_t b);
int64_t lc_floor_mod(int64_t a, int64_t b);
int64_t lc_gcd(int64_t a, int64_t b);
static inline int64_t lc_least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t lc_most(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t lc_ceil_div(int64_t a, int64_t b) { return lc_floor_div(a + b - 1, b); }

#endif
