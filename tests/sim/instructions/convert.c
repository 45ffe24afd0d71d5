/* Floating-point formats, and cvt between any two types. */
#include "tests/sim/instructions/instructions.h"

#include <fenv.h>
#include <math.h>

typedef union {
    double real;
    u64 bits;
} double_bits;

int lc_rounding_mode(const form *f) {
    return HAS(f, rz) || HAS(f, rzi)   ? FE_TOWARDZERO
           : HAS(f, rm) || HAS(f, rmi) ? FE_DOWNWARD
           : HAS(f, rp) || HAS(f, rpi) ? FE_UPWARD
                                       : FE_TONEAREST;
}

static int bias_of(const ptx_type *type) { return (1 << (type->exponent_bits - 1)) - 1; }
/* e4m3 has no infinity, and only its largest pattern is NaN. */
static bool has_infinity(const ptx_type *type) { return type->exponent_bits != 4; }
static u64 first_special(const ptx_type *type) {
    return has_infinity(type) ? low_bits(~0ull, type->exponent_bits) << type->fraction_bits : 0x7f;
}
/* tf32 sits at the top of its 32 bits. */
static int padding_bits(const ptx_type *type) { return type->bits - 1 - type->exponent_bits - type->fraction_bits; }

double lc_decode_float(const form *f, const ptx_type *type, u64 bits) {
    if (type->bits == 64)
        return (double_bits){.bits = bits}.real;
    u64 magnitude = low_bits(bits, type->bits - 1) >> padding_bits(type);
    u64 exponent = magnitude >> type->fraction_bits, fraction = low_bits(magnitude, type->fraction_bits);
    double value;
    if (magnitude >= first_special(type))
        value = fraction ? NAN : INFINITY;
    else if (exponent)
        value = (double_bits){.bits = (exponent + 1023 - bias_of(type)) << 52 | fraction << (52 - type->fraction_bits)}
                    .real;
    else
        value = !fraction || HAS(f, ftz) ? 0 : ldexp((double)fraction, 1 - bias_of(type) - type->fraction_bits);
    return bits >> (type->bits - 1) & 1 ? -value : value;
}

static u64 round_magnitude(const form *f, const ptx_type *type, double value) {
    u64 bits = (double_bits){fabs(value)}.bits, limit = first_special(type);
    int mode = lc_rounding_mode(f), exponent = (int)(bits >> 52) - 1023 + bias_of(type);
    bool away = mode == (signbit(value) ? FE_DOWNWARD : FE_UPWARD);
    int dropped = 52 - type->fraction_bits + (exponent < 1 ? 1 - exponent : 0);
    dropped = dropped > 63 ? 63 : dropped;
    u64 significand = low_bits(bits, 52) | (u64)(bits >> 52 != 0) << 52;
    u64 rest = low_bits(significand, dropped), half = 1ull << (dropped - 1);
    u64 magnitude = (significand >> dropped) + ((u64)(exponent < 1 ? 0 : exponent - 1) << type->fraction_bits);
    if (mode == FE_TONEAREST)
        magnitude += rest > half || (rest == half && (HAS(f, rna) || magnitude & 1));
    else
        magnitude += away && rest;
    if (magnitude >= limit)
        return limit - (HAS(f, satfinite) || (mode != FE_TONEAREST && !away && !isinf(value)));
    return HAS(f, ftz) && !(magnitude >> type->fraction_bits) ? 0 : magnitude;
}

u64 lc_encode_float(const form *f, const ptx_type *type, double value) {
    if (HAS(f, sat))
        value = value > 0 ? fmin(value, 1) : 0;
    if (HAS(f, relu) && value <= 0)
        value = 0;
    if (type->bits == 64)
        return (double_bits){value}.bits;
    if (isnan(value))
        return low_bits(~0ull, type->bits - 1);
    return (u64)(signbit(value) != 0) << (type->bits - 1) | round_magnitude(f, type, value) << padding_bits(type);
}

static u64 clamp_integer(const ptx_type *type, long double value) {
    bool is_signed = type->kind == KIND_SIGNED;
    u64 highest = low_bits(~0ull, type->bits - is_signed), lowest = is_signed ? ~highest : 0;
    return value >= highest ? highest : value <= (s64)lowest ? lowest : value < 0 ? (u64)(s64)value : (u64)value;
}

/* Runs under the form's rounding mode. */
static u64 convert_element(const form *f, u64 bits) {
    const ptx_type *to = f->types[0], *from = f->types[1];
    if (from->kind != KIND_FLOAT) {
        bits = extend(from, bits);
        if (to->kind != KIND_FLOAT && !HAS(f, sat))
            return extend(to, bits);
        long double exact = from->kind == KIND_SIGNED ? (long double)(s64)bits : (long double)bits;
        if (to->kind != KIND_FLOAT)
            return clamp_integer(to, exact);
        return lc_encode_float(f, to, to->bits == 32 ? (float)exact : (double)exact);
    }
    double value = lc_decode_float(f, from, bits);
    if (HAS(f, rni) || HAS(f, rzi) || HAS(f, rmi) || HAS(f, rpi))
        value = nearbyint(value);
    if (to->kind == KIND_FLOAT)
        return lc_encode_float(f, to, value);
    if (isnan(value))
        return from->bits == 64 || to->bits == 64 ? 1ull << (to->bits - 1) : 0;
    return clamp_integer(to, value);
}

static void run_convert(warp *w, const instruction *in, lane_mask lanes) {
    const form *f = in->form;
    int mode = lc_rounding_mode(f);
    if (mode != FE_TONEAREST)
        fesetround(mode);
    EACH_LANE(lane, lanes) {
        /* Of two sources, the first goes to the upper half. */
        u64 low = read_argument(w, in, in->argument_count - 1, lane), result = convert_element(f, low);
        if (f->types[0]->count == 2) {
            u64 high = in->argument_count == 3 ? read_argument(w, in, 1, lane) : low >> f->type->bits;
            result |= convert_element(f, high) << f->types[0]->bits;
        }
        write_lane(w, in->operands, lane, result);
    }
    if (mode != FE_TONEAREST)
        fesetround(FE_TONEAREST);
}

const opcode lc_convert_opcodes[] = {
    {"cvt", run_convert},
    {0},
};
