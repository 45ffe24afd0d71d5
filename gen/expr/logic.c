/* And, or and not. Negations stand on atoms only, and each operand is simplified given the others. An OR is built as
 * the negation of an AND, so every rule is written once. */
#include "gen/expr/graph.h"

#include <stb_ds.h>
#include <stdlib.h>

enum {
    MOST_FACTS = 64,
    MOST_SIZE = 600, /* of operands that are simplified in context */
    MOST_ROUNDS = 3,
    PROOF_STEPS = 2, /* facts in one proof of an inequality */
};

typedef struct {
    int count;
    lc_expr items[MOST_FACTS];
} facts;

int lc_operands(const lc_expr *expr, lc_op op, const lc_expr **operands) {
    *operands = (*expr)->op == op ? (*expr)->args : expr;
    return (*expr)->op == op ? (*expr)->count : !lc_is(*expr, op == LC_AND);
}

static int by_hash(const void *a, const void *b) {
    uint64_t x = (*(const lc_expr *)a)->hash, y = (*(const lc_expr *)b)->hash;
    return (x > y) - (x < y);
}

/* Flattens, sorts and drops repeats. */
static void tidy(lc_op op, lc_expr **list) {
    lc_expr *flat = NULL;
    for (int i = 0; i < arrlen(*list); i++) {
        const lc_expr *operands;
        int count = lc_operands(&(*list)[i], op, &operands);
        for (int j = 0; j < count; j++)
            arrput(flat, operands[j]);
    }
    int kept = 0;
    if (flat)
        qsort((void *)flat, arrlen(flat), sizeof *flat, by_hash);
    for (int i = 0; i < arrlen(flat); i++)
        if (kept == 0 || flat[i] != flat[kept - 1])
            flat[kept++] = flat[i];
    if (flat)
        arrsetlen(flat, kept);
    arrfree(*list);
    *list = flat;
}

/* Joins the operands with no further rule, and frees the list. */
static lc_expr join(lc_graph *graph, lc_op op, lc_expr *list) {
    tidy(op, &list);
    if (!list)
        return lc_bool(graph, op == LC_AND);
    lc_expr result = NULL;
    for (int i = 0; i < arrlen(list) && !result; i++) {
        lc_expr opposite = graph->negations[list[i]->id];
        if (list[i]->op == LC_CONSTANT || (opposite && bsearch(&opposite, list, arrlen(list), sizeof *list, by_hash)))
            result = lc_bool(graph, op == LC_OR);
    }
    if (!result)
        result =
            arrlen(list) == 1 ? list[0] : lc_intern(graph, (lc_node){op, LC_BOOL, .count = arrlen(list), .args = list});
    arrfree(list);
    return result;
}

static lc_expr *negate_all(lc_graph *graph, int count, const lc_expr *args) {
    lc_expr *list = NULL;
    for (int i = 0; i < count; i++) {
        lc_expr opposite = lc_not(graph, args[i]);
        arrput(list, opposite);
    }
    return list;
}

static lc_expr negate(lc_graph *graph, lc_expr a) {
    switch (a->op) {
    case LC_CONSTANT:
        return lc_bool(graph, !a->value.integer);
    case LC_NOT:
        return a->args[0];
    case LC_NOT_NEGATIVE:
        return lc_intern_binary(graph, a->op, LC_BOOL, lc_sub(graph, lc_int(graph, -1), a->args[0]), NULL);
    case LC_AND:
    case LC_OR:
        return join(graph, a->op == LC_AND ? LC_OR : LC_AND, negate_all(graph, a->count, a->args));
    default:
        return lc_intern_binary(graph, LC_NOT, LC_BOOL, a, NULL);
    }
}

lc_expr lc_not(lc_graph *graph, lc_expr a) {
    if (!graph->negations[a->id]) {
        lc_expr opposite = negate(graph, a);
        graph->negations[a->id] = opposite;
    }
    return graph->negations[a->id];
}

/* The multiple of `fact` that cancels a term of `goal`, or 0. Only an equality may be taken a negative number of times.
 */
static int64_t multiple_for(const lc_sum *goal, lc_expr fact) {
    lc_expr sum = fact->args[0];
    for (int j = 0; j < (sum->op == LC_LINEAR ? sum->count : 1); j++) {
        lc_expr term = sum->op == LC_LINEAR ? sum->args[j] : sum;
        int64_t coefficient = sum->op == LC_LINEAR ? sum->coefficients[j] : 1;
        for (int i = 0; i < goal->count; i++)
            if (goal->terms[i] == term && goal->coefficients[i] % coefficient == 0 &&
                (fact->op == LC_IS_ZERO || goal->coefficients[i] / coefficient > 0))
                return goal->coefficients[i] / coefficient;
    }
    return 0;
}

static bool proves_sum(lc_graph *graph, const facts *known, const lc_sum *goal, int steps, int used) {
    int64_t least, most;
    if (!lc_sum_bounds(goal, &least, &most))
        return false;
    if (least >= 0)
        return true;
    for (int i = 0; i < known->count && steps > 0; i++) {
        lc_expr fact = known->items[i];
        if (i == used || (fact->op != LC_NOT_NEGATIVE && fact->op != LC_IS_ZERO) || !lc_is_tame(fact->args[0]))
            continue;
        int64_t multiple = multiple_for(goal, fact);
        if (multiple == 0 || !lc_spend(graph, 1))
            continue;
        lc_sum rest = *goal;
        lc_sum_add(graph, &rest, fact->args[0], -multiple);
        lc_sum_shorten(graph, &rest);
        if (proves_sum(graph, known, &rest, steps - 1, i))
            return true;
    }
    return false;
}

/* Whether the facts show that sign * a >= least. */
static bool proves(lc_graph *graph, const facts *known, lc_expr a, int sign, int least) {
    lc_sum goal = {.constant = -least};
    lc_sum_add(graph, &goal, a, sign);
    return proves_sum(graph, known, &goal, PROOF_STEPS, -1);
}

static lc_expr decide_atom(lc_graph *graph, const facts *known, lc_expr atom) {
    bool negated = atom->op == LC_NOT;
    lc_expr test = negated ? atom->args[0] : atom;
    if ((test->op != LC_NOT_NEGATIVE && test->op != LC_IS_ZERO) || !lc_is_tame(test->args[0]))
        return atom;
    lc_expr a = test->args[0];
    if (proves(graph, known, a, -1, 1))
        return lc_bool(graph, negated);
    bool not_below = proves(graph, known, a, 1, 0);
    if (test->op == LC_NOT_NEGATIVE)
        return not_below ? lc_bool(graph, true) : atom;
    if (not_below && proves(graph, known, a, 1, 1))
        return lc_bool(graph, negated);
    bool not_above = proves(graph, known, a, -1, 0);
    if (not_below && not_above)
        return lc_bool(graph, !negated);
    if (negated && (not_below || not_above))
        return lc_not_negative(graph, lc_offset(graph, lc_scale(graph, a, not_below ? 1 : -1), -1));
    return atom;
}

static lc_expr conjoin(lc_graph *graph, lc_expr *list, const facts *outer);

static lc_expr simplify(lc_graph *graph, const facts *known, lc_expr a) {
    lc_expr opposite = lc_not(graph, a);
    uint64_t variables = 0;
    for (int i = 0; i < known->count; i++) {
        if (known->items[i] == a || known->items[i] == opposite)
            return lc_bool(graph, known->items[i] == a);
        variables |= known->items[i]->variables;
    }
    if (!(variables & a->variables) || a->size > MOST_SIZE || !lc_spend(graph, 1))
        return a;
    if (a->op == LC_OR)
        return lc_not(graph, conjoin(graph, negate_all(graph, a->count, a->args), known));
    if (a->op != LC_AND)
        return decide_atom(graph, known, a);
    lc_expr *list = NULL;
    arrput(list, a);
    return conjoin(graph, list, known);
}

static void learn(facts *known, lc_expr fact) {
    const lc_expr *operands;
    int count = lc_operands(&fact, LC_AND, &operands);
    for (int i = 0; i < count && known->count < MOST_FACTS; i++)
        known->items[known->count++] = operands[i];
}

/* Simplifies each operand given the others as they now stand. Returns whether any changed. */
static bool simplify_each(lc_graph *graph, lc_expr *list, const facts *outer) {
    bool changed = false;
    for (int i = 0; i < arrlen(list); i++) {
        facts known = *outer;
        for (int j = 0; j < arrlen(list) && arrlen(list) <= MOST_FACTS; j++)
            if (j != i)
                learn(&known, list[j]);
        lc_expr simpler = simplify(graph, &known, list[i]);
        changed |= simpler != list[i];
        list[i] = simpler;
    }
    return changed;
}

/* x >= 0 and -x >= 0 is x == 0. */
static void merge_bounds(lc_graph *graph, lc_expr *list) {
    for (int i = 0; i < arrlen(list); i++) {
        if (list[i]->op != LC_NOT_NEGATIVE || !lc_is_tame(list[i]->args[0]))
            continue;
        lc_expr opposite = lc_scale(graph, list[i]->args[0], -1);
        for (int j = i + 1; j < arrlen(list); j++)
            if (list[j]->op == LC_NOT_NEGATIVE && list[j]->args[0] == opposite) {
                list[i] = list[j] = lc_is_zero(graph, opposite);
                break;
            }
    }
}

static bool offers(lc_expr a, lc_expr option) {
    const lc_expr *options;
    int count = lc_operands(&a, LC_OR, &options);
    return bsearch(&option, options, count, sizeof *options, by_hash) != NULL;
}

/* (a or b) and (a or c) is a or (b and c). */
static lc_expr factor(lc_graph *graph, lc_expr a) {
    if (a->op != LC_AND || a->args[0]->op != LC_OR || !lc_spend(graph, a->count))
        return a;
    for (int c = 0; c < a->args[0]->count; c++) {
        lc_expr common = a->args[0]->args[c];
        int sharing = 1;
        while (sharing < a->count && offers(a->args[sharing], common))
            sharing++;
        if (sharing < a->count)
            continue;
        lc_expr *rests = NULL, *options = NULL;
        for (int i = 0; i < a->count; i++) {
            const lc_expr *operands;
            lc_expr *others = NULL;
            for (int j = lc_operands(&a->args[i], LC_OR, &operands) - 1; j >= 0; j--)
                if (operands[j] != common)
                    arrput(others, operands[j]);
            lc_expr rest = join(graph, LC_OR, others);
            arrput(rests, rest);
        }
        lc_expr rest = conjoin(graph, rests, &(facts){0});
        arrput(options, common);
        arrput(options, rest);
        return join(graph, LC_OR, options);
    }
    return a;
}

/* Frees the list. */
static lc_expr conjoin(lc_graph *graph, lc_expr *list, const facts *outer) {
    tidy(LC_AND, &list);
    int64_t size = 0;
    for (int i = 0; i < arrlen(list); i++)
        size += list[i]->size;
    graph->work += arrlen(list);
    if (arrlen(list) <= MOST_FACTS && size <= 4 * MOST_SIZE && !lc_graph_exhausted(graph)) {
        for (int round = 0; round < MOST_ROUNDS && simplify_each(graph, list, outer); round++)
            tidy(LC_AND, &list);
        merge_bounds(graph, list);
    }
    return factor(graph, join(graph, LC_AND, list));
}

lc_expr lc_junction(lc_graph *graph, lc_op op, int count, const lc_expr *args) {
    if (op == LC_OR)
        return lc_not(graph, conjoin(graph, negate_all(graph, count, args), &(facts){0}));
    lc_expr *list = NULL;
    for (int i = 0; i < count; i++)
        arrput(list, args[i]);
    return conjoin(graph, list, &(facts){0});
}

lc_expr lc_given(lc_graph *graph, lc_expr condition, lc_expr fact) {
    facts known = {0};
    learn(&known, fact);
    return simplify(graph, &known, condition);
}
