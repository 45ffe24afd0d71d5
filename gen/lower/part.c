/* A part: its predicate divided into the range, which the walk sees to, and the rest, in terms of positions and of
 * values that are computed once for each row. */
#include "gen/lower/host.h"
#include "gen/lower/interval.h"

#include <stb_ds.h>

/* Values live in shared memory. Past this many in a pass, what is left is computed from the row's token in each tile.
 */
enum { MOST_VALUES = 32 };
enum { LEAST_TESTED_BLOCK = 16, LONGEST_TESTED_BLOCK = 1 << 24 };

typedef struct {
    lc_lowering *lowering;
    lc_graph *graph;
    lc_pass *pass;
    lc_part *part;
    lc_expr k;
} builder;

static bool fits_int(lc_expr expr) { return expr->least >= INT32_MIN && expr->most <= INT32_MAX; }

/* The value that holds `number`, which is added unless the pass has `most` already. Otherwise NULL. */
static lc_expr find_value(builder *b, lc_expr number, int most) {
    int index = 0;
    while (index < arrlen(b->pass->values) && b->pass->values[index] != number)
        index++;
    if (index == arrlen(b->pass->values)) {
        if (index >= most)
            return NULL;
        arrput(b->pass->values, number);
    }
    return lc_call(b->graph, &lc_row_value, index, number->least, number->most, 0, NULL);
}

/* What stands for an integer or a condition that does not depend on k, or NULL if it cannot be a value. */
static lc_expr as_value(builder *b, lc_expr expr) {
    if (!(expr->variables & LC_ROW_VARIABLES))
        return expr;
    if (expr->type == LC_FLOAT || !fits_int(expr))
        return NULL;
    lc_expr value = find_value(b, expr->type == LC_BOOL ? lc_unary(b->graph, LC_COUNT_OF, expr) : expr, MOST_VALUES);
    return value && expr->type == LC_BOOL ? lc_less(b->graph, lc_int(b->graph, 0), value) : value;
}

static lc_expr rank_within(builder *b, const lc_axis *axis, lc_expr bound) {
    lc_range extent = lc_axis_extent(b->graph, axis, false);
    if (bound != extent.low && bound != extent.high)
        bound = lc_min(b->graph, lc_max(b->graph, bound, extent.low), extent.high);
    return lc_rank(b->lowering, axis, bound);
}

/* An atom that a view with a stride decides for a whole row, such as a finer stride. */
static lc_expr decide_by_view(lc_graph *graph, lc_expr atom, void *data) {
    const builder *b = data;
    if (!lc_applies_to(atom, LC_MOD, LC_K))
        return NULL;
    lc_expr decided = lc_replace(graph, atom, b->k, b->part->token);
    return decided->variables & LC_POSITIONS ? NULL : decided;
}

/* The hull of the values of an axis whose remainder modulo its wrap lies in a range. */
static lc_range unwrap(builder *b, const lc_axis *axis, lc_expr conjunct) {
    lc_range range = lc_range_of(b->graph, conjunct, (lc_digit){b->k, axis->stride, axis->stride * axis->wrap});
    lc_range extent = lc_axis_extent(b->graph, axis, false);
    lc_expr last = lc_offset(b->graph, extent.high, -1);
    if (range.low)
        range.low =
            lc_add(b->graph, range.low, lc_scale(b->graph, lc_div(b->graph, extent.low, axis->wrap), axis->wrap));
    if (range.high)
        range.high = lc_add(b->graph, range.high, lc_scale(b->graph, lc_div(b->graph, last, axis->wrap), axis->wrap));
    range.exact = false;
    return range;
}

static void store_ranges(builder *b, const lc_range *ranges) {
    const lc_view *view = &b->part->view;
    lc_expr ends[LC_AXES][2], live = lc_bool(b->graph, true);
    for (int a = 0; a < view->axes; a++) {
        lc_range extent = lc_axis_extent(b->graph, &view->axis[a], false);
        ends[a][0] = rank_within(b, &view->axis[a], ranges[a].low ? ranges[a].low : extent.low);
        ends[a][1] = rank_within(b, &view->axis[a], ranges[a].high ? ranges[a].high : extent.high);
        live = lc_and(b->graph, live, lc_and(b->graph, ranges[a].guard, lc_less(b->graph, ends[a][0], ends[a][1])));
    }
    for (int a = 0; a < view->axes; a++)
        for (int high = 0; high < 2; high++)
            b->pass->values[b->part->range + 2 * a + high] =
                lc_if(b->graph, live, ends[a][high], lc_int(b->graph, high ? -LC_NO_LOW : LC_NO_LOW));
}

/* Returns the conjuncts that the range does not see to. */
static lc_expr take_range(builder *b, lc_expr predicate) {
    const lc_view *view = &b->part->view;
    lc_range ranges[LC_AXES];
    for (int a = 0; a < LC_AXES; a++)
        ranges[a] = (lc_range){.guard = lc_bool(b->graph, true)};
    const lc_expr *conjuncts;
    lc_expr *left = NULL;
    for (int i = 0, count = lc_operands(&predicate, LC_AND, &conjuncts); i < count; i++) {
        bool done = false;
        for (int a = 0; a < view->axes && !done; a++) {
            lc_range range = lc_range_of(b->graph, conjuncts[i], lc_axis_digit(&view->axis[a], b->k));
            ranges[a] = lc_intersect(b->graph, ranges[a], range);
            done = range.exact;
            if (view->axis[a].wrap)
                ranges[a] = lc_intersect(b->graph, ranges[a], unwrap(b, &view->axis[a], conjuncts[i]));
        }
        if (!done)
            arrput(left, conjuncts[i]);
    }
    store_ranges(b, ranges);
    lc_expr rest = lc_make(b->graph, LC_AND, 0, arrlen(left), left);
    arrfree(left);
    return rest;
}

/* A condition as bounds on the position along an axis, or on that position modulo `period`; NULL if it is not that. */
static lc_expr as_bounds(builder *b, lc_expr condition, int a, int64_t period) {
    const lc_axis *axis = &b->part->view.axis[a];
    lc_digit digit = lc_axis_digit(axis, b->k);
    digit.top = period ? axis->stride * period : digit.top;
    lc_range range = lc_range_of(b->graph, condition, digit);
    if (!range.exact || !(range.guard = as_value(b, range.guard)))
        return NULL;
    lc_expr *bounds[] = {&range.low, &range.high};
    for (int i = 0; i < 2; i++)
        if (*bounds[i] && !(*bounds[i] = as_value(b, period ? lc_clamp(b->graph, *bounds[i], 0, period)
                                                            : rank_within(b, axis, *bounds[i]))))
            return NULL;
    return lc_within(b->graph, period ? lc_mod(b->graph, b->part->position[a], period) : b->part->position[a], range);
}

/* Moves what does not depend on k into the values. */
static lc_expr hoist(lc_graph *graph, lc_expr node, void *data) {
    if (!lc_uses(node, LC_K))
        return as_value(data, node);
    if (node->op != LC_LINEAR)
        return NULL;
    lc_sum moving = {0}, fixed = {.constant = node->value.integer};
    for (int i = 0; i < node->count; i++)
        lc_sum_add(graph, lc_uses(node->args[i], LC_K) ? &moving : &fixed, node->args[i], node->coefficients[i]);
    lc_expr value = fixed.count > 1 ? as_value(data, lc_sum_finish(graph, &fixed)) : NULL;
    return value ? lc_add(graph, value, lc_rewrite(graph, lc_sum_finish(graph, &moving), hoist, data)) : NULL;
}

static lc_expr to_positions(lc_graph *graph, lc_expr node, void *data) {
    builder *b = data;
    const lc_view *view = &b->part->view;
    lc_expr result = NULL;
    for (int a = 0; a < view->axes && !result && lc_uses(node, LC_K); a++)
        result = as_bounds(b, node, a, 0);
    const lc_axis *outermost = &view->axis[view->axes - 1];
    lc_digit digit;
    if (!result && outermost->kind == LC_PERIODIC && outermost->period == 1 &&
        lc_as_digit(lc_first_core(graph, node, b->k), b->k, &digit) && digit.top > outermost->stride &&
        digit.top % outermost->stride == 0)
        result = as_bounds(b, node, view->axes - 1, digit.top / outermost->stride);
    return result || (lc_is_connective(node) && lc_uses(node, LC_K)) ? result : lc_rewrite(graph, node, hoist, b);
}

bool lc_as_position_bound(lc_graph *graph, const lc_part *part, lc_expr atom, lc_digit *digit, lc_range *range) {
    for (int a = 0; a < part->view.axes; a++)
        if ((atom->variables & (LC_POSITIONS | LC_BIT(LC_K))) == LC_BIT(LC_POSITION + a))
            return lc_as_digit(lc_isolate(graph, atom, part->position[a], range), part->position[a], digit) &&
                   digit->stride == 1 && (!range->low || fits_int(range->low)) &&
                   (!range->high || fits_int(range->high));
    return false;
}

static lc_expr corner_of(const builder *b, int corner, int a) {
    return lc_own_var(b->graph, corner + a, b->part->position[a]->least, b->part->position[a]->most);
}

static lc_expr token_at_corner(const builder *b, int corner) {
    lc_expr ends[LC_AXES];
    for (int a = 0; a < b->part->view.axes; a++)
        ends[a] = corner_of(b, corner, a);
    lc_expr token = lc_substitute(b->graph, b->part->token, b->part->view.axes, b->part->position, ends);
    return lc_clamp(b->graph, token, b->k->least, b->k->most);
}

/* Data that is read at the column's token is bounded by its summary. */
static lc_interval summarise(builder *b, lc_expr node) {
    uint64_t allowed = LC_BIT(LC_K) | LC_BIT(LC_BATCH) | LC_BIT(LC_HEADS) | LC_BIT(LC_Q_LEN) | LC_BIT(LC_K_LEN);
    bool is_data = node->op == LC_INPUT || (node->op == LC_TABLE && !lc_divisor(node->args[0], LC_FLOOR_DIV));
    int index = is_data && !(node->variables & ~allowed) && fits_int(node)
                    ? lc_prepare(b->lowering, (lc_prepared){LC_SUMMARY, false, node})
                    : -1;
    if (index < 0)
        return (lc_interval){0};
    lc_expr run[] = {token_at_corner(b, LC_FIRST), token_at_corner(b, LC_LAST)};
    lc_expr least = lc_call(b->graph, &lc_summary_least, index, node->least, node->most, 2, run);
    lc_expr most = lc_call(b->graph, &lc_summary_most, index, node->least, node->most, 2, run);
    if (node->type == LC_INT)
        return (lc_interval){least, most};
    return (lc_interval){lc_less(b->graph, lc_int(b->graph, 0), least), lc_less(b->graph, lc_int(b->graph, 0), most)};
}

static lc_interval over_tile(lc_graph *graph, lc_expr node, void *data) {
    builder *b = data;
    if (node->op == LC_VARIABLE && node->variables & LC_ROW_VARIABLES) /* for what found no room among the values */
        node = find_value(b, node, INT32_MAX);
    if (node->function == &lc_row_value)
        return (lc_interval){lc_call(graph, &lc_hull_low, node->index, node->least, node->most, 0, NULL),
                             lc_call(graph, &lc_hull_high, node->index, node->least, node->most, 0, NULL)};
    if (node->op == LC_VARIABLE && node->variables & LC_POSITIONS)
        return (lc_interval){corner_of(b, LC_FIRST, node->index - LC_POSITION),
                             corner_of(b, LC_LAST, node->index - LC_POSITION), true};
    if (b->part->view.axis[0].kind == LC_LISTED) /* Its tokens increase only within a row's stretch. */
        return (lc_interval){0};
    return node == b->k ? (lc_interval){token_at_corner(b, LC_FIRST), token_at_corner(b, LC_LAST), true}
                        : summarise(b, node);
}

int64_t lc_tested_block(const lc_part *part, lc_expr condition) {
    if (!lc_is_token_order(&part->view) || condition->variables & LC_POSITIONS)
        return 0;
    int64_t block = lc_constant_block(condition, LC_K);
    return block >= LEAST_TESTED_BLOCK && block <= LONGEST_TESTED_BLOCK ? block : 0;
}

/* A list is searched from end to end. A thread holds a quarter of each block, and tiles have about 128 columns. */
static void count_tested_atoms(const builder *b) {
    int input_count;
    const lacuna_input_declaration *inputs = lc_graph_inputs(b->graph, &input_count);
    lc_expr *nodes = lc_nodes(1, &b->part->rest);
    for (int i = 0; i < arrlen(nodes); i++) {
        if (nodes[i]->type != LC_BOOL || lc_is_connective(nodes[i]) || !lc_uses(nodes[i], LC_K))
            continue;
        int64_t block = lc_tested_block(b->part, nodes[i]);
        double cost = nodes[i]->op == LC_LIST_HAS ? 1 + inputs[nodes[i]->index].entries : 1;
        b->part->tested_atoms++;
        b->part->test_cost += block ? (cost + 1) * (4.0 / (double)block + 4.0 / 128) : cost;
    }
    arrfree(nodes);
}

static void lay_positions(builder *b) {
    lc_part *part = b->part;
    part->token = lc_int(b->graph, 0);
    for (int a = 0; a < part->view.axes; a++) {
        const lc_axis *axis = &part->view.axis[a];
        lc_range extent = lc_axis_extent(b->graph, axis, false);
        int64_t least = lc_rank(b->lowering, axis, extent.low)->least,
                most = lc_rank(b->lowering, axis, extent.high)->most;
        /* A tile may reach past the view, where only the loader asks for tokens. */
        part->position[a] = lc_own_var(b->graph, LC_POSITION + a, least, most + LC_MAX_TILE_TOKENS);
        part->token = lc_add(b->graph, part->token,
                             lc_scale(b->graph, lc_value_at(b->lowering, axis, part->position[a]), axis->stride));
    }
}

/* A box can stick out of the columns present, but only if they begin or end inside a slice of the grid. */
static lc_expr is_present(const builder *b) {
    const lc_view *view = &b->part->view;
    lc_expr begin = lc_context_var(b->graph, LC_COLUMN_BEGIN), end = lc_context_var(b->graph, LC_COLUMN_END);
    lc_expr zero = lc_int(b->graph, 0);
    int64_t slice = view->axis[view->axes - 1].stride;
    lc_expr even = lc_and(b->graph, lc_equal(b->graph, lc_mod(b->graph, begin, slice), zero),
                          lc_equal(b->graph, lc_mod(b->graph, end, slice), zero));
    return lc_or(b->graph, even, lc_within(b->graph, b->part->token, (lc_range){begin, end, lc_bool(b->graph, true)}));
}

void lc_build_part(lc_lowering *lowering, lc_pass *pass, lc_part *part, lc_expr predicate) {
    lc_graph *graph = lowering->graph;
    builder b = {lowering, graph, pass, part, lc_var(graph, LC_K)};
    lay_positions(&b);
    if (part->view.axis[0].kind == LC_PERIODIC && !lc_is_token_order(&part->view))
        predicate = lc_map_atoms(graph, predicate, decide_by_view, &b);
    part->rest = lc_and(graph, lc_rewrite(graph, take_range(&b, predicate), to_positions, &b), is_present(&b));
    count_tested_atoms(&b);
    uint64_t varying = LC_POSITIONS | LC_BIT(LC_K) | LC_BIT(LC_VALUES) | LC_ROW_VARIABLES;
    lc_interval holds = lc_interval_of(graph, part->rest, varying, over_tile, &b);
    part->must = holds.low, part->may = holds.high;
    part->score = lowering->score;
    if (!lc_is(part->weight, 1))
        part->score = lc_add(graph, part->score, lc_unary(graph, LC_LOG, lc_unary(graph, LC_TO_FLOAT, part->weight)));
}
