/* Parses the top level of a PTX module: creates its variables, finds its functions, and decodes each kernel. */
#include "tests/sim/ptx/parser.h"

#include <stdlib.h>

symbol *lc_find_symbol(parser *p, const char *name, u32 *register_index) {
    for (int i = (int)arrlen(p->symbols); i--;) {
        symbol *s = &p->symbols[i];
        const char *wanted = s->name, *rest = name;
        while (*wanted && *wanted == *rest)
            wanted++, rest++;
        if (*wanted || !*rest != !s->count)
            continue;
        for (*register_index = 0; (u8)(*rest - '0') < 10; rest++)
            *register_index = *register_index * 10 + (*rest - '0');
        if (!*rest && (!s->count || *register_index < s->count))
            return s;
    }
    return NULL;
}

symbol lc_parse_variable(parser *p, const ptx_type **type) {
    symbol s = {.kind = SYMBOL_ADDRESS};
    u32 elements = 1;
    for (*type = NULL; p->token[0] == '.';) {
        if (lc_accept(p, ".align")) {
            u32 alignment = lc_take_number(p, NULL);
            s.alignment = *type ? s.alignment : alignment; /* After the type, it describes what a .ptr points at. */
            continue;
        }
        if (p->token[1] == 'v')
            elements = p->token[2] - '0';
        *type = *type ? *type : lc_find_type(p->token + 1);
        lc_advance(p);
    }
    if (!*type)
        lc_parse_error(p, "unsupported type for", p->token);
    s.name = lc_take_name(p);
    s.bytes = elements * (*type)->bits * (*type)->count / 8;
    s.alignment = s.alignment ? s.alignment : s.bytes;
    for (; lc_accept(p, "["); lc_expect(p, "]"))
        s.bytes *= at_token(p, "]") ? 0 : lc_take_number(p, NULL);
    return s;
}

/* A number, or the address of an earlier variable: name, generic(name) or either plus an offset. */
static u64 parse_initial_value(parser *p, const ptx_type *type) {
    bool wrapped = lc_accept(p, "generic") && lc_accept(p, "(");
    u32 ignored;
    const symbol *s = lc_find_symbol(p, p->token, &ignored);
    if (!s)
        return lc_take_number(p, type);
    lc_advance(p);
    if (wrapped)
        lc_expect(p, ")");
    return s->value + (lc_accept(p, "+") ? lc_take_number(p, NULL) : 0);
}

static void parse_device_variable(parser *p, variable_allocator *allocate, void *owner) {
    const ptx_type *type;
    symbol s = lc_parse_variable(p, &type);
    s.space = SPACE_GLOBAL;
    s.value = allocate(owner, s.bytes);
    memset((void *)s.value, 0, s.bytes);
    arrput(p->symbols, s);
    arrput(p->module->variables, ((module_variable){strdup(s.name), s.value, s.bytes}));
    for (char *to = (char *)s.value; !lc_accept(p, ";");) {
        if (strchr("={,}", p->token[0])) {
            lc_advance(p);
            continue;
        }
        u64 value = parse_initial_value(p, type);
        to = mempcpy(to, &value, type->bits / 8);
    }
}

/* Notes where a function with a body starts, and skips it. */
static void index_function(parser *p, bool is_kernel) {
    definition d = {.is_kernel = is_kernel, .header = p->token_start};
    if (at_token(p, "("))
        lc_skip_past(p, ")");
    d.name = lc_take_name(p);
    while (!at_token(p, ";") && !at_token(p, "{"))
        lc_advance(p);
    if (lc_accept(p, ";"))
        return;
    arrput(p->definitions, d);
    int depth = 0;
    do {
        depth += (p->token[0] == '{') - (p->token[0] == '}');
        lc_advance(p);
    } while (depth);
}

static void parse_top_level(parser *p, variable_allocator *allocate, void *owner) {
    lc_seek(p, (text_position){p->module->ptx, 1});
    while (p->token[0]) {
        if (lc_accept(p, ".global") || lc_accept(p, ".const")) {
            parse_device_variable(p, allocate, owner);
        } else if (lc_accept(p, ".shared")) {
            const ptx_type *type;
            symbol s = lc_parse_variable(p, &type);
            s.kind = s.bytes ? SYMBOL_STATIC_SHARED : SYMBOL_DYNAMIC_SHARED;
            arrput(p->symbols, s);
        } else if (lc_accept(p, ".entry")) {
            index_function(p, true);
        } else if (lc_accept(p, ".func")) {
            index_function(p, false);
        } else {
            lc_advance(p);
        }
    }
}

static bool parse_or_fail(parser *p, variable_allocator *allocate, void *owner) {
    if (setjmp(p->on_error))
        return false;
    parse_top_level(p, allocate, owner);
    for (int i = 0; i < arrlen(p->definitions); i++)
        if (p->definitions[i].is_kernel)
            lc_decode_kernel(p, &p->definitions[i]);
    return true;
}

bool lc_parse_module(ptx_module *m, variable_allocator *allocate, void *owner) {
    parser p = {.module = m};
    bool parsed = parse_or_fail(&p, allocate, owner);
    for (int i = 0; i < arrlen(p.names); i++)
        free(p.names[i]);
    arrfree(p.names);
    arrfree(p.symbols);
    arrfree(p.definitions);
    arrfree(p.scope_parents);
    arrfree(p.constant_values);
    arrfree(p.label_uses);
    hmfree(p.constant_indices);
    shfree(p.labels);
    return parsed;
}

static void free_kernel(ptx_kernel *k) {
    for (int i = 0; i < arrlen(k->functions); i++) {
        free(k->functions[i].name);
        arrfree(k->functions[i].parameters);
    }
    arrfree(k->functions);
    arrfree(k->code);
    arrfree(k->operands);
    arrfree(k->jump_tables);
    arrfree(k->parameters);
    free(k->constants);
    free(k->name);
}

void lc_free_module(ptx_module *m) {
    for (int i = 0; i < arrlen(m->kernels); i++)
        free_kernel(&m->kernels[i]);
    for (int i = 0; i < arrlen(m->variables); i++)
        free(m->variables[i].name);
    for (int i = 0; i < shlen(m->forms); i++) {
        free(m->forms[i].value->mnemonic);
        free(m->forms[i].value);
    }
    arrfree(m->kernels);
    arrfree(m->variables);
    shfree(m->forms);
    free(m->ptx);
    free(m->cubin);
}
