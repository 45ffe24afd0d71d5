/* The sandbox's C functions on traced values. With constant arguments, the real function answers. */
#include <math.h>
#include <stb_ds.h>
#include <string.h>

#include "common/error.h"
#include "gen/lua/tracer.h"

typedef lc_traced builtin(lc_tracer *t, int code, lc_traced_list arguments);

static lc_traced argument(lc_traced_list arguments, int index) {
    return index < arguments.count ? arguments.at[index] : LC_NIL;
}

static lc_traced_list one_result(lc_tracer *t, lc_traced value) {
    lc_traced_list results = lc_new_list(t, 1);
    results.at[0] = value;
    results.count = value.kind == LC_TRACED_NEVER ? -1 : 1;
    return results;
}

/* A number that a float is never below, as far as a glance at its outer operations shows. */
static double least_of(lc_expr real, int depth) {
    if (real->op == LC_CONSTANT || real->op == LC_TO_FLOAT)
        return real->op == LC_CONSTANT ? real->value.real : (double)real->args[0]->least;
    if (real->op == LC_ABS || (real->op == LC_MUL && real->args[0] == real->args[1]))
        return 0;
    if (depth == 0 || real->count != 2 || real->args[0]->type != LC_FLOAT)
        return -INFINITY;
    double a = least_of(real->args[0], depth - 1), b = least_of(real->args[1], depth - 1);
    if (real->op == LC_ADD || real->op == LC_MAX)
        return real->op == LC_ADD ? a + b : fmax(a, b);
    if (real->op == LC_DIVIDE && real->args[1]->op == LC_CONSTANT && b > 0)
        return a / b;
    return real->op == LC_MUL && a >= 0 && b >= 0 ? a * b : -INFINITY;
}

/* Whether a root, a power or a logarithm in it may be taken outside its domain. */
static bool may_be_undefined(lc_expr real) {
    lc_expr *nodes = lc_nodes(1, &real);
    bool found = false;
    for (int i = 0; i < arrlen(nodes) && !found; i++) {
        lc_op op = nodes[i]->op;
        if (op == LC_SQRT || op == LC_POWER)
            found = !(least_of(nodes[i]->args[0], 4) >= 0);
        else if (op == LC_LOG || op == LC_LOG_TO_BASE)
            found = !(least_of(nodes[i]->args[0], 4) > 0);
    }
    arrfree(nodes);
    return found;
}

/* math.floor and math.ceil give back a float that no integer holds as it is. Allowing for that hides bounds such as
 * k <= math.floor(q / n), so a quotient or a huge number is at first taken to be whole. */
static lc_traced rounded(lc_tracer *t, lc_traced x, bool upward) {
    lc_expr real = lc_expr_of(t, x);
    lc_traced whole = lc_traced_expr(lc_round_real(t, real, upward));
    if (!lc_script_of(t->lua)->rounds_any_float && !may_be_undefined(real))
        return whole;
    return lc_choose_value(t, lc_less(t->graph, lc_unary(t->graph, LC_ABS, real), lc_float(t->graph, 0x1p63)), whole,
                           x);
}

enum { CEILING = -1, TANGENT = -2 }; /* besides the lc_ops */

static lc_traced number_function(lc_tracer *t, int op, lc_traced x, lc_traced none) {
    (void)none;
    lc_graph *graph = t->graph;
    if (!lc_is_number(x))
        return lc_type_fault(t, "pass to a math function", x);
    if (op == LC_ABS)
        return lc_traced_expr(lc_unary(graph, LC_ABS, lc_expr_of(t, x)));
    if (op == LC_FLOOR || op == CEILING)
        return x.type == LC_INT ? x : rounded(t, x, op == CEILING);
    lc_expr real = lc_real_of(t, x);
    if (op == TANGENT)
        return lc_traced_expr(
            lc_binary(graph, LC_DIVIDE, lc_unary(graph, LC_SIN, real), lc_unary(graph, LC_COS, real)));
    return lc_traced_expr(lc_unary(graph, op, real));
}

static lc_traced logarithm(lc_tracer *t, int op, lc_traced x, lc_traced base) {
    if (!lc_is_number(x) || base.kind == LC_TRACED_NIL)
        return number_function(t, op, x, base);
    if (!lc_is_number(base))
        return number_function(t, op, base, x);
    lc_expr real = lc_real_of(t, x);
    return lc_traced_expr(lc_binary(t->graph, LC_LOG_TO_BASE, real, lc_real_of(t, base)));
}

static lc_traced of_one_number(lc_tracer *t, int op, lc_traced_list arguments) {
    if (op == LC_LOG)
        return lc_for_each_case(t, logarithm, op, argument(arguments, 0), argument(arguments, 1));
    return lc_for_each_case(t, number_function, op, argument(arguments, 0), LC_NIL);
}

/* Of an integer and a float, the winner keeps its type. */
static lc_traced extreme_of_two(lc_tracer *t, int op, lc_traced a, lc_traced b) {
    if (!lc_is_number(a) || !lc_is_number(b))
        return lc_type_fault(t, "pass to a math function", lc_is_number(a) ? b : a);
    if (a.type == b.type)
        return lc_traced_expr(lc_binary(t->graph, op, lc_expr_of(t, a), lc_expr_of(t, b)));
    return lc_choose_value(
        t, op == LC_MIN ? lc_compare_values(t, LUA_OPLT, b, a) : lc_compare_values(t, LUA_OPLT, a, b), b, a);
}

static lc_traced extreme(lc_tracer *t, int op, lc_traced_list arguments) {
    lc_traced result = arguments.at[0];
    for (int i = 1; i < arguments.count; i++)
        result = lc_for_each_case(t, extreme_of_two, op, result, arguments.at[i]);
    return result;
}

/* The remainder takes the sign of the dividend. */
static lc_traced truncated_remainder(lc_tracer *t, int unused, lc_traced_list arguments) {
    lc_traced a = argument(arguments, 0), b = argument(arguments, 1);
    lc_traced size =
        lc_for_each_case(t, lc_arithmetic, LUA_OPMOD, lc_for_each_case(t, number_function, LC_ABS, a, LC_NIL),
                         lc_for_each_case(t, number_function, LC_ABS, b, LC_NIL));
    (void)unused;
    if (size.kind == LC_TRACED_NEVER)
        return size;
    return lc_choose_value(t, lc_compare_values(t, LUA_OPLT, a, lc_traced_int(0)),
                           lc_for_each_case(t, lc_arithmetic, LUA_OPUNM, size, LC_NIL), size);
}

enum { TYPE, NUMBER_TYPE, WHOLE_NUMBER };

static lc_traced inspect_one(lc_tracer *t, int question, lc_traced x, lc_traced none) {
    (void)none;
    if (question != TYPE && !lc_is_number(x))
        return LC_NIL;
    if (question == WHOLE_NUMBER) {
        lc_traced whole = x.type == LC_INT ? x : lc_traced_expr(lc_round_real(t, lc_expr_of(t, x), false));
        return lc_choose_value(t, lc_compare_values(t, LUA_OPEQ, whole, x), whole, LC_NIL);
    }
    const char *name = question == TYPE ? lua_typename(t->lua, lc_lua_type(x)) : x.type == LC_INT ? "integer" : "float";
    return lc_traced_string(t, name, strlen(name));
}

static lc_traced inspect(lc_tracer *t, int question, lc_traced_list arguments) {
    return lc_for_each_case(t, inspect_one, question, argument(arguments, 0), LC_NIL);
}

/* Converts the first `count` arguments, and any others, to integers. Returns NULL if that always fails. */
static lc_expr *integer_arguments(lc_tracer *t, lc_traced_list arguments, int count) {
    count = arguments.count > count ? arguments.count : count;
    lc_expr *integers = lc_trace_allocate(t, (size_t)count * sizeof *integers);
    for (int i = 0; i < count; i++) {
        lc_traced integer = lc_for_each_case(t, lc_to_integer, 0, argument(arguments, i), LC_NIL);
        if (integer.kind == LC_TRACED_NEVER)
            return NULL;
        integers[i] = lc_expr_of(t, integer);
    }
    return integers;
}

/* random.hash(seed, ...), random.draw(count, seed, ...) and random.distinct(index, count, seed, ...). */
static lc_traced draw(lc_tracer *t, int seed_index, lc_traced_list arguments) {
    lc_graph *graph = t->graph;
    lc_expr *integers = integer_arguments(t, arguments, seed_index + 1), hash = lc_int(graph, 0);
    if (!integers)
        return LC_NEVER;
    for (int i = seed_index; i < arguments.count; i++)
        hash = lc_binary(graph, LC_HASH, hash, integers[i]);
    if (seed_index == 1)
        hash = lc_binary(graph, LC_MOD, hash, lc_binary(graph, LC_MAX, integers[0], lc_int(graph, 1)));
    if (seed_index == 2)
        hash = lc_make(graph, LC_PERMUTE, 0, 3, (lc_expr[]){integers[0], integers[1], hash});
    return lc_traced_expr(hash);
}

static lc_traced input_method(lc_tracer *t, int kind, lc_traced_list arguments) {
    lc_graph *graph = t->graph;
    lc_push_traced(t, argument(arguments, 0));
    const lc_input_handle *handle = lc_to_input(t->lua, -1);
    lua_pop(t->lua, 1);
    const lacuna_input_declaration *input = handle ? &lc_script_of(t->lua)->inputs[handle->index] : NULL;
    if (!input || (int)input->kind != kind)
        lc_trace_refuse(t, "write one input and a colon, as in %s",
                        lc_input_usage(&(lacuna_input_declaration){.kind = kind}));
    if (kind == LACUNA_INPUT_MASK)
        return lc_read_input(t, handle->index, argument(arguments, 1), argument(arguments, 2));

    lc_expr *pair = integer_arguments(t, (lc_traced_list){arguments.count - 1, arguments.at + 1}, 2);
    if (!pair)
        return LC_NEVER;
    lc_expr first_query = lc_binary(graph, LC_SUB, lc_var(graph, LC_K_LEN), lc_var(graph, LC_Q_LEN));
    lc_expr where[] = {
        input->sharing == LACUNA_SHARED_BY_HEADS
            ? lc_int(graph, 0)
            : lc_var(graph, input->sharing == LACUNA_PER_HEAD ? LC_HEAD : LC_KV_HEAD),
        lc_binary(graph, LC_FLOOR_DIV, lc_binary(graph, LC_SUB, pair[0], first_query),
                  lc_int(graph, input->query_block)),
        lc_binary(graph, LC_FLOOR_DIV, pair[1], lc_int(graph, input->key_block)),
    };
    return lc_traced_expr(lc_make(graph, LC_LIST_HAS, handle->index, LC_COUNT(where), where));
}

static const struct {
    const char *name;
    builtin *function;
    int code;
} builtins[] = {
    {"math.abs", of_one_number, LC_ABS},
    {"math.floor", of_one_number, LC_FLOOR},
    {"math.ceil", of_one_number, CEILING},
    {"math.sqrt", of_one_number, LC_SQRT},
    {"math.exp", of_one_number, LC_EXP},
    {"math.log", of_one_number, LC_LOG},
    {"math.tanh", of_one_number, LC_TANH},
    {"math.sin", of_one_number, LC_SIN},
    {"math.cos", of_one_number, LC_COS},
    {"math.tan", of_one_number, TANGENT},
    {"math.min", extreme, LC_MIN},
    {"math.max", extreme, LC_MAX},
    {"math.fmod", truncated_remainder},
    {"math.tointeger", inspect, WHOLE_NUMBER},
    {"math.type", inspect, NUMBER_TYPE},
    {"type", inspect, TYPE},
    {"random.hash", draw, 0},
    {"random.draw", draw, 1},
    {"random.distinct", draw, 2},
    {":has", input_method, LACUNA_INPUT_LIST},
    {":at", input_method, LACUNA_INPUT_MASK},
};

static lc_traced_list next_element(lc_tracer *t, lc_traced_list arguments) {
    lc_traced key = lc_for_each_case(t, lc_arithmetic, LUA_OPADD, argument(arguments, 1), lc_traced_int(1));
    lc_traced element = lc_for_each_case(t, lc_trace_index, 0, argument(arguments, 0), key);
    if (element.kind == LC_TRACED_NEVER)
        return one_result(t, element);
    lc_traced_list results = lc_new_list(t, 2);
    results.at[0] = lc_choose_value(t, lc_compare_values(t, LUA_OPEQ, element, LC_NIL), LC_NIL, key);
    results.at[1] = element;
    return results;
}

/* `assert`, and `error`, which is an assertion of false. */
static lc_traced_list assertion(lc_tracer *t, lc_traced condition, lc_traced message, lc_traced_list results) {
    lc_expr holds = lc_truth(t, condition);
    lc_push_traced(t, message);
    lc_add_fault(t, lc_unary(t->graph, LC_NOT, holds), true,
                 lua_isstring(t->lua, -1) ? lua_tostring(t->lua, -1) : "assertion failed", "");
    lua_pop(t->lua, 1);
    return holds->most > 0 ? results : one_result(t, LC_NEVER);
}

static lc_traced_list call_for_real(lc_tracer *t, lc_traced function, lc_traced_list arguments) {
    lua_State *lua = t->lua;
    int base = lua_gettop(lua);
    luaL_checkstack(lua, arguments.count + LUA_MINSTACK, NULL);
    lc_push_traced(t, function);
    for (int i = 0; i < arguments.count; i++) {
        if (arguments.at[i].kind == LC_TRACED_OBJECT && arguments.at[i].object->ragged)
            lc_trace_length(t, 0, arguments.at[i], LC_NIL);
        lc_push_traced(t, arguments.at[i]);
    }
    int status = lua_pcall(lua, arguments.count, LUA_MULTRET, 0);
    if (status == LUA_ERRMEM)
        lua_error(lua);
    if (++t->real_calls % 64 == 0 || status != LUA_OK)
        lc_script_check_time(lua);
    luaL_checkstack(lua, LUA_MINSTACK, NULL);
    if (status != LUA_OK)
        return assertion(t, LC_NIL, lc_pop_traced(t), arguments);
    lc_traced_list results = lc_new_list(t, lua_gettop(lua) - base);
    for (int i = results.count - 1; i >= 0; i--)
        results.at[i] = lc_pop_traced(t);
    return results;
}

/* Whether the real function can take these arguments: it may move symbols about, but must not look at them. */
static bool can_call_for_real(lc_tracer *t, const char *name, lc_traced_list arguments) {
    bool inserts = strcmp(name, "table.insert") == 0;
    if (inserts || strcmp(name, "table.remove") == 0) {
        lc_traced table = argument(arguments, 0);
        if (table.kind != LC_TRACED_OBJECT || table.object->birth != lc_path_condition(t))
            lc_trace_refuse(
                t,
                "%s works only on a table that the function has just made, and not under a condition; keep a "
                "flag or a count in a local variable instead",
                name);
    }
    if (strcmp(name, "table.sort") == 0 || strcmp(name, "table.move") == 0)
        lc_trace_refuse(t, "%s cannot be compiled; prepare the table at the top of the script", name);
    int inspected = inserts                                                          ? arguments.count - 1
                    : strcmp(name, "select") == 0                                    ? 1
                    : strcmp(name, "ipairs") == 0 || strcmp(name, "table.pack") == 0 ? 0
                                                                                     : arguments.count;
    for (int i = 0; i < inspected; i++) {
        if (!lc_is_concrete(argument(arguments, i)))
            return false;
    }
    return name[0] != ':';
}

lc_traced_list lc_call_builtin(lc_tracer *t, lc_traced function, lc_traced_list arguments) {
    lua_getfield(t->lua, LUA_REGISTRYINDEX, LC_KEY_NAMES);
    lc_push_traced(t, function);
    const char *name = lua_rawget(t->lua, -2) == LUA_TSTRING ? lua_tostring(t->lua, -1) : "this function";
    lua_pop(t->lua, 2);

    if (strcmp(name, "print") == 0)
        return lc_new_list(t, 0);
    if (strcmp(name, "assert") == 0)
        return assertion(t, argument(arguments, 0), argument(arguments, 1), arguments);
    if (strcmp(name, "error") == 0)
        return assertion(t, LC_NIL, argument(arguments, 0), arguments);
    if (strcmp(name, ":step") == 0)
        return next_element(t, arguments);
    if (can_call_for_real(t, name, arguments))
        return call_for_real(t, function, arguments);
    for (int i = 0; i < LC_COUNT(builtins); i++) {
        if (strcmp(name, builtins[i].name) == 0)
            return one_result(t, builtins[i].function(t, builtins[i].code, arguments));
    }
    lc_trace_refuse(
        t,
        "%s cannot be compiled for arguments that depend on the position; use ipairs and the operators, or fill "
        "a table at the top of the script and index it",
        name);
}
