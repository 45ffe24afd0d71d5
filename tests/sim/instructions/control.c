/* Branches, calls and the end of a thread; and printf, for finding faults in kernels. */
#include "tests/sim/instructions/instructions.h"

#include <stdio.h>

void lc_run_nothing(warp *w, const instruction *in, lane_mask lanes) { (void)w, (void)in, (void)lanes; }

static const ptx_kernel *kernel_of(const warp *w) { return w->block->launch->kernel; }
static char *frame_of(const warp *w, u32 lane) { return w->local + lane * kernel_of(w)->local_bytes; }

static void run_exit(warp *w, const instruction *in, lane_mask lanes) {
    (void)in;
    w->alive &= ~lanes;
    w->parked = 0; /* Lanes that waited for these may now go on. */
    if (!w->alive) {
        w->block->live_warps--;
        lc_note_warp_exit(w->block);
    }
}

static void run_trap(warp *w, const instruction *in, lane_mask lanes) {
    (void)in;
    lc_fault(w, CUDA_ERROR_LAUNCH_FAILED, "lane %d trapped", __builtin_ctz(lanes));
}

static void run_indexed_branch(warp *w, const instruction *in, lane_mask lanes) {
    const u32 *table = kernel_of(w)->jump_tables + in->target;
    EACH_LANE(lane, lanes) {
        u32 index = read_argument(w, in, 0, lane);
        if (index >= table[0])
            lc_fault(w, CUDA_ERROR_INVALID_PC, "branch index %u is past the table's %u targets", index, table[0]);
        w->pc[lane] = table[1 + index];
    }
}

static u64 call_argument(warp *w, const instruction *in, int index, u32 lane) {
    return *(u64 *)(frame_of(w, lane) + narrow_lanes(w, argument(in, 1) + index)[lane]);
}

/* Takes one conversion from `format`, and its value from the packed arguments at *values. */
static const char *print_conversion(warp *w, u32 lane, const char *format, u64 *values) {
    size_t length = 2 + strspn(format + 1, "0123456789+-#. hlz");
    char conversion[32], letter = format[length - 1];
    snprintf(conversion, sizeof conversion, "%.*s", (int)length, format);
    bool real = strchr("aAeEfFgG", letter);
    u32 bytes = real || strpbrk(conversion, "lzps") ? 8 : 4;
    union {
        u64 bits;
        double real;
    } value = {0};
    if (letter != '%') {
        *values = round_up(*values, bytes) + bytes;
        memcpy(&value, lc_access(w, lane, SPACE_GENERIC, *values - bytes, bytes, READS), bytes);
    }
    if (real)
        printf(conversion, value.real);
    else
        printf(conversion, value.bits);
    return format + length - !letter;
}

static void call_library(warp *w, const instruction *in, const char *name, u32 lane) {
    if (!strcmp(name, "__assertfail"))
        lc_fault(w, CUDA_ERROR_ASSERT, "lane %u: assertion failed: %s", lane, (char *)call_argument(w, in, 0, lane));
    if (strcmp(name, "vprintf") != 0)
        lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "unsupported function '%s'", name);
    u64 values = call_argument(w, in, 1, lane);
    for (const char *format = (const char *)call_argument(w, in, 0, lane); *format;) {
        if (*format == '%')
            format = print_conversion(w, lane, format, &values);
        else
            putchar(*format++);
    }
}

static void run_call(warp *w, const instruction *in, lane_mask lanes) {
    const device_function *callee = &kernel_of(w)->functions[in->target];
    EACH_LANE(lane, lanes) {
        if (!callee->defined) {
            call_library(w, in, callee->name, lane);
            continue;
        }
        char *frame = frame_of(w, lane);
        for (int i = argument_length(in, 0); i < in->operand_count; i++)
            memcpy(frame + callee->parameters[i].offset, frame + narrow_lanes(w, &in->operands[i])[lane],
                   callee->parameters[i].bytes);
        *(u32 *)(frame + callee->return_address_offset) = w->pc[lane];
        w->pc[lane] = callee->entry;
    }
}

static void run_return(warp *w, const instruction *in, lane_mask lanes) {
    if (in->target == 0) {
        run_exit(w, in, lanes);
        return;
    }
    const device_function *callee = &kernel_of(w)->functions[in->target];
    EACH_LANE(lane, lanes) {
        char *frame = frame_of(w, lane);
        w->pc[lane] = *(u32 *)(frame + callee->return_address_offset);
        const instruction *call = &kernel_of(w)->code[w->pc[lane] - 1];
        if (argument_length(call, 0))
            memcpy(frame + narrow_lanes(w, call->operands)[lane], frame + callee->parameters[0].offset,
                   callee->parameters[0].bytes);
    }
}

const opcode lc_control_opcodes[] = {
    {"bra", NULL, BRANCHES},
    {"brx", run_indexed_branch, JUMPS | NO_RESULT},
    {"call", run_call, JUMPS},
    {"ret", run_return, JUMPS},
    {"exit", run_exit, JUMPS},
    {"trap", run_trap},
    {"nanosleep", lc_run_nothing, NO_RESULT},
    {"griddepcontrol", lc_run_nothing},
    {0},
};
