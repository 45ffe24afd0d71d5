// Tiles in shared memory, and the general loader that gathers their rows. Addresses are 32-bit shared offsets.
#pragma once
#include "templates/base/base.cuh"

DEVICE u32 shared_address(const void *pointer) { return (u32)__cvta_generic_to_shared(pointer); }

// HEIGHT rows of WIDTH bytes, held as [slab][row][SWIZZLE bytes] with the swizzle that TMA and wgmma use. It keeps
// ldmatrix free of bank conflicts too. A tile must start at a multiple of 8 * SWIZZLE bytes.
template <int HEIGHT, int WIDTH> struct SharedTile {
    static constexpr int ROW_COUNT = HEIGHT, ROW_BYTES = WIDTH, BYTES = HEIGHT * WIDTH;
    static constexpr int SWIZZLE = WIDTH % 128 == 0 ? 128 : WIDTH % 64 == 0 ? 64 : WIDTH % 32 == 0 ? 32 : 16;
    static constexpr int CHUNKS = SWIZZLE / 16, SLABS = WIDTH / SWIZZLE, SLAB_BYTES = HEIGHT * SWIZZLE;

    // Where a row's 16-byte chunk lies. Moving down 8 rows always adds 8 * SWIZZLE.
    static DEVICE u32 offset(u32 row, u32 chunk) {
        return chunk / CHUNKS * SLAB_BYTES + row * SWIZZLE + (chunk % CHUNKS ^ row * SWIZZLE / 128 % CHUNKS) * 16;
    }
};

DEVICE void copy16_or_zero(u32 to, const void *from, bool valid) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid ? 16 : 0)
                 : "memory");
}
DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int PENDING> DEVICE void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Starts to copy row r from source_of(r), or zeros where that is null. Any one warp calls it, or the first WARPS of the
// block. Each lane finds one row's address, so a page table or a list costs one round trip, and then the lanes share
// the addresses. A lone warp has many rounds, and finds them a round ahead.
template <class Layout, int WARPS, class Source> DEVICE void gather_rows(u32 to, Source source_of) {
    constexpr int AT_ONCE = 32 / Layout::CHUNKS, STEP = AT_ONCE * WARPS, ROUND = 32 * WARPS;
    static_assert(STEP % 4 == 0, "a thread has at most two places in the swizzle");
    const int thread = thread_index(), lane = thread % 32, warp_row = WARPS == 1 ? 0 : thread / 32 * AT_ONCE;
    const int row = warp_row + lane / Layout::CHUNKS, chunk = lane % Layout::CHUNKS;
    const u32 places[2] = {to + Layout::offset(row, chunk), to + Layout::offset(row + 4, chunk)};
    constexpr int AHEAD = WARPS == 1 ? ROUND : 0;
    u64 found = 0;
    _Pragma("unroll (WARPS == 1 ? 1 : 8)") for (int first = -AHEAD; first < Layout::ROW_COUNT; first += ROUND) {
        const u64 earlier = found;
        const int my_row = first + AHEAD + lane / AT_ONCE * STEP + warp_row + lane % AT_ONCE;
        found = my_row < Layout::ROW_COUNT ? (u64)source_of(my_row) : 0;
        const u64 mine = AHEAD ? earlier : found;
        UNROLL
        for (int step = 0; step < Layout::CHUNKS; step++) {
            const int above = first + step * STEP;
            if (first < 0 || (Layout::ROW_COUNT % ROUND && above >= Layout::ROW_COUNT))
                break;
            const char *source = (const char *)__shfl_sync(ALL_LANES, mine, step * AT_ONCE + lane / Layout::CHUNKS);
            if (Layout::ROW_COUNT % STEP && above + STEP > Layout::ROW_COUNT && above + row >= Layout::ROW_COUNT)
                continue;
            const u32 place = places[step * STEP / 4 % 2] + (first + step * STEP / 8 * 8) * Layout::SWIZZLE;
            UNROLL
            for (int slab = 0; slab < Layout::SLABS; slab++)
                copy16_or_zero(place + slab * Layout::SLAB_BYTES, source + slab * Layout::SWIZZLE + chunk * 16,
                               source != nullptr);
        }
    }
}

// Stores a warp's 16 x 16 block of pairs, held as two accumulator tiles hold it, at `row` and 16-byte `chunk`.
template <class Layout> DEVICE void store_block(u32 tile, int row, int chunk, const u32 (&pairs)[4]) {
    const int lane = lane_index();
#if __CUDA_ARCH__ >= 900
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                     tile + Layout::offset(row + lane % 16, chunk + lane / 16)),
                 "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
                 : "memory");
#else
    UNROLL
    for (int i = 0; i < 4; i++) {
        u32 address = tile + Layout::offset(row + i % 2 * 8 + lane / 4, chunk + i / 2) + lane % 4 * 4;
        asm volatile("st.shared.b32 [%0], %1;" ::"r"(address), "r"(pairs[i]) : "memory");
    }
#endif
}

DEVICE uint4 load_chunk(u32 address) {
    uint4 chunk;
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(chunk.x), "=r"(chunk.y), "=r"(chunk.z), "=r"(chunk.w)
                 : "r"(address)
                 : "memory");
    return chunk;
}

DEVICE void store_chunk(char *global, uint4 chunk) {
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(global), "r"(chunk.x), "r"(chunk.y), "r"(chunk.z),
                 "r"(chunk.w)
                 : "memory");
}
