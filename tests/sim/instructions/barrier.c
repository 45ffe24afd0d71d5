/* A block's named barriers, and its pool of registers. Both count whole warps. */
#include "tests/sim/instructions/instructions.h"

static u32 warps_expected(const block *b, const named_barrier *barrier) {
    return barrier->expected_warps ? barrier->expected_warps : b->live_warps;
}

static void release_if_complete(block *b, named_barrier *barrier) {
    if (barrier->arrived_warps < warps_expected(b, barrier))
        return;
    EACH_LANE(index, barrier->waiting_warps) {
        b->warps[index].barrier_state = BARRIER_RELEASED;
        b->warps[index].barrier_votes = barrier->votes;
        b->warps[index].barrier_voters = barrier->voters;
    }
    *barrier = (named_barrier){0};
}

void lc_note_warp_exit(block *b) {
    for (int id = 0; id < NAMED_BARRIERS; id++)
        release_if_complete(b, &b->barriers[id]);
}

static named_barrier *arrive(warp *w, u32 id, u32 threads) {
    if (id >= NAMED_BARRIERS || threads % LANES)
        lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "there is no barrier %u for %u threads", id, threads);
    named_barrier *barrier = &w->block->barriers[id];
    u32 warps = threads / LANES;
    if (warps && barrier->expected_warps && warps != barrier->expected_warps)
        lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "warps disagree on the thread count of barrier %u", id);
    barrier->expected_warps = warps;
    barrier->arrived_warps++;
    return barrier;
}

static void run_arrive(warp *w, const instruction *in, lane_mask lanes) {
    u32 lane = __builtin_ctz(lanes);
    release_if_complete(w->block, arrive(w, read_argument(w, in, 0, lane), read_argument(w, in, 1, lane)));
    w->wants_pause |= lc_random_below(w->block, 2);
}

/* bar.sync id[, threads] and bar.red result, id[, threads], vote */
static void run_sync(warp *w, const instruction *in, lane_mask lanes) {
    bool reduces = !(in->flags & NO_RESULT);
    u32 first = __builtin_ctz(lanes), id = read_argument(w, in, reduces, first);
    if (w->barrier_state == BARRIER_NONE) {
        bool counted = in->argument_count == (reduces ? 4 : 2);
        named_barrier *barrier = arrive(w, id, counted ? read_argument(w, in, reduces + 1, first) : 0);
        if (reduces)
            barrier->votes += __builtin_popcount(lanes & true_lanes(w, argument(in, in->argument_count - 1)));
        barrier->voters += __builtin_popcount(lanes);
        barrier->waiting_warps |= 1u << w->index;
        w->barrier_state = BARRIER_WAITING;
        release_if_complete(w->block, barrier);
    }
    if (w->barrier_state == BARRIER_WAITING) {
        const named_barrier *barrier = &w->block->barriers[id];
        lc_stall(w, lanes, "barrier %u, which %u of %u warps have reached", id, barrier->arrived_warps,
                 warps_expected(w->block, barrier));
        return;
    }
    w->barrier_state = BARRIER_NONE;
    w->wants_pause |= lc_random_below(w->block, 2); /* The last to arrive is not always the first to leave. */
    u32 votes = w->barrier_votes;
    EACH_LANE(lane, reduces ? lanes : 0)
    write_lane(w, in->operands, lane,
               HAS(in->form, popc) ? votes
               : HAS(in->form, or) ? votes != 0
                                   : votes == w->barrier_voters);
}

static void run_set_registers(warp *w, const instruction *in, lane_mask lanes) {
    block *b = w->block;
    u32 wanted = read_argument(w, in, 0, 0), held = w->hardware_registers;
    if (HAS(in->form, inc) ? wanted < held : wanted > held)
        lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "setmaxnreg goes the wrong way, from %u to %u", held, wanted);
    if (wanted > held + b->spare_registers) {
        lc_stall(w, lanes, "%u more registers, but the block's pool has %u", wanted - held, b->spare_registers);
        return;
    }
    b->spare_registers += held - wanted;
    w->hardware_registers = wanted;
}

const opcode lc_barrier_opcodes[] = {
    {"bar", run_sync, WHOLE_WARP | NO_RESULT},
    {"bar.arrive", run_arrive, WHOLE_WARP | NO_RESULT},
    {"bar.red", run_sync, WHOLE_WARP},
    {"barrier", run_sync, WHOLE_WARP | NO_RESULT},
    {"barrier.arrive", run_arrive, WHOLE_WARP | NO_RESULT},
    {"barrier.cta.arrive", run_arrive, WHOLE_WARP | NO_RESULT},
    {"barrier.red", run_sync, WHOLE_WARP},
    {"barrier.cta.red", run_sync, WHOLE_WARP},
    {"setmaxnreg", run_set_registers, WHOLE_WARP | NO_RESULT},
    {0},
};
