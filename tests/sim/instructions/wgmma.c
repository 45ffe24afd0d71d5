/* wgmma. A product is only queued when it is issued. The first wait that covers it does it for all four warps of
 * the warpgroup, and each warp's registers stay claimed until its own wait. */
#include "tests/sim/instructions/matrix.h"

#include <stb_ds.h>

enum {
    ARGUMENT_D,
    ARGUMENT_A,
    ARGUMENT_B,
    ARGUMENT_ACCUMULATE,
    ARGUMENT_SCALE_A,
    ARGUMENT_SCALE_B,
    ARGUMENT_TRANSPOSE_A
};

typedef struct {
    u32 start, leading_bytes, stride_bytes, swizzle_bytes;
} matrix_layout;

static bool a_in_registers(const instruction *in) { return argument_length(in, ARGUMENT_A) > 1; }

static matrix_layout decode_descriptor(u64 descriptor) {
    static const u32 swizzles[] = {0, 128, 64, 32};
    return (matrix_layout){(descriptor & 0x3fff) << 4, (descriptor >> 16 & 0x3fff) << 4,
                           (descriptor >> 32 & 0x3fff) << 4, swizzles[descriptor >> 62]};
}

/* Reads 8 rows (of A, or columns of B) from `first` on, and all 16 steps of k. The result is [row][k], or [k][row]
 * if the operand is transposed. */
ALWAYS_INLINE void read_rows(warp *w, matrix_layout layout, bool transposed, u32 first, bool is_bf16, float *values) {
    u32 swizzle = layout.swizzle_bytes, line_bytes = swizzle ? swizzle : CHUNK_BYTES;
    u32 start = layout.start + first / 8 * layout.stride_bytes,
        half_bytes = swizzle ? CHUNK_BYTES : layout.leading_bytes;
    if (transposed && swizzle) {
        start = layout.start + first * 2 / swizzle * layout.leading_bytes + first * 2 % swizzle;
        half_bytes = layout.stride_bytes;
    }
    u16 chunks[16][8];
    for (u32 half = 0; half < 2; half++)
        for (u32 line = 0; line < 8; line++)
            memcpy(chunks[transposed ? half * 8 + line : line * 2 + half],
                   read_chunk_asynchronously(w, swizzled(start + half * half_bytes + line * line_bytes, swizzle)),
                   CHUNK_BYTES);
    const u16 *elements = &chunks[0][0];
    if (is_bf16) // NOLINT(bugprone-branch-clone): clang-tidy does not look inside the pragmas.
#pragma omp simd
        for (int i = 0; i < 8 * DEPTH; i++)
            values[i] = float_from_bf16(elements[i]);
    else
#pragma omp simd
        for (int i = 0; i < 8 * DEPTH; i++)
            values[i] = float_from_f16(elements[i]);
}

ALWAYS_INLINE void read_a(warp *w, const product *p, bool is_bf16, column *a) {
    const instruction *in = p->in;
    for (int half = 0; half < 2; half++) {
        if (a_in_registers(in)) {
            read_a_fragment(w, argument(in, ARGUMENT_A) + 2 * half, is_bf16, a + 8 * half);
            continue;
        }
        bool transposed = read_argument(w, in, ARGUMENT_TRANSPOSE_A, 0);
        float values[8 * DEPTH];
        read_rows(w, decode_descriptor(p->a_descriptor), transposed, w->index % GROUP_WARPS * ROWS + 8 * half, is_bf16,
                  values);
        for (int k = 0; k < DEPTH; k++)
            for (int row = 0; row < 8; row++)
                a[k][8 * half + row] = values[transposed ? k * 8 + row : row * DEPTH + k];
    }
    if (read_argument(w, in, ARGUMENT_SCALE_A, 0) != read_argument(w, in, ARGUMENT_SCALE_B, 0))
        for (int i = 0; i < DEPTH * ROWS; i++)
            a[i / ROWS][i % ROWS] *= -1;
}

/* Does one product for the four warps of a warpgroup, which share B. */
VECTORISED static void multiply(warp *warps, const product *const *products) {
    const instruction *in = products[0]->in;
    bool is_bf16 = in->form->type->exponent_bits == 8, transposed = read_argument(warps, in, in->argument_count - 1, 0);
    _Alignas(64) column a[GROUP_WARPS][DEPTH], d[8];
    _Alignas(64) float b[8 * DEPTH];
    for (int i = 0; i < GROUP_WARPS; i++)
        read_a(&warps[i], products[i], is_bf16, a[i]);
    matrix_layout layout = decode_descriptor(products[0]->b_descriptor);
    for (int n = 0; n < in->form->n; n += 8) {
        read_rows(warps, layout, transposed, n, is_bf16, b);
        for (int i = 0; i < GROUP_WARPS; i++) {
            if (products[i]->accumulate)
                read_accumulator(&warps[i], in->operands + n / 2, d);
            else
                memset(d, 0, sizeof d);
            if (transposed)
                multiply_columns(d, a[i], DEPTH, b, 8, 1);
            else
                multiply_columns(d, a[i], DEPTH, b, 1, DEPTH);
            write_accumulator(&warps[i], in->operands + n / 2, d);
        }
    }
    warps->block->counts.multiply_adds += GROUP_WARPS * ROWS * DEPTH * in->form->n;
}

/* Does the queued movs that come before the warp's next product of a group up to `last`, and returns that. */
static product *next_product(warp *w, u32 last, int *cursor) {
    for (; *cursor < arrlen(w->products); ++*cursor) {
        product *p = &w->products[*cursor];
        if (p->group > last)
            continue;
        if (!(p->in->flags & COPIES))
            return ++*cursor, p;
        p->in->run(w, p->in, p->lanes);
    }
    return NULL;
}

static void complete_groups(warp *warps, u32 last) {
    int cursors[GROUP_WARPS] = {0};
    for (;;) {
        const product *products[GROUP_WARPS];
        const instruction *waiting[GROUP_WARPS];
        for (int i = 0; i < GROUP_WARPS; i++) {
            const product *p = products[i] = next_product(&warps[i], last, &cursors[i]), *first = products[0];
            if (!p != !first || (p && (p->in != first->in || p->b_descriptor != first->b_descriptor)))
                lc_fault(&warps[i], CUDA_ERROR_ILLEGAL_INSTRUCTION,
                         "the warps of a warpgroup issued different products");
        }
        if (!products[0])
            break;
        for (int i = 0; i < GROUP_WARPS; i++) /* Faults name the product, not the wait. */
            waiting[i] = warps[i].current, warps[i].current = products[i]->in;
        multiply(warps, products);
        for (int i = 0; i < GROUP_WARPS; i++)
            warps[i].current = waiting[i];
    }
    for (warp *w = warps; w < warps + GROUP_WARPS; w++) {
        size_t kept = 0;
        for (int i = 0; i < arrlen(w->products); i++)
            if (w->products[i].group > last)
                w->products[kept++] = w->products[i];
        if (w->products)
            arrsetlen(w->products, kept);
    }
}

static slot_claim *claim_of(const warp *w, const operand *o) { return &w->claims[o->at / SLOT_BYTES + o->wide]; }

static u64 uniform_argument(warp *w, const instruction *in, int index) {
    u64 value = read_argument(w, in, index, 0);
    for (u32 lane = 1; lane < LANES; lane++)
        if (read_argument(w, in, index, lane) != value)
            lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "lanes disagree on a matrix descriptor");
    if (value >> 49 & 7)
        lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "unsupported: a matrix descriptor with a base offset");
    return value;
}

static void run_issue(warp *w, const instruction *in, lane_mask lanes) {
    require_all_lanes(w, lanes);
    if (in->form->k != DEPTH || in->form->types[0]->fraction_bits != 23)
        lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "unsupported instruction '%s'", in->form->mnemonic);
    if (!w->fenced)
        lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "no wgmma.fence comes before the first product");
    product p = {in,
                 w->committed_groups + 1,
                 lanes,
                 a_in_registers(in) ? 0 : uniform_argument(w, in, ARGUMENT_A),
                 uniform_argument(w, in, ARGUMENT_B),
                 read_argument(w, in, ARGUMENT_ACCUMULATE, 0) & 1};
    for (int i = 0; i < argument_length(in, ARGUMENT_D); i++)
        claim_of(w, &in->operands[i])->written_by = p.group;
    for (const operand *o = argument(in, ARGUMENT_A); a_in_registers(in) && o < argument(in, ARGUMENT_B); o++)
        if (o->bank == BANK_REGISTERS)
            claim_of(w, o)->read_by = p.group;
    arrput(w->products, p);
    w->products_in_flight = true;
    w->last_product_group = p.group;
}

static void run_fence(warp *w, const instruction *in, lane_mask lanes) {
    (void)in, (void)lanes;
    if ((w->index | (GROUP_WARPS - 1)) >= w->block->warp_count)
        lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the warp is not in a whole warpgroup");
    w->fenced = true;
}

static void run_commit(warp *w, const instruction *in, lane_mask lanes) {
    (void)in, (void)lanes;
    w->committed_groups++;
}

static void run_wait(warp *w, const instruction *in, lane_mask lanes) {
    u32 allowed = read_argument(w, in, 0, 0);
    if (w->committed_groups <= w->retired_groups + allowed)
        return;
    u32 last = w->committed_groups - allowed;
    if (w->products_in_flight) {
        warp *warps = w - w->index % GROUP_WARPS;
        for (int i = 0; i < GROUP_WARPS; i++)
            if (warps[i].committed_groups < last) {
                lc_stall(w, lanes, "warp %u to issue the same products", warps[i].index);
                return;
            }
        complete_groups(warps, last);
    }
    w->retired_groups = last;
    w->products_in_flight = w->last_product_group > last;
}

bool lc_intercept_in_flight(warp *w, const instruction *in, lane_mask lanes) {
    if (in->flags & ASYNC_OPERANDS)
        return false;
    for (int i = in->operand_count; i--;) {
        const operand *o = &in->operands[i];
        if (o->bank != BANK_REGISTERS)
            continue;
        const slot_claim *claim = claim_of(w, o);
        if (o->written && claim->read_by > w->retired_groups)
            lc_fault(w, CUDA_ERROR_LAUNCH_FAILED, "this overwrites operand A of a wgmma that is still in flight");
        if (claim->written_by <= w->retired_groups)
            continue;
        if (!(in->flags & COPIES) || in->operand_count != 2 || o->written)
            lc_fault(w, CUDA_ERROR_LAUNCH_FAILED, "this uses the accumulator of a wgmma that is still in flight");
        claim_of(w, in->operands)->written_by = claim->written_by;
        arrput(w->products, ((product){in, claim->written_by, lanes}));
        return true;
    }
    return false;
}

const opcode lc_wgmma_opcodes[] = {
    {"wgmma.mma_async", run_issue, WHOLE_WARP | ASYNC_OPERANDS},
    {"wgmma.fence", run_fence, WHOLE_WARP},
    {"wgmma.commit_group", run_commit, WHOLE_WARP},
    {"wgmma.wait_group", run_wait, WHOLE_WARP | NO_RESULT},
    {0},
};
