/* Head sizes, head ratios and dtypes. */
#include "tests/kernels/harness.h"

static void check_shape(int template_id, lacuna_problem problem) {
    kernel_case c;
    problem.kv_heads = problem.kv_heads ? problem.kv_heads : 1;
    problem.q_len = problem.q_len ? problem.q_len : 150, problem.k_len = 333;
    open_case(&c, template_id, "sliding_window", "window=200", problem);
    check(&c);
    close_case(&c);
}

/* The templates take the sizes in turn, and both have each width of swizzle. */
TemplateTest(shapes, head_sizes) {
    for (int dim = 32; dim <= 256; dim += 16) {
        if (dim / 16 % 3 != template_id)
            check_shape(template_id, (lacuna_problem){.dtype = dim / 32 % 2, .heads = 2, .dim = dim});
    }
    check_shape(template_id, (lacuna_problem){.heads = 1, .dim = 192, .value_dim = 128});
    check_shape(template_id, (lacuna_problem){.heads = 1, .dim = 80, .value_dim = 64});
}

TemplateTest(shapes, odd_head_ratios) {
    check_shape(template_id, (lacuna_problem){.heads = 7, .dtype = LACUNA_FP16, .dim = 128});
    check_shape(template_id, (lacuna_problem){.heads = 10, .kv_heads = 2});
}

Test(shapes, decoding_at_any_ratio) {
    const int ratios[] = {1, 6, 7, 11, 48};
    for (int i = 0; i < 5; i++)
        check_shape(LC_PORTABLE, (lacuna_problem){.heads = ratios[i], .batch = 2, .q_len = 1});
}

TemplateTest(shapes, float32_results) {
    check_shape(template_id, (lacuna_problem){.heads = 3, .options = LACUNA_FLOAT32_OUT});
}

Test(shapes, unsupported_head_sizes_are_refused) {
    lacuna_pattern *pattern = lc_test_pattern("causal", NULL);
    const int sizes[][2] = {{72, 72}, {16, 16}, {272, 272}, {64, 128}};
    for (int i = 0; i < 4; i++) {
        char *source;
        lacuna_problem problem = {.heads = 1, .dim = sizes[i][0], .value_dim = sizes[i][1]};
        LC_ASSERT_FAILS(lacuna_emit(pattern, &problem, 90, NULL, &source, &err), LACUNA_INVALID, "dim");
    }
    lacuna_pattern_free(pattern);
}
