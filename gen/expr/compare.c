/* Comparisons of integers, as "a sum is not negative" and "a sum is zero". */
#include "gen/expr/graph.h"

enum { MOST_SPLITS = 6 }; /* A comparison becomes at most 2^6 others. */

typedef lc_expr comparison(lc_graph *graph, lc_expr a);

static bool is_choice(lc_expr term) {
    return term->op == LC_ABS || term->op == LC_MIN || term->op == LC_MAX || term->op == LC_IF ||
           term->op == LC_COUNT_OF;
}

/* The choices that splitting `expr` would meet, counted no further than `most`. */
static int count_choices(lc_expr expr, int most) {
    if (expr->type != LC_INT || (expr->op != LC_LINEAR && !is_choice(expr)))
        return 0;
    int count = expr->op != LC_LINEAR;
    for (int i = 0; i < expr->count && count < most; i++)
        count += count_choices(expr->args[i], most - count);
    return count;
}

static lc_expr with_term(lc_graph *graph, const lc_sum *sum, int i, lc_expr value) {
    lc_sum changed = *sum;
    lc_sum_add(graph, &changed, sum->terms[i], -sum->coefficients[i]);
    lc_sum_add(graph, &changed, value, sum->coefficients[i]);
    return lc_sum_finish(graph, &changed);
}

/* Compares each branch of term i, or returns NULL if that would not help. A choice that does not depend on k mostly
 * stays whole, since it is then part of one bound on k. */
static lc_expr split_term(lc_graph *graph, const lc_sum *sum, int i, comparison *compare) {
    lc_expr term = sum->terms[i];
    if (term->op == LC_IF || term->op == LC_COUNT_OF) {
        if (!lc_uses(term, LC_K) && sum->count > 1)
            return NULL;
        lc_expr then = with_term(graph, sum, i, term->op == LC_IF ? term->args[1] : lc_int(graph, 1));
        lc_expr otherwise = with_term(graph, sum, i, term->op == LC_IF ? term->args[2] : lc_int(graph, 0));
        lc_expr if_so = compare(graph, then);
        return lc_if(graph, term->args[0], if_so, compare(graph, otherwise));
    }
    if (!is_choice(term) || compare != lc_not_negative)
        return NULL;
    bool both = (term->op == LC_MIN) == (sum->coefficients[i] > 0);
    if (!lc_uses(term, LC_K) && sum->count > 1 && !(both && count_choices(term, 2) == 1))
        return NULL;
    lc_expr x = term->args[0], y = term->op == LC_ABS ? lc_scale(graph, x, -1) : term->args[1];
    lc_expr first = with_term(graph, sum, i, x), second = with_term(graph, sum, i, y);
    if (!lc_is_tame(x) || !lc_is_tame(y) || !lc_is_tame(first) || !lc_is_tame(second))
        return NULL;
    first = compare(graph, first);
    return lc_binary(graph, both ? LC_AND : LC_OR, first, compare(graph, second));
}

static lc_expr split(lc_graph *graph, lc_expr a, const lc_sum *sum, comparison *compare) {
    int choices = count_choices(a, MOST_SPLITS + 1);
    if (choices == 0 || choices > MOST_SPLITS || !lc_spend(graph, 8))
        return NULL;
    for (int i = 0; i < sum->count; i++) {
        lc_expr result = split_term(graph, sum, i, compare);
        if (result)
            return result;
    }
    return NULL;
}

/* A sum of counts that is not negative as soon as one of them counts. */
static lc_expr any_counts(lc_graph *graph, const lc_sum *sum) {
    lc_expr conditions[LC_SUM_TERMS];
    for (int i = 0; i < sum->count; i++) {
        if (sum->terms[i]->op != LC_COUNT_OF || sum->coefficients[i] <= 0 || sum->coefficients[i] + sum->constant < 0)
            return NULL;
        conditions[i] = sum->terms[i]->args[0];
    }
    return lc_junction(graph, LC_OR, sum->count, conditions);
}

static int64_t common_factor(const lc_sum *sum) {
    int64_t common = 0;
    for (int i = 0; i < sum->count; i++)
        common = lc_gcd(common, sum->coefficients[i]);
    return common;
}

/* An equality that holds only at an end of its range is a bound, so that k % 4 == 0 and k % 4 < 1 agree. */
static lc_expr intern_zero(lc_graph *graph, lc_expr a) {
    if (a->op == LC_CONSTANT)
        return lc_bool(graph, a->least == 0);
    if (a->most == 0 || a->least == 0)
        return lc_intern_binary(graph, LC_NOT_NEGATIVE, LC_BOOL, a->most == 0 ? a : lc_scale(graph, a, -1), NULL);
    bool flip = a->op == LC_LINEAR && a->coefficients[0] < 0;
    return lc_intern_binary(graph, LC_IS_ZERO, LC_BOOL, flip ? lc_scale(graph, a, -1) : a, NULL);
}

/* x % divisor == rest, with no constant in x and its first coefficient positive. */
static lc_expr congruence(lc_graph *graph, lc_expr x, int64_t divisor, int64_t rest) {
    lc_expr remainder = lc_mod(graph, lc_offset(graph, x, -rest), divisor);
    if (lc_divisor(remainder, LC_MOD) != divisor)
        return lc_is_zero(graph, remainder);
    lc_sum sum = lc_sum_of(graph, remainder->args[0]);
    int sign = sum.coefficients[0] < 0 ? -1 : 1;
    rest = lc_floor_mod(-sign * sum.constant, divisor);
    sum.constant = 0;
    remainder = lc_mod(graph, lc_scale(graph, lc_sum_finish(graph, &sum), sign), divisor);
    lc_expr difference = lc_offset(graph, remainder, -rest);
    return difference->least > 0 || difference->most < 0 ? lc_bool(graph, false) : intern_zero(graph, difference);
}

static bool is_tame_division(lc_expr term, lc_op op) {
    return lc_divisor(term, op) && lc_divisor(term, op) <= INT32_MAX && lc_is_tame(term->args[0]);
}

/* Rules for sign * term + constant >= 0. */
static lc_expr bound_one_term(lc_graph *graph, lc_expr a, const lc_sum *sum) {
    lc_expr term = sum->terms[0];
    int64_t sign = sum->coefficients[0], limit = -sign * sum->constant;
    if (is_tame_division(term, LC_FLOOR_DIV)) {
        int64_t divisor = term->args[1]->least;
        return sign > 0 ? lc_at_most(graph, lc_int(graph, limit * divisor), term->args[0])
                        : lc_less(graph, term->args[0], lc_int(graph, (limit + 1) * divisor));
    }
    if (!is_tame_division(term, LC_MOD))
        return NULL;
    if (a->most == 0)
        return congruence(graph, term->args[0], term->args[1]->least, limit);
    if (a->least == -1)
        return lc_not(graph, congruence(graph, term->args[0], term->args[1]->least, limit - sign));
    return NULL;
}

lc_expr lc_not_negative(lc_graph *graph, lc_expr a) {
    if (a->least >= 0 || a->most < 0)
        return lc_bool(graph, a->least >= 0);
    lc_expr result = NULL;
    if (lc_is_tame(a) && lc_spend(graph, 1)) {
        lc_sum sum = lc_sum_of(graph, a);
        int64_t common = common_factor(&sum);
        if (common > 1)
            return lc_not_negative(graph, lc_div(graph, a, common));
        result = any_counts(graph, &sum);
        result = result ? result : split(graph, a, &sum, lc_not_negative);
        if (!result && sum.count == 1)
            result = bound_one_term(graph, a, &sum);
    }
    return result ? result : lc_intern_binary(graph, LC_NOT_NEGATIVE, LC_BOOL, a, NULL);
}

/* x % s == y % s is (x - y) % s == 0. */
static lc_expr equal_remainders(lc_graph *graph, const lc_sum *sum) {
    lc_expr x = sum->terms[0], y = sum->terms[1];
    if (sum->constant != 0 || sum->coefficients[0] != -sum->coefficients[1] || x->op != LC_MOD || y->op != LC_MOD ||
        x->args[1] != y->args[1] || !lc_is_tame(x->args[0]) || !lc_is_tame(y->args[0]))
        return NULL;
    return lc_is_zero(graph, lc_binary(graph, LC_MOD, lc_sub(graph, x->args[0], y->args[0]), x->args[1]));
}

/* Rules for sign * term + constant == 0. */
static lc_expr equate_one_term(lc_graph *graph, lc_expr a, const lc_sum *sum) {
    lc_expr term = sum->terms[0];
    int64_t value = -sum->coefficients[0] * sum->constant;
    if (is_tame_division(term, LC_MOD))
        return congruence(graph, term->args[0], term->args[1]->least, value);
    if (is_tame_division(term, LC_FLOOR_DIV))
        return lc_and(graph, lc_not_negative(graph, a), lc_not_negative(graph, lc_scale(graph, a, -1)));
    if (term->op == LC_ABS) {
        lc_expr above = lc_is_zero(graph, lc_offset(graph, term->args[0], -value));
        return lc_or(graph, above, lc_is_zero(graph, lc_offset(graph, term->args[0], value)));
    }
    lc_expr x = term->op == LC_MOD ? term->args[0] : NULL;
    if (x && value == 0 && x->op == LC_LINEAR && x->coefficients[0] < 0 && lc_is_tame(x))
        return lc_is_zero(graph, lc_binary(graph, LC_MOD, lc_scale(graph, x, -1), term->args[1]));
    return NULL;
}

lc_expr lc_is_zero(lc_graph *graph, lc_expr a) {
    if (a->least > 0 || a->most < 0 || a->op == LC_CONSTANT)
        return lc_bool(graph, lc_is(a, 0));
    if (!lc_is_tame(a) || !lc_spend(graph, 1))
        return lc_intern_binary(graph, LC_IS_ZERO, LC_BOOL, a, NULL);
    lc_sum sum = lc_sum_of(graph, a);
    int64_t common = common_factor(&sum);
    if (common > 1)
        return sum.constant % common ? lc_bool(graph, false) : lc_is_zero(graph, lc_div(graph, a, common));
    lc_expr result = sum.count == 1   ? equate_one_term(graph, a, &sum)
                     : sum.count == 2 ? equal_remainders(graph, &sum)
                                      : NULL;
    if (!result && (a->most == 0 || a->least == 0))
        return lc_not_negative(graph, a->most == 0 ? a : lc_scale(graph, a, -1));
    result = result ? result : split(graph, a, &sum, lc_is_zero);
    return result ? result : intern_zero(graph, a);
}

/* A wild value that is compared with a tame function of k can be clamped first, and so stays a bound on k. */
static lc_expr tamed(lc_graph *graph, lc_expr wild, lc_expr other) {
    if (lc_is_tame(wild) || lc_uses(wild, LC_K) || !lc_uses(other, LC_K) || !lc_is_tame(other))
        return wild;
    return lc_clamp(graph, wild, other->least - 1, other->most + 1);
}

lc_expr lc_compare_integers(lc_graph *graph, lc_op op, lc_expr a, lc_expr b) {
    if (op == LC_LESS_EQUAL && lc_is_tame(a) && lc_is_tame(b))
        return lc_not_negative(graph, lc_sub(graph, b, a));
    if (op == LC_LESS_EQUAL)
        return lc_not(graph, lc_compare_integers(graph, LC_LESS, b, a));
    if (a->most < b->least || b->most < a->least)
        return lc_bool(graph, op == LC_LESS && a->most < b->least);
    if (a == b || (op == LC_LESS && a->least >= b->most))
        return lc_bool(graph, op == LC_EQUAL);
    a = tamed(graph, a, b);
    b = tamed(graph, b, a);
    if (op == LC_EQUAL)
        return lc_is_zero(graph, lc_sub(graph, b, a));
    if ((lc_wide)b->most - a->least > INT64_MAX || (lc_wide)b->least - a->most <= INT64_MIN)
        return lc_intern_binary(graph, LC_LESS, LC_BOOL, a, b);
    return lc_not_negative(graph, lc_offset(graph, lc_sub(graph, b, a), -1));
}
