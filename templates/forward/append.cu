// Writes the keys and values of a call's queries into the cache. The keys' lengths already count the new tokens.
#include "templates/base/dtype.cuh"
#include "templates/base/sequence.cuh"

DEVICE u32 quantise_pair(u32 pair, float scale) {
    float2 values = unpack_pair(pair);
    return round_to_e4m3(values.x / scale) | round_to_e4m3(values.y / scale) << 8;
}

// A warp copies all heads of one token, eight elements to a lane.
template <int WIDTH>
DEVICE void append_rows(const lacuna_call &call, const lacuna_tensor &cache, const lacuna_tensor &fresh, float scale,
                        const Sequence &sequence, int token) {
    constexpr u32 CHUNKS = WIDTH / 8;
    for (u32 i = lane_index(); i < call.kv_heads * CHUNKS; i += 32) {
        char *to = cache_row(call, cache, sequence.keys, token, i / CHUNKS);
        if (!to)
            return;
        const uint4 chunk = ((const uint4 *)row_of<2>(fresh, sequence.queries, token, i / CHUNKS))[i % CHUNKS];
        if (FP8_CACHE)
            ((uint2 *)to)[i % CHUNKS] = {quantise_pair(chunk.x, scale) | quantise_pair(chunk.y, scale) << 16,
                                         quantise_pair(chunk.z, scale) | quantise_pair(chunk.w, scale) << 16};
        else
            ((uint4 *)to)[i % CHUNKS] = chunk;
    }
}

// Whether a later token of the same call takes this one's slot in a rolling cache.
DEVICE bool is_overwritten(const lacuna_call &call, const Span &keys, int token) {
    return ROLLING_CACHE && token + keys.shift >= call.rolling_keep &&
           keys.end - token > call.keys.capacity - call.rolling_keep;
}

KERNEL(append, THREADS, 1) {
    const lacuna_call &call = params.call;
    constexpr int WARPS = THREADS / 32;
    const i64 slots = slot_count(call.queries, call.batch);
    for (i64 index = (i64)blockIdx.x * WARPS + threadIdx.x / 32; index < slots; index += (i64)gridDim.x * WARPS) {
        const Slot slot = slot_at(call.queries, index);
        const int batch = owner_of(call.queries, call.batch, slot);
        if (batch < 0)
            continue;
        const Sequence sequence = sequence_of(call, batch);
        const int token = slot.row - sequence.queries.shift;
        if (!holds(sequence.keys, token) || is_overwritten(call, sequence.keys, token))
            continue;
        append_rows<DIM>(call, call.k, call.new_k, call.k_scale, sequence, token);
        append_rows<VALUE_DIM>(call, call.v, call.new_v, call.v_scale, sequence, token);
    }
}
