/* From tune and build to a shipped file. */
#include <string.h>

#include "tests/cli/harness.h"

COMMAND_SUITE(shipping);

#define SMALL " --tokens 100 --heads 1 --dim 64 "

static int entry_count(const char *line) { return cJSON_GetArraySize(json_at(succeeds_with_json(line), "entries")); }

Test(shipping, a_sweep_is_tuned_resumed_packed_and_run) {
    const cJSON *json =
        succeeds_with_json("lacuna tune sliding_window --set window=8,32 --candidates 1 --db tuned.db --json" SMALL);
    cr_expect_str_eq(text_at(json, "results.1.parameters"), "window=32");
    cr_expect_eq(cJSON_IsNull(json_at(json, "results.1.time_us")), cJSON_IsTrue(json_at(json, "results.1.simulated")));
    const char *words = succeeds("lacuna tune sliding_window --set window=8,32 --candidates 1 --db tuned.db" SMALL);
    cr_expect(strstr(words, "had a record already") && strstr(words, "winner\nsliding_window window=8 "), "%s", words);

    succeeds("mkdir ship && lacuna db pack --db tuned.db --output ship/ship.db && chmod a-w ship ship/ship.db");
    json =
        succeeds_with_json("lacuna run sliding_window --set window=32 --random --check --db ship/ship.db --json" SMALL);
    cr_expect(cJSON_IsFalse(json_at(json, "compiled")));
    cr_expect_eq(number_at(succeeds_with_json("lacuna db verify --db ship/ship.db --json"), "rerun"), 2);
    cr_expect_str_eq(succeeds("ls ship"), "ship.db\n");

    fails("lacuna db pack --db tuned.db --output ./tuned.db", "would replace");
    fails("head -c 5000 ship/ship.db >cut.db && lacuna db verify --db cut.db", "cut.db");
}

Test(shipping, build_needs_no_gpu_goes_on_after_a_failure_and_merges) {
    cr_expect_eq(entry_count("lacuna db list --json"), 0);
    fails("LD_LIBRARY_PATH= \"$LACUNA\" build causal --arch sm_52,sm_80 --db built.db" SMALL, "1 of 2 problems failed");
    cr_expect_eq(number_at(succeeds_with_json("lacuna db merge built.db --json"), "entries"), 1);
    const cJSON *json = succeeds_with_json("lacuna db list --json");
    cr_expect_str_eq(text_at(json, "entries.0.arch"), "sm_80");
    cr_expect_str_eq(text_at(json, "entries.0.state"), "not timed");
    cr_expect_str_eq(succeeds("lacuna db export"), "");
    fails("lacuna db import built.db", "db merge");
    fails("echo nonsense >choices && lacuna db import choices", "choices");
    fails("lacuna db list --db absent.db", "absent.db");
}

/* The signal waits for the database, which is made after the handler is set. */
Test(shipping, a_signal_stops_the_tuner_cleanly) {
    const char *status = succeeds("\"$LACUNA\" tune causal --db t.db 2>&1" SMALL "& "
                                  "until test -s t.db; do sleep 0.05; done; kill -INT $!; wait $!; echo $?");
    cr_expect(strstr(status, "resumes\n130\n"), "%s", status);
    succeeds("lacuna db verify --no-run --db t.db");
}

Test(shipping, merge_and_append_are_tuned_and_verified) {
    succeeds("lacuna tune --operation merge --db rows.db" SMALL);
    succeeds("lacuna build --operation append --fp8 --page-size 16 --db rows.db" SMALL);
    cr_expect_eq(number_at(succeeds_with_json("lacuna db verify --db rows.db --json"), "rerun"), 2);
}

/* The limit on a file's size stands in for a full disk. Unless it is ignored, it kills the writer. */
Test(shipping, a_full_disk_or_a_kill_leaves_the_old_pack) {
    succeeds("lacuna build --operation merge --db all.db" SMALL "&& echo old >ship.db");
    fails("trap '' XFSZ && ulimit -f 16 && lacuna db pack --db all.db --output ship.db", "ship.db");
    cr_expect_str_eq(succeeds("cat ship.db && ls ship*"), "old\nship.db\n");
    succeeds("! (ulimit -c 0 && ulimit -f 16 && lacuna db pack --db all.db --output ship.db)");
    cr_expect_str_eq(succeeds("cat ship.db"), "old\n");
    succeeds("lacuna db pack --db all.db --output ship.db && lacuna db verify --no-run --db ship.db");
}
