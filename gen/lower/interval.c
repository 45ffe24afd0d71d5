/* Interval arithmetic. What it has no rule for, or what could wrap, keeps the bounds that hold everywhere. */
#include "gen/lower/interval.h"

#include <stdlib.h>

static lc_expr constant_like(lc_graph *graph, lc_expr node, int64_t value) {
    return node->type == LC_BOOL ? lc_bool(graph, value) : lc_int(graph, value);
}

static lc_interval anywhere(lc_graph *graph, lc_expr node) {
    return (lc_interval){constant_like(graph, node, node->least), constant_like(graph, node, node->most), true};
}

static lc_interval linear(lc_graph *graph, lc_expr node, const lc_interval *args) {
    lc_sum low = {.constant = node->value.integer}, high = low;
    bool sweeps = false;
    for (int i = 0; i < node->count; i++) {
        int64_t factor = node->coefficients[i];
        lc_sum_add(graph, &low, factor > 0 ? args[i].low : args[i].high, factor);
        lc_sum_add(graph, &high, factor > 0 ? args[i].high : args[i].low, factor);
        sweeps |= args[i].sweeps;
    }
    return (lc_interval){lc_sum_finish(graph, &low), lc_sum_finish(graph, &high), sweeps};
}

/* For an operation that is monotonic in each argument while the other stays. */
static lc_interval corners(lc_graph *graph, lc_op op, lc_interval a, lc_interval b) {
    lc_interval result = {0};
    for (int corner = 0; corner < 4; corner++) {
        lc_expr value = lc_binary(graph, op, corner & 1 ? a.high : a.low, corner & 2 ? b.high : b.low);
        result.low = corner ? lc_min(graph, result.low, value) : value;
        result.high = corner ? lc_max(graph, result.high, value) : value;
    }
    return result;
}

static lc_interval absolute(lc_graph *graph, lc_interval a) {
    lc_expr low = lc_max(graph, lc_max(graph, a.low, lc_scale(graph, a.high, -1)), lc_int(graph, 0));
    return (lc_interval){low, lc_max(graph, lc_scale(graph, a.low, -1), a.high), a.sweeps};
}

static lc_interval product(lc_graph *graph, lc_expr node, const lc_interval *args) {
    if (node->args[0] != node->args[1])
        return corners(graph, LC_MUL, args[0], args[1]);
    lc_interval size = absolute(graph, args[0]);
    return (lc_interval){lc_binary(graph, LC_MUL, size.low, size.low), lc_binary(graph, LC_MUL, size.high, size.high),
                         size.sweeps};
}

/* Applies the operation to the low ends and to the high ends. */
static lc_interval increasing(lc_graph *graph, lc_expr node, const lc_interval *args) {
    lc_expr *ends = malloc(node->count * sizeof *ends);
    lc_interval result = {0};
    for (int high = 0; high < 2; high++) {
        for (int i = 0; i < node->count; i++)
            ends[i] = high ? args[i].high : args[i].low;
        *(high ? &result.high : &result.low) = lc_remake(graph, node, ends);
    }
    free((void *)ends);
    return result;
}

static lc_interval provided(lc_graph *graph, lc_expr condition, lc_interval then, lc_interval otherwise) {
    return (lc_interval){lc_if(graph, condition, then.low, otherwise.low),
                         lc_if(graph, condition, then.high, otherwise.high)};
}

static lc_interval modulus(lc_graph *graph, lc_expr node, const lc_interval *args) {
    lc_expr divisor = args[1].low;
    lc_expr one_period = lc_equal(graph, lc_binary(graph, LC_FLOOR_DIV, args[0].low, divisor),
                                  lc_binary(graph, LC_FLOOR_DIV, args[0].high, divisor));
    one_period = lc_and(graph, one_period, lc_less(graph, lc_int(graph, 0), divisor));
    lc_interval result = provided(graph, one_period, increasing(graph, node, args), anywhere(graph, node));
    result.sweeps = args[0].sweeps;
    return result;
}

static lc_interval choice(lc_graph *graph, const lc_interval *args) {
    lc_interval either = {lc_min(graph, args[1].low, args[2].low), lc_max(graph, args[1].high, args[2].high)};
    return provided(graph, args[0].low, args[1], provided(graph, args[0].high, either, args[2]));
}

/* An operation with no rule is known where each of its arguments is one value. */
static lc_interval opaque(lc_graph *graph, lc_expr node, const lc_interval *args) {
    lc_expr ends[LC_TABLE_DIMENSIONS], single = lc_bool(graph, true);
    if (node->count == 0 || node->count > LC_TABLE_DIMENSIONS)
        return anywhere(graph, node);
    for (int i = 0; i < node->count; i++) {
        if (args[i].sweeps)
            return anywhere(graph, node);
        ends[i] = args[i].low;
        single = lc_and(graph, single, lc_equal(graph, args[i].low, args[i].high));
    }
    lc_expr value = lc_remake(graph, node, ends);
    return provided(graph, single, (lc_interval){value, value}, anywhere(graph, node));
}

static lc_interval apply(lc_graph *graph, lc_expr node, const lc_interval *args) {
    for (int i = 0; i < node->count; i++)
        if (node->args[i]->type == LC_FLOAT)
            return anywhere(graph, node);
    bool tame = lc_is_tame(node);
    for (int i = 0; i < node->count; i++)
        tame &= lc_is_tame(node->args[i]);
    bool fixed_divisor = node->count == 2 && args[1].low == args[1].high && node->args[1]->least >= 1;
    switch (node->op) {
    case LC_LINEAR:
        return tame ? linear(graph, node, args) : anywhere(graph, node);
    case LC_MUL:
        return tame ? product(graph, node, args) : opaque(graph, node, args);
    case LC_ABS:
        return tame ? absolute(graph, args[0]) : opaque(graph, node, args);
    case LC_FLOOR_DIV:
        return fixed_divisor               ? increasing(graph, node, args)
               : node->args[1]->least >= 1 ? corners(graph, LC_FLOOR_DIV, args[0], args[1])
                                           : opaque(graph, node, args);
    case LC_MOD:
        return args[1].low == args[1].high ? modulus(graph, node, args) : opaque(graph, node, args);
    case LC_MIN:
    case LC_MAX:
    case LC_COUNT_OF:
    case LC_NOT_NEGATIVE:
    case LC_AND:
    case LC_OR:
    case LC_SEGMENT:
    case LC_SEGMENT_START:
    case LC_SEGMENT_END:
        return increasing(graph, node, args);
    case LC_NOT:
        return (lc_interval){lc_not(graph, args[0].high), lc_not(graph, args[0].low)};
    case LC_LESS:
        return (lc_interval){lc_less(graph, args[0].high, args[1].low), lc_less(graph, args[0].low, args[1].high)};
    case LC_IS_ZERO: {
        lc_expr zero = lc_int(graph, 0);
        return (lc_interval){
            lc_and(graph, lc_at_most(graph, zero, args[0].low), lc_at_most(graph, args[0].high, zero)),
            lc_and(graph, lc_at_most(graph, args[0].low, zero), lc_at_most(graph, zero, args[0].high))};
    }
    case LC_IF:
        return choice(graph, args);
    default:
        return opaque(graph, node, args);
    }
}

typedef struct {
    uint64_t varying;
    lc_interval_source *source;
    void *data;
    lc_interval *known; /* by id */
} transform;

static lc_interval interval_of(lc_graph *graph, lc_expr node, transform *t) {
    if (!(node->variables & t->varying) || node->type == LC_FLOAT) /* apply() reads no float's interval */
        return (lc_interval){node, node};
    if (t->known[node->id].low)
        return t->known[node->id];
    lc_interval result = t->source(graph, node, t->data);
    if (!result.low) {
        lc_interval *args = calloc(node->count + LC_TABLE_DIMENSIONS, sizeof *args);
        for (int i = 0; i < node->count; i++)
            args[i] = interval_of(graph, node->args[i], t);
        bool reads_unknown_data = node->op >= LC_INPUT && node->op != LC_CALL && t->varying & LC_BIT(LC_BATCH);
        result = reads_unknown_data ? anywhere(graph, node) : apply(graph, node, args);
        free(args);
    }
    return t->known[node->id] = result;
}

lc_interval lc_interval_of(lc_graph *graph, lc_expr expr, uint64_t varying, lc_interval_source *source, void *data) {
    transform t = {varying, source, data, calloc(expr->id + 1, sizeof(lc_interval))};
    lc_interval result = interval_of(graph, expr, &t);
    free(t.known);
    return result;
}
