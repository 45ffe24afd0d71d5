/* Look-up: by name and parameters, then by GPU and size. */
#include <stdlib.h>

#include "tests/runtime/echo.h"

TestSuite(prepare, .init = lc_test_enter_scratch, .fini = lc_test_leave_scratch);

/* A NULL `gpu` is this one. */
static void store_at(const char *variant, const char *gpu, int q_len, int k_len) {
    lacuna_device_info own;
    LC_ASSERT_OK(lacuna_device_describe(0, &own, &err));
    lc_entry entry = echo_entry();
    entry.choice.variant = variant;
    entry.choice.gpu = gpu ? gpu : own.name;
    entry.choice.problem.q_len = q_len;
    entry.choice.problem.k_len = k_len;
    store_echo(entry, NULL);
}

static void expect_plan(lacuna_problem problem, int q_len, int k_len, const char *variant, lacuna_origin origin) {
    problem.q_len = q_len;
    problem.k_len = k_len;
    lacuna_plan *plan;
    LC_ASSERT_OK(prepare_echo(&problem, 0, &plan, &err));
    const lacuna_plan_details *details = lacuna_plan_info(plan);
    cr_assert(!strcmp(details->variant, variant) && details->origin == origin, "%d x %d took '%s' by %s", q_len, k_len,
              details->variant, details->origin_text);
    lacuna_plan_close(plan);
}

Test(prepare, each_better_source_takes_over) {
    store_at("guess", "", 4096, 4096);
    expect_plan(echo_problem, 4096, 4096, "guess", LACUNA_COST_MODEL);
    store_at("sibling", "NVIDIA H200", 4096, 4096);
    expect_plan(echo_problem, 4096, 4096, "sibling", LACUNA_SAME_ARCH);
    store_at("far", NULL, 512, 512);
    store_at("close", NULL, 8192, 8192);
    expect_plan(echo_problem, 4096, 4096, "close", LACUNA_NEAREST_SIZE);
    store_at("exact", NULL, 4096, 4096);
    expect_plan(echo_problem, 4096, 4096, "exact", LACUNA_THIS_SIZE);
}

Test(prepare, decoding_and_prefill_keep_apart) {
    store_at("prefill", NULL, 32, 4096);
    expect_plan(echo_problem, 1, 4096, "prefill", LACUNA_NEAREST_SIZE);
    store_at("decoding", "", 1, 90000);
    expect_plan(echo_problem, 16, 4096, "decoding", LACUNA_COST_MODEL);
    expect_plan(echo_problem, 17, 90000, "prefill", LACUNA_NEAREST_SIZE);
}

Test(prepare, a_simulated_winner_is_no_measurement_elsewhere) {
    lc_entry entry = echo_entry();
    entry.choice.gpu = "another simulator";
    entry.choice.simulated = true;
    store_echo(entry, NULL);
    expect_plan(echo_problem, 4096, 4096, "plain:", LACUNA_COST_MODEL);
}

Test(prepare, variants_that_do_not_fit_are_skipped) {
    lc_manifest short_table = echo_manifest(), greedy = echo_manifest();
    short_table.preconditions[0].most = 4096;
    greedy.launches[0].shared_bytes = 1 << 20;
    lc_entry entry = echo_entry();
    entry.choice.variant = "short";
    store_echo(entry, &short_table);
    entry.choice.variant = "greedy";
    entry.choice.problem.k_len = 5000;
    store_echo(entry, &greedy);
    store_at("long", "", 4096, 50000);
    expect_plan(echo_problem, 4096, 4096, "short", LACUNA_COST_MODEL);
    expect_plan(echo_problem, 4096, 5000, "long", LACUNA_COST_MODEL);
    lacuna_problem problem = echo_problem;
    problem.k_len = 200000;
    lacuna_plan *plan;
    LC_ASSERT_FAILS(prepare_echo(&problem, 0, &plan, &err), LACUNA_NOT_FOUND, "the table ends there");
}

Test(prepare, a_pinned_problem_has_one_variant_for_all_sizes) {
    lc_entry entry = echo_entry();
    entry.choice.problem.options = LACUNA_PINNED;
    store_echo(entry, NULL);
    entry.choice.variant = "later";
    entry.choice.problem.q_len = 1;
    store_echo(entry, NULL);
    store_at("unpinned", NULL, 4096, 4096);
    expect_plan(entry.choice.problem, 1, 50, "later", LACUNA_COST_MODEL);
    expect_plan(entry.choice.problem, 4096, 4096, "later", LACUNA_COST_MODEL);
}

Test(prepare, a_plan_reports_its_time_and_whether_that_is_stale) {
    lc_entry entry = echo_entry();
    entry.choice.gpu = "NVIDIA H200";
    entry.choice.time_us = 12.5;
    entry.choice.measured_program = lc_hash_format("an older kernel");
    store_echo(entry, NULL);
    lacuna_plan *plan;
    LC_ASSERT_OK(prepare_echo(&echo_problem, 0, &plan, &err));
    const lacuna_plan_details *details = lacuna_plan_info(plan);
    cr_assert(details->stale && details->time_us == 12.5 && details->launch_count == 2);
    cr_assert_str_eq(details->gpu, "NVIDIA H200");
    cr_assert_str_eq(details->problem.parameters, "cap=50 window=64");
    lacuna_plan_close(plan);
}

Test(prepare, parameters_match_in_any_order_and_spelling) {
    store_echo(echo_entry(), NULL);
    lc_entry wide = echo_entry();
    wide.choice.problem.parameters = "cap=50 window=128";
    wide.pattern_hash = lc_hash_format("wide");
    wide.choice.variant = "wide";
    store_echo(wide, NULL);
    const char *const cases[][2] = {
        {NULL, "plain:"}, {"cap=5e1", "plain:"}, {"window=128", "wide"}, {" window=128.0\tcap=50 ", "wide"}};
    lacuna_problem problem = echo_problem;
    for (int i = 0; i < 4; i++) {
        problem.parameters = cases[i][0];
        expect_plan(problem, 4096, 4096, cases[i][1], LACUNA_COST_MODEL);
    }
    lacuna_plan *plan;
    const char *const misses[] = {"window=12", "windo=128", "window=0x80", "window=128 window=64", "window="};
    for (int i = 0; i < 5; i++) {
        problem.parameters = misses[i];
        LC_ASSERT_FAILS(prepare_echo(&problem, 0, &plan, &err), LACUNA_NOT_FOUND, "only with 'cap=50 window=128'");
    }
    problem.parameters = "window";
    LC_ASSERT_FAILS(prepare_echo(&problem, 0, &plan, &err), LACUNA_INVALID, "name=value");
}

Test(prepare, only_the_ratio_of_heads_is_fixed) {
    store_echo(echo_entry(), NULL);
    lacuna_problem problem = echo_problem;
    problem.heads = 32;
    problem.kv_heads = 8;
    expect_plan(problem, 4096, 4096, "plain:", LACUNA_COST_MODEL);
    lacuna_plan *plan;
    problem.kv_heads = 4;
    LC_ASSERT_FAILS(prepare_echo(&problem, 0, &plan, &err), LACUNA_NOT_FOUND, "head shape");
    problem.kv_heads = 5;
    LC_ASSERT_FAILS(prepare_echo(&problem, 0, &plan, &err), LACUNA_INVALID, "multiple of kv_heads");
}

Test(prepare, a_miss_gives_the_command_that_fills_it) {
    store_echo(echo_entry(), NULL);
    lacuna_problem problem = {.pattern = "it's; mine",
                              .parameters = "a=1 b=$x",
                              .dtype = LACUNA_FP16,
                              .heads = 4,
                              .dim = 128,
                              .page_size = 16,
                              .options = LACUNA_FP8_CACHE,
                              .q_len = 1,
                              .k_len = 999};
    lacuna_plan *plan;
    LC_ASSERT_FAILS(prepare_echo(&problem, 0, &plan, &err), LACUNA_NOT_FOUND,
                    "lacuna build 'it'\\''s; mine' --set a=1 --set 'b=$x' --tokens 999 --queries 1 --batch 1 --heads 4 "
                    "--kv-heads 4 --dim 128 --dtype fp16 --page-size 16 --fp8 --arch sm_90 --db test.db");
    cr_assert_null(plan);
}

Test(prepare, each_device_gets_its_own_architecture) {
    setenv("LACUNA_SIM_ARCH", "sm_90,sm_86", 1);
    store_echo(echo_entry(), NULL);
    lacuna_plan *plan;
    LC_ASSERT_FAILS(prepare_echo(&echo_problem, 1, &plan, &err), LACUNA_NOT_FOUND, "--arch sm_86");
    LC_ASSERT_FAILS(prepare_echo(&echo_problem, 2, &plan, &err), LACUNA_INVALID, "no device 2");
    lc_entry entry = echo_entry();
    entry.choice.arch = 86;
    store_echo(entry, NULL);
    LC_ASSERT_OK(prepare_echo(&echo_problem, 1, &plan, &err));
    lacuna_plan_close(plan);
}
