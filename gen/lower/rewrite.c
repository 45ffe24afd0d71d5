/* Rewriting a condition so that its structure shows. */
#include "gen/lower/parts.h"

#include <stb_ds.h>

#include "gen/lower/idioms.h"

enum { MOST_CASES = 8, LARGEST_TABLE = 4096 };

/* A comparison of the segment of `moving`, which depends on k, with the segment of `fixed`, which does not. */
typedef struct {
    int input;
    lc_expr moving, fixed;
    int64_t sign; /* of the moving segment in the difference */
} segment_test;

static bool as_segment_test(lc_expr atom, segment_test *test) {
    lc_expr sum = atom->op == LC_IS_ZERO || atom->op == LC_NOT_NEGATIVE ? atom->args[0] : NULL;
    if (!sum || sum->op != LC_LINEAR || sum->count != 2 || sum->coefficients[0] * (lc_wide)sum->coefficients[1] != -1)
        return false;
    int at = lc_uses(sum->args[1], LC_K);
    lc_expr moving = sum->args[at], fixed = sum->args[1 - at];
    if (moving->op != LC_SEGMENT || fixed->op != LC_SEGMENT || moving->index != fixed->index ||
        !lc_uses(moving, LC_K) || lc_uses(fixed, LC_K) || moving->args[0]->most >= LACUNA_MAX_LENGTH ||
        !lc_is_tame(moving->args[0]))
        return false;
    *test = (segment_test){moving->index, moving->args[0], fixed->args[0], sum->coefficients[at]};
    return sum->value.integer == 0 || (atom->op == LC_NOT_NEGATIVE && sum->value.integer == -1);
}

static lc_expr segment_bounds(lc_graph *graph, lc_expr atom, void *data) {
    (void)data;
    segment_test test;
    if (!as_segment_test(atom, &test))
        return NULL;
    lc_expr start = lc_make(graph, LC_SEGMENT_START, test.input, 1, &test.fixed);
    if (test.moving->least < 0) { /* What comes before the first offset is one segment, negative tokens included. */
        lc_expr is_before = lc_less(graph, lc_make(graph, LC_SEGMENT, test.input, 1, &test.fixed), lc_int(graph, 0));
        start = lc_if(graph, is_before, lc_int(graph, test.moving->least), start);
    }
    lc_expr not_earlier = lc_at_most(graph, start, test.moving);
    lc_expr not_later = lc_less(graph, test.moving, lc_make(graph, LC_SEGMENT_END, test.input, 1, &test.fixed));
    if (atom->op == LC_IS_ZERO)
        return lc_and(graph, not_earlier, not_later);
    if (atom->args[0]->value.integer == 0)
        return test.sign > 0 ? not_earlier : not_later;
    return lc_not(graph, test.sign > 0 ? not_later : not_earlier);
}

static lc_expr move_segment(lc_graph *graph, lc_expr expr, int input, lc_expr from, lc_expr to) {
    lc_expr before[3], after[3];
    for (int i = 0; i < 3; i++) {
        before[i] = lc_make(graph, LC_SEGMENT + i, input, 1, &from);
        after[i] = lc_make(graph, LC_SEGMENT + i, input, 1, &to);
    }
    return lc_substitute(graph, expr, 3, before, after);
}

/* Inside one segment its start is the row's, which makes bounds. But columns counted from its start are no function of
 * the row at all if it is the column's. */
static lc_expr within_segment(lc_graph *graph, lc_expr atom, void *data) {
    const segment_test *test = data;
    lc_expr of_column = move_segment(graph, atom, test->input, test->fixed, test->moving);
    if (!lc_uses(of_column, LC_Q) && lc_applies_to(atom, LC_MOD, LC_K))
        return of_column;
    return move_segment(graph, atom, test->input, test->moving, test->fixed);
}

static lc_expr share_segments(lc_graph *graph, lc_expr node, void *data) {
    if (!lc_is_connective(node))
        return node;
    for (int i = 0; node->op == LC_AND && i < node->count; i++) {
        segment_test test;
        if (node->args[i]->op != LC_IS_ZERO || !as_segment_test(node->args[i], &test))
            continue;
        lc_expr others = lc_replace(graph, node, node->args[i], lc_bool(graph, true));
        others = lc_rewrite(graph, lc_map_atoms(graph, others, within_segment, &test), share_segments, data);
        return lc_and(graph, segment_bounds(graph, node->args[i], NULL), others);
    }
    return NULL;
}

static void add_case(int64_t **cases, int64_t value) {
    for (int i = 0; i < arrlen(*cases); i++)
        if ((*cases)[i] == value)
            return;
    if (arrlen(*cases) <= MOST_CASES)
        arrput(*cases, value);
}

/* The node that decides a stride, and the few values that it can have. */
static lc_expr find_cases(const lc_graph *graph, lc_expr stride, int64_t **cases) {
    if (stride->op == LC_IF || stride->op == LC_COUNT_OF)
        stride = stride->args[0];
    if (stride->op == LC_TABLE && lc_graph_table(graph, stride->index)->dimensions == 1 &&
        lc_graph_table(graph, stride->index)->extents[0] <= LARGEST_TABLE) {
        const lc_table *table = lc_graph_table(graph, stride->index);
        for (int i = 0; i < table->extents[0]; i++)
            add_case(cases, table->values[i].integer);
        if (stride->args[0]->least < 0 || stride->args[0]->most >= table->extents[0])
            add_case(cases, 0);
        return arrlen(*cases) <= MOST_CASES ? stride : NULL;
    }
    if (stride->op != LC_LINEAR && stride->op != LC_SHIFT_LEFT && (lc_wide)stride->most - stride->least < MOST_CASES) {
        for (int i = 0; i <= stride->most - stride->least; i++)
            add_case(cases, stride->least + i);
        return stride;
    }
    for (int i = 0; i < stride->count; i++)
        if (stride->args[i]->op != LC_CONSTANT && stride->args[i]->type != LC_FLOAT)
            return find_cases(graph, stride->args[i], cases);
    return NULL;
}

/* An atom whose stride depends on the head is a union over the strides. */
static lc_expr split_stride(lc_graph *graph, lc_expr atom, void *data) {
    lc_expr *nodes = lc_nodes(1, &atom), stride = NULL, result = NULL;
    for (int i = 0; i < arrlen(nodes); i++)
        if (nodes[i]->op == LC_MOD && nodes[i]->type == LC_INT && lc_uses(nodes[i]->args[0], LC_K) &&
            nodes[i]->args[1]->op != LC_CONSTANT && !(nodes[i]->args[1]->variables & (LC_BIT(LC_Q) | LC_BIT(LC_K))))
            stride = nodes[i]->args[1];
    arrfree(nodes);
    int64_t *cases = NULL;
    int depth = *(const int *)data + 1;
    lc_expr selector = stride && depth <= 3 ? find_cases(graph, stride, &cases) : NULL;
    for (int i = 0; selector && i < arrlen(cases); i++) {
        lc_expr value = selector->type == LC_BOOL ? lc_bool(graph, cases[i]) : lc_int(graph, cases[i]);
        lc_expr fixed = lc_map_atoms(graph, lc_replace(graph, atom, selector, value), split_stride, &depth);
        lc_expr branch = lc_and(graph, lc_equal(graph, selector, value), fixed);
        result = result ? lc_or(graph, result, branch) : branch;
    }
    arrfree(cases);
    return result;
}

/* Blocks whose size is data are bounds wherever that size is positive. */
static lc_expr split_block_size(lc_graph *graph, lc_expr atom, void *data) {
    (void)data;
    lc_expr core = lc_first_core(graph, atom, lc_var(graph, LC_K));
    lc_expr size = core && core->op == LC_FLOOR_DIV ? core->args[1] : NULL;
    if (!size || size->least >= 1 || size->most < 1 || lc_uses(size, LC_K))
        return NULL;
    lc_expr one = lc_int(graph, 1), positive = lc_replace(graph, atom, size, lc_max(graph, size, one));
    return lc_if(graph, lc_at_most(graph, one, size), positive, atom);
}

static lc_expr solve_for_column(lc_graph *graph, lc_expr atom, void *data) {
    (void)data;
    lc_expr k = lc_var(graph, LC_K);
    lc_range range = lc_range_of(graph, atom, lc_whole(k));
    return range.exact ? lc_within(graph, k, range) : NULL;
}

lc_expr lc_expose_structure(lc_lowering *lowering, lc_expr condition) {
    lc_graph *graph = lowering->graph;
    condition = lc_respell(graph, condition);
    condition = lc_map_atoms(graph, lc_rewrite(graph, condition, share_segments, NULL), segment_bounds, NULL);
    if (lowering->strategy->key_views)
        condition = lc_map_atoms(graph, lc_find_lists(lowering, condition), split_stride, &(int){0});
    condition = lc_map_atoms(graph, condition, split_block_size, NULL);
    return lc_map_atoms(graph, condition, solve_for_column, NULL);
}
