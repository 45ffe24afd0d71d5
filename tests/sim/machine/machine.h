/* The simulated processor: a launch runs its blocks one after another, and a block's warps take turns. */
#pragma once

#include "tests/sim/ptx/program.h"
#include "tests/sim/sim.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

/* Compiles a function for three levels of vector instructions; the loader picks one. */
#if defined(__x86_64__) && !defined(__clang__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif
#define ALWAYS_INLINE static inline __attribute__((always_inline))

#define EACH_LANE(lane, lanes)                                                                                         \
    for (u32 left_ = (lanes), lane; left_ && ((lane) = __builtin_ctz(left_), true); left_ &= left_ - 1)

/* All ones is NaN in every floating-point format. */
enum { POISON = 0xff };
enum { NAMED_BARRIERS = 16, GROUP_WARPS = 4, CHUNK_BYTES = 16 };

/* A generic address is a global one, or has its state space in the bits from here up. */
enum { WINDOW_SHIFT = 56 };

typedef struct {
    u64 start, bytes;
} address_range;

typedef struct {
    const ptx_kernel *kernel;
    u32 grid[3], block[3], dynamic_shared_bytes;
    char *parameters;
    int device, sm_count;
    u64 seed;
    bool spoil_results;
} launch;

typedef struct {
    u32 to;
    u16 bytes, source_bytes;
    u32 group;
    const char *from;
} async_copy;

/* One thread's cp.async operations. Those before `first` are done; `landed` counts all that ever were. */
typedef struct {
    async_copy *copies;
    u32 first, landed, groups, bulk_groups;
} copy_queue;

/* A wgmma, or a mov of its result, that has been issued and not yet done. */
typedef struct {
    const instruction *in;
    u32 group;
    lane_mask lanes;
    u64 a_descriptor, b_descriptor;
    bool accumulate;
} product;

/* The last wgmma groups that write and read a register slot. */
typedef struct {
    u32 written_by, read_by;
} slot_claim;

typedef struct block block;

struct warp {
    char *banks[2];
    block *block;
    const instruction *current;
    u32 index;
    lane_mask alive;
    lane_mask parked;  /* Lanes that have had their turn. */
    lane_mask stalled; /* Lanes that must try the current instruction again. */
    lane_mask carry;
    bool wants_pause;
    int loops_left;
    u32 pc[LANES];
    char *local;
    u32 hardware_registers;

    enum { BARRIER_NONE, BARRIER_WAITING, BARRIER_RELEASED } barrier_state;
    u32 barrier_votes, barrier_voters;

    copy_queue copy_queues[LANES];

    product *products;
    slot_claim *claims;
    u32 committed_groups, retired_groups, last_product_group; /* wgmma groups count from 1. */
    bool products_in_flight, fenced;
};

typedef struct {
    u32 arrived_warps, expected_warps; /* 0 expects every live warp. */
    u32 waiting_warps;                 /* One bit for each. */
    u32 votes, voters;
} named_barrier;

/* An arrival that follows a thread's earlier cp.async operations. */
typedef struct {
    u32 barrier, copies;
    warp *warp;
    u32 lane;
} copy_arrival;

typedef struct bulk_copy bulk_copy;

typedef struct {
    char *at;
    u64 value;
    u32 bytes;
} logged_store;

struct block {
    const launch *launch;
    u32 position[3];
    warp *warps;
    u32 warp_count, live_warps;
    u64 random_state, steps;
    bool explaining_deadlock;

    char *shared; /* Indexed by shared address. */
    u32 shared_bytes;
    u32 *write_epochs; /* For each chunk, the proxy fence that its last ordinary write followed. */
    u32 fence_epoch;

    named_barrier barriers[NAMED_BARRIERS];
    copy_arrival *copy_arrivals;
    bulk_copy *bulk_copies;
    u32 spare_registers; /* Per lane. */

    address_range recent_range;
    logged_store *stores_to_spoil;
    lacuna_sim_counts counts;
    CUresult result;
    jmp_buf on_fault;
};

/* Adds the launch's work to *counts, and gives its modelled duration. */
CUresult lc_run_grid(const launch *l, lacuna_sim_counts *counts, u64 *duration_ns);
void lc_run_turn(warp *w);
u32 lc_random_below(block *b, u32 limit);

/* Reports the current instruction and abandons the launch. */
_Noreturn void lc_fault(warp *w, CUresult result, const char *format, ...) __attribute__((format(printf, 3, 4)));
/* Makes `lanes` try the current instruction again later. The reason is printed if that ends in a deadlock. */
void lc_stall(warp *w, lane_mask lanes, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* The driver's answer to which of a device's memory holds these bytes; otherwise why none does. */
bool lc_find_device_range(int device, u64 address, u64 bytes, address_range *found);
void lc_describe_address(int device, u64 address, char *text, size_t capacity);

typedef enum { READS = 1, WRITES = 2 } access_mode;

/* Check bounds and alignment, count the traffic, and return the host's address of the bytes. */
char *lc_access(warp *w, u32 lane, state_space space, u64 address, u32 bytes, access_mode mode);
char *lc_access_global(warp *w, u64 address, u64 bytes, u32 alignment, access_mode mode);
_Noreturn void lc_fault_shared(warp *w, u32 address, u32 bytes, u32 alignment);

static inline char *access_shared(warp *w, u32 address, u32 bytes, u32 alignment) {
    if ((u64)(u32)(address - SHARED_START) + bytes > w->block->shared_bytes || address & (alignment - 1))
        lc_fault_shared(w, address, bytes, alignment);
    return w->block->shared + address;
}
static inline void note_ordinary_write(block *b, u32 address) {
    b->write_epochs[address / CHUNK_BYTES] = b->fence_epoch;
}
/* For reads by wgmma and bulk copies, which do not see ordinary writes until a fence.proxy.async. */
static inline const char *read_chunk_asynchronously(warp *w, u32 address) {
    const char *chunk = access_shared(w, address, CHUNK_BYTES, CHUNK_BYTES);
    if (w->block->write_epochs[address / CHUNK_BYTES] == w->block->fence_epoch)
        lc_fault(w, CUDA_ERROR_LAUNCH_FAILED, "shared address %#x was written with no fence.proxy.async since",
                 address);
    return chunk;
}
void lc_log_store(block *b, char *at, u32 bytes);

ALWAYS_INLINE void *lanes_of(const warp *w, const operand *o, bool wide) {
    return w->banks[o->bank] + o->at + (wide ? SLOT_BYTES : 0);
}
ALWAYS_INLINE u32 *narrow_lanes(const warp *w, const operand *o) { return lanes_of(w, o, false); }

/* Bits above a value's type are arbitrary; a predicate is the lowest bit. */
ALWAYS_INLINE u64 read_lane(const warp *w, const operand *o, u32 lane) {
    u64 value = o->wide ? ((u64 *)lanes_of(w, o, true))[lane] : narrow_lanes(w, o)[lane];
    return (value ^ o->negated) + o->displacement;
}
ALWAYS_INLINE void write_lane(const warp *w, const operand *o, u32 lane, u64 value) {
    if (o->wide)
        ((u64 *)lanes_of(w, o, true))[lane] = value;
    else
        narrow_lanes(w, o)[lane] = value;
}
ALWAYS_INLINE u64 read_argument(const warp *w, const instruction *in, int index, u32 lane) {
    return read_lane(w, argument(in, index), lane);
}
ALWAYS_INLINE lane_mask true_lanes(const warp *w, const operand *predicate) {
    const u32 *values = narrow_lanes(w, predicate);
    lane_mask lanes = 0;
    for (u32 lane = 0; lane < LANES; lane++)
        lanes |= (values[lane] & 1) << lane;
    return predicate->negated ? ~lanes : lanes;
}

/* Reports an instruction that touches the registers of a wgmma in flight. Returns true if it was a mov of such a
 * result, which is then put off: ptxas gives both registers the same home. */
bool lc_intercept_in_flight(warp *w, const instruction *in, lane_mask lanes);
/* Reports a bulk copy that outlives its block. */
void lc_check_no_bulk_copies(block *b);
