/* Caches and decoding: pages, rolling caches, FP8, appending, mixed batches, trees and merging. */
#include <math.h>
#include <stdlib.h>

#include "common/half.h"
#include "tests/kernels/harness.h"

enum { HEADS = 4, DIM = 64, WINDOW = 40 };

static void expect_close_rows(const uint16_t *got, const uint16_t *wanted, int count, int token) {
    for (int i = 0; i < count; i++) {
        double a = lc_half_to_float(LACUNA_BF16, got[i]), b = lc_half_to_float(LACUNA_BF16, wanted[i]);
        cr_assert(fabs(a - b) <= 0.01 + fabs(b) / 64, "token %d: %g, but the other way gave %g", token, a, b);
    }
}

static lacuna_tensor from_token(lacuna_tensor tensor, int token) {
    tensor.data = (uint16_t *)tensor.data + token * tensor.token_stride;
    return tensor;
}

/* Appends and decodes a few tokens at a time, and compares with one prefill. Paged caches free their dead pages. */
static void decode_like_prefill(const char *name, const char *parameters, int page_size, uint32_t options, int step) {
    enum { TOKENS = 3 * WINDOW };
    lacuna_problem problem = {.heads = HEADS, .kv_heads = 1, .q_len = TOKENS, .k_len = TOKENS};
    kernel_case prefill, decode, append;
    open_case(&prefill, has_template(LC_HOPPER) ? LC_HOPPER : LC_PORTABLE, name, parameters, problem);
    check(&prefill);

    problem.q_len = step, problem.page_size = page_size, problem.options = options;
    open_case(&decode, LC_PORTABLE, name, parameters, problem);
    problem.operation = LACUNA_APPEND;
    open_variant(&append, NULL, NULL, NULL, problem);
    const lacuna_retention *retention = &lacuna_plan_info(decode.plan)->retention;
    lacuna_call *call = decode.call;
    cr_assert_eq(call->keys.capacity, options ? lacuna_rolling_capacity(retention, step) : TOKENS);
    for (int entry = 0; entry < (page_size ? call->pages.count : 1); entry++)
        for (int row = 0; row < (page_size ? page_size : call->keys.capacity); row++)
            set_token(&decode, &call->k, entry, row, 1, NAN), set_token(&decode, &call->v, entry, row, 1, NAN);

    for (int32_t token = 0, length = step; length <= TOKENS; token += step, length += step) {
        call->keys.lengths = &length;
        lacuna_call appending = *call;
        appending.new_k = from_token(prefill.call->k, token), appending.new_v = from_token(prefill.call->v, token);
        LC_ASSERT_OK(lacuna_run_from_host(append.plan, &appending, &err));
        call->q = from_token(prefill.call->q, token);
        LC_ASSERT_OK(lacuna_run_from_host(decode.plan, call, &err));
        expect_close_rows(call->out.data, from_token(prefill.call->out, token).data, step * HEADS * DIM, token);

        lacuna_range dead = lacuna_dead_keys(retention, length);
        for (int page = 0; page_size && !options && (page + 1) * page_size <= dead.end; page++)
            if (page * page_size >= dead.first)
                ((int32_t *)call->pages.table)[page] = -1;
    }
    close_case(&append), close_case(&decode), close_case(&prefill);
}

Test(serving, a_window_through_pages) { decode_like_prefill("sliding_window", "window=40", 16, 0, 1); }
Test(serving, sinks_through_pages_of_one) { decode_like_prefill("streaming", "sinks=3 window=40", 1, 0, 1); }
Test(serving, a_window_through_a_rolling_cache) {
    decode_like_prefill("sliding_window", "window=40", 0, LACUNA_ROLLING_CACHE, 1);
}
Test(serving, sinks_through_a_paged_rolling_cache) {
    decode_like_prefill("streaming", "sinks=3 window=40", 5, LACUNA_ROLLING_CACHE, 6);
}
Test(serving, chunks_through_a_rolling_cache) {
    decode_like_prefill("chunked", "chunk=40", 0, LACUNA_ROLLING_CACHE, 3);
}

Test(serving, retention_follows_from_the_mask) {
    const struct {
        const char *source, *parameters;
        lacuna_retention wanted;
        int slots;
    } cases[] = {
        {"sliding_window", "window=4096", {0, 4095, 1}, 4096},
        {"streaming", "sinks=4 window=1020", {4, 1019, 1}, 1024},
        {"chunked", "chunk=8192", {0, 0, 8192}, 8192},
        {"dilated", "keys=10 dilation=4", {0, 39, 1}, 40},
        {"documents", "inner=sliding_window window=100", {0, 99, 1}, 100},
        {"local w = { 8, 512, 64 }\nreturn function(q, k, h) return k <= q and q - k < w[h % 3 + 1] end",
         "",
         {0, 511, 1},
         512},
        {"return function(q, k) for i = 0, 499 do if k == q - i then return true end end return false end",
         "",
         {0, 499, 1},
         500},
        {"causal", "", {0}, 0},
        {"strided", "", {0}, 0},
        {"longformer", "", {0}, 0},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        lacuna_pattern *pattern = lc_test_pattern(cases[i].source, cases[i].parameters);
        lacuna_retention got = lacuna_pattern_retention(pattern);
        cr_expect(memcmp(&got, &cases[i].wanted, sizeof got) == 0, "%s: %d, %d, %d", cases[i].source, got.keep,
                  got.back, got.chunk);
        cr_expect_eq(lacuna_rolling_capacity(&got, 1), cases[i].slots);
        lacuna_pattern_free(pattern);
    }
    lacuna_range dead = lacuna_dead_keys(&cases[1].wanted, 2000);
    cr_assert(dead.first == 4 && dead.end == 981);
    dead = lacuna_dead_keys(&cases[2].wanted, 20000);
    cr_assert(dead.first == 0 && dead.end == 16384);
}

Test(serving, a_rolling_cache_that_is_too_small_is_refused) {
    kernel_case c;
    open_case(
        &c, LC_PORTABLE, "sliding_window", "window=40",
        (lacuna_problem){.heads = HEADS, .kv_heads = 1, .options = LACUNA_ROLLING_CACHE, .q_len = 1, .k_len = 120});
    c.call->keys.capacity = WINDOW - 1;
    LC_ASSERT_FAILS(lacuna_run_from_host(c.plan, c.call, &err), LACUNA_INVALID, "rolling cache");
    close_case(&c);
}

/* Requests interleaved slot by slot, in the layout that lists each sequence's pages one after another. */
TemplateTest(serving, a_slot_is_not_a_position) {
    enum { BATCH = 4, TOKENS = 600 };
    kernel_case c;
    open_case(&c, template_id, "sliding_window", "window=200",
              (lacuna_problem){.batch = BATCH, .page_size = 1, .q_len = 20, .k_len = TOKENS});
    for (int i = 0; i < BATCH * TOKENS; i++)
        ((int32_t *)c.call->pages.table)[i] = i % TOKENS * BATCH + i / TOKENS;
    c.call->pages.starts = INTEGERS(&c, 0, TOKENS, 2 * TOKENS, 3 * TOKENS - 7, 4 * TOKENS - 7);
    c.call->pages.last_lengths = INTEGERS(&c, 1, 1, 1, 1);
    c.call->keys.lengths = NULL, c.call->pages.stride = 0;
    check(&c);
    close_case(&c);
}

Test(serving, fp8_caches) {
    for (int dtype = 0; dtype < 2; dtype++) {
        kernel_case c;
        lacuna_problem problem = {.dtype = dtype, .heads = 4, .kv_heads = 2, .dim = dtype ? 80 : 128, .batch = 2};
        problem.page_size = 16 * dtype, problem.options = LACUNA_FP8_CACHE, problem.q_len = dtype ? 1 : 70,
        problem.k_len = 500;
        open_case(&c, LC_PORTABLE, "causal", NULL, problem);
        c.call->v_scale *= 3;
        check(&c);
        close_case(&c);
    }
}

Test(serving, appending_rounds_to_fp8) {
    kernel_case c;
    open_variant(&c, NULL, NULL, NULL,
                 (lacuna_problem){LACUNA_APPEND, .options = LACUNA_FP8_CACHE, .q_len = 1024, .k_len = 1024});
    uint16_t *fresh = c.call->new_k.data;
    for (int bits = 0; bits < 1 << 16; bits++)
        fresh[bits] = bits;
    c.call->k_scale = 0.5f;
    LC_ASSERT_OK(lacuna_run_from_host(c.plan, c.call, &err));
    for (int bits = 0; bits < 1 << 16; bits++) {
        double value = lc_half_to_float(LACUNA_BF16, bits), got = lc_e4m3_to_float(((uint8_t *)c.call->k.data)[bits]);
        double wanted = lc_e4m3_to_float(lc_e4m3_from_double(fmax(fmin(2 * value, 448), -448)));
        cr_assert(isnan(value) ? isnan(got) : got == wanted, "%g became %g, not %g", value, got, wanted);
    }
    close_case(&c);
}

TemplateTest(serving, a_mixed_batch) {
    kernel_case c;
    open_case(&c, template_id, "gpt_oss", "window=300",
              (lacuna_problem){.heads = 8,
                               .kv_heads = 1,
                               .page_size = 16,
                               .options = LACUNA_MIXED_BATCH,
                               .batch = 6,
                               .q_len = 100,
                               .k_len = 700});
    c.call->queries = (lacuna_tokens){140, INTEGERS(&c, 0, 1, 101, 101, 117, 134, 135)};
    c.call->keys.lengths = INTEGERS(&c, 700, 450, 9, 16, 301, 1);
    refill(&c);
    check(&c);
    close_case(&c);
}

/* A prefix of 6, the root in slot 6, its children in 7 and 8, and slot 9 a child of 8. */
TemplateTest(serving, a_tree_s_window_goes_by_position) {
    const uint8_t ancestors[4][4] = {{1}, {1, 1}, {1, 0, 1}, {1, 0, 1, 1}};
    kernel_case c;
    open_case(&c, template_id, "tree", "window=4", (lacuna_problem){.q_len = 4, .k_len = 10});
    number_the_keys(&c);
    c.call->inputs[0] = (lacuna_input){ancestors, .row_stride = 4, .rows = 4, .columns = 4};
    c.call->inputs[1] = (lacuna_input){INTEGERS(&c, 0, 1, 1, 2, 0, 0, 0, 0, 0, 0), .rows = 1, .columns = 10};
    check(&c);
    expect_row(&c, 0, 3, 7, 4);
    close_case(&c);
}

/* The drafts start in the middle of a page, and the slots after them still hold rejected ones. */
TemplateTest(serving, a_chain_of_drafts_is_plain_decoding) {
    enum { DRAFTS = 20, PAGE = 16, SLOTS = 10 * PAGE, LENGTH = SLOTS - 5 };
    const lacuna_problem problem = {.heads = HEADS, .kv_heads = 1, .page_size = PAGE, .q_len = DRAFTS, .k_len = SLOTS};
    uint8_t ancestors[DRAFTS][DRAFTS];
    int32_t depths[DRAFTS], length = LENGTH;
    for (int row = 0; row < DRAFTS; row++) {
        depths[row] = row;
        for (int column = 0; column < DRAFTS; column++)
            ancestors[row][column] = column <= row;
    }
    kernel_case tree;
    open_case(&tree, template_id, "tree", "window=40", problem);
    lacuna_call *call = tree.call;
    call->keys.lengths = &length;
    call->inputs[0] = (lacuna_input){ancestors, .row_stride = DRAFTS, .rows = DRAFTS, .columns = DRAFTS};
    call->inputs[1] = (lacuna_input){depths, .rows = 1, .columns = DRAFTS};
    for (int slot = 0; slot < SLOTS; slot++)
        if (slot >= LENGTH || slot <= LENGTH - DRAFTS - WINDOW) {
            set_token(&tree, &call->k, call->pages.table[slot / PAGE], slot % PAGE, 1, NAN);
            set_token(&tree, &call->v, call->pages.table[slot / PAGE], slot % PAGE, 1, NAN);
        }
    LC_ASSERT_OK(lacuna_run_from_host(tree.plan, call, &err));

    lacuna_pattern *window = lc_test_pattern("sliding_window", "window=40");
    call->inputs[0] = call->inputs[1] = (lacuna_input){0};
    LC_ASSERT_OK(lacuna_check(window, &tree.work.problem, call, 0, NULL, &err));
    lacuna_pattern_free(window);
    close_case(&tree);
}

Test(serving, merging_two_halves_adds_the_sink_once) {
    lacuna_problem problem = {.heads = 2, .kv_heads = 1, .q_len = 90, .k_len = 60};
    kernel_case whole, half, merge;
    open_case(&whole, LC_PORTABLE, "gpt_oss", "window=none", problem);
    check(&whole);
    open_case(&half, LC_PORTABLE, "causal", NULL, problem);
    problem.operation = LACUNA_MERGE;
    open_variant(&merge, NULL, NULL, NULL, problem);
    for (int side = 0; side < 2; side++) {
        lacuna_call call = *whole.call;
        call.inputs[0] = (lacuna_input){0};
        call.keys = (lacuna_tokens){30, .total = 60, .first = 30 * side};
        call.k = from_token(call.k, call.keys.first), call.v = from_token(call.v, call.keys.first);
        call.out = side ? merge.call->other_out : merge.call->out,
        call.lse = side ? merge.call->other_lse : merge.call->lse;
        LC_ASSERT_OK(lacuna_run_from_host(half.plan, &call, &err));
    }
    merge.call->inputs[0] = whole.call->inputs[0];
    LC_ASSERT_OK(lacuna_run_from_host(merge.plan, merge.call, &err));
    expect_close_rows(merge.call->out.data, whole.call->out.data, 90 * 2 * DIM, 0);
    for (int row = 0; row < 90; row++)
        cr_assert_float_eq(lse_at(&merge, 0, row), lse_at(&whole, 0, row), 1e-4);
    close_case(&merge), close_case(&half), close_case(&whole);
}

TemplateTest(serving, a_pinned_plan_s_bits_ignore_the_batch) {
    kernel_case c;
    open_case(&c, template_id, "causal", NULL,
              (lacuna_problem){
                  .heads = HEADS, .kv_heads = 1, .options = LACUNA_PINNED, .batch = 5, .q_len = 1, .k_len = 900});
    check(&c);
    uint16_t together[HEADS * DIM];
    memcpy(together, c.call->out.data, sizeof together);
    c.call->batch = 1;
    check(&c);
    cr_assert_arr_eq(c.call->out.data, together, sizeof together);
    close_case(&c);
}

Test(serving, a_tree_needs_a_depth_only_for_each_draft) {
    kernel_case c;
    open_case(&c, LC_PORTABLE, "tree", "window=20", (lacuna_problem){.q_len = 5, .k_len = 90});
    c.call->inputs[1].columns = 5;
    check(&c);
    close_case(&c);
}

Test(serving, the_workspace_of_a_rolling_cache_follows_its_slots) {
    const char *script = "local live = input.flags('live', { sample = function(token) return token % 3 > 0 end })\n"
                         "return function(q, k) return k <= q and q - k < 40 and live[k] end";
    kernel_case c;
    open_case(&c, LC_PORTABLE, script, NULL,
              (lacuna_problem){.options = LACUNA_ROLLING_CACHE, .q_len = 1, .k_len = 500});
    cr_expect_lt(lacuna_workspace_bytes(c.plan, c.call), 1 << 20);
    check(&c);
    close_case(&c);
}

Test(serving, a_rolling_cache_is_refused_where_it_would_be_wrong) {
    const lacuna_problem problem = {.options = LACUNA_ROLLING_CACHE, .heads = 1, .dim = DIM, .q_len = 1, .k_len = 500};
    lacuna_pattern *bounded = lc_test_pattern(
        "return function(q, k, head, info) assert(info.k_len <= 4096) return k <= q and q - k < 40 end", NULL);
    char *source;
    LC_ASSERT_FAILS(lacuna_emit(bounded, &problem, 90, NULL, &source, &err), LACUNA_INVALID, "at most 4096 keys");
    lacuna_pattern_free(bounded);
}

/* The reference starts from the tensors as they were, which a second workload of the same seed holds. */
Test(serving, merge_and_append_match_their_reference) {
    const lacuna_problem problems[] = {
        {LACUNA_MERGE, .heads = 2, .batch = 2, .q_len = 9},
        {LACUNA_APPEND, .batch = 2, .q_len = 9, .k_len = 40, .page_size = 16},
        {LACUNA_APPEND, .options = LACUNA_FP8_CACHE, .q_len = 12, .k_len = 9},
    };
    for (size_t i = 0; i < sizeof problems / sizeof *problems; i++) {
        kernel_case c;
        double relative_error;
        open_variant(&c, NULL, NULL, NULL, problems[i]);
        LC_ASSERT_FAILS(lc_workload_check(&c.work, &relative_error, &err), LACUNA_COMPILE, "the reference gives");
        LC_ASSERT_OK(lacuna_run_from_host(c.plan, c.call, &err));
        LC_ASSERT_OK(lc_workload_check(&c.work, &relative_error, &err));
        close_case(&c);
        c = (kernel_case){0};
        open_workload(&c, NULL, NULL, problems[i]);
        LC_ASSERT_OK(lacuna_reference(NULL, &c.work.problem, c.call, &err));
        LC_ASSERT_OK(lc_workload_check(&c.work, &relative_error, &err));
        close_case(&c);
    }
}
