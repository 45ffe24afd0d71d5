/* Lua 5.4's bytecode, as lua_dump writes it. */
#ifndef LC_BYTECODE_H
#define LC_BYTECODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In the order of their codes. */
/* clang-format off */
typedef enum {
    OP_MOVE, OP_LOADI, OP_LOADF, OP_LOADK, OP_LOADKX, OP_LOADFALSE, OP_LFALSESKIP, OP_LOADTRUE, OP_LOADNIL,
    OP_GETUPVAL, OP_SETUPVAL, OP_GETTABUP, OP_GETTABLE, OP_GETI, OP_GETFIELD,
    OP_SETTABUP, OP_SETTABLE, OP_SETI, OP_SETFIELD, OP_NEWTABLE, OP_SELF, OP_ADDI,
    OP_ADDK, OP_SUBK, OP_MULK, OP_MODK, OP_POWK, OP_DIVK, OP_IDIVK, OP_BANDK, OP_BORK, OP_BXORK, OP_SHRI, OP_SHLI,
    OP_ADD, OP_SUB, OP_MUL, OP_MOD, OP_POW, OP_DIV, OP_IDIV, OP_BAND, OP_BOR, OP_BXOR, OP_SHL, OP_SHR,
    OP_MMBIN, OP_MMBINI, OP_MMBINK, OP_UNM, OP_BNOT, OP_NOT, OP_LEN, OP_CONCAT, OP_CLOSE, OP_TBC, OP_JMP,
    OP_EQ, OP_LT, OP_LE, OP_EQK, OP_EQI, OP_LTI, OP_LEI, OP_GTI, OP_GEI, OP_TEST, OP_TESTSET,
    OP_CALL, OP_TAILCALL, OP_RETURN, OP_RETURN0, OP_RETURN1,
    OP_FORLOOP, OP_FORPREP, OP_TFORPREP, OP_TFORCALL, OP_TFORLOOP,
    OP_SETLIST, OP_CLOSURE, OP_VARARG, OP_VARARGPREP, OP_EXTRAARG,
} lc_opcode;
/* clang-format on */

/* Every reading of an instruction's bits; its opcode says which apply. */
typedef struct {
    lc_opcode op;
    int a, b, c, signed_b, signed_c, bx, signed_bx, ax, jump;
    bool k;
} lc_instruction;

/* Text inside the dump, with no terminator. */
typedef struct {
    const char *text;
    size_t bytes;
} lc_dump_text;

typedef struct {
    enum { LC_DUMP_NIL, LC_DUMP_BOOLEAN, LC_DUMP_INTEGER, LC_DUMP_FLOAT, LC_DUMP_STRING } kind;
    int64_t integer; /* also a boolean */
    double real;
    lc_dump_text string;
} lc_dump_constant;

typedef struct {
    bool in_register; /* of the enclosing function; otherwise it is one of that function's upvalues */
    int index;
    lc_dump_text name;
} lc_dump_upvalue;

typedef struct lc_prototype {
    int first_line, parameters, registers;
    bool is_vararg;
    int code_count, constant_count, upvalue_count, child_count;
    uint32_t *code;
    int *lines; /* for each instruction */
    lc_dump_constant *constants;
    lc_dump_upvalue *upvalues;
    struct lc_prototype *children;
} lc_prototype;

/* Gives zeroed memory, which its owner frees all at once, or NULL. */
typedef struct {
    void *(*allocate)(void *owner, size_t bytes);
    void *owner;
} lc_allocator;

/* Parses any bytes safely, in time and memory proportional to their number. Returns NULL, or what is wrong with them.
 * The result points into the dump. Operands are not verified: run only what Lua's own compiler wrote. */
const char *lc_parse_bytecode(const void *dump, size_t bytes, lc_allocator allocator, lc_prototype *out);

lc_instruction lc_decode_instruction(uint32_t word);

#endif
