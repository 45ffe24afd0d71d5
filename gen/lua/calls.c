/* Calls and closures while tracing. Each call is traced anew, and merges its own paths before it returns. */
#include <string.h>

#include "gen/lua/tracer.h"

enum { DEEPEST_CALL = 190 };

typedef struct {
    char *bytes; /* NULL while they are only counted */
    size_t size;
} dump;

static int add_to_dump(lua_State *lua, const void *bytes, size_t size, void *data) {
    (void)lua;
    dump *out = data;
    if (out->bytes && size > 0)
        memcpy(out->bytes + out->size, bytes, size);
    out->size += size;
    return 0;
}

static void *allocate_for_parser(void *tracer, size_t bytes) { return lc_trace_allocate(tracer, bytes); }

static lc_closure *new_closure(lc_tracer *t, const lc_prototype *prototype, const char *source) {
    lc_closure *closure = lc_trace_allocate(t, sizeof *closure);
    *closure =
        (lc_closure){prototype, source, lc_trace_allocate(t, (size_t)prototype->upvalue_count * sizeof(lc_cell *))};
    lc_trace_spend(t, 4 * prototype->upvalue_count + 4);
    return closure;
}

/* Reads the bytecode and upvalues of one of the script's functions; NULL for a C function. */
static lc_closure *load_closure(lc_tracer *t, lc_traced function) {
    lua_State *lua = t->lua;
    dump code = {0};
    lc_push_traced(t, function);
    if (lua_dump(lua, add_to_dump, &code, false) != 0) {
        lua_pop(lua, 1);
        return NULL;
    }
    lc_trace_spend(t, (int64_t)code.size / 4);
    code = (dump){lc_trace_allocate(t, code.size)};
    lua_dump(lua, add_to_dump, &code, false);
    lc_prototype *prototype = lc_trace_allocate(t, sizeof *prototype);
    const char *problem = lc_parse_bytecode(code.bytes, code.size, (lc_allocator){allocate_for_parser, t}, prototype);
    if (problem)
        lc_trace_refuse(t, "%s", problem);

    lua_Debug *definition = lc_trace_allocate(t, sizeof *definition);
    lc_closure *closure = new_closure(t, prototype, definition->short_src);
    for (int i = 0; i < prototype->upvalue_count; i++) {
        lua_getupvalue(lua, -1, i + 1);
        closure->cells[i] = lc_trace_allocate(t, sizeof(lc_cell));
        closure->cells[i]->value = lc_pop_traced(t);
    }
    lua_getinfo(lua, ">S", definition);
    return closure;
}

void lc_open_cell(lc_tracer *t, lc_path *path, lc_cell *cell) {
    struct lc_open_cell *open = lc_trace_allocate(t, sizeof *open);
    *open = (struct lc_open_cell){cell, path->open_cells};
    path->open_cells = open;
}

bool lc_is_open(lc_tracer *t, const lc_path *path, const lc_cell *cell) {
    const struct lc_open_cell *open = path->open_cells;
    for (; open && open->cell != cell; t->work++)
        open = open->next;
    return open;
}

/* No closure may write to an upvalue, so two that capture one variable need not share a cell. */
lc_traced lc_make_closure(lc_tracer *t, const lc_prototype *prototype) {
    lc_frame *frame = t->frame;
    lc_closure *closure = new_closure(t, prototype, frame->closure->source);
    for (int i = 0; i < prototype->upvalue_count; i++) {
        const lc_dump_upvalue *upvalue = &prototype->upvalues[i];
        if (!upvalue->in_register) {
            closure->cells[i] = frame->closure->cells[upvalue->index];
            continue;
        }
        closure->cells[i] = lc_trace_allocate(t, sizeof(lc_cell));
        *closure->cells[i] = (lc_cell){frame, upvalue->index};
        lc_open_cell(t, frame->running, closure->cells[i]);
    }
    lc_object *object = lc_trace_allocate(t, sizeof *object);
    *object = (lc_object){.lua_type = LUA_TFUNCTION, .closure = closure};
    return (lc_traced){LC_TRACED_OBJECT, .object = object};
}

lc_traced lc_read_cell(lc_tracer *t, const lc_cell *cell) {
    const lc_path *owner = cell->frame ? cell->frame->running : NULL;
    return lc_force_value(t,
                          owner && lc_is_open(t, owner, cell) ? owner->registers[cell->register_index] : cell->value);
}

void lc_close_cells(lc_tracer *t, int first_register) {
    lc_path *path = t->frame->running;
    const struct lc_open_cell *open = path->open_cells;
    lc_expr here = open ? lc_path_condition(t) : NULL;
    for (path->open_cells = NULL; open; open = open->next, t->work++) {
        lc_cell *cell = open->cell;
        if (cell->register_index < first_register) {
            lc_open_cell(t, path, cell);
            continue;
        }
        /* After a merge, a cell may be open for paths that closed it earlier. Those keep their value. */
        lc_traced value = path->registers[cell->register_index];
        cell->value = cell->closed ? lc_choose_later(t, cell->closed, cell->value, value) : value;
        cell->closed = cell->closed ? lc_binary(t->graph, LC_OR, cell->closed, here) : here;
    }
}

static lc_traced_list run_closure(lc_tracer *t, const lc_closure *closure, lc_traced_list arguments) {
    lc_frame *frame = lc_trace_allocate(t, sizeof *frame);
    *frame = (lc_frame){t->frame, closure, .depth = t->frame ? t->frame->depth + 1 : 0};
    if (frame->depth > DEEPEST_CALL)
        lc_trace_refuse(
            t,
            "calls nest over %d deep. Recursion must end after a constant number of steps, whatever q and k "
            "are: pass a depth, and stop when it reaches a limit",
            DEEPEST_CALL);
    lc_trace_spend(t, 16);
    lc_path *first = lc_first_path(t, frame);
    int named = arguments.count < closure->prototype->parameters ? arguments.count : closure->prototype->parameters;
    memcpy(first->registers, arguments.at, (size_t)named * sizeof *arguments.at);
    frame->varargs = (lc_traced_list){arguments.count - named, arguments.at + named};
    lc_queue_path(frame, first);

    t->frame = frame;
    while ((frame->running = lc_take_next(t))) {
        do
            lc_trace_step(t);
        while (frame->running && frame->running->turn < frame->next_turn);
        if (frame->running)
            lc_queue_path(frame, frame->running);
    }
    lc_traced_list results = lc_merge_results(t);
    t->frame = frame->caller;
    return results;
}

static lc_traced_list choose_results(lc_tracer *t, lc_expr condition, lc_traced_list a, lc_traced_list b) {
    if (a.count < 0 || b.count < 0)
        return a.count < 0 ? b : a;
    lc_traced_list both = lc_new_list(t, a.count > b.count ? a.count : b.count);
    for (int i = 0; i < both.count; i++)
        both.at[i] = lc_choose_value(t, condition, i < a.count ? a.at[i] : LC_NIL, i < b.count ? b.at[i] : LC_NIL);
    return both;
}

static lc_traced_list call_each(lc_tracer *t, const lc_cases *functions, lc_traced_list arguments) {
    lc_expr outer = t->guard;
    lc_traced_list results = {-1};
    for (int i = functions->count - 1; i >= 0; i--) {
        t->guard = lc_binary(t->graph, LC_AND, outer, functions->at[i].guard);
        results =
            choose_results(t, functions->at[i].guard, lc_trace_call(t, functions->at[i].value, arguments), results);
    }
    t->guard = outer;
    return results;
}

lc_traced_list lc_trace_call(lc_tracer *t, lc_traced function, lc_traced_list arguments) {
    if (function.kind == LC_TRACED_CHOICE)
        return call_each(t, function.choice, arguments);
    if (lc_lua_type(function) == LUA_TTABLE)
        lc_trace_refuse(t, "attempt to call a table; for a pattern that is a table, call its field `mask`");
    if (lc_lua_type(function) != LUA_TFUNCTION) {
        lc_type_fault(t, "call", function);
        return (lc_traced_list){-1};
    }
    if (!function.object->closure)
        function.object->closure = load_closure(t, function);
    return function.object->closure ? run_closure(t, function.object->closure, arguments)
                                    : lc_call_builtin(t, function, arguments);
}
