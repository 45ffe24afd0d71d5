/* Integer and bit instructions, one lane at a time. */
#include "tests/sim/instructions/instructions.h"

void lc_run_on_bits(warp *w, const instruction *in, lane_mask lanes) {
    EACH_LANE(lane, lanes) {
        u64 sources[4] = {0};
        for (int i = 1; i < in->operand_count && i <= 4; i++)
            sources[i - 1] = read_lane(w, &in->operands[i], lane);
        write_lane(w, in->operands, lane,
                   in->form->opcode->on_bits(in->form, sources[0], sources[1], sources[2], sources[3]));
    }
}

#define UNUSED __attribute__((unused))
#define ON_BITS(name) static u64 name(UNUSED const form *f, u64 a, UNUSED u64 b, UNUSED u64 c, UNUSED u64 d)

static bool is_signed(const form *f) { return f->type->kind == KIND_SIGNED; }
static __int128 value_of(const form *f, u64 bits) {
    return is_signed(f) ? (__int128)(s64)extend(f->type, bits) : (__int128)extend(f->type, bits);
}
static u64 saturate(const form *f, __int128 value) {
    return !HAS(f, sat) ? (u64)value : value > INT32_MAX ? INT32_MAX : value < INT32_MIN ? (u64)INT32_MIN : (u64)value;
}
static u64 rectify(const form *f, u64 value) { return HAS(f, relu) && value_of(f, value) < 0 ? 0 : value; }

ON_BITS(add) { return saturate(f, value_of(f, a) + value_of(f, b)); }
ON_BITS(subtract) { return saturate(f, value_of(f, a) - value_of(f, b)); }
ON_BITS(multiply_add) {
    unsigned __int128 whole = (unsigned __int128)value_of(f, a) * (unsigned __int128)value_of(f, b);
    u64 part = HAS(f, hi) ? whole >> f->type->bits : whole;
    return HAS(f, sat) ? add(f, part, c, 0, 0) : part + c;
}
ON_BITS(multiply_add_24) {
    s64 whole = is_signed(f) ? sign_extend(a, 24) * sign_extend(b, 24) : (s64)(low_bits(a, 24) * low_bits(b, 24));
    return add(f, HAS(f, hi) ? whole >> 16 : whole, c, 0, 0);
}
/* Dividing by zero does not trap; the hardware gives all ones. */
ON_BITS(divide) { return value_of(f, b) ? (u64)(value_of(f, a) / value_of(f, b)) : ~0ull; }
ON_BITS(remainder_of) { return value_of(f, b) ? (u64)(value_of(f, a) % value_of(f, b)) : ~0ull; }
ON_BITS(absolute) { return value_of(f, a) < 0 ? -a : a; }
ON_BITS(negate) { return -a; }
ON_BITS(minimum) { return rectify(f, value_of(f, a) < value_of(f, b) ? a : b); }
ON_BITS(maximum) { return rectify(f, value_of(f, a) > value_of(f, b) ? a : b); }
ON_BITS(add_distance) { return c + (value_of(f, a) < value_of(f, b) ? b - a : a - b); }
ON_BITS(bitwise_and) { return a & b; }
ON_BITS(bitwise_or) { return a | b; }
ON_BITS(bitwise_xor) { return a ^ b; }
ON_BITS(bitwise_not) { return ~a; }
ON_BITS(logical_not) { return !extend(f->type, a); }
ON_BITS(select_by) { return c & 1 ? a : b; }
ON_BITS(shift_left) { return (u32)b >= 64 ? 0 : a << (u32)b; }
ON_BITS(shift_right) { return value_of(f, a) >> ((u32)b > 64 ? 64 : (u32)b); }
ON_BITS(count_ones) { return __builtin_popcountll(extend(f->type, a)); }

static int bit_length(u64 value) { return value ? 64 - __builtin_clzll(value) : 0; }
/* A bit position or width under .clamp or .wrap. */
static u32 bounded_width(const form *f, u32 width) { return !HAS(f, clamp) ? width % 32 : width > 32 ? 32 : width; }

ON_BITS(count_leading_zeros) { return f->type->bits - bit_length(extend(f->type, a)); }
ON_BITS(find_top_bit) {
    int length = bit_length(extend(f->type, value_of(f, a) < 0 ? ~a : a));
    return !length ? UINT32_MAX : (u32)(HAS(f, shiftamt) ? f->type->bits - length : length - 1);
}
ON_BITS(reverse_bits) {
    u64 result = 0;
    for (int i = 0; i < f->type->bits; i++)
        result = result << 1 | (a >> i & 1);
    return result;
}
ON_BITS(extract_field) {
    int length = (u8)c > 64 ? 64 : (u8)c;
    u64 field = shift_right(f, a, (u8)b, 0, 0);
    return length && is_signed(f) ? (u64)sign_extend(field, length) : low_bits(field, length);
}
ON_BITS(insert_field) {
    u64 mask = shift_left(f, low_bits(~0ull, (u8)d), (u8)c, 0, 0);
    return (b & ~mask) | (shift_left(f, a, (u8)c, 0, 0) & mask);
}
ON_BITS(bit_mask) { return low_bits(~0ull, bounded_width(f, b)) << bounded_width(f, a); }
ON_BITS(extend_field) { return extract_field(f, a, 0, bounded_width(f, b), 0); }
ON_BITS(funnel_shift) {
    u64 pair = b << 32 | (u32)a;
    return HAS(f, l) ? pair << bounded_width(f, c) >> 32 : pair >> bounded_width(f, c);
}
ON_BITS(permute_bytes) {
    u64 pair = b << 32 | (u32)a, result = 0;
    for (int i = 0; i < 4; i++, c >>= 4) {
        u8 byte = pair >> (c & 7) * 8;
        result |= (u64)(c & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
}
ON_BITS(logic_table) {
    u64 result = 0;
    for (int row = 0; row < 8; row++)
        if (d >> row & 1)
            result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}
ON_BITS(find_nth_set) {
    s32 offset = (s32)c, step = offset > 0 ? 1 : -1;
    if (!offset)
        return a >> b % 32 & 1 ? b : UINT32_MAX;
    for (u32 position = b; position < 32; position += step)
        if (a >> position & 1 && !(offset -= step))
            return position;
    return UINT32_MAX;
}

/* add.cc, addc, sub.cc and subc. */
static void run_with_carry(warp *w, const instruction *in, lane_mask lanes) {
    const char *name = in->form->opcode->name;
    bool subtracts = name[0] == 's', takes_carry = name[3] == 'c', gives_carry = strstr(name, ".cc");
    int bits = in->form->type->bits;
    EACH_LANE(lane, lanes) {
        __int128 a = low_bits(read_argument(w, in, 1, lane), bits), b = low_bits(read_argument(w, in, 2, lane), bits);
        b += takes_carry && w->carry >> lane & 1;
        __int128 result = subtracts ? a - b : a + b;
        write_lane(w, in->operands, lane, result);
        if (gives_carry)
            w->carry = (w->carry & ~(1u << lane)) | (u32)(result >> bits & 1) << lane;
    }
}

/* Copies a value, packs a vector into one, or unpacks one. */
static void run_move(warp *w, const instruction *in, lane_mask lanes) {
    int results = argument_length(in, 0), sources = argument_length(in, 1), bits = in->form->type->bits;
    bits *= in->form->type->count;
    EACH_LANE(lane, lanes) {
        u64 value = 0;
        for (int i = 0; i < sources; i++)
            value |= low_bits(read_lane(w, argument(in, 1) + i, lane), bits / sources) << i * bits / sources;
        for (int i = 0; i < results; i++)
            write_lane(w, &in->operands[i], lane, value >> i * bits / results);
    }
}

u64 lc_combine(const form *f, u64 old, u64 b, u64 c) {
    if (f->type->kind == KIND_FLOAT) {
        u64 result = 0;
        for (int shift = 0; shift < f->type->bits * f->type->count; shift += f->type->bits) {
            double x = lc_decode_float(f, f->type, old >> shift), y = lc_decode_float(f, f->type, b >> shift);
            double value = HAS(f, add) ? x + y : HAS(f, min) ? __builtin_fmin(x, y) : __builtin_fmax(x, y);
            result |= lc_encode_float(f, f->type, value) << shift;
        }
        return result;
    }
    old = extend(f->type, old), b = extend(f->type, b);
    if (HAS(f, min) || HAS(f, max))
        return (HAS(f, min) ? minimum : maximum)(f, old, b, 0, 0);
    if (HAS(f, inc))
        return old >= b ? 0 : old + 1;
    if (HAS(f, dec))
        return old == 0 || old > b ? b : old - 1;
    if (HAS(f, cas))
        return old == b ? c : old;
    return HAS(f, add) ? old + b : HAS(f, and) ? old & b : HAS(f, or) ? old | b : HAS(f, xor) ? old ^ b : b;
}

#define INTEGER(name, function)                                                                                        \
    { name, lc_run_on_bits, FOR_INTEGERS, function }

// clang-format off
const opcode lc_integer_opcodes[] = {
    {"mov", run_move, COPIES},
    {"selp", lc_run_on_bits, 0, select_by},
    INTEGER("add", add),                INTEGER("sub", subtract),
    INTEGER("mul", multiply_add),       INTEGER("mad", multiply_add),
    INTEGER("mul24", multiply_add_24),  INTEGER("mad24", multiply_add_24),
    INTEGER("div", divide),             INTEGER("rem", remainder_of),
    INTEGER("abs", absolute),           INTEGER("neg", negate),
    INTEGER("min", minimum),            INTEGER("max", maximum),
    INTEGER("and", bitwise_and),        INTEGER("or", bitwise_or),
    INTEGER("xor", bitwise_xor),        INTEGER("not", bitwise_not),
    INTEGER("cnot", logical_not),       INTEGER("lop3", logic_table),
    INTEGER("shl", shift_left),         INTEGER("shr", shift_right),
    INTEGER("shf", funnel_shift),       INTEGER("prmt", permute_bytes),
    INTEGER("popc", count_ones),        INTEGER("clz", count_leading_zeros),
    INTEGER("bfind", find_top_bit),     INTEGER("brev", reverse_bits),
    INTEGER("bfe", extract_field),      INTEGER("bfi", insert_field),
    INTEGER("bmsk", bit_mask),          INTEGER("szext", extend_field),
    INTEGER("fns", find_nth_set),       INTEGER("sad", add_distance),
    {"add.cc", run_with_carry},         {"addc", run_with_carry},   {"addc.cc", run_with_carry},
    {"sub.cc", run_with_carry},         {"subc", run_with_carry},   {"subc.cc", run_with_carry},
    {0},
};
// clang-format on
