/* Turns a kernel's addresses into the host's, and reports those that are out of bounds or misaligned. */
#include "tests/sim/machine/machine.h"

#include <stb_ds.h>

static _Noreturn void fault_misaligned(warp *w, const char *space, u64 address, u32 alignment) {
    lc_fault(w, CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned %s address %#lx, which must be a multiple of %u", space,
             address, alignment);
}

void lc_fault_shared(warp *w, u32 address, u32 bytes, u32 alignment) {
    if (address % alignment)
        fault_misaligned(w, "shared", address, alignment);
    lc_fault(w, CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds: %u bytes at offset %d of %u bytes of shared memory", bytes,
             (s32)(address - SHARED_START), w->block->shared_bytes);
}

char *lc_access_global(warp *w, u64 address, u64 bytes, u32 alignment, access_mode mode) {
    block *b = w->block;
    if (address & (alignment - 1))
        fault_misaligned(w, "global", address, alignment);
    u64 offset = address - b->recent_range.start;
    bool known = offset < b->recent_range.bytes && offset + bytes <= b->recent_range.bytes;
    if (!known && !lc_find_device_range(b->launch->device, address, bytes, &b->recent_range)) {
        char where[160];
        lc_describe_address(b->launch->device, address, where, sizeof where);
        lc_fault(w, CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds: %s of %lu bytes at %#lx, %s",
                 mode & WRITES ? "write" : "read", bytes, address, where);
    }
    b->counts.global_bytes_read += mode & READS ? bytes : 0;
    b->counts.global_bytes_written += mode & WRITES ? bytes : 0;
    return (char *)address;
}

static char *access_private(warp *w, const char *space, char *base, u32 limit, u64 address, u32 bytes) {
    if (address >= limit || address + bytes > limit)
        lc_fault(w, CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds: %u bytes at offset %ld of %s memory", bytes,
                 (s64)address, space);
    if (address & (bytes - 1))
        fault_misaligned(w, space, address, bytes);
    return base + address;
}

char *lc_access(warp *w, u32 lane, state_space space, u64 address, u32 bytes, access_mode mode) {
    const ptx_kernel *k = w->block->launch->kernel;
    if (space == SPACE_GENERIC && address >> WINDOW_SHIFT <= SPACE_PARAM) {
        space = address >> WINDOW_SHIFT;
        address -= (u64)space << WINDOW_SHIFT;
    }
    if (space == SPACE_SHARED) {
        char *at = access_shared(w, address, bytes, bytes);
        if (mode & WRITES)
            note_ordinary_write(w->block, address);
        return at;
    }
    if (space == SPACE_LOCAL)
        return access_private(w, "local", w->local + lane * k->local_bytes, k->local_bytes, address, bytes);
    if (space == SPACE_PARAM && mode & WRITES)
        lc_fault(w, CUDA_ERROR_ILLEGAL_ADDRESS, "write to a kernel parameter");
    if (space == SPACE_PARAM)
        return access_private(w, "parameter", w->block->launch->parameters, k->parameter_bytes, address, bytes);
    return lc_access_global(w, address, bytes, bytes, mode);
}

/* The stored value comes back once the launch is over, with the sign of each 16-bit half flipped. */
void lc_log_store(block *b, char *at, u32 bytes) {
    address_range range;
    if (!lc_find_device_range(b->launch->device, (u64)at, bytes, &range))
        return;
    logged_store store = {at, 0, bytes};
    memcpy(&store.value, at, bytes);
    store.value ^= 0x8000800080008000ull;
    arrput(b->stores_to_spoil, store);
}
