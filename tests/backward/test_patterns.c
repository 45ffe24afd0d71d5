/* Gradients through each kind of view, on the cost model's kernels. Templates and sides take the patterns in turn. */
#include <criterion/parameterized.h>

#include "tests/backward/cases.h"

typedef struct {
    char name[32], parameters[96];
    int tokens, heads, kv_heads;
    int template_id;
    sides which;
    uint32_t options;
} shipped_case;

ParameterizedTestParameters(patterns, match_the_reference) {
    static shipped_case cases[] = {
        {"alibi", "", 200, 6, 2, LC_HOPPER, BY_KEYS},
        {"softcap", "cap=2 window=70", 200, 2, 1, LC_PORTABLE, BOTH_SIDES},
        {"strided", "stride=12", 501, 2, 1, LC_HOPPER, BOTH_SIDES},
        {"fixed", "stride=64 summary=8 groups=2", 400, 2, 1, LC_PORTABLE, BY_KEYS},
        {"longnet", "segments=128x256 dilations=1x2", 400, 4, 2, LC_PORTABLE, BY_KEYS},
        {"longformer", "window=64 padded=true", 600, 2, 2, LC_HOPPER, BY_KEYS, LACUNA_DROPOUT},
        {"bigbird", "block=16 given=true", 300, 2, 2, LC_PORTABLE, BOTH_SIDES},
        {"neighbourhood", "grid=20x35 window=5x7", 20 * 35, 1, 1, LC_HOPPER, BY_KEYS},
        {"selected_blocks", "block=32 entries=4", 200, 16, 1, LC_PORTABLE, BY_QUERIES},
        {"moba", "block=64", 300, 2, 1, LC_HOPPER, BY_QUERIES},
    };
    return cr_make_param_array(shipped_case, cases, sizeof cases / sizeof *cases);
}

ParameterizedTest(shipped_case *shipped, patterns, match_the_reference) {
    kernel_case c;
    int tokens = shipped->tokens;
    open_backward(&c, shipped->template_id, shipped->which, shipped->name, shipped->parameters,
                  (lacuna_problem){.heads = shipped->heads,
                                   .kv_heads = shipped->kv_heads,
                                   .options = shipped->options,
                                   .q_len = tokens,
                                   .k_len = tokens});
    check(&c);
    c.work.problem.batch = 2;
    resize(&c, 37, tokens - 3);
    check(&c);
    close_case(&c);
}
