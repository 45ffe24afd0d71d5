/* A kernel after decoding: instructions that each point at their handler, over numbered register slots. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t s32;
typedef int64_t s64;
typedef u32 lane_mask;

enum { LANES = 32, SLOT_BYTES = LANES * 4, MAX_ARGUMENTS = 9 };
#define ALL_LANES 0xffffffffu
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static inline u64 round_up(u64 value, u64 multiple) { return (value + multiple - 1) / multiple * multiple; }

typedef enum { SPACE_GENERIC, SPACE_SHARED, SPACE_LOCAL, SPACE_PARAM, SPACE_GLOBAL, SPACE_CONST } state_space;

typedef struct {
    const char *name;
    enum { KIND_BITS, KIND_UNSIGNED, KIND_SIGNED, KIND_FLOAT } kind;
    int bits, count; /* `count` elements of `bits` each are packed into a register. */
    int exponent_bits, fraction_bits;
} ptx_type;

/* The words of a mnemonic that handlers ask about. form.c lists those that change nothing here. */
// clang-format off
#define MODIFIERS(X) \
    X(eq) X(ne) X(lt) X(le) X(gt) X(ge) X(lo) X(ls) X(hi) X(hs) X(equ) X(neu) X(ltu) X(leu) X(gtu) X(geu) X(num) X(nan) \
    X(rz) X(rm) X(rp) X(rna) X(rni) X(rzi) X(rmi) X(rpi) X(approx) X(ftz) X(sat) X(satfinite) X(relu) X(NaN) X(wide) \
    X(and) X(or) X(xor) X(add) X(min) X(max) X(inc) X(dec) X(exch) X(cas) X(popc) X(up) X(down) X(bfly) X(all) X(any) \
    X(ballot) X(l) X(clamp) X(shiftamt) X(to) X(trans) X(noinc) X(expect_tx) X(tensor) X(finite) X(infinite) X(number) \
    X(notanumber) X(normal) X(subnormal) X(async) X(L2_cache_hint)
// clang-format on
#define MODIFIER_INDEX(name) MODIFIER_##name,
enum { MODIFIERS(MODIFIER_INDEX) MODIFIER_COUNT };
#define HAS(form, name) ((form)->modifiers[MODIFIER_##name])

typedef struct warp warp;
typedef struct instruction instruction;
typedef struct form form;
typedef void instruction_handler(warp *w, const instruction *in, lane_mask lanes);

enum {
    NO_RESULT = 1 << 0,    /* The first argument is read, not written. Addresses never need this. */
    FOR_INTEGERS = 1 << 1, /* The row applies only if the last type is of this class. */
    FOR_FLOATS = 1 << 2,
    BRANCHES = 1 << 3,       /* bra, which the interpreter does itself. */
    JUMPS = 1 << 4,          /* The handler sets its lanes' program counters. */
    MAY_STALL = 1 << 5,      /* The handler may call lc_stall, or end the warp's turn. */
    WHOLE_WARP = 1 << 6,     /* Waits for every live lane: the .aligned instructions. */
    MEMBER_LANES = 1 << 7,   /* Waits for the lanes that its last operand names. */
    ASYNC_OPERANDS = 1 << 8, /* Uses its vector operands after it returns. */
    COPIES = 1 << 9,         /* mov, which may pass on a result that is still in flight. */
    CONTROL = BRANCHES | JUMPS | MAY_STALL | WHOLE_WARP | MEMBER_LANES,
};

/* One row of an instruction table. The row with the longest name that starts the mnemonic is chosen. */
typedef struct {
    const char *name;
    instruction_handler *run;
    unsigned flags;
    u64 (*on_bits)(const form *f, u64 a, u64 b, u64 c, u64 d);       /* For lc_run_on_bits. */
    double (*on_reals)(const form *f, double a, double b, double c); /* For lc_run_on_reals. */
} opcode;

/* A vectorised handler for one exact mnemonic; bit i of `wide_operands` says that operand i has 64 bits. */
typedef struct {
    const char *mnemonic;
    instruction_handler *run;
    unsigned operand_count, wide_operands;
} shortcut;

/* A parsed mnemonic, shared by the instructions that spell it. */
struct form {
    char *mnemonic;
    const opcode *opcode;
    const shortcut *shortcut;
    const ptx_type *types[4], *type; /* `type` is the last one. */
    state_space spaces[2];
    int m, n, k;
    bool modifiers[MODIFIER_COUNT];
};

enum { BANK_REGISTERS, BANK_CONSTANTS };

/* 32-bit lanes start `at` bytes into the bank, and 64-bit lanes one slot later. A constant has both. */
typedef struct {
    u32 at;
    u8 bank;
    bool wide, predicate, negated, written;
    s64 displacement; /* Of an address. */
} operand;

struct instruction {
    instruction_handler *run;
    operand *operands; /* All arguments' registers in a row, then the guard if there is one. */
    const form *form;
    u32 target; /* A label's instruction, a function's index or the start of a jump table. */
    u32 line;
    u16 flags, operand_count;
    u8 argument_starts[MAX_ARGUMENTS + 1], argument_count;
    u8 space;
    bool guarded;
};

static inline const operand *argument(const instruction *in, int index) {
    return in->operands + in->argument_starts[index];
}
static inline int argument_length(const instruction *in, int index) {
    return in->argument_starts[index + 1] - in->argument_starts[index];
}

typedef struct {
    u32 offset, bytes;
} parameter;

/* Kernels do not recurse, so each function has one fixed frame in local memory. */
typedef struct {
    char *name;
    bool defined;
    u32 entry, return_address_offset;
    parameter *parameters; /* The result, if any, comes first. */
} device_function;

// clang-format off
#define SPECIAL_REGISTERS \
    "%tid.x", "%tid.y", "%tid.z", "%ntid.x", "%ntid.y", "%ntid.z", "%ctaid.x", "%ctaid.y", "%ctaid.z", \
    "%nctaid.x", "%nctaid.y", "%nctaid.z", "%laneid", "%warpid", "%smid", "%nsmid", "%dynamic_smem_size", \
    "%lanemask_eq", "%lanemask_lt", "%lanemask_le", "%lanemask_gt", "%lanemask_ge"
// clang-format on
enum { SPECIAL_REGISTER_COUNT = 22 };

/* Shared addresses start here, after the part that the driver reserves. */
enum { SHARED_START = 1024 };

typedef struct ptx_module ptx_module;

/* Pointers to several things are stb_ds arrays. */
typedef struct {
    char *name;
    const ptx_module *module;
    instruction *code;
    operand *operands;
    u32 *jump_tables; /* Each is a length, then its targets. */
    device_function *functions;
    parameter *parameters;
    char *constants;
    u32 register_slots, parameter_bytes, local_bytes;
    u32 static_shared_bytes; /* With the padding that aligns the dynamic part. */
    u32 max_threads, required_threads;
    u32 hardware_registers, hardware_stack_bytes; /* As ptxas reported them. */
} ptx_kernel;

typedef struct {
    char *name;
    u64 address, bytes;
} module_variable;

typedef struct {
    char *key;
    form *value;
} form_entry;

struct ptx_module {
    u8 *cubin;
    char *ptx;
    int target;         /* 90 for sm_90a. */
    char target_suffix; /* 'a', 'f' or 0. */
    ptx_kernel *kernels;
    module_variable *variables;
    form_entry *forms;
};

typedef u64 variable_allocator(void *owner, size_t bytes);

/* Copies the cubin and finds its PTX. Says why on stderr if it cannot. */
bool lc_open_cubin(ptx_module *m, const void *image);
/* Decodes every kernel. Says why on stderr if it cannot. */
bool lc_parse_module(ptx_module *m, variable_allocator *allocate, void *owner);
void lc_free_module(ptx_module *m);

const u8 *lc_cubin_section(const ptx_module *m, const char *name, size_t *bytes);
void lc_read_kernel_resources(ptx_kernel *k);
/* Prints a PTX line on stderr, with the CUDA source lines that it came from. */
void lc_print_location(const ptx_module *m, u32 ptx_line);

const ptx_type *lc_find_type(const char *name);
/* Returns NULL if the simulator lacks the instruction or one of its modifiers. */
const form *lc_find_form(ptx_module *m, const char *mnemonic);
