/* The paths that knobs and head sizes select, each on a variant that is spelt out. */
#include <criterion/criterion.h>
#include <criterion/parameterized.h>

#include "tests/backward/cases.h"

#define HOPPER "template=1 stages=2 near_heads=1 loader_registers=56 "
#define PORTABLE "template=2 stages=2 near_heads=1 "

typedef struct {
    int dim, value_dim;
    uint32_t options;
    lacuna_dtype dtype;
    char variant[384];
} knob_case;

ParameterizedTestParameters(knobs, match_the_reference) {
    static knob_case cases[] = {
        {128, 128, 0, LACUNA_BF16, "k=plain: " HOPPER "rows=128 keys=64 pack=1 q_stages=1 tma=1 head_loop=1"},
        {256, 256, 0, LACUNA_BF16, "k=plain: " HOPPER "rows=64 keys=64 pack=1 q_stages=1 tma=1 roles=1"},
        {96, 64, LACUNA_FLOAT32_OUT, LACUNA_FP16,
         "q=plain: " HOPPER "rows=128 keys=64 pack=3 q_stages=2 tma=1 split=4"},
        {80, 64, LACUNA_DROPOUT, LACUNA_FP16,
         "k=plain: " PORTABLE "rows=32 keys=64 pack=1 warps=4 head_loop=1 split=8"},
        {48, 32, LACUNA_FLOAT32_OUT, LACUNA_BF16,
         "q=plain,k=plain: " PORTABLE "rows=128 keys=32 pack=3 warps=4 | " PORTABLE
         "rows=16 keys=64 pack=1 warps=4 roles=1 split=8"},
    };
    return cr_make_param_array(knob_case, cases, sizeof cases / sizeof *cases);
}

ParameterizedTest(knob_case *knobs, knobs, match_the_reference) {
    require_template(strstr(knobs->variant, HOPPER) ? LC_HOPPER : LC_PORTABLE);
    kernel_case c;
    open_variant(&c, knobs->variant, "causal", NULL,
                 (lacuna_problem){LACUNA_BACKWARD, .dtype = knobs->dtype, .heads = 3, .kv_heads = 1, .dim = knobs->dim,
                                  .value_dim = knobs->value_dim, .options = knobs->options, .batch = 2, .q_len = 150,
                                  .k_len = 261});
    check(&c);
    c.work.problem.batch = 1;
    resize(&c, 200, 40);
    check(&c);
    resize(&c, 20, 300);
    check(&c);
    close_case(&c);
}

Test(knobs, every_head_size_has_a_variant_on_every_gpu) {
    lacuna_pattern *pattern = lc_test_pattern("causal", NULL);
    static const int archs[] = {80, 86, 90};
    for (int dim = 32, i = 0; dim <= 256; dim += 16, i++) {
        lacuna_problem problem = {
            LACUNA_BACKWARD, .heads = 2,  .kv_heads = 1, .dim = dim, .options = LACUNA_DETERMINISTIC,
            .q_len = 512,    .k_len = 512};
        for (int a = dim < 224 ? i % 3 : 0; a < (dim < 224 ? i % 3 + 1 : 3); a++) {
            lc_target target;
            lc_choices *choices;
            LC_ASSERT_OK(lc_target_for(archs[a], &target, &err));
            LC_ASSERT_OK(lc_list_choices(pattern, &problem, &target, &choices, &err));
            cr_assert(strstr(choices->lowering, "q=") && strstr(choices->lowering, "k="), "%s adds atomically",
                      choices->lowering);
            lc_choices_free(choices);
        }
    }
    lacuna_pattern_free(pattern);
}

Test(knobs, what_cannot_work_is_refused) {
    lacuna_pattern *pattern = lc_test_pattern("causal", NULL);
    const struct {
        uint32_t options;
        int page_size;
        const char *variant, *message;
    } cases[] = {
        {0, 16, NULL, "has no gradients"},
        {LACUNA_FP8_CACHE, 0, NULL, "has no gradients"},
        {LACUNA_ROLLING_CACHE, 0, NULL, "has no gradients"},
        {LACUNA_DETERMINISTIC, 0, "k=plain: " PORTABLE "rows=64 keys=64 pack=1 warps=4", "not deterministic"},
        {0, 0, "plain: " PORTABLE "rows=64 keys=64 pack=1 warps=4", "a backward lowering is"},
        {0, 0, "q=plain,k=plain: " PORTABLE "rows=64 keys=64 pack=1 warps=4", "no lowering 'plain' of 0 passes"},
        {0, 0, "q=plain: " PORTABLE "rows=64 keys=64 pack=1 warps=4 roles=1", "tiles of keys"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        lacuna_problem problem = {LACUNA_BACKWARD, .heads = 1, .dim = 64, .page_size = cases[i].page_size,
                                  .options = cases[i].options};
        lc_target target;
        lc_variant variant;
        lc_choices *choices;
        lc_program *program;
        LC_ASSERT_OK(lc_target_for(80, &target, &err));
        if (!cases[i].variant) {
            LC_ASSERT_FAILS(lc_list_choices(pattern, &problem, &target, &choices, &err), LACUNA_INVALID,
                            cases[i].message);
            continue;
        }
        LC_ASSERT_OK(lc_variant_parse(cases[i].variant, &variant, &err));
        LC_ASSERT_FAILS(lc_generate(pattern, &problem, &target, &variant, &program, &err), LACUNA_INVALID,
                        cases[i].message);
    }
    lacuna_pattern_free(pattern);
}
