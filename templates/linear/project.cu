// Features from a projection: multiplies each row of q and k by the layer's matrix, and applies the feature map.
//
// A warp keeps 32 rows of the matrix in registers, each as the sum of two 16-bit numbers, since exponential features
// magnify its rounding. A block takes 16 rows of q or k at a time.
//
// An exponential feature is exp(feature - peak) + FLOOR. A query's peak is its own, and a key's is that of all the
// sequence's keys so far. The keys' floor has a column of its own, so that a higher peak can rescale the rest of the
// state. Such a layer is normalised, so any factor cancels: the ones used here keep features within the range of fp16.
#include "templates/linear/tensors.cuh"
#include "templates/linear/tile.cuh"

constexpr int PROJECT_WARPS = PROJECTED / 32;
constexpr float KEY_FACTOR = 16384;

struct Matrix {
    Fragment high[2][DIM / 16], low[2][DIM / 16];
};

DEVICE int feature_index(int block, int i) { return threadIdx.x / 32 * 32 + 16 * block + column_in_block(i); }

DEVICE Matrix load_matrix(const lacuna_input &input) {
    Matrix matrix;
    UNROLL
    for (int i = 0; i < DIM / 2; i++) {
        const int block = i / (DIM / 4), step = i / 4 % (DIM / 16), r = i % 4;
        const int row = threadIdx.x / 32 * 32 + 16 * block + r / 2 * 8 + threadIdx.x % 32 / 4;
        const float *pair =
            (const float *)input.data + row * input.row_stride + 16 * step + r % 2 * 8 + threadIdx.x % 4 * 2;
        const float a = __ldg(pair), b = __ldg(pair + 1);
        const float2 rounded = unpack_pair(matrix.high[block][step].r[r] = pack_pair(a, b));
        matrix.low[block][step].r[r] = pack_pair(a - rounded.x, b - rounded.y);
    }
    return matrix;
}

// One of the two rows that a lane holds a part of. `batch` is -1 for padding.
struct Row {
    int batch, kv_head;
    Slot slot;
    float square, projected[8];
};

DEVICE float over_quad(float x, bool largest) {
    UNROLL
    for (int lane = 1; lane < 4; lane *= 2) {
        const float other = __shfl_xor_sync(ALL_LANES, x, lane);
        x = largest ? fmaxf(x, other) : x + other;
    }
    return x;
}

DEVICE void project_rows(Row (&rows)[2], const lacuna_call &call, const lacuna_tensor &tensor, const Matrix &matrix,
                         i64 first) {
    const char *from[2];
    UNROLL
    for (int i = 0; i < 2; i++) {
        const i64 index = first + row_in_block(2 * i), slot = index / call.kv_heads;
        Row &row = rows[i] = {-1, int(index % call.kv_heads), slot_at(call.queries, slot)};
        if (slot < slot_count(call.queries, call.batch))
            row.batch = owner_of(call.queries, call.batch, row.slot);
        from[i] = row_at<2>(tensor, row.slot.entry, row.slot.row, row.kv_head);
    }
    float blocks[2][8] = {};
    UNROLL
    for (int step = 0; step < DIM / 16; step++) {
        u32 x[4];
        UNROLL
        for (int r = 0; r < 4; r++) {
            x[r] = rows[r % 2].batch < 0 ? 0 : __ldg((const u32 *)from[r % 2] + 8 * step + r / 2 * 4 + threadIdx.x % 4);
            const float2 pair = unpack_pair(x[r]);
            rows[r % 2].square += pair.x * pair.x + pair.y * pair.y;
        }
        UNROLL
        for (int block = 0; block < 2; block++) {
            multiply_add(blocks[block], x, matrix.low[block][step]);
            multiply_add(blocks[block], x, matrix.high[block][step]);
        }
    }
    UNROLL
    for (int i = 0; i < 16; i++)
        rows[i / 2 % 2].projected[i / 4 * 2 + i % 2] = blocks[i / 8][i % 8];
    UNROLL
    for (Row &row : rows)
        row.square = over_quad(row.square, false);
}

// The largest, or the sum, of what the block's lanes hold for each row.
DEVICE void over_features(float (&x)[2], bool largest) {
    __shared__ float parts[PROJECT_WARPS][16];
    __syncthreads();
    UNROLL
    for (int i = 0; i < 2; i++) {
        x[i] = over_quad(x[i], largest);
        if (threadIdx.x % 4 == 0)
            parts[threadIdx.x / 32][row_in_block(2 * i)] = x[i];
    }
    __syncthreads();
    UNROLL
    for (int i = 0; i < 2 * PROJECT_WARPS; i++) {
        const float part = parts[i / 2][row_in_block(i % 2 * 2)];
        x[i % 2] = i < 2 ? part : largest ? fmaxf(x[i % 2], part) : x[i % 2] + part;
    }
}

DEVICE void find_peaks(float (&peaks)[2], const Place &place, const Row (&rows)[2]) {
    peaks[0] = peaks[1] = MINUS_INFINITY;
    UNROLL
    for (int i = 0; i < 16; i++)
        peaks[i / 8] =
            fmaxf(peaks[i / 8], Peak::at(place)({rows[i / 8].projected[i % 8], 0, 0, 0, rows[i / 8].square}));
    over_features(peaks, true);
}

// Floats as integers of the same order, of which the cleared workspace holds the least.
DEVICE u32 to_ordered(float x) { return __float_as_uint(x) ^ (__float_as_uint(x) >> 31 ? ~0u : 1u << 31); }
DEVICE float from_ordered(u32 bits) { return __uint_as_float(bits ^ (bits >> 31 ? 1u << 31 : ~0u)); }

DEVICE u32 *peak_in_call(const lc_params &params, const Row &row) {
    return (u32 *)params.regions[PEAK_REGION] + (i64)row.batch * params.call.kv_heads + row.kv_head;
}

// The peak over this call's keys and the state's. A sequence's first token also notes how far that is above the
// state's.
DEVICE float peak_of_keys(const lc_params &params, const Row &row) {
    const lacuna_call &call = params.call;
    float peak = from_ordered(*peak_in_call(params, row)), earlier = 0;
    if (call.state_in.data) {
        const float *last = (const float *)row_at<4>(call.state_in, row.batch, VALUE_DIM, row.kv_head * HEAD_RATIO);
        earlier = last[PEAK_COLUMN];
        peak = last[FLOOR_COLUMN] > 0 ? fmaxf(peak, earlier) : peak;
    }
    if (threadIdx.x < 32 && threadIdx.x % 4 == 0 && row.slot.row == stored_span(call.queries, row.batch).shift)
        ((float *)params.regions[RISE_REGION])[(i64)row.batch * call.kv_heads + row.kv_head] = peak - earlier;
    return peak;
}

DEVICE void exponentiate(Row (&rows)[2], float (&peaks)[2], bool queries) {
    float sums[2] = {};
    UNROLL
    for (int i = 0; i < 16; i++) {
        float &x = rows[i / 8].projected[i % 8];
        x = token_exp(x - peaks[i / 8]) + (queries ? FLOOR : 0);
        sums[i / 8] += x;
    }
    if (queries)
        over_features(sums, false);
    UNROLL
    for (int i = 0; i < 16; i++)
        rows[i / 8].projected[i % 8] *= queries ? __fdividef(1, sums[i / 8]) : KEY_FACTOR;
}

DEVICE void store_features(const lc_params &params, const Row &row, bool queries) {
    char *to = row_at<2>(features_of(params, queries), row.slot.entry, row.slot.row, row.kv_head);
    UNROLL
    for (int i = 0; i < 8; i += 2)
        store_floats<2, 2>(to + feature_index(i / 4, i % 4 * 2) * 2, {row.projected[i], row.projected[i + 1]});
    if (HAS_PEAK && threadIdx.x < 32) {
        const float floor_feature = threadIdx.x % 4 ? 0 : queries ? FLOOR * KEY_FACTOR : 1;
        store_floats<4, 2>(to + (FLOOR_COLUMN + threadIdx.x % 4 * 4) * 2, {floor_feature});
    }
}

KERNEL(peak_keys, PROJECTED, 1) {
    const lacuna_call &call = params.call;
    const Matrix matrix = load_matrix(call.inputs[PROJECTION_INPUT]);
    const i64 count = HAS_PEAK ? slot_count(call.queries, call.batch) * call.kv_heads : 0;
    for (i64 first = blockIdx.x * 16ll; first < count; first += gridDim.x * 16ll) {
        Row rows[2];
        float peaks[2];
        project_rows(rows, call, call.k, matrix, first);
        find_peaks(peaks, {call}, rows);
        UNROLL
        for (int i = 0; i < 2; i++)
            if (threadIdx.x < 32 && threadIdx.x % 4 == 0 && rows[i].batch >= 0)
                atomicMax(peak_in_call(params, rows[i]), to_ordered(peaks[i]));
    }
}

KERNEL(project, PROJECTED, 1) {
    const lacuna_call &call = params.call;
    const Matrix matrix = load_matrix(call.inputs[PROJECTION_INPUT]);
    const i64 count = slot_count(call.queries, call.batch) * call.kv_heads;
    for (i64 item = blockIdx.x; item / 2 * 16 < count; item += gridDim.x) {
        const bool queries = item % 2;
        Row rows[2];
        float peaks[2] = {};
        project_rows(rows, call, queries ? call.q : call.k, matrix, item / 2 * 16);
        if (HAS_PEAK && queries)
            find_peaks(peaks, {call}, rows);
        UNROLL
        for (int i = 0; i < 2; i++) {
            if (HAS_PEAK && !queries && rows[i].batch >= 0)
                peaks[i] = peak_of_keys(params, rows[i]);
            UNROLL
            for (float &x : rows[i].projected)
                x = Feature::at({call})({x, 0, 0, 0, rows[i].square});
        }
        if (HAS_PEAK)
            exponentiate(rows, peaks, queries);
        UNROLL
        for (const Row &row : rows)
            if (row.batch >= 0)
                store_features(params, row, queries);
    }
}
