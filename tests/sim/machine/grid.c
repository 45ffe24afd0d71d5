/* Runs a launch: its blocks in a shuffled order, and each block's warps in random turns until all have ended. */
#include "tests/sim/machine/machine.h"

#include <stb_ds.h>
#include <stdarg.h>
#include <stdio.h>

/* About half a minute of simulation. */
#define MAX_STEPS_PER_BLOCK 4000000000ull

u32 lc_random_below(block *b, u32 limit) {
    b->random_state = b->random_state * 6364136223846793005ull + 1442695040888963407ull;
    return (b->random_state >> 32) * limit >> 32;
}

static void print_block(const block *b) {
    fprintf(stderr, "lacuna-sim: %s, block (%u, %u, %u), seed %lu", b->launch->kernel->name, b->position[0],
            b->position[1], b->position[2], b->launch->seed);
}

static void print_reason(const warp *w, const char *format, va_list arguments) {
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    lc_print_location(w->block->launch->kernel->module, w->current->line);
}

void lc_fault(warp *w, CUresult result, const char *format, ...) {
    print_block(w->block);
    fprintf(stderr, ", warp %u: ", w->index);
    va_list arguments;
    va_start(arguments, format);
    print_reason(w, format, arguments);
    va_end(arguments);
    w->block->result = result;
    longjmp(w->block->on_fault, 1);
}

void lc_stall(warp *w, lane_mask lanes, const char *format, ...) {
    w->stalled |= lanes;
    if (!w->block->explaining_deadlock)
        return;
    fprintf(stderr, "  warp %u, lanes %#010x, waits for ", w->index, lanes);
    va_list arguments;
    va_start(arguments, format);
    print_reason(w, format, arguments);
    va_end(arguments);
}

static void start_warp(warp *w, u32 threads, u32 sm) {
    const block *b = w->block;
    const launch *l = b->launch;
    u32 lanes = threads - w->index * LANES;
    w->alive = lanes >= LANES ? ALL_LANES : (1u << lanes) - 1;
    w->hardware_registers = round_up(l->kernel->hardware_registers, 8);
    w->barrier_state = BARRIER_NONE;
    if (w->fenced)
        memset(w->claims, 0, l->kernel->register_slots * sizeof *w->claims);
    w->committed_groups = w->retired_groups = 0;
    w->products_in_flight = w->fenced = false;
    arrfree(w->products);
    for (u32 lane = 0; lane < LANES; lane++) {
        u32 thread = w->index * LANES + lane, self = 1u << lane, below = self - 1;
        // clang-format off
        const u32 special[SPECIAL_REGISTER_COUNT] = {
            thread % l->block[0], thread / l->block[0] % l->block[1], thread / l->block[0] / l->block[1],
            l->block[0], l->block[1], l->block[2], b->position[0], b->position[1], b->position[2],
            l->grid[0], l->grid[1], l->grid[2], lane, w->index, sm, l->sm_count, l->dynamic_shared_bytes,
            self, below, below | self, ~(below | self), ~below};
        // clang-format on
        for (int i = 0; i < SPECIAL_REGISTER_COUNT; i++)
            ((u32 *)w->banks[BANK_REGISTERS])[i * LANES + lane] = special[i];
        w->pc[lane] = 0;
        arrfree(w->copy_queues[lane].copies);
        w->copy_queues[lane] = (copy_queue){0};
    }
}

/* Gives a turn to every warp, or to as many drawn at random, so that some get far ahead. */
static bool run_round(block *b, bool everyone) {
    u64 steps_before = b->steps;
    for (u32 i = 0; i < b->warp_count; i++)
        lc_run_turn(&b->warps[everyone ? i : lc_random_below(b, b->warp_count)]);
    return b->steps != steps_before;
}

static void run_block(block *b, u64 index) {
    const launch *l = b->launch;
    b->position[0] = index % l->grid[0];
    b->position[1] = index / l->grid[0] % l->grid[1];
    b->position[2] = index / l->grid[0] / l->grid[1];
    memset(b->shared + SHARED_START, POISON, b->shared_bytes);
    memset(b->barriers, 0, sizeof b->barriers);
    arrfree(b->copy_arrivals);
    b->fence_epoch++;
    b->spare_registers = 0;
    b->live_warps = b->warp_count;
    for (u32 i = 0; i < b->warp_count; i++)
        start_warp(&b->warps[i], l->block[0] * l->block[1] * l->block[2], index % l->sm_count);

    for (u64 deadline = b->steps + MAX_STEPS_PER_BLOCK; b->live_warps;) {
        for (u32 i = 0; b->steps > deadline && i < b->warp_count; i++)
            if (b->warps[i].alive && !b->warps[i].stalled)
                lc_fault(&b->warps[i], CUDA_ERROR_LAUNCH_TIMEOUT, "the block seems to loop for ever");
        if (run_round(b, false) || run_round(b, true))
            continue;
        print_block(b);
        fputs(": deadlock\n", stderr);
        b->explaining_deadlock = true;
        run_round(b, true);
        b->result = CUDA_ERROR_LAUNCH_TIMEOUT;
        return;
    }
    lc_check_no_bulk_copies(b);
}

static u64 common_divisor(u64 a, u64 b) { return b ? common_divisor(b, a % b) : a; }

static void run_blocks(block *b, u64 blocks) {
    if (setjmp(b->on_fault))
        return;
    /* A stride with no factor in common with the count visits every block once. */
    u64 stride = lc_random_below(b, UINT32_MAX), index = lc_random_below(b, UINT32_MAX);
    while (common_divisor(stride, blocks) != 1)
        stride++;
    for (u64 i = 0; i < blocks && !b->result; i++)
        run_block(b, index = (index + stride) % blocks);
}

/* One allocation serves every launch, which the driver's lock runs one at a time. Fresh pages would cost more
 * than a small kernel does. */
static char *poisoned_scratch(size_t bytes) {
    static char *scratch;
    static size_t capacity;
    if (!scratch || bytes > capacity) {
        free(scratch);
        scratch = aligned_alloc(SLOT_BYTES, capacity = round_up(bytes, SLOT_BYTES));
    }
    return memset(scratch, POISON, bytes);
}

static void create_block(block *b) {
    const launch *l = b->launch;
    const ptx_kernel *k = l->kernel;
    b->warp_count = round_up(l->block[0] * l->block[1] * l->block[2], LANES) / LANES;
    b->shared_bytes = k->static_shared_bytes + l->dynamic_shared_bytes;
    size_t shared_end = round_up(SHARED_START + b->shared_bytes, SLOT_BYTES);
    size_t register_bytes = k->register_slots * SLOT_BYTES, warp_bytes = register_bytes + k->local_bytes * LANES;
    b->shared = poisoned_scratch(shared_end + b->warp_count * warp_bytes);
    b->write_epochs = calloc(shared_end / CHUNK_BYTES, sizeof *b->write_epochs);
    b->warps = calloc(b->warp_count, sizeof *b->warps);
    for (u32 i = 0; i < b->warp_count; i++) {
        char *registers = b->shared + shared_end + i * warp_bytes;
        b->warps[i] = (warp){{registers, k->constants}, b, .index = i, .local = registers + register_bytes};
        b->warps[i].claims = calloc(k->register_slots, sizeof(slot_claim));
    }
}

static void destroy_block(block *b) {
    for (warp *w = b->warps; w < b->warps + b->warp_count; w++) {
        for (u32 lane = 0; lane < LANES; lane++)
            arrfree(w->copy_queues[lane].copies);
        arrfree(w->products);
        free(w->claims);
    }
    arrfree(b->copy_arrivals);
    arrfree(b->bulk_copies);
    arrfree(b->stores_to_spoil);
    free(b->write_epochs);
    free(b->warps);
}

CUresult lc_run_grid(const launch *l, lacuna_sim_counts *counts, u64 *duration_ns) {
    block b = {.launch = l, .random_state = l->seed};
    u64 blocks = (u64)l->grid[0] * l->grid[1] * l->grid[2];
    create_block(&b);
    run_blocks(&b, blocks);
    for (int i = 0; i < arrlen(b.stores_to_spoil); i++)
        memcpy(b.stores_to_spoil[i].at, &b.stores_to_spoil[i].value, b.stores_to_spoil[i].bytes);
    destroy_block(&b);

    counts->multiply_adds += b.counts.multiply_adds;
    counts->global_bytes_read += b.counts.global_bytes_read;
    counts->global_bytes_written += b.counts.global_bytes_written;
    /* Only the order of these times means anything: less work is faster. */
    u64 bytes = b.counts.global_bytes_read + b.counts.global_bytes_written;
    u64 busy_sms = blocks < (u64)l->sm_count ? blocks : (u64)l->sm_count;
    *duration_ns = (b.steps / 4 + b.counts.multiply_adds / 2048 + bytes / 32) / busy_sms;
    return b.result;
}
