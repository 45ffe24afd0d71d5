// How a block on Hopper takes its items: one warp plans them ahead, into a ring of row tables.
#pragma once
#include "templates/base/hopper.cuh"
#include "templates/pass/walk.cuh"

static_assert(WALKERS == 1, "each warp works alone");

// The three loading warps and the consumers each free every table.
struct Tables {
    RingBarriers<TABLES> ring;
    RowTable rows[TABLES];

    DEVICE void init(int consumer_warps) { ring.init(1, 3 + consumer_warps); }

    DEVICE void release(Ring<TABLES> &at) {
        ring.free[at.slot].arrive_as_warp();
        at.advance();
    }

    // Each block starts with the item of its own index, and a counter or FIXED_ORDER deals out the others. An item with
    // no splits ends the block's stream.
    DEVICE void plan(const lc_params &params) {
        // Short items cannot wait for the counter. Long ones are claimed late, which evens out the blocks' work.
        constexpr bool CLAIMS_EARLY = Q_STAGES > 2;
        Schedule schedule(params);
        Ring<TABLES> at;
        ring.wait_until_free(at);
        for (u32 index = blockIdx.x; schedule.seek(params, index);) {
            const u32 early = CLAIMS_EARLY && !FIXED_ORDER ? claim(params) : 0;
            RowTable &table = rows[at.slot];
            if (lane_index() == 0)
                schedule.describe(params, index, table.item);
            __syncwarp();
            table.fill(params, table.item);
            __syncwarp();
            table.take_hull();
            // An item with no tiles still has zeros to write in the last pass, or for a split. Other passes drop it.
            if (LAST_PASS || table.item.splits > 1 || Walk(table).has_next(params, table)) {
                ring.full[at.slot].arrive_as_warp();
                at.advance();
            }
            ring.wait_until_free(at);
            index = gridDim.x + (FIXED_ORDER ? index : __shfl_sync(ALL_LANES, CLAIMS_EARLY ? early : claim(params), 0));
        }
        if (lane_index() == 0)
            rows[at.slot].item.splits = 0;
        ring.full[at.slot].arrive_as_warp();
    }

    // For a loading warp: calls load(table) for each item.
    template <class Load> DEVICE void for_each(Load load) {
        for (Ring<TABLES> at;; release(at)) {
            ring.wait_until_full(at);
            if (rows[at.slot].item.splits == 0)
                break;
            load(rows[at.slot]);
        }
        commit_copies();
        wait_for_copies<0>();
    }

  private:
    static DEVICE u32 claim(const lc_params &params) {
        return lane_index() == 0 ? atomicAdd((u32 *)params.regions[COUNTER_REGION] + COUNTER_INDEX, 1) : 0;
    }
};
