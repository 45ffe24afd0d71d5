// Lua's arithmetic for generated code. Every function is total, and agrees with gen/expr/evaluate.c.
//
// Doubles decide masks, so they are rounded as on the host. Floats are scores, and take the fast instructions.
#pragma once
#include "templates/base/base.cuh"
#include "templates/base/random.h"

template <class T> DEVICE T lc_floor_div(T a, T b) {
    if (b == 0 || b == -1)
        return b ? T(0 - (u64)a) : 0;
    return a / b - (a % b != 0 && (a ^ b) < 0);
}

template <class T> DEVICE T lc_floor_mod(T a, T b) {
    if (b == 0 || b == -1)
        return 0;
    T rest = a % b;
    return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
}

DEVICE i64 lc_wrapping_abs(i64 a) { return a < 0 ? 0 - (u64)a : a; }

DEVICE i64 lc_shift_left(i64 a, i64 count) {
    return count <= -64 || count >= 64 ? 0 : count >= 0 ? (u64)a << count : (u64)a >> -count;
}

DEVICE i64 lc_floor_to_int(double a) { return a >= -0x1p63 && a < 0x1p63 ? __double2ll_rd(a) : 0; }

// Outside a table lies zero.
template <class T, int N> DEVICE T lc_look_up(const T (&table)[N], i64 i) { return (u64)i < N ? table[i] : 0; }

template <class T, int N, int M> DEVICE T lc_look_up(const T (&table)[N][M], i64 i, i64 j) {
    return (u64)i < N ? lc_look_up(table[i], j) : 0;
}

template <class T, int N, int M, int L> DEVICE T lc_look_up(const T (&table)[N][M][L], i64 i, i64 j, i64 l) {
    return (u64)i < N ? lc_look_up(table[i], j, l) : 0;
}

// The intrinsics keep a product and a sum from fusing.
DEVICE double lc_add(double a, double b) { return __dadd_rn(a, b); }
DEVICE double lc_subtract(double a, double b) { return __dsub_rn(a, b); }
DEVICE double lc_multiply(double a, double b) { return __dmul_rn(a, b); }
DEVICE double lc_divide(double a, double b) { return __ddiv_rn(a, b); }
DEVICE double lc_abs(double x) { return fabs(x); }
DEVICE double lc_floor(double x) { return floor(x); }
DEVICE double lc_exp(double x) { return exp(x); }
DEVICE double lc_log(double x) { return log(x); }
DEVICE double lc_sqrt(double x) { return __dsqrt_rn(x); }
DEVICE double lc_tanh(double x) { return tanh(x); }
DEVICE double lc_sin(double x) { return sin(x); }
DEVICE double lc_cos(double x) { return cos(x); }

// The device's pow and log can miss a whole result by the last place, which the host's do not: 2 ^ 3 must be 8.
DEVICE double lc_pow(double x, double y) {
    if (y == 2)
        return __dmul_rn(x, x);
    if (y == 0.5 && x > 0)
        return __dsqrt_rn(x);
    if (x == 2 && y == rint(y) && fabs(y) < 1023)
        return __longlong_as_double((i64)(y + 1023) << 52);
    const double power = pow(x, y);
    return x == rint(x) && y == rint(y) && y > 0 && fabs(power) < 0x1p50 ? rint(power) : power;
}

DEVICE double lc_log_to_base(double x, double base) {
    const double near = __ddiv_rn(log(x), log(base));
    return (base == 2 || base == 10) && lc_pow(base, rint(near)) == x ? rint(near) : near;
}

DEVICE double lc_real_mod(double a, double b) {
    double rest = fmod(a, b);
    return (rest > 0 && b < 0) || (rest < 0 && b > 0) ? __dadd_rn(rest, b) : rest;
}

// templates/backward/dual.cuh overloads these for the backward pass.
DEVICE float lc_plain(float x) { return x; }
DEVICE float lc_divide(float a, float b) { return __fdividef(a, b); }
DEVICE float lc_abs(float x) { return fabsf(x); }
DEVICE float lc_floor(float x) { return floorf(x); }
DEVICE float lc_pow(float x, float y) { return y == 2 ? x * x : x > 0 ? fast_exp2(y * __log2f(x)) : powf(x, y); }
DEVICE float lc_exp(float x) { return fast_exp2(x * LOG2_E); }
DEVICE float lc_log(float x) { return __logf(x); }
DEVICE float lc_sqrt(float x) { return sqrtf(x); }

// tanh.approx is off by 2^-11 of its value, which a cap of 50 would make an error of 2% in a weight.
DEVICE float lc_tanh(float x) { return 1 - __fdividef(2, fast_exp2(x * (2 * LOG2_E)) + 1); }

// The fast sine and cosine are accurate only from -pi to pi. Two pi is subtracted in two pieces.
DEVICE float lc_nearest_angle(float x) {
    float turns = rintf(x * 0.15915494f);
    return fmaf(turns, 1.7484555e-7f, fmaf(turns, -6.2831855f, x));
}

DEVICE float lc_sin(float x) { return __sinf(lc_nearest_angle(x)); }
DEVICE float lc_cos(float x) { return __cosf(lc_nearest_angle(x)); }

template <class Real> DEVICE Real lc_log_to_base(Real x, Real base) { return lc_divide(lc_log(x), lc_log(base)); }
template <class Real> DEVICE Real lc_real_mod(Real a, Real b) { return a - b * lc_floor(lc_divide(a, b)); }
template <class Real> DEVICE Real lc_real_floor_div(Real a, Real b) { return lc_floor(lc_divide(a, b)); }

// Of a number and a NaN, Lua keeps the first.
template <class Real> DEVICE Real lc_real_min(Real a, Real b) { return b < a ? b : a; }
template <class Real> DEVICE Real lc_real_max(Real a, Real b) { return a < b ? b : a; }
