/* Finding lists: those that a call gives, unions of draws, and constant tables of blocks. All become a function from a
 * row and an index to an entry, which a preparation kernel sorts. Where the keys are the rows, a table is read
 * the other way, and the others are inverted on the device. */
#include "gen/lower/host.h"

#include <stb_ds.h>
#include <stdlib.h>

enum { LONGEST_STRETCH = LACUNA_MAX_LENGTH / LC_MAX_TILE_TOKENS, MOST_ENTRIES = 1 << 16 };

static lc_expr row_variable(lc_graph *graph) { return lc_own_var(graph, LC_LIST_ROW, -INT32_MAX, INT32_MAX); }
static lc_expr index_variable(lc_graph *graph) { return lc_own_var(graph, LC_INDEX, 0, MOST_ENTRIES - 1); }

lc_expr lc_list_row(lc_graph *graph, const lc_prepared *list, lc_expr token) {
    return lc_div(graph, lc_add(graph, token, list->shift), list->query_block);
}

lc_expr lc_prepared_row(lc_graph *graph, const lc_prepared *list) {
    return list->inverse ? lc_div(graph, lc_var(graph, LC_Q), list->key_block)
                         : lc_list_row(graph, list, lc_var(graph, LC_Q));
}

/* The tokens that a list has rows for, and those that its entries stand for. */
static lc_expr lister(lc_graph *graph, const lc_prepared *list) { return lc_var(graph, list->inverse ? LC_K : LC_Q); }
static lc_expr listed(lc_graph *graph, const lc_prepared *list) { return lc_var(graph, list->inverse ? LC_Q : LC_K); }

int lc_list_tested(lc_expr atom) {
    lc_expr sum = atom->op == LC_NOT_NEGATIVE ? atom->args[0] : NULL;
    bool tests = sum && sum->op == LC_LINEAR && sum->count == 1 && sum->coefficients[0] == 1 &&
                 sum->args[0]->function == &lc_listed_has;
    return tests ? sum->args[0]->index : -1;
}

/* The atom "the row's list holds k", or NULL if the list cannot be prepared. */
static lc_expr membership(lc_lowering *lowering, lc_prepared list) {
    lc_graph *graph = lowering->graph;
    list.kind = LC_SORTED_LIST, list.of_rows = !list.inverse;
    if (list.entries < 1 || list.entries > MOST_ENTRIES || (int64_t)list.entries * list.key_block > LONGEST_STRETCH ||
        (list.inverse && (int64_t)list.entries * list.query_block > LONGEST_STRETCH))
        return NULL;
    list.head = lc_uses(list.expr, LC_HEAD)      ? lc_var(graph, LC_HEAD)
                : lc_uses(list.expr, LC_KV_HEAD) ? lc_var(graph, LC_KV_HEAD)
                                                 : lc_int(graph, 0);
    int index = lc_prepare(lowering, list);
    if (index < 0)
        return NULL;
    lc_expr args[] = {lc_prepared_row(graph, &list), lc_var(graph, LC_K), list.head};
    return lc_less(graph, lc_int(graph, 0), lc_call(graph, &lc_listed_has, index, 0, 1, 3, args));
}

/* B if the expression is k // B, and otherwise 0. Here and below, q is the lister and k the listed token. */
static int block_of(lc_graph *graph, lc_expr expr, const lc_prepared *list) {
    int64_t block = lc_most(lc_divisor(expr, LC_FLOOR_DIV), 1);
    return block <= LONGEST_STRETCH && expr == lc_div(graph, listed(graph, list), block) ? (int)block : 0;
}

/* Whether the expression is (q + shift) // query_block, with a shift that a whole sequence shares. */
static bool as_row(lc_graph *graph, lc_expr expr, lc_prepared *list) {
    lc_sum sum = lc_sum_of(graph, expr);
    int64_t block = sum.count == 1 && sum.coefficients[0] == 1 ? lc_divisor(sum.terms[0], LC_FLOOR_DIV) : 0;
    if (block > LACUNA_MAX_LENGTH || !lc_is_tame(expr) || llabs(sum.constant) > LACUNA_MAX_LENGTH)
        return false;
    list->query_block = (int)lc_most(block, 1);
    list->shift = lc_sub(graph, block ? lc_offset(graph, sum.terms[0]->args[0], sum.constant * block) : expr,
                         lister(graph, list));
    return !(list->shift->variables & ~(LC_BIT(LC_Q_LEN) | LC_BIT(LC_K_LEN))) &&
           list->shift->least >= -LACUNA_MAX_LENGTH && list->shift->most <= LACUNA_MAX_LENGTH;
}

static lc_expr given_list(lc_lowering *lowering, lc_expr atom) {
    lc_graph *graph = lowering->graph;
    lc_prepared list = {.entries = lc_graph_inputs(graph, NULL)[atom->index].entries, .inverse = lowering->transposed};
    list.key_block = block_of(graph, atom->args[2], &list);
    if (!list.key_block || !as_row(graph, atom->args[1], &list) ||
        atom->args[0]->variables & (LC_BIT(LC_Q) | LC_BIT(LC_K)))
        return NULL;
    lc_expr args[] = {atom->args[0], row_variable(graph), index_variable(graph)};
    list.expr = lc_call(graph, &lc_given_entry, atom->index, INT32_MIN, INT32_MAX, 3, args);
    list.count = lc_min(graph, lc_make(graph, LC_INPUT_COLUMNS, atom->index, 0, NULL), lc_int(graph, list.entries));
    return membership(lowering, list);
}

/* Writes a row's columns, each plus 1, unless `out` is NULL. Returns how many it has. */
static int list_columns(const lc_table *table, int column_axis, int row, lc_value *out) {
    int count = 0, width = table->extents[1];
    for (int column = 0; column < table->extents[column_axis]; column++)
        if (table->values[column_axis ? (int64_t)row * width + column : (int64_t)column * width + row].integer) {
            if (out)
                out[count].integer = column + 1;
            count++;
        }
    return count;
}

static lc_expr block_table(lc_lowering *lowering, lc_expr atom) {
    lc_graph *graph = lowering->graph;
    const lc_table table = *lc_graph_table(graph, atom->index);
    int column_axis = lc_uses(atom->args[1], LC_K), rows = table.extents[1 - column_axis];
    lc_prepared list = {0};
    list.key_block = block_of(graph, atom->args[column_axis], &list);
    if (!list.key_block || !as_row(graph, atom->args[1 - column_axis], &list))
        return NULL;
    for (int row = 0; row < rows; row++)
        list.entries = (int)lc_most(list.entries, list_columns(&table, column_axis, row, NULL));
    lc_value *values = calloc((size_t)rows * list.entries + 1, sizeof *values);
    for (int row = 0; row < rows; row++)
        list_columns(&table, column_axis, row, values + (size_t)row * list.entries);
    int index = lc_graph_add_table(graph, &(lc_table){LC_INT, 2, {rows, list.entries}, values});
    free(values);
    list.expr = lc_offset(
        graph, lc_make(graph, LC_TABLE, index, 2, (lc_expr[]){row_variable(graph), index_variable(graph)}), -1);
    list.count = lc_int(graph, list.entries);
    return membership(lowering, list);
}

/* f if the atom is k // *block == f(q), for an f that scatters neighbouring rows. Otherwise NULL. */
static lc_expr as_draw(lc_graph *graph, lc_expr atom, const lc_prepared *list, int *block) {
    if (atom->op != LC_IS_ZERO || !lc_is_tame(atom->args[0]))
        return NULL;
    lc_sum sum = lc_sum_of(graph, atom->args[0]);
    for (int i = 0; i < sum.count; i++) {
        *block = block_of(graph, sum.terms[i], list);
        if (llabs(sum.coefficients[i]) != 1 || !*block)
            continue;
        lc_expr draw = lc_sub(graph, sum.terms[i], lc_scale(graph, atom->args[0], sum.coefficients[i]));
        static const lc_op scattering[] = {LC_HASH, LC_PERMUTE, LC_TABLE, LC_INPUT, LC_MOD, LC_BIT_XOR};
        for (size_t op = 0; op < sizeof scattering / sizeof *scattering && !lc_uses(draw, listed(graph, list)->index);
             op++)
            if (lc_applies_to(draw, scattering[op], lister(graph, list)->index))
                return draw;
    }
    return NULL;
}

static bool same_operation(lc_expr a, lc_expr b) {
    bool same = a->op == b->op && a->index == b->index && a->count == b->count && a->value.integer == b->value.integer;
    for (int i = 0; same && i < a->count; i++)
        same = a->args[i]->type == b->args[i]->type && (!a->coefficients || a->coefficients[i] == b->coefficients[i]);
    return same;
}

/* The options as one plus a table of constants, or NULL if they differ by more. */
static lc_expr tabulate(lc_graph *graph, const lc_expr *options, int count) {
    lc_value *steps = calloc(count, sizeof *steps);
    int found = 0;
    for (; found < count && options[0]->type == LC_INT; found++) {
        lc_expr step = lc_sub(graph, options[found], options[0]);
        if (step->op != LC_CONSTANT)
            break;
        steps[found] = step->value;
    }
    lc_expr index = index_variable(graph), result = NULL;
    if (found == count)
        result = lc_add(
            graph, options[0],
            lc_make(graph, LC_TABLE, lc_graph_add_table(graph, &(lc_table){LC_INT, 1, {count}, steps}), 1, &index));
    free(steps);
    return result;
}

/* One expression that is options[LC_INDEX], and that states what they share once. */
static lc_expr unify(lc_graph *graph, const lc_expr *options, int count) {
    bool identical = true, alike = options[0]->count > 0 && options[0]->size < 1000;
    for (int i = 1; i < count; i++) {
        identical &= options[i] == options[0];
        alike &= same_operation(options[i], options[0]);
    }
    lc_expr result = identical ? options[0] : tabulate(graph, options, count);
    if (result)
        return result;
    if (!alike) {
        lc_expr index = index_variable(graph), later = lc_offset(graph, index, -(count / 2));
        lc_expr first_half = unify(graph, options, count / 2);
        lc_expr second_half = lc_replace(graph, unify(graph, options + count / 2, count - count / 2), index, later);
        return lc_if(graph, lc_less(graph, later, lc_int(graph, 0)), first_half, second_half);
    }
    lc_expr *args = malloc((options[0]->count + count) * sizeof *args), *column = args + options[0]->count;
    for (int arg = 0; arg < options[0]->count; arg++) {
        for (int i = 0; i < count; i++)
            column[i] = options[i]->args[arg];
        args[arg] = unify(graph, column, count);
    }
    result = lc_remake(graph, options[0], args);
    free((void *)args);
    return result;
}

/* The most tokens that are sure to share their draws. */
static int64_t shared_rows(lc_expr draws, lc_expr q) {
    int64_t block = lc_constant_block(draws, q->index);
    return block < 1 || block > LACUNA_MAX_LENGTH ? 1 : block;
}

/* Adds the branches of a union to *kept, with its draws as one list. */
static void gather_draws(lc_lowering *lowering, const lc_expr *branches, int count, lc_expr **kept) {
    lc_graph *graph = lowering->graph;
    lc_prepared list = {.shift = lc_int(graph, 0), .inverse = lowering->transposed};
    lc_expr *draws = NULL, *atoms = NULL, q = lister(graph, &list), atom = NULL;
    for (int i = 0; i < count; i++) {
        int block;
        lc_expr draw = as_draw(graph, branches[i], &list, &block);
        if (draw && (!draws || block == list.key_block)) {
            list.key_block = block;
            arrput(draws, draw);
            arrput(atoms, branches[i]);
        } else {
            arrput(*kept, branches[i]);
        }
    }
    if (draws) {
        lc_expr all = unify(graph, draws, list.entries = arrlen(draws));
        list.query_block = (int)shared_rows(all, q);
        list.expr = lc_replace(graph, all, q, lc_scale(graph, row_variable(graph), list.query_block));
        list.count = lc_int(graph, list.entries);
        atom = membership(lowering, list);
    }
    for (int i = 0; i < arrlen(atoms); i++)
        arrput(*kept, atom ? atom : atoms[i]);
    arrfree(draws);
    arrfree(atoms);
}

static lc_expr find_list(lc_graph *graph, lc_expr node, void *data) {
    lc_lowering *lowering = data;
    if (node->op == LC_OR) {
        lc_expr *kept = NULL;
        gather_draws(lowering, node->args, node->count, &kept);
        for (int i = 0; i < arrlen(kept); i++)
            kept[i] = lc_rewrite(graph, kept[i], find_list, data);
        lc_expr result = lc_make(graph, LC_OR, 0, arrlen(kept), kept);
        arrfree(kept);
        return result;
    }
    lc_expr listed = node->op == LC_LIST_HAS                    ? given_list(lowering, node)
                     : node->op == LC_TABLE && node->count == 2 ? block_table(lowering, node)
                                                                : NULL;
    return listed ? listed : node->op == LC_AND ? NULL : node;
}

lc_expr lc_find_lists(lc_lowering *lowering, lc_expr condition) {
    return lc_rewrite(lowering->graph, condition, find_list, lowering);
}
