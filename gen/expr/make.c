/* Building expressions: each operation goes to its rules, and whole trees are rebuilt through them. */
#include "gen/expr/graph.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

static lc_type input_type(lacuna_input_kind kind) {
    return kind == LACUNA_INPUT_FLOATS                               ? LC_FLOAT
           : kind == LACUNA_INPUT_FLAGS || kind == LACUNA_INPUT_MASK ? LC_BOOL
                                                                     : LC_INT;
}

static lc_type type_of(const lc_graph *graph, lc_op op, int index, const lc_expr *args) {
    if (op <= LC_ABS)
        return args[0]->type;
    if (op == LC_IF)
        return args[1]->type;
    if (op == LC_TABLE)
        return graph->tables[index].type;
    if (op == LC_INPUT)
        return input_type(graph->inputs[index].kind);
    if ((op >= LC_LESS && op <= LC_OR) || op == LC_LIST_HAS)
        return LC_BOOL;
    return op >= LC_TO_FLOAT && op <= LC_COS ? LC_FLOAT : LC_INT;
}

static lc_expr fold_constants(lc_graph *graph, const lc_node *draft) {
    lc_value values[LC_TABLE_DIMENSIONS];
    for (int i = 0; i < draft->count; i++) {
        if (draft->args[i]->op != LC_CONSTANT)
            return NULL;
        values[i] = draft->args[i]->value;
    }
    return lc_intern(graph, (lc_node){LC_CONSTANT, draft->type, .value = lc_apply(graph, draft, values, NULL)});
}

lc_expr lc_if(lc_graph *graph, lc_expr condition, lc_expr then, lc_expr otherwise) {
    if (condition->op == LC_CONSTANT || then == otherwise)
        return lc_is(condition, true) ? then : otherwise;
    lc_expr opposite = lc_not(graph, condition);
    if (then->type == LC_BOOL) {
        if (lc_is(then, true) || lc_is(otherwise, true))
            return lc_is(then, true) ? lc_or(graph, condition, otherwise) : lc_or(graph, opposite, then);
        lc_expr if_so = lc_and(graph, condition, then);
        return lc_or(graph, if_so, lc_and(graph, opposite, otherwise));
    }
    if (then->op == LC_IF && (then->args[0] == condition || then->args[0] == opposite))
        return lc_if(graph, condition, then->args[then->args[0] == condition ? 1 : 2], otherwise);
    if (otherwise->op == LC_IF && (otherwise->args[0] == condition || otherwise->args[0] == opposite))
        return lc_if(graph, condition, then, otherwise->args[otherwise->args[0] == condition ? 2 : 1]);
    lc_expr simpler = then->type == LC_INT ? lc_integer_if(graph, condition, then, otherwise) : NULL;
    if (simpler)
        return simpler;
    bool flip = condition->op == LC_NOT || (opposite->op != LC_NOT && opposite->hash < condition->hash);
    lc_expr args[] = {flip ? opposite : condition, flip ? otherwise : then, flip ? then : otherwise};
    return lc_intern(graph, (lc_node){LC_IF, then->type, .count = 3, .args = args});
}

static lc_expr compare(lc_graph *graph, lc_op op, lc_expr a, lc_expr b) {
    if (a->type == LC_BOOL)
        return lc_if(graph, a, b, lc_not(graph, b));
    return a->type == LC_INT ? lc_compare_integers(graph, op, a, b) : lc_compare_floats(graph, op, a, b);
}

lc_expr lc_make(lc_graph *graph, lc_op op, int index, int count, const lc_expr *args) {
    if (op == LC_AND || op == LC_OR)
        return lc_junction(graph, op, count, args);
    if (op == LC_IF)
        return lc_if(graph, args[0], args[1], args[2]);
    lc_node draft = {op, type_of(graph, op, index, args), .index = op >= LC_TABLE ? index : 0, .count = count,
                     .args = args};
    lc_expr constant = op <= LC_TABLE ? fold_constants(graph, &draft) : NULL;
    if (constant)
        return constant;
    if (draft.type == LC_INT && (op <= LC_SHIFT_LEFT || op == LC_HASH))
        return lc_integer_rule(graph, op, args[0], args[count - 1]);
    switch (op) {
    case LC_ADD:
    case LC_MUL:
        return lc_intern_sorted(graph, op, LC_FLOAT, args[0], args[1]);
    case LC_FLOOR:
        return lc_floor_rule(graph, args[0]);
    case LC_LESS:
    case LC_LESS_EQUAL:
    case LC_EQUAL:
        return compare(graph, op, args[0], args[1]);
    case LC_NOT_NEGATIVE:
        return lc_not_negative(graph, args[0]);
    case LC_IS_ZERO:
        return lc_is_zero(graph, args[0]);
    case LC_NOT:
        return lc_not(graph, args[0]);
    default:
        return lc_intern(graph, draft);
    }
}

lc_expr lc_unary(lc_graph *graph, lc_op op, lc_expr a) { return lc_make(graph, op, 0, 1, &a); }
lc_expr lc_binary(lc_graph *graph, lc_op op, lc_expr a, lc_expr b) {
    return lc_make(graph, op, 0, 2, (lc_expr[]){a, b});
}
lc_expr lc_min(lc_graph *graph, lc_expr a, lc_expr b) { return lc_binary(graph, LC_MIN, a, b); }
lc_expr lc_max(lc_graph *graph, lc_expr a, lc_expr b) { return lc_binary(graph, LC_MAX, a, b); }
lc_expr lc_less(lc_graph *graph, lc_expr a, lc_expr b) { return lc_binary(graph, LC_LESS, a, b); }
lc_expr lc_at_most(lc_graph *graph, lc_expr a, lc_expr b) { return lc_binary(graph, LC_LESS_EQUAL, a, b); }
lc_expr lc_equal(lc_graph *graph, lc_expr a, lc_expr b) { return lc_binary(graph, LC_EQUAL, a, b); }
lc_expr lc_and(lc_graph *graph, lc_expr a, lc_expr b) { return lc_binary(graph, LC_AND, a, b); }
lc_expr lc_or(lc_graph *graph, lc_expr a, lc_expr b) { return lc_binary(graph, LC_OR, a, b); }

lc_expr lc_visible(lc_graph *graph, lc_expr mask) {
    return mask->type == LC_BOOL ? mask : lc_less(graph, lc_int(graph, 0), mask);
}

lc_expr lc_clamp(lc_graph *graph, lc_expr a, int64_t least, int64_t most) {
    return lc_min(graph, lc_max(graph, a, lc_int(graph, least)), lc_int(graph, most));
}

typedef struct {
    lc_replacer *replace;
    void *data;
    lc_expr *rebuilt; /* by id; an argument's id is below its user's */
} rewriting;

static bool belongs_to(const lc_graph *graph, lc_expr node) {
    for (size_t at = node->hash & (graph->slot_count - 1); graph->slots[at]; at = (at + 1) & (graph->slot_count - 1))
        if (graph->slots[at] == node)
            return true;
    return false;
}

lc_expr lc_remake(lc_graph *graph, lc_expr node, const lc_expr *args) {
    if (node->op == LC_VARIABLE && node->index < LC_PATTERN_VARIABLES)
        return lc_var(graph, node->index);
    if (node->op == LC_CONSTANT || node->op == LC_VARIABLE)
        return lc_intern(graph, *node);
    if (node->op == LC_CALL)
        return lc_call(graph, node->function, node->index, node->least, node->most, node->count, args);
    if (node->op != LC_LINEAR)
        return lc_make(graph, node->op, node->index, node->count, args);
    lc_sum sum = {.constant = node->value.integer};
    for (int i = 0; i < node->count; i++)
        lc_sum_add(graph, &sum, args[i], node->coefficients[i]);
    return lc_sum_finish(graph, &sum);
}

static lc_expr rebuild(lc_graph *graph, lc_expr node, rewriting *state) {
    if (state->rebuilt[node->id])
        return state->rebuilt[node->id];
    lc_expr result = state->replace(graph, node, state->data);
    if (!result) {
        lc_expr *args =
            memcpy(malloc((node->count + 1) * sizeof *args), (const void *)node->args, node->count * sizeof *args);
        bool changed = !belongs_to(graph, node);
        for (int i = 0; i < node->count; i++) {
            args[i] = rebuild(graph, node->args[i], state);
            changed |= args[i] != node->args[i];
        }
        result = changed ? lc_remake(graph, node, args) : node;
        free((void *)args);
    }
    state->rebuilt[node->id] = result;
    return result;
}

lc_expr lc_rewrite(lc_graph *graph, lc_expr expr, lc_replacer *replace, void *data) {
    rewriting state = {replace, data, calloc(expr->id + 1, sizeof(lc_expr))};
    lc_expr result = rebuild(graph, expr, &state);
    free((void *)state.rebuilt);
    return result;
}

typedef struct {
    int count;
    const lc_expr *from, *to;
} substitution;

static lc_expr look_up(lc_graph *graph, lc_expr node, void *data) {
    (void)graph;
    const substitution *pairs = data;
    for (int i = 0; i < pairs->count; i++)
        if (pairs->from[i] == node)
            return pairs->to[i];
    return NULL;
}

lc_expr lc_substitute(lc_graph *graph, lc_expr expr, int count, const lc_expr *from, const lc_expr *to) {
    return lc_rewrite(graph, expr, look_up, &(substitution){count, from, to});
}

lc_expr lc_replace(lc_graph *graph, lc_expr expr, lc_expr from, lc_expr to) {
    return lc_substitute(graph, expr, 1, &from, &to);
}

lc_expr lc_copy(lc_graph *fork, lc_expr expr) { return lc_substitute(fork, expr, 0, NULL, NULL); }

static void visit(lc_expr node, bool *seen, lc_expr **order) {
    if (seen[node->id])
        return;
    seen[node->id] = true;
    for (int i = 0; i < node->count; i++)
        visit(node->args[i], seen, order);
    arrput(*order, node);
}

lc_expr *lc_nodes(int count, const lc_expr *roots) {
    int64_t last_id = 0;
    for (int i = 0; i < count; i++)
        last_id = lc_most(last_id, roots[i]->id);
    bool *seen = calloc(last_id + 1, sizeof *seen);
    lc_expr *order = NULL;
    for (int i = 0; i < count; i++)
        visit(roots[i], seen, &order);
    free(seen);
    return order;
}
