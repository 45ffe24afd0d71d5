// The last row of a normalised state, in the chunked template. Its v is always 1. The warps share out its columns, 16
// at a time, and each gives a part of every token's normaliser.
#pragma once
#include "templates/linear/stage.cuh"

// A long sum outgrows fp16. This power of two brings the largest cell of a quad's row to between 2^13 and 2^14.
DEVICE float fitting_factor(float largest) {
    if (!FP16)
        return 1;
    largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, 1));
    largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, 2));
    return __uint_as_float((2 * 127 + 13 - (__float_as_uint(fmaxf(largest, 1e-20f)) >> 23)) << 23);
}

// The products' first eight rows all hold the same row, and the other eight are zero.
struct Normaliser {
    static constexpr int WARP_COUNT = THREADS / 32, OWN_STEPS = divide_up(FEATURES / 16, WARP_COUNT);
    Floats<2> cells[OWN_STEPS][2];

    static DEVICE Fragment ones() { return {pack_pair(1, 1), 0, pack_pair(1, 1), 0}; }
    static DEVICE int column_of(int step, int half) { return 16 * step + column_in_block(4 * half); }

    // Calls visit(cells, step) on each 16 columns that the warp owns.
    template <class Visit> DEVICE void for_steps(Visit visit) {
        const int warp = thread_index() / 32;
        UNROLL
        for (int own = 0; own < OWN_STEPS; own++)
            if (FEATURES / 16 % WARP_COUNT == 0 || own * WARP_COUNT + warp < FEATURES / 16)
                visit(cells[own], own * WARP_COUNT + warp);
    }

    DEVICE void load(const StartingRow &row) {
        for_steps([&](Floats<2>(&own)[2], int step) {
            own[0] = row.load<2>(column_of(step, 0)), own[1] = row.load<2>(column_of(step, 1));
        });
    }

    DEVICE void store(float *row) {
        for_steps([&](Floats<2>(&own)[2], int step) {
            if (row && row_in_block(0) < 2)
                store_floats<2, 4>(row + column_of(step, row_in_block(0)), row_in_block(0) ? own[1] : own[0]);
        });
    }

    // Writes the warp's part for token t to parts[t * STRIDE + warp].
    template <int STRIDE, class ChunkDecay>
    DEVICE void read(FeatureTile &queries, Tile<CHUNK, CHUNK> &scores, const ChunkDecay &decay, float *parts) {
        const auto query_blocks = queries.right();
        const auto score_blocks = scores.right();
        const int warp = thread_index() / 32;
        float largest = 0;
        UNROLL
        for (int i = 0; i < 4 * OWN_STEPS; i++)
            largest = fmaxf(largest, fabsf(cells[i / 4][i / 2 % 2].at[i % 2]));
        const float factor = fitting_factor(largest);
        const auto packed = [&](const Floats<2> &pair) { return pack_pair(pair.at[0] * factor, pair.at[1] * factor); };
        UNROLL
        for (int down = 0; down < CHUNK / 16; down++) {
            float block[8] = {};
            for_steps([&](Floats<2>(&own)[2], int step) {
                multiply_add(block, Fragment{packed(own[0]), 0, packed(own[1]), 0}.r, query_blocks(down, step));
            });
            UNROLL
            for (int i = 0; i < 8; i++)
                block[i] *= __fdividef(decay.since_start(16 * down + column_in_block(i)), factor);
            NO_UNROLL
            for (int across = warp; across <= down; across += WARP_COUNT)
                multiply_add(block, ones().r, score_blocks(down, across));
            UNROLL
            for (int i = 0; i < 8; i++)
                if (row_in_block(i) == 0)
                    parts[(16 * down + column_in_block(i)) * STRIDE + warp] = block[i];
        }
    }

    template <class ChunkDecay> DEVICE void update(FeatureTile &keys, const ChunkDecay &decay) {
        const auto key_blocks = keys.right_transposed();
        for_steps([&](Floats<2>(&own)[2], int step) {
            float block[8] = {};
            UNROLL
            for (int down = 0; down < CHUNK / 16; down++)
                multiply_add(block, decay.until_end(ones(), down).r, key_blocks(down, step));
            UNROLL
            for (int i = 0; i < 4; i++) {
                float &cell = own[i / 2].at[i % 2];
                cell = cell * decay.over_chunk(column_of(step, i / 2) + i % 2) + block[i / 2 * 4 + i % 2];
            }
        });
    }
};
