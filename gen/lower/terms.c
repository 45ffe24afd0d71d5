/* A mask as a sum of unions of terms. A union is split only where its branches gain by it. */
#include "gen/lower/parts.h"

#include <stb_ds.h>

enum { MOST_SUMMANDS = 12, MOST_TERMS = 16, LARGEST_UNION = 20000 };

static void add_summands(lc_graph *graph, lc_expr count, lc_expr guard, int64_t factor, lc_summand **out) {
    if (count->most <= 0 || lc_is(guard, false) || arrlen(*out) > MOST_SUMMANDS)
        return;
    bool adds_up =
        count->op == LC_LINEAR && lc_is_tame(count) && count->most <= INT32_MAX / factor && count->value.integer >= 0;
    for (int i = 0; adds_up && i < count->count; i++)
        adds_up = count->coefficients[i] > 0 && count->args[i]->least >= 0;
    if (adds_up) {
        add_summands(graph, lc_int(graph, count->value.integer), guard, factor, out);
        for (int i = 0; i < count->count; i++)
            add_summands(graph, count->args[i], guard, factor * count->coefficients[i], out);
    } else if (count->op == LC_IF) {
        add_summands(graph, count->args[1], lc_and(graph, guard, count->args[0]), factor, out);
        add_summands(graph, count->args[2], lc_and(graph, guard, lc_not(graph, count->args[0])), factor, out);
    } else {
        lc_expr one = lc_int(graph, 1), condition = lc_and(graph, guard, lc_at_most(graph, one, count));
        arrput(*out, ((lc_summand){condition, lc_scale(graph, lc_max(graph, count, one), factor)}));
    }
}

lc_summand *lc_summands_of(lc_graph *graph, lc_expr mask, bool split) {
    lc_summand *summands = NULL;
    lc_expr one = lc_int(graph, 1);
    if (mask->type == LC_INT && split) {
        add_summands(graph, mask, lc_bool(graph, true), 1, &summands);
        if (arrlen(summands) <= MOST_SUMMANDS)
            return summands;
        arrfree(summands);
    }
    lc_summand whole = {mask, one};
    if (mask->type == LC_INT)
        whole = (lc_summand){lc_at_most(graph, one, mask), lc_max(graph, mask, one)};
    arrput(summands, whole);
    return summands;
}

/* Whether a part of its own could skip keys that a branch does not see. */
static bool has_structure(const lc_lowering *lowering, lc_expr branch) {
    lc_graph *graph = lowering->graph;
    if (!lc_uses(branch, LC_K) || (lowering->strategy->key_views && !lc_uses(branch, LC_Q)))
        return true;
    if (branch->op == LC_AND || branch->op == LC_OR) {
        int structured = 0;
        for (int i = 0; i < branch->count; i++)
            structured +=
                (branch->op == LC_OR || lc_uses(branch->args[i], LC_K)) && has_structure(lowering, branch->args[i]);
        return branch->op == LC_AND ? structured > 0 : structured == branch->count;
    }
    lc_range range;
    lc_expr k = lc_var(graph, LC_K), core = lc_isolate(graph, branch, k, &range);
    return core == k ||
           (lowering->strategy->key_views && (lc_list_tested(branch) >= 0 || (core && lc_divisor(core, LC_MOD))));
}

/* Whether the union is one interval of k or of one of its digits, for every row, as a window that shifts at an edge is.
 * Scattered rows that see every key are not left in it, since each would make its whole tile long. */
static bool is_one_interval(lc_graph *graph, lc_expr any) {
    lc_digit digit;
    lc_expr q = lc_var(graph, LC_Q), k = lc_var(graph, LC_K);
    if (!lc_as_digit(lc_first_core(graph, any, k), k, &digit) || !lc_range_of(graph, any, digit).exact)
        return false;
    for (int i = 0; i < any->count; i++) {
        lc_expr branch = any->args[i];
        if (digit.top ? lc_uses(branch, LC_K) && !lc_uses(branch, LC_Q)
                      : !lc_uses(branch, LC_K) && !lc_range_of(graph, branch, lc_whole(q)).exact)
            return false;
    }
    return true;
}

static lc_expr *alone(lc_expr condition) {
    lc_expr *terms = NULL;
    if (!lc_is(condition, false))
        arrput(terms, condition);
    return terms;
}

static void append(lc_expr **terms, lc_expr *more) {
    for (int i = 0; i < arrlen(more); i++)
        arrput(*terms, more[i]);
    arrfree(more);
}

static lc_expr *split_union(lc_lowering *lowering, lc_expr any) {
    lc_graph *graph = lowering->graph;
    if (!has_structure(lowering, any) || is_one_interval(graph, any))
        return alone(any);
    lc_expr *terms = NULL, k = lc_var(graph, LC_K), of_rows = lc_bool(graph, false), of_columns = of_rows;
    for (int i = 0; i < any->count && arrlen(terms) <= MOST_TERMS; i++) {
        lc_expr branch = any->args[i], core = lc_first_core(graph, branch, k);
        lc_digit digit;
        if (!lc_uses(branch, LC_K))
            of_rows = lc_or(graph, of_rows, branch);
        else if (!lc_uses(branch, LC_Q) && !lc_as_digit(core, k, &digit))
            of_columns = lc_or(graph, of_columns, branch);
        else
            append(&terms, lc_terms_of(lowering, branch));
    }
    append(&terms, alone(of_rows));
    append(&terms, alone(of_columns));
    if (arrlen(terms) <= MOST_TERMS)
        return terms;
    lowering->too_many_terms = true;
    arrfree(terms);
    return alone(any);
}

static lc_expr *distribute(lc_lowering *lowering, lc_expr all) {
    lc_expr *terms = alone(lc_bool(lowering->graph, true));
    for (int i = 0; i < all->count; i++) {
        lc_expr *options = lc_terms_of(lowering, all->args[i]), *products = NULL;
        if (arrlen(options) * arrlen(terms) > MOST_TERMS) {
            lowering->too_many_terms = true;
            arrfree(options);
            options = alone(all->args[i]);
        }
        for (int term = 0; term < arrlen(terms); term++)
            for (int option = 0; option < arrlen(options); option++)
                append(&products, alone(lc_and(lowering->graph, terms[term], options[option])));
        arrfree(options);
        arrfree(terms);
        terms = products;
    }
    return terms;
}

lc_expr *lc_terms_of(lc_lowering *lowering, lc_expr condition) {
    if (!lowering->strategy->splits || !lc_uses(condition, LC_K) || condition->size > LARGEST_UNION)
        return alone(condition);
    return condition->op == LC_OR    ? split_union(lowering, condition)
           : condition->op == LC_AND ? distribute(lowering, condition)
                                     : alone(condition);
}
