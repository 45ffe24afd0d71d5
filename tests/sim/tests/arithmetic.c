/* Scalar instructions: ordinary expressions against C, and single PTX instructions against known answers. */
#include "tests/sim/tests/harness.h"
#include "tests/sim/tests/kernels/expressions.h"

#include <math.h>
#include <stdio.h>

typedef int32_t s32;
typedef int64_t s64;
typedef uint32_t u32;
typedef uint64_t u64;

#define INPUTS                                                                                                         \
    struct {                                                                                                           \
        u64 a, b;                                                                                                      \
        double v, w;                                                                                                   \
        float x, y;                                                                                                    \
    }
#define TEXT_OF(...) #__VA_ARGS__
#define TEXT(...) TEXT_OF(__VA_ARGS__)
#define UNPACK(in)                                                                                                     \
    u64 a = (in).a, b = (in).b;                                                                                        \
    double v = (in).v, w = (in).w;                                                                                     \
    float x = (in).x, y = (in).y;
#define STORE_INTEGER(expression) *out++ = (u64)(expression);
#define STORE_REAL(expression) *(double *)out++ = (expression);

typedef INPUTS inputs;
enum { THREADS = 1024, MAX_RESULTS = 64 };

static u64 random_integer(void) {
    u64 bits = ((u64)mrand48() << 32 ^ (u64)mrand48()) >> lrand48() % 64;
    return lrand48() % 2 ? bits : -bits;
}

static double random_real(void) {
    static const double special[] = {0, -0.0, 1, -2.5, 0.5, INFINITY, -INFINITY, NAN, 1e-40, 3e38};
    return lrand48() % 4 ? ldexp(drand48() - 0.5, (int)(lrand48() % 60 - 20)) : special[lrand48() % 10];
}

static void check_integer(u64 actual, u64 expected, const char *expression) {
    if (actual != expected)
        cr_assert_fail("%s gave %#lx, not %#lx", expression, actual, expected);
}

static void check_real(const u64 *bits, double expected, const char *expression) {
    double actual;
    memcpy(&actual, bits, sizeof actual);
    if (isnan(expected) ? !isnan(actual) : actual != expected || !signbit(actual) != !signbit(expected))
        cr_assert_fail("%s gave %a, not %a", expression, actual, expected);
}

static void check_thread(const inputs *in, const u64 *out) {
    UNPACK(*in)
#define CHECK_INTEGER(expression) check_integer(*out++, (u64)(expression), #expression);
#define CHECK_REAL(expression) check_real(out++, expression, #expression);
    EXPRESSIONS(CHECK_INTEGER, CHECK_REAL)
}

static void check_expressions(const char *target) {
    open_simulator(target);
    const char *source =
        "typedef int s32; typedef long long s64; typedef unsigned u32; typedef unsigned long long u64;"
        "typedef " TEXT(INPUTS) " inputs; extern \"C\" __global__ void evaluate(const inputs *in, u64 *out) {"
                                "int i = blockIdx.x * 32 + threadIdx.x; out += i * 64;" TEXT(
                                    UNPACK(in[i]) EXPRESSIONS(STORE_INTEGER, STORE_REAL)) "}";
    inputs *in = device_memory(THREADS * sizeof *in);
    u64 *out = device_memory(THREADS * MAX_RESULTS * sizeof *out);
    for (int i = 0; i < THREADS; i++)
        in[i] = (inputs){random_integer(), random_integer(),     random_real(),
                         random_real(),    (float)random_real(), (float)random_real()};
    OK(run(function_in(load(source, target), "evaluate"), THREADS / 32, 32, in, out, NULL));
    for (int i = 0; i < THREADS; i++)
        check_thread(&in[i], out + i * MAX_RESULTS);
}

Test(arithmetic, agrees_with_c_on_sm_80) { check_expressions("sm_80"); }
Test(arithmetic, agrees_with_c_on_sm_120) { check_expressions("sm_120"); }

/* Each leaves its result in h, r or d, which have 16, 32 and 64 bits and start as zero. */
// clang-format off
static const struct {
    const char *ptx;
    u64 result;
} answers[] = {
    {"bfe.s32 r, 0x00000f00, 8, 4", 0xffffffff}, {"bfe.u32 r, 0x80000000, 28, 9", 8},
    {"bfi.b32 r, 0xff, 0x10000, 4, 4", 0x100f0}, {"prmt.b32 r, 0x33221180, 0x77665544, 0x8741", 0xff774411},
    {"popc.b64 r, 0xf0000000f", 8}, {"clz.b32 r, 0", 32}, {"clz.b64 r, 1", 63},
    {"bfind.u32 r, 0", 0xffffffff}, {"bfind.s32 r, -9", 3}, {"bfind.shiftamt.u32 r, 4", 29}, {"brev.b32 r, 6", 0x60000000},
    {"shf.l.wrap.b32 r, 0x80000000, 1, 33", 3}, {"shf.r.clamp.b32 r, 1, 2, 40", 2},
    {"shl.b32 r, 1, 32", 0}, {"shr.s32 r, -8, 99", 0xffffffff}, {"shr.u16 h, 0x8000, 15", 1},
    {"lop3.b32 r, 0xf0, 0xcc, 0xaa, 0x1b", 0xffffff1b}, {"bmsk.clamp.b32 r, 28, 40", 0xf0000000},
    {"bmsk.wrap.b32 r, 1, 34", 6}, {"szext.clamp.s32 r, 0x1c, 4", 0xfffffffc}, {"szext.wrap.u32 r, -1, 32", 0},
    {"fns.b32 r, 0xaaaaaaaa, 3, 1", 3}, {"fns.b32 r, 0xaaaaaaaa, 2, -1", 1}, {"fns.b32 r, 0xaaaaaaaa, 0, 3", 5},
    {"mul.hi.s64 d, -1, 5", ~0ull}, {"mul.hi.u32 r, -1, -1", 0xfffffffe}, {"mad.wide.s32 d, -2, 3, 1", -5ull},
    {"add.sat.s32 r, 0x7fffffff, 1", 0x7fffffff}, {"add.cc.u32 r, -1, 1; addc.u32 r, 4, 0", 5},
    {"sub.cc.u32 r, 0, 1; subc.u32 r, 4, 0", 3}, {"cvt.sat.u8.s32 r, 300", 255}, {"cvt.s32.s8 r, 0x80", 0xffffff80},
    {"cvt.rzi.s32.f32 r, 0f7F800000", 0x7fffffff}, {"cvt.rni.s32.f32 r, 0f7FC00000", 0}, {"cvt.rni.s32.f32 r, 2.5", 2},
    {"cvt.rmi.u32.f32 r, -0.5", 0}, {"cvt.rp.f32.s32 r, 16777217", 0x4b800001}, {"cvt.rz.f32.f64 r, 0d7FE0000000000000", 0x7f7fffff},
    {"add.rp.f32 r, 1.0, 0f00000001", 0x3f800001}, {"fma.rm.f32 r, 1.0, 1.0, 0f80000001", 0x3f7fffff},
    {"mul.ftz.f32 r, 0f00800000, 0.5", 0}, {"add.sat.f32 r, 0.75, 0.5", 0x3f800000}, {"max.f32 r, 0f80000000, 0.0", 0},
    {"max.NaN.f32 r, 1.0, 0f7FC00000", 0x7fffffff}, {"min.f32 r, 3.0, 2.0, 1.0", 0x3f800000},
    {"ex2.approx.ftz.f32 r, 0fFF800000", 0}, {"ex2.approx.ftz.f32 r, -126.5", 0}, {"ex2.approx.f32 r, -127.0", 0x00400000},
    {"ex2.approx.ftz.f32 r, 0.5", 0x3fb504f3}, {"ex2.approx.ftz.f32 r, 128.0", 0x7f800000},
    {"lg2.approx.f32 r, 0.0", 0xff800000}, {"rsqrt.approx.f32 r, 4.0", 0x3f000000}, {"tanh.approx.f32 r, -20.0", 0xbf800000},
    {"cvt.rn.bf16x2.f32 r, 0f3F808000, 0f3F818000", 0x3f803f82}, {"cvt.rn.bf16.f32 h, 0f7F7FFFFF", 0x7f80},
    {"cvt.rn.f16x2.f32 r, 65520.0, 0f33000001", 0x7c000001}, {"cvt.rn.f16.f32 h, 65519.0", 0x7bff},
    {"cvt.rn.f16.f32 h, 0f33000000", 0}, {"cvt.rn.relu.f16x2.f32 r, -1.0, 1.0", 0x3c00}, {"cvt.rna.tf32.f32 r, 0f3F801000", 0x3f802000},
    {"mov.b16 a, 0x8001; cvt.f32.f16 r, a", 0xb3800000}, {"cvt.rn.satfinite.e4m3x2.f32 h, 1000.0, -0.001953125", 0x7e81},
    {"mov.b16 a, 0x7ffe; cvt.rn.f16x2.e4m3x2 r, a", 0x7fffdf00}, {"mov.b32 b, 0x3c004c40; cvt.rn.satfinite.e4m3x2.f16x2 h, b", 0x3858},
    {"mov.b32 b, 0x40003c00; fma.rn.f16x2 r, b, b, b", 0x46004000}, {"mov.b32 b, 0xc0003fc0; mul.bf16x2 r, b, b", 0x40804010},
    {"mov.b64 d, {0x3f800000, 0x40000000}; add.f32x2 d, d, d", 0x4080000040000000},
    {"mov.b32 b, 0x12345678; mov.b32 {a, h}, b", 0x1234}, {"set.lt.u32.f32 r, 1.0, 2.0", 0xffffffff},
    {"setp.gtu.f32 p|q, 0f7FC00000, 1.0; setp.eq.and.s32 p, 1, 1, !q; selp.b32 r, 7, 8, p", 7},
    {"testp.subnormal.f32 p, 0f00000001; selp.b32 r, 7, 8, p", 7},
};
// clang-format on

Test(arithmetic, gives_known_answers) {
    enum { COUNT = sizeof answers / sizeof *answers };
    char *source;
    size_t bytes;
    FILE *text = open_memstream(&source, &bytes);
    fputs("extern \"C\" __global__ void answer(unsigned long long *out) {\n", text);
    for (int i = 0; i < COUNT; i++)
        fprintf(text,
                "asm(\"{ .reg .pred p, q; .reg .b16 h, a; .reg .b32 r, b; .reg .b64 d, e; mov.b16 h, 0; mov.b32 r, 0;"
                " mov.b64 d, 0; %s; cvt.u64.u16 e, h; or.b64 d, d, e; cvt.u64.u32 e, r; or.b64 %%0, d, e; }\" : "
                "\"=l\"(out[%d]));\n",
                answers[i].ptx, i);
    fputs("}", text);
    fclose(text);
    open_simulator("sm_100");
    u64 *out = device_memory(COUNT * sizeof *out);
    OK(run(function_in(load(source, "sm_100"), "answer"), 1, 1, out, NULL, NULL));
    for (int i = 0; i < COUNT; i++)
        cr_expect_eq(out[i], answers[i].result, "%s gave %#lx", answers[i].ptx, out[i]);
    free(source);
}
