/* Floats that are exact, as w / 2 and 2 ^ i are, go back to integers where they are compared or rounded. */
#include "gen/expr/graph.h"

#include <math.h>

static const int64_t LARGEST_EXACT = INT64_C(1) << 52, LARGEST_DENOMINATOR = 1 << 20;
enum { MOST_SIZE = 200 };

/* A float that equals numerator / denominator with no rounding. The denominator is a power of two. */
typedef struct {
    lc_expr numerator; /* NULL if the float is not known to be exact */
    int64_t denominator;
} fraction;

static bool is_small(lc_expr a) { return a->least > -LARGEST_EXACT && a->most < LARGEST_EXACT; }

static fraction checked(lc_expr numerator, int64_t denominator) {
    return (fraction){is_small(numerator) && denominator <= LARGEST_DENOMINATOR ? numerator : NULL, denominator};
}

/* Brings both to one denominator. */
static bool align(lc_graph *graph, fraction *a, fraction *b) {
    if (!a->numerator || !b->numerator)
        return false;
    int64_t denominator = lc_most(a->denominator, b->denominator);
    *a = checked(lc_scale(graph, a->numerator, denominator / a->denominator), denominator);
    *b = checked(lc_scale(graph, b->numerator, denominator / b->denominator), denominator);
    return a->numerator && b->numerator;
}

static fraction exact_constant(lc_graph *graph, double value) {
    for (int64_t denominator = 1; denominator <= LARGEST_DENOMINATOR; denominator *= 2) {
        double scaled = value * (double)denominator;
        if (fabs(scaled) < (double)LARGEST_EXACT && scaled == floor(scaled))
            return (fraction){lc_int(graph, (int64_t)scaled), denominator};
    }
    return (fraction){0};
}

static fraction exact_product(lc_graph *graph, fraction a, fraction b) {
    if (!a.numerator || !b.numerator)
        return (fraction){0};
    return checked(lc_binary(graph, LC_MUL, a.numerator, b.numerator), a.denominator * b.denominator);
}

static fraction exact_power(lc_graph *graph, fraction base, fraction exponent) {
    if (!base.numerator || !exponent.numerator || exponent.denominator != 1)
        return (fraction){0};
    if (lc_is(exponent.numerator, 2))
        return exact_product(graph, base, base);
    int64_t radix = base.numerator->least;
    if (base.numerator->op != LC_CONSTANT || base.denominator != 1 || radix < 2 || (radix & (radix - 1)) ||
        exponent.numerator->least < 0 || exponent.numerator->most > 52 / __builtin_ctzll(radix))
        return (fraction){0};
    lc_expr bits = lc_scale(graph, exponent.numerator, __builtin_ctzll(radix));
    return checked(lc_binary(graph, LC_SHIFT_LEFT, lc_int(graph, 1), bits), 1);
}

static bool is_power_of_two(lc_expr a) {
    int exponent;
    return a->op == LC_CONSTANT && fabs(frexp(a->value.real, &exponent)) == 0.5;
}

static fraction exact(lc_graph *graph, lc_expr a) {
    if (a->op == LC_CONSTANT)
        return exact_constant(graph, a->value.real);
    if (a->op == LC_TO_FLOAT)
        return checked(a->args[0], 1);
    if (a->size > MOST_SIZE || a->count == 0 || a->args[a->count - 1]->type != LC_FLOAT)
        return (fraction){0};
    fraction x = exact(graph, a->args[a->op == LC_IF]), y = a->count > 1 ? exact(graph, a->args[a->count - 1]) : x;
    if (a->op == LC_MUL)
        return exact_product(graph, x, y);
    if (a->op == LC_DIVIDE && is_power_of_two(a->args[1]))
        return exact_product(graph, x, exact_constant(graph, 1 / a->args[1]->value.real));
    if (a->op == LC_POWER)
        return exact_power(graph, x, y);
    if (!align(graph, &x, &y))
        return (fraction){0};
    switch (a->op) {
    case LC_ABS:
        return checked(lc_unary(graph, LC_ABS, x.numerator), x.denominator);
    case LC_IF:
        return checked(lc_if(graph, a->args[0], x.numerator, y.numerator), x.denominator);
    case LC_FLOOR_DIV:
    case LC_MOD:
        if (y.numerator->least <= 0)
            return (fraction){0};
        return checked(lc_binary(graph, a->op, x.numerator, y.numerator), a->op == LC_MOD ? x.denominator : 1);
    case LC_ADD:
    case LC_SUB:
    case LC_MIN:
    case LC_MAX:
        return checked(lc_binary(graph, a->op, x.numerator, y.numerator), x.denominator);
    default:
        return (fraction){0};
    }
}

/* x if `a` is -x, or else NULL. */
static lc_expr negated(lc_expr a) {
    if (a->op == LC_SUB && a->args[0]->op == LC_CONSTANT && a->args[0]->value.real == 0)
        return a->args[1];
    return a->op == LC_MUL && a->args[1]->op == LC_CONSTANT && a->args[1]->value.real == -1 ? a->args[0] : NULL;
}

/* Rounding a quotient of small integers never carries it across an integer. */
lc_expr lc_floor_rule(lc_graph *graph, lc_expr a) {
    fraction x = exact(graph, a);
    if (x.numerator)
        return lc_div(graph, x.numerator, x.denominator);
    lc_expr quotient = negated(a) ? negated(a) : a;
    if (quotient->op == LC_DIVIDE) {
        x = exact(graph, quotient->args[0]);
        fraction y = exact(graph, quotient->args[1]);
        if (align(graph, &x, &y))
            return lc_binary(graph, LC_FLOOR_DIV, lc_scale(graph, x.numerator, quotient == a ? 1 : -1), y.numerator);
    }
    return lc_intern_binary(graph, LC_FLOOR, LC_INT, a, NULL);
}

/* sign * x < sign * limit, or <=, as a bound on x's numerator. A NaN limit is clamped to where the bound fails. */
static lc_expr bound(lc_graph *graph, lc_op op, fraction x, int sign, lc_expr limit) {
    lc_expr numerator = lc_scale(graph, x.numerator, sign);
    limit = lc_binary(graph, LC_MUL, limit, lc_float(graph, (double)(sign * x.denominator)));
    limit = lc_max(graph, lc_float(graph, (double)(numerator->least - 1)), limit);
    limit = lc_min(graph, limit, lc_float(graph, (double)(numerator->most + 1)));
    if (op == LC_LESS_EQUAL)
        return lc_at_most(graph, numerator, lc_unary(graph, LC_FLOOR, limit));
    lc_expr below = lc_unary(graph, LC_FLOOR, lc_binary(graph, LC_MUL, limit, lc_float(graph, -1)));
    return lc_less(graph, below, lc_scale(graph, numerator, -1));
}

static bool can_bound(lc_expr bounded, lc_expr limit) {
    return limit->op == LC_CONSTANT || (lc_uses(bounded, LC_K) && !lc_uses(limit, LC_K) && !lc_uses(limit, LC_SCORE));
}

/* sqrt(x) < limit, or <=, as a bound on x. The square root is rounded correctly, so it never falls. */
static lc_expr bound_root(lc_graph *graph, lc_op op, lc_expr root, lc_expr limit) {
    fraction x = root->op == LC_SQRT && limit->op == LC_CONSTANT ? exact(graph, root->args[0]) : (fraction){0};
    if (!x.numerator)
        return NULL;
    int64_t passes = -1, fails = LARGEST_EXACT;
    while (fails - passes > 1) {
        int64_t middle = passes + (fails - passes) / 2;
        double value = sqrt((double)middle / (double)x.denominator);
        *(value < limit->value.real || (op == LC_LESS_EQUAL && value == limit->value.real) ? &passes : &fails) = middle;
    }
    return lc_and(graph, lc_at_most(graph, lc_int(graph, 0), x.numerator),
                  lc_less(graph, x.numerator, lc_int(graph, fails)));
}

lc_expr lc_compare_floats(lc_graph *graph, lc_op op, lc_expr a, lc_expr b) {
    fraction x = exact(graph, a), y = exact(graph, b), aligned_x = x, aligned_y = y;
    if (align(graph, &aligned_x, &aligned_y))
        return lc_compare_integers(graph, op, aligned_x.numerator, aligned_y.numerator);
    if (op == LC_EQUAL)
        return lc_intern_sorted(graph, op, LC_BOOL, a, b);
    if (x.numerator && can_bound(a, b))
        return bound(graph, op, x, 1, b);
    if (y.numerator && can_bound(b, a))
        return bound(graph, op, y, -1, a);
    lc_expr of_root = bound_root(graph, op, a, b);
    return of_root ? of_root : lc_intern_binary(graph, op, LC_BOOL, a, b);
}
