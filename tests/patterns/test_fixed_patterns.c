/* The shipped patterns that read no inputs, against their published definitions and counts. */
#include <math.h>

#include "gen/embedded/embedded.h"
#include "tests/patterns/compare.h"

DEFINE(everything, 1)
DEFINE(causal, j <= i)
DEFINE(local_9, abs(i - j) <= 4)
DEFINE(window_7, 0 <= i - j && i - j < 7)
DEFINE(streaming_3_7, j <= i && (j < 3 || i - j <= 6))
DEFINE(chunks_of_12, j <= i && i / 12 == j / 12)
DEFINE(band_5_2, -5 <= j - i && j - i <= 2)
DEFINE(band_5_open, -5 <= j - i)
DEFINE(nothing, 0)

Test(patterns, windows) {
    compare("dense", NULL, everything, 9);
    compare("causal", NULL, causal, 20);
    compare_rows("causal", NULL, causal, 5, 2, NULL);
    compare_rows("causal", NULL, causal, 2, 5, NULL);
    compare("local", "window=9", local_9, 40);
    compare("sliding_window", "window=7", window_7, 40);
    compare("sliding_window", "window=none", causal, 20);
    compare("streaming", "sinks=3 window=7", streaming_3_7, 40);
    compare("chunked", "chunk=12", chunks_of_12, 40);
    compare("band", "left=5 right=2", band_5_2, 40);
    compare("band", "left=5 right=none", band_5_open, 40);
    compare("band", "left=7 right=-8", nothing, 40);
    compare("softcap", "window=7", window_7, 20);
    compare("gpt_oss", "window=7", window_7, 20);
    compare("alibi", NULL, causal, 20);
    compare("alibi", "causal=false", everything, 9);
}

DEFINE(blocks_and_columns_6, i / 6 == j / 6 || j % 6 == 0)
DEFINE(strided_alone, j <= i && (i - j) % 6 == 0)
DEFINE(strided_with_window, j <= i && (i - j <= 6 || (i - j) % 6 == 0))
DEFINE(fixed_16_2_4, j <= i && (i / 16 == j / 16 || (16 - (h % 4 + 1) * 2 <= j % 16 && j % 16 < 16 - h % 4 * 2)))
DEFINE(dilated_5_3, j <= i && (i - j) % 3 == 0 && (i - j) / 3 < 5)

static int longnet_both_ways(int i, int j, int h, int n) {
    static const int segments[] = {8, 16, 32}, dilations[] = {1, 2, 8};
    int count = 0;
    (void)n;
    for (int b = 0; b < LC_COUNT(segments); b++) {
        int w = segments[b], r = dilations[b], offset = h / (int)ceil((double)HEADS / r);
        count += i / w == j / w && i % w % r == offset && j % w % r == offset;
    }
    return count;
}
DEFINE(longnet, j <= i ? longnet_both_ways(i, j, h, n) : 0)

Test(patterns, strides) {
    compare("blocks_and_columns", "stride=6", blocks_and_columns_6, 40);
    compare("strided", "stride=6 window=0", strided_alone, 40);
    compare("strided", "stride=6", strided_with_window, 40);
    compare("fixed", "stride=16 summary=2 groups=4", fixed_16_2_4, 50);
    compare("dilated", "keys=5 dilation=3", dilated_5_3, 40);
    compare("longnet", "segments=8x16x32 dilations=1x2x8", longnet, 70);
    compare("longnet", "segments=8x16x32 dilations=1x2x8 causal=false", longnet_both_ways, 64);
}

static int at_most(int a, int b) { return a < b ? a : b; }

static bool on_axis(int x, int y, int n, int kernel, int dilation, int stride, bool is_causal) {
    int p = x / dilation, u = y / dilation, length = (int)ceil((double)(n - x % dilation) / dilation);
    int e = at_most(p / stride * stride + (is_causal ? stride - 1 : stride / 2), length - 1);
    int a = e < kernel / 2 ? 0 : at_most(e - kernel / 2, length - kernel);
    return x % dilation == y % dilation && (is_causal ? e - kernel < u && u <= p : a <= u && u < a + kernel);
}
DEFINE(line, on_axis(i, j, 41, 6, 3, 2, false))
DEFINE(image, on_axis(i / 9, j / 9, 7, 3, 1, 1, false) && on_axis(i % 9, j % 9, 9, 3, 1, 1, false))
DEFINE(video, on_axis(i / 30, j / 30, 5, 3, 1, 2, true) && on_axis(i / 6 % 5, j / 6 % 5, 5, 2, 2, 1, false) &&
                  on_axis(i % 6, j % 6, 6, 4, 1, 3, false))

Test(patterns, neighbourhoods) {
    compare("neighbourhood", "grid=41 window=6 dilation=3 stride=2", line, 41);
    compare("neighbourhood", "grid=7x9 window=3", image, 63);
    compare("neighbourhood", "grid=5x5x6 window=3x2x4 dilation=1x2x1 stride=2x1x3 causal=1x0x0", video, 150);
    compare("neighbourhood", "grid=2 window=3", everything, 2);
}

DEFINE(longformer_first_2, i < 2 || j < 2 || (abs(i - j) <= 3 * (h % 2 + 1) && (i - j) % (h % 2 + 1) == 0))
DEFINE(bigbird_fixed_part, abs(i / 4 - j / 4) <= 1 || i < 4 || j < 4 || i / 4 == (n - 1) / 4 || j / 4 == (n - 1) / 4)
DEFINE(bigbird_evaluation, i < 4 || i / 4 == (n - 1) / 4 ? 1 : bigbird_fixed_part(i, j, h, n) + 3 * (j < 4))

Test(patterns, global_tokens) {
    compare("longformer", "window=6 globals=2 dilation=1x2", longformer_first_2, 40);
    compare("bigbird", "block=4 random=0", bigbird_fixed_part, 42);
    compare("bigbird_itc", "block=4", bigbird_evaluation, 48);
}

static int64_t count_pairs(const char *name, const char *parameters, int tokens) {
    lc_pattern *pattern = lc_test_pattern(name, parameters);
    lc_tape *tape = lc_tape_new(pattern->graph, 1, &pattern->mask);
    lc_point point = {.variables = {[LC_HEADS] = {1}, [LC_Q_LEN] = {tokens}, [LC_K_LEN] = {tokens}}};
    int64_t pairs = 0;
    for (int pair = 0; pair < tokens * tokens; pair++) {
        point.variables[LC_Q].integer = pair / tokens;
        point.variables[LC_K].integer = pair % tokens;
        pairs += lc_tape_run(tape, &point, pair % tokens ? LC_BIT(LC_K) : LC_EVERYTHING)->integer;
    }
    lc_tape_free(tape);
    lc_pattern_free(pattern);
    return pairs;
}

Test(patterns, have_the_published_counts) {
    cr_expect_eq(count_pairs("local", "window=64", 1024), 65504);
    cr_expect_eq(count_pairs("sliding_window", "window=32", 1024), 32272);
    cr_expect_eq(count_pairs("blocks_and_columns", "stride=64", 1024), 80896);
    cr_expect_eq(count_pairs("strided", "stride=32 window=0", 1024), 16896);
    cr_expect_eq(count_pairs("fixed", "stride=128 summary=32 groups=4", 1024), 180736);
    cr_expect_eq(count_pairs("bigbird_tokens", "random=0", 1024), 188320);
    cr_expect_eq(count_pairs("bigbird_half_open", "random=0", 1024), 187392);
    cr_expect_eq(count_pairs("bigbird", "block=1 random=0", 64), 436);
}

Test(patterns, random_keys_are_as_many_as_chance_says) {
    enum { N = 256, DRAWS = 16 };
    double hidden = N * N - (double)count_pairs("bigbird_half_open", "window=8 globals=2 random=0", N);
    double added = (double)count_pairs("bigbird_half_open", "window=8 globals=2 random=16", N) - (N * N - hidden);
    cr_expect_float_eq(added, hidden * (1 - pow(1 - 1.0 / N, DRAWS)), 60);
    /* Distinct draws never repeat, so as many as there are keys take all. */
    cr_expect_eq(count_pairs("bigbird_tokens", "window=0 globals=0 random=40", 40), 40 * 40);
    int64_t first = count_pairs("bigbird", "block=2 seed=1", N), second = count_pairs("bigbird", "block=2 seed=2", N);
    int64_t fixed = count_pairs("bigbird", "block=2 random=0", N);
    cr_expect(first != second && first - fixed > 3 * 2 * N * 0.85 && first - fixed <= 3 * 2 * N);
}

static double score_of(const lc_pattern *pattern, double s, int distance, int head, int heads) {
    lc_point point = {
        .variables = {[LC_Q] = {distance}, [LC_HEAD] = {head}, [LC_HEADS] = {heads}, [LC_SCORE] = {.real = s}}};
    return lc_evaluate(pattern->graph, pattern->score, &point).real;
}

Test(patterns, scores) {
    lc_pattern *alibi = lc_test_pattern("alibi", NULL), *softcap = lc_test_pattern("softcap", "cap=30");
    for (int heads = 1; heads <= 130; heads++) {
        int power = 1 << (int)log2(heads);
        for (int h = 0; h < heads; h++) {
            double slope = h < power ? exp2(-8.0 * (h + 1) / power) : exp2(-4.0 * (2 * (h - power) + 1) / power);
            cr_assert_float_eq(score_of(alibi, 1, 10, h, heads), 1 - 10 * slope, 1e-12);
        }
    }
    cr_expect_float_eq(score_of(softcap, 45, 0, 0, 1), 30 * tanh(1.5), 1e-12);
    lc_pattern_free(alibi);
    lc_pattern_free(softcap);
}

Test(patterns, each_loads_with_its_defaults_and_opens_with_a_summary) {
    int shipped = 0;
    for (const lc_embedded_file *file = lc_embedded_files; file->path; file++) {
        char name[64];
        if (sscanf(file->path, "patterns/%63[^.]", name) != 1)
            continue;
        lc_pattern *pattern = lc_test_pattern(name, NULL), *again = lc_test_pattern(name, pattern->defaults);
        cr_expect_str_eq(pattern->hash, again->hash);
        cr_expect(strncmp(file->text, "-- ", 3) == 0 && file->text[strcspn(file->text, "\n") - 1] == '.', "%s", name);
        lc_pattern_free(pattern);
        lc_pattern_free(again);
        shipped++;
    }
    cr_expect_geq(shipped, 29);
}
