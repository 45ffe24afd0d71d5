/* Values while tracing: making them, passing them to and from Lua, and merging them under a condition. */
#include "gen/lua/tracer.h"

enum { MOST_ALTERNATIVES = 256 };

struct lc_deferred {
    lc_expr condition; /* NULL once `then` holds the result */
    lc_traced then, otherwise;
    struct lc_deferred *needed_by;
};

lc_traced lc_traced_int(int64_t value) { return (lc_traced){LC_TRACED_CONSTANT, LC_INT, .bits = value}; }
lc_traced lc_traced_bool(bool value) { return (lc_traced){LC_TRACED_CONSTANT, LC_BOOL, .bits = value}; }
lc_traced lc_traced_float(double value) { return (lc_traced){LC_TRACED_CONSTANT, LC_FLOAT, .constant.real = value}; }

lc_traced lc_traced_string(lc_tracer *t, const char *text, size_t bytes) {
    lua_pushlstring(t->lua, text, bytes);
    return lc_pop_traced(t);
}

lc_traced lc_traced_expr(lc_expr expr) {
    if (expr->op == LC_CONSTANT)
        return (lc_traced){LC_TRACED_CONSTANT, expr->type, .constant = expr->value};
    return (lc_traced){LC_TRACED_SYMBOL, expr->type, .expr = expr};
}

lc_expr lc_expr_of(lc_tracer *t, lc_traced scalar) {
    if (scalar.kind == LC_TRACED_SYMBOL)
        return scalar.expr;
    if (scalar.type == LC_FLOAT)
        return lc_float(t->graph, scalar.constant.real);
    return scalar.type == LC_INT ? lc_int(t->graph, scalar.bits) : lc_bool(t->graph, scalar.bits);
}

/* The anchors map each Lua value to its object, and each object back to its value. */
static lc_object *intern_top(lc_tracer *t) {
    lua_State *lua = t->lua;
    lua_pushvalue(lua, -1);
    lua_rawget(lua, t->anchors);
    lc_object *object = lua_touserdata(lua, -1);
    lua_pop(lua, 1);
    if (object)
        return object;
    object = lc_trace_allocate(t, sizeof *object);
    *object = (lc_object){.lua_type = lua_type(lua, -1), .in_lua = true};
    lua_pushvalue(lua, -1);
    lua_rawsetp(lua, t->anchors, object);
    lua_pushvalue(lua, -1);
    lua_pushlightuserdata(lua, object);
    lua_rawset(lua, t->anchors);
    return object;
}

lc_traced lc_pop_traced(lc_tracer *t) {
    lua_State *lua = t->lua;
    lc_traced value = LC_NIL;
    int type = lua_type(lua, -1);
    if (type == LUA_TBOOLEAN)
        value = lc_traced_bool(lua_toboolean(lua, -1));
    else if (type == LUA_TNUMBER)
        value = lua_isinteger(lua, -1) ? lc_traced_int(lua_tointeger(lua, -1)) : lc_traced_float(lua_tonumber(lua, -1));
    else if (type == LUA_TLIGHTUSERDATA)
        value = *(const lc_traced *)lua_touserdata(lua, -1);
    else if (type != LUA_TNIL)
        value = (lc_traced){LC_TRACED_OBJECT, .object = intern_top(t)};
    lua_pop(lua, 1);
    return value;
}

void lc_push_traced(lc_tracer *t, lc_traced value) {
    lua_State *lua = t->lua;
    if (!lc_is_concrete(value)) {
        lc_traced *box = lc_trace_allocate(t, sizeof *box);
        *box = value;
        lua_pushlightuserdata(lua, box);
    } else if (value.kind == LC_TRACED_NIL) {
        lua_pushnil(lua);
    } else if (value.kind == LC_TRACED_OBJECT) {
        lua_rawgetp(lua, t->anchors, value.object);
    } else if (value.type == LC_BOOL) {
        lua_pushboolean(lua, (int)value.bits);
    } else if (value.type == LC_INT) {
        lua_pushinteger(lua, value.bits);
    } else {
        lua_pushnumber(lua, value.constant.real);
    }
}

lc_traced_list lc_new_list(lc_tracer *t, int count) {
    lc_trace_spend(t, count);
    return (lc_traced_list){count, lc_trace_allocate(t, (size_t)count * sizeof(lc_traced))};
}

bool lc_is_scalar(lc_traced value) { return value.kind == LC_TRACED_CONSTANT || value.kind == LC_TRACED_SYMBOL; }
bool lc_is_number(lc_traced value) { return lc_is_scalar(value) && value.type != LC_BOOL; }

bool lc_is_concrete(lc_traced value) {
    return value.kind == LC_TRACED_NIL || value.kind == LC_TRACED_CONSTANT ||
           (value.kind == LC_TRACED_OBJECT && value.object->in_lua);
}

int lc_lua_type(lc_traced value) {
    if (lc_is_scalar(value))
        return value.type == LC_BOOL ? LUA_TBOOLEAN : LUA_TNUMBER;
    if (value.kind == LC_TRACED_OBJECT)
        return value.object->lua_type;
    return value.kind == LC_TRACED_GRID ? LUA_TTABLE : LUA_TNIL;
}

static lc_traced settled(lc_traced value) {
    return value.kind == LC_TRACED_DEFERRED && !value.deferred->condition ? value.deferred->then : value;
}

bool lc_same_value(lc_traced a, lc_traced b) {
    a = settled(a), b = settled(b);
    return a.kind == b.kind && a.type == b.type && a.bits == b.bits;
}

/* Whether one alternative can stand for both values. */
static bool can_join(lc_traced a, lc_traced b) {
    return lc_same_value(a, b) || (lc_is_scalar(a) && lc_is_scalar(b) && a.type == b.type);
}

static lc_traced join(lc_tracer *t, lc_expr condition, lc_traced a, lc_traced b) {
    return lc_same_value(a, b) ? a : lc_traced_expr(lc_if(t->graph, condition, lc_expr_of(t, a), lc_expr_of(t, b)));
}

static lc_cases *new_choice(lc_tracer *t, int capacity) {
    return lc_trace_allocate(t, sizeof(lc_cases) + (size_t)capacity * sizeof(struct lc_alternative));
}

static const lc_cases *alternatives_of(lc_tracer *t, lc_traced value) {
    if (value.kind == LC_TRACED_CHOICE)
        return value.choice;
    lc_cases *only = new_choice(t, 1);
    only->at[only->count++] = (struct lc_alternative){lc_bool(t->graph, true), value};
    return only;
}

static const struct lc_alternative *find_joinable(const lc_cases *choice, lc_traced value) {
    for (int i = 0; i < choice->count; i++) {
        if (can_join(choice->at[i].value, value))
            return &choice->at[i];
    }
    return NULL;
}

static void add_alternative(lc_cases *choice, lc_expr guard, lc_traced value) {
    if (guard->most > 0)
        choice->at[choice->count++] = (struct lc_alternative){guard, value};
}

lc_traced lc_choose_value(lc_tracer *t, lc_expr condition, lc_traced then, lc_traced otherwise) {
    if (otherwise.kind == LC_TRACED_NEVER || (condition->least == 1 && then.kind != LC_TRACED_NEVER))
        return then;
    if (then.kind == LC_TRACED_NEVER || condition->most == 0)
        return otherwise;
    if (can_join(then, otherwise))
        return join(t, condition, then, otherwise);

    const lc_cases *a = alternatives_of(t, then), *b = alternatives_of(t, otherwise);
    lc_cases *both = new_choice(t, a->count + b->count);
    lc_expr no = lc_bool(t->graph, false);
    lc_trace_spend(t, a->count * b->count);
    for (int i = 0; i < a->count; i++) {
        const struct lc_alternative *twin = find_joinable(b, a->at[i].value);
        add_alternative(both, lc_if(t->graph, condition, a->at[i].guard, twin ? twin->guard : no),
                        twin ? join(t, condition, a->at[i].value, twin->value) : a->at[i].value);
    }
    for (int i = 0; i < b->count; i++) {
        if (!find_joinable(a, b->at[i].value))
            add_alternative(both, lc_if(t->graph, condition, no, b->at[i].guard), b->at[i].value);
    }
    if (both->count > MOST_ALTERNATIVES)
        lc_trace_refuse(t, "a value may be any of over %d functions, strings or tables; use a table of numbers",
                        MOST_ALTERNATIVES);
    if (both->count < 2)
        return both->count ? both->at[0].value : otherwise;
    return (lc_traced){LC_TRACED_CHOICE, .choice = both};
}

lc_traced lc_choose_later(lc_tracer *t, lc_expr condition, lc_traced then, lc_traced otherwise) {
    if (lc_same_value(then, otherwise))
        return then;
    struct lc_deferred *later = lc_trace_allocate(t, sizeof *later);
    *later = (struct lc_deferred){condition, settled(then), settled(otherwise)};
    return (lc_traced){LC_TRACED_DEFERRED, .deferred = later};
}

/* A loop makes a long chain of deferrals, so this keeps a stack of its own. */
lc_traced lc_force_value(lc_tracer *t, lc_traced value) {
    value = settled(value);
    for (struct lc_deferred *top = value.kind == LC_TRACED_DEFERRED ? value.deferred : NULL; top;) {
        lc_traced then = settled(top->then), otherwise = settled(top->otherwise);
        lc_traced unsettled = then.kind == LC_TRACED_DEFERRED ? then : otherwise;
        if (unsettled.kind == LC_TRACED_DEFERRED) {
            unsettled.deferred->needed_by = top;
            top = unsettled.deferred;
        } else {
            top->then = lc_choose_value(t, top->condition, then, otherwise);
            top->condition = NULL;
            lc_trace_spend(t, 1);
            top = top->needed_by;
        }
    }
    return settled(value);
}

lc_expr lc_truth(lc_tracer *t, lc_traced value) {
    if (value.kind != LC_TRACED_CHOICE)
        return lc_lua_type(value) == LUA_TBOOLEAN ? lc_expr_of(t, value)
                                                  : lc_bool(t->graph, value.kind != LC_TRACED_NIL);
    lc_expr truth = lc_bool(t->graph, false);
    for (int i = 0; i < value.choice->count; i++) {
        const struct lc_alternative *one = &value.choice->at[i];
        truth = lc_binary(t->graph, LC_OR, truth, lc_binary(t->graph, LC_AND, one->guard, lc_truth(t, one->value)));
    }
    return truth;
}

static lc_traced keep_if_possible(lc_tracer *t, int truth, lc_traced value, lc_traced none) {
    (void)t, (void)none;
    if (value.kind == LC_TRACED_SYMBOL && value.type == LC_BOOL)
        return lc_traced_bool(truth);
    bool is_true = value.kind != LC_TRACED_NIL && !lc_same_value(value, lc_traced_bool(false));
    return is_true == truth ? value : LC_NEVER;
}

lc_traced lc_refine_value(lc_tracer *t, lc_traced value, bool truth) {
    return lc_for_each_case(t, keep_if_possible, truth, value, LC_NIL);
}

lc_traced lc_for_each_case(lc_tracer *t, lc_case_function *operation, int code, lc_traced a, lc_traced b) {
    if (a.kind == LC_TRACED_NEVER || b.kind == LC_TRACED_NEVER)
        return LC_NEVER;
    if (a.kind != LC_TRACED_CHOICE && b.kind != LC_TRACED_CHOICE)
        return operation(t, code, a, b);
    bool split_a = a.kind == LC_TRACED_CHOICE;
    const lc_cases *choice = split_a ? a.choice : b.choice;
    lc_expr outer = t->guard;
    lc_traced result = LC_NEVER;
    lc_trace_spend(t, choice->count);
    for (int i = choice->count - 1; i >= 0; i--) {
        const struct lc_alternative *one = &choice->at[i];
        t->guard = lc_binary(t->graph, LC_AND, outer, one->guard);
        lc_traced part = lc_for_each_case(t, operation, code, split_a ? one->value : a, split_a ? b : one->value);
        result = lc_choose_value(t, one->guard, part, result);
    }
    t->guard = outer;
    return result;
}
