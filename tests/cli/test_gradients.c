/* lacuna run with grad_out. With q, k and the sinks zero, query i gives each of its keys a weight of 1 / (i + 2). */
#include <math.h>

#include "tests/cli/harness.h"

COMMAND_SUITE(gradients);

enum { TOKENS = 4, HEADS = 2, DIM = 64, ROWS = TOKENS * HEADS };

#define RUN "lacuna run gpt_oss --dtype bf16 --float32-out --input in.safetensors --output out.safetensors"

static void write_input(int grad_out_heads, int grad_lse_heads) {
    static const float zeros[ROWS * DIM];
    float ones[ROWS * DIM];
    for (int i = 0; i < ROWS * DIM; i++)
        ones[i] = 1;
    const lc_array arrays[] = {{"q", LC_ELEMENT_F32, 4, {1, TOKENS, HEADS, DIM}, zeros},
                               {"k", LC_ELEMENT_F32, 4, {1, TOKENS, 1, DIM}, zeros},
                               {"v", LC_ELEMENT_F32, 4, {1, TOKENS, 1, DIM}, zeros},
                               {"sinks", LC_ELEMENT_F32, 1, {HEADS}, zeros},
                               {"grad_out", LC_ELEMENT_F32, 4, {1, TOKENS, grad_out_heads, DIM}, ones},
                               {"grad_lse", LC_ELEMENT_F32, 3, {1, TOKENS, grad_lse_heads}, ones}};
    write_tensors("in.safetensors", arrays, sizeof arrays / sizeof *arrays);
}

static void expect_gradients(void) {
    lc_tensor_file *file = read_tensors("out.safetensors");
    cr_assert_str_eq(lc_label_array(lc_tensor_file_find(file, "grad_q")).text, "F32 [1, 4, 2, 64]");
    cr_assert_str_eq(lc_label_array(lc_tensor_file_find(file, "grad_k")).text, "F32 [1, 4, 1, 64]");
    const float *grad_v = lc_tensor_file_find(file, "grad_v")->data,
                *grad_sinks = lc_tensor_file_find(file, "grad_sinks")->data;
    double weights = 0;
    for (int key = TOKENS - 1; key >= 0; key--) {
        weights += 1.0 / (key + 2);
        cr_expect(fabs(grad_v[key * DIM + 5] - HEADS * weights) < 0.01, "key %d has %g", key, grad_v[key * DIM + 5]);
    }
    cr_expect(fabs(grad_sinks[1] - weights) < 1e-4, "the sink has %g", grad_sinks[1]);
    lc_tensor_file_free(file);
}

Test(gradients, come_from_the_kernels_or_the_reference) {
    write_input(HEADS, HEADS);
    succeeds(RUN " --reference");
    expect_gradients();
    const cJSON *json = succeeds_with_json(
        RUN " --check --json --variant 'q=plain: template=2 rows=16 keys=32 warps=2 stages=2 pack=2 near_heads=1'");
    cr_expect_lt(number_at(json, "backward.relative_error"), 0.01);
    expect_gradients();
}

Test(gradients, need_the_right_shapes) {
    write_input(1, HEADS);
    fails(RUN, "'grad_out' is F32 [1, 4, 1, 64]");
    write_input(HEADS, 1);
    fails(RUN, "'grad_lse' is F32 [1, 4, 1]");
}
