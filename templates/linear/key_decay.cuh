// A chunk whose decay differs among key channels, or that is read before it is updated. The decay then goes into q and
// k.
//
// One reference point for all pairs would need factors above 1, which overflow. So the chunk is halved again and again.
// A pair meets at the one level where its key lies in a lower half and its query in the upper half beside it, and both
// are decayed to the border between them. Every factor is then at most 1, and no sums are subtracted. Since at each
// level a token acts either as a key or as a query, one tile holds the level.
#pragma once
#include "templates/linear/stage.cuh"

struct KeyDecay {
    static constexpr int LEVELS = CHUNK == 16 ? 4 : 5, SIDE = CHUNK / 16;
    static_assert(CHUNK <= 32 || !KEY_DECAY, "a thread holds one channel of the whole chunk");

    static constexpr bool REUSES_GATE = KEY_GATE && GATE_BYTES == 2; // its tile then has the keys' layout

    struct Shared {
        FeatureTile levels[LEVELS + 2 - REUSES_GATE]; // then queries() and keys()
        float over_chunk[FEATURES], piece_sums[FEATURES];
    };

    const lc_params &params;
    const Piece &piece;
    Shared &shared;

    DEVICE void begin() {
        for (int key = thread_index(); key < FEATURES; key += THREADS)
            shared.piece_sums[key] = 0;
    }

    // Leaves the operands of a token's score with itself in the stage.
    template <bool OUTPUTS> DEVICE void prepare_channel(Stage &stage, int row, int key) {
        const Place place = {params.call, piece.batch, piece.head, key};
        const Decay decay = Decay::at(place);
        const Write write = Write::at(place);
        const float bonus = Bonus::at(place)({});
        float q[CHUNK], k[CHUNK], factors[CHUNK], sum = 0;
        UNROLL
        for (int t = 0; t < CHUNK; t++) {
            const bool present = row + t < piece.end;
            const Token token = {0, KEY_GATE
                                        ? load_float<GATE_BYTES>(stage.gate.at(t, key))
                                        : step_gate(params.call, piece.entry, present ? row + t : row, piece.head)};
            const float step = present ? decay(token) * LOG2_E : 0;
            sum += step, factors[t] = fast_exp2(step);
            k[t] = present ? feature_of(place, load_float<2>(stage.k.at(t, key))) * write(token) : 0;
            q[t] = OUTPUTS ? feature_of(place, load_float<2>(stage.q.at(t, key))) : 0;
        }
        UNROLL
        for (int t = 0; t < CHUNK; t++) {
            if (OUTPUTS && (MAPS_FEATURES || HAS_WRITE))
                store_float<2>(stage.k.at(t, key), k[t]);
            if (OUTPUTS && (MAPS_FEATURES || READS_FIRST))
                store_float<2>(stage.q.at(t, key), q[t] * bonus);
            q[t] *= READS_FIRST ? 1 : factors[t];
        }
        // factors[t] is the decay over the half that starts at t.
        UNROLL
        for (int level = 0; level < LEVELS; level++) {
            const int half = 1 << level;
            UNROLL
            for (int t = 0; t < CHUNK; t++) {
                float &x = t & half ? q[t] : k[t];
                if (OUTPUTS)
                    store_float<2>(shared.levels[level].at(t, key), x);
                x *= factors[(t ^ half) / half * half];
            }
            UNROLL
            for (int t = 0; t < CHUNK; t++)
                if (t % (2 * half) == 0)
                    factors[t] *= factors[t + half];
        }
        UNROLL
        for (int t = 0; t < CHUNK; t++) {
            store_float<2>(keys(stage).at(t, key), k[t]);
            if (OUTPUTS)
                store_float<2>(queries(stage).at(t, key), q[t]);
        }
        shared.over_chunk[key] = decay_factor(sum);
        shared.piece_sums[key] += sum;
    }

    template <bool OUTPUTS> DEVICE void prepare(Stage &stage, int row) {
        NO_UNROLL
        for (int key = thread_index(); key < FEATURES; key += THREADS)
            prepare_channel<OUTPUTS>(stage, row, key);
        __syncthreads();
    }

    // A block on the diagonal has five products: its tokens with themselves (level -1), and levels 0 to 3. Level 4 is
    // the block below the diagonal. The warps share these out, and each writes the pairs that meet at its level.
    DEVICE void write_scores(Stage &stage, Tile<CHUNK, CHUNK> &scores) {
        NO_UNROLL
        for (int index = warp_index(); index < 6 * SIDE - 1; index += THREADS / 32) {
            const int level = index < 5 * SIDE ? index % 5 - 1 : 4;
            const int down = level == 4 ? 1 : index / 5, across = level == 4 ? 0 : down;
            float block[8] = {};
            multiply_rows(block, level < 0 ? stage.q : shared.levels[level], down,
                          level < 0 ? stage.k : shared.levels[level], across);
            UNROLL
            for (int i = 0; i < 8; i++) {
                const int t = 16 * down + row_in_block(i), j = 16 * across + column_in_block(i);
                if (level < 0 ? j >= t : j < t && (t ^ j) >> level == 1)
                    store_float<2>(scores.at(t, j), j > t ? 0 : block[i]);
            }
        }
    }

    // Decayed from the chunk's start, and to its end.
    DEVICE FeatureTile &queries(Stage &) { return shared.levels[LEVELS]; }
    DEVICE FeatureTile &keys(Stage &stage) {
        return REUSES_GATE ? (FeatureTile &)stage.gate : shared.levels[LEVELS + 1 - REUSES_GATE];
    }
    DEVICE float since_start(int) const { return 1; }
    DEVICE float over_chunk(int key) const { return shared.over_chunk[key]; }
    DEVICE Fragment until_end(const Fragment &values, int) const { return values; }

    DEVICE void save(float *decays) const {
        for (int key = thread_index(); key < FEATURES; key += THREADS)
            decays[key] = shared.piece_sums[key];
    }
};
