// Conversions between floats and pairs of the problem's 16-bit type (FP16, or else bf16), and of e4m3.
#pragma once
#include "templates/base/base.cuh"

DEVICE u32 pack_pair(float low, float high) {
    u32 pair;
    if (FP16)
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

DEVICE float2 unpack_pair(u32 pair) {
    if (!FP16)
        return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000u)};
    float2 values;
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
        : "=f"(values.x), "=f"(values.y)
        : "r"(pair));
    return values;
}

// Two neighbouring elements of a row of floats, or of the 16-bit type.
template <bool FLOAT32> DEVICE float2 load_pair(const char *row, int column) {
    return FLOAT32 ? *(const float2 *)(row + column * 4) : unpack_pair(*(const u32 *)(row + column * 2));
}

template <bool FLOAT32> DEVICE void store_pair(char *row, int column, float2 values) {
    if (FLOAT32)
        *(float2 *)(row + column * 4) = values;
    else
        *(u32 *)(row + column * 2) = pack_pair(values.x, values.y);
}

// The e4m3 numbers in bytes 1 and 3, as a pair. Their bits move into place, and a product mends the exponent's bias,
// which also holds for subnormals. This needs no instruction newer than sm_80.
DEVICE u32 widen_e4m3_pair(u32 bytes) {
    u32 pair = (bytes & 0x80008000u) | (bytes & 0x7f007f00u) >> (FP16 ? 1 : 4);
    if (FP16)
        asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(0x5c005c00u), "r"(0x80008000u)); // 2^8
    else
        asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(0x7b807b80u), "r"(0x80008000u)); // 2^120
    return pair;
}

// Rounds to the nearest e4m3 number, ties to even, and saturates at 448.
DEVICE u32 round_to_e4m3(float x) {
    if (x != x)
        return 0x7f;
    float size = fminf(fabsf(x), 448.0f);
    u32 bits = __float_as_uint(size);
    u32 normal = ((bits + 0x7ffff + (bits >> 20 & 1)) >> 20) - (120 << 3);
    return (__float_as_uint(x) >> 24 & 0x80) | (size < 0.015625f ? __float2int_rn(size * 512) : normal);
}
