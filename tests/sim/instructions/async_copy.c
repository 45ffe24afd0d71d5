/* cp.async. A copy poisons its destination when it is issued and lands when it is waited for, so that reading
 * too early and overwriting too early both show. */
#include "tests/sim/instructions/instructions.h"

#include <stb_ds.h>

static void run_copy(warp *w, const instruction *in, lane_mask lanes) {
    u32 bytes = read_argument(w, in, 2, 0);
    bool sized = in->argument_count - HAS(in->form, L2_cache_hint) > 3;
    EACH_LANE(lane, lanes) {
        copy_queue *queue = &w->copy_queues[lane];
        u32 to = read_argument(w, in, 0, lane), source_bytes = sized ? read_argument(w, in, 3, lane) : bytes;
        if (sized && argument(in, 3)->predicate)
            source_bytes = source_bytes & 1 ? 0 : bytes;
        if (source_bytes > bytes)
            lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "cp.async reads %u bytes to write %u", source_bytes, bytes);
        async_copy copy = {to, bytes, source_bytes, queue->groups};
        if (source_bytes)
            copy.from = lc_access_global(w, read_argument(w, in, 1, lane), source_bytes, bytes, READS);
        char *destination = access_shared(w, to, bytes, bytes);
        if (bytes == CHUNK_BYTES)
            memset(destination, POISON, CHUNK_BYTES);
        else
            memset(destination, POISON, bytes);
        arrput(queue->copies, copy);
    }
}

static void land_oldest(block *b, copy_queue *queue) {
    const async_copy *copy = &queue->copies[queue->first++];
    char *to = b->shared + copy->to;
    if (copy->source_bytes == CHUNK_BYTES) {
        memcpy(to, copy->from, CHUNK_BYTES);
    } else {
        memset(to, 0, copy->bytes);
        if (copy->source_bytes)
            memcpy(to, copy->from, copy->source_bytes);
    }
    note_ordinary_write(b, copy->to);
    queue->landed++;
    if (queue->first * 2 >= arrlenu(queue->copies)) {
        arrdeln(queue->copies, 0, queue->first);
        queue->first = 0;
    }
}

static u32 copies_in_flight(const copy_queue *queue) { return arrlenu(queue->copies) - queue->first; }

static void run_commit(warp *w, const instruction *in, lane_mask lanes) {
    (void)in;
    EACH_LANE(lane, lanes)
    w->copy_queues[lane].groups++;
}

/* wait_group, and wait_all, which commits first. */
static void run_wait(warp *w, const instruction *in, lane_mask lanes) {
    u32 allowed = in->argument_count ? read_argument(w, in, 0, 0) : 0;
    EACH_LANE(lane, lanes) {
        copy_queue *queue = &w->copy_queues[lane];
        queue->groups += !in->argument_count;
        while (copies_in_flight(queue) && queue->copies[queue->first].group + allowed < queue->groups)
            land_oldest(w->block, queue);
    }
}

static void run_arrive_after_copies(warp *w, const instruction *in, lane_mask lanes) {
    EACH_LANE(lane, lanes) {
        const copy_queue *queue = &w->copy_queues[lane];
        copy_arrival arrival = {read_argument(w, in, 0, lane), queue->landed + copies_in_flight(queue), w, lane};
        lc_mbarrier_update(w, arrival.barrier, HAS(in->form, noinc) ? 0 : -1, 0);
        arrput(w->block->copy_arrivals, arrival);
    }
}

bool lc_land_copy_arrival(warp *w, u32 barrier) {
    block *b = w->block;
    for (int i = 0; i < arrlen(b->copy_arrivals); i++) {
        copy_arrival arrival = b->copy_arrivals[i];
        if (arrival.barrier != barrier)
            continue;
        arrdel(b->copy_arrivals, i);
        for (copy_queue *queue = &arrival.warp->copy_queues[arrival.lane]; queue->landed < arrival.copies;)
            land_oldest(b, queue);
        lc_mbarrier_update(w, barrier, 1, 0);
        return true;
    }
    return false;
}

const opcode lc_async_copy_opcodes[] = {
    {"cp.async.ca", run_copy},
    {"cp.async.cg", run_copy},
    {"cp.async.commit_group", run_commit},
    {"cp.async.wait_group", run_wait, NO_RESULT},
    {"cp.async.wait_all", run_wait},
    {"cp.async.mbarrier.arrive", run_arrive_after_copies},
    {0},
};
