// Dual numbers. A score function that is instantiated on them also gives its derivative by the raw score.
#pragma once
#include "templates/pattern/arithmetic.cuh"

struct Dual {
    float value, slope;
    DEVICE Dual(float value = 0, float slope = 0) : value(value), slope(slope) {}
};

// Plain floats have operators of their own, because the compiler may not drop a product with a slope of zero.
DEVICE Dual operator-(Dual a) { return {-a.value, -a.slope}; }
DEVICE Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.slope + b.slope}; }
DEVICE Dual operator+(Dual a, float b) { return {a.value + b, a.slope}; }
DEVICE Dual operator+(float a, Dual b) { return b + a; }
DEVICE Dual operator-(Dual a, Dual b) { return a + -b; }
DEVICE Dual operator-(Dual a, float b) { return a + -b; }
DEVICE Dual operator-(float a, Dual b) { return a + -b; }
DEVICE Dual operator*(Dual a, Dual b) { return {a.value * b.value, a.slope * b.value + a.value * b.slope}; }
DEVICE Dual operator*(Dual a, float b) { return {a.value * b, a.slope * b}; }
DEVICE Dual operator*(float a, Dual b) { return b * a; }

DEVICE bool operator<(Dual a, Dual b) { return a.value < b.value; }

// The chain rule. What does not depend on the score has no slope, even where the function is infinitely steep.
DEVICE float chained(float derivative, Dual x) { return x.slope == 0 ? 0 : derivative * x.slope; }

DEVICE float lc_plain(Dual x) { return x.value; }
DEVICE Dual lc_abs(Dual x) { return {fabsf(x.value), x.value < 0 ? -x.slope : x.value > 0 ? x.slope : 0}; }
DEVICE Dual lc_floor(Dual x) { return lc_floor(x.value); }
DEVICE Dual lc_log(Dual x) { return {lc_log(x.value), chained(lc_divide(1.0f, x.value), x)}; }
DEVICE Dual lc_sin(Dual x) { return {lc_sin(x.value), lc_cos(x.value) * x.slope}; }
DEVICE Dual lc_cos(Dual x) { return {lc_cos(x.value), -lc_sin(x.value) * x.slope}; }

DEVICE Dual lc_divide(Dual a, Dual b) {
    const float quotient = lc_divide(a.value, b.value);
    return {quotient, lc_divide(a.slope - chained(quotient, b), b.value)};
}

DEVICE Dual lc_pow(Dual x, Dual y) {
    const float power = lc_pow(x.value, y.value);
    const float by_base = y.value == 2 ? 2 * x.value : y.value * lc_pow(x.value, y.value - 1);
    return {power, chained(by_base, x) + chained(power * lc_log(x.value), y)};
}

DEVICE Dual lc_exp(Dual x) {
    const float power = lc_exp(x.value);
    return {power, power * x.slope};
}

DEVICE Dual lc_sqrt(Dual x) {
    const float root = lc_sqrt(x.value);
    return {root, chained(lc_divide(0.5f, root), x)};
}

DEVICE Dual lc_tanh(Dual x) {
    const float value = lc_tanh(x.value);
    return {value, fmaf(-value, value, 1) * x.slope};
}
