/* Reading tables and inputs at symbolic keys, and writing the tables that a traced function makes.
 *
 * A symbolic key turns a table into a grid of its elements, and each further key adds a dimension. The grid's numbers
 * and booleans become constant tables of the graph. */
#include <string.h>

#include "gen/lua/tracer.h"

enum { MOST_CELLS = 1 << 22, FEW_KEYS = 64, MOST_COMPARED_KEYS = 1024 };

typedef struct lc_table_grid {
    int dimensions, count, extents[LC_TABLE_DIMENSIONS];
    lc_expr indexes[LC_TABLE_DIMENSIONS]; /* from 0; a guard elsewhere keeps them inside the extents */
    lc_traced *cells;                     /* LC_NEVER where a guard elsewhere rules a cell out */
} lc_table_grid;

/* The first three are the lc_types. */
typedef enum { CLASS_TABLE = LC_FLOAT + 1, CLASS_OTHER, CLASS_NIL, CLASS_NONE } cell_class;

static cell_class class_of(lc_traced cell) {
    if (cell.kind == LC_TRACED_CONSTANT)
        return (cell_class)cell.type;
    if (cell.kind == LC_TRACED_NIL || cell.kind == LC_TRACED_NEVER)
        return cell.kind == LC_TRACED_NIL ? CLASS_NIL : CLASS_NONE;
    return cell.kind == LC_TRACED_OBJECT && cell.object->lua_type == LUA_TTABLE ? CLASS_TABLE : CLASS_OTHER;
}

/* The value of the grid's cell if it is of that class; or, for `membership`, whether it is. */
static lc_traced look_up(lc_tracer *t, const lc_table_grid *grid, cell_class class, bool membership) {
    lc_value *values = lua_newuserdatauv(t->lua, (size_t)grid->count * sizeof *values, 0);
    const lc_traced *first = NULL;
    bool varies = membership;
    for (int i = 0; i < grid->count; i++) {
        bool belongs = class_of(grid->cells[i]) == class;
        values[i] = belongs && !membership ? grid->cells[i].constant : (lc_value){belongs};
        first = first || !belongs ? first : &grid->cells[i];
        varies |= belongs && !lc_same_value(*first, grid->cells[i]);
    }
    lc_traced result = first ? *first : LC_NEVER;
    if (varies) {
        lc_table table = {membership ? LC_BOOL : (lc_type) class, grid->dimensions, .values = values};
        memcpy(table.extents, grid->extents, sizeof table.extents);
        int index = lc_graph_add_table(t->graph, &table);
        lc_trace_spend(t, 0);
        result = lc_traced_expr(lc_make(t->graph, LC_TABLE, index, grid->dimensions, grid->indexes));
    }
    lua_pop(t->lua, 1);
    return result;
}

static void require_few(lc_tracer *t, int count) {
    if (count > MOST_COMPARED_KEYS)
        lc_trace_refuse(
            t,
            "the table is too large to index by position: it may have %d cells of numbers or booleans from its "
            "first key to its last, or %d elements of any kind",
            MOST_CELLS, MOST_COMPARED_KEYS);
}

/* The cell, if it is of that class, found by comparing the indexes with each such cell's. */
static lc_traced compare_each(lc_tracer *t, const lc_table_grid *grid, cell_class class) {
    lc_traced result = LC_NEVER;
    for (int i = grid->count - 1, compared = 0; i >= 0; i--) {
        if (class_of(grid->cells[i]) != class)
            continue;
        require_few(t, ++compared);
        lc_expr here = lc_bool(t->graph, true);
        for (int d = grid->dimensions - 1, rest = i; d >= 0; rest /= grid->extents[d--]) {
            lc_expr equal = lc_binary(t->graph, LC_EQUAL, grid->indexes[d], lc_int(t->graph, rest % grid->extents[d]));
            here = lc_binary(t->graph, LC_AND, here, equal);
        }
        result = lc_choose_value(t, here, grid->cells[i], result);
    }
    return result;
}

lc_traced lc_expand_grid(lc_tracer *t, lc_traced grid) { return compare_each(t, grid.grid, CLASS_TABLE); }

/* The value of the grid's cell, as a choice among the classes that its cells have. */
static lc_traced settle(lc_tracer *t, const lc_table_grid *grid) {
    bool present[CLASS_NONE + 1] = {0};
    for (int i = 0; i < grid->count; i++)
        present[class_of(grid->cells[i])] = true;
    lc_traced result = present[CLASS_NIL] ? LC_NIL : LC_NEVER;
    for (cell_class class = 0; class < CLASS_NIL; class ++) {
        if (!present[class])
            continue;
        lc_traced value = class == CLASS_TABLE   ? (lc_traced){LC_TRACED_GRID, .grid = grid}
                          : class == CLASS_OTHER ? compare_each(t, grid, class)
                                                 : look_up(t, grid, class, false);
        result = result.kind == LC_TRACED_NEVER
                     ? value
                     : lc_choose_value(t, lc_expr_of(t, look_up(t, grid, class, true)), value, result);
    }
    return result;
}

/* A grid of the same shape, with `width` cells for each of the old one's. */
static lc_table_grid *widen(lc_tracer *t, const lc_table_grid *grid, int width) {
    lc_table_grid *wider = lc_trace_allocate(t, sizeof *wider);
    *wider = *grid;
    wider->count *= width;
    wider->cells = lc_new_list(t, wider->count).at;
    return wider;
}

static lc_traced map_tables(lc_tracer *t, const lc_table_grid *grid, lc_case_function *operation, lc_traced argument) {
    lc_table_grid *mapped = widen(t, grid, 1);
    for (int i = 0; i < grid->count; i++)
        mapped->cells[i] =
            class_of(grid->cells[i]) == CLASS_TABLE ? operation(t, 0, grid->cells[i], argument) : LC_NEVER;
    return settle(t, mapped);
}

typedef struct {
    int64_t least, most;
    int count;
} key_range;

static bool can_equal_key(lua_State *lua, int index, lc_expr key) {
    return lua_isinteger(lua, index) && lua_tointeger(lua, index) >= key->least &&
           lua_tointeger(lua, index) <= key->most;
}

/* The integer keys of the grid's tables that `key` can equal. */
static key_range survey_keys(lc_tracer *t, const lc_table_grid *grid, lc_expr key) {
    key_range range = {INT64_MAX, INT64_MIN};
    for (int i = 0; i < grid->count; i++) {
        if (class_of(grid->cells[i]) != CLASS_TABLE)
            continue;
        lc_push_traced(t, grid->cells[i]);
        for (lua_pushnil(t->lua); lua_next(t->lua, -2); lua_pop(t->lua, 1)) {
            t->work++;
            if (!can_equal_key(t->lua, -2, key))
                continue;
            int64_t found = lua_tointeger(t->lua, -2);
            range = (key_range){found < range.least ? found : range.least, found > range.most ? found : range.most,
                                range.count + 1};
        }
        lua_pop(t->lua, 1);
        lc_trace_spend(t, 1);
    }
    return range;
}

/* A set such as { [0] = true, [300] = true } is a few comparisons, not a table. */
static lc_traced index_scattered(lc_tracer *t, lc_traced table, lc_expr key) {
    lua_State *lua = t->lua;
    lc_traced result = LC_NIL;
    lc_push_traced(t, table);
    lc_push_sorted_keys(lua, -1);
    for (lua_Integer i = (lua_Integer)lua_rawlen(lua, -1); i > 0; i--, lua_pop(lua, 1)) {
        lua_rawgeti(lua, -1, i);
        if (!can_equal_key(lua, -1, key))
            continue;
        lc_expr equal = lc_binary(t->graph, LC_EQUAL, key, lc_int(t->graph, lua_tointeger(lua, -1)));
        lua_rawgeti(lua, -3, lua_tointeger(lua, -1));
        result = lc_choose_value(t, equal, lc_pop_traced(t), result);
    }
    lua_pop(lua, 2);
    return result;
}

static lc_traced index_by_symbol(lc_tracer *t, lc_traced table, lc_expr key) {
    const lc_table_grid *grid =
        table.kind == LC_TRACED_GRID ? table.grid : &(lc_table_grid){.count = 1, .cells = &table};
    key_range keys = survey_keys(t, grid, key);
    if (keys.count == 0)
        return LC_NIL;
    double span = (double)((uint64_t)keys.most - (uint64_t)keys.least) + 1;
    bool too_large = span * grid->count > MOST_CELLS || grid->dimensions == LC_TABLE_DIMENSIONS;
    if (too_large && grid->dimensions > 0)
        return lc_for_each_case(t, lc_trace_index, 0, lc_expand_grid(t, table), lc_traced_expr(key));
    if (too_large || (grid->dimensions == 0 && keys.count <= FEW_KEYS && span > 4 * keys.count)) {
        require_few(t, keys.count);
        return index_scattered(t, table, key);
    }

    int width = (int)span;
    lc_table_grid *wider = widen(t, grid, width);
    lc_expr least = lc_int(t->graph, keys.least), most = lc_int(t->graph, keys.most);
    wider->extents[wider->dimensions] = width;
    wider->indexes[wider->dimensions++] = lc_binary(t->graph, LC_SUB, key, least);
    for (int i = 0; i < wider->count; i++) {
        lc_traced row = grid->cells[i / width];
        wider->cells[i] =
            class_of(row) == CLASS_TABLE ? lc_trace_index(t, 0, row, lc_traced_int(keys.least + i % width)) : LC_NEVER;
    }
    lc_expr inside = lc_binary(t->graph, LC_AND, lc_binary(t->graph, LC_LESS_EQUAL, least, key),
                               lc_binary(t->graph, LC_LESS_EQUAL, key, most));
    return lc_choose_value(t, inside, settle(t, wider), LC_NIL);
}

static int get_with_metamethods(lua_State *lua) {
    lua_gettable(lua, 1);
    return 1;
}

/* The only metamethods are the sandbox's, whose errors, such as a misspelt name, hold on any path. */
static lc_traced index_by_constant(lc_tracer *t, lc_traced container, lc_traced key) {
    lua_State *lua = t->lua;
    lc_push_traced(t, container);
    lc_push_traced(t, key);
    if (lua_getmetatable(lua, -2)) {
        lua_pop(lua, 1);
        lua_pushcfunction(lua, get_with_metamethods);
        lua_insert(lua, -3);
        if (lua_pcall(lua, 2, 1, 0) != LUA_OK)
            lc_trace_refuse(t, "%s", lua_tostring(lua, -1));
    } else {
        lua_rawget(lua, -2);
        lua_remove(lua, -2);
    }
    return lc_pop_traced(t);
}

static lc_traced read_element(lc_tracer *t, int input, lc_traced row, lc_traced column) {
    return lc_traced_expr(
        lc_make(t->graph, LC_INPUT, input, 2, (lc_expr[]){lc_expr_of(t, row), lc_expr_of(t, column)}));
}

lc_traced lc_read_input(lc_tracer *t, int input, lc_traced row, lc_traced column) {
    return lc_for_each_case(t, read_element, input, lc_for_each_case(t, lc_to_integer, 0, row, LC_NIL),
                            lc_for_each_case(t, lc_to_integer, 0, column, LC_NIL));
}

static const lc_input_handle *handle_of(lc_tracer *t, lc_traced input) {
    lc_push_traced(t, input);
    const lc_input_handle *handle = lc_to_input(t->lua, -1);
    lua_pop(t->lua, 1);
    return handle;
}

static lc_traced index_input(lc_tracer *t, lc_traced input, lc_traced key) {
    static const lc_op segment_ops[] = {LC_SEGMENT, LC_SEGMENT_START, LC_SEGMENT_END};
    const lc_input_handle *handle = handle_of(t, input);
    lacuna_input_kind kind = lc_script_of(t->lua)->inputs[handle->index].kind;
    if (kind == LACUNA_INPUT_SCALAR && lc_same_value(key, lc_traced_string(t, "value", strlen("value"))))
        return lc_read_input(t, handle->index, lc_traced_int(0), lc_traced_int(0));
    if (lc_lua_type(key) == LUA_TSTRING || kind == LACUNA_INPUT_SCALAR || kind == LACUNA_INPUT_LIST ||
        kind == LACUNA_INPUT_MASK)
        return index_by_constant(t, input, key);
    if (kind != LACUNA_INPUT_SEGMENTS)
        return lc_read_input(t, handle->index, lc_traced_int(0), key);
    key = lc_to_integer(t, 0, key, LC_NIL);
    if (key.kind == LC_TRACED_NEVER)
        return key;
    return lc_traced_expr(
        lc_make(t->graph, segment_ops[handle->part], handle->index, 1, (lc_expr[]){lc_expr_of(t, key)}));
}

lc_traced lc_trace_index(lc_tracer *t, int unused, lc_traced container, lc_traced key) {
    int type = lc_lua_type(container);
    if (type == LUA_TUSERDATA)
        return index_input(t, container, key);
    if (type != LUA_TTABLE && type != LUA_TSTRING)
        return lc_type_fault(t, "index", container);
    if (key.kind == LC_TRACED_GRID)
        return lc_for_each_case(t, lc_trace_index, unused, container, lc_expand_grid(t, key));
    if (key.kind != LC_TRACED_SYMBOL || type == LUA_TSTRING)
        return container.kind == LC_TRACED_GRID ? map_tables(t, container.grid, lc_trace_index, key)
                                                : index_by_constant(t, container, key);
    if (key.type == LC_BOOL)
        return lc_choose_value(t, key.expr, lc_trace_index(t, 0, container, lc_traced_bool(true)),
                               lc_trace_index(t, 0, container, lc_traced_bool(false)));
    if (key.type == LC_INT)
        return index_by_symbol(t, container, key.expr);
    lc_traced whole = lc_traced_expr(lc_round_real(t, key.expr, false));
    return lc_choose_value(t, lc_compare_values(t, LUA_OPEQ, whole, key), lc_trace_index(t, 0, container, whole),
                           LC_NIL);
}

lc_traced lc_trace_length(lc_tracer *t, int unused, lc_traced value, lc_traced none) {
    (void)unused;
    int type = lc_lua_type(value);
    if (value.kind == LC_TRACED_GRID)
        return map_tables(t, value.grid, lc_trace_length, none);
    if (type == LUA_TUSERDATA) {
        int input = handle_of(t, value)->index;
        lc_expr fence_posts = lc_int(t->graph, lc_script_of(t->lua)->inputs[input].kind == LACUNA_INPUT_SEGMENTS);
        return lc_traced_expr(
            lc_binary(t->graph, LC_SUB, lc_make(t->graph, LC_INPUT_COLUMNS, input, 0, NULL), fence_posts));
    }
    if (type != LUA_TTABLE && type != LUA_TSTRING)
        return lc_type_fault(t, "get the length of", value);
    if (value.object->ragged)
        lc_trace_refuse(t,
                        "the length of this table depends on the position; keep a count in a local variable instead");
    lc_push_traced(t, value);
    lc_traced length = lc_traced_int((int64_t)lua_rawlen(t->lua, -1));
    lua_pop(t->lua, 1);
    return length;
}

lc_traced lc_new_table(lc_tracer *t) {
    lc_trace_spend(t, 16);
    lua_newtable(t->lua);
    lc_traced table = lc_pop_traced(t);
    table.object->birth = lc_path_condition(t);
    return table;
}

void lc_trace_store(lc_tracer *t, lc_traced table, lc_traced key, lc_traced value) {
    if (table.kind != LC_TRACED_OBJECT || !table.object->birth)
        lc_trace_refuse(t,
                        "the function writes to a table that it did not just make. It must give the same answer every "
                        "time: fill the table at the top of the script, or use a local variable");
    bool is_nan = key.kind == LC_TRACED_CONSTANT && key.type == LC_FLOAT && key.constant.real != key.constant.real;
    if (!lc_is_concrete(key) || key.kind == LC_TRACED_NIL || is_nan)
        lc_trace_refuse(
            t, "a table can be written only at a constant key; compare with the key instead, as in k == first");
    lc_expr path = lc_path_condition(t);
    if (path != table.object->birth)
        value = lc_choose_value(t, path, value, index_by_constant(t, table, key));
    for (int i = 0; value.kind == LC_TRACED_CHOICE && i < value.choice->count; i++)
        table.object->ragged |= value.choice->at[i].value.kind == LC_TRACED_NIL;
    lc_push_traced(t, table);
    lc_push_traced(t, key);
    lc_push_traced(t, value);
    lua_rawset(t->lua, -3);
    lua_pop(t->lua, 1);
}
