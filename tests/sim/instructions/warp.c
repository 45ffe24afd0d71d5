/* Instructions that exchange values between the lanes of a warp. */
#include "tests/sim/instructions/instructions.h"

static lane_mask members_of(const warp *w, const instruction *in, u32 lane) {
    return narrow_lanes(w, &in->operands[in->operand_count - 1])[lane] & w->alive;
}

/* Results go out only after all sources are read, since they may share a register. */
static void write_results(const warp *w, const instruction *in, lane_mask lanes, const u32 *values, lane_mask truths) {
    EACH_LANE(lane, lanes) {
        narrow_lanes(w, in->operands)[lane] = values[lane];
        if (argument_length(in, 0) == 2)
            narrow_lanes(w, in->operands + 1)[lane] = truths >> lane & 1;
    }
}

static void run_shuffle(warp *w, const instruction *in, lane_mask lanes) {
    const form *f = in->form;
    const u32 *sources = narrow_lanes(w, argument(in, 1)), *bs = narrow_lanes(w, argument(in, 2));
    const u32 *cs = narrow_lanes(w, argument(in, 3));
    u32 values[LANES];
    lane_mask in_range = 0;
    EACH_LANE(lane, lanes) {
        s32 self = (s32)lane, b = (s32)(bs[lane] % LANES), segment = (s32)(cs[lane] >> 8 & 31);
        s32 first = self & segment, bound = first | ((s32)(cs[lane] % LANES) & ~segment);
        s32 from = HAS(f, up) ? self - b : HAS(f, down) ? self + b : HAS(f, bfly) ? self ^ b : first | (b & ~segment);
        bool valid = HAS(f, up) ? from >= bound : from <= bound;
        from = valid ? from : self;
        in_range |= (lane_mask)valid << lane;
        values[lane] = members_of(w, in, lane) >> from & 1 ? sources[from] : ~0u; /* Undefined on hardware. */
    }
    write_results(w, in, lanes, values, in_range);
}

static void run_vote(warp *w, const instruction *in, lane_mask lanes) {
    const form *f = in->form;
    lane_mask truths = true_lanes(w, argument(in, 1));
    u32 values[LANES];
    EACH_LANE(lane, lanes) {
        lane_mask members = members_of(w, in, lane), yes = truths & members;
        values[lane] = HAS(f, ballot) ? yes : HAS(f, any) ? yes != 0 : yes == members || (!HAS(f, all) && !yes);
    }
    write_results(w, in, lanes, values, 0);
}

static void run_match(warp *w, const instruction *in, lane_mask lanes) {
    u32 values[LANES];
    lane_mask unanimous = 0;
    for (lane_mask left = lanes; left; left &= left - 1) {
        u32 self = __builtin_ctz(left);
        lane_mask members = members_of(w, in, self), same = 0;
        EACH_LANE(lane, members)
        same |= (lane_mask)!extend(in->form->type, read_argument(w, in, 1, lane) ^ read_argument(w, in, 1, self))
                << lane;
        unanimous |= (lane_mask)(same == members) << self;
        values[self] = HAS(in->form, any) || same == members ? same : 0;
    }
    write_results(w, in, lanes, values, unanimous);
}

static void run_reduce(warp *w, const instruction *in, lane_mask lanes) {
    const u32 *sources = narrow_lanes(w, argument(in, 1));
    u32 values[LANES], total = 0;
    lane_mask reduced = 0;
    for (lane_mask left = lanes; left; left &= left - 1) {
        u32 self = __builtin_ctz(left);
        if (members_of(w, in, self) != reduced) {
            reduced = members_of(w, in, self);
            total = sources[__builtin_ctz(reduced)];
            EACH_LANE(lane, reduced & (reduced - 1))
            total = lc_combine(in->form, total, sources[lane], 0);
        }
        values[self] = total;
    }
    write_results(w, in, lanes, values, 0);
}

static void run_elect(warp *w, const instruction *in, lane_mask lanes) {
    u32 values[LANES];
    lane_mask leaders = 0;
    EACH_LANE(lane, lanes)
    leaders |= 1u << (values[lane] = __builtin_ctz(members_of(w, in, lane)));
    write_results(w, in, lanes, values, leaders);
}

static void run_active_mask(warp *w, const instruction *in, lane_mask lanes) {
    EACH_LANE(lane, lanes)
    write_lane(w, in->operands, lane, lanes);
}

/* Lanes may meet at different bar.warp.sync instructions. */
static void run_warp_barrier(warp *w, const instruction *in, lane_mask lanes) {
    if (lanes == w->alive)
        return;
    const instruction *code = w->block->launch->kernel->code;
    lane_mask elsewhere = 0, released = 0;
    EACH_LANE(lane, w->parked & w->alive)
    elsewhere |= (lane_mask)(code[w->pc[lane]].run == run_warp_barrier) << lane;
    EACH_LANE(lane, lanes) {
        lane_mask members = members_of(w, in, lane);
        released |= members & ~(lanes | elsewhere) ? 0 : members | 1u << lane;
    }
    EACH_LANE(lane, released & elsewhere)
    w->pc[lane]++;
    w->parked &= ~released;
    if (lanes & ~released)
        lc_stall(w, lanes & ~released, "other lanes of the warp");
}

const opcode lc_warp_opcodes[] = {
    {"shfl.sync", run_shuffle, MEMBER_LANES},
    {"vote.sync", run_vote, MEMBER_LANES},
    {"match", run_match, MEMBER_LANES},
    {"redux", run_reduce, MEMBER_LANES},
    {"elect", run_elect, MEMBER_LANES},
    {"activemask", run_active_mask},
    {"bar.warp.sync", run_warp_barrier, MAY_STALL | NO_RESULT},
    {0},
};
