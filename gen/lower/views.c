/* The arithmetic of views: from positions to tokens and back, and from query tiles to rows. */
#include "gen/lower/host.h"

#include <string.h>

lc_view lc_token_order(lc_graph *graph) {
    return (lc_view){1, 1, .axis = {{LC_PERIODIC, .stride = 1, .period = 1, .width = 1, .offset = lc_int(graph, 0)}}};
}

bool lc_same_view(const lc_view *a, const lc_view *b) {
    _Static_assert(sizeof(lc_axis) == 2 * sizeof(int) + 5 * sizeof(int64_t) + 5 * sizeof(lc_expr), "it has no padding");
    return a->axes == b->axes && a->residues == b->residues && memcmp(a->axis, b->axis, a->axes * sizeof(lc_axis)) == 0;
}

bool lc_is_token_order(const lc_view *view) {
    return view->axes == 1 && view->axis[0].kind == LC_PERIODIC && view->axis[0].period == 1;
}

lc_digit lc_axis_digit(const lc_axis *axis, lc_expr variable) { return (lc_digit){variable, axis->stride, axis->top}; }

lc_expr lc_context_var(lc_graph *graph, int variable) {
    lc_expr token = lc_var(graph, variable == LC_COLUMN_BEGIN || variable == LC_COLUMN_END ? LC_K : LC_Q);
    return lc_own_var(graph, variable, token->least, token->most + 1);
}

lc_range lc_axis_extent(lc_graph *graph, const lc_axis *axis, bool of_rows) {
    lc_range extent = {lc_int(graph, 0), lc_int(graph, axis->top / axis->stride), lc_bool(graph, true), true};
    if (!axis->top) {
        int begin = of_rows ? LC_ROW_BEGIN : LC_COLUMN_BEGIN;
        extent.low = lc_div(graph, lc_context_var(graph, begin), axis->stride);
        extent.high = lc_div(graph, lc_offset(graph, lc_context_var(graph, begin + 1), axis->stride - 1), axis->stride);
    }
    return extent;
}

/* The rows of a list that a query tile spans are walked one after another, each in a stretch of this many positions.
 * Those of an inverse list differ in length, and lie end to end. */
static int64_t stretch_of(const lc_prepared *list) { return (int64_t)list->entries * list->key_block; }

static lc_expr first_list_row(lc_graph *graph, const lc_prepared *list) {
    return lc_list_row(graph, list, lc_context_var(graph, LC_FIRST_ROW));
}

lc_expr lc_rank(const lc_lowering *lowering, const lc_axis *axis, lc_expr value) {
    lc_graph *graph = lowering->graph;
    if (axis->kind == LC_COMPACTED)
        return lc_call(graph, &lc_compacted_rank, axis->prepared, 0, LACUNA_MAX_LENGTH, 1, &value);
    if (axis->kind == LC_LISTED) {
        const lc_prepared *list = &lowering->prepared[axis->prepared];
        lc_expr row = lc_prepared_row(graph, list);
        if (list->inverse)
            return lc_call(graph, &lc_listed_rank, axis->prepared, 0, LACUNA_MAX_LENGTH, 3,
                           (lc_expr[]){row, value, list->head});
        lc_expr ahead = lc_clamp(graph, lc_sub(graph, row, first_list_row(graph, list)), 0, LC_MAX_TILE_TOKENS - 1);
        lc_expr args[] = {row, lc_max(graph, value, lc_int(graph, 0)), list->head};
        return lc_add(graph, lc_scale(graph, ahead, stretch_of(list)),
                      lc_call(graph, &lc_listed_rank, axis->prepared, 0, stretch_of(list), 3, args));
    }
    lc_expr past = lc_sub(graph, value, axis->offset);
    if (axis->width == 1)
        return lc_div(graph, lc_offset(graph, past, axis->period - 1), axis->period);
    return lc_add(graph, lc_scale(graph, lc_div(graph, past, axis->period), axis->width),
                  lc_min(graph, lc_mod(graph, past, axis->period), lc_int(graph, axis->width)));
}

lc_expr lc_value_at(const lc_lowering *lowering, const lc_axis *axis, lc_expr position) {
    lc_graph *graph = lowering->graph;
    if (axis->kind == LC_COMPACTED) {
        int64_t least = lc_var(graph, lowering->prepared[axis->prepared].of_rows ? LC_Q : LC_K)->least;
        return lc_call(graph, &lc_compacted_token, axis->prepared, least, LACUNA_MAX_LENGTH, 1, &position);
    }
    if (axis->kind == LC_LISTED) {
        const lc_prepared *list = &lowering->prepared[axis->prepared];
        if (list->inverse)
            return lc_call(graph, &lc_listed_token, axis->prepared, -LACUNA_MAX_LENGTH, LACUNA_MAX_LENGTH, 3,
                           (lc_expr[]){lc_int(graph, 0), position, list->head});
        lc_expr args[] = {lc_add(graph, first_list_row(graph, list), lc_div(graph, position, stretch_of(list))),
                          lc_mod(graph, position, stretch_of(list)), list->head};
        return lc_call(graph, &lc_listed_token, axis->prepared, 0, LACUNA_MAX_LENGTH, 3, args);
    }
    return lc_add(graph,
                  lc_add(graph, axis->offset, lc_scale(graph, lc_div(graph, position, axis->width), axis->period)),
                  lc_mod(graph, position, axis->width));
}

/* The most positions that an axis of rows has for any residue or head. */
static lc_expr count_rows(const lc_lowering *lowering, const lc_axis *axis, lc_range extent) {
    lc_graph *graph = lowering->graph;
    if (axis->kind == LC_COMPACTED)
        return lc_rank(lowering, axis, extent.high);
    lc_expr count = axis->kind == LC_STRETCHES ? lc_sub(graph, lc_sub(graph, axis->high, axis->low),
                                                        lc_sub(graph, axis->gap_high, axis->gap_low))
                                               : lc_sub(graph, extent.high, extent.low);
    count = lc_clamp(graph, count, 0, LACUNA_MAX_LENGTH);
    if (axis->kind == LC_STRETCHES)
        return count;
    lc_expr periods = lc_div(graph, lc_offset(graph, count, axis->period - 1), axis->period);
    return axis->width == 1 ? periods : lc_min(graph, lc_scale(graph, periods, axis->width), count);
}

/* The value of an axis's digit that many positions after the first row present. */
static lc_expr row_at(const lc_lowering *lowering, const lc_axis *axis, lc_range extent, lc_expr steps) {
    lc_graph *graph = lowering->graph;
    if (axis->kind == LC_COMPACTED)
        return lc_value_at(lowering, axis, steps);
    if (axis->kind == LC_PERIODIC)
        return lc_value_at(lowering, axis, lc_add(graph, lc_rank(lowering, axis, extent.low), steps));
    lc_expr token = lc_add(graph, axis->low, steps), gap = lc_sub(graph, axis->gap_high, axis->gap_low);
    return lc_add(graph, token, lc_if(graph, lc_less(graph, token, axis->gap_low), lc_int(graph, 0), gap));
}

void lc_lay_query_tiles(lc_pass *pass) {
    lc_graph *graph = pass->lowering->graph;
    lc_expr tile = lc_own_var(graph, LC_TILE, 0, LACUNA_MAX_LENGTH),
            index = lc_own_var(graph, LC_INDEX, 0, LC_MAX_TILE_TOKENS - 1);
    lc_expr token = lc_int(graph, 0), exists = lc_bool(graph, true), none = lc_int(graph, LACUNA_MAX_LENGTH);
    pass->tiles = lc_int(graph, 1);
    for (int a = 0; a < pass->view.axes; a++) {
        const lc_axis *axis = &pass->view.axis[a];
        lc_range extent = lc_axis_extent(graph, axis, true);
        lc_expr box = lc_own_var(graph, LC_QUERY_BOX + a, 1, LC_MAX_TILE_TOKENS);
        lc_expr tiles =
            lc_binary(graph, LC_FLOOR_DIV,
                      lc_offset(graph, lc_add(graph, count_rows(pass->lowering, axis, extent), box), -1), box);
        bool outermost = a + 1 == pass->view.axes;
        lc_expr steps =
            lc_add(graph, lc_binary(graph, LC_MUL, outermost ? tile : lc_binary(graph, LC_MOD, tile, tiles), box),
                   outermost ? index : lc_binary(graph, LC_MOD, index, box));
        lc_expr value = row_at(pass->lowering, axis, extent, lc_min(graph, steps, none));
        token = lc_add(graph, token, lc_scale(graph, value, axis->stride));
        if (axis->kind == LC_STRETCHES || axis->top)
            exists = lc_and(graph, exists, lc_less(graph, value, axis->top ? extent.high : axis->high));
        pass->tiles = lc_binary(graph, LC_MUL, pass->tiles, tiles);
        tile = lc_binary(graph, LC_FLOOR_DIV, tile, tiles), index = lc_binary(graph, LC_FLOOR_DIV, index, box);
    }
    pass->token = lc_if(graph, exists, lc_min(graph, token, none), none);
}
