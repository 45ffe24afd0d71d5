/* The reference, on cases that can be worked out by hand.
 *
 * Unless a test says otherwise, Q is 0 and each channel of V holds its slot's number. So a row gives the mean of the
 * slots that it sees, and its log-sum-exp is the logarithm of their count. */
#include <math.h>

#include "common/half.h"
#include "gen/reference/reference.h"
#include "templates/base/random.h"
#include "tests/support/support.h"

enum { DIM = 32, HEADS = 2, SLOTS = 64, ROW = HEADS * DIM, SLOTS_IN_ENTRY = 16 };

static uint16_t q[SLOTS][HEADS][DIM], k[SLOTS][HEADS][DIM], v[SLOTS][HEADS][DIM];
static float out[SLOTS][HEADS][DIM], lse[SLOTS][HEADS];
static lacuna_problem problem;
static lacuna_call call;

static void fill(uint16_t (*tensor)[HEADS][DIM], int first, int end, double value) {
    for (int i = first * ROW; i < end * ROW; i++)
        tensor[i / ROW][i / DIM % HEADS][i % DIM] = lc_half_from_double(problem.dtype, value);
}

static void prepare(int batch, int queries, int keys) {
    problem = (lacuna_problem){.dtype = LACUNA_BF16, .dim = DIM, .options = LACUNA_FLOAT32_OUT};
    call = (lacuna_call){batch, HEADS, HEADS, {queries}, {keys}};
    call.q = call.k = call.v = call.out = (lacuna_tensor){NULL, SLOTS_IN_ENTRY * ROW, ROW, DIM};
    call.q.data = q, call.k.data = k, call.v.data = v, call.out.data = out;
    call.lse = (lacuna_tensor){lse, SLOTS_IN_ENTRY * HEADS, HEADS, 1};
    fill(k, 0, SLOTS, 0);
    for (int slot = 0; slot < SLOTS; slot++)
        fill(v, slot, slot + 1, slot);
    memset(out, 0xff, sizeof out);
    memset(lse, 0xff, sizeof lse);
}

static void run(const char *source, const char *parameters) {
    lc_pattern *pattern = lc_test_pattern(source, parameters);
    LC_ASSERT_OK(lc_reference(pattern, &problem, &call, &err));
    LC_ASSERT_OK(lc_reference_check(pattern, &problem, &call, 0, NULL, NULL, &err));
    lc_pattern_free(pattern);
}

#define EXPECT_ROW(slot, head, mean, keys)                                                                             \
    cr_expect(fabs((double)out[slot][head][DIM - 1] - (mean)) < 1e-5 &&                                                \
                  fabs(exp((double)lse[slot][head]) - (keys)) < 1e-4,                                                  \
              "row %d gave %g of %g keys", slot, out[slot][head][DIM - 1], exp((double)lse[slot][head]))

Test(reference, aligns_queries_with_the_end_of_the_keys) {
    prepare(1, 2, 5);
    run("causal", NULL);
    EXPECT_ROW(0, 0, 1.5, 4);
    EXPECT_ROW(1, 1, 2.0, 5);
    prepare(1, 5, 2);
    run("causal", NULL);
    EXPECT_ROW(2, 0, 0, 0);
    EXPECT_ROW(4, 0, 0.5, 2);
}

Test(reference, tells_the_pattern_its_head_and_sequence) {
    prepare(2, 8, 8);
    call.kv_heads = 1;
    run("return function(q, k, head) return k <= head end", NULL);
    EXPECT_ROW(3, 0, 0, 1);
    EXPECT_ROW(16, 1, 16.5, 2);
    run("return function(q, k, head, info) return k == info.batch + info.kv_head and info.heads + q end", NULL);
    EXPECT_ROW(3, 1, 0, 5);
    EXPECT_ROW(19, 1, 17, 5);
    call.inputs[0] = (lacuna_input){(int32_t[]){1, 2, 3, 4}, 2, 1, 0, 8, 1};
    run("local x = input.tokens('x', { per = 'head' }) return function(q, k) return x:has(q, k) end", NULL);
    EXPECT_ROW(0, 1, 2, 1);
    EXPECT_ROW(16, 0, 19, 1);
}

Test(reference, scales_caps_and_survives_very_low_scores) {
    prepare(1, 1, 4);
    fill(q, 0, 1, 32);
    fill(k, 0, 4, -256);
    run("dense", NULL);
    cr_expect_float_eq(out[0][0][0], 1.5, 1e-6);
    cr_expect_float_eq(lse[0][0], -8192 * sqrt(DIM) + log(4), 1e-2);
    call.keys.capacity = 2;
    call.scale = 1.0F / 1024;
    fill(k, 0, 1, 150);
    fill(k, 1, 2, 200);
    run("softcap", NULL);
    cr_expect_float_eq(out[0][0][0], 0.553, 1e-3);
}

Test(reference, adds_a_sink_once) {
    prepare(1, 4, 3);
    fill(v, 0, 3, 1);
    call.inputs[0] = (lacuna_input){(float[]){0, logf(5)}, .columns = HEADS};
    run("gpt_oss", NULL);
    EXPECT_ROW(3, 0, 0.75, 4);
    EXPECT_ROW(3, 1, 0.375, 8);
    EXPECT_ROW(0, 1, 0, 5);
}

Test(reference, clears_padding_and_reads_no_hidden_key) {
    prepare(3, 9, 40);
    call.queries.offsets = (int32_t[]){1, 3, 3, 7};
    call.keys.offsets = (int32_t[]){0, 10, 20, 40};
    call.keys.lengths = (int32_t[]){10, 10, 6};
    fill(k, 0, 6, NAN);
    fill(v, 10, 20, NAN);
    fill(v, 26, 40, NAN);
    run("sliding_window", "window=3");
    EXPECT_ROW(0, 0, 0, 0);
    EXPECT_ROW(1, 0, 7, 3);
    EXPECT_ROW(6, 1, 24, 3);
    EXPECT_ROW(8, 1, 0, 0);

    prepare(2, 4, 4);
    call.queries.lengths = (int32_t[]){1, 4};
    run("causal", NULL);
    EXPECT_ROW(0, 0, 1.5, 4);
    EXPECT_ROW(3, 0, 0, 0);
    EXPECT_ROW(16, 0, 16, 1);
}

Test(reference, can_keep_empty_rows) {
    prepare(1, 5, 2);
    call.keep_empty_rows = 1;
    call.queries.lengths = (int32_t[]){4};
    run("causal", NULL);
    cr_expect(isnan(out[1][0][0]) && isnan(lse[1][0]) && isnan(out[4][0][0]));
    EXPECT_ROW(3, 0, 0.5, 2);
}

Test(reference, places_a_shard_in_its_sequence) {
    prepare(1, 4, 8);
    call.queries.total = 90, call.queries.first = 40;
    call.keys.total = 100, call.keys.first = 48;
    run("return function(q, k, head, info) return k <= q and info.k_len - info.q_len == 10 end", NULL);
    EXPECT_ROW(0, 0, 1, 3);
    EXPECT_ROW(3, 0, 2.5, 6);
}

Test(reference, follows_pages_in_both_forms) {
    prepare(2, 1, 32);
    problem.page_size = SLOTS_IN_ENTRY;
    call.pages = (lacuna_pages){(int32_t[]){3, 1, -1, 2}, .stride = 2, .count = 4};
    call.keys.lengths = (int32_t[]){17, 18};
    run("sliding_window", "window=3");
    EXPECT_ROW(0, 0, (62 + 63 + 16) / 3.0, 3);
    EXPECT_ROW(16, 0, (0 + 32 + 33) / 3.0, 3);
    call.keys.lengths = NULL;
    call.pages = (lacuna_pages){(int32_t[]){2, 3, 0}, (int32_t[]){0, 1, 3}, (int32_t[]){5, 1}, .count = 4};
    run("sliding_window", "window=3");
    EXPECT_ROW(0, 0, 35, 3);
    EXPECT_ROW(16, 0, (62 + 63 + 0) / 3.0, 3);
}

Test(reference, wraps_a_rolling_cache) {
    prepare(1, 1, 10);
    problem.options |= LACUNA_ROLLING_CACHE;
    call.rolling_keep = 2;
    call.keys.lengths = (int32_t[]){1003};
    run("streaming", "sinks=2 window=2");
    EXPECT_ROW(0, 0, (0 + 1 + 9 + 2) / 4.0, 4);
}

Test(reference, scales_an_fp8_cache) {
    prepare(1, 1, 2);
    uint8_t cache[2][ROW];
    memset(cache[0], 0, ROW);
    memset(cache[1], lc_e4m3_from_double(2), ROW);
    problem.options |= LACUNA_FP8_CACHE;
    call.k.data = call.v.data = cache;
    call.scale = 1, call.k_scale = logf(3) / (2 * DIM), call.v_scale = 10;
    fill(q, 0, 1, 1);
    run("dense", NULL);
    EXPECT_ROW(0, 1, 15, 4);
}

static void fill_randomly(uint16_t (*tensor)[HEADS][DIM], int seed) {
    for (int i = 0; i < SLOTS * ROW; i++)
        tensor[i / ROW][i / DIM % HEADS][i % DIM] =
            lc_half_from_double(problem.dtype, (double)lc_random_hash(seed, i) / 0x1p29 - 2);
}

Test(reference, the_check_passes_rounding_and_fails_faults) {
    static uint16_t halves[SLOTS][HEADS][DIM];
    lc_pattern *pattern = lc_test_pattern("sliding_window", "window=40"),
               *wider = lc_test_pattern("sliding_window", "window=41");
    for (lacuna_dtype dtype = LACUNA_BF16; dtype <= LACUNA_FP16; dtype++) {
        prepare(1, SLOTS, SLOTS);
        problem = (lacuna_problem){.dtype = dtype, .dim = DIM};
        call.out.data = halves;
        fill_randomly(q, 1), fill_randomly(k, 2), fill_randomly(v, 3);
        LC_ASSERT_OK(lc_reference(pattern, &problem, &call, &err));
        lc_reference_row rows[2];
        const lc_row_index chosen[] = {{0, 1, 50}, {0, 0, 7}};
        LC_ASSERT_OK(lc_reference_rows(pattern, &problem, &call, 2, chosen, rows, &err));
        cr_expect(rows[0].out[3] != rows[0].rounded_out[3] && lse[7][0] == (float)rows[1].lse);
        for (int c = 0; c < DIM; c++)
            halves[50][1][c] = lc_half_from_double(dtype, rows[0].rounded_out[c]);
        double error;
        LC_ASSERT_OK(lc_reference_check(pattern, &problem, &call, 0, NULL, &error, &err));
        cr_expect(error > 0 && error < lc_half_spacing(dtype, 1) / 2);

        lse[7][0] += 0.002F;
        LC_ASSERT_FAILS(lc_reference_check(pattern, &problem, &call, 2, chosen, NULL, &err), LACUNA_COMPILE,
                        "lse[0, 7, 0] is");
        call.lse.data = NULL;
        LC_ASSERT_FAILS(lc_reference_check(wider, &problem, &call, 0, NULL, NULL, &err), LACUNA_COMPILE, "out[0, ");
        halves[50][1][5] = lc_half_from_double(dtype, rows[0].out[5] + 4 * lc_half_spacing(dtype, 1));
        LC_ASSERT_FAILS(lc_reference_check(pattern, &problem, &call, 2, chosen, NULL, &err), LACUNA_COMPILE,
                        "out[0, 50, 1, 5] is");
        halves[50][1][5] = lc_half_from_double(dtype, NAN);
        LC_ASSERT_FAILS(lc_reference_check(pattern, &problem, &call, 2, chosen, NULL, &err), LACUNA_COMPILE, "is nan");
        LC_ASSERT_OK(lc_reference_check(pattern, &problem, &call, 1, chosen + 1, NULL, &err));
    }
    lc_pattern_free(pattern);
    lc_pattern_free(wider);
}

Test(reference, reports_what_it_cannot_answer) {
    prepare(1, 4, 4);
    lc_pattern *pattern =
        lc_test_pattern("local t = { 1 } return function(q, k, head) return k < t[head + 1] end", NULL);
    LC_ASSERT_FAILS(lc_reference(pattern, &problem, &call, &err), LACUNA_PATTERN, "attempt to compare");
    LC_ASSERT_FAILS(lc_reference_check(pattern, &problem, &call, 1, &(lc_row_index){1}, NULL, &err), LACUNA_INVALID,
                    "no row");
    lc_pattern_free(pattern);
}
