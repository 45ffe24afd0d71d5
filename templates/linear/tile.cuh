// A swizzled tile as a member of a struct in shared memory. One with no columns takes no part in anything.
#pragma once
#include "templates/base/portable.cuh"
#include "templates/base/sequence.cuh"

template <int HEIGHT, int COLUMNS, int BYTES = 2> struct alignas(128) Tile {
    static constexpr int CHUNKS = COLUMNS * BYTES / 16;
    typedef SharedTile<HEIGHT, COLUMNS * BYTES> Layout;
    char bytes[COLUMNS ? Layout::BYTES : 1];

    DEVICE char *at(u32 row, u32 column) {
        return bytes + Layout::offset(row, column * BYTES / 16) + column * BYTES % 16;
    }

    // Starts to copy `count` rows of a tensor, and zeros after them. The whole block calls it.
    template <int THREADS>
    DEVICE void start_copy(const lacuna_tensor &tensor, int entry, int first_row, int head, int first_column,
                           int count) {
        if constexpr (COLUMNS > 0) {
            constexpr int AT_ONCE = THREADS / Layout::CHUNKS;
            const int thread = thread_index(), row = thread / Layout::CHUNKS, chunk = thread % Layout::CHUNKS;
            const char *from = row_at<BYTES>(tensor, entry, first_row + row, head) + first_column * BYTES + chunk * 16;
            UNROLL
            for (int above = 0; above < HEIGHT; above += AT_ONCE, from += AT_ONCE * BYTES * tensor.token_stride) {
                if (AT_ONCE > HEIGHT && row >= HEIGHT)
                    return;
                const u32 to =
                    shared_address(bytes) + above / 8 * 8 * Layout::SWIZZLE + Layout::offset(above % 8 + row, chunk);
                UNROLL
                for (int slab = 0; slab < Layout::SLABS; slab++)
                    copy16_or_zero(to + slab * Layout::SLAB_BYTES, from + slab * Layout::SWIZZLE, above + row < count);
            }
        }
    }

    // The tile's 16 x 16 blocks as operands. A lane's place in the swizzle is worked out once for all of them.
    template <bool TRANSPOSED> struct Blocks {
        u32 tile, mine;
        DEVICE Fragment operator()(u32 down, u32 across) const {
            const u32 slab = 2 * across / Layout::CHUNKS, chunk = 2 * across % Layout::CHUNKS;
            return load_matrices<4, TRANSPOSED>(tile + (mine ^ chunk * 16) + down * 16 * Layout::SWIZZLE +
                                                slab * Layout::SLAB_BYTES);
        }
    };
    template <bool TRANSPOSED> DEVICE Blocks<TRANSPOSED> blocks(bool down_first) {
        const u32 lane = lane_index(), first = lane / 8 % 2, second = lane / 16;
        return {shared_address(bytes),
                Layout::offset(lane % 8 + 8 * (down_first ? first : second), down_first ? second : first)};
    }
    // As a, or as b, in a product that sums over the tile's columns; transposed, over its rows.
    DEVICE auto left() { return blocks<false>(true); }
    DEVICE auto right() { return blocks<false>(false); }
    DEVICE auto left_transposed() { return blocks<true>(false); }
    DEVICE auto right_transposed() { return blocks<true>(true); }
};

// Where the i-th of a lane's 8 accumulators lies in a 16 x 16 block.
DEVICE int row_in_block(int i) { return threadIdx.x % 32 / 4 + i / 2 % 2 * 8; }
DEVICE int column_in_block(int i) { return threadIdx.x % 4 * 2 + i % 2 + i / 4 * 8; }

// The block (down, across) of a b^T, summed over all the tiles' columns.
template <int HEIGHT, int COLUMNS>
DEVICE void multiply_rows(float (&block)[8], Tile<HEIGHT, COLUMNS> &a, int down, Tile<HEIGHT, COLUMNS> &b, int across) {
    const auto left = a.left(), right = b.right();
    UNROLL
    for (int step = 0; step < COLUMNS / 16; step++)
        multiply_add(block, left(down, step).r, right(across, step));
}
