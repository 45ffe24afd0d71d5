/* mbarriers. The copies that signal one take effect only when a thread finds its phase incomplete. */
#include "tests/sim/instructions/instructions.h"

typedef struct __attribute__((packed)) {
    u64 mark : 2, parity : 1, expected : 20, pending : 20;
    s64 outstanding_bytes : 21;
} mbarrier;

/* Neither zeroed nor poisoned memory has this mark. */
enum { INITIALISED = 1, COUNT_LIMIT = 1 << 20 };

static mbarrier *mbarrier_at(warp *w, u32 address) {
    mbarrier *barrier = (mbarrier *)access_shared(w, address, sizeof *barrier, 8);
    if (barrier->mark != INITIALISED)
        lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the mbarrier at %#x is not initialised", address);
    return barrier;
}

void lc_mbarrier_update(warp *w, u32 address, s32 arrivals, s32 bytes) {
    mbarrier *barrier = mbarrier_at(w, address);
    s64 pending = (s64)barrier->pending - arrivals, outstanding = (s64)barrier->outstanding_bytes + bytes;
    if (pending < 0)
        lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "too many arrivals in one phase of the mbarrier at %#x", address);
    if (labs(outstanding) >= COUNT_LIMIT)
        lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the byte count of the mbarrier at %#x overflows", address);
    bool complete = !pending && !outstanding;
    barrier->pending = complete ? barrier->expected : (u64)pending;
    barrier->outstanding_bytes = outstanding;
    barrier->parity ^= complete;
}

static void run_init(warp *w, const instruction *in, lane_mask lanes) {
    EACH_LANE(lane, lanes) {
        u32 count = read_argument(w, in, 1, lane);
        if (count < 1 || count >= COUNT_LIMIT)
            lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "an mbarrier cannot expect %u arrivals", count);
        *(mbarrier *)access_shared(w, read_argument(w, in, 0, lane), 8, 8) = (mbarrier){INITIALISED, 0, count, count};
    }
}

static void run_invalidate(warp *w, const instruction *in, lane_mask lanes) {
    EACH_LANE(lane, lanes)
    mbarrier_at(w, read_argument(w, in, 0, lane))->mark = 0;
}

/* The state that an arrival returns is the parity of its phase. */
static void run_arrive(warp *w, const instruction *in, lane_mask lanes) {
    bool expects = HAS(in->form, expect_tx);
    EACH_LANE(lane, lanes) {
        u32 address = read_argument(w, in, 1, lane), parity = mbarrier_at(w, address)->parity;
        s32 amount = in->argument_count > 2 ? (s32)read_argument(w, in, 2, lane) : 1;
        lc_mbarrier_update(w, address, expects ? 1 : amount, expects ? amount : 0);
        write_lane(w, in->operands, lane, parity);
    }
    w->wants_pause |= lc_random_below(w->block, 2); /* Whoever waits may act at once. */
}

static void run_expect(warp *w, const instruction *in, lane_mask lanes) {
    EACH_LANE(lane, lanes)
    lc_mbarrier_update(w, read_argument(w, in, 0, lane), 0, (s32)read_argument(w, in, 1, lane));
}

static bool phase_completes(warp *w, u32 address, u32 parity) {
    const mbarrier *barrier = mbarrier_at(w, address);
    while (barrier->parity == parity % 2)
        if (!lc_land_bulk_load(w, address) && !lc_land_copy_arrival(w, address))
            return false;
    return true;
}

static void run_test_wait(warp *w, const instruction *in, lane_mask lanes) {
    EACH_LANE(lane, lanes)
    write_lane(w, in->operands, lane, phase_completes(w, read_argument(w, in, 1, lane), read_argument(w, in, 2, lane)));
}

/* The hardware may give up after a while; here it never does, so that a deadlock can be told from a wait. */
static void run_try_wait(warp *w, const instruction *in, lane_mask lanes) {
    while (lanes) {
        u32 first = __builtin_ctz(lanes), address = read_argument(w, in, 1, first);
        u32 parity = read_argument(w, in, 2, first);
        lane_mask alike = 0;
        EACH_LANE(lane, lanes)
        alike |=
            (lane_mask)((u32)read_argument(w, in, 1, lane) == address && (u32)read_argument(w, in, 2, lane) == parity)
            << lane;
        lanes &= ~alike;
        if (phase_completes(w, address, parity)) {
            EACH_LANE(lane, alike)
            write_lane(w, in->operands, lane, true);
            continue;
        }
        const mbarrier *barrier = mbarrier_at(w, address);
        lc_stall(w, alike, "parity %u of the mbarrier at shared offset %u, which lacks %u of %u arrivals and %d bytes",
                 parity % 2, address - SHARED_START, (u32)barrier->pending, (u32)barrier->expected,
                 (s32)barrier->outstanding_bytes);
    }
}

const opcode lc_mbarrier_opcodes[] = {
    {"mbarrier.init", run_init},
    {"mbarrier.inval", run_invalidate},
    {"mbarrier.arrive", run_arrive, MAY_STALL},
    {"mbarrier.expect_tx", run_expect},
    {"mbarrier.test_wait", run_test_wait},
    {"mbarrier.try_wait", run_try_wait, MAY_STALL},
    {0},
};
