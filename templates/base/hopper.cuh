// Hopper's instructions behind names: barriers in shared memory, the tensor copy engine (TMA) and warpgroup products.
#pragma once
#include "templates/base/shared_tile.cuh"

struct Barrier {
    u64 state;

    DEVICE void init(u32 arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
    }
    // One arrival for the whole warp, after all that its lanes have done. Behind a branch, it would draw the rings'
    // arithmetic into that branch, and ptxas would then keep every operand's address out of its uniform registers.
    DEVICE void arrive_as_warp() {
        __syncwarp();
        asm volatile("{ .reg .pred p; setp.eq.u32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(
                         shared_address(this)),
                     "r"(threadIdx.x % 32)
                     : "memory");
    }
    // The same, for a warp that goes on to ask TMA for this many bytes.
    DEVICE void arrive_as_warp_expecting(u32 bytes) {
        __syncwarp();
        if (threadIdx.x % 32 == 0)
            asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                         "r"(bytes)
                         : "memory");
        __syncwarp();
    }
    // Keeps the phase open until this thread's gathered copies have landed. It comes before the warp's arrival.
    DEVICE void include_copies() {
        asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(shared_address(this)) : "memory");
    }
    // Returns once the phase of this parity is complete. On a new barrier, parity 1 passes at once.
    DEVICE void wait(u32 parity) {
        asm volatile("{ .reg .pred p;\n"
                     "AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n"
                     "@!p bra AGAIN; }" ::"r"(shared_address(this)),
                     "r"(parity)
                     : "memory");
    }
};

// A place in a ring of buffers. Each buffer has a barrier that says it is full, and one that says it is free.
template <int SLOTS> struct Ring {
    u32 slot = 0, parity = 0; // packed into one register, they would no longer stay in uniform ones
    DEVICE void advance() {
        if (SLOTS == 1 || ++slot == SLOTS)
            slot = 0, parity ^= 1;
    }
};

template <int SLOTS> struct RingBarriers {
    Barrier full[SLOTS], free[SLOTS];

    DEVICE void init(u32 writing_warps, u32 reading_warps) {
        for (int i = 0; i < SLOTS; i++)
            full[i].init(writing_warps), free[i].init(reading_warps);
    }
    DEVICE void wait_until_full(const Ring<SLOTS> &ring) { full[ring.slot].wait(ring.parity); }
    DEVICE void wait_until_free(const Ring<SLOTS> &ring) { free[ring.slot].wait(ring.parity ^ 1); }
};

DEVICE void named_sync(u32 id, u32 threads) { asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory"); }
DEVICE void named_arrive(u32 id, u32 threads) { asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory"); }
// Orders ordinary accesses to shared memory, gathered copies included, before those of TMA and wgmma.
DEVICE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

template <int N> DEVICE void registers_shrink() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(N)); }
template <int N> DEVICE void registers_grow() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(N)); }

// Loads the box whose first tensor row is `row` into a tile, from its row `to_row` down. lc_map_recipe has the map.
template <class Layout, int STRIDE>
DEVICE void load_box(u32 to, int to_row, const lc_tensor_map &map, Barrier &barrier, int entry, u32 row, int head) {
    UNROLL
    for (int slab = 0; slab < Layout::SLABS; slab++) {
        asm volatile(
            "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
            " [%0], [%1, {%3, %4, %5, %6, %7}], [%2];" ::"r"(to + slab * Layout::SLAB_BYTES + to_row * Layout::SWIZZLE),
            "l"(&map), "r"(shared_address(&barrier)), "r"(slab * Layout::SWIZZLE / 2), "r"(head), "r"(row / STRIDE),
            "r"(row % STRIDE), "r"(entry)
            : "memory");
    }
}

// The descriptor of a tile as an operand of wgmma. A transposed operand is summed over its rows, not its columns.
template <class Layout, bool TRANSPOSED> struct Operand {
    u32 low; // the address, and the distance between slabs

    DEVICE explicit Operand(u32 address) {
        low = (address >> 4 & 0x3fff) + ((TRANSPOSED ? Layout::SLAB_BYTES : 16) >> 4 << 16);
    }
    // The 16 columns, or rows, of one step of the sum.
    DEVICE u64 step(int i) const {
        constexpr int IN_SLAB = Layout::SWIZZLE / 32;
        constexpr u32 MODE = Layout::SWIZZLE == 128 ? 1 : Layout::SWIZZLE == 64 ? 2 : 3;
        const u32 bytes = TRANSPOSED ? i * 16 * Layout::SWIZZLE : i / IN_SLAB * Layout::SLAB_BYTES + i % IN_SLAB * 32;
        u64 descriptor;
        asm("mov.b64 %0, {%1, %2};"
            : "=l"(descriptor)
            : "r"(low + bytes / 16), "r"(8 * Layout::SWIZZLE >> 4 | MODE << 30));
        return descriptor;
    }
};

DEVICE void products_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void products_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> DEVICE void products_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving uses of these registers across an asynchronous product.
template <int N> DEVICE void pin(float (&r)[N]) {
    UNROLL
    for (int i = 0; i < N; i++)
        asm volatile("" : "+f"(r[i])::"memory");
}
template <int N> DEVICE void pin(u32 (&r)[N]) {
    UNROLL
    for (int i = 0; i < N; i++)
        asm volatile("" : "+r"(r[i])::"memory");
}
