/* Inputs: what a script reads from them, their samples, and misuse. */
#include <stdlib.h>

#include "templates/base/random.h"
#include "tests/lua/scripts.h"

static void expect_counts(const char *text, lc_place place, lacuna_input data, const char *digits) {
    lc_pattern *pattern = lc_test_pattern(text, NULL);
    place.inputs = (lacuna_input[LACUNA_MAX_INPUTS]){data};
    int64_t *counts = lc_test_counts(pattern, place);
    char got[64] = "";
    for (int i = 0; i < place.q_len * place.k_len; i++)
        got[i] = (char)('0' + counts[i]);
    cr_expect_str_eq(got, digits, "%s gave %s", text, got);
    free(counts);
    lc_pattern_free(pattern);
}

Test(inputs, are_read_for_the_sequence_and_are_empty_outside) {
    lc_place place = {.batch = 1, .head = 3, .kv_head = 1, .heads = 4, .q_len = 1, .k_len = 6};
    const int32_t numbers[] = {9, 9, 9, 9, 1, 3, 3, 5};
    const uint8_t bytes[] = {1, 1, 1, 1, 0, 2, 0, 1};
    lacuna_input row = {numbers, .batch_stride = 4, .columns = 4};
    expect_counts(MASK("local x = input.scalar('x')", "return k <= x.value"), place, row, "110000");
    expect_counts(MASK("local x = input.integers('x')", "return x[k - 1]"), place, row, "013350");
    expect_counts(MASK("local x = input.segments('x')", "return x[k] + 1"), place, row, "011334");
    expect_counts(MASK("local x = input.segments('x')", "return x.start[k]"), place, row, "011335");
    expect_counts(MASK("local x = input.segments('x')", "return math.min(x.stop[k], #x + 6)"), place, row, "133559");
    expect_counts(MASK("local x = input.flags('x')", "return x[k]"), place, (lacuna_input){bytes, 4, .columns = 4},
                  "010100");
    expect_counts(MASK("local x = input.mask('x')", "return x:at(k // 2, k % 2)"), place,
                  (lacuna_input){bytes, 4, 0, 2, 2, 2}, "010100");
    expect_counts(MASK("local x = input.floats('x')", "return k < x[head]"), place,
                  (lacuna_input){(float[]){0, 0, 0, 2.5F}, .columns = 4}, "111000");
}

Test(inputs, lists_count_rows_from_the_first_query) {
    const int32_t entries[] = {0, 0, 0, 0, /* head 1 */ 2, -1, 1, 1, /* head 2 */ 0, 7, -1, -5};
    lacuna_input list = {entries, 0, 4, 2, 2, 2};
    lc_place place = {.head = 2, .kv_head = 1, .heads = 4, .q_len = 5, .k_len = 6};
#define LIST(per)                                                                                                      \
    MASK("local x = input.blocks('x', { query_block = 2, key_block = 2, entries = 2" per " })", "return x:has(q, k)")
    expect_counts(LIST(""), place, list,
                  "110000"
                  "110000"
                  "110000"
                  "110000"
                  "000000");
    expect_counts(LIST(", per = 'kv_head'"), place, list,
                  "000011"
                  "000011"
                  "001100"
                  "001100"
                  "000000");
    expect_counts(LIST(", per = 'head'"), place, list,
                  "110000"
                  "110000"
                  "000000"
                  "000000"
                  "000000");
}

static const lacuna_problem sizes = {.batch = 2, .heads = 4, .kv_heads = 2, .q_len = 100, .k_len = 20000};

static void sample(const char *text, lacuna_input inputs[LACUNA_MAX_INPUTS]) {
    lc_pattern *pattern = lc_test_pattern(text, NULL);
    LC_ASSERT_OK(lc_sample_inputs(pattern, &sizes, inputs, &err));
    lc_pattern_free(pattern);
}

Test(inputs, a_script_gives_its_own_samples) {
    lacuna_input in[LACUNA_MAX_INPUTS];
    sample(
        MASK("input.scalar('a', function(info) return info.k_len + info.batch end) input.flags('b', { 0, 300, 1 << 20 "
             "}) "
             "input.integers('c', { sample = function(t) return t // 2 end }) input.segments('d', { 0, 5, 9 }) "
             "input.tokens('e', { entries = 3, per = 'head', sample = function(row, head) return { row, head } end }) "
             "input.mask('f', { { 1, 0 }, { false, true } }) input.floats('g', { 0.5, 1.5 })",
             "return true"),
        in);
    cr_expect_arr_eq(in[0].data, ((int32_t[]){20000, 20001}), 8);
    const uint8_t *flags = in[1].data;
    cr_expect(flags[0] && !flags[1] && flags[in[1].batch_stride + 300]);
    cr_expect_arr_eq(in[2].data, ((int32_t[]){0, 0, 1, 1, 2}), 20);
    cr_expect_arr_eq(in[3].data, ((int32_t[]){0, 5, 9, 0, 5, 9}), 24);
    cr_expect_arr_eq((const int32_t *)in[4].data + 3 * in[4].head_stride + 7 * in[4].row_stride,
                     ((int32_t[]){7, 3, -1}), 12);
    cr_expect_arr_eq(in[5].data, ((uint8_t[]){1, 0, 0, 1}), 4);
    cr_expect_arr_eq(in[6].data, ((float[]){0.5F, 1.5F, 0, 0}), 16);
    lc_sample_inputs_free(in);
}

Test(inputs, default_samples_are_plausible) {
    lacuna_input in[LACUNA_MAX_INPUTS];
    sample(
        MASK("input.segments('a') input.flags('b') input.blocks('c', { entries = 8, per = 'kv_head' })", "return true"),
        in);
    const int32_t *offsets = in[0].data;
    cr_expect(offsets[0] == 0 && offsets[in[0].columns - 1] == sizes.k_len);
    for (int i = 1; offsets[i] < sizes.k_len; i++)
        cr_expect(offsets[i] - offsets[i - 1] >= 64 && offsets[i] - offsets[i - 1] <= 4096);
    int flagged = 0;
    for (int token = 0; token < sizes.k_len; token++)
        flagged += ((const uint8_t *)in[1].data)[token];
    cr_expect_eq(flagged, 79);
    cr_assert(in[2].rows == sizes.q_len && in[2].columns == 8 && in[2].batch_stride == 2 * in[2].head_stride);
    const int32_t *entries = in[2].data, own = (sizes.k_len - sizes.q_len) / 64;
    cr_expect_eq(entries[0], own);
    for (int i = 1; i < 8; i++)
        cr_expect(entries[i] >= 0 && entries[i] < own && entries[i] != entries[i - 1]);
    lc_sample_inputs_free(in);
}

Test(inputs, misuse_is_refused) {
    expect_refusal(MASK("local x = input.scalar('x').value", "return true"), NULL,
                   "test.lua:1: the input 'x' changes on each call");
    expect_refusal(MASK("local x = input.scalar('x')", "return k < x"), NULL, "x.value");
    expect_refusal(MASK("local x = input.scalar('x')", "return x[k]"), NULL,
                   "test.lua:2: the input 'x' is read as x.value");
    expect_refusal(MASK("local x = input.segments('x')", "return x.begin[k]"), NULL, "x.start[token]");
    expect_refusal(MASK("local x = input.tokens('x')", "return x.has(q, k)"), NULL, "x:has(q, k)");
    expect_refusal(MASK("local x, t = input.integers('x'), { 4 }", "return k < t[x[q] + 1]"), NULL,
                   "on the inputs' samples");
    expect_refusal("input.flag('x')", NULL, "did you mean 'flags'?");
    expect_refusal("input.flags('q')", NULL, "names a tensor of attention");
    expect_refusal("input.flags('x\\n')", NULL, "cannot name an input");
    expect_refusal("input.flags('x') input.integers('x')", NULL, "already declared");
    expect_refusal("input.blocks('x', { block = 3 })", NULL, "no option 'block'; it takes: query_block key_block");
    expect_refusal("input.blocks('x', { entries = 0 })", NULL, "'entries' must be a whole number from 1");
    expect_refusal("input.blocks('x', { per = 'row' })", NULL, "'per' must be");
    expect_refusal("for i = 1, 9 do input.flags('x' .. i) end", NULL, "at most 8 inputs");
    expect_refusal(MASK("input.segments('x', { 0, 9, 4 })", "return true"), NULL, "sorted offsets");
}

Test(draws, a_shuffle_takes_each_value_once) {
    for (int count = 1; count < 300; count++) {
        bool taken[300] = {0};
        for (int i = 0; i < count; i++) {
            long long value = lc_random_permute(i, count, count * 31);
            cr_assert(value >= 0 && value < count && !taken[value]);
            taken[value] = true;
        }
    }
    cr_expect(lc_random_permute(-1, 5, 1) == 0 && lc_random_permute(0, 0, 1) == 0 &&
              lc_random_permute(1, INT64_MAX, 1) == 0);
}

Test(draws, are_even_and_never_change) {
    enum { COUNT = 10, DRAWS = 20000 };
    int hashed[COUNT] = {0}, shuffled[COUNT] = {0};
    for (int i = 0; i < DRAWS; i++) {
        hashed[lc_random_hash(7, i) % COUNT]++;
        shuffled[lc_random_permute(3, COUNT, i)]++;
    }
    for (int i = 0; i < COUNT; i++)
        cr_expect(abs(hashed[i] - DRAWS / COUNT) < 200 && abs(shuffled[i] - DRAWS / COUNT) < 200);
    /* Stored kernels and trained models depend on these. */
    cr_expect_eq(lc_random_hash(0, 0), 1428106672);
    cr_expect_eq(lc_random_permute(1, 1024, 0), 727);
}
