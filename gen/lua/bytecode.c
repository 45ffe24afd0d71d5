/* The parser of Lua 5.4's dumps. After its first problem, a reader gives only zeros. */
#include "gen/lua/bytecode.h"

#include <limits.h>
#include <string.h>

enum { DEEPEST_NESTING = 220, ABSOLUTE_LINE = -128, SMALLEST_FUNCTION_BYTES = 14 };
enum {
    TAG_NIL = 0,
    TAG_FALSE = 1,
    TAG_INTEGER = 3,
    TAG_STRING = 4,
    TAG_TRUE = 17,
    TAG_FLOAT = 19,
    TAG_LONG_STRING = 20
};

typedef struct {
    const char *next, *end;
    const char *problem;
    size_t promised_bytes; /* the least that the functions counted so far, but not yet read, will take */
    lc_allocator allocator;
} reader;

static void refuse(reader *in, const char *problem) { in->problem = in->problem ? in->problem : problem; }

static const char *take(reader *in, size_t bytes) {
    if (bytes > (size_t)(in->end - in->next))
        refuse(in, "the bytecode is cut short");
    if (in->problem)
        return NULL;
    in->next += bytes;
    return in->next - bytes;
}

static void read_into(reader *in, void *out, size_t bytes) {
    const char *source = take(in, bytes);
    if (source && bytes > 0)
        memcpy(out, source, bytes);
}

static int read_byte(reader *in) {
    unsigned char byte = 0;
    read_into(in, &byte, 1);
    return byte;
}

/* Seven bits to a byte, the highest first; the top bit marks the last byte. */
static int read_number(reader *in) {
    int number = 0;
    for (int byte = 0; !(byte & 0x80) && !in->problem;) {
        byte = read_byte(in);
        if (number > INT_MAX >> 7)
            refuse(in, "a number in the bytecode is too large");
        else
            number = number << 7 | (byte & 0x7f);
    }
    return in->problem ? 0 : number;
}

static lc_dump_text read_text(reader *in) {
    int size = read_number(in);
    const char *text = size > 0 ? take(in, (size_t)size - 1) : NULL;
    return text ? (lc_dump_text){text, (size_t)size - 1} : (lc_dump_text){"", 0};
}

/* Reads the count of an array whose elements take at least `dumped_bytes` each, and makes room for them. */
static void *read_array(reader *in, int *count, size_t dumped_bytes, size_t element_bytes) {
    *count = read_number(in);
    if ((size_t)*count * dumped_bytes + in->promised_bytes > (size_t)(in->end - in->next))
        refuse(in, "the bytecode is cut short");
    void *array = in->problem ? NULL : in->allocator.allocate(in->allocator.owner, (size_t)*count * element_bytes + 1);
    if (!array) {
        refuse(in, "no memory for the bytecode");
        *count = 0;
    }
    return array;
}

static lc_dump_constant read_constant(reader *in) {
    lc_dump_constant constant = {LC_DUMP_NIL};
    int tag = read_byte(in);
    if (tag == TAG_FALSE || tag == TAG_TRUE) {
        constant = (lc_dump_constant){LC_DUMP_BOOLEAN, tag == TAG_TRUE};
    } else if (tag == TAG_INTEGER) {
        constant.kind = LC_DUMP_INTEGER;
        read_into(in, &constant.integer, sizeof constant.integer);
    } else if (tag == TAG_FLOAT) {
        constant.kind = LC_DUMP_FLOAT;
        read_into(in, &constant.real, sizeof constant.real);
    } else if (tag == TAG_STRING || tag == TAG_LONG_STRING) {
        constant = (lc_dump_constant){LC_DUMP_STRING, .string = read_text(in)};
    } else if (tag != TAG_NIL) {
        refuse(in, "a constant in the bytecode has an unknown type");
    }
    return constant;
}

/* Each instruction has a step from the line before, or a mark that its line is the next one of a second list. */
static void read_lines(reader *in, lc_prototype *function) {
    int count;
    function->lines = read_array(in, &count, 1, sizeof *function->lines);
    if (count != function->code_count)
        refuse(in, "the bytecode has no line numbers");
    const char *steps = take(in, (size_t)count);
    int absolute_count = read_number(in);
    int64_t line = function->first_line;
    for (int i = 0; i < count && !in->problem; i++) {
        if ((signed char)steps[i] != ABSOLUTE_LINE) {
            line += (signed char)steps[i];
        } else {
            absolute_count--;
            read_number(in);
            line = read_number(in);
        }
        function->lines[i] = line < 0 || line > INT_MAX ? 0 : (int)line;
    }
    if (absolute_count != 0)
        refuse(in, "the bytecode's line numbers are inconsistent");
}

static void read_names(reader *in, lc_prototype *function) {
    for (int locals = read_number(in); locals > 0 && !in->problem; locals--) {
        read_text(in);
        read_number(in);
        read_number(in);
    }
    if (read_number(in) != function->upvalue_count)
        refuse(in, "the bytecode has no names for its upvalues");
    for (int i = 0; i < function->upvalue_count; i++)
        function->upvalues[i].name = read_text(in);
}

static void read_function(reader *in, lc_prototype *function, int depth) {
    if (depth > DEEPEST_NESTING)
        refuse(in, "the bytecode's functions are nested too deeply");
    read_text(in); /* the source's name */
    function->first_line = read_number(in);
    read_number(in); /* the last line */
    function->parameters = read_byte(in);
    function->is_vararg = read_byte(in);
    function->registers = read_byte(in);

    function->code = read_array(in, &function->code_count, sizeof(uint32_t), sizeof(uint32_t));
    read_into(in, function->code, (size_t)function->code_count * sizeof(uint32_t));
    function->constants = read_array(in, &function->constant_count, 1, sizeof(lc_dump_constant));
    for (int i = 0; i < function->constant_count; i++)
        function->constants[i] = read_constant(in);
    function->upvalues = read_array(in, &function->upvalue_count, 3, sizeof(lc_dump_upvalue));
    for (int i = 0; i < function->upvalue_count; i++) {
        function->upvalues[i].in_register = read_byte(in);
        function->upvalues[i].index = read_byte(in);
        read_byte(in); /* whether it is constant, or to be closed */
    }
    function->children = read_array(in, &function->child_count, SMALLEST_FUNCTION_BYTES, sizeof(lc_prototype));
    in->promised_bytes += (size_t)function->child_count * SMALLEST_FUNCTION_BYTES;
    for (int i = 0; i < function->child_count && !in->problem; i++) {
        in->promised_bytes -= SMALLEST_FUNCTION_BYTES;
        read_function(in, &function->children[i], depth + 1);
    }
    read_lines(in, function);
    read_names(in, function);
}

const char *lc_parse_bytecode(const void *dump, size_t bytes, lc_allocator allocator, lc_prototype *out) {
    /* The signature, version and format, bytes that text transfers damage, and the sizes of three types. */
    static const char header[] = "\x1bLua\x54\x00\x19\x93\r\n\x1a\n\x04\x08\x08";
    reader in = {dump, (const char *)dump + bytes, .allocator = allocator};
    const char *start = take(&in, sizeof header - 1);
    int64_t integer = 0;
    double real = 0;
    read_into(&in, &integer, sizeof integer);
    read_into(&in, &real, sizeof real);
    if (!start || memcmp(start, header, sizeof header - 1) != 0 || integer != 0x5678 || real != 370.5)
        return "the bytecode is not that of Lua 5.4 with 64-bit numbers";
    read_byte(&in); /* the count of upvalues, which the function repeats */
    *out = (lc_prototype){0};
    read_function(&in, out, 0);
    if (in.next != in.end)
        refuse(&in, "there are bytes after the bytecode");
    return in.problem;
}

lc_instruction lc_decode_instruction(uint32_t word) {
    int b = (int)(word >> 16 & 0xff), c = (int)(word >> 24), bx = (int)(word >> 15), ax = (int)(word >> 7);
    return (lc_instruction){.op = word & 0x7f,
                            .a = ax & 0xff,
                            .k = word >> 15 & 1,
                            .b = b,
                            .c = c,
                            .signed_b = b - 0x7f,
                            .signed_c = c - 0x7f,
                            .bx = bx,
                            .signed_bx = bx - 0xffff,
                            .ax = ax,
                            .jump = ax - 0xffffff};
}
