/* Decodes one instruction: its guard, its operands, and the handler that will run it. */
#include "tests/sim/ptx/parser.h"

static operand constant(parser *p, u64 value) {
    u32 index = hmget(p->constant_indices, value);
    if (!index) {
        index = arrlen(p->constant_values);
        arrput(p->constant_values, value);
        hmput(p->constant_indices, value, index);
    }
    return (operand){index * CONSTANT_BYTES, BANK_CONSTANTS, .wide = true};
}

/* The cubin's PTX has lost its .local lines along with its .loc lines. The depot is given the stack that ptxas
 * reported, plus room for what ptxas kept in registers. */
static symbol *declare_local_depot(parser *p) {
    enum { PROMOTED_BYTES = 1024, ALIGNMENT = 16 };
    ptx_kernel *k = p->kernel;
    arrput(p->names, strdup(p->token));
    symbol s = {arrlast(p->names), SYMBOL_ADDRESS, SPACE_LOCAL, round_up(k->local_bytes, ALIGNMENT)};
    k->local_bytes = s.value + k->hardware_stack_bytes + PROMOTED_BYTES;
    arrput(p->symbols, s);
    return &arrlast(p->symbols);
}

static operand symbol_operand(parser *p, symbol *s, u32 register_index) {
    ptx_kernel *k = p->kernel;
    if (s->kind == SYMBOL_REGISTERS)
        return (operand){s->value + register_index, BANK_REGISTERS, .wide = s->bytes == 8, .predicate = !s->bytes};
    if (s->kind == SYMBOL_DYNAMIC_SHARED) {
        u32 alignment = s->alignment > 16 ? s->alignment : 16;
        if (alignment > p->dynamic_shared_alignment)
            p->dynamic_shared_alignment = alignment;
        return (operand){0, BANK_CONSTANTS, .wide = true};
    }
    if (s->kind == SYMBOL_STATIC_SHARED && !s->value) {
        s->value = round_up(SHARED_START + k->static_shared_bytes, s->alignment);
        k->static_shared_bytes = s->value + s->bytes - SHARED_START;
    }
    return constant(p, s->value);
}

static operand builtin_operand(parser *p) {
    static const char *const special[SPECIAL_REGISTER_COUNT] = {SPECIAL_REGISTERS};
    for (u32 i = 0; i < SPECIAL_REGISTER_COUNT; i++)
        if (at_token(p, special[i]))
            return (operand){i};
    if (at_token(p, "_"))
        return (operand){SINK_REGISTER};
    if (at_token(p, "WARP_SZ"))
        return constant(p, LANES);
    lc_parse_error(p, "unsupported operand", p->token);
}

static operand parse_operand(parser *p, instruction *in) {
    if (p->token[0] == '-' || (u8)(p->token[0] - '0') < 10)
        return constant(p, lc_take_number(p, in->form ? in->form->type : NULL));
    bool negated = lc_accept(p, "!");
    u32 register_index = 0;
    symbol *s = lc_find_symbol(p, p->token, &register_index);
    if (!s && !strncmp(p->token, "__local_depot", strlen("__local_depot")))
        s = declare_local_depot(p);
    operand o = s ? symbol_operand(p, s, register_index) : builtin_operand(p);
    o.negated = negated;
    if (s && s->space == SPACE_LOCAL && in->space == SPACE_PARAM)
        in->space = SPACE_LOCAL; /* A function's parameters are in its frame. */
    lc_advance(p);
    return o;
}

static void add_operand(parser *p, instruction *in, operand o) {
    arrput(p->kernel->operands, o);
    in->operand_count++;
}

/* Adds the operands of `a`, `a|b`, `{a, b}`, `[a+4]` or `[a, {b, c}]`. */
static void parse_argument(parser *p, instruction *in, bool written) {
    const char *closer = lc_accept(p, "[") ? "]" : lc_accept(p, "{") ? "}" : NULL;
    if (closer) {
        do
            parse_argument(p, in, written && *closer == '}');
        while (lc_accept(p, ","));
        lc_expect(p, closer);
        return;
    }
    do {
        operand o = parse_operand(p, in);
        o.written = written;
        while (lc_accept(p, "+") || at_token(p, "-"))
            o.displacement += (s64)lc_take_number(p, NULL);
        add_operand(p, in, o);
    } while (lc_accept(p, "|"));
}

static void end_argument(instruction *in) { in->argument_starts[++in->argument_count] = in->operand_count; }

static void parse_call_list(parser *p, instruction *in) {
    for (bool listed = lc_accept(p, "("); listed && !lc_accept(p, ")"); lc_accept(p, ",")) {
        u32 ignored;
        const symbol *s = lc_find_symbol(p, p->token, &ignored);
        if (!s || s->space != SPACE_LOCAL)
            lc_parse_error(p, "unsupported argument of a call", p->token);
        add_operand(p, in, constant(p, s->value));
        lc_advance(p);
    }
    end_argument(in);
    lc_accept(p, ",");
}

/* call (result), function, (arguments) */
static void parse_call(parser *p, instruction *in) {
    ptx_kernel *k = p->kernel;
    parse_call_list(p, in);
    if (p->token[0] == '%')
        lc_parse_error(p, "unsupported indirect call through", p->token);
    while (in->target < arrlenu(k->functions) && !at_token(p, k->functions[in->target].name))
        in->target++;
    if (in->target == p->function)
        lc_parse_error(p, "unsupported recursion in", p->token);
    if (in->target == arrlenu(k->functions))
        arrput(k->functions, (device_function){strdup(p->token)});
    lc_advance(p);
    lc_accept(p, ",");
    parse_call_list(p, in);
}

static void parse_arguments(parser *p, instruction *in) {
    const char *name = in->form->opcode->name;
    if (!strcmp(name, "call")) {
        parse_call(p, in);
        return;
    }
    if (!strcmp(name, "ret"))
        in->target = p->function;
    for (; !at_token(p, ";"); lc_accept(p, ",")) {
        if (in->argument_count == MAX_ARGUMENTS)
            lc_parse_error(p, "too many operands for", in->form->mnemonic);
        if (in->flags & BRANCHES || (in->argument_count == 1 && !strcmp(name, "brx")))
            lc_use_label(p, arrlen(p->kernel->code), false);
        else
            parse_argument(p, in, in->argument_count == 0 && !(in->flags & NO_RESULT));
        end_argument(in);
    }
}

/* A shortcut takes plain operands of exactly its widths. */
static bool fits_shortcut(const instruction *in, const operand *operands) {
    const shortcut *row = in->form->shortcut;
    if (!row || in->operand_count != in->argument_count || in->operand_count != row->operand_count)
        return false;
    for (int i = 0; i < in->operand_count; i++) {
        const operand *o = &operands[i];
        if (o->negated || o->displacement || (o->bank == BANK_REGISTERS && o->wide != (row->wide_operands >> i & 1)))
            return false;
    }
    return true;
}

void lc_parse_instruction(parser *p) {
    ptx_kernel *k = p->kernel;
    instruction in = {.guarded = lc_accept(p, "@")};
    operand guard = in.guarded ? parse_operand(p, &in) : (operand){0};
    in.line = p->token_start.line;
    in.form = lc_find_form(p->module, p->token);
    if (!in.form)
        lc_parse_error(p, "unsupported instruction", p->token);
    in.flags = in.form->opcode->flags;
    in.space = in.form->spaces[0];
    lc_advance(p);
    parse_arguments(p, &in);
    lc_expect(p, ";");
    const operand *operands = k->operands + arrlen(k->operands) - in.operand_count;
    in.run = fits_shortcut(&in, operands) ? in.form->shortcut->run : in.form->opcode->run;
    if (in.guarded)
        arrput(k->operands, guard);
    arrput(k->code, in);
}
