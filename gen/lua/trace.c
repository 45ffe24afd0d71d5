/* The tracer's entry, memory, limits and errors. */
#include <string.h>

#include "common/error.h"
#include "gen/lua/tracer.h"

enum { ARENA_BYTES = 1 << 16, MOST_WORK = 1 << 25, CAUSE_BYTES = 512 };

void *lc_trace_allocate(lc_tracer *t, size_t bytes) {
    bytes = (bytes + 7) / 8 * 8;
    if (bytes > t->arena_bytes || !t->arena) {
        t->arena_bytes = bytes > ARENA_BYTES ? bytes : ARENA_BYTES;
        t->arena = lua_newuserdatauv(t->lua, t->arena_bytes, 0);
        lua_pushboolean(t->lua, true);
        lua_rawset(t->lua, t->anchors);
    }
    t->arena_bytes -= bytes;
    return memset(t->arena + t->arena_bytes, 0, bytes);
}

static const char *push_located(lc_tracer *t, const char *cause) {
    const lc_closure *closure = t->frame ? t->frame->closure : NULL;
    return lua_pushfstring(t->lua, "%s:%d: %s", closure ? closure->source : t->source,
                           closure ? closure->prototype->lines[t->frame->pc] : t->line, cause);
}

void lc_trace_refuse(lc_tracer *t, const char *format, ...) {
    char cause[CAUSE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    lc_script_fail(t->lua, "%s", push_located(t, cause));
}

void lc_trace_spend(lc_tracer *t, int64_t work) {
    t->work += work;
    if (t->work > MOST_WORK || lc_graph_exhausted(t->graph))
        lc_trace_refuse(t,
                        "the function is too large to compile: loops are unrolled, and every branch is taken. Write a "
                        "closed form such as (q - k) %% stride == 0, or fill a table at the top of the script");
}

void lc_add_fault(lc_tracer *t, lc_expr condition, bool is_overrun, const char *cause, const char *advice) {
    if (condition->most == 0)
        return;
    condition = lc_binary(t->graph, LC_AND, condition, lc_path_condition(t));
    if (condition->least == 1)
        lc_trace_refuse(t, "%s%s", cause, advice);
    if (condition->most == 0)
        return;
    const char *located = push_located(t, cause);
    char *message = memcpy(lc_trace_allocate(t, strlen(located) + 1), located, strlen(located) + 1);
    lua_pop(t->lua, 1);
    lc_fault *fault = lc_trace_allocate(t, sizeof *fault);
    *fault = (lc_fault){condition, message, advice, is_overrun, t->faults};
    t->faults = fault;
}

lc_traced lc_type_fault(lc_tracer *t, const char *attempt, lc_traced value) {
    const char *advice = "";
    if (value.kind == LC_TRACED_NIL)
        advice = ". Tables count from 1 and are nil elsewhere: write t[i + 1], t[i % #t + 1] or (t[i] or 0). "
                 "A parameter that is none is nil too";
    else if (lc_lua_type(value) == LUA_TBOOLEAN)
        advice = ". Join conditions with and, or and not; to count one, write (condition and 1 or 0)";
    else if (lc_lua_type(value) == LUA_TUSERDATA)
        advice = ". An input is read as x.value, x[token] or x:has(q, k), by its kind";
    else if (lc_same_value(value, t->table))
        advice = ". A mask's arguments are (q, k, head, info), and a score's are (s, q, k, head, info)";
    char cause[CAUSE_BYTES];
    snprintf(cause, sizeof cause, "attempt to %s a %s value", attempt, lua_typename(t->lua, lc_lua_type(value)));
    lc_add_fault(t, lc_bool(t->graph, true), value.kind == LC_TRACED_NIL, cause, advice);
    return LC_NEVER;
}

lc_tracer *lc_tracer_new(lua_State *lua, lc_graph *graph) {
    luaL_checkstack(lua, LUA_MINSTACK, NULL);
    lua_newtable(lua);
    lc_tracer *t = lua_newuserdatauv(lua, sizeof *t, 0);
    *t = (lc_tracer){.lua = lua, .graph = graph, .anchors = lua_gettop(lua) - 1};
    lua_pushboolean(lua, true);
    lua_rawset(lua, t->anchors);
    return t;
}

void lc_tracer_set_table(lc_tracer *t, const char *owner, int count, const char *const *names, const lc_expr *fields) {
    lua_newtable(t->lua);
    for (int i = 0; i < count; i++) {
        if (!fields[i])
            continue;
        lc_push_traced(t, lc_traced_expr(fields[i]));
        lua_setfield(t->lua, -2, names[i]);
    }
    lc_make_strict(t->lua, owner);
    t->table = lc_pop_traced(t);
}

static lc_traced as_real(lc_tracer *t, int unused, lc_traced value, lc_traced none) {
    (void)unused, (void)none;
    return lc_is_number(value) ? lc_traced_expr(lc_real_of(t, value)) : lc_type_fault(t, "use as a number", value);
}

static lc_traced as_count(lc_tracer *t, int has_numbers, lc_traced value, lc_traced none) {
    if (lc_is_number(value))
        return lc_to_integer(t, 0, value, none);
    if (value.kind != LC_TRACED_NIL && !lc_is_scalar(value))
        lc_trace_refuse(t, "the mask returns a %s; it must return a boolean or a whole number",
                        lua_typename(t->lua, lc_lua_type(value)));
    lc_expr truth = lc_truth(t, value);
    return lc_traced_expr(has_numbers ? lc_unary(t->graph, LC_COUNT_OF, truth) : truth);
}

static lc_traced convert_result(lc_tracer *t, lc_traced result, lc_type wanted) {
    if (wanted == LC_FLOAT)
        return lc_for_each_case(t, as_real, 0, result, LC_NIL);
    bool has_numbers = false, only_truths = true;
    for (int i = 0; result.kind == LC_TRACED_CHOICE && i < result.choice->count; i++) {
        int type = lc_lua_type(result.choice->at[i].value);
        has_numbers |= type == LUA_TNUMBER;
        only_truths &= type == LUA_TNIL || type == LUA_TBOOLEAN;
    }
    if (result.kind == LC_TRACED_CHOICE && only_truths)
        return lc_traced_expr(lc_truth(t, result));
    return lc_for_each_case(t, as_count, has_numbers, result, LC_NIL);
}

lc_expr lc_trace(lc_tracer *t, int function, int count, const lc_expr *arguments, lc_type wanted, lc_expr where) {
    lua_Debug *definition = lc_trace_allocate(t, sizeof *definition);
    lua_pushvalue(t->lua, function);
    lua_pushvalue(t->lua, -1);
    lua_getinfo(t->lua, ">S", definition);
    t->source = definition->short_src;
    t->line = definition->linedefined;
    t->guard = where;
    lc_traced callee = lc_pop_traced(t);

    lc_traced_list list = lc_new_list(t, count);
    for (int i = 0; i < count; i++)
        list.at[i] = arguments[i] ? lc_traced_expr(arguments[i]) : t->table;
    lc_traced_list results = lc_trace_call(t, callee, list);
    if (results.count == 0)
        lc_trace_refuse(t, "the function returns nothing; write `return` before its result");
    lc_traced result = results.count > 0 ? convert_result(t, results.at[0], wanted) : LC_NEVER;
    lc_trace_spend(t, 0);
    if (result.kind != LC_TRACED_NEVER)
        return lc_expr_of(t, result);
    if (where->most > 0 && t->faults)
        lc_script_fail(t->lua, "%s%s", t->faults->message, t->faults->advice);
    return wanted == LC_FLOAT ? lc_float(t->graph, 0) : lc_bool(t->graph, false);
}

const lc_fault *lc_tracer_faults(const lc_tracer *t) { return t->faults; }
int64_t lc_tracer_instructions(const lc_tracer *t) { return t->instructions; }
