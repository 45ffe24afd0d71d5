/* Lua's instructions, executed on traced values. A test of a symbol forks the running path. */
#include <string.h>

#include "gen/lua/tracer.h"

enum { INSTRUCTION_WORK = 8, MOST_SYMBOLIC_TURNS = 1024, MOST_FORKED_LOOPS = 256 };

#define LOOP_ADVICE                                                                                                    \
    "Loop to a constant bound and test inside the loop, or write a closed form such as (q - k) %% 4 == 0"

static const lc_prototype *prototype_of(const lc_tracer *t) { return t->frame->closure->prototype; }

static lc_traced get(lc_tracer *t, int index) { return lc_force_value(t, t->frame->running->registers[index]); }

/* A path ends at an operation that always fails. */
static void set(lc_tracer *t, int index, lc_traced value) {
    if (t->frame->running && value.kind == LC_TRACED_NEVER)
        lc_drop_running(t->frame);
    else if (t->frame->running)
        t->frame->running->registers[index] = value;
}

static lc_traced constant(lc_tracer *t, int index) {
    const lc_dump_constant *value = &prototype_of(t)->constants[index];
    switch (value->kind) {
    case LC_DUMP_BOOLEAN:
        return lc_traced_bool(value->integer);
    case LC_DUMP_INTEGER:
        return lc_traced_int(value->integer);
    case LC_DUMP_FLOAT:
        return lc_traced_float(value->real);
    case LC_DUMP_STRING:
        lc_trace_spend(t, (int64_t)value->string.bytes / 16);
        return lc_traced_string(t, value->string.text, value->string.bytes);
    default:
        return LC_NIL;
    }
}

static lc_traced operand_c(lc_tracer *t, lc_instruction i) { return i.k ? constant(t, i.c) : get(t, i.c); }
static lc_traced upvalue(lc_tracer *t, int index) { return lc_read_cell(t, t->frame->closure->cells[index]); }
static int extra_argument(lc_tracer *t) { return lc_decode_instruction(prototype_of(t)->code[t->frame->pc + 1]).ax; }

static void go_to(lc_path *path, int pc) {
    path->pc = pc;
    path->turn = 2 * pc;
}

/* A path that loops waits just after the loop's last instruction, until the rest of the body has caught up. */
static void loop_back(lc_path *path, int pc, int last_pc) {
    path->pc = pc;
    path->turn = 2 * last_pc + 1;
}

static void jump(lc_tracer *t, int target) {
    lc_frame *frame = t->frame;
    if (target > frame->pc) {
        go_to(frame->running, target);
        return;
    }
    int last_pc = frame->pc;
    for (int pc = frame->pc + 1; frame->waiting && pc < prototype_of(t)->code_count; pc++, t->work++) {
        lc_instruction other = lc_decode_instruction(prototype_of(t)->code[pc]);
        last_pc = other.op == OP_JMP && pc + 1 + other.jump == target ? pc : last_pc;
    }
    loop_back(frame->running, target, last_pc);
    frame->forked_loops += frame->forks != frame->forks_at_last_loop;
    frame->forks_at_last_loop = frame->forks;
    if (frame->forked_loops > MOST_FORKED_LOOPS)
        lc_trace_refuse(t, "this loop branches on the position, and has not ended after %d turns. " LOOP_ADVICE,
                        MOST_FORKED_LOOPS);
}

/* The running path goes on if the condition can hold, and where it fails a path goes to `otherwise_pc`. Returns whether
 * the first happened. A register that is `tested` is then known to be as true as `truth`, or the opposite. */
static bool branch(lc_tracer *t, lc_expr condition, int otherwise_pc, int tested, bool truth) {
    lc_path *path = t->frame->running;
    if (!condition) {
        lc_drop_running(t->frame);
        return false;
    }
    if (condition->most == 0)
        go_to(path, otherwise_pc);
    if (condition->most == 0 || condition->least == 1)
        return condition->least == 1;
    lc_path *other = lc_fork_path(t, condition);
    if (tested >= 0) {
        lc_traced value = get(t, tested);
        path->registers[tested] = lc_refine_value(t, value, truth);
        other->registers[tested] = lc_refine_value(t, value, !truth);
    }
    go_to(other, otherwise_pc);
    lc_queue_path(t->frame, other);
    return true;
}

/* The next instruction is a jump, which is taken where the condition equals the instruction's k. */
static bool test(lc_tracer *t, lc_instruction i, lc_expr condition, int tested) {
    if (condition && !i.k)
        condition = lc_unary(t->graph, LC_NOT, condition);
    return branch(t, condition, t->frame->pc + 2, tested, i.k);
}

static lc_traced arithmetic(lc_tracer *t, int code, lc_traced a, lc_traced b) {
    return lc_for_each_case(t, lc_arithmetic, code, a, b);
}

/* Registers a to a + 2 hold a numeric loop's index, limit and step; a + 3 is the variable. */
static lc_expr loop_continues(lc_tracer *t, int a) {
    lc_traced step = get(t, a + 2);
    bool upward = step.type == LC_INT ? step.bits > 0 : step.constant.real > 0;
    return lc_compare_values(t, LUA_OPLE, get(t, upward ? a : a + 1), get(t, upward ? a + 1 : a));
}

static void prepare_loop(lc_tracer *t, lc_instruction i) {
    lc_traced first = get(t, i.a), limit = get(t, i.a + 1), step = get(t, i.a + 2);
    if (step.kind != LC_TRACED_CONSTANT || !lc_is_number(step) ||
        lc_compare_values(t, LUA_OPEQ, step, lc_traced_int(0))->most)
        lc_trace_refuse(
            t, "the step of a `for` must be a constant other than 0; count the turns, and multiply inside the loop");
    if (!lc_is_concrete(first) || !lc_is_concrete(limit)) {
        lc_traced turns = arithmetic(t, LUA_OPIDIV, arithmetic(t, LUA_OPSUB, limit, first), step);
        lc_expr few = lc_compare_values(t, LUA_OPLT, turns, lc_traced_int(MOST_SYMBOLIC_TURNS));
        if (few && few->least == 0)
            lc_trace_refuse(t, "the bounds of this loop depend on the position or on a size. " LOOP_ADVICE);
    }
    if (step.type == LC_FLOAT)
        set(t, i.a, arithmetic(t, LUA_OPADD, first, lc_traced_float(0)));
    if (t->frame->running && branch(t, loop_continues(t, i.a), t->frame->pc + i.bx + 2, -1, true))
        set(t, i.a + 3, get(t, i.a));
}

static void advance_loop(lc_tracer *t, lc_instruction i) {
    set(t, i.a, arithmetic(t, LUA_OPADD, get(t, i.a), get(t, i.a + 2)));
    if (t->frame->running && branch(t, loop_continues(t, i.a), t->frame->pc + 1, -1, true)) {
        set(t, i.a + 3, get(t, i.a));
        loop_back(t->frame->running, t->frame->pc + 1 - i.bx, t->frame->pc);
    }
}

static lc_traced unless_nil(lc_tracer *t, int unused, lc_traced value, lc_traced none) {
    (void)t, (void)unused, (void)none;
    return value.kind == LC_TRACED_NIL ? LC_NEVER : value;
}

static void advance_iterator(lc_tracer *t, lc_instruction i) {
    lc_traced key = get(t, i.a + 4);
    if (branch(t, lc_unary(t->graph, LC_NOT, lc_compare_values(t, LUA_OPEQ, key, LC_NIL)), t->frame->pc + 1, -1,
               true)) {
        loop_back(t->frame->running, t->frame->pc + 1 - i.bx, t->frame->pc);
        key = lc_for_each_case(t, unless_nil, 0, key, LC_NIL);
        set(t, i.a + 2, key);
        set(t, i.a + 4, key);
    }
}

/* `count` registers from `first` on; or, if it is negative, all up to the last call's results, and those. */
static lc_traced_list gather(lc_tracer *t, int first, int count) {
    const lc_path *path = t->frame->running;
    int in_registers = count < 0 ? path->spill_register - first : count, spilt = count < 0 ? path->spill.count : 0;
    lc_traced_list list = lc_new_list(t, in_registers + spilt);
    for (int j = 0; j < list.count; j++)
        list.at[j] = j < in_registers ? get(t, first + j) : path->spill.at[j - in_registers];
    return list;
}

static void scatter(lc_tracer *t, int first, int count, lc_traced_list values) {
    lc_path *path = t->frame->running;
    path->spill = values;
    path->spill_register = first;
    if (values.count < 0)
        lc_drop_running(t->frame);
    for (int j = 0; j < count; j++)
        set(t, first + j, j < values.count ? values.at[j] : LC_NIL);
}

static void leave(lc_tracer *t, int first, int count) {
    lc_frame *frame = t->frame;
    lc_path *path = frame->running;
    path->spill = gather(t, first, count);
    lc_close_cells(t, 0);
    path->next = frame->returned;
    frame->returned = path;
    frame->running = NULL;
}

static void store_list(lc_tracer *t, lc_instruction i) {
    lc_traced_list values = gather(t, i.a + 1, i.b ? i.b : -1);
    int64_t before = i.c + (i.k ? (int64_t)extra_argument(t) << 8 : 0);
    for (int j = 0; j < values.count; j++)
        lc_trace_store(t, get(t, i.a), lc_traced_int(before + j + 1), values.at[j]);
}

static void concatenate(lc_tracer *t, lc_instruction i) {
    luaL_checkstack(t->lua, i.b + LUA_MINSTACK, NULL);
    for (int j = 0; j < i.b; j++) {
        lc_traced part = get(t, i.a + j);
        if (!lc_is_concrete(part) || !(lc_is_number(part) || lc_lua_type(part) == LUA_TSTRING))
            lc_trace_refuse(t,
                            "`..` takes only constant strings and numbers here; for a key, nest tables, as in t[q][k]");
        lc_push_traced(t, part);
    }
    lua_concat(t->lua, i.b);
    lc_trace_spend(t, (int64_t)lua_rawlen(t->lua, -1) / 16);
    set(t, i.a, lc_pop_traced(t));
}

static _Noreturn void refuse_write(lc_tracer *t, lc_dump_text name) {
    lc_trace_refuse(
        t,
        "the function writes to '%.*s', which lies outside it. It must give the same answer every time: declare "
        "the variable `local` inside the function, and return what the caller needs",
        (int)name.bytes, name.text);
}

static void store_in_upvalue(lc_tracer *t, lc_instruction i) {
    lc_dump_text name = prototype_of(t)->upvalues[i.a].name;
    if (name.bytes == strlen("_ENV") && memcmp(name.text, "_ENV", name.bytes) == 0)
        refuse_write(t, prototype_of(t)->constants[i.b].string);
    lc_trace_store(t, upvalue(t, i.a), constant(t, i.b), operand_c(t, i));
}

static void set_indexed(lc_tracer *t, int index, lc_traced container, lc_traced key) {
    set(t, index, lc_for_each_case(t, lc_trace_index, 0, container, key));
}

static void execute(lc_tracer *t, lc_instruction i) {
    lc_path *path = t->frame->running;
    /* clang-format off */
    switch (i.op) {
    case OP_MOVE:       set(t, i.a, path->registers[i.b]); break;
    case OP_LOADI:      set(t, i.a, lc_traced_int(i.signed_bx)); break;
    case OP_LOADF:      set(t, i.a, lc_traced_float(i.signed_bx)); break;
    case OP_LOADK:      set(t, i.a, constant(t, i.bx)); break;
    case OP_LOADKX:     set(t, i.a, constant(t, extra_argument(t))); break;
    case OP_LOADFALSE:  set(t, i.a, lc_traced_bool(false)); break;
    case OP_LFALSESKIP: set(t, i.a, lc_traced_bool(false)); go_to(path, path->pc + 1); break;
    case OP_LOADTRUE:   set(t, i.a, lc_traced_bool(true)); break;
    case OP_LOADNIL:    scatter(t, i.a, i.b + 1, (lc_traced_list){0}); break;

    case OP_GETUPVAL:   set(t, i.a, upvalue(t, i.b)); break;
    case OP_GETTABUP:   set_indexed(t, i.a, upvalue(t, i.b), constant(t, i.c)); break;
    case OP_GETTABLE:   set_indexed(t, i.a, get(t, i.b), get(t, i.c)); break;
    case OP_GETI:       set_indexed(t, i.a, get(t, i.b), lc_traced_int(i.c)); break;
    case OP_GETFIELD:   set_indexed(t, i.a, get(t, i.b), constant(t, i.c)); break;
    case OP_SELF:       set(t, i.a + 1, get(t, i.b)); set_indexed(t, i.a, get(t, i.a + 1), operand_c(t, i)); break;
    case OP_SETUPVAL:   refuse_write(t, prototype_of(t)->upvalues[i.b].name);
    case OP_SETTABUP:   store_in_upvalue(t, i); break;
    case OP_SETTABLE:   lc_trace_store(t, get(t, i.a), get(t, i.b), operand_c(t, i)); break;
    case OP_SETI:       lc_trace_store(t, get(t, i.a), lc_traced_int(i.b), operand_c(t, i)); break;
    case OP_SETFIELD:   lc_trace_store(t, get(t, i.a), constant(t, i.b), operand_c(t, i)); break;
    case OP_NEWTABLE:   set(t, i.a, lc_new_table(t)); break;
    case OP_SETLIST:    store_list(t, i); break;

    case OP_ADDI:       set(t, i.a, arithmetic(t, LUA_OPADD, get(t, i.b), lc_traced_int(i.signed_c))); break;
    case OP_SHRI:       set(t, i.a, arithmetic(t, LUA_OPSHR, get(t, i.b), lc_traced_int(i.signed_c))); break;
    case OP_SHLI:       set(t, i.a, arithmetic(t, LUA_OPSHL, lc_traced_int(i.signed_c), get(t, i.b))); break;
    case OP_UNM:        set(t, i.a, arithmetic(t, LUA_OPUNM, get(t, i.b), LC_NIL)); break;
    case OP_BNOT:       set(t, i.a, arithmetic(t, LUA_OPBNOT, get(t, i.b), LC_NIL)); break;
    case OP_NOT:        set(t, i.a, lc_traced_expr(lc_unary(t->graph, LC_NOT, lc_truth(t, get(t, i.b))))); break;
    case OP_LEN:        set(t, i.a, lc_for_each_case(t, lc_trace_length, 0, get(t, i.b), LC_NIL)); break;
    case OP_CONCAT:     concatenate(t, i); break;

    case OP_JMP:        jump(t, path->pc + i.jump); break;
    case OP_EQ:         test(t, i, lc_compare_values(t, LUA_OPEQ, get(t, i.a), get(t, i.b)), -1); break;
    case OP_LT:         test(t, i, lc_compare_values(t, LUA_OPLT, get(t, i.a), get(t, i.b)), -1); break;
    case OP_LE:         test(t, i, lc_compare_values(t, LUA_OPLE, get(t, i.a), get(t, i.b)), -1); break;
    case OP_EQK:        test(t, i, lc_compare_values(t, LUA_OPEQ, get(t, i.a), constant(t, i.b)), -1); break;
    case OP_EQI:        test(t, i, lc_compare_values(t, LUA_OPEQ, get(t, i.a), lc_traced_int(i.signed_b)), -1); break;
    case OP_LTI:        test(t, i, lc_compare_values(t, LUA_OPLT, get(t, i.a), lc_traced_int(i.signed_b)), -1); break;
    case OP_LEI:        test(t, i, lc_compare_values(t, LUA_OPLE, get(t, i.a), lc_traced_int(i.signed_b)), -1); break;
    case OP_GTI:        test(t, i, lc_compare_values(t, LUA_OPLT, lc_traced_int(i.signed_b), get(t, i.a)), -1); break;
    case OP_GEI:        test(t, i, lc_compare_values(t, LUA_OPLE, lc_traced_int(i.signed_b), get(t, i.a)), -1); break;
    case OP_TEST:       test(t, i, lc_truth(t, get(t, i.a)), i.a); break;
    case OP_TESTSET:    if (test(t, i, lc_truth(t, get(t, i.b)), i.b)) set(t, i.a, get(t, i.b));
                        break;

    case OP_CALL:       scatter(t, i.a, i.c - 1, lc_trace_call(t, get(t, i.a), gather(t, i.a + 1, i.b - 1))); break;
    case OP_TAILCALL:   scatter(t, i.a, -1, lc_trace_call(t, get(t, i.a), gather(t, i.a + 1, i.b - 1))); break;
    case OP_RETURN:     leave(t, i.a, i.b - 1); break;
    case OP_RETURN0:    leave(t, i.a, 0); break;
    case OP_RETURN1:    leave(t, i.a, 1); break;
    case OP_VARARG:     scatter(t, i.a, i.c - 1, t->frame->varargs); break;
    case OP_CLOSURE:    set(t, i.a, lc_make_closure(t, &prototype_of(t)->children[i.bx])); break;
    case OP_CLOSE:      lc_close_cells(t, i.a); break;
    case OP_TBC:        lc_trace_refuse(t, "<close> cannot be compiled; write a plain local");

    case OP_FORPREP:    prepare_loop(t, i); break;
    case OP_FORLOOP:    advance_loop(t, i); break;
    case OP_TFORPREP:   go_to(path, path->pc + i.bx); break;
    case OP_TFORCALL:   scatter(t, i.a + 4, i.c, lc_trace_call(t, get(t, i.a), gather(t, i.a + 1, 2))); break;
    case OP_TFORLOOP:   advance_iterator(t, i); break;

    default: /* The rest are operators, in the order of LUA_OPADD on, or serve metamethods and other instructions. */
        if (i.op >= OP_ADDK && i.op <= OP_BXORK)
            set(t, i.a, arithmetic(t, (int)i.op - OP_ADDK, get(t, i.b), constant(t, i.c)));
        else if (i.op >= OP_ADD && i.op <= OP_SHR)
            set(t, i.a, arithmetic(t, (int)i.op - OP_ADD, get(t, i.b), get(t, i.c)));
    }
    /* clang-format on */
}

void lc_trace_step(lc_tracer *t) {
    lc_frame *frame = t->frame;
    frame->pc = frame->running->pc;
    go_to(frame->running, frame->pc + 1);
    t->instructions++;
    lc_trace_spend(t, INSTRUCTION_WORK);
    execute(t, lc_decode_instruction(prototype_of(t)->code[frame->pc]));
}
