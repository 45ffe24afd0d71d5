/* Patterns restated for striped shards: their trees, the interpreter and a kernel. */
#include <stdio.h>

#include "gen/lower/lower.h"
#include "tests/support/answers.h"
#include "tests/support/support.h"

static void check_stripes(const char *source, const char *parameters, int stripes, int q_len, int k_len) {
    char settings[128];
    snprintf(settings, sizeof settings, "%s ring.stripes=%d", parameters, stripes);
    lacuna_pattern *whole = lc_test_pattern(source, parameters), *striped = lc_test_pattern(source, settings);
    cr_assert_str_neq(whole->hash, striped->hash);
    lacuna_input inputs[LACUNA_MAX_INPUTS];
    const lacuna_problem problem = {.heads = 4, .kv_heads = 2, .dim = 32, .q_len = q_len, .k_len = k_len};
    LC_ASSERT_OK(lacuna_sample_inputs(striped, &problem, inputs, &err));
    int32_t *stripe = (int32_t *)inputs[whole->script->input_count].data;
    const lc_place place = {0, 3, 1, 4, q_len, k_len, inputs};
    int64_t *expected = lc_test_counts(whole, place), wrong = 0;
    for (*stripe = 0; *stripe < stripes * stripes; ++*stripe) {
        int64_t *counts = lc_test_counts(striped, place);
        for (int pair = 0; pair < q_len * k_len; pair++) {
            int query = pair / k_len * stripes + *stripe / stripes, key = pair % k_len * stripes + *stripe % stripes;
            wrong += counts[pair] != (query < q_len && key < k_len ? expected[query * k_len + key] : 0);
        }
        free(counts);
    }
    cr_assert_eq(wrong, 0, "%s %s", source, settings);
    free(expected);
    lacuna_sample_inputs_free(inputs);
    lacuna_pattern_free(whole);
    lacuna_pattern_free(striped);
}

Test(stripes, rows_stand_for_their_tokens) {
    static const char *const patterns[][2] = {
        {"dense", ""},
        {"alibi", ""},
        {"strided", "stride=6"},
        {"longnet", "segments=8x16x64 dilations=1x2x4"},
        {"documents", "inner=chunked chunk=4"},
        {"longformer", "window=6"},
        {"tree", ""},
        {"selected_blocks", "block=4 entries=2 query_block=2"},
        {"neighbourhood", "grid=6x8 window=3x3"},
    };
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        check_stripes(patterns[i][0], patterns[i][1], 4, 48, 48);
        check_stripes(patterns[i][0], patterns[i][1], 3, 17, 48);
    }
}

Test(stripes, one_kernel_serves_every_pair_of_ranks) {
    lacuna_pattern *pattern = lc_test_pattern("strided", "stride=8 ring.stripes=2");
    const lacuna_problem problem = {.heads = 2, .kv_heads = 1, .dim = 32, .q_len = 150, .k_len = 150};
    lacuna_plan *plan = lc_test_plan(pattern, &problem, NULL);
    lc_workload workload;
    LC_ASSERT_OK(lc_workload_make(pattern, &problem, 1, &workload, &err));
    int32_t *stripe = (int32_t *)workload.call.inputs[lacuna_plan_input(plan, "ring.stripe")].data;
    for (*stripe = 0; *stripe < 4; ++*stripe)
        lc_test_run(plan, &workload);
    lc_workload_free(&workload);
    lacuna_plan_close(plan);
    lacuna_pattern_free(pattern);
}

Test(stripes, a_stride_keeps_its_view) {
    lacuna_pattern *pattern = lc_test_pattern("strided", "ring.stripes=8");
    lc_lowering **lowerings;
    LC_ASSERT_OK(lc_lower(pattern, false, &lowerings, &err));
    cr_assert_null(lc_lowering_fallback_reason(lowerings[0]));
    lc_lowerings_free(lowerings);
    lacuna_pattern_free(pattern);
}

Test(stripes, bad_settings_are_refused) {
    lacuna_pattern *pattern;
    LC_ASSERT_FAILS(lacuna_pattern_load("causal", "ring.stripes=0", &pattern, &err), LACUNA_PATTERN, "number of ranks");
    LC_ASSERT_FAILS(lacuna_pattern_load("causal", "ring.stripes=2x2", &pattern, &err), LACUNA_PATTERN,
                    "number of ranks");
    static const char full[] = "for i = 1, 8 do input.scalar('x' .. i) end return function() return true end";
    LC_ASSERT_FAILS(lacuna_pattern_load_text("full", full, strlen(full), "ring.stripes=2", &pattern, &err),
                    LACUNA_INVALID, "only 7 of its own");
}
