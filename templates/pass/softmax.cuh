// From raw scores to weights: the score function, the mask and the running softmax, for a warp's strip of 16 rows.
//
// A thread holds rows lane / 4 and lane / 4 + 8 of the strip. Register i of an accumulator belongs to the half
// (i / 2) % 2, and to column 8 * (i / 4) + 2 * (lane % 4) + i % 2.
#pragma once
#include "templates/base/dropout.h"
#include "templates/base/dtype.cuh"
#include "templates/pass/walk.cuh"

DEVICE constexpr int half_of(int index) { return index / 2 % 2; }
DEVICE constexpr int bit_of(int index) { return index / 4 * 2 + index % 2; }
DEVICE int row_in_strip(int half) { return lane_index() / 4 + half * 8; }

// Writes one half's row of floats straight from the registers: four lanes fill a 32-byte sector.
template <int N> DEVICE void store_float32_row(char *row, const float (&values)[N], int half) {
    UNROLL
    for (int i = half * 2; i < N; i += 4)
        store_pair<true>(row, column_of(bit_of(i)), {values[i], values[i + 1]});
}

// Where a strip lies in the tile.
struct Strip {
    int row, column;
};

// Within 7.5e-5, for x below 128, on the units that the exponentials leave idle. Adding ROUNDER leaves the nearest
// whole number in the low bits, as a biased exponent, and a cubic gives the rest.
DEVICE float polynomial_exp2(float x) {
    constexpr float ROUNDER = 0x1.8p23f + 127;
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(-127.0f));
    const float whole = x + ROUNDER, rest = x - (whole - ROUNDER);
    const float cubic = fmaf(fmaf(fmaf(0.05517167f, rest, 0.24261113f), rest, 0.69326097f), rest, 0.99992806f);
    return cubic * __uint_as_float(__float_as_uint(whole) << 23);
}

struct Softmax {
    // The peak may lag behind the true one by a factor of 2^LAG, so that most tiles rescale nothing.
    static constexpr float LAG = 8;
    float peak[2];   // scaled, base 2
    float sum[2];    // over this thread's columns only
    float shrink[2]; // the last update's factor for what was accumulated before it

    DEVICE void reset() { peak[0] = peak[1] = LOWEST_FLOAT, sum[0] = sum[1] = 0; }

    template <int N> DEVICE void raise_peak(const float (&s)[N], float scale) {
        float top[2] = {s[0], s[2]};
        UNROLL
        for (int i = 1; i < N; i++)
            top[half_of(i)] = fmaxf(top[half_of(i)], s[i]);
        UNROLL
        for (int half = 0; half < 2; half++) {
            float highest = fmaxf(top[half], __shfl_xor_sync(ALL_LANES, top[half], 1));
            highest = fmaxf(highest, __shfl_xor_sync(ALL_LANES, highest, 2)) * scale;
            highest = highest > peak[half] + LAG ? highest : peak[half];
            shrink[half] = fast_exp2(peak[half] - highest);
            peak[half] = highest;
            sum[half] *= shrink[half];
        }
    }

    DEVICE float weight_of(float score, int i, float scale) {
        const int half = half_of(i);
        const float power = fmaf(score, scale, -peak[half]);
        const float weight = POLYNOMIAL && i % 16 % 5 == 0 ? polynomial_exp2(power) : fast_exp2(power);
        sum[half] += weight;
        return weight;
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

// Which of a strip's weights dropout keeps. `turn` counts the heads of a HEAD_LOOP.
struct StripDropout {
    lc_dropout halves[2];

    DEVICE StripDropout(const lc_params &params, const RowTable &rows, Strip strip, int turn = 0) {
        const lacuna_call &call = params.call;
        const u64 seed = DROPOUT && call.dropout > 0 ? __ldg(call.dropout_seed) : 0;
        UNROLL
        for (int half = 0; half < 2; half++) {
            const Context c = context_of(params, rows.item, strip.row + row_in_strip(half));
            halves[half] = lc_dropout_for(seed, c.batch, c.head + turn, call.dropout);
        }
    }

    DEVICE bool keeps(int i, int row_token, int column_token) const {
        return !DROPOUT || lc_dropout_keeps(halves[half_of(i)], TRANSPOSED ? column_token : row_token,
                                            TRANSPOSED ? row_token : column_token);
    }
};

// The mask words of a thread's two rows, for a strip of 2 * N columns; bit_of(i) is register i's.
template <int N> struct StripMask {
    Bits words[2];

    DEVICE StripMask(const lc_params &params, const RowTable &rows, const Tile &tile, Strip strip) {
        words[0] = words[1] = tile.masked ? 0 : ~Bits(0);
        if (!tile.masked)
            return;
        constexpr Bits ALL = ~Bits(0) >> (8 * sizeof(Bits) - N / 2);
        const int shift = strip.column / 4;
        visit_part(tile.part, [&](auto part) {
            UNROLL
            for (int half = 0; half < 2; half++) {
                const int row = strip.row + row_in_strip(half);
                words[half] = visible_columns<decltype(part)>(params, rows, tile.origin, row, ALL << shift) >> shift;
            }
        });
    }

    DEVICE bool sees(int i) const { return words[half_of(i)] >> bit_of(i) & 1; }

    // Row by row, because ptxas then turns each byte of a word into predicates at once.
    DEVICE void hide(float (&s)[N]) const {
        UNROLL
        for (int half = 0; half < 2; half++) {
            UNROLL
            for (int bit = 0; bit < N / 2; bit++) {
                const int i = bit / 2 * 4 + half * 2 + bit % 2;
                s[i] = sees(i) ? s[i] : MINUS_INFINITY;
            }
        }
    }

    // The columns that some row of the warp sees, as any thread's bits.
    DEVICE Bits warp_union() const {
        Bits mine = words[0] | words[1], all = __reduce_or_sync(ALL_LANES, (u32)mine);
        if constexpr (N > 64)
            all |= (u64)__reduce_or_sync(ALL_LANES, (u32)((u64)mine >> 32)) << 32;
        return all;
    }
};

// Turns a strip's raw scores into weights, and brings its softmax up to date. It takes two steps, because on Hopper the
// weights' registers are free only once the previous tile's product is over.
template <int N> class Weighing {
  public:
    DEVICE Weighing(float (&s)[N], Softmax &softmax, const lc_params &params, const RowTable &rows, const Tile &tile,
                    Strip strip, const StripMask<N> &mask)
        : s(s), softmax(softmax) {
        const float raw_scale = FP8_CACHE ? params.call.scale * params.call.k_scale : params.call.scale;
        if constexpr (HAS_SCORE) {
            for_pairs<N>(params, rows, tile, strip, [&](auto part, const Context &c, int i, int q, int k) {
                s[i] = decltype(part)::score(c, s[i] * raw_scale, q, k);
            });
        }
        if (tile.masked) {
            if (SKIP_MASKED)
                seen = mask.warp_union();
            mask.hide(s);
        }
        scale = HAS_SCORE ? LOG2_E : raw_scale * LOG2_E;
        softmax.raise_peak(s, scale);
        if (!SKIP_MASKED) {
            UNROLL
            for (int i = 0; i < N; i++)
                s[i] = softmax.weight_of(s[i], i, scale);
        }
        if constexpr (DROPOUT) {
            static_assert(!DROPOUT || !SKIP_MASKED, "dropout follows the sum of the weights");
            const StripDropout dropout(params, rows, strip);
            for_pairs<N>(params, rows, tile, strip,
                         [&](auto, const Context &, int i, int q, int k) { s[i] = dropout.keeps(i, q, k) ? s[i] : 0; });
        }
    }

    // Skipping takes its exponentials here, straight into the weights: branches that left them in `s` would spill.
    DEVICE void finish(u32 (&weights)[N / 2]) {
        constexpr int GROUP = 16; // registers, which are 32 columns
        auto weight = [&](int i) { return SKIP_MASKED ? softmax.weight_of(s[i], i, scale) : s[i]; };
        UNROLL
        for (int first = 0; first < N; first += GROUP) {
            if (!SKIP_MASKED || (seen >> bit_of(first) & 0xff) != 0) {
                UNROLL
                for (int i = first; i < min(first + GROUP, N); i += 2) {
                    const float low = weight(i), high = weight(i + 1);
                    weights[i / 2] = pack_pair(low, high);
                }
            } else {
                UNROLL
                for (int i = first; i < min(first + GROUP, N); i += 2) // a plain 0 makes ptxas serialise the products
                    asm volatile("mov.b32 %0, 0;" : "=r"(weights[i / 2]));
            }
        }
    }

  private:
    float (&s)[N];
    Softmax &softmax;
    float scale;
    Bits seen = ~Bits(0);
};
