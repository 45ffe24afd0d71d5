// A swizzled tile as a member of a struct in shared memory. One with no columns takes no part in anything.
#pragma once
#include "templates/portable.cuh"
#include "templates/sequence.cuh"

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
            const char *first = row_at<BYTES>(tensor, entry, first_row, head) + first_column * BYTES;
            const u32 thread = thread_index();
            UNROLL
            for (int done = 0; done < HEIGHT * CHUNKS; done += THREADS) {
                const u32 row = (done + thread) / CHUNKS, chunk = (done + thread) % CHUNKS;
                const bool present = (int)row < count;
                if (done + THREADS <= HEIGHT * CHUNKS || row < HEIGHT)
                    copy16_or_zero(shared_address(bytes) + Layout::offset(row, chunk),
                                   first + (present ? row * tensor.token_stride * BYTES : 0) + chunk * 16, present);
            }
        }
    }

    // The 16 x 16 block at (16 * down, 16 * across), as an operand. See templates/portable.cuh.
    DEVICE Fragment left(int down, int across) { return load_left<Layout>(shared_address(bytes), 16 * down, across); }
    DEVICE Fragment right(int down, int across) { return load_right<Layout>(shared_address(bytes), 16 * down, across); }
    DEVICE Fragment right_transposed(int down, int across) {
        return load_right_transposed<Layout>(shared_address(bytes), 16 * down, across);
    }
    DEVICE Fragment left_transposed(int down, int across) {
        const Fragment f = right_transposed(down, across);
        return {f.r[0], f.r[2], f.r[1], f.r[3]};
    }
};

// Where the i-th of a lane's 8 accumulators lies in a 16 x 16 block.
DEVICE int row_in_block(int i) { return lane_index() / 4 + i / 2 % 2 * 8; }
DEVICE int column_in_block(int i) { return lane_index() % 4 * 2 + i % 2 + i / 4 * 8; }

// The block (down, across) of a b^T, summed over all the tiles' columns.
template <int HEIGHT, int COLUMNS>
DEVICE void multiply_rows(float (&block)[8], Tile<HEIGHT, COLUMNS> &a, int down, Tile<HEIGHT, COLUMNS> &b, int across) {
    _Pragma("unroll 4") for (int step = 0; step < COLUMNS / 16; step++)
        multiply_add(block, a.left(down, step).r, b.right(across, step));
}
