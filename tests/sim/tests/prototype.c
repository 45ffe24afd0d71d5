/* Runs kernels/prefill.cu, which gave right results on an H200, against float64; and again with a wait removed. */
#include "tests/sim/sim.h"
#include "tests/sim/tests/harness.h"

#include <math.h>
#include <stdio.h>

enum { DIM = 64, TILE_N = 64, GROUPS = 2, STAGES = 2, HEADS = 2, TOKENS = 333, ITEM_TOKENS = 64 * GROUPS / HEADS };
enum { SHARED_BYTES = 2 * DIM * (3 * 64 * GROUPS + 2 * STAGES * TILE_N) + 320 };

typedef struct {
    CUtensorMap q_map, k_map[2], v_map[2];
    uint16_t *q, *k, *v, *out;
    float *lse;
    int *table;
    unsigned *counter;
    int tokens, heads, kv_heads, items;
    float scale_log2;
} parameters;

static void write_product(FILE *out, const char *name, int columns, bool a_in_registers) {
    int n = columns / 2, b = n + (a_in_registers ? 4 : 1);
    fprintf(out, "DEVICE void %s(float (&d)[%d], %s, u64 b, bool accumulate) {\n", name, n,
            a_in_registers ? "const u32 *a" : "u64 a");
    fprintf(out, "asm volatile(\"{ .reg .pred p; setp.ne.b32 p, %%%d, 0;\\n", b + 1);
    fprintf(out, "wgmma.mma_async.sync.aligned.m64n%dk16.f32.bf16.bf16 {%%0", columns);
    for (int i = 1; i < n; i++)
        fprintf(out, ", %%%d", i);
    if (a_in_registers)
        fprintf(out, "}, {%%%d, %%%d, %%%d, %%%d}, %%%d, p, 1, 1, 1; }\" : ", n, n + 1, n + 2, n + 3, b);
    else
        fprintf(out, "}, %%%d, %%%d, p, 1, 1, 0, 0; }\" : ", n, b);
    for (int i = 0; i < n; i++)
        fprintf(out, "%s\"+f\"(d[%d])", i ? ", " : "", i);
    fputs(a_in_registers ? " : \"r\"(a[0]), \"r\"(a[1]), \"r\"(a[2]), \"r\"(a[3])" : " : \"l\"(a)", out);
    fputs(", \"l\"(b), \"r\"((int)accumulate));\n}\n", out);
}

/* Causal attention, with the statement `removed` (if any) blanked out. */
static CUfunction build(bool gather, const char *removed) {
    char *source, *kernel = read_kernel("prefill.cu");
    size_t bytes;
    FILE *out = open_memstream(&source, &bytes);
    fprintf(out, "#define GATHER %d\n#define DIM %d\n#define TILE_N %d\n", gather, DIM, TILE_N);
    fprintf(out, "#define GROUPS %d\n#define STAGES %d\n#define PACK %d\n#include \"causal.cuh\"\n", GROUPS, STAGES,
            HEADS);
    write_product(out, "mma_scores", TILE_N, false);
    write_product(out, "mma_values", DIM, true);
    if (removed)
        memset(strstr(kernel, removed), ' ', strlen(removed));
    fprintf(out, "#line 1 \"prefill.cu\"\n%s", kernel);
    fclose(out);
    CUfunction function = function_in(load(source, "sm_90a"), "prefill");
    OK(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, SHARED_BYTES));
    free(source);
    free(kernel);
    return function;
}

static uint16_t *random_tensor(CUtensorMap *map, int heads, int box_tokens) {
    uint16_t *values = device_memory(TOKENS * heads * DIM * 2);
    for (int i = 0; i < TOKENS * heads * DIM; i++)
        values[i] = truncate_to_bf16((float)(4 * drand48() - 2));
    cuuint64_t row = heads * DIM * 2;
    OK(cuTensorMapEncodeTiled(map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 5, values,
                              (cuuint64_t[]){DIM, heads, TOKENS, 1, 1}, (cuuint64_t[]){DIM * 2, row, row, row * TOKENS},
                              (cuuint32_t[]){64, heads, box_tokens, 1, 1}, (cuuint32_t[]){1, 1, 1, 1, 1}, 0,
                              CU_TENSOR_MAP_SWIZZLE_128B, 0, 0));
    return values;
}

static bool row_matches(const parameters *p, int row) {
    double expected[DIM] = {0}, total = 0;
    for (int key = 0; key <= row / HEADS; key++) {
        double score = 0;
        for (int i = 0; i < DIM; i++)
            score += (double)from_bf16(p->q[row * DIM + i]) * from_bf16(p->k[key * DIM + i]);
        double weight = exp2(score * p->scale_log2);
        total += weight;
        for (int i = 0; i < DIM; i++)
            expected[i] += weight * from_bf16(p->v[key * DIM + i]);
    }
    bool matches = fabs(p->lse[row] - log2(total)) < 1e-4;
    for (int i = 0; i < DIM; i++)
        matches &= fabs(from_bf16(p->out[row * DIM + i]) - expected[i] / total) < 0.012;
    return matches;
}

static bool passes(bool gather, const char *removed) {
    open_simulator("sm_90");
    parameters p = {.out = device_memory(TOKENS * HEADS * DIM * 2),
                    .lse = device_memory(TOKENS * HEADS * 4),
                    .counter = device_memory(4),
                    .tokens = TOKENS,
                    .heads = HEADS,
                    .kv_heads = 1,
                    .items = (TOKENS + ITEM_TOKENS - 1) / ITEM_TOKENS,
                    .scale_log2 = (float)(M_LOG2E / sqrt(DIM))};
    p.q = random_tensor(&p.q_map, HEADS, ITEM_TOKENS);
    p.k = random_tensor(p.k_map, 1, TILE_N);
    p.v = random_tensor(p.v_map, 1, TILE_N);
    *p.counter = 0;
    OK(cuLaunchKernel(build(gather, removed), 2, 1, 1, 128 * (GROUPS + 1), 1, 1, SHARED_BYTES, NULL, (void *[]){&p},
                      NULL));
    bool right = cuCtxSynchronize() == CUDA_SUCCESS;
    for (int row = 0; right && row < TOKENS * HEADS; row++)
        right = row_matches(&p, row);
    return right;
}

Test(prototype, matches_float64_with_tma) {
    cr_assert(passes(false, NULL));
    lacuna_sim_counts counts;
    lacuna_sim_counters(&counts, 1);
    int tiles = 1 + 2 + 3 + 4 + 5 + 6;
    cr_assert_eq(counts.multiply_adds, tiles * 2ull * 64 * GROUPS * TILE_N * DIM);
    cr_assert_eq(counts.global_bytes_written, TOKENS * HEADS * (DIM * 2 + 4) + 6 * 4);
}

Test(prototype, matches_float64_with_gathering) { cr_assert(passes(true, NULL)); }

Test(prototype, fails_without_waiting_for_scores, .init = capture_stderr) {
    cr_assert_not(passes(false, "mma_wait<1>();"));
    expect_on_stderr("accumulator of a wgmma that is still in flight");
    expect_on_stderr("prefill.cu:");
}

Test(prototype, fails_without_waiting_for_values_to_arrive, .init = capture_stderr) {
    cr_assert_not(passes(false, "barrier_wait(AT(v_full[v.slot]), v.parity);"));
}

Test(prototype, fails_without_waiting_for_a_free_buffer, .init = capture_stderr) {
    cr_assert_not(passes(true, "barrier_wait(AT(v_free[v.slot]), v.parity ^ 1);"));
}
