// The three gradients and the queries' statistics: where they lie in the call and in the workspace.
//
// A gradient that several items contribute to is added up in float32 rows of the workspace, in one of two ways. Its
// owners take turns: each pass adds to what the passes before it left, and marks the rows that it wrote, so nothing but
// the marks needs clearing. Or, in a FUSED kernel's columns, any item adds to any row atomically.
#pragma once
#include "templates/base/dtype.cuh"
#include "templates/base/sequence.cuh"

enum GradientOf { OF_Q, OF_K, OF_V };

// Workspace rows lie in planes, one for each head, with a row for each of the tensor's slots.
DEVICE i64 workspace_row(const lacuna_tokens &tokens, int batch, int plane, Slot slot) {
    return plane * slot_count(tokens, batch) + (i64)slot.entry * tokens.capacity + slot.row;
}

DEVICE Slot slot_of(const Span &span, int token) { return {span.entry, token + span.shift}; }

// What the gradient of a query's scores needs of the whole row.
struct alignas(8) Statistics {
    float lse;   // base 2; infinity if the row has no keys, so that every weight is 0
    float delta; // grad_out . out - grad_lse
};

DEVICE Statistics *statistics_at(const lc_params &params, int head, Slot slot) {
    return (Statistics *)params.regions[STATISTICS_REGION] +
           workspace_row(params.call.queries, params.call.batch, head, slot);
}

template <GradientOf OF> struct Gradient {
    static constexpr int WIDTH = OF == OF_V ? VALUE_DIM : DIM;
    // The query heads of a group may each leave a copy of their keys' sums.
    static constexpr int MOST_COPIES = OF == OF_Q ? 1 : HEAD_RATIO;

    static DEVICE const lacuna_tokens &tokens(const lacuna_call &call) { return OF == OF_Q ? call.queries : call.keys; }
    static DEVICE int heads(const lacuna_call &call) { return OF == OF_Q ? call.heads : call.kv_heads; }
    // The products leave out what is the same for every element.
    static DEVICE float factor(const lacuna_call &call) {
        return OF != OF_V ? call.scale : DROPOUT ? __fdividef(1, 1 - call.dropout) : 1;
    }

    static DEVICE char *result(const lacuna_call &call, Slot slot, int head) {
        const lacuna_tensor &tensor = OF == OF_Q ? call.grad_q : OF == OF_K ? call.grad_k : call.grad_v;
        return row_at<(FLOAT32_OUT ? 4 : 2)>(tensor, slot.entry, slot.row, head);
    }
    static DEVICE char *sums(const lc_params &params, Slot slot, int head, int copy = 0) {
        return params.regions[SUMS_REGION + 2 * OF] + index(params.call, slot, head, copy) * (WIDTH * 4);
    }
    static DEVICE char &mark(const lc_params &params, Slot slot, int head, int copy) {
        return params.regions[SUMS_REGION + 2 * OF + 1][index(params.call, slot, head, copy)];
    }

  private:
    static DEVICE i64 index(const lacuna_call &call, Slot slot, int head, int copy) {
        return workspace_row(tokens(call), call.batch, copy * heads(call) + head, slot);
    }
};

// Where an even column lies in a row of atomic sums. From sm_90 on, the four of each 16 columns that a thread holds of
// an accumulator are neighbours, so that one instruction adds them.
DEVICE int atomic_place(int column) {
#if __CUDA_ARCH__ >= 900
    return column / 16 * 16 + column % 8 * 2 + column / 8 % 2 * 2;
#else
    return column;
#endif
}

// Adds one half of a warp's accumulator, from `first_column` on, to each thread's row, unless that is null.
template <int N> DEVICE void add_atomically(float *row, int first_column, const float (&sums)[N], int half) {
    const int lane = lane_index();
#if __CUDA_ARCH__ >= 900
    UNROLL
    for (int i = half * 2; i < N; i += 8) {
        if (row)
            asm volatile(
                "red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(row + first_column + lane % 4 * 4 + i / 8 * 16),
                "f"(sums[i]), "f"(sums[i + 1]), "f"(sums[i + 4]), "f"(sums[i + 5]));
    }
#else
    // The lanes of two rows trade an element, so that each instruction fills whole 32-byte sectors.
    const bool odd = lane & 4;
    float *other = (float *)__shfl_xor_sync(ALL_LANES, (u64)row, 4);
    float *const rows[2] = {odd ? other : row, odd ? row : other};
    UNROLL
    for (int i = half * 2; i < N; i += 4) {
        const float traded = __shfl_xor_sync(ALL_LANES, odd ? sums[i] : sums[i + 1], 4);
        const float values[2] = {odd ? traded : sums[i], odd ? sums[i + 1] : traded};
        UNROLL
        for (int r = 0; r < 2; r++) {
            if (rows[r])
                asm volatile(
                    "red.global.add.f32 [%0], %1;" ::"l"(rows[r] + first_column + lane % 4 * 2 + odd + i / 4 * 8),
                    "f"(values[r]));
        }
    }
#endif
}
