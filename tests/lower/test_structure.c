/* What the lowerings of known patterns look like, and how much they compute. */
#include <math.h>
#include <stb_ds.h>

#include "common/error.h"
#include "gen/emit/emit.h"
#include "gen/lower/parts.h"
#include "tests/lower/cover.h"

static const lc_lowering *named(lc_lowering **lowerings, const char *name) {
    for (int i = 0; i < arrlen(lowerings); i++)
        if (strcmp(lc_lowering_name(lowerings[i]), name) == 0)
            return lowerings[i];
    cr_assert_fail("there is no lowering '%s'", name);
    return NULL;
}

/* The code of a lowering, less its comments. */
static char *code_of(const char *body, const char *name) {
    char *script, *text;
    size_t bytes;
    cr_assert(asprintf(&script, "return function(q, k, head) %s end", body) > 0);
    lc_pattern *pattern = lc_test_pattern(script, NULL);
    lc_lowering **lowerings;
    LC_ASSERT_OK(lc_lower(pattern, false, &lowerings, &err));
    const lc_lowering *lowering = named(lowerings, name);
    FILE *out = open_memstream(&text, &bytes);
    for (int pass = 0; pass < lc_pass_count(lowering); pass++)
        lc_emit_pass(out, lc_pass_at(lowering, pass), (lc_tile_shape){64, 64});
    fclose(out);
    for (char *comment; (comment = strstr(text, "\n// "));)
        memmove(comment, strchr(comment + 1, '\n'), strlen(strchr(comment + 1, '\n')) + 1);
    lc_lowerings_free(lowerings);
    lc_pattern_free(pattern);
    free(script);
    return text;
}

Test(structure, spellings_get_the_same_code) {
    static const char *const groups[][10] = {
        {"plain", "return math.abs(q - k) <= 32", "return k >= q - 32 and k < q + 33",
         "return math.max(q - k, k - q) <= 65 / 2", "local d = q - k; if d < 0 then d = -d end; return d <= 32",
         "return not (k > q + 32 or k < math.max(q - 32, 0))", "return (q - k) ^ 2 <= 32 ^ 2",
         "return math.abs(q - k) / 3 < 11", "for d = -32, 32 do if k == q + d then return true end end return false"},
        {"plain", "return k <= q and q // 64 == k // 64", "return k <= q and k >= q - q % 64",
         "return k < q + 1 and k & ~63 == q & ~63", "return q >= k and math.floor(k / 64) >= math.floor(q / 64)",
         "return k - k % 64 == q - q % 64 and (k < q or k == q)"},
        {"token-order", "return k <= q and (q - k < 100 or k < 4)",
         "return k <= q and q - k < 100 or k <= q and k <= 3",
         "if k > q then return false elseif k < 4 then return true else return k + 100 > q end",
         "local seen = q - k < 100; for i = 0, 3 do seen = seen or k <= i end; return seen and k <= q"},
        {"views", "return k <= q and (q - k < 16 or (q - k) % 16 == 0)",
         "return k <= q and (q % 16 == k % 16 or k > q - 16)",
         "if k > q then return false end; if (k - q) & 15 < 1 then return true end; return q - k <= 15",
         "local d = math.abs(q - k); return k <= q and (d < 16 or d % 16 == 0)",
         "return k <= q and (q - k < 16 or math.fmod(q - k, 16) == 0)",
         "return k <= q and (q - k < 16 or (q ~ k) & 15 == 0)"},
        {"views", "return k <= q and q - k <= 400 and (q - k) % 4 == 0",
         "for i = 0, 100 do if k == q - 4 * i then return true end end return false"},
        {"views", "return q // 256 == k // 256 and q % 32 // 8 == k % 32 // 8",
         "local function cell(t) return t // 256 * 4 + t % 32 // 8 end; return cell(q) == cell(k)"},
        {"views", "return q // 8 == k // 8 or k % 32 >= 24", "return k // 8 == q // 8 or not (k & 31 < 24)"},
        {"boxes",
         "local function near(a, b) return math.abs(math.min(math.max(a, 3), 28) - b) <= 3 end\n"
         "return near(q % 32, k % 32) and near(q // 32, k // 32)",
         "local function near(a, b) if a < 3 then a = 3 elseif a > 28 then a = 28 end; return b >= a - 3 and b <= a + "
         "3 end\n"
         "return near(q // 32, k // 32) and near(q - q // 32 * 32, k & 31)"},
    };
    for (int group = 0; group < LC_COUNT(groups); group++) {
        char *first = code_of(groups[group][1], groups[group][0]);
        for (const char *const *body = &groups[group][2]; *body; body++) {
            char *other = code_of(*body, groups[group][0]);
            cr_expect(strcmp(first, other) == 0, "'%s' differs from '%s'", *body, groups[group][1]);
            free(other);
        }
        free(first);
    }
}

static int64_t pairs_of(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_input *inputs) {
    int64_t pairs, empty_rows;
    LC_ASSERT_OK(lc_count_slice(pattern, problem, inputs, -1, -1, &pairs, &empty_rows, &err));
    return pairs;
}

Test(structure, known_pair_counts) {
    static const struct {
        const char *name, *parameters;
        int tokens;
        int64_t pairs;
    } cases[] = {
        {"local", "window=64", 1024, 65504},
        {"sliding_window", "window=4096", 8192, 25167872},
        {"sliding_window", "window=4096", 1 << 20, (INT64_C(4096) << 20) - 4096 * 4095 / 2},
        {"blocks_and_columns", "stride=64", 1024, 80896},
        {"blocks_and_columns", "stride=256", 16384, 5226496},
        {"bigbird_tokens", "random=0", 1024, 188320},
        {"fixed", "stride=128 summary=32", 1024, 180736},
        {"longformer", "globals=1", 4096, 2043134},
        {"neighbourhood", "grid=16x32x64 window=7x15x15", 32768, 32768 * 7 * 15 * 15},
    };
    for (int i = 0; i < LC_COUNT(cases); i++) {
        lc_pattern *pattern = lc_test_pattern(cases[i].name, cases[i].parameters);
        lacuna_problem problem = {
            .heads = 2, .kv_heads = 1, .batch = 3, .q_len = cases[i].tokens, .k_len = cases[i].tokens};
        cr_expect_eq(pairs_of(pattern, &problem, NULL), 6 * cases[i].pairs, "%s", cases[i].name);
        lc_pattern_free(pattern);
    }
}

/* The area of the tiles that run at 64 x 64, in the best tight lowering, over the pairs that the mask has. The
 * plain one is left out where there is another, since its census is slow. */
static double overhead(const lc_pattern *pattern, int tokens, bool transposed) {
    lacuna_problem problem = {.heads = 1, .kv_heads = 1, .batch = 1, .q_len = tokens, .k_len = tokens};
    lacuna_input inputs[LACUNA_MAX_INPUTS] = {0};
    lc_lowering **lowerings;
    LC_ASSERT_OK(lc_sample_inputs(pattern, &problem, inputs, &err));
    LC_ASSERT_OK(lc_lower(pattern, transposed, &lowerings, &err));
    double least = INFINITY;
    for (int i = 0; i < lc_most(arrlen(lowerings) - 1, 1); i++) {
        double tiles = 0;
        for (int pass = 0; pass < lc_pass_count(lowerings[i]); pass++)
            tiles +=
                lc_take_census(lc_pass_at(lowerings[i], pass), (lc_tile_shape){64, 64}, 1, &problem, inputs, 0).tiles;
        least = lc_lowering_is_tight(lowerings[i]) ? fmin(least, tiles * 64 * 64) : least;
    }
    least /= (double)pairs_of(pattern, &problem, inputs);
    lc_lowerings_free(lowerings);
    lc_sample_inputs_free(inputs);
    return least;
}

Test(structure, the_area_follows_the_pairs) {
    static const struct {
        const char *source, *parameters;
        int tokens;
        double most;
    } cases[] = {
        {"causal", NULL, 32768, 1.5},
        {"sliding_window", "window=1024", 32768, 1.5},
        {"sliding_window", "window=128", 32768, 2.5},
        {"local", NULL, 16384, 1.5},
        {"streaming", NULL, 32768, 1.5},
        {"documents", NULL, 32768, 1.5},
        {"documents", "inner=dilated", 32768, 2.5},
        {"documents", "inner=blocks_and_columns", 32768, 2.5},
        {"longformer", "globals=64", 4096, 1.5},
        {"longformer", NULL, 16384, 1.5},
        {"longformer", "dilation=4x2", 16384, 1.5},
        {"bigbird", NULL, 4096, 1.5},
        {"bigbird", "given=true", 4096, 1.5},
        {"blocks_and_columns", NULL, 16384, 2.5},
        {"strided", NULL, 16384, 2.5},
        {"fixed", NULL, 16384, 1.5},
        {"dilated", NULL, 32768, 1.5},
        {"longnet", NULL, 32768, 1.5},
        {"neighbourhood", NULL, 16384, 4},
        {"neighbourhood", "window=13 dilation=4", 16384, 4},
        {"neighbourhood", "grid=16x32x64 window=7x15x15", 32768, 3},
        {"sliding_tiles", "tiles=4x4x6", 37120, 1.5},
        {"local ids = input.integers('ids'); return function(q, k) return ids[q] == ids[k] end", NULL, 32768, 1.5},
        {"return function(q, k) return math.sqrt((q // 128 - k // 128) ^ 2 + (q % 128 - k % 128) ^ 2) <= 20 end", NULL,
         8192, 5},
    };
    for (int i = 0; i < LC_COUNT(cases); i++) {
        lc_pattern *pattern = lc_test_pattern(cases[i].source, cases[i].parameters);
        for (int transposed = 0; transposed < 2; transposed++) {
            double found = overhead(pattern, cases[i].tokens, transposed);
            cr_expect(found >= 1 && found <= cases[i].most, "case %d%s computes %.2f times its pairs", i,
                      transposed ? ", transposed," : "", found);
        }
        lc_pattern_free(pattern);
    }
}

Test(structure, discs_and_diamonds_are_walked_in_boxes) {
    static const char *const shapes[] = {"x * x + y * y <= 36", "math.sqrt(x ^ 2 + y ^ 2) <= 6",
                                         "math.abs(x) + math.abs(y) <= 6"};
    for (int i = 0; i < LC_COUNT(shapes); i++) {
        char script[200];
        snprintf(script, sizeof script,
                 "return function(q, k) local x, y = q %% 128 - k %% 128, q // 128 - k // 128; return %s end",
                 shapes[i]);
        lc_pattern *pattern = lc_test_pattern(script, NULL);
        cr_expect_lt(overhead(pattern, 4096, false), 7, "%s", shapes[i]);
        lc_pattern_free(pattern);
    }
}

Test(structure, a_long_mask_with_no_structure_is_counted_on_a_sample) {
    lc_pattern *pattern = lc_test_pattern("return function(q, k) return random.draw(10, 0, q, k) == 0 end", NULL);
    for (int tokens = 256; tokens <= 65536; tokens *= 256) {
        lacuna_problem problem = {.heads = 1, .kv_heads = 1, .batch = 1, .q_len = tokens, .k_len = tokens};
        double pairs;
        bool sampled;
        LC_ASSERT_OK(lc_estimate_pairs(pattern, &problem, NULL, &pairs, &sampled, &err));
        cr_expect_eq(sampled, tokens > 256);
        cr_expect_float_eq(pairs / tokens / tokens, 0.1, 0.002);
    }
    lc_pattern_free(pattern);
}

Test(structure, a_flag_amid_and_and_or_keeps_the_gap_out_of_range) {
    lc_pattern *pattern = lc_test_pattern(
        "local g = input.flags('g'); return function(q, k) return k <= q and (q - k < 100 or g[k] and k < 4) end",
        NULL);
    lc_lowering **lowerings;
    LC_ASSERT_OK(lc_lower(pattern, false, &lowerings, &err));
    for (int i = 0; i < arrlen(lowerings); i++)
        if (lc_lowering_is_tight(lowerings[i]))
            cr_expect_eq(lc_part_count(lc_pass_at(lowerings[i], 0)), 2, "%s", lc_lowering_name(lowerings[i]));
    lc_lowerings_free(lowerings);
    lc_pattern_free(pattern);
}

Test(structure, only_a_hull_over_a_gap_is_not_tight) {
    static const char *const names[] = {"sliding_window", "streaming"};
    for (int i = 0; i < LC_COUNT(names); i++) {
        lc_pattern *pattern = lc_test_pattern(names[i], NULL);
        lc_lowering **lowerings;
        LC_ASSERT_OK(lc_lower(pattern, false, &lowerings, &err));
        cr_expect_eq(arrlen(lowerings), 1 + i);
        cr_expect_eq(lc_lowering_is_tight(arrlast(lowerings)), i == 0);
        cr_expect_eq(lc_part_count(lc_pass_at(lowerings[0], 0)), 1 + i);
        cr_expect_null(lc_lowering_fallback_reason(lowerings[0]));
        lc_lowerings_free(lowerings);
        lc_pattern_free(pattern);
    }
}

Test(structure, large_masks_fall_back_with_a_reason) {
    static const char *const cases[][2] = {
        {"return function(q, k) for i = 1, 60 do if q // 4 == i * 7 % 23 and k // 4 == i * 11 % 29 then return true "
         "end end return false end",
         "too many terms"},
        {"return function(q, k) for i = 2, 21 do if not (q % i == 0 or k % (i + 1) > 0) then return false end end "
         "return true end",
         "too many terms"},
        {"return function(q, k) return math.sin(q * k) > 0.5 end", "every element in range"},
    };
    for (int i = 0; i < LC_COUNT(cases); i++) {
        lc_pattern *pattern = lc_test_pattern(cases[i][0], NULL);
        lc_lowering **lowerings;
        LC_ASSERT_OK(lc_lower(pattern, false, &lowerings, &err));
        const char *reason = lc_lowering_fallback_reason(arrlast(lowerings));
        cr_expect(reason && strstr(reason, cases[i][1]), "case %d: %s", i, reason);
        lc_test_cover(pattern, &(lacuna_problem){.heads = 1, .kv_heads = 1, .batch = 1, .q_len = 90, .k_len = 101}, i);
        lc_lowerings_free(lowerings);
        lc_pattern_free(pattern);
    }
}

Test(structure, an_input_name_stays_text) {
    lc_graph *graph = lc_graph_new();
    int input = lc_graph_add_input(graph, &(lacuna_input_declaration){"a\n#error\\", LACUNA_INPUT_FLAGS});
    char text[64] = "";
    FILE *out = fmemopen(text, sizeof text, "w");
    lc_print(out, graph, lc_make(graph, LC_INPUT, input, 2, (lc_expr[]){lc_int(graph, 0), lc_var(graph, LC_K)}));
    fclose(out);
    cr_expect_str_eq(text, "a__error_[k]");
    lc_graph_free(graph);
}

Test(structure, rectangles_are_classed_for_any_data) {
    lc_pattern *pattern = lc_test_pattern("documents", "inner=sliding_window");
    lc_classifier *classifier = lc_classifier_new(pattern, true);
    lc_point at = {.variables = {[LC_Q_LEN] = {1 << 30}, [LC_K_LEN] = {1 << 30}}};
    lc_tokens queries = {1 << 29, (1 << 29) + 100};
    cr_expect_eq(lc_class_rectangle(classifier, &at, queries, (lc_tokens){0, queries.begin - 4095}), LC_EMPTY);
    cr_expect_eq(lc_class_rectangle(classifier, &at, queries, (lc_tokens){0, queries.begin - 4094}), LC_MASKED);
    cr_expect_eq(lc_class_rectangle(classifier, &at, queries, (lc_tokens){queries.end, 1 << 30}), LC_EMPTY);
    lc_classifier_free(classifier);
    lc_pattern_free(pattern);
}
