// What a linear layer's generated code builds on, and what it must define.
//
// Each head has a state of VALUE_DIM rows by FEATURES columns. A step multiplies it by exp(decay), adds
// write * v * feature(k), and reads it with feature(q). A normalised layer has one more row, whose v is always 1.
//
// For each of the script's functions the generator defines a struct: Decay, Write, Bonus, Feature, Peak, Scale and
// Output. F::at(place) computes all that does not depend on the token, and the result is then called on each token.
// That call has two halves: the cells of a row can share one for_row(token), and each finish it with for_cell().
#pragma once
#include "templates/pattern/arithmetic.cuh"

// Channels count within the head.
struct Place {
    const lacuna_call &call;
    int batch, head, key, value;
};

// `x` is the function's first argument, and `square` is the squared length of the row that was projected.
struct Token {
    float x, gate, v, z, square;
};

// The runtime has checked the input's size. Unlike __ldg, this load can be lifted out of a loop.
DEVICE float weight_at(const Place &place, int input, i64 column) {
    const lacuna_input &weights = place.call.inputs[input];
    float weight;
    asm("ld.global.nc.f32 %0, [%1];"
        : "=f"(weight)
        : "l"((const float *)weights.data + place.batch * weights.batch_stride + column));
    return weight;
}

// These two run for each token, so they are fast and have no branches.
DEVICE float token_exp(float x) { return fast_exp2(x * LOG2_E); }
DEVICE float token_log1p(float x) {
    const float series = x * (1 + x * (-1 / 2.0f + x * (1 / 3.0f + x * (-1 / 4.0f + x * (1 / 5.0f)))));
    const float logarithm = __logf(1 + x);
    return fabsf(x) < 1 / 16.0f ? series : logarithm;
}
