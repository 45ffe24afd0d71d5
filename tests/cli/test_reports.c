/* The commands that only look: show, explain, emit and model. */
#include <stb_image.h>
#include <stdio.h>
#include <string.h>

#include "tests/cli/harness.h"

COMMAND_SUITE(reports);

Test(reports, show_counts_the_pairs_of_one_head_exactly) {
    cr_expect_eq(number_at(succeeds_with_json("lacuna show local --set window=64 --tokens 1024 --json"), "pairs"),
                 65504);
    cr_expect_eq(number_at(succeeds_with_json("lacuna show sliding_window --tokens 8192 --json"), "pairs"), 25167872);
    cr_expect_eq(number_at(succeeds_with_json("lacuna show sliding_window --tokens 1m --json"), "pairs"),
                 4096.0 * (1 << 20) - 2048 * 4095);

    const cJSON *json = succeeds_with_json("lacuna show causal --tokens 4 --queries 10 --json");
    cr_expect(number_at(json, "pairs") == 10 && number_at(json, "empty_rows") == 6 &&
              number_at(json, "density") == 0.25);
    write_text("by_head.lua", "return function(q, k, head) return k <= head end");
    cr_expect_eq(number_at(succeeds_with_json("lacuna show by_head.lua --tokens 100 --head 6 --json"), "pairs"), 700);
}

Test(reports, show_draws_a_small_mask_cell_by_cell) {
    cr_expect(
        strstr(succeeds("lacuna show sliding_window --set window=2 --tokens 3"), "│██    │\n│████  │\n│  ████│\n"));
}

/* Draws the mask on a million tokens, and compares each pixel with `inked`. */
static void expect_picture(const char *mask, bool (*inked)(int row, int column)) {
    write_text("mask.lua", mask);
    succeeds("lacuna show mask.lua --tokens 1m --png mask.png --size 64 --json");
    int width, height, channels;
    unsigned char *pixels = stbi_load("mask.png", &width, &height, &channels, 1);
    cr_assert(pixels && width == 64 && height == 64);
    for (int i = 0; i < 64 * 64; i++)
        cr_assert_eq(pixels[i] < 230, inked(i / 64, i % 64), "%s at row %d, column %d", mask, i / 64, i % 64);
    stbi_image_free(pixels);
}

static bool on_diagonal(int row, int column) { return row == column; }
static bool in_every_eighth_column(int row, int column) { return column % 8 == 0 && row >= column; }
static bool on_cross(int row, int column) { return row == 42 || column == 42; }

Test(reports, show_keeps_structures_that_are_one_token_wide) {
    expect_picture("return function(q, k) return q == k end", on_diagonal);
    expect_picture("return function(q, k) return k <= q and k % 131072 == 777 end", in_every_eighth_column);
    expect_picture("return function(q, k) return q == 700001 or k == 700001 end", on_cross);
}

Test(reports, explain_counts_useful_and_computed_pairs_alike) {
    const cJSON *json = succeeds_with_json(
        "lacuna explain sliding_window --tokens 8k --batch 2 --heads 8 --kv-heads 2 --arch sm_90 --json");
    const double useful = number_at(json, "useful_pairs"), computed = number_at(json, "computed_pairs");
    cr_expect_eq(useful, 25167872.0 * 16);
    cr_expect(computed >= useful && computed < 1.5 * useful);
    cr_expect(number_at(json, "shared_bytes") > 0 && number_at(json, "floor_us") > 0);
    cr_expect(cJSON_IsNull(json_at(json, "fallback")));

    const char *words = succeeds("lacuna explain strided --arch sm_90");
    cr_expect(strstr(words, "Pass 2") && strstr(words, "Part 1") && strstr(words, "Workspace"), "%s", words);
}

Test(reports, explain_compares_the_shardings_of_a_ring) {
    const cJSON *json = succeeds_with_json("lacuna explain causal --tokens 64k --heads 8 --ranks 4 --json");
    cr_expect_str_eq(text_at(json, "best"), "zigzag");
    cr_expect_eq(number_at(json, "shardings.zigzag.balance"), 1);
    cr_expect_eq(number_at(json, "shardings.contiguous.ranks.0.sent_bytes"), 3.0 * 16384 * 8 * 256 * 2);
    const char *words = succeeds("lacuna explain streaming --tokens 64k --ranks 2");
    cr_expect(strstr(words, "With striped shards") && strstr(words, "Best: contiguous"), "%s", words);
    fails("lacuna explain causal --ranks 5000", "from 1 to 4096 ranks");
}

Test(reports, explain_says_why_a_mask_fell_back) {
    write_text("odd.lua", "return function(q, k) return (q ~ k) * (q + k) % 7 == 3 end");
    cr_expect(strlen(text_at(succeeds_with_json("lacuna explain odd.lua --tokens 512 --heads 1 --json"), "fallback")) >
              10);
}

Test(reports, emit_follows_the_architecture) {
    cr_expect(strstr(succeeds("lacuna emit sliding_window --arch sm_90"), "wgmma.mma_async"));
    const char *portable = succeeds("lacuna emit sliding_window --arch sm_80 --output k.cu && cat k.cu");
    cr_expect(strstr(portable, "mma.sync") && !strstr(portable, "wgmma.mma_async"));
}

Test(reports, model_gives_the_cache_of_llama_and_of_a_window) {
    write_text("llama.json", "{\"model_type\": \"llama\", \"num_key_value_heads\": 8}");
    const cJSON *json = succeeds_with_json("lacuna model llama.json --tokens 131072 --json");
    cr_expect_eq(number_at(json, "kv_cache_bytes"), 16.0 * (1 << 30));
    cr_expect_eq(number_at(json, "flops"), number_at(json, "full_attention.flops"));

    write_text("mistral.json", "{\"model_type\": \"mistral\"}");
    cr_expect_eq(number_at(succeeds_with_json("lacuna model mistral.json --tokens 131072 --json"), "kv_cache_bytes"),
                 512 << 20);
    json = succeeds_with_json("lacuna model mistral.json --tokens 8k --batch 3 --fp8 --json");
    cr_expect_eq(number_at(json, "kv_cache_bytes"), 3 * (256 << 20));
    cr_expect_eq(number_at(json, "flops"), 25167872.0 * 4 * 128 * 32 * 32 * 3);
    const char *words = succeeds("lacuna model mistral.json --tokens 1m");
    cr_expect(strstr(words, "Layers 0-31: sliding_window") && strstr(words, "131,040 tokens"), "%s", words);
}

Test(reports, model_names_only_patterns_that_are_shipped) {
    const char *const types[] = {"gemma2", "gemma3", "gpt_oss", "llama4", "modernbert", "longformer", "big_bird"};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        char line[128];
        snprintf(line, sizeof line, "echo '{\"model_type\": \"%s\"}' | lacuna model /dev/stdin --tokens 16k --json",
                 types[i]);
        const cJSON *json = succeeds_with_json(line);
        cr_expect(number_at(json, "flops") > 0 && number_at(json, "flops") < number_at(json, "full_attention.flops"),
                  "%s", types[i]);
    }
}
