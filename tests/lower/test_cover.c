/* Every lowering counts every pair as often as the mask says: for the shipped patterns, and for seeded random unions.
 */
#include <criterion/criterion.h>

#include "common/error.h"
#include "templates/base/random.h"
#include "tests/lower/cover.h"

static void cover_ragged(const lc_pattern *pattern, int seed) {
    int k_len = 60 + (int)(lc_random_hash(seed, 10) % 60), other = 1 + (int)(lc_random_hash(seed, 11) % 140);
    lacuna_problem problem = {.heads = 6, .kv_heads = 3, .batch = 2, .q_len = seed % 2 ? other : k_len, .k_len = k_len};
    lc_test_cover(pattern, &problem, seed);
}

Test(cover, shipped_patterns) {
    static const char *const cases[][2] = {
        {"dense"},
        {"causal"},
        {"local", "window=13"},
        {"streaming", "sinks=3 window=20"},
        {"chunked", "chunk=24"},
        {"blocks_and_columns", "stride=12"},
        {"strided", "stride=7"},
        {"fixed", "stride=32 summary=8 groups=3"},
        {"dilated", "keys=9 dilation=4"},
        {"longnet", "segments=16x32x64 dilations=1x2x4"},
        {"longformer", "window=10 padded=true"},
        {"longformer", "window=10 dilation=1x2x3 globals=5"},
        {"bigbird", "block=8"},
        {"bigbird", "block=8 given=true"},
        {"bigbird_itc", "block=8"},
        {"bigbird_itc", "block=8 given=true"},
        {"bigbird_tokens", "window=8 globals=4 random=5"},
        {"bigbird_tokens", "window=8 globals=4 random=5 given=true"},
        {"documents"},
        {"documents", "inner=streaming"},
        {"prefix_lm"},
        {"gemma3_images", "window=30"},
        {"tree", "window=40"},
        {"neighbourhood", "grid=120 window=9 dilation=3"},
        {"neighbourhood", "grid=10x12 window=3x5"},
        {"neighbourhood", "grid=10x12 window=3x3 dilation=2x3"},
        {"neighbourhood", "grid=11x11 window=3x4 dilation=2 stride=2"},
        {"neighbourhood", "grid=4x5x6 window=2x3x3 causal=1x0x0"},
        {"sliding_tiles", "tiles=3x4x3 tile=2 window=1x3x3x3x1x1"},
        {"selected_blocks", "block=8 entries=3"},
        {"selected_blocks", "block=5 entries=3 query_block=4"},
        {"selected_tokens", "entries=11"},
        {"moba", "block=16"},
    };
    for (int i = 0; i < LC_COUNT(cases); i++) {
        lc_pattern *pattern = lc_test_pattern(cases[i][0], cases[i][1]);
        for (int turn = 0; turn < 3; turn++)
            cover_ragged(pattern, 3 * i + turn);
        lc_pattern_free(pattern);
    }
}

Test(cover, random_unions) {
    for (int seed = 0; seed < 300; seed++) {
        char *script = lc_test_random_union(seed);
        lc_pattern *pattern = lc_test_pattern(script, NULL);
        cover_ragged(pattern, seed);
        lc_pattern_free(pattern);
        free(script);
    }
}
