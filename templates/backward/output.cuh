// Writing the gradients of an item's rows, which no other item of the pass owns.
#pragma once
#include "templates/backward/gradient.cuh"
#include "templates/pass/softmax.cuh"

// The gradient that goes with the first of the rows' operands. Transposed, OF_V goes with the second.
constexpr GradientOf OF_ROWS = TRANSPOSED ? OF_K : OF_Q;
// Without a HEAD_LOOP, each query head of a group leaves its own copy of the sums, and finish_keys adds them.
constexpr bool LEAVES_COPIES = TRANSPOSED && !HEAD_LOOP && HEAD_RATIO > 1;
constexpr bool WRITES_RESULT = LAST_PASS && !LEAVES_COPIES, WRITES_FLOAT32 = !WRITES_RESULT || FLOAT32_OUT;

// One token of one head.
template <GradientOf OF> class GradientRow {
  public:
    DEVICE GradientRow(const lc_params &params, const Item &item, int token, u32 row)
        : params(params), slot(slot_of(row_span(item.sequence), token)), head(row_head(item, row)),
          copy(LEAVES_COPIES ? (u32)item.head % HEAD_RATIO : 0) {}

    // Calls add(row of floats) for each sum of earlier passes that this pass takes over.
    template <class Add> DEVICE void for_earlier(Add add) const {
        NO_UNROLL
        for (int i = 0; !FIRST_PASS && i < (WRITES_RESULT ? G::MOST_COPIES : 1); i++) {
            if (G::mark(params, slot, head, copy + i))
                add(G::sums(params, slot, head, copy + i));
        }
    }

    // Follows for_earlier() of every lane that shares the row.
    DEVICE char *claim() const {
        if (WRITES_RESULT)
            return G::result(params.call, slot, head);
        G::mark(params, slot, head, copy) = 1;
        return G::sums(params, slot, head, copy);
    }

  private:
    typedef Gradient<OF> G;
    const lc_params &params;
    Slot slot;
    int head, copy;
};

// What one split of an item's walk leaves of a row for combine_row.
template <GradientOf OF> DEVICE char *partial_row(const lc_params &params, u32 partial, int row) {
    constexpr int WIDTH = TRANSPOSED ? DIM + VALUE_DIM : DIM;
    return params.regions[PARTIALS_REGION] +
           (((i64)partial * TOKENS * PACK + row) * WIDTH + (OF == OF_V ? DIM : 0)) * 4;
}

// Rounds one half of a strip. Neighbouring lanes trade a pair, so that four lanes fill a 32-byte sector.
template <int N> DEVICE void store_rounded_row(char *row, const float (&sums)[N], int half) {
    const int lane = lane_index() % 4;
    const bool odd = lane % 2;
    UNROLL
    for (int i = half * 2; i < N; i += 8) {
        const u32 left = pack_pair(sums[i], sums[i + 1]), right = pack_pair(sums[i + 4], sums[i + 5]);
        const u32 traded = __shfl_xor_sync(ALL_LANES, odd ? left : right, 1);
        if (row)
            ((uint2 *)row)[i / 8 * 4 + odd * 2 + lane / 2] = odd ? uint2{traded, right} : uint2{left, traded};
    }
}

// Finishes a strip, and uses up `sums`.
template <GradientOf OF, int N>
DEVICE void write_gradient(float (&sums)[N], const lc_params &params, const RowTable &rows, int strip_row) {
    const bool is_partial = SPLIT && rows.item.splits > 1;
    const float factor = Gradient<OF>::factor(params.call);
    UNROLL
    for (int half = 0; half < 2; half++) {
        const int row = strip_row + row_in_strip(half), token = rows.tokens[row];
        const GradientRow<OF> target(params, rows.item, token, row);
        UNROLL
        for (int i = half * 2; i < N; i += 4)
            sums[i] *= factor, sums[i + 1] *= factor;
        if (token != NO_ROW && !is_partial) {
            target.for_earlier([&](const char *earlier) {
                UNROLL
                for (int i = half * 2; i < N; i += 4) {
                    const float2 values = load_pair<true>(earlier, column_of(bit_of(i)));
                    sums[i] += values.x, sums[i + 1] += values.y;
                }
            });
        }
        if (!FIRST_PASS)
            __syncwarp();
        char *to = token == NO_ROW ? nullptr
                   : is_partial    ? partial_row<OF>(params, rows.item.partial, row)
                                   : target.claim();
        if (!WRITES_FLOAT32 && !is_partial)
            store_rounded_row(to, sums, half);
        else if (to)
            store_float32_row(to, sums, half);
    }
}

template <GradientOf OF> DEVICE void combine_gradient(const lc_params &params, const Item &item, int row, int token) {
    constexpr int WIDTH = Gradient<OF>::WIDTH, PAIRS = (WIDTH + 63) / 64;
    auto column = [](int pair) { return pair * 64 + lane_index() * 2; };
    float2 total[PAIRS] = {};
    auto add = [&](const char *sums) {
        UNROLL
        for (int i = 0; i < PAIRS; i++) {
            const float2 values = load_pair<true>(sums, min(column(i), WIDTH - 2));
            total[i].x += values.x, total[i].y += values.y;
        }
    };
    _Pragma("unroll 8") for (u32 split = 0; split < item.splits; split++)
        add(partial_row<OF>(params, item.partial - item.split + split, row));
    const GradientRow<OF> target(params, item, token, row);
    target.for_earlier(add);
    __syncwarp();
    char *to = target.claim();
    UNROLL
    for (int i = 0; i < PAIRS; i++) {
        if (column(i) < WIDTH)
            store_pair<WRITES_FLOAT32>(to, column(i), total[i]);
    }
}

// For combine.cu. A whole warp calls it.
DEVICE void combine_row(const lc_params &params, const Item &item, int row, int token) {
    combine_gradient<OF_ROWS>(params, item, row, token);
    if (TRANSPOSED)
        combine_gradient<OF_V>(params, item, row, token);
}

template <GradientOf OF> DEVICE void clear_slot(const lacuna_call &call, Slot slot) {
    constexpr int CHUNKS = Gradient<OF>::WIDTH * (FLOAT32_OUT ? 4 : 2) / 16;
    NO_UNROLL
    for (u32 i = lane_index(); i < Gradient<OF>::heads(call) * CHUNKS; i += 32)
        ((uint4 *)Gradient<OF>::result(call, slot, i / CHUNKS))[i % CHUNKS] = {};
}

// Writes zeros to the rows that belong to no sequence. `warps` warps in each block call it.
DEVICE void clear_padding(const lc_params &params, int warp, int warps) {
    const lacuna_call &call = params.call;
    if (!WRITES_RESULT)
        return;
    for_padding(row_tokens(call), call.batch, blockIdx.x * warps + warp, gridDim.x * warps, [&](Slot slot) {
        clear_slot<OF_ROWS>(call, slot);
        if (TRANSPOSED)
            clear_slot<OF_V>(call, slot);
    });
}
