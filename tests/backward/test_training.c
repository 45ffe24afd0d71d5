/* What a training run relies on: the same bits every time, dropout that both passes agree on, and any score function.
 */
#include <stdlib.h>

#include "tests/backward/cases.h"

/* A copy of the tokens from `first` on of all three gradients, and of the sinks' if all tokens are wanted. */
static char *copy_gradients(kernel_case *c, int first, size_t *bytes) {
    char *copy;
    FILE *out = open_memstream(&copy, bytes);
    const lacuna_tensor *gradients[] = {&c->call->grad_q, &c->call->grad_k, &c->call->grad_v};
    for (int i = 0; i < 3; i++) {
        int64_t skipped = first * gradients[i]->token_stride;
        fwrite((uint16_t *)gradients[i]->data + skipped, 2, gradients[i]->batch_stride - skipped, out);
    }
    if (first == 0 && c->call->grad_sinks)
        fwrite(c->call->grad_sinks, sizeof(float), c->call->heads, out);
    fclose(out);
    return copy;
}

static void expect_same_gradients(kernel_case *c, int first, char *before) {
    size_t bytes;
    char *after = copy_gradients(c, first, &bytes);
    cr_assert(memcmp(before, after, bytes) == 0);
    free(before), free(after);
}

TemplateTest(training, deterministic_runs_have_the_same_bits) {
    kernel_case c;
    size_t bytes;
    open_backward(
        &c, template_id, BOTH_SIDES, "gpt_oss", "window=100",
        (lacuna_problem){.heads = 4, .kv_heads = 1, .options = LACUNA_DETERMINISTIC, .q_len = 300, .k_len = 300});
    check(&c);
    char *first = copy_gradients(&c, 0, &bytes);
    setenv("LACUNA_SIM_SEED", "77", 1); /* warps and blocks run in another order */
    check(&c);
    expect_same_gradients(&c, 0, first);
    close_case(&c);
}

Test(training, one_document_leaves_the_others_alone) {
    kernel_case c;
    size_t bytes;
    open_backward(&c, LC_HOPPER, BOTH_SIDES, "documents", NULL,
                  (lacuna_problem){.heads = 2, .kv_heads = 1, .q_len = 400, .k_len = 400});
    c.call->inputs[0] = (lacuna_input){INTEGERS(&c, 0, 90, 90, 91, 250, 400, 400), .rows = 1, .columns = 7};
    check_again(&c);
    char *before = copy_gradients(&c, 90, &bytes);
    set_token(&c, &c.call->k, 0, 89, 1, 3);
    set_token(&c, &c.call->grad_out, 0, 89, 2, -100);
    check_again(&c);
    expect_same_gradients(&c, 90, before);
    close_case(&c);
}

TemplateTest(training, the_forward_pass_drops_what_the_reference_drops) {
    kernel_case c;
    open_case(
        &c, template_id, "strided", "stride=12",
        (lacuna_problem){.heads = 2, .kv_heads = 1, .options = LACUNA_DROPOUT, .batch = 2, .q_len = 250, .k_len = 300});
    check(&c);
    c.call->dropout = 0, c.call->dropout_seed = NULL;
    check(&c);
    close_case(&c);
}

Test(training, every_float_function_has_its_derivative) {
    static const char script[] =
        "return { mask = function(q, k) return k <= q end, score = function(s, q, k)\n"
        "  local a = math.abs(s) + 0.5\n"
        "  local terms = { math.exp(s / 4), math.log(a), math.sqrt(a), math.sin(s), math.cos(s), a ^ 1.5, 2 ^ (s / 2), "
        "a ^ (s / 8),\n"
        "    s ^ 2 / 4, 1 / a, s / a, math.min(s, 0.3), math.max(-s, s / 2), s % 16 - 16 * (s < 0 and 1 or 0), s // 64 "
        "/ 1e6, s > 0 and s or s / 4 }\n"
        "  local sum = 0\n"
        "  for i, term in ipairs(terms) do sum = sum + term * (i % 2 == 0 and 0.25 or -0.125) end\n"
        "  return sum end }";
    kernel_case c;
    open_variant(&c, "q=plain: template=2 stages=2 near_heads=1 rows=16 keys=32 pack=1 warps=2", script, NULL,
                 (lacuna_problem){LACUNA_BACKWARD, .dim = 32, .q_len = 50, .k_len = 50});
    check(&c);
    close_case(&c);
}
