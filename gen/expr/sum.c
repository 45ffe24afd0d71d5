/* Linear forms. Adding and scaling are right modulo 2^64, as Lua's are, so they need no proof against wrapping. */
#include "gen/expr/graph.h"

#include <string.h>

int64_t lc_floor_div(int64_t a, int64_t b) {
    if (b == 0 || b == -1)
        return b ? (int64_t)(0 - (uint64_t)a) : 0;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

int64_t lc_floor_mod(int64_t a, int64_t b) {
    if (b == 0 || b == -1)
        return 0;
    int64_t rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

int64_t lc_gcd(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t rest = lc_floor_mod(a, b);
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

static void accumulate(lc_sum *sum, int64_t *total, int64_t a, int64_t b) {
    int64_t product;
    sum->wrapped |= __builtin_mul_overflow(a, b, &product);
    sum->wrapped |= __builtin_add_overflow(*total, product, total);
}

static lc_expr intern_sum(lc_graph *graph, const lc_sum *sum) {
    if (sum->count == 0)
        return lc_int(graph, sum->constant);
    if (sum->count == 1 && sum->coefficients[0] == 1 && sum->constant == 0)
        return sum->terms[0];
    return lc_intern(graph, (lc_node){LC_LINEAR, LC_INT, .value.integer = sum->constant, .count = sum->count,
                                      .args = sum->terms, .coefficients = sum->coefficients});
}

static void move_terms(lc_sum *sum, int to, int from) {
    memmove((void *)&sum->terms[to], (void *)&sum->terms[from], (sum->count - from) * sizeof *sum->terms);
    memmove(&sum->coefficients[to], &sum->coefficients[from], (sum->count - from) * sizeof *sum->coefficients);
    sum->count += to - from;
}

static void add_term(lc_graph *graph, lc_sum *sum, lc_expr term, int64_t coefficient, int64_t factor) {
    int at = 0;
    while (at < sum->count && sum->terms[at] != term && sum->terms[at]->hash <= term->hash)
        at++;
    if (at == sum->count || sum->terms[at] != term) {
        if (sum->count == LC_SUM_TERMS) { /* A full sum becomes one term of a new one. */
            lc_expr full = intern_sum(graph, sum);
            *sum = (lc_sum){1, .wrapped = true, .terms = {full}, .coefficients = {1}};
            add_term(graph, sum, term, coefficient, factor);
            return;
        }
        move_terms(sum, at + 1, at);
        sum->terms[at] = term;
        sum->coefficients[at] = 0;
    }
    accumulate(sum, &sum->coefficients[at], coefficient, factor);
    if (sum->coefficients[at] == 0)
        move_terms(sum, at, at + 1);
}

void lc_sum_add(lc_graph *graph, lc_sum *sum, lc_expr expr, int64_t factor) {
    if (expr->op != LC_CONSTANT && expr->op != LC_LINEAR) {
        add_term(graph, sum, expr, 1, factor);
        return;
    }
    accumulate(sum, &sum->constant, expr->value.integer, factor);
    for (int i = 0; i < expr->count; i++)
        add_term(graph, sum, expr->args[i], expr->coefficients[i], factor);
}

lc_sum lc_sum_of(lc_graph *graph, lc_expr expr) {
    lc_sum sum;
    sum.count = 0;
    sum.wrapped = false;
    sum.constant = 0;
    lc_sum_add(graph, &sum, expr, 1);
    return sum;
}

lc_sum lc_terms_in(lc_expr expr) {
    if (expr->op != LC_LINEAR)
        return (lc_sum){1, .terms = {expr}, .coefficients = {1}};
    lc_sum sum = {expr->count, .constant = expr->value.integer};
    memcpy((void *)sum.terms, (const void *)expr->args, expr->count * sizeof *sum.terms);
    memcpy(sum.coefficients, expr->coefficients, expr->count * sizeof *sum.coefficients);
    return sum;
}

static bool holds_a_term_of(const lc_sum *sum, lc_expr expr) {
    lc_expr term = expr->op == LC_LINEAR ? expr->args[0] : expr;
    for (int i = 0; i < sum->count; i++)
        if (sum->terms[i] == term)
            return true;
    return false;
}

/* Adds the multiple of x - d * (x // d) - x % d, which is 0, that cancels term i. */
static bool trade(lc_graph *graph, lc_sum *sum, int i) {
    lc_expr term = sum->terms[i];
    int64_t quotient_of = lc_divisor(term, LC_FLOOR_DIV), divisor = quotient_of + lc_divisor(term, LC_MOD);
    if (!divisor || (quotient_of && sum->coefficients[i] % divisor != 0))
        return false;
    lc_expr x = term->args[0];
    int64_t times = quotient_of ? sum->coefficients[i] / divisor : sum->coefficients[i], scaled;
    if (!lc_is_tame(x) || !holds_a_term_of(sum, x) || __builtin_mul_overflow(times, -divisor, &scaled) ||
        times == INT64_MIN || !lc_spend(graph, 4))
        return false;
    lc_sum traded = *sum;
    lc_sum_add(graph, &traded, x, times);
    if (traded.count >= sum->count)
        return false;
    lc_sum_add(graph, &traded, quotient_of ? term : lc_div(graph, x, divisor), scaled);
    lc_sum_add(graph, &traded, quotient_of ? lc_mod(graph, x, divisor) : term, -times);
    if (traded.count >= sum->count || traded.wrapped)
        return false;
    *sum = traded;
    return true;
}

void lc_sum_shorten(lc_graph *graph, lc_sum *sum) {
    for (int i = 0; i < sum->count && sum->count > 1; i++)
        if (trade(graph, sum, i))
            i = -1;
}

lc_expr lc_sum_finish(lc_graph *graph, lc_sum *sum) {
    lc_sum_shorten(graph, sum);
    return intern_sum(graph, sum);
}

static lc_expr combine(lc_graph *graph, lc_expr a, lc_expr b, int64_t factor) {
    lc_sum sum = lc_sum_of(graph, a);
    lc_sum_add(graph, &sum, b, factor);
    return lc_sum_finish(graph, &sum);
}

lc_expr lc_add(lc_graph *graph, lc_expr a, lc_expr b) {
    return a->type == LC_INT ? combine(graph, a, b, 1) : lc_binary(graph, LC_ADD, a, b);
}

lc_expr lc_sub(lc_graph *graph, lc_expr a, lc_expr b) {
    return a->type == LC_INT ? combine(graph, a, b, -1) : lc_binary(graph, LC_SUB, a, b);
}

lc_expr lc_scale(lc_graph *graph, lc_expr a, int64_t factor) { return combine(graph, lc_int(graph, 0), a, factor); }

lc_expr lc_offset(lc_graph *graph, lc_expr a, int64_t constant) {
    return combine(graph, a, lc_int(graph, constant), 1);
}
