/* Each template against the float64 recurrence. The sizes are the least that reach each path, as a compile is slow. */
#include <math.h>

#include "common/error.h"
#include "common/half.h"
#include "gen/reference/layer.h"
#include "tests/support/support.h"

typedef struct {
    const char *script, *parameters, *variant;
    lacuna_dtype dtype;
    int dim, value_dim, heads, kv_heads;
    uint32_t options;
} layer_case;

/* The cases that split make four pieces, so the first sequence is cut once, the fifth twice, and the others not at all.
 * Rows at both ends belong to no sequence. */
static const int32_t offsets[] = {3, 203, 203, 204, 237, 570, 586};
static const int32_t few_offsets[] = {1, 2, 2, 7};
enum { SEQUENCES = LC_COUNT(offsets) - 1, PACKED_ROWS = 590 };

static void assert_padding_is_zero(const lc_workload *w, int entry, int row) {
    int bytes = w->problem.options & LACUNA_FLOAT32_OUT ? 4 : 2;
    for (int i = 0; i < w->call.heads * w->problem.value_dim; i++)
        cr_assert(lc_load_element(w->problem.dtype, bytes, lc_tensor_row(&w->call.out, bytes, entry, row, 0), i) == 0);
}

/* No decay, and decays that overflow any product of their inverses, side by side. */
static void make_gates_extreme(const lc_workload *w) {
    static const double extremes[] = {-INFINITY, -30000, -200, 0, -1e-7};
    int64_t count = w->call.gate.batch_stride * (w->call.queries.offsets ? 1 : w->call.batch);
    bool is_raw = strcmp(w->pattern->name, "gla") != 0; /* the others pass the gate through exp or softplus */
    for (int64_t i = 0; i < count; i++) {
        uint64_t draw = lc_draw(9, i);
        if (draw % 16)
            continue;
        double gate = extremes[draw / 16 % LC_COUNT(extremes)];
        gate = is_raw && draw / 256 % 2 ? fmin(-gate, 100) : gate;
        if (w->problem.options & LACUNA_FLOAT32_GATE)
            ((float *)w->call.gate.data)[i] = (float)gate;
        else
            ((uint16_t *)w->call.gate.data)[i] = lc_half_from_double(w->problem.dtype, gate);
    }
}

/* Updating the state in place must give the bits that writing another did. */
static void run_in_place(const lacuna_plan *plan, lc_workload *w) {
    const void *expected = w->call.state_out.data;
    w->call.state_out = w->call.state_in;
    LC_ASSERT_OK(lacuna_run_from_host(plan, &w->call, &err));
    cr_assert(memcmp(expected, w->call.state_in.data, w->call.state_in.batch_stride * w->call.batch * sizeof(float)) ==
              0);
}

static void check(layer_case c) {
    lacuna_pattern *pattern = lc_test_pattern(c.script, c.parameters);
    bool steps = strncmp(c.variant, "step", 4) == 0;
    lacuna_problem problem = {
        LACUNA_LINEAR, .dtype = c.dtype,        c.heads, c.kv_heads, c.dim, c.value_dim, .options = c.options,
        .batch = 2,    .q_len = steps ? 3 : 270};
    lacuna_plan *plan = lc_test_plan(pattern, &problem, c.variant);
    lc_workload w;
    LC_ASSERT_OK(lc_workload_make(pattern, &problem, 1, &w, &err));
    w.call.queries.lengths = (int32_t[]){problem.q_len, problem.q_len / 2};
    w.call.state_in = (lacuna_tensor){0};
    make_gates_extreme(&w);
    lc_test_run(plan, &w);
    assert_padding_is_zero(&w, 1, problem.q_len - 1);

    w.call.batch = steps ? 3 : SEQUENCES;
    w.call.queries = steps ? (lacuna_tokens){9, few_offsets} : (lacuna_tokens){PACKED_ROWS, offsets};
    LC_ASSERT_OK(lc_workload_fill_tensors(&w, &err));
    lc_test_run(plan, &w);
    assert_padding_is_zero(&w, 0, 0);
    assert_padding_is_zero(&w, 0, w.call.queries.capacity - 1);
    run_in_place(plan, &w);

    w.call.queries = (lacuna_tokens){0};
    LC_ASSERT_OK(lc_workload_fill_tensors(&w, &err));
    lc_test_run(plan, &w);
    lc_workload_free(&w);
    lacuna_plan_close(plan);
    lacuna_pattern_free(pattern);
}

#define CASE(suite, name, ...)                                                                                         \
    Test(suite, name) { check((layer_case){__VA_ARGS__}); }

/* A write, features and a normaliser beside a decay for each key channel, from a gate for each step and a table. */
static const char everything[] =
    "local rate, damping = input.floats('rate'), { 0.5, 1 }\n"
    "return { recurrence = {\n"
    "  decay = function(at) return -math.abs(rate[at.key]) / (1 + math.exp(-at.gate)) / 9 end,\n"
    "  write = function(at) return damping[at.head % 2 + 1] + 1 / (1 + math.exp(at.gate)) end,\n"
    "  feature = function(x) return math.max(x, 0) + 0.125 end,\n"
    "  output = function(y, at) return y * math.tanh(at.out_gate) end,\n"
    "  normalise = 0.01, scale = 0.25 } }";

// clang-format off
CASE(chunks, linear, "linear", NULL, "chunks: chunk=32 slice=16 warp_slice=16 stages=2 split=8", LACUNA_FP16, 32, 32, 2, 1)
CASE(chunks, retnet, "retnet", NULL, "chunks: chunk=64 slice=64 warp_slice=32 stages=3 split=2", LACUNA_BF16, 64, 64, 2, 2)
CASE(chunks, mamba2, "mamba2", NULL, "chunks: chunk=64 slice=32 warp_slice=16 stages=2 split=4", LACUNA_BF16, 48, 32, 4, 2, LACUNA_FLOAT32_OUT)
CASE(chunks, gla, "gla", NULL, "chunks: chunk=32 slice=32 warp_slice=16 stages=2 split=2", LACUNA_BF16, 32, 32, 2, 2, LACUNA_FLOAT32_GATE)
CASE(chunks, rwkv6, "rwkv6", NULL, "chunks: chunk=16 slice=32 warp_slice=32 stages=3 split=2", LACUNA_FP16, 64, 32, 2, 1)
CASE(chunks, performer, "performer", "features=64", "chunks: chunk=16 slice=32 warp_slice=32 stages=2 split=2", LACUNA_FP16, 32, 32, 2, 1)
CASE(chunks, everything, everything, NULL, "chunks: chunk=16 slice=16 warp_slice=16 stages=2", LACUNA_BF16, 16, 16, 2, 2)
CASE(scan, mamba1, "mamba1", NULL, "scan: chunk=16 slice=32 stages=2 split=4", LACUNA_BF16, 16, 64, 2, 1)

CASE(step, linear, "linear", NULL, "step: slice=32 warp_slice=8", LACUNA_BF16, 64, 32, 2, 1)
CASE(step, mamba2, "mamba2", NULL, "step: slice=16 warp_slice=4", LACUNA_FP16, 128, 32, 4, 2, LACUNA_FLOAT32_GATE)
CASE(step, rwkv6, "rwkv6", NULL, "step: slice=32 warp_slice=16", LACUNA_BF16, 48, 32, 2, 2)
CASE(step, performer, "performer", "features=128", "step: slice=16 warp_slice=4", LACUNA_BF16, 32, 32, 2, 1)
CASE(step, mamba1, "mamba1", NULL, "step: slice=64 warp_slice=32", LACUNA_FP16, 16, 64, 2, 1, LACUNA_FLOAT32_OUT)
// clang-format on

/* Tiles of the product are ragged in every direction, and an empty sequence mixes nothing. */
Test(compress, huge_weights_are_never_made) {
    lacuna_pattern *pattern = lc_test_pattern("linformer", "keys=65536");
    const lacuna_problem problem = {LACUNA_LINEAR, .heads = 1,     .kv_heads = 1, .dim = 64,
                                    .batch = 1,    .q_len = 65536, .k_len = 65536};
    char *report;
    LC_ASSERT_OK(lacuna_explain(pattern, &problem, 90, NULL, &report, &err));
    lacuna_free(report);
    lacuna_input inputs[LACUNA_MAX_INPUTS];
    LC_ASSERT_FAILS(lc_sample_inputs(pattern, &problem, inputs, &err), LACUNA_INVALID, "use a smaller problem");
    lacuna_pattern_free(pattern);
}

Test(compress, linformer) {
    lacuna_pattern *pattern = lc_test_pattern("linformer", "keys=70");
    lacuna_problem problem = {LACUNA_LINEAR,   .heads = 6, .kv_heads = 3, .dim = 48,
                              .value_dim = 32, .batch = 3, .q_len = 150};
    lacuna_plan *plan = lc_test_plan(pattern, &problem, NULL);
    lc_workload w;
    LC_ASSERT_OK(lc_workload_make(pattern, &problem, 1, &w, &err));
    lc_test_run(plan, &w);
    w.call.queries = w.call.keys = (lacuna_tokens){200, (int32_t[]){0, 129, 129, 196}};
    LC_ASSERT_OK(lc_workload_fill_tensors(&w, &err));
    lc_test_run(plan, &w);
    lc_workload_free(&w);
    lacuna_plan_close(plan);
    lacuna_pattern_free(pattern);
}

Test(measure, runs_the_plan_in_the_worker, .init = lc_test_enter_scratch, .fini = lc_test_leave_scratch) {
    lacuna_pattern *pattern = lc_test_pattern("retnet", NULL);
    lacuna_compiler *compiler;
    lacuna_device_info gpu;
    double time_us = -1;
    LC_ASSERT_OK(lacuna_device_describe(0, &gpu, &err));
    LC_ASSERT_OK(lacuna_compiler_open(&(lacuna_compiler_options){.db_path = "measure.db"}, &compiler, &err));
    LC_ASSERT_OK(
        lacuna_measure(compiler, pattern, &(lacuna_problem){LACUNA_LINEAR, .heads = 1, .dim = 16}, 0, &time_us, &err));
    cr_assert(gpu.simulated ? time_us == 0 : time_us > 0);
    lacuna_compiler_close(compiler);
    lacuna_pattern_free(pattern);
}
