/* lacuna run. With q and k zero and v[j] = j, a row's output is the mean of its keys, and its lse the log of their
 * count. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/half.h"
#include "tests/cli/harness.h"

COMMAND_SUITE(run);

enum { BATCH = 2, TOKENS = 8, HEADS = 2, DIM = 64 };

#define FILES " --input in.safetensors --output out.safetensors"
#define WRITE_INPUT(...) write_input(LC_ELEMENT_BF16, (lc_array[]){__VA_ARGS__, {0}})

/* A tensor in `others`, which ends with a zeroed one, is added, or replaces the one of its name. */
static void write_input(lc_element_type type, const lc_array *others) {
    static const float zeros[BATCH * TOKENS * HEADS * DIM];
    uint16_t halves[BATCH * TOKENS * DIM];
    float floats[BATCH * TOKENS * DIM];
    for (int i = 0; i < BATCH * TOKENS * DIM; i++) {
        const int token = i / DIM % TOKENS;
        halves[i] = lc_half_from_double(type == LC_ELEMENT_F16 ? LACUNA_FP16 : LACUNA_BF16, floats[i] = token);
    }
    lc_array arrays[8] = {{"q", type, 4, {BATCH, TOKENS, HEADS, DIM}, zeros},
                          {"k", type, 4, {BATCH, TOKENS, 1, DIM}, zeros},
                          {"v", type, 4, {BATCH, TOKENS, 1, DIM}, type == LC_ELEMENT_F32 ? (void *)floats : halves}};
    int count = 3;
    for (; others && others->name; others++) {
        int i = 0;
        while (i < count && strcmp(arrays[i].name, others->name) != 0)
            i++;
        arrays[i] = *others;
        count += i == count;
    }
    write_tensors("in.safetensors", arrays, count);
}

static void expect_row(int batch, int token, int head, double mean, double keys) {
    lc_tensor_file *file = read_tensors("out.safetensors");
    const lc_array *out = lc_tensor_file_find(file, "out"), *lse = lc_tensor_file_find(file, "lse");
    cr_assert(out && lse);
    cr_assert_str_eq(lc_label_array(lse).text, "F32 [2, 8, 2]");
    cr_assert(strstr(lc_label_array(out).text, "F16 [2, 8, 2, 64]"));
    const int row = (batch * TOKENS + token) * HEADS + head;
    const float found = lc_half_to_float(out->type == LC_ELEMENT_F16 ? LACUNA_FP16 : LACUNA_BF16,
                                         ((const uint16_t *)out->data)[row * DIM + 5]);
    const float found_keys = expf(((const float *)lse->data)[row]);
    cr_expect(fabs(found - mean) < 0.02 && fabs(found_keys - keys) < 0.01,
              "row %d of sequence %d, head %d, has %g from %g keys", token, batch, head, found, found_keys);
    lc_tensor_file_free(file);
}

Test(run, compiles_on_a_miss_then_reloads_and_honours_lengths) {
    WRITE_INPUT({"lengths", LC_ELEMENT_I64, 1, {BATCH}, (int64_t[]){8, 5}});
    for (int again = 0; again < 2; again++) {
        const cJSON *json = succeeds_with_json("lacuna run sliding_window --set window=3 --check --json" FILES);
        cr_expect_eq(cJSON_IsTrue(json_at(json, "compiled")), !again);
        expect_row(0, 7, 1, 6, 3);
        expect_row(1, 1, 0, 0.5, 2);
        expect_row(1, 6, 0, 0, 0);
    }
    succeeds("test -s lacuna/kernels.db");
}

Test(run, the_reference_needs_no_gpu_and_the_kernels_say_that_they_do) {
    write_input(LC_ELEMENT_F16, (lc_array[]){{"q_lengths", LC_ELEMENT_I32, 1, {BATCH}, (int32_t[]){2, 8}}, {0}});
#define NO_GPU "LD_LIBRARY_PATH= CUDA_VISIBLE_DEVICES= \"$LACUNA\" "
    succeeds(NO_GPU "run causal --reference" FILES);
    expect_row(0, 0, 0, 3, 7);
    expect_row(1, 0, 0, 0, 1);
    fails(NO_GPU "run causal" FILES, "--reference");
    fails(NO_GPU "tune causal", "lacuna build");
}

Test(run, scale_multiplies_the_scores) {
    uint16_t ones[BATCH * TOKENS * HEADS * DIM];
    for (int i = 0; i < BATCH * TOKENS * HEADS * DIM; i++)
        ones[i] = lc_half_from_double(LACUNA_BF16, 1);
    WRITE_INPUT({"q", LC_ELEMENT_BF16, 4, {BATCH, TOKENS, HEADS, DIM}, ones},
                {"k", LC_ELEMENT_BF16, 4, {BATCH, TOKENS, 1, DIM}, ones});
    succeeds("lacuna run causal --reference --scale 0.015625" FILES);
    expect_row(0, 0, 0, 0, M_E);
}

Test(run, inputs_come_in_their_natural_shapes_and_types) {
    WRITE_INPUT({"prefix", LC_ELEMENT_I32, 1, {BATCH}, (int32_t[]){3, 5}},
                {"global", LC_ELEMENT_I32, 1, {TOKENS}, (int32_t[]){0, 0, 0, 0, 0, 0, 0, 256}},
                {"documents", LC_ELEMENT_I64, 2, {BATCH, 3}, (int64_t[]){0, 2, 8, 0, 6, 8}},
                {"sinks", LC_ELEMENT_BF16, 1, {HEADS}, (uint16_t[]){0, lc_half_from_double(LACUNA_BF16, 1)}});
    succeeds("lacuna run prefix_lm --reference" FILES);
    expect_row(0, 0, 0, 1, 3);
    expect_row(1, 0, 0, 2, 5);
    succeeds("lacuna run longformer --set window=0 --reference" FILES);
    expect_row(1, 1, 0, 4, 2);
    succeeds("lacuna run documents --reference" FILES);
    expect_row(0, 7, 0, 4.5, 6);
    expect_row(1, 7, 0, 6.5, 2);
    succeeds("lacuna run gpt_oss --set window=1 --reference" FILES);
    expect_row(0, 4, 0, 2, 2);
    expect_row(0, 4, 1, 4 / (1 + M_E), 1 + M_E);

    WRITE_INPUT({"blocks", LC_ELEMENT_I8, 3, {HEADS, TOKENS, 1}, (int8_t[HEADS * TOKENS]){[7] = -1, [15] = 1}},
                {"tree", LC_ELEMENT_BOOL, 2, {TOKENS, 2}, (uint8_t[TOKENS * 2]){[15] = 1}});
    succeeds("lacuna run moba --set block=2 --reference" FILES);
    expect_row(1, 7, 0, 6.5, 2);
    expect_row(1, 7, 1, 4.5, 4);
    succeeds("lacuna run tree --reference" FILES);
    expect_row(1, 7, 0, 22.0 / 7, 7);
}

Test(run, float32_is_rounded_only_on_request) {
    write_input(LC_ELEMENT_F32, NULL);
    fails("lacuna run causal --reference" FILES, "--dtype bf16");
    succeeds("lacuna run causal --reference --dtype fp16" FILES);
    expect_row(0, 3, 0, 1.5, 4);
}

Test(run, a_bad_input_is_named_and_loses_nothing) {
    static const int64_t numbers[BATCH * TOKENS * DIM] = {5, 3, INT64_C(1) << 40};
    const struct {
        lc_array array;
        const char *pattern, *phrase;
    } cases[] = {
        {{"q", LC_ELEMENT_BF16, 3, {TOKENS, HEADS, DIM}, numbers}, "causal", "[batch, token, head, dim]"},
        {{"k", LC_ELEMENT_BF16, 4, {BATCH, 1, TOKENS, DIM}, numbers}, "causal", "no multiple"},
        {{"v", LC_ELEMENT_BF16, 4, {BATCH, 7, 1, DIM}, numbers}, "causal", "BF16 [2, 8, 1, 64]"},
        {{"v", LC_ELEMENT_F16, 4, {BATCH, TOKENS, 1, DIM}, numbers}, "causal", "all BF16 or all F16"},
        {{"lengths", LC_ELEMENT_I64, 1, {BATCH}, (int64_t[]){1, 9}}, "causal", "holds 9"},
        {{"other", LC_ELEMENT_I64, 1, {1}, numbers}, "causal --heads 4", "--heads is 4"},
        {{"other", LC_ELEMENT_I64, 1, {1}, numbers}, "prefix_lm", "input 'prefix'"},
        {{"prefix", LC_ELEMENT_I64, 1, {3}, numbers}, "prefix_lm", "a batch of 2"},
        {{"prefix", LC_ELEMENT_F32, 1, {1}, numbers}, "prefix_lm", "integers"},
        {{"prefix", LC_ELEMENT_I64, 1, {1}, numbers + 2}, "prefix_lm", "does not fit"},
        {{"documents", LC_ELEMENT_I64, 1, {2}, numbers}, "documents", "out of order"},
        {{"sinks", LC_ELEMENT_F32, 1, {1}, numbers}, "gpt_oss", "2 heads"},
        {{"tokens", LC_ELEMENT_I32, 2, {4, 2}, numbers}, "selected_tokens", "8 query blocks"},
    };
    write_text("out.safetensors", "old");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        WRITE_INPUT(cases[i].array);
        char line[128];
        snprintf(line, sizeof line, "lacuna run %s --reference" FILES, cases[i].pattern);
        fails(line, cases[i].phrase);
    }
    fails("lacuna run causal --input in.safetensors --output ./in.safetensors", "would replace");
    fails("truncate -s -1 in.safetensors && lacuna run causal" FILES, "truncated");
    cr_expect_str_eq(succeeds("cat out.safetensors*"), "old");
}
