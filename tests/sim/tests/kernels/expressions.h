// Expressions that mean the same in C and in CUDA, of the integers a and b, the floats x and y, and the doubles v and w.
// The test compiles the list both ways and compares bits.
#define EXPRESSIONS(INTEGER, REAL) \
    INTEGER(a + b) INTEGER(a - b) INTEGER(a * b) INTEGER(a / (b | 1)) INTEGER(a % (b | 1)) INTEGER(a << (b & 63)) \
    INTEGER((s64)a / (s64)(b / 2 | 1)) INTEGER(-(s64)(a / 2) % (s64)(b | 1)) INTEGER((s64)a >> (b & 63)) INTEGER(a >> (b & 63)) \
    INTEGER((u32)a * (u32)b + 7) INTEGER((u32)a / ((u32)b | 1)) INTEGER((s32)a / (s32)((u32)b / 2 | 1)) INTEGER((s32)a % 7) \
    INTEGER((u32)a / 1000) INTEGER((s64)a / 12345) INTEGER(a % 1000003) INTEGER((s64)(s32)a * (s32)b) \
    INTEGER((s32)a >> (b & 31)) INTEGER((u32)a << (b & 31) | (u32)a >> (-b & 31)) INTEGER((u32)a >> 7 & 0x1ff) \
    INTEGER((short)a * (short)b) INTEGER((signed char)a + (unsigned char)b) INTEGER((unsigned short)a / 7) INTEGER((short)a < (short)b) \
    INTEGER((s32)a < (s32)b ? (s32)a : (s32)b) INTEGER(a > b ? a : b) INTEGER((s64)a <= (s64)b) INTEGER(((u32)a > (u32)b) ^ (x < y)) \
    INTEGER(x != y) INTEGER(!(x >= y)) INTEGER(x == y) INTEGER(v <= w) \
    INTEGER(fabsf(x) < 1e9f ? (s32)x : 0) INTEGER(fabs(v) < 1e18 ? (s64)floor(v) : 0) \
    REAL(x + y) REAL(x - y) REAL(x * y) REAL(x / y) REAL(fmaf(x, y, -x)) REAL(sqrtf(x)) REAL(-fabsf(x)) REAL(1 / x) \
    REAL(v + w) REAL(v * w) REAL(v / w) REAL(fma(v, w, w)) REAL(sqrt(v)) REAL(copysign(1.5, v)) \
    REAL(x != 0 ? fmaxf(x, y) : 0) REAL(x != 0 ? fminf(x, y) : 0) REAL(floorf(x)) REAL(ceilf(x)) REAL(truncf(x)) REAL(rintf(x)) \
    REAL((float)(s32)a) REAL((float)a) REAL((float)(s64)a) REAL((double)a) REAL((float)v) REAL((float)(v * 1e-40))
