/* Decodes one kernel and the functions that it calls: parameters, declarations, scopes and labels. */
#include "tests/sim/ptx/parser.h"

#include <stdio.h>
#include <stdlib.h>

static parameter declare_in(parser *p, state_space space, u32 *used_bytes) {
    const ptx_type *type;
    symbol s = lc_parse_variable(p, &type);
    s.space = space;
    s.value = round_up(*used_bytes, s.alignment);
    *used_bytes = s.value + s.bytes;
    arrput(p->symbols, s);
    return (parameter){s.value, s.bytes};
}

static void parse_parameters(parser *p) {
    ptx_kernel *k = p->kernel;
    if (!lc_accept(p, "("))
        return;
    for (; !lc_accept(p, ")"); lc_accept(p, ",")) {
        lc_expect(p, ".param");
        if (p->function == 0)
            arrput(k->parameters, declare_in(p, SPACE_PARAM, &k->parameter_bytes));
        else
            arrput(k->functions[p->function].parameters, declare_in(p, SPACE_LOCAL, &k->local_bytes));
    }
}

static u32 parse_thread_count(parser *p) {
    u32 threads = 1;
    do
        threads *= lc_take_number(p, NULL);
    while (lc_accept(p, ","));
    return threads;
}

static void declare_registers(parser *p) {
    const ptx_type *type = lc_find_type(p->token + 1);
    if (!type)
        lc_parse_error(p, "unsupported register type", p->token);
    lc_advance(p);
    do {
        symbol s = {lc_take_name(p), SYMBOL_REGISTERS, .value = p->virtual_registers};
        s.bytes = type->bits * type->count / 8;
        if (lc_accept(p, "<")) {
            s.count = lc_take_number(p, NULL);
            lc_expect(p, ">");
        }
        p->virtual_registers += s.count ? s.count : 1;
        arrput(p->symbols, s);
    } while (lc_accept(p, ","));
}

static void parse_directive(parser *p) {
    if (lc_accept(p, ".reg")) {
        declare_registers(p);
    } else if (lc_accept(p, ".param") || lc_accept(p, ".local")) {
        declare_in(p, SPACE_LOCAL, &p->kernel->local_bytes);
    } else if (lc_accept(p, ".shared")) {
        const ptx_type *type;
        symbol s = lc_parse_variable(p, &type);
        s.kind = SYMBOL_STATIC_SHARED;
        arrput(p->symbols, s);
    } else if (!at_token(p, ".pragma")) {
        lc_parse_error(p, "unsupported directive", p->token);
    }
    lc_skip_past(p, ";");
}

void lc_use_label(parser *p, u32 index, bool in_table) {
    arrput(p->label_uses, ((label_use){lc_take_name(p), p->scope, index, in_table}));
}

static void define_label(parser *p) {
    ptx_kernel *k = p->kernel;
    char key[MAX_TOKEN_BYTES + 16];
    snprintf(key, sizeof key, "%u %s", p->scope, p->token);
    lc_skip_past(p, ":");
    if (!lc_accept(p, ".branchtargets")) {
        shput(p->labels, key, arrlen(k->code));
        return;
    }
    u32 table = arrlen(k->jump_tables);
    shput(p->labels, key, table);
    arrput(k->jump_tables, 0);
    for (; !lc_accept(p, ";"); lc_accept(p, ",")) {
        lc_use_label(p, arrlen(k->jump_tables), true);
        arrput(k->jump_tables, 0);
        k->jump_tables[table]++;
    }
}

static void resolve_labels(parser *p) {
    for (const label_use *use = p->label_uses; use < p->label_uses + arrlen(p->label_uses); use++) {
        ptrdiff_t found = -1;
        for (u32 scope = use->scope; scope && found < 0; scope = p->scope_parents[scope]) {
            char key[MAX_TOKEN_BYTES + 16];
            snprintf(key, sizeof key, "%u %s", scope, use->name);
            found = shgeti(p->labels, key);
        }
        if (found < 0)
            lc_parse_error(p, "unknown label", use->name);
        u32 *target = use->in_table ? &p->kernel->jump_tables[use->index] : &p->kernel->code[use->index].target;
        *target = p->labels[found].value;
    }
}

static void parse_scope(parser *p) {
    size_t outer_symbols = arrlenu(p->symbols);
    arrput(p->scope_parents, p->scope);
    p->scope = arrlen(p->scope_parents) - 1;
    while (!lc_accept(p, "}")) {
        if (lc_accept(p, "{"))
            parse_scope(p);
        else if (p->token[0] == '.')
            parse_directive(p);
        else if (p->next.at[strspn(p->next.at, " \t")] == ':')
            define_label(p);
        else if (!lc_accept(p, ";"))
            lc_parse_instruction(p);
    }
    p->scope = p->scope_parents[p->scope];
    arrsetlen(p->symbols, outer_symbols);
}

static void parse_function(parser *p, const definition *d) {
    ptx_kernel *k = p->kernel;
    size_t outer_symbols = arrlenu(p->symbols);
    device_function *f = &k->functions[p->function];
    f->defined = true;
    f->entry = arrlen(k->code);
    if (!d->is_kernel) {
        f->return_address_offset = round_up(k->local_bytes, 4);
        k->local_bytes = f->return_address_offset + 4;
    }
    lc_seek(p, d->header);
    parse_parameters(p);
    lc_advance(p);
    parse_parameters(p);
    while (!lc_accept(p, "{")) {
        if (lc_accept(p, ".maxntid"))
            k->max_threads = parse_thread_count(p);
        else if (lc_accept(p, ".reqntid"))
            k->max_threads = k->required_threads = parse_thread_count(p);
        else if (at_token(p, ".reqnctapercluster"))
            lc_parse_error(p, "unsupported directive", p->token);
        else
            lc_advance(p);
    }
    parse_scope(p);
    arrsetlen(p->symbols, outer_symbols);
    /* Control may fall off the end. */
    u32 line = p->token_start.line;
    lc_seek(p, (text_position){"ret;", line});
    lc_parse_instruction(p);
}

static void build_constants(parser *p) {
    ptx_kernel *k = p->kernel;
    p->constant_values[0] = round_up(SHARED_START + k->static_shared_bytes, p->dynamic_shared_alignment);
    k->static_shared_bytes = p->constant_values[0] - SHARED_START;
    k->constants = aligned_alloc(SLOT_BYTES, arrlenu(p->constant_values) * CONSTANT_BYTES);
    for (int i = 0; i < arrlen(p->constant_values); i++) {
        u32 *narrow = (u32 *)(k->constants + i * CONSTANT_BYTES);
        u64 *wide = (u64 *)(narrow + LANES);
        for (int lane = 0; lane < LANES; lane++)
            narrow[lane] = wide[lane] = p->constant_values[i];
    }
}

static void start_kernel(parser *p, const char *name) {
    arrput(p->module->kernels, ((ptx_kernel){strdup(name), p->module, .max_threads = 1024}));
    p->kernel = &arrlast(p->module->kernels);
    lc_read_kernel_resources(p->kernel);
    arrput(p->kernel->functions, (device_function){strdup(name)});
    p->virtual_registers = FIRST_DECLARED_REGISTER;
    p->dynamic_shared_alignment = 1;
    arrfree(p->label_uses);
    arrfree(p->scope_parents);
    arrput(p->scope_parents, 0);
    arrfree(p->constant_values);
    arrput(p->constant_values, 0);
    hmfree(p->constant_indices);
    shfree(p->labels);
    sh_new_arena(p->labels);
    for (int i = 0; i < arrlen(p->symbols); i++)
        if (p->symbols[i].kind == SYMBOL_STATIC_SHARED)
            p->symbols[i].value = 0;
}

void lc_decode_kernel(parser *p, const definition *entry) {
    start_kernel(p, entry->name);
    ptx_kernel *k = p->kernel;
    /* Each call adds its callee to the list. */
    for (p->function = 0; p->function < arrlenu(k->functions); p->function++)
        for (int i = 0; i < arrlen(p->definitions); i++)
            if (!strcmp(p->definitions[i].name, k->functions[p->function].name))
                parse_function(p, &p->definitions[i]);
    resolve_labels(p);
    build_constants(p);
    k->local_bytes = round_up(k->local_bytes, 16);
    operand *next = k->operands;
    for (instruction *in = k->code; in < k->code + arrlen(k->code); in++) {
        in->operands = next;
        next += in->operand_count + in->guarded;
    }
    lc_assign_registers(k, p->virtual_registers);
}
