/* The tuner: faulty variants, the race, and being stopped, killed or doubled. */
#include <signal.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/tuner/fake.h"
#include "tuner/settings.h"

TestSuite(tune, .init = fake_begin, .fini = fake_end);

static const lacuna_trial *trial_of(const lacuna_tuning *tuning, int keys) {
    int i = 0;
    while (i < tuning->trial_count && keys_of(tuning->trials[i].variant) != keys)
        i++;
    cr_assert_lt(i, tuning->trial_count, "keys=%d had no trial", keys);
    return &tuning->trials[i];
}

Test(tune, faulty_variants_are_rejected_with_reasons_that_last) {
    fake = (fake_world){{WRONG, FIRST_HALF, SECOND_HALF, OVERRUN, TRAP, SYNTAX, SPILL, SOUND_A}};
    const char *const reasons[] = {"",           "never written", "never written", "past the end of an output",
                                   "CUDA_ERROR", "NVRTC",         "spills"};
    for (int run = 0; run < 2; run++) {
        lacuna_tuning *tuning;
        LC_ASSERT_OK(lacuna_tune(fake_compiler, fake_dense, &fake_problem, NULL, &tuning, &err));
        cr_assert(tuning->trial_count == 8 && keys_of(tuning->trials[0].variant) == SOUND_A &&
                  !tuning->trials[0].failure);
        for (int i = 0; i < 7; i++) {
            const lacuna_trial *trial = trial_of(tuning, fake.candidates[i]);
            cr_assert(trial->failure && strstr(trial->failure, reasons[i]), "%s: %s", trial->variant, trial->failure);
            cr_assert(trial->resumed == run && trial->is_default == (i == 0));
        }
        cr_assert(tuning->gpu.simulated && tuning->trials[0].time_us == 0 && tuning->trials[0].tflops == 0);
        lacuna_tuning_free(tuning);
    }
}

Test(tune, a_hang_ends_at_the_deadline) {
    fake = (fake_world){{HANG}};
    lacuna_tuning *tuning;
    LC_ASSERT_FAILS(
        lacuna_tune(fake_compiler, fake_dense, &fake_problem, &(lacuna_tune_options){.deadline_s = 0.3}, &tuning, &err),
        LACUNA_COMPILE, "deadline of 0.3 s");
    cr_assert_eq(waitpid(-1, NULL, WNOHANG), -1, "the worker is still there");
    fake.candidates[1] = SOUND_A;
    cr_assert_eq(fake_tune(), SOUND_A);
}

Test(tune, a_crashed_worker_is_replaced) {
    fake = (fake_world){{SOUND_A, SOUND_B, SOUND_C}};
    setenv("LACUNA_SIM_FAULT", "abort:launch=3", 1); /* A trial is a checked run and a timed one. */
    lacuna_tuning *tuning;
    lacuna_tune_options options = {.candidates = 2};
    LC_ASSERT_OK(lacuna_tune(fake_compiler, fake_dense, &fake_problem, &options, &tuning, &err));
    cr_assert(tuning->trial_count == 2 && strstr(trial_of(tuning, SOUND_B)->failure, "crashed"));
    lacuna_tuning_free(tuning);
    unsetenv("LACUNA_SIM_FAULT");
    options.again = true;
    LC_ASSERT_OK(lacuna_tune(fake_compiler, fake_dense, &fake_problem, &options, &tuning, &err));
    cr_assert_null(trial_of(tuning, SOUND_B)->failure);
    lacuna_tuning_free(tuning);
}

Test(tune, the_final_decides_and_the_default_stays_unless_clearly_beaten) {
    fake = (fake_world){
        {SOUND_A, SOUND_B, SOUND_C}, .gpu = "Test GPU", .heats_us = {200, 100, 105}, .finals_us = {110, 104, 200}};
    lacuna_tuning *tuning;
    LC_ASSERT_OK(lacuna_tune(fake_compiler, fake_dense, &fake_problem, NULL, &tuning, &err));
    cr_assert(keys_of(tuning->trials[0].variant) == SOUND_C && tuning->trials[0].time_us == 104);
    cr_assert_float_eq(tuning->trials[0].tflops, 4.0 * 32 * 8 * 32 / 104e6, 1e-9);
    lacuna_tuning_free(tuning);

    memcpy(fake.finals_us, (double[]){110, 104, 104.5}, 3 * sizeof(double));
    cr_assert_eq(fake_tune(), SOUND_A);
    cr_assert_eq(fake.timings, 3);
    lacuna_plan *plan;
    LC_ASSERT_OK(lacuna_compiler_prepare(fake_compiler, fake_dense, &fake_problem, 0, NULL, &plan, &err));
    cr_assert(lacuna_plan_info(plan)->origin == LACUNA_THIS_SIZE && lacuna_plan_info(plan)->time_us == 104.5);
    lacuna_plan_close(plan);
}

Test(tune, a_narrower_search_keeps_the_earlier_winner) {
    fake = (fake_world){{SOUND_A, SOUND_B}, .gpu = "Test GPU", .heats_us = {200, 100}, .finals_us = {100, 200}};
    cr_assert_eq(fake_tune(), SOUND_B);
    fake.candidates[1] = 0;
    cr_assert_eq(fake_tune(), SOUND_B);
}

Test(tune, neighbours_take_the_next_values_of_the_leaders_template) {
    const lc_knobs leader = {{[LC_KNOB_TEMPLATE] = LC_HOPPER, [LC_KNOB_KEYS] = 96, [LC_KNOB_STAGES] = 2}};
    const lc_knobs settings[] = {{{[LC_KNOB_TEMPLATE] = LC_HOPPER, [LC_KNOB_KEYS] = 160, [LC_KNOB_STAGES] = 3}},
                                 {{[LC_KNOB_TEMPLATE] = LC_HOPPER, [LC_KNOB_KEYS] = 128, [LC_KNOB_STAGES] = 2}},
                                 {{[LC_KNOB_TEMPLATE] = LC_PORTABLE, [LC_KNOB_KEYS] = 112, [LC_KNOB_WARPS] = 4}},
                                 {{[LC_KNOB_TEMPLATE] = LC_HOPPER, [LC_KNOB_KEYS] = 64, [LC_KNOB_STAGES] = 2}}};
    lc_candidate *ranked = NULL;
    for (int i = 0; i < 4; i++)
        arrput(ranked, ((lc_candidate){settings[i]}));
    lc_knobs *picked = NULL, expected[] = {leader, leader, settings[1], settings[3]};
    expected[1].values[LC_KNOB_STAGES] = 3;
    arrput(picked, leader);
    lc_pick_neighbours(ranked, leader, &picked);
    cr_assert_eq(arrlen(picked), 4);
    cr_assert_arr_eq(picked, expected, sizeof expected);
    arrfree(picked);
    arrfree(ranked);
}

static bool stop_after_one_trial(const lacuna_progress *progress, void *signal_number) {
    bool stop = !strcmp(progress->stage, "timing") && progress->done >= 1;
    if (stop && signal_number)
        raise(*(int *)signal_number);
    return !stop;
}

static void expect_resumption(void) {
    lacuna_tuning *tuning;
    LC_ASSERT_OK(lacuna_tune(fake_compiler, fake_dense, &fake_problem, NULL, &tuning, &err));
    cr_assert(trial_of(tuning, SOUND_A)->resumed && !trial_of(tuning, SOUND_B)->resumed);
    lacuna_tuning_free(tuning);
}

Test(tune, a_stopped_tuner_resumes) {
    lacuna_tuning *tuning;
    LC_ASSERT_FAILS(lacuna_tune(fake_compiler, fake_dense, &fake_problem,
                                &(lacuna_tune_options){.progress = stop_after_one_trial}, &tuning, &err),
                    LACUNA_INTERRUPTED, "resumes");
    expect_resumption();
    cr_assert_eq(lacuna_compile_count(fake_compiler), 2);
}

static pid_t tune_in_new_process(const char *path, const lacuna_tune_options *options) {
    pid_t process = fork();
    if (process == 0) {
        lacuna_compiler *own;
        lacuna_tuning *tuning;
        _exit(lacuna_compiler_open(&(lacuna_compiler_options){path}, &own, NULL) ||
              lacuna_tune(own, fake_dense, &fake_problem, options, &tuning, NULL));
    }
    return process;
}

Test(tune, a_killed_tuner_resumes) {
    int ending, signal_number = SIGKILL;
    waitpid(tune_in_new_process("test.db",
                                &(lacuna_tune_options){.progress = stop_after_one_trial, .context = &signal_number}),
            &ending, 0);
    cr_assert(WIFSIGNALED(ending));
    expect_resumption();
}

Test(tune, tuners_share_one_new_database) {
    pid_t tuners[3];
    for (int i = 0; i < 3; i++)
        tuners[i] = tune_in_new_process("new/shared.db", NULL);
    for (int i = 0, ending; i < 3; i++)
        cr_assert(waitpid(tuners[i], &ending, 0) > 0 && ending == 0);
    lacuna_verification found;
    LC_ASSERT_OK(lacuna_db_verify("new/shared.db", 0, NULL, &found, &err));
    cr_assert(found.entries == 1 && found.cubins == 2 && found.rerun == 1);
}

Test(tune, real_kernels_race_through_a_paged_cache) {
    fake = (fake_world){0};
    lacuna_pattern *window = lc_test_pattern("sliding_window", "window=48");
    lacuna_problem problem = {
        .heads = 4, .kv_heads = 1, .dim = 64, .page_size = 16, .batch = 2, .q_len = 1, .k_len = 100};
    lacuna_tuning *tuning;
    LC_ASSERT_OK(lacuna_tune(fake_compiler, window, &problem, &(lacuna_tune_options){.candidates = 2}, &tuning, &err));
    cr_assert(tuning->trial_count >= 2 && tuning->trials[0].is_default && tuning->trials[0].relative_error < 0.01);
    cr_assert_null(tuning->trials[1].failure, "%s", tuning->trials[1].failure);
    lacuna_tuning_free(tuning);
    lacuna_pattern_free(window);
}
