/* What the simulated driver writes into a CUtensorMap. */
#pragma once

#include "tests/sim/ptx/program.h"

enum { MAX_TENSOR_RANK = 5, TENSOR_MAP_MARK = 0x50414d54 };

typedef struct {
    u64 address;
    u64 sizes[MAX_TENSOR_RANK], stride_bytes[MAX_TENSOR_RANK];
    u32 mark;
    u16 box[MAX_TENSOR_RANK]; /* Elements moved, which are `steps` apart. */
    u8 steps[MAX_TENSOR_RANK];
    u8 rank, element_bytes, swizzle_bytes;
    bool fills_with_nan;
} tensor_map;

_Static_assert(sizeof(tensor_map) <= 128, "it must fit in a CUtensorMap");
