// How the warps of a portable kernel share a tile: its rows in strips of 16, and its keys if warps are left over.
// With ROLES, each half of the warps shares the whole tile.
#pragma once
#include "templates/softmax.cuh"

constexpr int TEAM = ROLES ? WARPS / 2 : WARPS;
constexpr int ROW_WARPS = ROWS / 16 < TEAM ? ROWS / 16 : TEAM, KEY_WARPS = TEAM / ROW_WARPS;
constexpr int STRIPS = ROWS / 16 / ROW_WARPS, WARP_KEYS = KEYS / KEY_WARPS;
static_assert(WARP_KEYS % 16 == 0, "a warp takes whole steps of the second product");

DEVICE int warp_in_team() { return ROLES ? threadIdx.x / 32 % TEAM : threadIdx.x / 32; }

DEVICE Strip strip_at(int strip) {
    const int warp = warp_in_team();
    return {(warp % ROW_WARPS * STRIPS + strip) * 16, KEY_WARPS > 1 ? warp / ROW_WARPS * WARP_KEYS : 0};
}
