/* The least and the most that a node can be, from those of its arguments. A value that may wrap can be anything. */
#include "gen/expr/graph.h"

typedef struct {
    lc_wide least, most;
} span;

static const span ANYTHING = {INT64_MIN, INT64_MAX};

static span span_of(lc_expr expr) { return (span){expr->least, expr->most}; }

static span hull(span a, span b) {
    return (span){a.least < b.least ? a.least : b.least, a.most > b.most ? a.most : b.most};
}

static span point(lc_wide value) { return (span){value, value}; }

static lc_wide magnitude(span a) { return a.most > -a.least ? a.most : -a.least; }

static span product(span a, span b) {
    return hull(hull(point(a.least * b.least), point(a.least * b.most)),
                hull(point(a.most * b.least), point(a.most * b.most)));
}

static bool linear(int count, const lc_expr *terms, const int64_t *coefficients, int64_t constant, span *out) {
    span total = point(constant);
    lc_wide reach = magnitude(total);
    for (int i = 0; i < count && reach < INT64_MAX; i++) {
        span term = product(span_of(terms[i]), point(coefficients[i]));
        total = (span){total.least + term.least, total.most + term.most};
        reach += magnitude(term);
    }
    *out = reach < INT64_MAX ? total : ANYTHING;
    return reach < INT64_MAX;
}

bool lc_sum_bounds(const lc_sum *sum, int64_t *least, int64_t *most) {
    span total;
    bool exact = linear(sum->count, sum->terms, sum->coefficients, sum->constant, &total);
    *least = (int64_t)total.least;
    *most = (int64_t)total.most;
    return exact && !sum->wrapped;
}

static span quotient(lc_expr a, lc_expr b) {
    if (b->least < 0)
        return (span){-magnitude(span_of(a)), magnitude(span_of(a))};
    int64_t smallest = lc_most(b->least, 1);
    span result = hull(hull(point(lc_floor_div(a->least, smallest)), point(lc_floor_div(a->least, b->most))),
                       hull(point(lc_floor_div(a->most, smallest)), point(lc_floor_div(a->most, b->most))));
    return b->least == 0 ? hull(result, point(0)) : result;
}

static span modulus(lc_expr a, lc_expr b) {
    span result = {b->least < 0 ? b->least + 1 : 0, b->most > 0 ? b->most - 1 : 0};
    if (a->least >= 0 && b->least >= 0 && a->most < result.most)
        result.most = a->most;
    return result;
}

static span bitwise(lc_op op, lc_expr a, lc_expr b) {
    if (op == LC_BIT_AND && (a->least >= 0 || b->least >= 0))
        return (span){0, lc_least(a->least >= 0 ? a->most : INT64_MAX, b->least >= 0 ? b->most : INT64_MAX)};
    span both = hull(span_of(a), span_of(b));
    lc_wide power = 1;
    while (power <= both.most || -power > both.least)
        power *= 2;
    return (span){both.least < 0 ? -power : 0, power - 1};
}

static span shift(lc_expr a, lc_expr count) {
    if (count->least >= 0 && count->most < 63)
        return product(span_of(a), (span){INT64_C(1) << count->least, INT64_C(1) << count->most});
    if (a->least >= 0 && count->most <= 0)
        return (span){0, a->most};
    return count->most < 0 ? (span){0, count->most < -63 ? 0 : UINT64_MAX >> -count->most} : ANYTHING;
}

static span table(const lc_graph *graph, const lc_node *node) {
    span result = {graph->table_facts[node->index].least, graph->table_facts[node->index].most};
    for (int d = 0; d < node->count; d++)
        if (node->args[d]->least < 0 || node->args[d]->most >= graph->tables[node->index].extents[d])
            return hull(result, point(0));
    return result;
}

static span integer(const lc_graph *graph, const lc_node *node) {
    const lc_expr *args = node->args;
    span result;
    switch (node->op) {
    case LC_VARIABLE:
    case LC_CALL:
        return span_of(node);
    case LC_LINEAR:
        linear(node->count, args, node->coefficients, node->value.integer, &result);
        return result;
    case LC_MUL:
        result = product(span_of(args[0]), span_of(args[1]));
        return args[0] == args[1] && result.least < 0 ? (span){0, result.most} : result;
    case LC_FLOOR_DIV:
        return quotient(args[0], args[1]);
    case LC_MOD:
        return modulus(args[0], args[1]);
    case LC_MIN:
        return (span){lc_least(args[0]->least, args[1]->least), lc_least(args[0]->most, args[1]->most)};
    case LC_MAX:
        return (span){lc_most(args[0]->least, args[1]->least), lc_most(args[0]->most, args[1]->most)};
    case LC_ABS:
        return (span){0, magnitude(span_of(args[0]))};
    case LC_BIT_AND:
    case LC_BIT_OR:
    case LC_BIT_XOR:
        return bitwise(node->op, args[0], args[1]);
    case LC_SHIFT_LEFT:
        return shift(args[0], args[1]);
    case LC_COUNT_OF:
        return (span){0, 1};
    case LC_HASH:
        return (span){0, INT32_MAX};
    case LC_PERMUTE:
        return (span){0, lc_most(lc_least(args[1]->most, INT64_C(1) << 31), 1) - 1};
    case LC_IF:
        return hull(span_of(args[1]), span_of(args[2]));
    case LC_TABLE:
        return table(graph, node);
    case LC_INPUT:
        return (span){INT32_MIN, INT32_MAX};
    case LC_INPUT_COLUMNS:
        return (span){0, INT32_MAX};
    case LC_SEGMENT:
        return (span){-1, INT32_MAX - 1};
    case LC_SEGMENT_START:
    case LC_SEGMENT_END:
        return (span){0, LACUNA_MAX_LENGTH};
    default:
        return ANYTHING;
    }
}

void lc_set_bounds(const lc_graph *graph, lc_node *node) {
    span result = node->type == LC_FLOAT    ? ANYTHING
                  : node->op == LC_CONSTANT ? point(node->value.integer)
                  : node->op == LC_TABLE    ? table(graph, node)
                  : node->type == LC_BOOL   ? (span){0, 1}
                                            : integer(graph, node);
    if (result.least < INT64_MIN || result.most > INT64_MAX)
        result = ANYTHING;
    node->least = (int64_t)result.least;
    node->most = (int64_t)result.most;
}
