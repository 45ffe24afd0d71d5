/* The rules for integer arithmetic. A rule that is true only without wrapping asks that its operands be tame. */
#include "gen/expr/graph.h"

#include <stdlib.h>

static const int64_t LARGEST_DIVISOR = INT64_C(1) << 40;

/* (y // e + c) // d is (y + c * e) // (e * d), and (y % (d * e)) // d is y // d % e: digits have one spelling. */
static lc_expr nested_quotient(lc_graph *graph, const lc_sum *sum, int64_t divisor) {
    if (sum->count != 1 || sum->coefficients[0] != 1)
        return NULL;
    lc_expr term = sum->terms[0];
    int64_t inner = lc_divisor(term, LC_FLOOR_DIV), period = lc_divisor(term, LC_MOD);
    if (inner && inner <= LARGEST_DIVISOR / divisor && lc_is_tame(term->args[0]))
        return lc_div(graph, lc_offset(graph, term->args[0], sum->constant * inner), inner * divisor);
    if (period && period % divisor == 0 && sum->constant == 0)
        return lc_mod(graph, lc_div(graph, term->args[0], divisor), period / divisor);
    return NULL;
}

lc_expr lc_div(lc_graph *graph, lc_expr a, int64_t divisor) {
    if (a->op == LC_CONSTANT || divisor == 0)
        return lc_int(graph, lc_floor_div(a->least, divisor));
    if (divisor == 1 || divisor == -1)
        return lc_scale(graph, a, divisor);
    if (!lc_is_tame(a) || divisor > LARGEST_DIVISOR || divisor < -LARGEST_DIVISOR)
        return lc_intern_binary(graph, LC_FLOOR_DIV, LC_INT, a, lc_int(graph, divisor));
    if (divisor < 0)
        return lc_div(graph, lc_scale(graph, a, -1), -divisor);
    if (lc_floor_div(a->least, divisor) == lc_floor_div(a->most, divisor))
        return lc_int(graph, lc_floor_div(a->least, divisor));

    lc_sum sum = lc_sum_of(graph, a);
    lc_sum whole = {.constant = lc_floor_div(sum.constant, divisor)};
    lc_sum rest = {.constant = lc_floor_mod(sum.constant, divisor)};
    int64_t common = divisor;
    for (int i = 0; i < sum.count; i++) {
        bool divides = sum.coefficients[i] % divisor == 0;
        lc_sum_add(graph, divides ? &whole : &rest, sum.terms[i], sum.coefficients[i] / (divides ? divisor : 1));
        common = lc_gcd(common, sum.coefficients[i]);
    }
    if (rest.count > 0) {
        for (int i = 0; i < rest.count; i++)
            rest.coefficients[i] /= common;
        rest.constant /= common;
        lc_expr quotient = nested_quotient(graph, &rest, divisor / common);
        if (!quotient)
            quotient = lc_intern_binary(graph, LC_FLOOR_DIV, LC_INT, lc_sum_finish(graph, &rest),
                                        lc_int(graph, divisor / common));
        lc_sum_add(graph, &whole, quotient, 1);
    }
    return lc_sum_finish(graph, &whole);
}

/* Adds something congruent to factor * a, with the smallest coefficients and without inner remainders. */
static void add_congruent(lc_graph *graph, lc_sum *out, lc_expr a, int64_t factor, int64_t divisor) {
    lc_sum sum = lc_sum_of(graph, a);
    out->constant = lc_floor_mod(out->constant + (int64_t)((lc_wide)sum.constant * factor % divisor), divisor);
    for (int i = 0; i < sum.count; i++) {
        int64_t coefficient = lc_floor_mod((int64_t)((lc_wide)sum.coefficients[i] * factor % divisor), divisor);
        coefficient -= coefficient > divisor / 2 ? divisor : 0;
        lc_expr term = sum.terms[i];
        int64_t period = lc_divisor(term, LC_MOD);
        if (period && (lc_wide)period * coefficient % divisor == 0 && lc_is_tame(term->args[0]) && lc_spend(graph, 1))
            add_congruent(graph, out, term->args[0], coefficient, divisor);
        else
            lc_sum_add(graph, out, term, coefficient);
    }
}

static lc_expr within_one_period(lc_graph *graph, lc_expr a, int64_t divisor) {
    int64_t periods = lc_floor_div(a->least, divisor);
    return periods == lc_floor_div(a->most, divisor) ? lc_offset(graph, a, -periods * divisor) : NULL;
}

lc_expr lc_mod(lc_graph *graph, lc_expr a, int64_t divisor) {
    if (a->op == LC_CONSTANT || (divisor >= -1 && divisor <= 1))
        return lc_int(graph, lc_floor_mod(a->least, divisor));
    if (!lc_is_tame(a) || divisor > LARGEST_DIVISOR || divisor < -LARGEST_DIVISOR)
        return lc_intern_binary(graph, LC_MOD, LC_INT, a, lc_int(graph, divisor));
    if (divisor < 0)
        return lc_scale(graph, lc_mod(graph, lc_scale(graph, a, -1), -divisor), -1);
    lc_expr plain = within_one_period(graph, a, divisor);
    if (plain)
        return plain;
    for (int round = 0; round < 2; round++) { /* The second reduces the coefficients that the first added up. */
        lc_sum sum = {0};
        add_congruent(graph, &sum, a, 1, divisor);
        lc_expr reduced = lc_sum_finish(graph, &sum);
        if (sum.wrapped || !lc_is_tame(reduced) || reduced == a)
            break;
        a = reduced;
    }
    plain = within_one_period(graph, a, divisor);
    return plain ? plain : lc_intern_binary(graph, LC_MOD, LC_INT, a, lc_int(graph, divisor));
}

static lc_expr multiply(lc_graph *graph, lc_expr a, lc_expr b) {
    if (a->op == LC_CONSTANT || b->op == LC_CONSTANT)
        return a->op == LC_CONSTANT ? lc_scale(graph, b, a->least) : lc_scale(graph, a, b->least);
    if (a->op == LC_COUNT_OF || b->op == LC_COUNT_OF)
        return lc_if(graph, (a->op == LC_COUNT_OF ? a : b)->args[0], a->op == LC_COUNT_OF ? b : a, lc_int(graph, 0));
    return lc_intern_sorted(graph, LC_MUL, LC_INT, a, b);
}

static lc_expr absolute(lc_graph *graph, lc_expr a) {
    if (a->least >= 0)
        return a;
    if (a->most <= 0)
        return lc_scale(graph, a, -1);
    bool flip = a->op == LC_LINEAR && a->coefficients[0] < 0;
    return lc_intern_binary(graph, LC_ABS, LC_INT, flip ? lc_scale(graph, a, -1) : a, NULL);
}

static bool never_above(lc_graph *graph, lc_expr a, lc_expr b) {
    if (a == b || a->most <= b->least)
        return true;
    return lc_is_tame(a) && lc_is_tame(b) && lc_sub(graph, b, a)->least >= 0;
}

static lc_expr extreme(lc_graph *graph, lc_op op, lc_expr a, lc_expr b) {
    if (never_above(graph, a, b))
        return op == LC_MIN ? a : b;
    if (never_above(graph, b, a))
        return op == LC_MIN ? b : a;
    for (int turn = 0; turn < 2; turn++) {
        lc_expr x = turn ? b : a, y = turn ? a : b;
        if (x->op == op && (x->args[0] == y || x->args[1] == y))
            return x;
        if (y->op != LC_CONSTANT || (x->op != LC_MIN && x->op != LC_MAX) || x->args[1]->op != LC_CONSTANT)
            continue;
        if (x->op == op)
            return extreme(graph, op, x->args[0], extreme(graph, op, x->args[1], y));
        if (op == LC_MAX) /* A clamp is min(max(x, low), high). */
            return extreme(graph, LC_MIN, extreme(graph, LC_MAX, x->args[0], y), x->args[1]);
    }
    if (op == LC_MAX && lc_is_tame(a) && lc_is(lc_add(graph, a, b), 0))
        return absolute(graph, a);
    return lc_intern_sorted(graph, op, LC_INT, a, b);
}

static bool is_power_of_two(uint64_t x) { return x != 0 && (x & (x - 1)) == 0 && x <= UINT64_C(1) << 62; }

static lc_expr bitwise(lc_graph *graph, lc_op op, lc_expr a, lc_expr b) {
    if (a->op == LC_CONSTANT)
        return bitwise(graph, op, b, a);
    if (a == b)
        return op == LC_BIT_XOR ? lc_int(graph, 0) : a;
    if (lc_is(b, 0))
        return op == LC_BIT_AND ? b : a;
    if (op == LC_BIT_XOR && lc_is(b, -1))
        return lc_sub(graph, b, a);
    if (op == LC_BIT_AND && b->op == LC_CONSTANT && is_power_of_two((uint64_t)b->least + 1))
        return lc_mod(graph, a, b->least + 1);
    if (op == LC_BIT_AND && b->op == LC_CONSTANT && is_power_of_two(0 - (uint64_t)b->least))
        return lc_scale(graph, lc_div(graph, a, -b->least), -b->least);
    return lc_intern_sorted(graph, op, LC_INT, a, b);
}

static lc_expr shift_left(lc_graph *graph, lc_expr a, lc_expr count) {
    if (count->least > 63 || count->most < -63 || lc_is(a, 0))
        return lc_int(graph, 0);
    if (count->op == LC_CONSTANT && count->least >= 0)
        return lc_scale(graph, a, (int64_t)(UINT64_C(1) << count->least));
    if (count->op != LC_CONSTANT || count->least == -63 || !lc_is_tame(a))
        return lc_intern_binary(graph, LC_SHIFT_LEFT, LC_INT, a, count);
    /* The shift is logical, so a negative number gains the bits that division would fill with its sign. */
    lc_expr negative = lc_unary(graph, LC_COUNT_OF, lc_less(graph, a, lc_int(graph, 0)));
    return lc_add(graph, lc_div(graph, a, INT64_C(1) << -count->least),
                  lc_scale(graph, negative, (int64_t)(UINT64_C(1) << (64 + count->least))));
}

lc_expr lc_integer_rule(lc_graph *graph, lc_op op, lc_expr a, lc_expr b) {
    switch (op) {
    case LC_ADD:
        return lc_add(graph, a, b);
    case LC_SUB:
        return lc_sub(graph, a, b);
    case LC_MUL:
        return multiply(graph, a, b);
    case LC_FLOOR_DIV:
    case LC_MOD:
        if (b->op == LC_CONSTANT)
            return op == LC_MOD ? lc_mod(graph, a, b->least) : lc_div(graph, a, b->least);
        return lc_is(a, 0) ? a : lc_intern_binary(graph, op, LC_INT, a, b);
    case LC_MIN:
    case LC_MAX:
        return extreme(graph, op, a, b);
    case LC_ABS:
        return absolute(graph, a);
    case LC_SHIFT_LEFT:
        return shift_left(graph, a, b);
    case LC_HASH:
        return lc_intern_binary(graph, op, LC_INT, a, b);
    default:
        return bitwise(graph, op, a, b);
    }
}

/* The minimum, maximum or clamp that a choice spells, or NULL. */
static lc_expr spelt_extreme(lc_graph *graph, lc_expr condition, lc_expr then, lc_expr otherwise) {
    if (condition == lc_less(graph, otherwise, then) || condition == lc_at_most(graph, otherwise, then))
        return lc_max(graph, then, otherwise);
    if (condition == lc_less(graph, then, otherwise) || condition == lc_at_most(graph, then, otherwise))
        return lc_min(graph, then, otherwise);
    return NULL;
}

/* (c ? t : min(x, y)) is min(c ? t : x, y) if t <= y wherever c holds; likewise for max. */
static lc_expr spelt_clamp(lc_graph *graph, lc_expr condition, lc_expr then, lc_expr otherwise) {
    lc_sum sum = lc_sum_of(graph, otherwise);
    if (sum.count != 1 || sum.coefficients[0] != 1 || !lc_is_tame(otherwise))
        return NULL;
    lc_expr inner = sum.terms[0];
    if ((inner->op != LC_MIN && inner->op != LC_MAX) || !lc_is_tame(inner->args[0]) || !lc_is_tame(inner->args[1]))
        return NULL;
    for (int i = 0; i < 2; i++) {
        lc_expr x = lc_offset(graph, inner->args[i], sum.constant),
                y = lc_offset(graph, inner->args[1 - i], sum.constant);
        lc_expr inside = inner->op == LC_MIN ? lc_at_most(graph, then, y) : lc_at_most(graph, y, then);
        lc_expr chosen =
            lc_is(lc_given(graph, inside, condition), true) ? spelt_extreme(graph, condition, then, x) : NULL;
        if (chosen)
            return extreme(graph, inner->op, chosen, y);
    }
    return NULL;
}

lc_expr lc_integer_if(lc_graph *graph, lc_expr condition, lc_expr then, lc_expr otherwise) {
    lc_expr step = lc_sub(graph, then, otherwise), opposite = lc_not(graph, condition);
    if (step->op == LC_CONSTANT && lc_is_tame(step) && lc_is_tame(then)) {
        lc_expr count = lc_unary(graph, LC_COUNT_OF, step->least > 0 ? condition : opposite);
        return lc_add(graph, step->least > 0 ? otherwise : then, lc_scale(graph, count, llabs(step->least)));
    }
    if (condition->op != LC_NOT_NEGATIVE || step->size > 64 || !lc_spend(graph, 16))
        return NULL;
    lc_expr spelt = spelt_extreme(graph, condition, then, otherwise);
    spelt = spelt ? spelt : spelt_clamp(graph, condition, then, otherwise);
    return spelt ? spelt : spelt_clamp(graph, opposite, otherwise, then);
}
