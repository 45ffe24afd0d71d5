// A block on Hopper: a producer warpgroup, and GROUPS warpgroups of consumers.
//
// Each warp of the producer has one job, so that none waits for another's long chains of scalar work: one plans the
// items, one loads their rows, and two load an operand of their columns each.
//
// The pass defines before this file: Shared with init() and `tables`, load_rows, load_operand, consume and
// clear_padding.
#pragma once
#include "templates/pass/hopper_items.cuh"

DEVICE void run_block(const lc_params &params) {
    extern __shared__ __align__(1024) char memory[];
    Shared &shared = *(Shared *)memory;
    if (threadIdx.x == 0) {
        shared.init(4 * GROUPS);
        fence_async_proxy();
    }
    __syncthreads();
    const int warp = warp_index();
    if (warp < 4) {
        registers_shrink<LOADER_REGISTERS>();
        if (warp == 0)
            shared.tables.plan(params);
        else if (warp == 1)
            load_rows(params, shared);
        else if (warp == 2)
            load_operand<true>(params, shared);
        else
            load_operand<false>(params, shared);
    } else {
        registers_grow<CONSUMER_REGISTERS>();
        consume(params, shared);
        clear_padding(params, warp_index() - 4, 4 * GROUPS);
    }
}
