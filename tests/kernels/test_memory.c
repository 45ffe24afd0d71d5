/* Memory that must not matter, rows that must be written, and layouts. */
#include <math.h>

#include "tests/kernels/harness.h"

static void poison_keys(kernel_case *c, int entry, int first, int end) {
    for (int row = first; row < end; row++) {
        set_token(c, &c->call->k, entry, row, c->call->kv_heads, NAN);
        set_token(c, &c->call->v, entry, row, c->call->kv_heads, NAN);
    }
}

TemplateTest(memory, slots_past_the_end_may_hold_nan) {
    kernel_case c;
    open_case(&c, template_id, "causal", NULL, (lacuna_problem){.batch = 4});
    c.call->heads = c.call->kv_heads = 8, c.call->keys.capacity = 128;
    const int32_t *lengths = c.call->keys.lengths = INTEGERS(&c, 32, 64, 96, 48);
    refill(&c);
    number_the_keys(&c);
    for (int b = 0; b < 4; b++)
        poison_keys(&c, b, lengths[b], 128);
    check(&c);
    for (int b = 0; b < 4; b++)
        expect_row(&c, b, 0, (lengths[b] - 1) / 2.0, lengths[b]);
    close_case(&c);
}

TemplateTest(memory, expired_slots_may_hold_nan) {
    kernel_case c;
    open_case(&c, template_id, "streaming", "sinks=4 window=300", (lacuna_problem){0});
    for (int q_len = 1; q_len < 300; q_len += 131) {
        resize(&c, q_len, 1000);
        poison_keys(&c, 0, 4, 1000 - q_len - 299);
        check(&c);
    }
    close_case(&c);
}

TemplateTest(memory, keys_that_no_query_reaches_may_hold_nan) {
    kernel_case c;
    open_case(&c, template_id, "return function(q, k) return k >= 10 and k < 100 end", NULL,
              (lacuna_problem){.q_len = 400, .k_len = 400});
    poison_keys(&c, 0, 0, 10);
    poison_keys(&c, 0, 100, 400);
    check(&c);
    close_case(&c);
}

TemplateTest(memory, paged_slots_outside_the_window_may_hold_nan) {
    kernel_case c;
    open_case(&c, template_id, "sliding_window", "window=4095",
              (lacuna_problem){.page_size = 32, .q_len = 1, .k_len = 4352});
    poison_keys(&c, c.call->pages.table[256 / 32], 0, 1);
    check(&c);
    c.call->keys.lengths = INTEGERS(&c, 13);
    poison_keys(&c, c.call->pages.table[0], 13, 32);
    for (int row = 0; row < 13; row++)
        set_token(&c, &c.call->v, c.call->pages.table[0], row, 1, row);
    number_the_keys(&c);
    check(&c);
    expect_row(&c, 0, 0, 6, 13);
    close_case(&c);
}

TemplateTest(memory, padding_rows_are_written) {
    kernel_case c;
    open_case(&c, template_id, "causal", NULL, (lacuna_problem){.batch = 3});
    c.call->queries = c.call->keys = (lacuna_tokens){946, INTEGERS(&c, 0, 144, 432, 944)};
    refill(&c);
    check(&c);
    expect_row(&c, 0, 944, 0, 0);
    expect_row(&c, 0, 945, 0, 0);
    c.call->queries = c.call->keys = (lacuna_tokens){200, .lengths = INTEGERS(&c, 200, 0, 77)};
    refill(&c);
    check(&c);
    expect_row(&c, 1, 0, 0, 0);
    expect_row(&c, 2, 77, 0, 0);
    close_case(&c);
}

TemplateTest(memory, sequences_may_be_empty) {
    kernel_case c;
    open_case(&c, template_id, "causal", NULL, (lacuna_problem){.heads = 4, .kv_heads = 1, .dim = 256, .batch = 5});
    c.call->queries = (lacuna_tokens){260, INTEGERS(&c, 0, 0, 151, 256, 256, 260)};
    c.call->keys = (lacuna_tokens){1024, INTEGERS(&c, 0, 317, 535, 640, 1024, 1024)};
    refill(&c);
    check(&c);
    expect_row(&c, 0, 259, 0, 0);
    close_case(&c);
}

TemplateTest(memory, many_short_sequences) {
    enum { BATCH = 150 };
    kernel_case c;
    open_case(&c, template_id, "causal", NULL, (lacuna_problem){.batch = BATCH});
    int32_t offsets[BATCH + 1] = {0};
    uint64_t seed = 5;
    for (int b = 0; b < BATCH; b++)
        offsets[b + 1] = offsets[b] + (b > 30 && b < 100 ? 0 : draw(&seed, 9));
    c.call->queries = c.call->keys = (lacuna_tokens){offsets[BATCH], offsets};
    refill(&c);
    check(&c);
    close_case(&c);
}

TemplateTest(memory, wild_lengths_stay_in_bounds) {
    kernel_case c;
    open_case(&c, template_id, "causal", NULL, (lacuna_problem){.batch = 4, .q_len = 100, .k_len = 100});
    c.call->queries.offsets = INTEGERS(&c, -5, 90, 20, INT32_MAX, INT32_MIN);
    c.call->keys.lengths = INTEGERS(&c, -1, INT32_MAX, 101, INT32_MIN);
    refill(&c);
    LC_ASSERT_OK(lacuna_run_from_host(c.plan, c.call, &err));
    close_case(&c);
}

TemplateTest(layout, tensors_may_be_views) {
    enum { TOKENS = 300, HEADS = 4, FUSED = HEADS + 2, DIM = 64 };
    kernel_case c;
    open_case(&c, template_id, "causal", NULL,
              (lacuna_problem){.heads = HEADS, .kv_heads = 1, .batch = 2, .q_len = 2 * TOKENS, .k_len = TOKENS});
    /* Slices of one fused tensor, less its last tokens; the output has its heads first. */
    uint16_t *fused = c.call->q.data;
    c.call->queries.capacity = c.call->keys.capacity = TOKENS - 28;
    c.call->q = (lacuna_tensor){fused, TOKENS * FUSED * DIM, FUSED * DIM, DIM};
    c.call->k = c.call->v = c.call->q;
    c.call->k.data = fused + HEADS * DIM, c.call->v.data = fused + (HEADS + 1) * DIM;
    c.call->out = (lacuna_tensor){c.call->out.data, HEADS * TOKENS * DIM, DIM, TOKENS * DIM};
    c.call->lse = (lacuna_tensor){c.call->lse.data, HEADS * TOKENS, 1, TOKENS};
    check(&c);
    /* Keys shared by the batch, which a tensor map cannot describe. */
    c.call->k.batch_stride = c.call->v.batch_stride = 0;
    check(&c);
    close_case(&c);
}

TemplateTest(layout, a_shard_sees_its_global_positions) {
    kernel_case c;
    open_case(&c, template_id, "streaming", "sinks=4 window=300", (lacuna_problem){.q_len = 250, .k_len = 270});
    const int firsts[][2] = {{500, 400}, {500, 0}, {0, 700}, {750, 730}};
    for (int i = 0; i < 4; i++) {
        c.call->queries.total = c.call->keys.total = 1000;
        c.call->queries.first = firsts[i][0], c.call->keys.first = firsts[i][1];
        check(&c);
    }
    close_case(&c);
}

TemplateTest(layout, empty_rows_can_be_left_alone) {
    kernel_case c;
    open_case(&c, template_id, "causal", NULL, (lacuna_problem){.q_len = 300, .k_len = 20});
    for (int row = 0; row < 300; row++)
        set_token(&c, &c.call->out, 0, row, 1, 7);
    number_the_keys(&c);
    c.call->keep_empty_rows = 1;
    LC_ASSERT_OK(lacuna_run_from_host(c.plan, c.call, &err));
    for (int row = 0; row < 280; row++)
        cr_assert_eq(out_at(&c, 0, row), 7);
    expect_row(&c, 0, 283, 1.5, 4);
    close_case(&c);
}

TemplateTest(layout, one_plan_serves_every_length) {
    kernel_case c;
    open_case(&c, template_id, "streaming", "sinks=4 window=300", (lacuna_problem){0});
    const int lengths[] = {1, 2, 63, 64, 65, 127, 129, 299, 300, 301, 304, 305, 511, 1025};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        resize(&c, lengths[i], lengths[i]);
        check(&c);
    }
    close_case(&c);
}
