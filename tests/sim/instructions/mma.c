/* One warp's matrix instructions: mma.sync, ldmatrix, stmatrix and movmatrix. */
#include "tests/sim/instructions/matrix.h"

/* Adds eight steps of k, which are two registers of A and one of B. Lane l of B has column l / 4. */
ALWAYS_INLINE void add_16_bit_product(const warp *w, const operand *a_registers, const operand *b_register,
                                      bool is_bf16, column *d) {
    column a[8];
    float b[2 * LANES];
    read_a_fragment(w, a_registers, is_bf16, a);
    const u16 *halves = (const u16 *)narrow_lanes(w, b_register);
#pragma omp simd
    for (int i = 0; i < 2 * LANES; i++)
        b[i] = element_value(halves[i], is_bf16);
    multiply_columns(d, a, 8, b, 1, 8);
}

/* The same for four steps of k in tf32, whose lowest 13 bits the hardware ignores. */
ALWAYS_INLINE void add_tf32_product(const warp *w, const operand *a_registers, const operand *b_register, column *d) {
    const u32 kept_bits = 0xffffe000;
    u32 a_bits[4][ROWS];
    column a[4];
    float b[LANES];
    read_columns(w, a_registers, a_registers + 1, a_bits);
    for (int i = 0; i < 4 * ROWS; i++)
        a[i / ROWS][i % ROWS] = float_from(a_bits[i / ROWS][i % ROWS] & kept_bits);
    for (int lane = 0; lane < LANES; lane++)
        b[lane] = float_from(narrow_lanes(w, b_register)[lane] & kept_bits);
    multiply_columns(d, a, 4, b, 1, 4);
}

VECTORISED static void run_mma(warp *w, const instruction *in, lane_mask lanes) {
    const form *f = in->form;
    require_all_lanes(w, lanes);
    const ptx_type *type = f->types[1];
    if (f->m != ROWS || f->types[0]->fraction_bits != 23 || type->kind != KIND_FLOAT)
        lc_fault(w, CUDA_ERROR_ILLEGAL_INSTRUCTION, "unsupported instruction '%s'", f->mnemonic);
    column d[8];
    read_accumulator(w, argument(in, 3), d);
    for (int i = 0; i < argument_length(in, 2); i++) {
        if (type->bits == 32)
            add_tf32_product(w, argument(in, 1) + 2 * i, argument(in, 2) + i, d);
        else if (type->exponent_bits == 8)
            add_16_bit_product(w, argument(in, 1) + 2 * i, argument(in, 2) + i, true, d);
        else
            add_16_bit_product(w, argument(in, 1) + 2 * i, argument(in, 2) + i, false, d);
    }
    write_accumulator(w, in->operands, d);
    w->block->counts.multiply_adds += f->m * f->n * f->k;
}

/* A register's lanes, read as halves, are an 8 x 8 matrix row by row. */
typedef struct {
    u16 at[8][8];
} small_matrix;

ALWAYS_INLINE small_matrix transposed(small_matrix matrix) {
    small_matrix result;
#pragma GCC unroll 64
    for (int i = 0; i < 64; i++)
        result.at[i / 8][i % 8] = matrix.at[i % 8][i / 8];
    return result;
}

VECTORISED static void run_load_matrices(warp *w, const instruction *in, lane_mask lanes) {
    require_all_lanes(w, lanes);
    small_matrix matrices[4];
    int count = argument_length(in, 0);
    for (int lane = 0; lane < 8 * count; lane++)
        memcpy(matrices[lane / 8].at[lane % 8],
               access_shared(w, read_argument(w, in, 1, lane), CHUNK_BYTES, CHUNK_BYTES), CHUNK_BYTES);
    for (int i = 0; i < count; i++)
        *(small_matrix *)narrow_lanes(w, &in->operands[i]) =
            HAS(in->form, trans) ? transposed(matrices[i]) : matrices[i];
}

static void run_store_matrices(warp *w, const instruction *in, lane_mask lanes) {
    require_all_lanes(w, lanes);
    for (int i = 0; i < argument_length(in, 1); i++) {
        small_matrix matrix = *(small_matrix *)narrow_lanes(w, argument(in, 1) + i);
        if (HAS(in->form, trans))
            matrix = transposed(matrix);
        for (int row = 0; row < 8; row++) {
            u32 address = read_argument(w, in, 0, 8 * i + row);
            memcpy(access_shared(w, address, CHUNK_BYTES, CHUNK_BYTES), matrix.at[row], CHUNK_BYTES);
            note_ordinary_write(w->block, address);
        }
    }
}

static void run_move_matrix(warp *w, const instruction *in, lane_mask lanes) {
    require_all_lanes(w, lanes);
    *(small_matrix *)narrow_lanes(w, in->operands) = transposed(*(small_matrix *)narrow_lanes(w, argument(in, 1)));
}

const opcode lc_mma_opcodes[] = {
    {"mma", run_mma, WHOLE_WARP},
    {"ldmatrix", run_load_matrices, WHOLE_WARP},
    {"stmatrix", run_store_matrices, WHOLE_WARP},
    {"movmatrix", run_move_matrix, WHOLE_WARP},
    {0},
};
