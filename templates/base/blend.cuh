// Joining normalised results over disjoint keys, by their log-sum-exps.
#pragma once
#include "templates/base/base.cuh"

struct Blend {
    float lse;        // base 2, as are the constructor's arguments
    float own, other; // the factors for the two results
    bool empty;       // neither result has a key

    // A result on its own.
    DEVICE explicit Blend(float own_lse) : lse(own_lse), own(1), other(0), empty(own_lse == MINUS_INFINITY) {}

    // A sink adds to the denominator only. Minus infinity stands for a result with no keys, or for no sink.
    DEVICE Blend(float own_lse, float other_lse, float sink) {
        empty = own_lse == MINUS_INFINITY && other_lse == MINUS_INFINITY;
        float peak = fmaxf(fmaxf(own_lse, other_lse), fmaxf(sink, LOWEST_FLOAT));
        own = fast_exp2(own_lse - peak), other = fast_exp2(other_lse - peak);
        float total = own + other + fast_exp2(sink - peak), inverse = total == 0 ? 0 : __fdividef(1, total);
        own *= inverse, other *= inverse;
        lse = peak + __log2f(total);
    }
};

// A head's sink logit in base 2, from an input of floats that may be absent.
DEVICE float sink_of(const lacuna_input &sinks, int batch, int head) {
    if (!sinks.data || head >= sinks.columns)
        return MINUS_INFINITY;
    return __ldg((const float *)sinks.data + batch * sinks.batch_stride + head) * LOG2_E;
}
