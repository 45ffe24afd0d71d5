/* Faults that other attention libraries have had, in what a pattern means and in the softmax. With q = 0 and v = j at
 * key j, a row's output is the mean of the keys that it sees. */
#include <math.h>

#include "tests/kernels/harness.h"

static void run_numbered(kernel_case *c, int q_len, int k_len) {
    resize(c, q_len, k_len);
    number_the_keys(c);
    check(c);
}

TemplateTest(meaning, a_window_counts_the_query_itself) {
    kernel_case c;
    open_case(&c, template_id, "sliding_window", "window=4", (lacuna_problem){0});
    run_numbered(&c, 8, 8);
    expect_row(&c, 0, 7, 5.5, 4);
    close_case(&c);
}

TemplateTest(meaning, queries_align_with_the_last_keys) {
    kernel_case c;
    open_case(&c, template_id, "causal", NULL, (lacuna_problem){.batch = 2});
    run_numbered(&c, 2, 5);
    expect_row(&c, 0, 0, 1.5, 4);
    expect_row(&c, 1, 1, 2, 5);
    run_numbered(&c, 5, 2);
    for (int row = 0; row < 3; row++)
        expect_row(&c, 0, row, 0, 0);
    expect_row(&c, 0, 3, 0, 1);
    expect_row(&c, 0, 4, 0.5, 2);
    close_case(&c);
}

TemplateTest(meaning, a_negative_bound_is_a_bound) {
    kernel_case c;
    open_case(&c, template_id, "band", "left=7 right=-8", (lacuna_problem){0});
    run_numbered(&c, 200, 200);
    for (int row = 0; row < 200; row++)
        expect_row(&c, 0, row, 0, 0);
    close_case(&c);
    open_case(&c, template_id, "return function(q, k) return k < q end", NULL, (lacuna_problem){0});
    run_numbered(&c, 8, 8);
    expect_row(&c, 0, 0, 0, 0);
    expect_row(&c, 0, 4, 1.5, 4);
    close_case(&c);
}

TemplateTest(meaning, causality_holds_inside_a_block) {
    kernel_case c;
    open_case(&c, template_id, "chunked", "chunk=16", (lacuna_problem){0});
    run_numbered(&c, 32, 32);
    expect_row(&c, 0, 0, 0, 1);
    expect_row(&c, 0, 17, 16.5, 2);
    close_case(&c);
}

TemplateTest(meaning, remainders_round_down) {
    kernel_case c;
    open_case(&c, template_id, "return function(q, k) return (k - q) % 4 == 1 end", NULL, (lacuna_problem){0});
    run_numbered(&c, 8, 8);
    expect_row(&c, 0, 5, 4, 2);
    run_numbered(&c, 21, 10);
    close_case(&c);
}

TemplateTest(meaning, wide_arithmetic_does_not_wrap) {
    const char *source = "return function(q, k, head, info)\n"
                         "  return k <= q + 2147483647 and (q * info.k_len * 70001 + k) % 7 < 3 end";
    kernel_case c;
    open_case(&c, template_id, source, NULL, (lacuna_problem){.q_len = 300, .k_len = 300});
    check(&c);
    close_case(&c);
}

TemplateTest(meaning, a_window_wider_than_its_axis_sees_all_of_it) {
    kernel_case c;
    open_case(&c, template_id, "neighbourhood", "grid=2 window=3", (lacuna_problem){.q_len = 2, .k_len = 2});
    run_numbered(&c, 2, 2);
    expect_row(&c, 0, 0, 0.5, 2);
    expect_row(&c, 0, 1, 0.5, 2);
    close_case(&c);
}

TemplateTest(softmax, no_score_stands_in_for_minus_infinity) {
    kernel_case c;
    open_case(&c, template_id, "causal", NULL, (lacuna_problem){.dim = 128, .q_len = 6, .k_len = 4});
    number_the_keys(&c);
    for (int row = 0; row < 6; row++)
        set_token(&c, &c.call->q, 0, row, 1, 32);
    for (int row = 0; row < 4; row++)
        set_token(&c, &c.call->k, 0, row, 1, -64);
    c.call->scale = 1;
    check(&c);
    expect_row(&c, 0, 0, 0, 0);
    cr_assert_float_eq(out_at(&c, 0, 5), 1.5, 0.01);
    close_case(&c);
}

/* Scores that keep rising make every tile rescale what came before. */
TemplateTest(softmax, follows_a_rising_peak) {
    kernel_case c;
    open_case(&c, template_id, "causal", NULL, (lacuna_problem){.q_len = 700, .k_len = 700});
    for (int row = 0; row < 700; row++) {
        set_token(&c, &c.call->q, 0, row, 1, 1);
        set_token(&c, &c.call->k, 0, row, 1, row / 64.0);
    }
    check(&c);
    close_case(&c);
}

TemplateTest(softmax, the_cap_applies) {
    kernel_case c;
    open_case(&c, template_id, "softcap", "cap=50", (lacuna_problem){.q_len = 1, .k_len = 2});
    set_token(&c, &c.call->q, 0, 0, 1, 1);
    for (int key = 0; key < 2; key++) {
        set_token(&c, &c.call->k, 0, key, 1, key ? 150 : 200);
        set_token(&c, &c.call->v, 0, key, 1, !key);
    }
    c.call->scale = 1.0f / 64;
    check(&c);
    cr_assert_float_eq(out_at(&c, 0, 0), 0.553, 0.003);
    close_case(&c);
}

static const char *const split_variants[] = {
    [LC_HOPPER] =
        "plain: template=1 rows=64 keys=64 stages=2 q_stages=2 pack=4 tma=1 split=8 near_heads=1 loader_registers=72",
    [LC_PORTABLE] = "plain: template=2 rows=64 keys=64 warps=4 stages=2 pack=4 split=8 near_heads=1",
};

TemplateTest(softmax, a_sink_counts_once_over_splits) {
    const char *source =
        "local keys = input.scalar('keys')\n"
        "return { mask = function(q, k) return k <= q and q - k < keys.value end, sinks = input.floats('sinks') }";
    kernel_case c;
    open_variant(&c, split_variants[template_id], source, NULL,
                 (lacuna_problem){.heads = 4, .kv_heads = 1, .batch = 3, .q_len = 1, .k_len = 2000});
    number_the_keys(&c);
    for (int row = 1997; row < 2000; row++)
        set_token(&c, &c.call->v, 0, row, 1, 1);
    c.call->inputs[0] = (lacuna_input){INTEGERS(&c, 3, 0, 1500), .batch_stride = 1, .rows = 1, .columns = 1};
    c.call->inputs[1] = (lacuna_input){(float[]){0, 1, -2, 9}, .rows = 1, .columns = 4};
    check(&c);
    expect_row(&c, 0, 0, 0.75, 4);
    expect_row(&c, 1, 0, 0, 1);
    close_case(&c);
}

TemplateTest(softmax, splits_cover_a_one_sided_window) {
    kernel_case c;
    open_variant(&c, split_variants[template_id], "return function(q, k) return q - k <= 333 end", NULL,
                 (lacuna_problem){.heads = 4, .kv_heads = 1, .dim = 128, .page_size = 16, .q_len = 300, .k_len = 4096});
    number_the_keys(&c);
    check(&c);
    cr_assert_float_eq(lse_at(&c, 0, 0), log(633), 1e-4);
    for (int q_len = 1; q_len < 100; q_len += 33) {
        resize(&c, q_len, 4096);
        check(&c);
    }
    close_case(&c);
}

/* Blocks of 24 keys straddle the tiles and a thread's columns. */
TemplateTest(meaning, a_condition_on_blocks_holds_for_each_of_their_keys) {
    const char *const variants[] = {
        [LC_HOPPER] =
            "plain: template=1 rows=64 keys=144 stages=2 q_stages=2 pack=1 tma=1 near_heads=1 loader_registers=72",
        [LC_PORTABLE] = "plain: template=2 rows=32 keys=64 warps=4 stages=2 pack=1 near_heads=1",
    };
    kernel_case c;
    open_variant(&c, variants[template_id],
                 "return function(q, k) return k > q - 333 and random.hash(q, k // 24) % 3 == 0 end", NULL,
                 (lacuna_problem){.q_len = 200, .k_len = 700});
    check(&c);
    close_case(&c);
}
