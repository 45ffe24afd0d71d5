// How the warps of a portable kernel share a tile: its rows in strips of 16, and its keys if warps are left over.
// With ROLES, each half of the warps shares the whole tile.
#pragma once
#include "templates/base/shared_tile.cuh"
#include "templates/pass/softmax.cuh"

constexpr int TEAM = ROLES ? WARPS / 2 : WARPS;
constexpr int ROW_WARPS = ROWS / 16 < TEAM ? ROWS / 16 : TEAM, KEY_WARPS = TEAM / ROW_WARPS;
constexpr int STRIPS = ROWS / 16 / ROW_WARPS, WARP_KEYS = KEYS / KEY_WARPS;
static_assert(WARP_KEYS % 16 == 0, "a warp takes whole steps of the second product");

DEVICE int warp_in_team() { return ROLES ? threadIdx.x / 32 % TEAM : threadIdx.x / 32; }

DEVICE Strip strip_at(int strip) {
    const int warp = warp_in_team();
    return {(warp % ROW_WARPS * STRIPS + strip) * 16, KEY_WARPS > 1 ? warp / ROW_WARPS * WARP_KEYS : 0};
}

// The warps of two roles run different code, which __syncthreads does not allow.
DEVICE void sync_block() {
    if (ROLES)
        asm volatile("barrier.sync 0;" ::: "memory");
    else
        __syncthreads();
}

// Runs an item's tiles through STAGES buffers. load() commits one group of copies, and counts its tile in `loaded` if
// there was one. multiply(slot) gets each tile once it has landed.
template <class Load, class Multiply> DEVICE void stream_tiles(const int &loaded, Load load, Multiply multiply) {
    // With few rows, memory is the limit. A second barrier then lets a load start before the last one has landed.
    constexpr bool LOADS_EARLY = ROWS <= 32;
    // The first rounds only load.
    for (int done = 1 - STAGES; done < loaded; done++) {
        if (done >= 0) {
            if (!LOADS_EARLY)
                wait_for_copies<STAGES - 2>();
            sync_block(); // every warp has left the tile before this one
        }
        load();
        if (LOADS_EARLY && done >= 0) {
            wait_for_copies<STAGES - 1>();
            sync_block();
        }
        if (done >= 0)
            multiply((u32)done % STAGES);
    }
}
