/* The shipped patterns on the cost model's kernels, at ragged lengths. The templates take them in turn. */
#include <criterion/parameterized.h>

#include "tests/kernels/harness.h"

typedef struct {
    char name[32], parameters[96];
    int tokens, heads, kv_heads;
    int template_id;
} shipped_case;

ParameterizedTestParameters(patterns, match_the_reference) {
    static shipped_case cases[] = {
        {"dense", "", 333, 2, 2, LC_HOPPER},
        {"local", "window=64", 1024, 1, 1, LC_HOPPER},
        {"alibi", "", 300, 6, 2, LC_HOPPER},
        {"alibi", "causal=false", 300, 3, 3, LC_PORTABLE},
        {"gpt_oss", "", 400, 8, 1, LC_HOPPER},
        {"blocks_and_columns", "stride=16", 700, 1, 1, LC_HOPPER},
        {"strided", "stride=12", 901, 2, 1, LC_HOPPER},
        {"strided", "stride=32", 700, 1, 1, LC_PORTABLE},
        {"fixed", "stride=64 summary=8 groups=2", 777, 2, 2, LC_HOPPER},
        {"dilated", "keys=70 dilation=3", 800, 1, 1, LC_HOPPER},
        {"longnet", "segments=32x64x128x256x512 dilations=1x2x4x8x16", 600, 4, 4, LC_PORTABLE},
        {"longnet", "segments=128x256 dilations=1x2", 600, 4, 2, LC_HOPPER},
        {"longformer", "window=64", 900, 1, 1, LC_HOPPER},
        {"longformer", "window=32 dilation=1x2 padded=true", 500, 2, 2, LC_PORTABLE},
        {"longformer", "window=64 globals=5", 600, 1, 1, LC_PORTABLE},
        {"bigbird", "", 1000, 1, 1, LC_HOPPER},
        {"bigbird", "block=16 given=true", 500, 2, 2, LC_PORTABLE},
        {"bigbird_itc", "", 768, 1, 1, LC_PORTABLE},
        {"bigbird_tokens", "window=16 globals=4 random=8", 400, 1, 1, LC_HOPPER},
        {"bigbird_half_open", "window=16 globals=4 random=8", 400, 1, 1, LC_PORTABLE},
        {"documents", "", 1500, 2, 1, LC_HOPPER},
        {"documents", "inner=streaming window=50", 1500, 1, 1, LC_PORTABLE},
        {"prefix_lm", "", 400, 1, 1, LC_HOPPER},
        {"gemma3_images", "window=100", 900, 1, 1, LC_HOPPER},
        {"tree", "window=90", 300, 4, 1, LC_PORTABLE},
        {"neighbourhood", "grid=500 window=33 dilation=2", 500, 1, 1, LC_PORTABLE},
        {"neighbourhood", "grid=45x70 window=7x9", 45 * 70, 1, 1, LC_HOPPER},
        {"neighbourhood", "grid=7x12x40 window=3x5x5 causal=1x0x0", 7 * 12 * 40, 1, 1, LC_HOPPER},
        {"neighbourhood", "grid=30x50 window=5 dilation=2 stride=2", 30 * 50, 1, 1, LC_PORTABLE},
        {"sliding_tiles", "tiles=2x3x4 tile=64 window=1x1x3", 24 * 64 + 40, 1, 1, LC_HOPPER},
        {"selected_blocks", "block=32 entries=4", 300, 16, 1, LC_HOPPER},
        {"selected_tokens", "entries=70", 200, 16, 1, LC_PORTABLE},
        {"moba", "block=64", 300, 2, 1, LC_PORTABLE},
    };
    return cr_make_param_array(shipped_case, cases, sizeof cases / sizeof *cases);
}

ParameterizedTest(shipped_case *shipped, patterns, match_the_reference) {
    kernel_case c;
    int tokens = shipped->tokens;
    open_case(
        &c, has_template(shipped->template_id) ? shipped->template_id : LC_PORTABLE, shipped->name, shipped->parameters,
        (lacuna_problem){.heads = shipped->heads, .kv_heads = shipped->kv_heads, .q_len = tokens, .k_len = tokens});
    check(&c);
    c.work.problem.batch = 2;
    resize(&c, 37, tokens - 3);
    check(&c);
    resize(&c, 1, tokens);
    check(&c);
    close_case(&c);
}
