// Dual numbers. A score function that is instantiated on them also gives its derivative by the raw score.
#pragma once
#include "templates/base.cuh"

struct Dual {
    float value, slope;
    DEVICE Dual(float value = 0, float slope = 0) : value(value), slope(slope) {}
};
