/* Splits a mnemonic into its opcode, types, state spaces and modifiers. */
#include "tests/sim/instructions/instructions.h"

#include <stb_ds.h>
#include <stdio.h>

static const opcode *const opcode_tables[] = {
    lc_integer_opcodes,    lc_floating_opcodes,  lc_convert_opcodes, lc_memory_opcodes,
    lc_control_opcodes,    lc_warp_opcodes,      lc_barrier_opcodes, lc_mbarrier_opcodes,
    lc_async_copy_opcodes, lc_bulk_copy_opcodes, lc_mma_opcodes,     lc_wgmma_opcodes,
};

static const ptx_type types[] = {
    {"pred", KIND_BITS, 1, 1},           {"b8", KIND_BITS, 8, 1},
    {"b16", KIND_BITS, 16, 1},           {"b32", KIND_BITS, 32, 1},
    {"b64", KIND_BITS, 64, 1},           {"u8", KIND_UNSIGNED, 8, 1},
    {"u16", KIND_UNSIGNED, 16, 1},       {"u32", KIND_UNSIGNED, 32, 1},
    {"u64", KIND_UNSIGNED, 64, 1},       {"s8", KIND_SIGNED, 8, 1},
    {"s16", KIND_SIGNED, 16, 1},         {"s32", KIND_SIGNED, 32, 1},
    {"s64", KIND_SIGNED, 64, 1},         {"f16", KIND_FLOAT, 16, 1, 5, 10},
    {"f16x2", KIND_FLOAT, 16, 2, 5, 10}, {"bf16", KIND_FLOAT, 16, 1, 8, 7},
    {"bf16x2", KIND_FLOAT, 16, 2, 8, 7}, {"tf32", KIND_FLOAT, 32, 1, 8, 10},
    {"f32", KIND_FLOAT, 32, 1, 8, 23},   {"f32x2", KIND_FLOAT, 32, 2, 8, 23},
    {"f64", KIND_FLOAT, 64, 1, 11, 52},  {"e4m3x2", KIND_FLOAT, 8, 2, 4, 3},
    {"e5m2x2", KIND_FLOAT, 8, 2, 5, 2},
};

/* Defaults, hints, what the operands show anyway, and orderings that sequential execution always gives. */
static const char ignored_words[] =
    " rn full sync aligned uni idx r wrap row col parity tile noftz read v2 v4 v8 x1 x2 x4 1d 2d 3d 4d 5d"
    " ca cg cs lu cv wb wt nc volatile weak relaxed acquire release acq_rel sc cta cluster gpu gl sys"
    " proxy alias tensormap generic tensormap::generic mbarrier_init mbarrier::complete_tx::bytes bulk_group"
    " launch_dependents wait L1 L2 L2::64B L2::128B L2::256B L1::evict_normal L1::evict_first L1::evict_last"
    " L1::evict_unchanged L1::no_allocate L2::evict_normal L2::evict_first L2::evict_last fractional ";

const ptx_type *lc_find_type(const char *name) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (!strcmp(types[i].name, name))
            return &types[i];
    return NULL;
}

static state_space find_space(const char *word) {
    static const char *const names[] = {NULL, "shared", "local", "param", "global", "const"};
    for (size_t space = SPACE_SHARED; space < COUNT_OF(names); space++)
        if (strcspn(word, ":") == strlen(names[space]) && !strncmp(word, names[space], strlen(names[space])))
            return space;
    return SPACE_GENERIC;
}

static bool add_word(form *f, const char *word) {
#define MODIFIER_NAME(name) #name,
    static const char *const modifiers[] = {MODIFIERS(MODIFIER_NAME)};
    const ptx_type *type = lc_find_type(word);
    for (size_t i = 0; type && i < COUNT_OF(f->types); i++)
        if (!f->types[i])
            return (f->types[i] = f->type = type) != NULL;
    if (find_space(word))
        return (f->spaces[f->spaces[0] != SPACE_GENERIC] = find_space(word)) != SPACE_GENERIC;
    if (!strcmp(word, "L2::cache_hint"))
        word = "L2_cache_hint";
    for (int i = 0; i < MODIFIER_COUNT; i++)
        if (!strcmp(word, modifiers[i]))
            return f->modifiers[i] = true;
    char padded[64];
    snprintf(padded, sizeof padded, " %s ", word);
    return strstr(ignored_words, padded) || sscanf(word, "m%dn%dk%d", &f->m, &f->n, &f->k) >= 2;
}

static bool names_floats(const char *mnemonic) {
    const char *last_dot = strrchr(mnemonic, '.');
    const ptx_type *type = last_dot ? lc_find_type(last_dot + 1) : NULL;
    return type && type->kind == KIND_FLOAT;
}

static const opcode *find_opcode(const char *mnemonic) {
    const opcode *best = NULL;
    unsigned other_class = names_floats(mnemonic) ? FOR_INTEGERS : FOR_FLOATS;
    for (size_t table = 0; table < COUNT_OF(opcode_tables); table++)
        for (const opcode *row = opcode_tables[table]; row->name; row++) {
            size_t length = strlen(row->name);
            bool matches = !strncmp(mnemonic, row->name, length) && (mnemonic[length] == '.' || !mnemonic[length]);
            if (matches && !(row->flags & other_class) && (!best || length > strlen(best->name)))
                best = row;
        }
    return best;
}

const form *lc_find_form(ptx_module *m, const char *mnemonic) {
    form *known = shget(m->forms, mnemonic);
    if (known)
        return known;
    form f = {.opcode = find_opcode(mnemonic)};
    if (!f.opcode)
        return NULL;
    char *rest = strdupa(mnemonic + strlen(f.opcode->name));
    for (char *word; (word = strsep(&rest, "."));)
        if (*word && !add_word(&f, word))
            return NULL;
    for (const shortcut *row = lc_shortcuts; row->mnemonic; row++)
        if (!strcmp(row->mnemonic, mnemonic))
            f.shortcut = row;
    f.mnemonic = strdup(mnemonic);
    known = memcpy(malloc(sizeof f), &f, sizeof f);
    shput(m->forms, known->mnemonic, known);
    return known;
}
