/* Lua's arithmetic and comparisons on traced values. Lua itself folds the constants. */
#include "gen/lua/tracer.h"

lc_expr lc_real_of(lc_tracer *t, lc_traced number) {
    lc_expr expr = lc_expr_of(t, number);
    return number.type == LC_FLOAT ? expr : lc_unary(t->graph, LC_TO_FLOAT, expr);
}

static lc_expr negate(lc_tracer *t, lc_expr x) {
    return lc_binary(t->graph, LC_MUL, x, x->type == LC_FLOAT ? lc_float(t->graph, -1) : lc_int(t->graph, -1));
}

lc_expr lc_round_real(lc_tracer *t, lc_expr real, bool upward) {
    return upward ? negate(t, lc_unary(t->graph, LC_FLOOR, negate(t, real))) : lc_unary(t->graph, LC_FLOOR, real);
}

lc_traced lc_to_integer(lc_tracer *t, int unused, lc_traced a, lc_traced b) {
    (void)unused, (void)b;
    if (!lc_is_number(a))
        return lc_type_fault(t, "use as an integer", a);
    if (a.type == LC_INT)
        return a;
    lc_traced whole = lc_traced_expr(lc_round_real(t, lc_expr_of(t, a), false));
    lc_expr is_whole = lc_compare_values(t, LUA_OPEQ, whole, a);
    lc_add_fault(t, lc_unary(t->graph, LC_NOT, is_whole), false, "number has no integer representation",
                 "; write a // b or math.floor(x)");
    return is_whole->most > 0 ? whole : LC_NEVER;
}

static lc_expr integer_operation(lc_tracer *t, int code, lc_expr a, lc_expr b) {
    static const lc_op ops[LUA_OPBNOT + 1] = {
        [LUA_OPADD] = LC_ADD,        [LUA_OPSUB] = LC_SUB,       [LUA_OPMUL] = LC_MUL,    [LUA_OPMOD] = LC_MOD,
        [LUA_OPIDIV] = LC_FLOOR_DIV, [LUA_OPBAND] = LC_BIT_AND,  [LUA_OPBOR] = LC_BIT_OR, [LUA_OPBXOR] = LC_BIT_XOR,
        [LUA_OPSHL] = LC_SHIFT_LEFT, [LUA_OPSHR] = LC_SHIFT_LEFT};
    if (code == LUA_OPUNM)
        return negate(t, a);
    if (code == LUA_OPBNOT)
        return lc_binary(t->graph, LC_SUB, lc_int(t->graph, -1), a);
    return lc_binary(t->graph, ops[code], a, code == LUA_OPSHR ? negate(t, b) : b);
}

static lc_expr float_operation(lc_tracer *t, int code, lc_expr a, lc_expr b) {
    static const lc_op ops[LUA_OPBNOT + 1] = {
        [LUA_OPADD] = LC_ADD,   [LUA_OPSUB] = LC_SUB,    [LUA_OPMUL] = LC_MUL,       [LUA_OPMOD] = LC_MOD,
        [LUA_OPPOW] = LC_POWER, [LUA_OPDIV] = LC_DIVIDE, [LUA_OPIDIV] = LC_FLOOR_DIV};
    if (code == LUA_OPUNM)
        return negate(t, a);
    if (code == LUA_OPPOW && b->op == LC_CONSTANT && b->value.real == 2)
        return lc_binary(t->graph, LC_MUL, a, a);
    return lc_binary(t->graph, ops[code], a, b);
}

/* False if the divisor is always zero. */
static bool check_divisor(lc_tracer *t, int code, lc_traced divisor) {
    if (divisor.kind == LC_TRACED_CONSTANT && divisor.bits != 0)
        return true;
    lc_expr is_zero = lc_compare_values(t, LUA_OPEQ, divisor, lc_traced_int(0));
    lc_add_fault(t, is_zero, false, code == LUA_OPMOD ? "attempt to perform 'n % 0'" : "attempt to perform 'n // 0'",
                 "; rule out a divisor of 0 with `if`, or write math.max(divisor, 1)");
    return is_zero->least == 0;
}

lc_traced lc_arithmetic(lc_tracer *t, int code, lc_traced a, lc_traced b) {
    bool unary = code == LUA_OPUNM || code == LUA_OPBNOT, bitwise = code >= LUA_OPBAND && code != LUA_OPUNM;
    b = unary ? a : b;
    if (!lc_is_number(a) || !lc_is_number(b))
        return lc_type_fault(t, bitwise ? "perform a bitwise operation on" : "perform arithmetic on",
                             lc_is_number(a) ? b : a);
    if (bitwise && (a.type == LC_FLOAT || b.type == LC_FLOAT))
        return lc_for_each_case(t, lc_arithmetic, code, lc_to_integer(t, 0, a, a), lc_to_integer(t, 0, b, b));
    bool integers = a.type == LC_INT && b.type == LC_INT && code != LUA_OPPOW && code != LUA_OPDIV;
    if (integers && (code == LUA_OPMOD || code == LUA_OPIDIV) && !check_divisor(t, code, b))
        return LC_NEVER;

    if (a.kind == LC_TRACED_CONSTANT && b.kind == LC_TRACED_CONSTANT) {
        lc_push_traced(t, a);
        if (!unary)
            lc_push_traced(t, b);
        lua_arith(t->lua, code);
        return lc_pop_traced(t);
    }
    return lc_traced_expr(integers ? integer_operation(t, code, lc_expr_of(t, a), lc_expr_of(t, b))
                                   : float_operation(t, code, lc_real_of(t, a), lc_real_of(t, b)));
}

static lc_expr compare_numbers(lc_tracer *t, int code, lc_traced a, lc_traced b) {
    lc_op op = code == LUA_OPEQ ? LC_EQUAL : code == LUA_OPLT ? LC_LESS : LC_LESS_EQUAL;
    if (a.type == LC_INT && b.type == LC_INT)
        return lc_binary(t->graph, op, lc_expr_of(t, a), lc_expr_of(t, b));
    lc_expr left = lc_real_of(t, a);
    return lc_binary(t->graph, op, left, lc_real_of(t, b));
}

static lc_traced equality(lc_tracer *t, lc_traced a, lc_traced b) {
    if (lc_lua_type(a) != lc_lua_type(b) || lc_same_value(a, b))
        return lc_traced_bool(lc_same_value(a, b));
    if (a.kind == LC_TRACED_GRID)
        return lc_for_each_case(t, lc_comparison, LUA_OPEQ, lc_expand_grid(t, a), b);
    if (b.kind == LC_TRACED_GRID)
        return equality(t, b, a);
    if (!lc_is_scalar(a))
        return lc_traced_bool(false);
    lc_expr right = lc_expr_of(t, b);
    return lc_traced_expr(lc_if(t->graph, lc_expr_of(t, a), right, lc_unary(t->graph, LC_NOT, right)));
}

lc_traced lc_comparison(lc_tracer *t, int code, lc_traced a, lc_traced b) {
    bool numbers = lc_is_number(a) && lc_is_number(b);
    bool strings = lc_lua_type(a) == LUA_TSTRING && lc_lua_type(b) == LUA_TSTRING;
    if ((numbers || strings) && lc_is_concrete(a) && lc_is_concrete(b)) {
        lc_push_traced(t, a);
        lc_push_traced(t, b);
        lc_trace_spend(t, strings ? (int64_t)lua_rawlen(t->lua, -1) / 16 : 0);
        bool holds = lua_compare(t->lua, -2, -1, code);
        lua_pop(t->lua, 2);
        return lc_traced_bool(holds);
    }
    if (numbers)
        return lc_traced_expr(compare_numbers(t, code, a, b));
    if (code == LUA_OPEQ)
        return equality(t, a, b);
    if (lc_lua_type(a) == LUA_TBOOLEAN && lc_is_number(b)) {
        lc_add_fault(t, lc_bool(t->graph, true), false, "attempt to compare a boolean with a number",
                     "; for a < b < c, write a < b and b < c");
        return LC_NEVER;
    }
    return lc_type_fault(t, "compare with", lc_is_number(a) ? b : a);
}

lc_expr lc_compare_values(lc_tracer *t, int comparison, lc_traced a, lc_traced b) {
    lc_traced result = lc_for_each_case(t, lc_comparison, comparison, a, b);
    return result.kind == LC_TRACED_NEVER ? NULL : lc_expr_of(t, result);
}
