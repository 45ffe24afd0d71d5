/* Solving conditions for a token, or for one of its digits. */
#ifndef LC_SOLVE_H
#define LC_SOLVE_H

#include "gen/expr/sum.h"

/* variable % top // stride, where a top of 0 leaves the remainder out. */
typedef struct {
    lc_expr variable;
    int64_t stride, top;
} lc_digit;

static inline lc_digit lc_whole(lc_expr variable) { return (lc_digit){variable, 1, 0}; }
lc_expr lc_digit_value(lc_graph *graph, lc_digit digit);
/* Whether `expr` is a digit of the variable, and which. */
bool lc_as_digit(lc_expr expr, lc_expr variable, lc_digit *digit);

/* Where a condition can hold: the guard holds and low <= x < high. None of the three depends on the variable. */
typedef struct {
    lc_expr low, high; /* NULL where there is no bound */
    lc_expr guard;
    bool exact; /* the condition holds wherever those do */
} lc_range;

/* Solves a comparison for its core: the outermost function of the variable that is not known to be monotonic, or the
 * variable itself. Returns NULL if it cannot. */
lc_expr lc_isolate(lc_graph *graph, lc_expr atom, lc_expr variable, lc_range *range);
/* The core of a condition's first atom that depends on the variable, or NULL. */
lc_expr lc_first_core(lc_graph *graph, lc_expr condition, lc_expr variable);

lc_range lc_range_of(lc_graph *graph, lc_expr condition, lc_digit digit);
lc_range lc_intersect(lc_graph *graph, lc_range a, lc_range b);
/* The condition that x lies in a range. */
lc_expr lc_within(lc_graph *graph, lc_expr x, lc_range range);

static inline bool lc_is_connective(lc_expr expr) {
    return expr->op == LC_AND || expr->op == LC_OR || expr->op == LC_NOT;
}

/* Replaces each atom of a condition by what `replace` returns for it, and keeps it where that is NULL. */
lc_expr lc_map_atoms(lc_graph *graph, lc_expr condition, lc_replacer *replace, void *data);
/* Whether the operation stands anywhere in `expr` over an argument that depends on the variable. */
bool lc_applies_to(lc_expr expr, lc_op op, int variable);

/* The size of the aligned blocks of a variable over which `expr` cannot change, as it reads only their numbers. 0 if no
 * operation takes the variable. */
int64_t lc_constant_block(lc_expr expr, int variable);

#endif
