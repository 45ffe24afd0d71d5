/* Solving conditions for a token. The other side of a bound may be any expression that does not depend on it. */
#include "gen/lower/solve.h"

#include <stb_ds.h>

enum { DEEPEST_NESTING = 24, LARGEST_CONDITION = 20000 };

lc_expr lc_digit_value(lc_graph *graph, lc_digit digit) {
    return lc_div(graph, digit.top ? lc_mod(graph, digit.variable, digit.top) : digit.variable, digit.stride);
}

bool lc_as_digit(lc_expr expr, lc_expr variable, lc_digit *digit) {
    *digit = lc_whole(variable);
    int64_t size = expr ? lc_divisor(expr, LC_MOD) : 0;
    if (!size || size > LACUNA_MAX_LENGTH)
        return expr == variable;
    lc_expr x = expr->args[0];
    int64_t stride = lc_most(lc_divisor(x, LC_FLOOR_DIV), 1);
    if ((stride > 1 ? x->args[0] : x) != variable || stride > LACUNA_MAX_LENGTH / size)
        return false;
    *digit = (lc_digit){variable, stride, stride * size};
    return true;
}

/* x >= limit if `above`, and otherwise x < limit. */
typedef struct {
    lc_expr x, limit;
    bool above;
} threshold;

/* The one argument that depends on the variable, or -1. */
static int only_user(lc_expr expr, int variable) {
    int found = -1;
    for (int i = 0; i < expr->count; i++)
        if (lc_uses(expr->args[i], variable)) {
            if (found >= 0)
                return -1;
            found = i;
        }
    return found;
}

static lc_expr ceiling(lc_graph *graph, lc_expr a, lc_expr divisor) {
    return lc_binary(graph, LC_FLOOR_DIV, lc_offset(graph, lc_add(graph, a, divisor), -1), divisor);
}

static lc_expr peel_linear(lc_graph *graph, threshold *t, int at) {
    int64_t factor = t->x->coefficients[at];
    lc_expr rest = lc_sub(graph, t->x, lc_scale(graph, t->x->args[at], factor));
    if (factor > 0)
        return ceiling(graph, lc_sub(graph, t->limit, rest), lc_int(graph, factor));
    t->above = !t->above;
    return lc_offset(graph, lc_div(graph, lc_sub(graph, rest, t->limit), -factor), 1);
}

/* Moves the outermost operation of x to the limit's side, if it is monotonic. */
static bool peel(lc_graph *graph, threshold *t, int variable) {
    int at = only_user(t->x, variable);
    if (at < 0 || t->x->args[at]->type != LC_INT || !lc_is_tame(t->x) || !lc_is_tame(t->x->args[at]))
        return false;
    threshold next = *t;
    lc_expr inner = t->x->args[at], other = t->x->args[at == 0 && t->x->count > 1];
    lc_op op = t->x->op;
    if (op == LC_LINEAR) {
        next.limit = peel_linear(graph, &next, at);
    } else if (op == LC_FLOOR_DIV && at == 0 && other->least >= 1) {
        next.limit = lc_binary(graph, LC_MUL, t->limit, other);
        if (!lc_is_tame(next.limit))
            next.limit = lc_binary(graph, LC_MUL, lc_clamp(graph, t->limit, t->x->least, t->x->most + 1), other);
    } else if (op == LC_MUL && other->least >= 1 && lc_is_tame(other)) {
        next.limit = ceiling(graph, t->limit, other);
    } else if (op == LC_MIN) {
        next.limit = lc_if(graph, lc_less(graph, other, t->limit), lc_int(graph, inner->most + 1), t->limit);
    } else if (op == LC_MAX) {
        next.limit = lc_if(graph, lc_less(graph, other, t->limit), t->limit, lc_int(graph, inner->least));
    } else {
        return false;
    }
    if (!lc_is_tame(next.limit))
        return false;
    *t = (threshold){inner, next.limit, next.above};
    return true;
}

static threshold solve(lc_graph *graph, lc_expr a, int limit, bool above, int variable) {
    threshold t = {a, lc_int(graph, limit), above};
    while (peel(graph, &t, variable))
        continue;
    return t;
}

lc_expr lc_isolate(lc_graph *graph, lc_expr atom, lc_expr variable, lc_range *range) {
    *range = (lc_range){.guard = lc_bool(graph, true), .exact = true};
    if ((atom->op != LC_NOT_NEGATIVE && atom->op != LC_IS_ZERO) || !lc_uses(atom, variable->index))
        return NULL;
    threshold t = solve(graph, atom->args[0], 0, true, variable->index);
    *(t.above ? &range->low : &range->high) = t.limit;
    if (atom->op == LC_NOT_NEGATIVE)
        return t.x;
    threshold other = solve(graph, atom->args[0], 1, false, variable->index);
    *(other.above ? &range->low : &range->high) = other.limit;
    return other.x == t.x ? t.x : NULL;
}

lc_expr lc_first_core(lc_graph *graph, lc_expr condition, lc_expr variable) {
    lc_range range;
    if (!lc_is_connective(condition))
        return lc_isolate(graph, condition, variable, &range);
    for (int i = 0; i < condition->count; i++)
        if (lc_uses(condition->args[i], variable->index))
            return lc_first_core(graph, condition->args[i], variable);
    return NULL;
}

/* Restates a bound on one digit as a bound on another with the same top. */
static lc_expr convert(lc_graph *graph, lc_expr limit, bool is_high, int64_t from, int64_t to, bool *exact) {
    if (!limit || from == to)
        return limit;
    if (from % to == 0)
        return lc_scale(graph, lc_clamp(graph, limit, -LACUNA_MAX_LENGTH, LACUNA_MAX_LENGTH), from / to);
    *exact &= lc_is(lc_mod(graph, limit, to / from), 0);
    return lc_div(graph, lc_offset(graph, limit, is_high ? to / from - 1 : 0), to / from);
}

static lc_range range_of_atom(lc_graph *graph, lc_expr atom, lc_digit digit) {
    lc_range range;
    lc_digit found;
    if (!lc_as_digit(lc_isolate(graph, atom, digit.variable, &range), digit.variable, &found) ||
        found.top != digit.top || (found.stride % digit.stride != 0 && digit.stride % found.stride != 0))
        return (lc_range){.guard = lc_bool(graph, true)};
    range.low = convert(graph, range.low, false, found.stride, digit.stride, &range.exact);
    range.high = convert(graph, range.high, true, found.stride, digit.stride, &range.exact);
    return range;
}

static lc_expr tighter(lc_graph *graph, lc_op op, lc_expr a, lc_expr b) {
    return a && b ? lc_binary(graph, op, a, b) : a ? a : b;
}

lc_range lc_intersect(lc_graph *graph, lc_range a, lc_range b) {
    return (lc_range){tighter(graph, LC_MAX, a.low, b.low), tighter(graph, LC_MIN, a.high, b.high),
                      lc_and(graph, a.guard, b.guard), a.exact && b.exact};
}

static lc_expr bound_of(const lc_range *range, bool high) { return high ? range->high : range->low; }

/* One side of the hull of some ranges. *shared says whether all that bound x at all agree on that side. */
static lc_expr hull_side(lc_graph *graph, const lc_range *ranges, bool high, lc_expr x, bool *shared) {
    lc_expr widest = lc_int(graph, high ? x->most + 1 : x->least),
            narrowest = lc_int(graph, high ? x->least : x->most + 1);
    lc_expr hull = NULL;
    const lc_range *first = NULL;
    *shared = true;
    for (int i = 0; i < arrlen(ranges); i++) {
        lc_expr bound = bound_of(&ranges[i], high);
        if (ranges[i].low || ranges[i].high) {
            first = first ? first : &ranges[i];
            *shared &= bound == bound_of(first, high);
        }
        hull = tighter(graph, high ? LC_MAX : LC_MIN, hull,
                       lc_if(graph, ranges[i].guard, bound ? bound : widest, narrowest));
    }
    return hull == widest || (*shared && (!first || !bound_of(first, high))) ? NULL : hull;
}

static lc_range range_of_nested(lc_graph *graph, lc_expr condition, lc_digit digit, int nesting);

static lc_range range_of_union(lc_graph *graph, lc_expr condition, lc_digit digit, int nesting) {
    lc_range *ranges = NULL, hull = {.guard = lc_bool(graph, false), .exact = true};
    for (int i = 0; i < condition->count; i++) {
        lc_range range = range_of_nested(graph, condition->args[i], digit, nesting + 1);
        hull.guard = lc_or(graph, hull.guard, range.guard);
        hull.exact &= range.exact;
        arrput(ranges, range);
    }
    bool same_low, same_high;
    lc_expr x = lc_digit_value(graph, digit);
    hull.low = hull_side(graph, ranges, false, x, &same_low);
    hull.high = hull_side(graph, ranges, true, x, &same_high);
    hull.exact &= same_low || same_high;
    arrfree(ranges);
    return hull;
}

/* Each level's hull holds those below it, so the work grows steeply with the nesting. */
static lc_range range_of_nested(lc_graph *graph, lc_expr condition, lc_digit digit, int nesting) {
    if (!lc_uses(condition, digit.variable->index))
        return (lc_range){.guard = condition, .exact = true};
    lc_range range = {.guard = lc_bool(graph, true)};
    if ((condition->size > LARGEST_CONDITION || nesting > DEEPEST_NESTING) && lc_is_connective(condition))
        return range;
    if (condition->op == LC_OR)
        return range_of_union(graph, condition, digit, nesting);
    if (condition->op != LC_AND)
        return range_of_atom(graph, condition, digit);
    range.exact = true;
    for (int i = 0; i < condition->count; i++)
        range = lc_intersect(graph, range, range_of_nested(graph, condition->args[i], digit, nesting + 1));
    return range;
}

lc_range lc_range_of(lc_graph *graph, lc_expr condition, lc_digit digit) {
    return range_of_nested(graph, condition, digit, 0);
}

lc_expr lc_within(lc_graph *graph, lc_expr x, lc_range range) {
    lc_expr bounds[3] = {range.guard};
    int count = 1;
    if (range.low)
        bounds[count++] = lc_at_most(graph, range.low, x);
    if (range.high)
        bounds[count++] = lc_less(graph, x, range.high);
    return lc_make(graph, LC_AND, 0, count, bounds);
}

typedef struct {
    lc_replacer *replace;
    void *data;
} atom_map;

static lc_expr replace_atom(lc_graph *graph, lc_expr node, void *data) {
    const atom_map *map = data;
    if (lc_is_connective(node))
        return NULL;
    lc_expr replaced = map->replace(graph, node, map->data);
    return replaced ? replaced : node;
}

lc_expr lc_map_atoms(lc_graph *graph, lc_expr condition, lc_replacer *replace, void *data) {
    return lc_rewrite(graph, condition, replace_atom, &(atom_map){replace, data});
}

bool lc_applies_to(lc_expr expr, lc_op op, int variable) {
    lc_expr *nodes = lc_nodes(1, &expr);
    bool found = false;
    for (int i = 0; i < arrlen(nodes); i++)
        found |= nodes[i]->op == op && lc_uses(nodes[i], variable);
    arrfree(nodes);
    return found;
}

int64_t lc_constant_block(lc_expr expr, int variable) {
    lc_expr *nodes = lc_nodes(1, &expr);
    int64_t block = 0;
    for (int i = 0; i < arrlen(nodes); i++)
        for (int arg = 0; arg < nodes[i]->count; arg++)
            if (nodes[i]->args[arg]->op == LC_VARIABLE && nodes[i]->args[arg]->index == variable)
                block = lc_gcd(block, lc_most(lc_divisor(nodes[i], LC_FLOOR_DIV), 1));
    arrfree(nodes);
    return block;
}
