/* Loads, stores, atomics and address conversion. */
#include "tests/sim/instructions/instructions.h"

static u64 load_element(const char *at, u32 bytes) {
    return bytes == 4   ? *(const u32 *)at
           : bytes == 8 ? *(const u64 *)at
           : bytes == 2 ? *(const u16 *)at
                        : *(const u8 *)at;
}

static void store_element(char *at, u32 bytes, u64 value) {
    if (bytes == 4)
        *(u32 *)at = value;
    else if (bytes == 8)
        *(u64 *)at = value;
    else if (bytes == 2)
        *(u16 *)at = value;
    else
        *(u8 *)at = value;
}

static void run_load(warp *w, const instruction *in, lane_mask lanes) {
    const ptx_type *type = in->form->type;
    u32 count = argument_length(in, 0), bytes = bytes_of(type);
    /* A kernel parameter named directly is the same for every lane. */
    bool uniform = in->space == SPACE_PARAM && argument(in, 1)->bank == BANK_CONSTANTS;
    const char *at = NULL;
    EACH_LANE(lane, lanes) {
        if (!at || !uniform)
            at = lc_access(w, lane, in->space, read_argument(w, in, 1, lane), count * bytes, READS);
        for (u32 i = 0; i < count; i++) {
            u64 value = load_element(at + i * bytes, bytes);
            write_lane(w, &in->operands[i], lane, type->kind == KIND_SIGNED ? extend(type, value) : value);
        }
    }
}

static void run_store(warp *w, const instruction *in, lane_mask lanes) {
    u32 count = argument_length(in, 1), bytes = bytes_of(in->form->type);
    EACH_LANE(lane, lanes) {
        char *at = lc_access(w, lane, in->space, read_argument(w, in, 0, lane), count * bytes, WRITES);
        for (u32 i = 0; i < count; i++) {
            store_element(at + i * bytes, bytes, read_lane(w, argument(in, 1) + i, lane));
            if (w->block->launch->spoil_results)
                lc_log_store(w->block, at + i * bytes, bytes);
        }
    }
}

/* atom, and red, which lacks its first argument. */
static void run_atomic(warp *w, const instruction *in, lane_mask lanes) {
    int address = !(in->flags & NO_RESULT);
    u32 count = argument_length(in, address + 1), bytes = bytes_of(in->form->type);
    EACH_LANE(lane, lanes) {
        char *at = lc_access(w, lane, in->space, read_argument(w, in, address, lane), count * bytes, READS | WRITES);
        u64 replacement = HAS(in->form, cas) ? read_argument(w, in, address + 2, lane) : 0;
        for (u32 i = 0; i < count; i++, at += bytes) {
            u64 old = load_element(at, bytes), value = read_lane(w, argument(in, address + 1) + i, lane);
            store_element(at, bytes, lc_combine(in->form, old, value, replacement));
            if (address)
                write_lane(w, &in->operands[i], lane, old);
        }
    }
}

static u64 window_of(const form *f) { return f->spaces[0] <= SPACE_PARAM ? (u64)f->spaces[0] << WINDOW_SHIFT : 0; }

static void run_convert_address(warp *w, const instruction *in, lane_mask lanes) {
    u64 offset = HAS(in->form, to) ? -window_of(in->form) : window_of(in->form);
    EACH_LANE(lane, lanes)
    write_lane(w, in->operands, lane, read_argument(w, in, 1, lane) + offset);
}

static void run_test_space(warp *w, const instruction *in, lane_mask lanes) {
    EACH_LANE(lane, lanes)
    write_lane(w, in->operands, lane, (read_argument(w, in, 1, lane) ^ window_of(in->form)) >> WINDOW_SHIFT == 0);
}

static void run_fence(warp *w, const instruction *in, lane_mask lanes) {
    (void)lanes;
    w->block->fence_epoch += HAS(in->form, async) && in->space != SPACE_GLOBAL;
}

const opcode lc_memory_opcodes[] = {
    {"ld", run_load},
    {"ldu", run_load},
    {"st", run_store},
    {"atom", run_atomic},
    {"red", run_atomic, NO_RESULT},
    {"cvta", run_convert_address},
    {"isspacep", run_test_space},
    {"fence", run_fence},
    {"membar", lc_run_nothing},
    {"prefetch", lc_run_nothing},
    {"prefetchu", lc_run_nothing},
    {"createpolicy", lc_run_nothing},
    {0},
};
