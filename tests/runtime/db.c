/* Files that are damaged, foreign, newer, older or read-only. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/runtime/echo.h"
#include "tests/sim/sim.h"

TestSuite(db, .init = lc_test_enter_scratch, .fini = lc_test_leave_scratch);

static void expect_refusal(lacuna_status status, const char *phrase) {
    lacuna_plan *plan;
    LC_ASSERT_FAILS(prepare_echo(&echo_problem, 0, &plan, &err), status, phrase);
    lacuna_sim_counts counts;
    lacuna_sim_counters(&counts, 0);
    cr_assert_eq(counts.modules_loaded, 0);
}

Test(db, what_is_not_ours_is_refused_and_left_alone) {
    expect_refusal(LACUNA_IO, "No such file");
    cr_assert_neq(access("test.db", F_OK), 0);
    lc_test_write("test.db", "", 0);
    expect_refusal(LACUNA_DATABASE, "it is empty");
    lc_test_write("test.db", "some notes that are long enough to have a header", 48);
    expect_refusal(LACUNA_DATABASE, "not an SQLite file");
    unlink("test.db");
    lc_test_sql("test.db", "CREATE TABLE notes (text)");
    expect_refusal(LACUNA_DATABASE, "another program");
    lacuna_db *db;
    LC_ASSERT_FAILS(lc_store_open("test.db", &db, &err), LACUNA_DATABASE, "another program");
    cr_assert_eq(lc_test_sql("test.db", "SELECT count(*) FROM sqlite_schema"), 1);
}

Test(db, a_newer_format_is_refused) {
    store_echo(echo_entry(), NULL);
    lc_test_sql("test.db", "PRAGMA user_version = 2");
    expect_refusal(LACUNA_DATABASE, "format 2, which is newer");
}

Test(db, no_damaged_row_reaches_the_driver) {
    const char *const damage[][2] = {
        {"UPDATE cubins SET data = substr(data, 1, length(data) - 1)", "cubin does not match its hash"},
        {"UPDATE cubins SET data = x''", "cubin does not match its hash"},
        {"DELETE FROM cubins", "cubin is missing"},
        {"UPDATE programs SET manifest = replace(manifest, ':32', ':64')", "manifest does not match its hash"},
        {"UPDATE problems SET dtype = 1", "problem does not match its hash"},
        {"UPDATE problems SET kv_heads = -1", "damaged"},
        {"DROP TABLE choices", "damaged"},
    };
    for (size_t i = 0; i < sizeof damage / sizeof *damage; i++) {
        unlink("test.db");
        store_echo(echo_entry(), NULL);
        lc_test_sql("test.db", damage[i][0]);
        expect_refusal(LACUNA_DATABASE, damage[i][1]);
    }
}

Test(db, random_damage_gives_an_error_or_the_same_plan) {
    store_echo(echo_entry(), NULL);
    size_t bytes;
    char *sound = lc_test_read("test.db", &bytes), *copy = malloc(bytes);
    int refused = 0;
    for (int trial = 0; trial < 200; trial++) {
        memcpy(copy, sound, bytes);
        for (int flip = 0; flip < 8; flip++)
            copy[lc_draw(trial, flip) % bytes] ^= 1 << flip;
        lc_test_write("test.db", copy, trial % 10 ? bytes : lc_draw(trial, 9) % bytes);
        lacuna_plan *plan;
        lacuna_error err;
        lacuna_status status = prepare_echo(&echo_problem, 0, &plan, &err);
        cr_assert(status == LACUNA_OK || status == LACUNA_DATABASE || status == LACUNA_NOT_FOUND, "%s", err.message);
        cr_assert(!plan || lacuna_plan_info(plan)->launch_count == 2);
        refused += status != LACUNA_OK;
        lacuna_plan_close(plan);
    }
    cr_assert_gt(refused, 50);
    free(sound);
    free(copy);
}

Test(db, a_read_only_folder_serves) {
    store_echo(echo_entry(), NULL);
    cr_assert(chmod("test.db", 0444) == 0 && chmod(".", 0555) == 0);
    bool root = geteuid() == 0; /* whom permissions do not bind */
    cr_assert(!root || seteuid(65534) == 0);
    lacuna_plan *plan;
    lacuna_db *db;
    LC_ASSERT_OK(prepare_echo(&echo_problem, 0, &plan, &err));
    LC_ASSERT_OK(lc_store_open("test.db", &db, &err));
    LC_ASSERT_FAILS(lc_store_cubin(db, lc_hash_format("new"), &(lc_cubin){"x", 1}, &err), LACUNA_DATABASE, "readonly");
    lacuna_db_close(db);
    lacuna_plan_close(plan);
    cr_assert((!root || seteuid(0) == 0) && chmod(".", 0755) == 0);
}

Test(db, a_path_is_only_a_path) {
    const char *const paths[] = {":memory:", "file:a?mode=ro", "새 폴더/100% #1.db"};
    for (int i = 0; i < 3; i++) {
        lacuna_db *db;
        LC_ASSERT_OK(lc_store_open(paths[i], &db, &err));
        lacuna_db_close(db);
        cr_assert_eq(access(paths[i], F_OK), 0, "%s", paths[i]);
    }
}

static void check_fixture_entry(const lacuna_entry *entry, void *count) {
    cr_assert_str_eq(entry->problem.pattern, "echo");
    cr_assert(entry->problem.k_len == 4096 && entry->arch == 90 && entry->compiled && !entry->stale);
    ++*(int *)count;
}

/* Its manifest is for a layout of the kernels' parameter that no version has. */
Test(db, a_file_of_format_1_opens) {
    char *sql = lc_test_read(FIXTURE_FOLDER "/format-1.sql", NULL);
    lc_test_sql("test.db", sql);
    free(sql);
    int count = 0;
    LC_ASSERT_OK(lacuna_db_list("test.db", check_fixture_entry, &count, &err));
    cr_assert_eq(count, 1);
    expect_refusal(LACUNA_NOT_FOUND, "another version of Lacuna built it");
    store_echo(echo_entry(), NULL);
    lacuna_plan *plan;
    LC_ASSERT_OK(prepare_echo(&echo_problem, 0, &plan, &err));
    lacuna_plan_close(plan);
}
