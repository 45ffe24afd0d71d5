// From raw scores to weights: the score function, the mask and the running softmax, for a warp's strip of 16 rows.
//
// A thread holds rows lane / 4 and lane / 4 + 8 of the strip. Register i of an accumulator belongs to the half
// (i / 2) % 2, and to column 8 * (i / 4) + 2 * (lane % 4) + i % 2.
#pragma once
#include "templates/dtype.cuh"
#include "templates/walk.cuh"

DEVICE constexpr int half_of(int index) { return index / 2 % 2; }
DEVICE constexpr int bit_of(int index) { return index / 4 * 2 + index % 2; }
DEVICE int row_in_strip(int half) { return lane_index() / 4 + half * 8; }

// Where a strip lies in the tile.
struct Strip {
    int row, column;
};

// Columns are skipped in groups of 32, which is 16 registers or 8 bits of a mask word.
constexpr int GROUP_REGISTERS = 16;

// Calls f(i) for the registers of each group of columns that live(group) picks, and otherwise(i) for the others.
template <int REGISTERS, class Live, class F, class Otherwise>
DEVICE void for_live(Live live, F f, Otherwise otherwise) {
    UNROLL
    for (int first = 0; first < REGISTERS; first += GROUP_REGISTERS) {
        const int end = min(first + GROUP_REGISTERS, REGISTERS);
        if (live(first / GROUP_REGISTERS)) {
            UNROLL
            for (int i = first; i < end; i++)
                f(i);
        } else {
            UNROLL
            for (int i = first; i < end; i++)
                otherwise(i);
        }
    }
}

struct Softmax {
    // The peak may lag behind the true one by a factor of 2^LAG, so that most tiles rescale nothing.
    static constexpr float LAG = 8, LOWEST = -3.4028235e38f;
    float peak[2];   // scaled, base 2
    float sum[2];    // over this thread's columns only
    float shrink[2]; // the last update's factor for what was accumulated before it

    DEVICE void reset() { peak[0] = peak[1] = LOWEST, sum[0] = sum[1] = 0; }

    template <int N, class Live> DEVICE void update(float (&s)[N], float scale, Live live) {
        float top[2] = {MINUS_INFINITY, MINUS_INFINITY};
        for_live<N>(
            live, [&](int i) { top[half_of(i)] = fmaxf(top[half_of(i)], s[i]); }, [](int) {});
        UNROLL
        for (int half = 0; half < 2; half++) {
            float highest = fmaxf(top[half], __shfl_xor_sync(ALL_LANES, top[half], 1));
            highest = fmaxf(highest, __shfl_xor_sync(ALL_LANES, highest, 2)) * scale;
            highest = highest > peak[half] + LAG ? highest : peak[half];
            shrink[half] = fast_exp2(peak[half] - highest);
            peak[half] = highest;
            sum[half] *= shrink[half];
        }
        auto weigh = [&](int i) { sum[half_of(i)] += s[i] = fast_exp2(fmaf(s[i], scale, -peak[half_of(i)])); };
        for_live<N>(live, weigh, [&](int i) { s[i] = 0; });
    }

    template <int N> DEVICE void rescale(float (&o)[N]) const {
        if (__any_sync(ALL_LANES, shrink[0] != 1 || shrink[1] != 1)) {
            UNROLL
            for (int i = 0; i < N; i++)
                o[i] *= shrink[half_of(i)];
        }
    }
};

// Calls f(part, context, i, row_token, column_token) for each register of a strip's scores.
template <int N, class F>
DEVICE void for_pairs(const lc_params &params, const RowTable &rows, const Tile &tile, Strip strip, F f) {
    visit_part(tile.part, [&](auto part) {
        typedef decltype(part) Part;
        const int upper = strip.row + row_in_strip(0), lower = strip.row + row_in_strip(1);
        const Context c[2] = {context_of(params, rows.item, upper), context_of(params, rows.item, lower)};
        const int tokens[2] = {max(rows.tokens[upper], c[0].row_begin), max(rows.tokens[lower], c[0].row_begin)};
        UNROLL
        for (int i = 0; i < N; i++) {
            Position position = position_of<Part>(tile.origin, strip.column + column_of(bit_of(i)));
            f(part, c[half_of(i)], i, tokens[half_of(i)], Part::token(c[0], position));
        }
    });
}

// The mask words of a thread's two rows, for a strip of 2 * N columns; bit_of(i) is register i's.
template <int N> struct StripMask {
    Bits words[2];

    DEVICE StripMask(const lc_params &params, const RowTable &rows, const Tile &tile, Strip strip) {
        constexpr Bits ALL = ~Bits(0) >> (8 * sizeof(Bits) - N / 2);
        const int shift = strip.column / 4;
        UNROLL
        for (int half = 0; half < 2; half++) {
            words[half] = visible_columns(params, rows, tile, strip.row + row_in_strip(half), ALL << shift) >> shift;
        }
    }

    DEVICE bool sees(int i) const { return words[half_of(i)] >> bit_of(i) & 1; }

    // The columns that some row of the warp sees, as any thread's bits.
    DEVICE Bits warp_union() const {
        Bits mine = words[0] | words[1], all = __reduce_or_sync(ALL_LANES, (u32)mine);
        if constexpr (N > 64)
            all |= (u64)__reduce_or_sync(ALL_LANES, (u32)((u64)mine >> 32)) << 32;
        return all;
    }
};

// Turns a strip's raw scores into weights, and brings its softmax up to date.
template <int N>
DEVICE void weigh_scores(float (&s)[N], Softmax &softmax, const lc_params &params, const RowTable &rows,
                         const Tile &tile, Strip strip) {
    const float raw_scale = FP8_CACHE ? params.call.scale * params.call.k_scale : params.call.scale;
    if constexpr (HAS_SCORE) {
        for_pairs<N>(params, rows, tile, strip, [&](auto part, const Context &c, int i, int q, int k) {
            s[i] = decltype(part)::score(c, s[i] * raw_scale, q, k);
        });
    }
    Bits seen = ~Bits(0);
    auto live = [&](int group) { return !SKIP_MASKED || (seen >> group * 8 & 0xff) != 0; };
    if (tile.masked) {
        const StripMask<N> mask(params, rows, tile, strip);
        if (SKIP_MASKED)
            seen = mask.warp_union();
        for_live<N>(
            live, [&](int i) { s[i] = mask.sees(i) ? s[i] : MINUS_INFINITY; }, [](int) {});
    }
    softmax.update(s, HAS_SCORE ? LOG2_E : raw_scale * LOG2_E, live);
}

template <int N> DEVICE void round_weights(u32 (&weights)[N / 2], const float (&s)[N]) {
    UNROLL
    for (int i = 0; i < N / 2; i++)
        weights[i] = pack_pair(s[2 * i], s[2 * i + 1]);
}
