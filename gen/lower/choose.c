/* Choosing a term's views from its conjuncts. A conjunct that a view sees to is dropped; all others stay, so a view
 * only ever has to hold every pair of the term. */
#include "gen/lower/host.h"

#include <stb_ds.h>
#include <stdlib.h>

enum { LONGEST_PERIOD = 1 << 24, MOST_RESIDUES = 1 << 16, FEW_TOKENS = 4096 };

typedef enum { ROWS_ONLY, BAND, BOUNDED, BOX, RESIDUES, COLUMNS, COMPACTED, UNSOLVED, LISTED } term_order;

typedef struct {
    lc_lowering *lowering;
    lc_graph *graph;
    lc_expr q, k, whole;
    lc_expr *conjuncts; /* one that is dropped becomes true */
    lc_term term;
} chooser;

/* The values y with (y - offset) % (period * block) < width * block. */
typedef struct {
    int64_t period, width, block;
    lc_expr offset; /* in blocks */
    lc_expr guard, core;
} periodic;

/* Solves low <= core < high for y // block, where the core is (y // block + e) % period or (e - y // block) % period.
 */
static bool solve_periodic(lc_graph *graph, lc_range range, lc_expr y, int variable, periodic *p) {
    lc_expr low = range.low ? range.low : lc_int(graph, 0), high = range.high ? range.high : lc_int(graph, p->period);
    lc_expr width = lc_sub(graph, high, low);
    p->width = width->least;
    if (width->op != LC_CONSTANT || p->width < 1 || p->width >= p->period ||
        (2 * p->width > p->period && p->width * p->block < 8))
        return false;
    p->guard =
        lc_and(graph, lc_at_most(graph, lc_int(graph, 0), low), lc_at_most(graph, high, lc_int(graph, p->period)));
    if (p->width > 1 && !lc_is(p->guard, true))
        return false;
    for (int sign = 1; sign >= -1; sign -= 2) {
        lc_expr e = lc_mod(graph, lc_sub(graph, p->core->args[0], lc_scale(graph, lc_div(graph, y, p->block), sign)),
                           p->period);
        if (!lc_uses(e, variable)) {
            p->offset = lc_mod(graph, sign > 0 ? lc_sub(graph, low, e) : lc_offset(graph, lc_sub(graph, e, high), 1),
                               p->period);
            return true;
        }
    }
    return false;
}

static int64_t block_in(lc_graph *graph, lc_expr core, lc_expr y) {
    lc_sum sum = lc_sum_of(graph, core->args[0]);
    for (int i = 0; i < sum.count; i++)
        if (lc_divisor(sum.terms[i], LC_FLOOR_DIV) && sum.terms[i]->args[0] == y)
            return lc_divisor(sum.terms[i], LC_FLOOR_DIV);
    return 1;
}

/* What the conjuncts say of the remainder that conjunct `at` is about, as a periodic set of values of a digit. */
static bool find_periodic(const chooser *c, int at, lc_digit digit, bool in_box, periodic *p) {
    lc_range range, more;
    *p = (periodic){.core = lc_isolate(c->graph, c->conjuncts[at], digit.variable, &range)};
    if (!p->core || !(p->period = lc_divisor(p->core, LC_MOD)) || !lc_is_tame(p->core->args[0]))
        return false;
    for (int i = 0; i < arrlen(c->conjuncts); i++)
        if (lc_isolate(c->graph, c->conjuncts[i], digit.variable, &more) == p->core)
            range = lc_intersect(c->graph, range, more);
    lc_expr y = lc_digit_value(c->graph, digit);
    p->block = in_box ? 1 : block_in(c->graph, p->core, y);
    return p->period <= LONGEST_PERIOD / p->block && solve_periodic(c->graph, range, y, digit.variable->index, p) &&
           (!in_box || p->width == 1);
}

static void adopt(chooser *c, const periodic *p, lc_expr variable, lc_expr offset, lc_axis *axis) {
    lc_range range;
    for (int i = 0; i < arrlen(c->conjuncts); i++)
        if (lc_isolate(c->graph, c->conjuncts[i], variable, &range) == p->core)
            c->conjuncts[i] = p->guard;
    axis->period = p->period * p->block, axis->width = p->width * p->block;
    axis->offset = lc_scale(c->graph, offset, p->block);
}

/* Where the columns' offset follows the row's residue, the rows are taken one residue at a time. Returns the offset in
 * terms of that, or NULL. */
static lc_expr split_by_residue(chooser *c, const periodic *p, int axis) {
    lc_view *rows = &c->term.rows;
    lc_expr y = lc_div(c->graph, lc_digit_value(c->graph, lc_axis_digit(&rows->axis[axis], c->q)), p->block);
    for (int sign = 1; sign >= -1 && rows->residues <= MOST_RESIDUES / p->period; sign -= 2) {
        lc_expr rest = lc_mod(c->graph, lc_sub(c->graph, p->offset, lc_scale(c->graph, y, sign)), p->period);
        if (lc_uses(rest, LC_Q))
            continue;
        lc_expr all = lc_own_var(c->graph, LC_RESIDUE, 0, (rows->axes > 1 ? MOST_RESIDUES : p->period) - 1);
        lc_expr residue = lc_mod(c->graph, lc_div(c->graph, all, rows->residues), p->period);
        rows->residues *= (int)p->period;
        rows->axis[axis].period = p->period * p->block, rows->axis[axis].width = p->block;
        rows->axis[axis].offset = lc_scale(c->graph, residue, p->block);
        return lc_mod(c->graph, lc_add(c->graph, rest, lc_scale(c->graph, residue, sign)), p->period);
    }
    return NULL;
}

static bool choose_periodic_columns(chooser *c, int axis) {
    lc_axis *columns = &c->term.columns.axis[axis];
    for (int i = 0; i < arrlen(c->conjuncts); i++) {
        periodic p;
        if (!find_periodic(c, i, lc_axis_digit(columns, c->k), c->term.columns.axes > 1, &p))
            continue;
        lc_expr offset = lc_uses(p.offset, LC_Q) ? split_by_residue(c, &p, axis) : p.offset;
        if (offset) {
            adopt(c, &p, c->k, offset, columns);
            return true;
        }
    }
    return false;
}

static bool choose_periodic_rows(chooser *c) {
    for (int i = 0; i < arrlen(c->conjuncts); i++) {
        periodic p;
        if (!lc_uses(c->conjuncts[i], LC_K) && find_periodic(c, i, lc_whole(c->q), false, &p) &&
            2 * p.width <= p.period) {
            adopt(c, &p, c->q, p.offset, &c->term.rows.axis[0]);
            return true;
        }
    }
    return false;
}

static int by_size(const void *a, const void *b) {
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

/* A grid's axes end at the tops of the digits that are bounded by the row's own. */
static bool choose_box(chooser *c) {
    int64_t *tops = NULL, chain[LC_AXES + 1] = {1};
    for (int i = 0; i < arrlen(c->conjuncts); i++) {
        lc_digit digit;
        if (lc_uses(c->conjuncts[i], LC_Q) &&
            lc_as_digit(lc_first_core(c->graph, c->conjuncts[i], c->k), c->k, &digit) && digit.top)
            arrput(tops, digit.top);
    }
    if (!tops)
        return false;
    qsort(tops, arrlen(tops), sizeof *tops, by_size);
    int count = 0;
    for (int i = 0; i < arrlen(tops) && count < LC_AXES; i++)
        if (tops[i] > chain[count] && tops[i] % chain[count] == 0)
            chain[++count] = tops[i];
    arrfree(tops);
    lc_view *view = &c->term.columns;
    view->axes = (int)lc_least(count + 1, LC_AXES);
    for (int axis = 0; axis < view->axes; axis++) {
        view->axis[axis] = view->axis[0];
        view->axis[axis].stride = chain[axis];
        view->axis[axis].top = axis + 1 < view->axes ? chain[axis + 1] : 0;
    }
    view->axis[LC_AXES - 1].wrap = count == LC_AXES ? chain[LC_AXES] / chain[LC_AXES - 1] : 0;
    c->term.rows = *view;
    for (int axis = 0; axis < view->axes; axis++)
        choose_periodic_columns(c, axis);
    return true;
}

static bool choose_list(chooser *c) {
    for (int i = 0; i < arrlen(c->conjuncts); i++) {
        int list = lc_list_tested(c->conjuncts[i]);
        if (list >= 0) {
            c->term.columns.axis[0].kind = LC_LISTED;
            c->term.columns.axis[0].prepared = list;
            c->conjuncts[i] = lc_bool(c->graph, true);
            return true;
        }
    }
    return false;
}

static bool is_about_one_token(const chooser *c, lc_expr conjunct, lc_expr token) {
    uint64_t allowed = token->variables | LC_BIT(LC_BATCH) | LC_BIT(LC_HEADS) | LC_BIT(LC_Q_LEN) | LC_BIT(LC_K_LEN);
    return lc_uses(conjunct, token->index) && !(conjunct->variables & ~allowed) &&
           lc_first_core(c->graph, conjunct, token) != token;
}

/* A condition on every term, or a negated one, is more likely to be padding than to pick a few tokens. */
static bool is_selective(const chooser *c, lc_expr conjunct) {
    const lc_expr *common;
    for (int i = lc_operands(&c->whole, LC_AND, &common) - 1; i >= 0; i--)
        if (common[i] == conjunct)
            return false;
    return conjunct->op != LC_NOT;
}

static bool choose_compaction(chooser *c, lc_expr token, lc_axis *axis) {
    lc_prepared compaction = {LC_COMPACTION, token == c->q, lc_bool(c->graph, true)};
    bool worth_it = false;
    for (int i = 0; i < arrlen(c->conjuncts); i++)
        if (is_about_one_token(c, c->conjuncts[i], token)) {
            compaction.expr = lc_and(c->graph, compaction.expr, c->conjuncts[i]);
            worth_it |= is_selective(c, c->conjuncts[i]) || (token == c->k && c->lowering->strategy->compacts_all);
        }
    int index = worth_it ? lc_prepare(c->lowering, compaction) : -1;
    if (index < 0)
        return false;
    for (int i = 0; i < arrlen(c->conjuncts); i++)
        if (is_about_one_token(c, c->conjuncts[i], token))
            c->conjuncts[i] = lc_bool(c->graph, true);
    axis->kind = LC_COMPACTED, axis->prepared = index;
    return true;
}

/* The rows of a branch, if they are a few neighbours. Negative ones are seldom there, and do not count. */
static bool few_rows(const chooser *c, lc_expr branch, lc_range *range) {
    *range = lc_range_of(c->graph, branch, lc_whole(c->q));
    lc_expr low = range->low ? range->low : lc_int(c->graph, 0),
            high = range->high ? range->high : lc_var(c->graph, LC_K_LEN);
    if ((low->variables | high->variables) & (LC_BIT(LC_HEAD) | LC_BIT(LC_KV_HEAD)) ||
        lc_sub(c->graph, high, low)->most > FEW_TOKENS)
        return false;
    lc_expr begin = lc_context_var(c->graph, LC_ROW_BEGIN), end = lc_context_var(c->graph, LC_ROW_END);
    range->low = range->low ? lc_min(c->graph, lc_max(c->graph, low, begin), end) : begin;
    range->high = range->high ? lc_min(c->graph, lc_max(c->graph, high, range->low), end) : end;
    return true;
}

static bool choose_stretches(chooser *c) {
    lc_expr of_rows = lc_bool(c->graph, true);
    for (int i = 0; i < arrlen(c->conjuncts); i++)
        if (!lc_uses(c->conjuncts[i], LC_K))
            of_rows = lc_and(c->graph, of_rows, c->conjuncts[i]);
    const lc_expr *branches;
    int count = lc_operands(&of_rows, LC_OR, &branches);
    lc_range a, b;
    if (count < 1 || count > 2 || !few_rows(c, branches[0], &a) || !few_rows(c, branches[count - 1], &b))
        return false;
    lc_axis *axis = &c->term.rows.axis[0];
    axis->kind = LC_STRETCHES;
    axis->low = lc_min(c->graph, a.low, b.low), axis->high = lc_max(c->graph, a.high, b.high);
    axis->gap_low = lc_min(c->graph, a.high, b.high);
    axis->gap_high = count == 1 ? axis->gap_low : lc_max(c->graph, lc_max(c->graph, a.low, b.low), axis->gap_low);
    return true;
}

static bool follows_row(lc_expr bound) { return bound && lc_uses(bound, LC_Q); }

static term_order choose_columns(chooser *c, lc_range range) {
    const lc_strategy *strategy = c->lowering->strategy;
    if (strategy->key_views) {
        if (choose_list(c))
            return LISTED;
        if (strategy->boxes && choose_box(c))
            return BOX;
        if (choose_periodic_columns(c, 0))
            return c->term.rows.residues > 1 ? RESIDUES : COLUMNS;
        if (choose_compaction(c, c->k, &c->term.columns.axis[0]))
            return COMPACTED;
    }
    if (!lc_uses(c->term.condition, LC_K))
        return ROWS_ONLY;
    return follows_row(range.low) && follows_row(range.high) ? BAND : range.low || range.high ? BOUNDED : UNSOLVED;
}

/* Conjuncts that every term shares, such as causality or padding, do not keep a term from being about rows alone. */
static bool picks_rows(const chooser *c) {
    uint64_t variables = 0;
    const lc_expr *conjuncts;
    for (int i = lc_operands(&c->term.condition, LC_AND, &conjuncts) - 1; i >= 0; i--)
        variables |= is_selective(c, conjuncts[i]) ? conjuncts[i]->variables : 0;
    return (variables & (LC_BIT(LC_Q) | LC_BIT(LC_K))) == LC_BIT(LC_Q);
}

lc_term lc_choose_views(lc_lowering *lowering, lc_expr condition, lc_expr whole) {
    lc_graph *graph = lowering->graph;
    chooser c = {lowering,
                 graph,
                 lc_var(graph, LC_Q),
                 lc_var(graph, LC_K),
                 whole,
                 NULL,
                 {condition, .rows = lc_token_order(graph), .columns = lc_token_order(graph)}};
    const lc_expr *conjuncts;
    for (int i = 0, count = lc_operands(&condition, LC_AND, &conjuncts); i < count; i++)
        arrput(c.conjuncts, conjuncts[i]);
    lc_range range = lc_range_of(graph, condition, lc_whole(c.k));
    term_order order = choose_columns(&c, range);
    if (order != LISTED && lc_is_token_order(&c.term.rows) && lowering->strategy->key_views) {
        c.term.rows.partial =
            choose_periodic_rows(&c) || (lowering->strategy->row_subsets &&
                                         (choose_compaction(&c, c.q, &c.term.rows.axis[0]) || choose_stretches(&c)));
    }
    if ((order == BAND || order == BOUNDED || order == UNSOLVED) && picks_rows(&c))
        order = ROWS_ONLY;
    c.term.floats = lc_is_token_order(&c.term.rows) && order != LISTED && order != UNSOLVED &&
                    !follows_row(range.low) &&
                    (!follows_row(range.high) || range.high->most <= FEW_TOKENS || order == COMPACTED);
    /* A finer stride goes first: subtracted from a coarser one that it divides, it is a condition on the row alone. */
    c.term.order = (int64_t)order * 2 * LONGEST_PERIOD + c.term.columns.axis[0].period;
    c.term.remainder = lc_make(graph, LC_AND, 0, arrlen(c.conjuncts), c.conjuncts);
    arrfree(c.conjuncts);
    return c.term;
}
