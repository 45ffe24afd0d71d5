/* The cost model's own choices on each GPU without wgmma. A real GPU runs them all on its own architecture. */
#include <criterion/parameterized.h>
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
