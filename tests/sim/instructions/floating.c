/* Floating-point arithmetic in every format, and comparisons. Each is done on doubles and rounded to its type. */
#include "tests/sim/instructions/instructions.h"

#include <fenv.h>
#include <math.h>

void lc_run_on_reals(warp *w, const instruction *in, lane_mask lanes) {
    const form *f = in->form;
    int mode = lc_rounding_mode(f);
    if (mode != FE_TONEAREST)
        fesetround(mode);
    EACH_LANE(lane, lanes) {
        u64 result = 0;
        for (int shift = 0; shift < f->type->bits * f->type->count; shift += f->type->bits) {
            double x[3];
            for (int i = 0; i < 3; i++) /* A missing source repeats the one before, which suits min and max. */
                x[i] = i && i + 1 >= in->operand_count
                           ? x[i - 1]
                           : lc_decode_float(f, f->type, read_lane(w, &in->operands[i + 1], lane) >> shift);
            result |= lc_encode_float(f, f->type, f->opcode->on_reals(f, x[0], x[1], x[2])) << shift;
        }
        write_lane(w, in->operands, lane, result);
    }
    if (mode != FE_TONEAREST)
        fesetround(FE_TONEAREST);
}

#define UNUSED __attribute__((unused))
#define ON_REALS(name) static double name(UNUSED const form *f, double a, UNUSED double b, UNUSED double c)

/* Orders -0 below +0, and drops a NaN unless the form says .NaN. */
static double lesser(const form *f, double a, double b) {
    if (isnan(a) || isnan(b))
        return HAS(f, NaN) ? NAN : fmin(a, b);
    return a < b || (a == b && signbit(a)) ? a : b;
}

ON_REALS(add) { return a + b; }
ON_REALS(subtract) { return a - b; }
ON_REALS(multiply) { return a * b; }
ON_REALS(multiply_add) { return f->type->bits == 32 ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c); }
/* The fast division multiplies by a reciprocal, which is flushed to zero for the largest divisors. */
ON_REALS(divide) { return HAS(f, approx) && fabs(b) > 0x1p126 ? a * copysign(0, b) : a / b; }
ON_REALS(absolute) { return fabs(a); }
ON_REALS(negate) { return -a; }
ON_REALS(minimum) { return lesser(f, lesser(f, a, b), c); }
ON_REALS(maximum) { return -minimum(f, -a, -b, -c); }
ON_REALS(copy_sign) { return copysign(b, a); }
ON_REALS(reciprocal) { return 1 / a; }
ON_REALS(square_root) { return sqrt(a); }
ON_REALS(reciprocal_root) { return 1 / sqrt(a); }
ON_REALS(sine) { return sin(a); }
ON_REALS(cosine) { return cos(a); }
ON_REALS(logarithm) { return log2(a); }
ON_REALS(exponential) { return exp2(a); }
/* Far coarser than the other approximations on hardware, so it keeps only 17 bits here. */
ON_REALS(hyperbolic_tangent) { return isnan(a) ? a : float_from((bits_from(tanhf((float)a)) + 0x40) & ~0x7fu); }

static u64 test_property(const form *f, u64 a, UNUSED u64 b, UNUSED u64 c, UNUSED u64 d) {
    double x = lc_decode_float(f, f->type, a);
    int class = f->type->bits == 32 ? fpclassify((float)x) : fpclassify(x);
    return (HAS(f, finite) && isfinite(x)) || (HAS(f, infinite) && class == FP_INFINITE) ||
           (HAS(f, number) && class != FP_NAN) || (HAS(f, notanumber) && class == FP_NAN) ||
           (HAS(f, normal) && (class == FP_NORMAL || class == FP_ZERO)) || (HAS(f, subnormal) && class == FP_SUBNORMAL);
}

enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

static int accepted_orders(const form *f) {
    /* In the order of the modifiers from eq to nan. */
    // clang-format off
    static const u8 orders[] = {
        EQUAL, LESS | GREATER, LESS, LESS | EQUAL, GREATER, GREATER | EQUAL, LESS, LESS | EQUAL, GREATER, GREATER | EQUAL,
        UNORDERED | EQUAL, UNORDERED | LESS | GREATER, UNORDERED | LESS, UNORDERED | LESS | EQUAL, UNORDERED | GREATER,
        UNORDERED | GREATER | EQUAL, LESS | EQUAL | GREATER, UNORDERED};
    // clang-format on
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (f->modifiers[MODIFIER_eq + i])
            return orders[i];
    return 0;
}

static int order_of(const form *f, u64 a, u64 b) {
    if (f->type->kind == KIND_FLOAT) {
        double x = lc_decode_float(f, f->type, a), y = lc_decode_float(f, f->type, b);
        return x < y ? LESS : x > y ? GREATER : x == y ? EQUAL : UNORDERED;
    }
    a = extend(f->type, a), b = extend(f->type, b);
    return a == b ? EQUAL : (f->type->kind == KIND_SIGNED ? (s64)a < (s64)b : a < b) ? LESS : GREATER;
}

static bool combine_truth(const form *f, bool truth, bool other) {
    return HAS(f, and) ? truth && other : HAS(f, or) ? truth || other : HAS(f, xor) ? truth != other : truth;
}

/* set and setp. The second result is the upper element's if the type is packed, and otherwise the opposite. */
static void run_compare(warp *w, const instruction *in, lane_mask lanes) {
    const form *f = in->form;
    const ptx_type *result_type = f->types[1] ? f->types[0] : NULL;
    int accepted = accepted_orders(f);
    EACH_LANE(lane, lanes) {
        u64 a = read_argument(w, in, 1, lane), b = read_argument(w, in, 2, lane);
        bool other = in->argument_count > 3 && read_argument(w, in, 3, lane) & 1;
        bool first = order_of(f, a, b) & accepted, packed = f->type->count == 2;
        bool second = packed ? order_of(f, a >> f->type->bits, b >> f->type->bits) & accepted : !first;
        first = combine_truth(f, first, other), second = combine_truth(f, second, other);
        u64 result = first;
        if (result_type) {
            u64 yes = result_type->kind == KIND_FLOAT ? lc_encode_float(f, result_type, 1) : packed ? 0xffff : ~0ull;
            result = first * yes | (packed && second ? yes << 16 : 0);
        }
        write_lane(w, in->operands, lane, result);
        if (argument_length(in, 0) == 2)
            write_lane(w, in->operands + 1, lane, second);
    }
}

#define REAL(name, function)                                                                                           \
    { name, lc_run_on_reals, FOR_FLOATS, NULL, function }

// clang-format off
const opcode lc_floating_opcodes[] = {
    REAL("add", add),           REAL("sub", subtract),      REAL("mul", multiply),      REAL("div", divide),
    REAL("fma", multiply_add),  REAL("mad", multiply_add),  REAL("abs", absolute),      REAL("neg", negate),
    REAL("min", minimum),       REAL("max", maximum),       REAL("rcp", reciprocal),    REAL("sqrt", square_root),
    REAL("sin", sine),          REAL("cos", cosine),        REAL("lg2", logarithm),     REAL("ex2", exponential),
    REAL("copysign", copy_sign), REAL("rsqrt", reciprocal_root), REAL("tanh", hyperbolic_tangent),
    {"testp", lc_run_on_bits, 0, test_property},
    {"setp", run_compare},
    {"set", run_compare},
    {0},
};
// clang-format on
