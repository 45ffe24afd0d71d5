/* Help, errors in the arguments, and the problems that sweeps, models and job files stand for. */
#include <stdio.h>
#include <string.h>

#include "tests/cli/harness.h"

COMMAND_SUITE(arguments);

Test(arguments, every_command_has_help_with_examples) {
    const char *const commands[] = {"",         "patterns",  "show",      "explain",  "emit",    "build",
                                    "tune",     "run",       "model",     "db",       "db list", "db pack",
                                    "db merge", "db verify", "db export", "db import"};
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        char line[64], example[64];
        snprintf(line, sizeof line, "lacuna %s --help", commands[i]);
        snprintf(example, sizeof example, "Examples:\n  lacuna %s", commands[i]);
        cr_expect(strstr(succeeds(line), example), "%s", line);
    }
    cr_expect(strstr(succeeds("lacuna --version"), lacuna_version()));
}

Test(arguments, a_mistake_is_named) {
    write_text("wrong.lua", "local window = 4\nreturn function(q, k) return q - k < windw end\n");
    fails("lacuna", "Usage");
    fails("lacuna draw", "no command 'draw'");
    fails("lacuna show", "name a pattern");
    fails("lacuna show causal dense", "unexpected argument 'dense'");
    fails("lacuna show casual", "casual");
    fails("lacuna show wrong.lua", "wrong.lua:2");
    fails("lacuna show local --set widow=4", "widow");
    fails("lacuna show local --set window", "NAME=VALUE");
    fails("lacuna show local --set window=4,8", "only tune and build");
    fails("lacuna show causal --tokens 0", "from 1");
    fails("lacuna show causal --tokens 2048m", "2048m");
    fails("lacuna show causal --tokens 1e3", "1e3");
    fails("lacuna show causal --head 32", "32 heads");
    fails("lacuna show causal --tokens 8 --png missing/a.png", "cannot write missing/a.png");
    fails("lacuna emit causal --heads 6 --kv-heads 4", "multiple");
    fails("lacuna emit causal --dtype fp32", "fp16");
    fails("lacuna emit causal --arch hopper", "sm_90");
    fails("lacuna build causal --tensor-parallel 2", "--model");
    fails("lacuna model", "CONFIG");
    fails("lacuna db pack", "--output");
    fails("lacuna patterns causal >/dev/full", "standard output");
}

Test(arguments, patterns_lists_the_shipped_scripts_and_prints_one_that_loads) {
    cr_expect(strstr(succeeds("lacuna patterns"), "sliding_window window=4096\n    Mistral"));
    cr_expect_str_eq(text_at(succeeds_with_json("lacuna patterns gpt_oss --json"), "patterns.0.inputs.0"), "sinks");
    cr_expect_eq(number_at(succeeds_with_json(
                               "lacuna patterns causal >'my mask.lua' && lacuna show 'my mask.lua' --tokens 4 --json"),
                           "pairs"),
                 10);
}

static int problem_count(const cJSON *json) { return cJSON_GetArraySize(json_at(json, "problems")); }

Test(arguments, lists_sweep_every_combination) {
    const cJSON *json = succeeds_with_json(
        "lacuna tune streaming --set window=9 --set sinks=1,2 --set window=256,1k,256 --tokens 1k,1m --dry-run --json");
    cr_assert_eq(problem_count(json), 8);
    cr_expect_str_eq(text_at(json, "problems.7.parameters"), "sinks=2 window=1024");
    cr_expect_eq(number_at(json, "problems.7.tokens"), 1 << 20);
    fails("l=$(seq -s, 64); lacuna build streaming --set sinks=$l --set window=$l,65", "more than 4096 problems");
}

Test(arguments, a_model_is_covered_for_prefill_and_decoding) {
    write_text("config.json", "{\"model_type\": \"gpt_oss\"}");
    const cJSON *json = succeeds_with_json("lacuna build --model . --tokens 8k --tensor-parallel 4 --dry-run --json"),
                *problem;
    cr_expect_eq(problem_count(json),
                 2 * 2 * 3); /* kinds of layer, lengths, and prefill with two batches of decoding */
    int decoding = 0, full = 0;
    cJSON_ArrayForEach(problem, json_at(json, "problems")) {
        cr_expect(number_at(problem, "heads") == 16 && number_at(problem, "kv_heads") == 2);
        decoding += number_at(problem, "queries") == 1;
        full += !strstr(text_at(problem, "parameters"), "128");
    }
    cr_expect(decoding == 8 && full == 6);
    fails("lacuna build --model . --heads 4", "--heads cannot go with --model");
    fails("lacuna build causal --model .", "just one");
}

Test(arguments, a_job_file_holds_command_lines_with_paths_from_its_own_folder) {
    succeeds("mkdir fleet && lacuna patterns local >fleet/mine.lua");
    write_text("fleet/bert.json", "{\"model_type\": \"modernbert\"}");
    write_text(
        "fleet/jobs.json",
        "\xEF\xBB\xBF[{\"pattern\": \"mine.lua\", \"set\": {\"window\": [8, 16]}, \"kv_heads\": 8, \"fp8\": true},\r\n"
        "{\"model\": \"bert.json\", \"tokens\": \"1k\", \"arch\": [\"sm_80\", \"sm_90\"]}]\r\n");
    const cJSON *json = succeeds_with_json("lacuna build --jobs fleet/jobs.json --page-size 16 --dry-run --json");
    cr_assert_eq(problem_count(json), 2 + 4);
    cr_expect_str_eq(text_at(json, "problems.1.parameters"), "window=16");
    cr_expect_str_eq(text_at(json, "problems.1.options.0"), "fp8");
    cr_expect(number_at(json, "problems.5.page_size") == 16 && number_at(json, "problems.5.kv_heads") == 12);

    write_text("jobs.json", "{\"jobs\": [{\"pattern\": \"causal\"}, {\"pattern\": \"causal\", \"token\": 5}]}");
    fails("lacuna build --jobs jobs.json", "job 2: \"token\"");
}
