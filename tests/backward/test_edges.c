/* Empty rows and sequences, padding, strides, shards and memory that must not matter. Each template's kernels are
 * compiled once for them all. */
#include <math.h>

#include "tests/backward/cases.h"

static const lacuna_problem grouped = {.heads = 4, .kv_heads = 1};

static void rows_with_no_keys_have_no_gradient(kernel_case *c) {
    resize(c, 5, 2);
    for (int i = 0; i < 3 * c->call->heads; i++)
        ((float *)c->call->grad_lse.data)[i] = NAN; /* as differentiating through minus infinity gives */
    check(c);
    for (int row = 0; row < 5; row++)
        cr_assert_eq(is_zero(c, &c->call->grad_q, 0, row), row < 3);
}

static void padding_is_written(kernel_case *c) {
    c->work.problem.batch = 3;
    resize(c, 1, 1);
    c->call->queries = c->call->keys = (lacuna_tokens){238, INTEGERS(c, 0, 36, 108, 236)};
    refill(c);
    const lacuna_tensor *read[] = {&c->call->q, &c->call->out, &c->call->grad_out, &c->call->k, &c->call->v};
    for (int i = 0; i < 5; i++)
        set_token(c, read[i], 0, 236, i < 3 ? c->call->heads : 1, NAN);
    check(c);
    for (int row = 236; row < 238; row++)
        cr_assert(is_zero(c, &c->call->grad_q, 0, row) && is_zero(c, &c->call->grad_k, 0, row) &&
                  is_zero(c, &c->call->grad_v, 0, row));
}

static void sequences_may_be_empty(kernel_case *c) {
    c->work.problem.batch = 5;
    resize(c, 1, 1);
    c->call->queries = (lacuna_tokens){260, INTEGERS(c, 0, 0, 151, 256, 260, 260)};
    c->call->keys = (lacuna_tokens){700, INTEGERS(c, 0, 140, 358, 463, 463, 700)};
    refill(c);
    check(c);
    for (int row = 0; row < 700; row = row == 139 ? 463 : row + 1)
        cr_assert(is_zero(c, &c->call->grad_k, 0, row) && is_zero(c, &c->call->grad_v, 0, row));
    c->call->batch = 2;
    c->call->queries = (lacuna_tokens){0}, c->call->keys = (lacuna_tokens){70};
    refill(c);
    check(c);
    cr_assert(is_zero(c, &c->call->grad_k, 1, 69));
}

static void unseen_keys_may_hold_nan(kernel_case *c) {
    c->work.problem.batch = 1;
    resize(c, 50, 400);
    for (int row = 0; row <= 400 - 50 - 100; row++) {
        set_token(c, &c->call->k, 0, row, 1, NAN);
        set_token(c, &c->call->v, 0, row, 1, NAN);
    }
    check(c);
}

/* q, k and v are slices of one tensor, and so are their gradients. grad_out has its heads outermost. */
static void strides_are_honoured(kernel_case *c) {
    c->work.problem.batch = 2;
    resize(c, 150, 150);
    lacuna_call *call = c->call;
    int64_t token = (int64_t)(call->heads + 2) * 64, elements = token * 150 * 2;
    uint16_t *fused = lc_workload_allocate(&c->work, elements * 4);
    for (int64_t i = 0; i < elements; i++)
        fused[i] = ((uint16_t *)call->q.data)[i % (2 * call->q.batch_stride - 1)], fused[elements + i] = 0xffff;
    lacuna_tensor *slices[] = {&call->q, &call->k, &call->v, &call->grad_q, &call->grad_k, &call->grad_v};
    for (int i = 0; i < 6; i++)
        *slices[i] = (lacuna_tensor){fused + i / 3 * elements + (i % 3 ? (call->heads + i % 3 - 1) * 64 : 0),
                                     token * 150, token, 64};
    call->grad_out.token_stride = 64, call->grad_out.head_stride = (int64_t)150 * 64;
    call->grad_lse.data = NULL;
    call->scale = 0.2f;
    check_again(c);
}

/* A ring's step: some of the queries and some of the keys, with the out and lse of the whole. */
static void shards_get_their_share(kernel_case *c) {
    c->work.problem.batch = 1;
    resize(c, 300, 300);
    lacuna_call *call = c->call;
    call->queries = (lacuna_tokens){130, .total = 300, .first = 150};
    call->keys = (lacuna_tokens){140, .total = 300, .first = 70};
    lacuna_tensor *of_queries[] = {&call->q, &call->out, &call->grad_out}, *of_keys[] = {&call->k, &call->v};
    for (int i = 0; i < 3; i++)
        of_queries[i]->data = (uint16_t *)of_queries[i]->data + 150 * of_queries[i]->token_stride;
    for (int i = 0; i < 2; i++)
        of_keys[i]->data = (uint16_t *)of_keys[i]->data + 70 * of_keys[i]->token_stride;
    call->lse.data = (float *)call->lse.data + 150 * call->lse.token_stride;
    check(c);
}

static void check_edges(int template_id, sides which) {
    kernel_case c;
    open_backward(&c, template_id, which, "gpt_oss", "window=100", grouped);
    padding_is_written(&c);
    sequences_may_be_empty(&c);
    unseen_keys_may_hold_nan(&c);
    strides_are_honoured(&c);
    shards_get_their_share(&c);
    close_case(&c);
}

TemplateTest(edges, deterministic) { check_edges(template_id, BOTH_SIDES); }
TemplateTest(edges, fused) { check_edges(template_id, BY_KEYS); }

/* Hidden scores are huge here, and their exponentials overflow. */
TemplateTest(edges, a_bias_at_a_length_just_over_a_tile) {
    kernel_case c;
    open_backward(&c, template_id, template_id == LC_HOPPER ? BY_QUERIES : BY_KEYS,
                  "return { mask = function(q, k) return k <= q end, score = function(s, q, k) return s + q - k end }",
                  NULL, (lacuna_problem){.q_len = 1025, .k_len = 1025});
    check(&c);
    rows_with_no_keys_have_no_gradient(&c);
    close_case(&c);
}
