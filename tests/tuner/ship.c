/* Packing, merging, verifying, exporting and importing. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/tuner/fake.h"
#include "tuner/compiler.h"

TestSuite(ship, .init = fake_begin, .fini = fake_end);

static void use_database(const char *path) {
    lacuna_compiler_close(fake_compiler);
    LC_ASSERT_OK(lacuna_compiler_open(&(lacuna_compiler_options){path}, &fake_compiler, &err));
}

/* SOUND_B wins. */
static void tune_on(const char *gpu, double time_us) {
    fake = (fake_world){{SOUND_A, SOUND_B}, .gpu = gpu, .heats_us = {99, time_us}, .finals_us = {time_us, 99}};
    cr_assert_eq(fake_tune(), SOUND_B);
}

static lacuna_status prepare_from(const char *path, lacuna_plan_details *details, lacuna_error *err) {
    lacuna_db *db;
    lacuna_plan *plan;
    cr_assert_eq(lacuna_db_open(path, &db, err), LACUNA_OK);
    lacuna_status status = lacuna_prepare(db, &fake_problem, 0, &plan, err);
    if (plan)
        *details = *lacuna_plan_info(plan);
    lacuna_plan_close(plan);
    lacuna_db_close(db);
    return status;
}

Test(ship, a_pack_holds_the_selected_winners_alone) {
    lacuna_problem decoding = fake_problem;
    decoding.q_len = 1;
    LC_ASSERT_OK(lacuna_build(fake_compiler, fake_dense, &fake_problem, 90, NULL, NULL, &err));
    LC_ASSERT_OK(lacuna_build(fake_compiler, fake_dense, &decoding, 90, "fake: keys=48", NULL, &err));
    LC_ASSERT_OK(lacuna_build(fake_compiler, fake_dense, &fake_problem, 86, NULL, NULL, &err));
    tune_on("Other GPU", 30);
    tune_on("Test GPU", 20);
    int count;
    LC_ASSERT_OK(
        lacuna_db_pack("test.db", "ship.db", &(lacuna_selection){(const char *[]){"test", NULL}}, &count, &err));
    cr_assert_eq(count, 2);
    cr_assert_eq(lc_test_sql("ship.db", "SELECT (SELECT count(*) FROM cubins) + (SELECT count(*) FROM records)"), 1);
    lacuna_plan_details details = {0};
    LC_ASSERT_OK(prepare_from("ship.db", &details, &err));
    cr_assert(details.origin == LACUNA_THIS_SIZE && details.time_us == 20);

    LC_ASSERT_FAILS(
        lacuna_db_pack("test.db", "ship.db", &(lacuna_selection){NULL, (const char *[]){"causal", NULL}}, NULL, &err),
        LACUNA_NOT_FOUND, "selection");
    LC_ASSERT_FAILS(lacuna_db_pack("test.db", "./test.db", NULL, NULL, &err), LACUNA_INVALID, "same file");
    lc_test_sql("test.db", "UPDATE cubins SET data = x'00'");
    LC_ASSERT_FAILS(lacuna_db_pack("test.db", "ship.db", NULL, NULL, &err), LACUNA_DATABASE, "hash");
    LC_ASSERT_OK(prepare_from("ship.db", &details, &err));
}

Test(ship, a_merge_keeps_the_better_time_and_all_gpus) {
    tune_on("Test GPU", 20);
    use_database("other.db");
    tune_on("Other GPU", 30);
    tune_on("Test GPU", 15);
    int count;
    LC_ASSERT_OK(lacuna_db_merge("other.db", "test.db", &count, &err));
    cr_assert_eq(count, 0);
    LC_ASSERT_OK(lacuna_db_merge("test.db", "other.db", &count, &err));
    cr_assert(count == 2 && lc_test_sql("test.db", "SELECT count(*) FROM records") == 4);
    lacuna_plan_details details = {0};
    LC_ASSERT_OK(prepare_from("test.db", &details, &err));
    cr_assert_eq(details.time_us, 15);
    LC_ASSERT_FAILS(lacuna_db_merge("new.db", "missing.db", NULL, &err), LACUNA_IO, "missing.db");
    cr_assert_neq(access("new.db", F_OK), 0);
}

Test(ship, a_merge_of_two_meanings_of_a_name_adds_nothing) {
    for (int i = 0; i < 2; i++) {
        lacuna_pattern *pattern = lc_test_pattern(
            i ? "return function(q, k) return k < q end" : "return function(q, k) return k > q end", NULL);
        LC_ASSERT_OK(lacuna_build(fake_compiler, pattern, &fake_problem, 90, NULL, NULL, &err));
        lacuna_pattern_free(pattern);
        use_database("other.db");
    }
    LC_ASSERT_OK(lacuna_build(fake_compiler, fake_dense, &fake_problem, 90, NULL, NULL, &err));
    LC_ASSERT_FAILS(lacuna_db_merge("test.db", "other.db", NULL, &err), LACUNA_DATABASE,
                    "different pattern named 'test'");
    cr_assert_eq(lc_test_sql("test.db", "SELECT count(*) FROM choices"), 1);
}

Test(ship, verify_reruns_kernels_whose_scripts_it_has) {
    const char script[] = "return function(q, k) return true end";
    lc_test_write("mine.lua", script, strlen(script));
    lacuna_pattern *mine = lc_test_pattern("mine.lua", NULL);
    LC_ASSERT_OK(lacuna_build(fake_compiler, mine, &fake_problem, 90, "fake: keys=80", NULL, &err));
    lacuna_pattern_free(mine);
    lacuna_verification found;
    LC_ASSERT_OK(lacuna_db_verify("test.db", 0, NULL, &found, &err));
    cr_assert(found.entries == 1 && found.cubins == 1 && found.not_rerun == 1);
    LC_ASSERT_FAILS(lacuna_db_verify("test.db", 0, (const char *[]){"mine.lua", NULL}, &found, &err), LACUNA_COMPILE,
                    "'mine'");
    lc_test_sql("test.db", "INSERT INTO cubins VALUES ('unused', 'wrong', 0, 0, x'00')");
    LC_ASSERT_FAILS(lacuna_db_verify("test.db", -1, NULL, &found, &err), LACUNA_DATABASE, "hash");
}

static char *export_one_winner(void) {
    fake_tune(); /* on the simulator, which must stay out */
    tune_on("Test GPU", 20.25);
    char *text;
    int count;
    LC_ASSERT_OK(lacuna_db_export("test.db", NULL, &text, &count, &err));
    cr_assert(count == 1 && !strcasestr(text, "simulat"), "%s", text);
    return text;
}

Test(ship, choices_travel_as_text_and_are_built_where_they_land) {
    char *text = export_one_winner(), *saved, *again;
    cr_assert_gt(asprintf(&saved, "\xef\xbb\xbf# 측정값\r\n\r\n%.*s\r\n", (int)strlen(text) - 1, text), 0);
    LC_ASSERT_OK(lacuna_db_import("new.db", saved, NULL, &err));
    LC_ASSERT_OK(lacuna_db_export("new.db", NULL, &again, NULL, &err));
    cr_assert_str_eq(again, text);
    lacuna_plan_details details = {0};
    LC_ASSERT_FAILS(prepare_from("new.db", &details, &err), LACUNA_NOT_FOUND, "never compiled");
    use_database("new.db");
    LC_ASSERT_OK(lacuna_build(fake_compiler, fake_dense, &fake_problem, 90, NULL, NULL, &err));
    LC_ASSERT_OK(prepare_from("new.db", &details, &err));
    cr_assert(details.origin == LACUNA_THIS_SIZE && details.time_us == 20.25 && !details.stale);
    free(text);
    free(saved);
    free(again);
}

Test(ship, shipped_results_come_before_the_cost_model) {
    char *text = export_one_winner();
    LC_ASSERT_OK(lacuna_db_import("tuned.db", text, NULL, &err));
    use_database("new.db");
    cr_assert_not_null(fake_compiler->shipped);
    lacuna_db_close(fake_compiler->shipped);
    LC_ASSERT_OK(lacuna_db_open("tuned.db", &fake_compiler->shipped, &err));
    fake.gpu = "Other GPU";
    lacuna_plan *plan;
    LC_ASSERT_OK(lacuna_compiler_prepare(fake_compiler, fake_dense, &fake_problem, 0, NULL, &plan, &err));
    cr_assert(lacuna_plan_info(plan)->origin == LACUNA_SAME_ARCH &&
              keys_of(lacuna_plan_info(plan)->variant) == SOUND_B);
    lacuna_plan_close(plan);
    free(text);
}

Test(ship, an_import_with_a_bad_line_adds_nothing) {
    char *text = export_one_winner(), *longer;
    const char *const bad[][2] = {{"{\"gpu\": \"H100\"}", "line 2: 'arch'"},
                                  {"{} x", "line 2: it is not one JSON object"}};
    for (int i = 0; i < 2; i++) {
        cr_assert_gt(asprintf(&longer, "%s%s", text, bad[i][0]), 0);
        LC_ASSERT_FAILS(lacuna_db_import("new.db", longer, NULL, &err), LACUNA_INVALID, bad[i][1]);
        free(longer);
    }
    const char renamed[8] = "Simulate";
    memcpy(strstr(text, "Test GPU"), renamed, sizeof renamed);
    LC_ASSERT_FAILS(lacuna_db_import("new.db", text, NULL, &err), LACUNA_INVALID, "real GPU");
    cr_assert_neq(access("new.db", F_OK), 0);
    free(text);
}
