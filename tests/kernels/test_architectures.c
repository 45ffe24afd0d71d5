/* The cost model's own choices on each GPU without wgmma. A real GPU runs them all on its own architecture. */
#include <criterion/criterion.h>
#include <criterion/parameterized.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/kernels/harness.h"

typedef struct {
    char arch[8], pattern[16], parameters[32];
    lacuna_problem problem;
} architecture_case;

ParameterizedTestParameters(architectures, match_the_reference) {
    static architecture_case cases[] = {
        {"sm_80", "gpt_oss", "", {.heads = 8, .kv_heads = 1, .page_size = 16, .options = LACUNA_FP8_CACHE, .q_len = 1}},
        {"sm_86", "causal", "", {.heads = 2, .dim = 192, .value_dim = 128, .q_len = 200}},
        {"sm_89",
         "softcap",
         "window=100",
         {.heads = 2, .kv_heads = 1, .dim = 256, .options = LACUNA_FP8_CACHE, .q_len = 8}},
        {"sm_100", "longformer", "window=64", {.dtype = LACUNA_FP16, .q_len = 300}},
        {"sm_120", "streaming", "window=100", {.heads = 7, .kv_heads = 1, .dim = 128, .page_size = 1, .q_len = 40}},
    };
    return cr_make_param_array(architecture_case, cases, sizeof cases / sizeof *cases);
}

ParameterizedTest(architecture_case *given, architectures, match_the_reference) {
    setenv("LACUNA_SIM_ARCH", given->arch, 1);
    lacuna_problem problem = given->problem;
    problem.k_len = 300;
    kernel_case c;
    open_variant(&c, NULL, given->pattern, given->parameters, problem);
    check(&c);
    close_case(&c);
}

static const struct {
    const char *pattern;
    lacuna_problem problem;
} usual[] = {
    {"causal", {.batch = 1, .q_len = 8192}},
    {"causal", {.batch = 8, .q_len = 1, .page_size = 16}},
    {"causal", {LACUNA_BACKWARD, .batch = 1, .q_len = 8192}},
    {"mamba2", {LACUNA_LINEAR, .batch = 1, .q_len = 8192}},
};

/* Chosen at full size, and run at a small one. A real GPU of another architecture only compiles them. */
static void check_defaults(int arch) {
    char name[16];
    snprintf(name, sizeof name, "sm_%d", arch);
    setenv("LACUNA_SIM_ARCH", name, 1);
    lacuna_device_info gpu;
    LC_ASSERT_OK(lacuna_device_describe(0, &gpu, &err));
    for (size_t i = 0; i < sizeof usual / sizeof *usual; i++) {
        lacuna_pattern *pattern = lc_test_pattern(usual[i].pattern, NULL);
        lacuna_problem problem = usual[i].problem;
        problem.heads = 32, problem.kv_heads = 8, problem.dim = 128, problem.k_len = 8192;
        char *variant = lc_test_default_variant(pattern, &problem, arch);
        problem.batch = 1, problem.heads = 4, problem.kv_heads = 1, problem.k_len = 300;
        problem.q_len = problem.q_len == 1 ? 1 : problem.k_len;
        if (gpu.arch == arch)
            lc_test_variant(pattern, &problem, variant, arch);
        free(variant);
        lacuna_pattern_free(pattern);
    }
}

Test(architectures, defaults_do_not_spill_on_sm_80) { check_defaults(80); }
Test(architectures, defaults_do_not_spill_on_sm_86) { check_defaults(86); }
Test(architectures, defaults_do_not_spill_on_sm_100) { check_defaults(100); }
Test(architectures, defaults_do_not_spill_on_sm_120) { check_defaults(120); }
