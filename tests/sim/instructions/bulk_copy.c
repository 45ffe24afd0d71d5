/* The tensor memory accelerator: cp.async.bulk, with or without a tensor map. As with cp.async, a load poisons its
 * destination at once, and every copy takes effect when it is waited for. */
#include "tests/sim/instructions/instructions.h"
#include "tests/sim/machine/tensor_map.h"

#include <stb_ds.h>

struct bulk_copy {
    const instruction *in;
    warp *warp;
    u32 lane, group;
    tensor_map map; /* A plain copy is one row of a map with no edges. */
    s32 corner[MAX_TENSOR_RANK];
    u32 shared, row_bytes, bytes;
    u32 barrier; /* 0 for a store. */
};

static void describe_tensor(warp *w, const instruction *in, int global, bulk_copy *copy) {
    const tensor_map *map = &copy->map;
    u64 address = read_argument(w, in, global, copy->lane);
    copy->map = *(const tensor_map *)lc_access(w, copy->lane, SPACE_GENERIC, address, 64, 0);
    if (map->mark != TENSOR_MAP_MARK || map->rank != argument_length(in, global) - 1)
        lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the operand is not a tensor map of this rank");
    copy->row_bytes = map->box[0] * map->element_bytes;
    copy->bytes = map->element_bytes;
    for (int axis = 0; axis < map->rank; axis++) {
        copy->corner[axis] = (s32)read_lane(w, argument(in, global) + 1 + axis, copy->lane);
        copy->bytes *= map->box[axis];
        if (global == 0 && copy->corner[axis] < 0)
            lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "a tensor store starts at a negative coordinate");
    }
    if ((s64)copy->corner[0] * map->element_bytes % CHUNK_BYTES)
        lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the box starts %d elements into a row, which is misaligned",
                 copy->corner[0]);
    if (map->swizzle_bytes && copy->row_bytes != map->swizzle_bytes)
        lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "unsupported: a box that is narrower than its swizzle");
}

static void run_bulk_copy(warp *w, const instruction *in, lane_mask lanes) {
    bool loads = in->form->spaces[0] == SPACE_SHARED, tensor = HAS(in->form, tensor);
    if (in->form->spaces[loads] != SPACE_GLOBAL || (tensor && strstr(in->form->mnemonic, "reduce")))
        lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "unsupported instruction '%s'", in->form->mnemonic);
    EACH_LANE(lane, lanes) {
        bulk_copy copy = {in, w, lane, w->copy_queues[lane].bulk_groups, .shared = read_argument(w, in, !loads, lane)};
        if (tensor) {
            describe_tensor(w, in, loads, &copy);
        } else {
            copy.bytes = copy.row_bytes = read_argument(w, in, 2, lane);
            copy.map = (tensor_map){read_argument(w, in, loads, lane), {copy.bytes}, .rank = 1, .element_bytes = 1};
            if (copy.bytes % CHUNK_BYTES)
                lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "a bulk copy of %u bytes is misaligned", copy.bytes);
        }
        access_shared(w, copy.shared, copy.bytes, tensor ? 128 : CHUNK_BYTES);
        if (loads) {
            copy.barrier = read_argument(w, in, tensor ? 2 : 3, lane);
            lc_mbarrier_update(w, copy.barrier, 0, 0);
            memset(w->block->shared + copy.shared, POISON, copy.bytes);
        }
        arrput(w->block->bulk_copies, copy);
    }
}

/* Finds the global address of a row of the box, unless the row is outside the tensor. */
static bool locate_row(const bulk_copy *copy, u32 row, u64 *address) {
    const tensor_map *map = &copy->map;
    *address = map->address;
    for (int axis = 1; axis < map->rank; axis++) {
        u64 coordinate = (s64)copy->corner[axis] + row % map->box[axis] * map->steps[axis];
        row /= map->box[axis];
        if (coordinate >= map->sizes[axis])
            return false;
        *address += coordinate * map->stride_bytes[axis];
    }
    return true;
}

static void store_chunk(const bulk_copy *copy, u32 shared, u64 global, u32 bytes) {
    const form *f = copy->in->form;
    const char *from = read_chunk_asynchronously(copy->warp, shared);
    char *to = lc_access_global(copy->warp, global, bytes, CHUNK_BYTES, WRITES);
    for (u32 at = 0, step = f->type ? bytes_of(f->type) : 1; at < bytes; at += step) {
        u64 old = 0, value = 0;
        memcpy(&old, to + at, step);
        memcpy(&value, from + at, step);
        value = f->type ? lc_combine(f, old, value, 0) : value;
        memcpy(to + at, &value, step);
        if (copy->warp->block->launch->spoil_results && at % 2 == 1)
            lc_log_store(copy->warp->block, to + at - 1, 2);
    }
}

static void load_chunk(const bulk_copy *copy, u32 shared, u64 global, u32 bytes) {
    char *to = access_shared(copy->warp, shared, CHUNK_BYTES, CHUNK_BYTES);
    const char *from = bytes ? lc_access_global(copy->warp, global, bytes, CHUNK_BYTES, READS) : "";
    copy->warp->block->write_epochs[shared / CHUNK_BYTES] = 0;
    if (bytes == CHUNK_BYTES) {
        memcpy(to, from, CHUNK_BYTES);
        return;
    }
    memset(to, copy->map.fills_with_nan ? POISON : 0, CHUNK_BYTES);
    memcpy(to, from, bytes);
}

static void perform(block *b, int index) {
    const bulk_copy copy = b->bulk_copies[index];
    arrdel(b->bulk_copies, index);
    const instruction *waiting = copy.warp->current;
    copy.warp->current = copy.in; /* Faults name the copy, not the wait. */
    s64 start = (s64)copy.corner[0] * copy.map.element_bytes, end = (s64)copy.map.sizes[0] * copy.map.element_bytes;
    for (u32 row = 0, shared = copy.shared; shared < copy.shared + copy.bytes; row++) {
        u64 address;
        bool inside = locate_row(&copy, row, &address);
        for (s64 at = start; at < start + copy.row_bytes; at += CHUNK_BYTES, shared += CHUNK_BYTES) {
            u32 bytes = !inside || at < 0 || at >= end ? 0 : end - at < CHUNK_BYTES ? end - at : CHUNK_BYTES;
            if (copy.barrier)
                load_chunk(&copy, swizzled(shared, copy.map.swizzle_bytes), address + at, bytes);
            else if (bytes)
                store_chunk(&copy, swizzled(shared, copy.map.swizzle_bytes), address + at, bytes);
        }
    }
    if (copy.barrier)
        lc_mbarrier_update(copy.warp, copy.barrier, 0, -(s32)copy.bytes);
    copy.warp->current = waiting;
}

bool lc_land_bulk_load(warp *w, u32 barrier) {
    for (int i = 0; i < arrlen(w->block->bulk_copies); i++)
        if (w->block->bulk_copies[i].barrier == barrier) {
            perform(w->block, i);
            return true;
        }
    return false;
}

void lc_check_no_bulk_copies(block *b) {
    if (!arrlen(b->bulk_copies))
        return;
    const bulk_copy *copy = b->bulk_copies;
    copy->warp->current = copy->in;
    lc_fault(copy->warp, CUDA_ERROR_LAUNCH_FAILED, "the block ended with this copy in flight");
}

static void run_commit(warp *w, const instruction *in, lane_mask lanes) {
    (void)in;
    EACH_LANE(lane, lanes)
    w->copy_queues[lane].bulk_groups++;
}

static void run_wait(warp *w, const instruction *in, lane_mask lanes) {
    u32 allowed = read_argument(w, in, 0, 0);
    for (int i = 0; i < arrlen(w->block->bulk_copies);) {
        const bulk_copy *copy = &w->block->bulk_copies[i];
        if (!copy->barrier && copy->warp == w && lanes >> copy->lane & 1 &&
            copy->group + allowed < w->copy_queues[copy->lane].bulk_groups)
            perform(w->block, i);
        else
            i++;
    }
}

const opcode lc_bulk_copy_opcodes[] = {
    {"cp.async.bulk", run_bulk_copy},
    {"cp.reduce.async.bulk", run_bulk_copy},
    {"cp.async.bulk.prefetch", lc_run_nothing},
    {"cp.async.bulk.commit_group", run_commit},
    {"cp.async.bulk.wait_group", run_wait, NO_RESULT},
    {0},
};
