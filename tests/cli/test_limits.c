/* Sizes at and past the limits of docs/limits.md. Work that grew with them would run into the cap on processor time. */
#include <math.h>
#include <string.h>

#include "tests/cli/harness.h"

COMMAND_SUITE(limits);

#define CAPPED "ulimit -t 60 && lacuna "

static void expect_about(const char *line, const char *path, double wanted) {
    const cJSON *json = succeeds_with_json(line);
    cr_expect(cJSON_IsTrue(json_at(json, "sampled")), "%s", line);
    cr_expect_float_eq(number_at(json, path) / wanted, 1, 0.03, "%s gave %g", line, number_at(json, path));
}

Test(limits, the_longest_sequences_are_estimated) {
    expect_about(CAPPED "show causal --tokens 1024m --json", "pairs", 0x1p59);
    expect_about(CAPPED "explain strided --tokens 1024m --heads 1 --json", "useful_pairs", 0x1p59 / 128);
    write_text("noise.lua", "return function(q, k) return random.hash(1, q, k) % 4 == 0 end");
    expect_about(CAPPED "show noise.lua --tokens 1024m --json", "pairs", 0x1p58);
    fails(CAPPED "show causal --tokens 1073741825", "from 1 to 1024m");
    fails(CAPPED "explain causal --tokens 1024m", "more than 2^63 pairs");
}

Test(limits, the_most_heads_are_estimated) {
    write_text("heads.lua", "return function(q, k, head) return k <= head // 16 end");
    expect_about(CAPPED "explain heads.lua --tokens 8k --heads 64k --json", "useful_pairs", 65536.0 * 8192 * 2048);
    fails(CAPPED "explain heads.lua --heads 65537", "from 1 to 65536");
}

Test(limits, a_kernel_is_chosen_without_making_huge_inputs) {
    cr_expect(strstr(succeeds(CAPPED "emit moba --tokens 1024m"), "Variant: "));
    cr_expect(strstr(succeeds(CAPPED "emit documents --batch 1024m"), "Variant: "));
    fails(CAPPED "show selected_tokens --tokens 1024m", "over 1073741824 elements");
    fails(CAPPED "show prefix_lm --batch 1024m", "at most 1048576 sequences");
}

Test(limits, a_long_chain_of_returns_is_lowered) {
    write_text("chain.lua", "return function(q, k) for i = 1, q % 300 do if k == i * i then return true end end end");
    cr_expect_eq(number_at(succeeds_with_json(CAPPED "show chain.lua --tokens 5 --json"), "pairs"), 7);
}
