/* The shipped patterns that read inputs, against their published definitions. */
#include "templates/base/random.h"
#include "tests/patterns/compare.h"

enum { TOKENS = 40, ENTRIES = 3 };

#define INPUTS(...) ((lacuna_input[LACUNA_MAX_INPUTS]){__VA_ARGS__})
#define ROW(array)                                                                                                     \
    { array, .columns = LC_COUNT(array) }

static const uint8_t global[TOKENS] = {[0] = 1, [17] = 1, [38] = 1}, padding[TOKENS] = {[9] = 1, [38] = 1, [39] = 1};
DEFINE(longformer, abs(i - j) <= 3 || global[i] || global[j])
DEFINE(padded_longformer, !padding[i] && !padding[j] && longformer(i, j, h, n))
DEFINE(prefix_of_11, j <= i || j < 11)

Test(patterns, global_tokens_and_prefixes) {
    compare_rows("longformer", "window=6", longformer, TOKENS, TOKENS, INPUTS(ROW(global)));
    compare_rows("longformer", "window=6 padded=true", padded_longformer, TOKENS, TOKENS,
                 INPUTS(ROW(global), ROW(padding)));
    compare_rows("prefix_lm", NULL, prefix_of_11, TOKENS, TOKENS, INPUTS({(int32_t[]){11}, .columns = 1}));
}

static const int32_t offsets[] = {0, 1, 14, 14, 30, 37, 37};

static int in_documents(definition *inner, int i, int j, int h) {
    for (int d = 0; d + 1 < LC_COUNT(offsets); d++) {
        int first = offsets[d], end = offsets[d + 1];
        if (first <= i && i < end && first <= j && j < end)
            return inner(i - first, j - first, h, end - first);
    }
    return 0;
}
DEFINE(causal, j <= i)
DEFINE(streaming, j <= i && (j < 2 || i - j < 3))
DEFINE(ends, abs(i - j) <= 1 || i == 0 || j == 0 || i == n - 1 || j == n - 1)
DEFINE(causal_documents, in_documents(causal, i, j, h))
DEFINE(streaming_documents, in_documents(streaming, i, j, h))
DEFINE(bigbird_documents, in_documents(ends, i, j, h))

Test(patterns, documents_restart_their_inner_pattern) {
    const lacuna_input *inputs = INPUTS(ROW(offsets));
    compare_rows("documents", NULL, causal_documents, TOKENS, TOKENS, inputs);
    compare_rows("documents", "inner=alibi", causal_documents, TOKENS, TOKENS, inputs);
    compare_rows("documents", "inner=streaming sinks=2 window=3", streaming_documents, TOKENS, TOKENS, inputs);
    compare_rows("documents", "inner=bigbird block=1 random=0", bigbird_documents, TOKENS, TOKENS, inputs);
    lc_pattern *pattern = lc_test_pattern("documents", "inner=gpt_oss");
    cr_expect_eq(pattern->sink_input, 1);
    lc_pattern_free(pattern);
}

static const int32_t images[] = {3, 12, 12, 18, 30, 36};
static int image_of(int token) {
    return token >= 3 && token < 12 ? 1 : token >= 12 && token < 18 ? 2 : token >= 30 && token < 36 ? 3 : 0;
}
DEFINE(full_layer, j <= i || (image_of(i) && image_of(i) == image_of(j)))
DEFINE(local_layer, full_layer(i, j, h, n) && j > i - 5)

Test(patterns, image_spans) {
    compare_rows("gemma3_images", NULL, full_layer, TOKENS, TOKENS, INPUTS(ROW(images)));
    compare_rows("gemma3_images", "window=5", local_layer, TOKENS, TOKENS, INPUTS(ROW(images)));
}

/* Six tokens of prefix, a root, its two children, and a child of the second. */
static const uint8_t ancestors[4][6] = {{1}, {1, 1}, {1, 0, 1}, {1, 0, 1, 1}};
static const int32_t depths[] = {0, 1, 1, 2};
static int position_of(int slot) { return slot < 6 ? slot : 6 + depths[slot - 6]; }
DEFINE(tree, j < 6 || ancestors[i - 6][j - 6])
DEFINE(tree_in_window, tree(i, j, h, n) && position_of(i) - position_of(j) < 4)

Test(patterns, trees) {
    compare_rows("tree", NULL, tree, 4, 10, INPUTS({ancestors, 0, 0, 6, 4, 4}));
    compare_rows("tree", NULL, tree, 3, 10, INPUTS({ancestors[1], 0, 0, 6, 3, 4}));
    compare_rows("tree", "ragged=true", tree, 4, 10, INPUTS({ancestors, 0, 0, 6, 4, 6}));
    compare_rows("tree", "window=4", tree_in_window, 4, 10, INPUTS({ancestors, 0, 0, 6, 4, 4}, ROW(depths)));
}

static bool tile_axis(int x, int y, int tiles, int window) {
    int r = window / 2, centre = x < r ? r : x > tiles - 1 - r ? tiles - 1 - r : x;
    return abs(y - centre) <= r;
}

/* A video of 3 x 4 x 5 tiles of 2 tokens, then 4 tokens of text; odd heads have another window. */
static int sliding_tiles(int i, int j, int h, int n) {
    int x = i / 2, y = j / 2;
    (void)n;
    if (i >= 120 || j >= 120)
        return j < 124;
    return tile_axis(x / 20, y / 20, 3, h % 2 ? 3 : 1) && tile_axis(x / 5 % 4, y / 5 % 4, 4, h % 2 ? 1 : 3) &&
           tile_axis(x % 5, y % 5, 5, h % 2 ? 2 : 3);
}

Test(patterns, sliding_tiles) {
    compare_rows("sliding_tiles", "tiles=3x4x5 tile=2 window=1x3x3x3x1x2", sliding_tiles, 127, 127,
                 INPUTS({(int32_t[]){4}, .columns = 1}));
}

/* From -1 to 10, with repeats. */
static int entry(int head, int row, int index) { return (int)(lc_random_hash(head * TOKENS + row, index) % 12) - 1; }
static bool listed(int head, int row, int value) {
    return entry(head, row, 0) == value || entry(head, row, 1) == value || entry(head, row, 2) == value;
}

DEFINE(selected_blocks, j <= i && listed(h / GROUP, i, j / 4))
DEFINE(selected_in_decoding, listed(h / GROUP, 0, j / 4))
DEFINE(selected_tokens, j <= i && listed(0, i, j))
DEFINE(moba, (i / 4 == j / 4 && j <= i) || (j / 4 < i / 4 && listed(h, i, j / 4)))
DEFINE(bigbird_fixed, abs(i / 4 - j / 4) <= 1 || j < 4 || j >= n - 4)
DEFINE(bigbird, i < 4 || i >= n - 4 || bigbird_fixed(i, j, h, n) || listed(0, i / 4, j / 4))
DEFINE(bigbird_training, i < 4 || i >= n - 4 ? 1 : bigbird_fixed(i, j, h, n) + listed(h, i / 4, j / 4))
DEFINE(bigbird_tokens, abs(i - j) <= 2 || i < 1 || j < 1 || listed(0, i, j))

Test(patterns, lists) {
    static int32_t entries[HEADS * TOKENS * ENTRIES];
    for (int i = 0; i < LC_COUNT(entries); i++)
        entries[i] = entry(i / ENTRIES / TOKENS, i / ENTRIES % TOKENS, i % ENTRIES);
    const lacuna_input *inputs = INPUTS({entries, 0, TOKENS * ENTRIES, ENTRIES, TOKENS, ENTRIES});
    compare_rows("selected_blocks", "block=4 entries=3", selected_blocks, TOKENS, TOKENS, inputs);
    compare_rows("selected_blocks", "block=4 entries=3", selected_in_decoding, 1, TOKENS, inputs);
    compare_rows("selected_tokens", "entries=3", selected_tokens, TOKENS, TOKENS, inputs);
    compare_rows("moba", "block=4 entries=3", moba, TOKENS, TOKENS, inputs);
    compare_rows("bigbird", "block=4 given=true", bigbird, TOKENS, TOKENS, inputs);
    compare_rows("bigbird_itc", "block=4 given=true", bigbird_training, TOKENS, TOKENS, inputs);
    compare_rows("bigbird_tokens", "window=4 globals=1 random=3 given=true", bigbird_tokens, TOKENS, TOKENS, inputs);
}
