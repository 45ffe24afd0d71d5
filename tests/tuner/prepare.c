/* Building, and compiling on a miss. */
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/tuner/fake.h"
#include "tuner/store.h"

TestSuite(prepare, .init = fake_begin, .fini = fake_end);

/* Prepares and runs fake_problem. Of the details, only the numbers outlive the plan. */
static lacuna_plan_details prepare_and_run(int expected_keys) {
    lacuna_plan *plan;
    lc_workload workload;
    LC_ASSERT_OK(lacuna_compiler_prepare(fake_compiler, fake_dense, &fake_problem, 0, NULL, &plan, &err));
    LC_ASSERT_OK(lc_workload_make(fake_dense, &fake_problem, 3, &workload, &err));
    lc_test_run(plan, &workload);
    lacuna_plan_details details = *lacuna_plan_info(plan);
    cr_assert_eq(keys_of(details.variant), expected_keys);
    lc_workload_free(&workload);
    lacuna_plan_close(plan);
    return details;
}

static void reopen_with_nvrtc(const char *path) {
    lacuna_compiler_close(fake_compiler);
    LC_ASSERT_OK(lacuna_compiler_open(&(lacuna_compiler_options){"test.db", path}, &fake_compiler, &err));
}

Test(prepare, a_warm_start_needs_neither_nvrtc_nor_the_cost_model) {
    reopen_with_nvrtc("no such folder");
    LC_ASSERT_FAILS(lacuna_build(fake_compiler, fake_dense, &fake_problem, 90, NULL, NULL, &err), LACUNA_IO,
                    "LACUNA_NVRTC");
    reopen_with_nvrtc(NULL);
    cr_assert_eq(prepare_and_run(SOUND_A).origin, LACUNA_COST_MODEL);
    reopen_with_nvrtc("no such folder");
    fake.listings = 0;
    prepare_and_run(SOUND_A);
    cr_assert_eq(fake.listings, 0);
    lacuna_problem distant = fake_problem;
    distant.q_len = distant.k_len = 1 << 20;
    lacuna_plan *plan;
    LC_ASSERT_OK(lacuna_compiler_prepare(fake_compiler, fake_dense, &distant, 0, NULL, &plan, &err));
    cr_assert_eq(lacuna_plan_info(plan)->problem.q_len, fake_problem.q_len);
    lacuna_plan_close(plan);
}

Test(prepare, five_hundred_lengths_take_a_few_choices) {
    lacuna_problem problem = fake_problem;
    for (int length = 1; length <= 500; length++) {
        lacuna_plan *plan;
        problem.q_len = problem.k_len = length;
        LC_ASSERT_OK(lacuna_compiler_prepare(fake_compiler, fake_dense, &problem, 0, NULL, &plan, &err));
        lacuna_plan_close(plan);
    }
    cr_assert(fake.listings >= 2 && fake.listings <= 3, "the cost model was asked %d times", fake.listings);
    cr_assert_eq(lacuna_compile_count(fake_compiler), 1);
}

Test(prepare, build_passes_over_candidates_that_compile_badly) {
    fake = (fake_world){{SYNTAX, SPILL, SOUND_B, SOUND_A}};
    for (int i = 0; i < 2; i++) {
        char *built;
        LC_ASSERT_OK(lacuna_build(fake_compiler, fake_dense, &fake_problem, 90, NULL, &built, &err));
        cr_assert_eq(keys_of(built), i ? SPILL : SOUND_B);
        lacuna_free(built);
        fake.candidates[2] = 0;
    }
    fake.candidates[1] = 0;
    LC_ASSERT_FAILS(lacuna_build(fake_compiler, fake_dense, &fake_problem, 90, NULL, NULL, &err), LACUNA_COMPILE,
                    "this does not compile");
}

Test(prepare, a_changed_template_recompiles_the_winner_and_marks_it_stale) {
    fake = (fake_world){{SOUND_A, SOUND_B}, .gpu = "Test GPU", .heats_us = {20, 10}, .finals_us = {10, 20}};
    cr_assert_eq(fake_tune(), SOUND_B);
    cr_assert(!prepare_and_run(SOUND_B).stale);
    fake.revision++;
    lacuna_plan_details details = prepare_and_run(SOUND_B);
    cr_assert(details.stale && details.time_us == 10 && lacuna_compile_count(fake_compiler) == 3);
    fake.retired = SOUND_B;
    cr_assert_eq(prepare_and_run(SOUND_A).origin, LACUNA_COST_MODEL);
    cr_assert_eq(lc_test_sql("test.db", "SELECT count(*) FROM choices WHERE gpu != ''"), 0);
}

Test(prepare, a_damaged_cubin_is_compiled_again) {
    prepare_and_run(SOUND_A);
    lc_test_sql("test.db", "UPDATE cubins SET data = substr(data, 1, 100)");
    prepare_and_run(SOUND_A);
    cr_assert_eq(lacuna_compile_count(fake_compiler), 2);
}

static void note_hash(const lacuna_entry *entry, void *hash) { memcpy(hash, entry->pattern_hash, sizeof(lc_hash)); }

Test(prepare, a_script_is_known_by_its_meaning_not_its_name) {
    const char *const scripts[] = {"return function(q, k) return k <= q end", "return function(q, k) return k < q end",
                                   "return function(a, b) return a >= b end"};
    for (int i = 0; i < 3; i++) {
        lacuna_pattern *pattern = lc_test_pattern(scripts[i], NULL);
        lacuna_plan *plan;
        LC_ASSERT_OK(lacuna_compiler_prepare(fake_compiler, pattern, &fake_problem, 0, NULL, &plan, &err));
        cr_assert_eq(lacuna_compile_count(fake_compiler), i ? 2 : 1);
        lc_hash named;
        LC_ASSERT_OK(lacuna_db_list("test.db", note_hash, &named, &err));
        cr_assert_str_eq(named.text, pattern->hash);
        lacuna_plan_close(plan);
        lacuna_pattern_free(pattern);
    }
}

Test(prepare, a_full_disk_is_reported_and_loses_nothing) {
    prepare_and_run(SOUND_A);
    struct rlimit usual, tight;
    getrlimit(RLIMIT_FSIZE, &usual);
    tight = (struct rlimit){
        lc_test_sql("test.db", "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"),
        usual.rlim_max};
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &tight);
    lacuna_error failure;
    lacuna_status status = lacuna_build(fake_compiler, fake_dense, &fake_problem, 90, "fake: keys=48", NULL, &failure);
    setrlimit(RLIMIT_FSIZE, &usual);
    cr_assert(status != LACUNA_OK && strstr(failure.message, "test.db"), "%s", failure.message);
    LC_ASSERT_OK(lacuna_db_verify("test.db", -1, NULL, NULL, &err));
    prepare_and_run(SOUND_A);
}

/* Tells the pipe of each batch size that it has stored, until it is killed. */
static void write_for_ever(int pipe_end, int first_batch) {
    lacuna_compiler *own;
    lacuna_problem problem = fake_problem;
    bool sound = lacuna_compiler_open(&(lacuna_compiler_options){"test.db"}, &own, NULL) == LACUNA_OK;
    for (problem.batch = first_batch; sound; problem.batch++)
        sound = lacuna_build(own, fake_dense, &problem, 90, NULL, NULL, NULL) == LACUNA_OK &&
                write(pipe_end, &problem.batch, 4) == 4;
    _exit(1);
}

Test(prepare, killed_writers_keep_all_that_they_reported) {
    LC_ASSERT_OK(lacuna_build(fake_compiler, fake_dense, &fake_problem, 90, NULL, NULL, &err));
    int32_t last_batch = 1;
    for (int round = 0; round < 20; round++) {
        int ends[2];
        cr_assert_eq(pipe(ends), 0);
        pid_t writer = fork();
        if (writer == 0)
            write_for_ever(ends[1], last_batch + 1);
        close(ends[1]);
        cr_assert_eq(read(ends[0], &last_batch, 4), 4);
        usleep(lc_draw(4, round) % 10000);
        kill(writer, SIGKILL);
        waitpid(writer, NULL, 0);
        while (read(ends[0], &last_batch, 4) == 4)
            continue;
        close(ends[0]);
        lacuna_verification found;
        LC_ASSERT_OK(lacuna_db_verify("test.db", -1, NULL, &found, &err));
        cr_assert(found.entries == last_batch || found.entries == last_batch + 1);
    }
}

Test(prepare, views_of_one_host_buffer_stay_together) {
    lacuna_plan *plan;
    lc_workload workload;
    LC_ASSERT_OK(lacuna_compiler_prepare(fake_compiler, fake_dense, &fake_problem, 0, NULL, &plan, &err));
    LC_ASSERT_OK(lc_workload_make(fake_dense, &fake_problem, 3, &workload, &err));
    lacuna_call *call = &workload.call;
    char *fused = lc_workload_allocate(&workload, 32 * 80);
    call->out = (lacuna_tensor){fused, .token_stride = 40};
    call->lse = (lacuna_tensor){fused + 64, .token_stride = 20};
    call->k = (lacuna_tensor){(uint16_t *)call->k.data + 7 * 32, .token_stride = -32};
    lc_test_run(plan, &workload);
    lc_workload_free(&workload);
    lacuna_plan_close(plan);
}
