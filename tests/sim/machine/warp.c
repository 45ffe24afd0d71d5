/* The interpreter. The lanes with the lowest program counter run together, and join others when they reach them. */
#include "tests/sim/machine/machine.h"

/* Lanes in a divergent loop get longer: hardware keeps the others waiting at its end, unless they seem to spin. */
enum { MAX_LOOPS_PER_TURN = 64, EXTRA_DIVERGENT_LOOPS = 4096 };

ALWAYS_INLINE void move_lanes(warp *w, lane_mask lanes, u32 pc) {
    for (u32 lane = 0; lane < LANES; lane++)
        w->pc[lane] = lanes >> lane & 1 ? pc : w->pc[lane];
}

/* Returns those of `lanes` whose partners are all here too. */
static lane_mask gathered_lanes(warp *w, const instruction *in, lane_mask lanes) {
    if (in->flags & WHOLE_WARP)
        return lanes == w->alive ? lanes : 0;
    if (!(in->flags & MEMBER_LANES))
        return lanes;
    const u32 *members = narrow_lanes(w, &in->operands[in->operand_count - 1]);
    lane_mask ready = 0;
    EACH_LANE(lane, lanes) {
        if (!(members[lane] >> lane & 1))
            lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "lane %u is not in its member mask %#x", lane, members[lane]);
        ready |= (lane_mask) !(members[lane] & w->alive & ~lanes) << lane;
    }
    return ready;
}

static void run_waiting_instruction(warp *w, const instruction *in, lane_mask lanes) {
    lane_mask ready = gathered_lanes(w, in, lanes);
    w->stalled = 0;
    if (ready != lanes)
        lc_stall(w, lanes & ~ready, "other lanes of the warp");
    if (ready)
        in->run(w, in, ready);
}

/* Runs `group` from `pc` until it splits, stalls or reaches `meeting_pc`. */
ALWAYS_INLINE void run_group(warp *w, lane_mask group, u32 pc, u32 meeting_pc) {
    const instruction *code = w->block->launch->kernel->code;
    const bool converged = group == w->alive;
    u64 steps = 0;
    for (; pc != meeting_pc; pc++, steps++) {
        const instruction *in = w->current = &code[pc];
        lane_mask lanes = in->guarded ? group & true_lanes(w, &in->operands[in->operand_count]) : group;
        if (!lanes || (w->products_in_flight && lc_intercept_in_flight(w, in, lanes)))
            continue;
        if (!(in->flags & CONTROL)) {
            in->run(w, in, lanes);
            continue;
        }
        if (in->flags & (BRANCHES | JUMPS)) {
            int extra_loops = lanes == w->alive ? 0 : EXTRA_DIVERGENT_LOOPS;
            bool tired = in->flags & BRANCHES && in->target <= pc && --w->loops_left + extra_loops <= 0;
            if (in->flags & BRANCHES && lanes == w->alive && !tired) {
                pc = in->target - 1;
                continue;
            }
            move_lanes(w, group, pc + 1);
            if (in->flags & BRANCHES)
                move_lanes(w, lanes, in->target);
            else
                in->run(w, in, lanes);
            w->parked |= tired ? lanes : 0;
            w->block->steps += steps + 1;
            return;
        }
        run_waiting_instruction(w, in, lanes);
        if (w->stalled || !converged || w->wants_pause) {
            move_lanes(w, group, pc + 1);
            move_lanes(w, w->stalled, pc);
            w->parked |= w->stalled;
            w->block->steps += steps + (w->stalled != group);
            return;
        }
    }
    move_lanes(w, group, pc);
    w->block->steps += steps;
}

VECTORISED static void run_lanes(warp *w) {
    for (lane_mask runnable; (runnable = w->alive & ~w->parked);) {
        u32 pc = UINT32_MAX, meeting_pc = UINT32_MAX;
        lane_mask group = 0;
        for (u32 lane = 0; lane < LANES; lane++) {
            u32 candidate = w->pc[lane] | ((runnable >> lane & 1) - 1);
            pc = candidate < pc ? candidate : pc;
        }
        for (u32 lane = 0; lane < LANES; lane++) {
            u32 alive = w->alive >> lane & 1, candidate = w->pc[lane] | ((alive & (w->pc[lane] > pc)) - 1);
            group |= (alive & (w->pc[lane] == pc)) << lane;
            meeting_pc = candidate < meeting_pc ? candidate : meeting_pc;
        }
        /* A pause waits for the lanes to meet, so that none of them sleeps through a barrier's phase. */
        if (w->wants_pause && group == w->alive)
            return;
        w->parked &= ~group;
        run_group(w, group, pc, meeting_pc);
    }
}

void lc_run_turn(warp *w) {
    w->parked = 0;
    w->wants_pause = false;
    w->loops_left = 1 + (int)lc_random_below(w->block, MAX_LOOPS_PER_TURN);
    run_lanes(w);
}
