/* Vectorised handlers for the mnemonics that fill inner loops. Each gives what the general handler would, NaN
 * payloads and the last bit of ex2 aside. A mnemonic that is missing here is only slower. */
#include "tests/sim/instructions/instructions.h"

#include <math.h>

typedef float f32;

ALWAYS_INLINE f32 exp2_flushed(f32 x) {
    f32 clamped = x > -127 ? x : -127;
    clamped = clamped < 129 ? clamped : 129;
    f32 whole = (clamped + 0x1.8p23f) - 0x1.8p23f, t = (clamped - whole) * 0.69314718f;
    f32 series =
        1 + t * (1 + t * (0.5f + t * (1.f / 6 + t * (1.f / 24 + t * (1.f / 120 + t * (1.f / 720 + t / 5040))))));
    f32 result = float_from(bits_from(series) + ((u32)(s32)whole << 23));
    return x < -126 ? 0 : x < 128 ? result : x * INFINITY;
}

ALWAYS_INLINE u32 round_to_bf16(f32 x) {
    u32 bits = bits_from(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

ALWAYS_INLINE u32 round_to_f16(f32 x) {
    u32 bits = bits_from(x) & 0x7fffffff;
    u32 normal = (bits - (112u << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    u32 subnormal = bits_from(float_from(bits) + 0.5f) - bits_from(0.5f);
    u32 magnitude = bits >= 143u << 23 ? 0x7c00 : bits < 113u << 23 ? subnormal : normal;
    return x != x ? 0x7fff : magnitude | (bits_from(x) >> 16 & 0x8000);
}

ALWAYS_INLINE f32 greater(f32 a, f32 b) {
    return a == b ? float_from(bits_from(a) & bits_from(b)) : ((a > b) | (b != b)) ? a : b;
}

/* name, result type, source count, first source's type, other sources' type, expression of a, b and c */
// clang-format off
#define HANDLERS(X) \
    X(move_32, u32, 1, u32, u32, a)                     X(move_64, u64, 1, u64, u64, a) \
    X(add_32, u32, 2, u32, u32, a + b)                  X(add_64, u64, 2, u64, u64, a + b) \
    X(subtract_32, u32, 2, u32, u32, a - b)             X(subtract_64, u64, 2, u64, u64, a - b) \
    X(multiply_32, u32, 2, u32, u32, a * b)             X(multiply_64, u64, 2, u64, u64, a * b) \
    X(multiply_add_32, u32, 3, u32, u32, a * b + c)     X(multiply_add_64, u64, 3, u64, u64, a * b + c) \
    X(multiply_wide_s32, s64, 2, s32, s32, (s64)a * b)  X(multiply_wide_u32, u64, 2, u32, u32, (u64)a * b) \
    X(and_32, u32, 2, u32, u32, a & b)                  X(and_64, u64, 2, u64, u64, a & b) \
    X(or_32, u32, 2, u32, u32, a | b)                   X(or_64, u64, 2, u64, u64, a | b) \
    X(xor_32, u32, 2, u32, u32, a ^ b)                  X(not_32, u32, 1, u32, u32, ~a) \
    X(left_32, u32, 2, u32, u32, b < 32 ? a << b : 0)   X(left_64, u64, 2, u64, u32, b < 64 ? a << b : 0) \
    X(right_u32, u32, 2, u32, u32, b < 32 ? a >> b : 0) X(right_u64, u64, 2, u64, u32, b < 64 ? a >> b : 0) \
    X(right_s32, s32, 2, s32, u32, a >> (b < 31 ? b : 31)) \
    X(min_s32, s32, 2, s32, s32, a < b ? a : b)         X(max_s32, s32, 2, s32, s32, a > b ? a : b) \
    X(select_32, u32, 3, u32, u32, c & 1 ? a : b) \
    X(equal_32, u32, 2, u32, u32, a == b)               X(unequal_32, u32, 2, u32, u32, a != b) \
    X(equal_64, u32, 2, u64, u64, a == b)               X(unequal_64, u32, 2, u64, u64, a != b) \
    X(less_s32, u32, 2, s32, s32, a < b)                X(less_u32, u32, 2, u32, u32, a < b) \
    X(greater_s32, u32, 2, s32, s32, a > b)             X(greater_u32, u32, 2, u32, u32, a > b) \
    X(at_most_s32, u32, 2, s32, s32, a <= b)            X(at_least_s32, u32, 2, s32, s32, a >= b) \
    X(at_least_u32, u32, 2, u32, u32, a >= b) \
    X(less_f32, u32, 2, f32, f32, a < b)                X(greater_f32, u32, 2, f32, f32, a > b) \
    X(equal_f32, u32, 2, f32, f32, a == b)              X(at_least_f32, u32, 2, f32, f32, a >= b) \
    X(widen_s32, s64, 1, s32, s32, a)                   X(widen_u32, u64, 1, u32, u32, a) \
    X(narrow_64, u32, 1, u64, u64, a)                   X(float_from_s32, f32, 1, s32, s32, a) \
    X(add_f32, f32, 2, f32, f32, a + b)                 X(subtract_f32, f32, 2, f32, f32, a - b) \
    X(multiply_f32, f32, 2, f32, f32, a * b)            X(fma_f32, f32, 3, f32, f32, fmaf(a, b, c)) \
    X(negate_f32, f32, 1, f32, f32, -a)                 X(max_f32, f32, 2, f32, f32, greater(a, b)) \
    X(absolute_f32, f32, 1, f32, f32, fabsf(a))         X(exp2_f32, f32, 1, f32, f32, exp2_flushed(a)) \
    X(widen_f16, f32, 1, u32, u32, float_from_f16(a)) \
    X(pack_bf16, u32, 2, f32, f32, round_to_bf16(a) << 16 | round_to_bf16(b)) \
    X(pack_f16, u32, 2, f32, f32, round_to_f16(a) << 16 | round_to_f16(b))
// clang-format on

/* Copies the active lanes of a result that was computed for all. */
static void keep_lanes(const warp *w, const operand *to, const void *values, lane_mask lanes) {
    EACH_LANE(lane, lanes)
    write_lane(w, to, lane, to->wide ? ((const u64 *)values)[lane] : ((const u32 *)values)[lane]);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE_HANDLER(name, Result, sources, First, Other, expression)                                                \
    enum { name##_operands = 1 + sources };                                                                            \
    enum { name##_wide = (sizeof(Result) == 8) | (sizeof(First) == 8) << 1 | (sizeof(Other) == 8) * 12 };              \
    VECTORISED static void name(warp *w, const instruction *in, lane_mask lanes) {                                     \
        Result spare[LANES], *results = lanes == ALL_LANES ? lanes_of(w, in->operands, sizeof(Result) == 8) : spare;   \
        const First *as = lanes_of(w, in->operands + 1, sizeof(First) == 8);                                           \
        const Other *bs = lanes_of(w, in->operands + (sources > 1 ? 2 : 1), sizeof(Other) == 8);                       \
        const Other *cs = lanes_of(w, in->operands + sources, sizeof(Other) == 8);                                     \
        _Pragma("omp simd") for (int lane = 0; lane < LANES; lane++) {                                                 \
            First a = as[lane];                                                                                        \
            __attribute__((unused)) Other b = bs[lane], c = cs[lane];                                                  \
            results[lane] = expression;                                                                                \
        }                                                                                                              \
        if (lanes != ALL_LANES)                                                                                        \
            keep_lanes(w, in->operands, spare, lanes);                                                                 \
    }
// NOLINTEND(bugprone-macro-parentheses)
HANDLERS(DEFINE_HANDLER)

#define ROW(mnemonic, name)                                                                                            \
    { mnemonic, name, name##_operands, name##_wide }

// clang-format off
const shortcut lc_shortcuts[] = {
    ROW("mov.b32", move_32), ROW("mov.u32", move_32), ROW("mov.s32", move_32), ROW("mov.f32", move_32),
    ROW("mov.pred", move_32), ROW("mov.u16", move_32), ROW("mov.b16", move_32),
    ROW("mov.b64", move_64), ROW("mov.u64", move_64), ROW("cvta.to.global.u64", move_64),
    ROW("add.s32", add_32), ROW("add.u32", add_32), ROW("add.s64", add_64), ROW("add.u64", add_64),
    ROW("sub.s32", subtract_32), ROW("sub.s64", subtract_64),
    ROW("mul.lo.s32", multiply_32), ROW("mul.lo.s64", multiply_64),
    ROW("mad.lo.s32", multiply_add_32), ROW("mad.lo.s64", multiply_add_64),
    ROW("mul.wide.s32", multiply_wide_s32), ROW("mul.wide.u32", multiply_wide_u32),
    ROW("and.b32", and_32), ROW("and.pred", and_32), ROW("and.b16", and_32), ROW("and.b64", and_64),
    ROW("or.b32", or_32), ROW("or.pred", or_32), ROW("or.b64", or_64),
    ROW("xor.b32", xor_32), ROW("xor.pred", xor_32), ROW("not.b32", not_32), ROW("not.pred", not_32),
    ROW("shl.b32", left_32), ROW("shl.b64", left_64),
    ROW("shr.u32", right_u32), ROW("shr.u64", right_u64), ROW("shr.s32", right_s32),
    ROW("min.s32", min_s32), ROW("max.s32", max_s32),
    ROW("selp.b32", select_32), ROW("selp.u32", select_32), ROW("selp.s32", select_32), ROW("selp.f32", select_32),
    ROW("setp.eq.s32", equal_32), ROW("setp.eq.b32", equal_32), ROW("setp.eq.u32", equal_32),
    ROW("setp.ne.s32", unequal_32), ROW("setp.ne.b32", unequal_32), ROW("setp.ne.u32", unequal_32),
    ROW("setp.eq.s64", equal_64), ROW("setp.eq.b64", equal_64), ROW("setp.ne.s64", unequal_64),
    ROW("setp.lt.s32", less_s32), ROW("setp.lt.u32", less_u32),
    ROW("setp.gt.s32", greater_s32), ROW("setp.gt.u32", greater_u32),
    ROW("setp.le.s32", at_most_s32), ROW("setp.ge.s32", at_least_s32), ROW("setp.ge.u32", at_least_u32),
    ROW("setp.lt.f32", less_f32), ROW("setp.gt.f32", greater_f32),
    ROW("setp.eq.f32", equal_f32), ROW("setp.ge.f32", at_least_f32),
    ROW("cvt.s64.s32", widen_s32), ROW("cvt.u64.u32", widen_u32), ROW("cvt.u32.u64", narrow_64),
    ROW("cvt.rn.f32.s32", float_from_s32), ROW("cvt.f32.f16", widen_f16),
    ROW("cvt.rn.bf16x2.f32", pack_bf16), ROW("cvt.rn.f16x2.f32", pack_f16),
    ROW("add.f32", add_f32), ROW("add.rn.f32", add_f32), ROW("sub.f32", subtract_f32),
    ROW("mul.f32", multiply_f32), ROW("mul.rn.f32", multiply_f32), ROW("fma.rn.f32", fma_f32),
    ROW("neg.f32", negate_f32), ROW("abs.f32", absolute_f32), ROW("max.f32", max_f32),
    ROW("ex2.approx.ftz.f32", exp2_f32),
    {0},
};
// clang-format on
