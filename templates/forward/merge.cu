// Folds a second result over other keys into `out` and `lse`, and adds the sink logits of the first input, if given.
#include "templates/base/blend.cuh"
#include "templates/base/dtype.cuh"
#include "templates/base/sequence.cuh"

constexpr int ELEMENT_BYTES = FLOAT32_OUT ? 4 : 2, LANES_PER_ROW = 8;

struct alignas(16) Chunk {
    char bytes[16];
};

// A result with no keys may hold anything.
DEVICE Chunk blend_chunks(const Blend &blend, Chunk own, Chunk other) {
    constexpr int PAIRS = 8 / ELEMENT_BYTES;
    Chunk both;
    UNROLL
    for (int column = 0; column < 2 * PAIRS; column += 2) {
        float2 a = blend.own != 0 ? load_pair<FLOAT32_OUT>(own.bytes, column) : float2{};
        float2 b = blend.other != 0 ? load_pair<FLOAT32_OUT>(other.bytes, column) : float2{};
        store_pair<FLOAT32_OUT>(both.bytes, column,
                                {blend.own * a.x + blend.other * b.x, blend.own * a.y + blend.other * b.y});
    }
    return both;
}

KERNEL(merge, THREADS, 1) {
    const lacuna_call &call = params.call;
    constexpr int ROWS_PER_BLOCK = THREADS / LANES_PER_ROW;
    const i64 rows = slot_count(call.queries, call.batch) * call.heads;
    const u32 my_lanes = 0xffu << lane_index() / LANES_PER_ROW * LANES_PER_ROW;
    for (i64 row = (i64)blockIdx.x * ROWS_PER_BLOCK + threadIdx.x / LANES_PER_ROW; row < rows;
         row += (i64)gridDim.x * ROWS_PER_BLOCK) {
        const Slot slot = slot_at(call.queries, row / call.heads);
        const int head = row % call.heads, batch = owner_of(call.queries, call.batch, slot);
        if (batch < 0)
            continue;
        float *lse = (float *)row_at<4>(call.lse, slot.entry, slot.row, head);
        const float other_lse = *(const float *)row_at<4>(call.other_lse, slot.entry, slot.row, head);
        const Blend blend(*lse * LOG2_E, other_lse * LOG2_E, sink_of(call.inputs[0], batch, head));
        __syncwarp(my_lanes); // the row's lanes have read `lse`
        if (threadIdx.x % LANES_PER_ROW == 0)
            *lse = blend.lse * LN_2;
        Chunk *out = (Chunk *)row_at<ELEMENT_BYTES>(call.out, slot.entry, slot.row, head);
        const Chunk *other = (const Chunk *)row_at<ELEMENT_BYTES>(call.other_out, slot.entry, slot.row, head);
        for (int chunk = threadIdx.x % LANES_PER_ROW; chunk < VALUE_DIM * ELEMENT_BYTES / 16; chunk += LANES_PER_ROW)
            out[chunk] = blend_chunks(blend, out[chunk], other[chunk]);
    }
}
