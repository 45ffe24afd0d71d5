/* The state of decoding one module. ptxas has accepted the text, so only what the simulator lacks is an error. */
#pragma once

#include "tests/sim/ptx/program.h"

#include <setjmp.h>
#include <stb_ds.h>
#include <string.h>

enum { MAX_TOKEN_BYTES = 1024 };

typedef struct {
    const char *at;
    u32 line;
} text_position;

typedef struct {
    char *name;
    enum { SYMBOL_REGISTERS, SYMBOL_ADDRESS, SYMBOL_STATIC_SHARED, SYMBOL_DYNAMIC_SHARED } kind;
    state_space space;
    u64 value;            /* An address, or the first virtual register. Shared variables get theirs on first use. */
    u32 bytes, alignment; /* For registers, the bytes of one. */
    u32 count;            /* Of registers declared as name<count>. */
} symbol;

typedef struct {
    char *name;
    bool is_kernel;
    text_position header;
} definition;

typedef struct {
    char *name;
    u32 scope, index; /* Into the code, or into the jump tables. */
    bool in_table;
} label_use;

typedef struct {
    u64 key;
    u32 value;
} constant_entry;

typedef struct {
    char *key; /* "scope name" */
    u32 value;
} label_entry;

typedef struct {
    ptx_module *module;
    jmp_buf on_error;
    text_position next, token_start;
    char token[MAX_TOKEN_BYTES];
    size_t token_bytes;
    symbol *symbols; /* Inner scopes come last. */
    definition *definitions;
    char **names; /* Owns every name above and below. */

    /* Of the kernel being decoded. */
    ptx_kernel *kernel;
    u32 function, scope, *scope_parents;
    u32 virtual_registers, dynamic_shared_alignment;
    u64 *constant_values; /* The first stands for the start of dynamic shared memory. */
    constant_entry *constant_indices;
    label_entry *labels;
    label_use *label_uses;
} parser;

/* Until registers are assigned, an operand's `at` is a virtual register: the special ones, the sink, the rest. */
enum { SINK_REGISTER = SPECIAL_REGISTER_COUNT, FIRST_DECLARED_REGISTER, CONSTANT_BYTES = 3 * SLOT_BYTES };

_Noreturn void lc_parse_error(parser *p, const char *problem, const char *subject);
void lc_advance(parser *p);
void lc_seek(parser *p, text_position position);
static inline bool at_token(const parser *p, const char *text) { return !strcmp(p->token, text); }
bool lc_accept(parser *p, const char *text);
void lc_expect(parser *p, const char *text);
void lc_skip_past(parser *p, const char *text);
/* Returns a copy of the token that lasts as long as the parser, and advances. */
char *lc_take_name(parser *p);
/* Returns the bits of an integer, or of a float in the given type's precision. */
u64 lc_take_number(parser *p, const ptx_type *type);

symbol *lc_find_symbol(parser *p, const char *name, u32 *register_index);
/* Parses what follows a state space, up to the initialiser or the separator. */
symbol lc_parse_variable(parser *p, const ptx_type **type);
void lc_decode_kernel(parser *p, const definition *entry);
void lc_parse_instruction(parser *p);
void lc_use_label(parser *p, u32 index, bool in_table);
void lc_assign_registers(ptx_kernel *k, u32 virtual_registers);
