/* Restating a pattern on the row numbers of striped shards: in its trees for kernels, and point by point for Lua. */
#include "gen/lua/stripes.h"

#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "gen/expr/sum.h"
#include "gen/lua/script.h"
#include "include/lacuna_analysis.h"
#include "runtime/names.h"

static const lacuna_input_declaration stripe_input = {"ring.stripe", LACUNA_INPUT_SCALAR};

/* What `divisor` shares with the coefficients of a sum's terms in q and k; 1 if it is no such sum. */
static int64_t common_factor(lc_expr sum, int64_t divisor) {
    const uint64_t positions = LC_BIT(LC_Q) | LC_BIT(LC_K);
    if (sum->op != LC_LINEAR || !lc_is_tame(sum) || !(sum->variables & positions))
        return 1;
    for (int i = 0; i < sum->count; i++)
        divisor = sum->args[i]->variables & positions ? lc_gcd(divisor, sum->coefficients[i]) : divisor;
    return divisor;
}

/* Takes that factor out of a // or %. With 8 stripes, (8q + phase) // 64 is then q // 8, and (8q + phase) % 64 is
 * 8 * (q % 8) + phase: shapes that views and intervals can use. */
static lc_expr cancel_stride(lc_graph *graph, lc_expr node, void *data) {
    (void)data;
    int64_t divisor = lc_divisor(node, LC_FLOOR_DIV) + lc_divisor(node, LC_MOD);
    int64_t common = divisor ? common_factor(node->args[0], divisor) : 1;
    if (common == 1 || common == divisor)
        return NULL;
    lc_expr sum = node->args[0], coarse = lc_div(graph, sum, common);
    if (node->op == LC_FLOOR_DIV)
        return lc_div(graph, coarse, divisor / common);
    return lc_add(graph, lc_scale(graph, lc_mod(graph, coarse, divisor / common), common), lc_mod(graph, sum, common));
}

/* 8x + c == 0 is a condition on the phases, c % 8 == 0, and one on the rows, x + c // 8 == 0. */
static lc_expr split_equation(lc_graph *graph, lc_expr node, void *data) {
    (void)data;
    bool is_equation = node->op == LC_IS_ZERO || (node->op == LC_NOT_NEGATIVE && node->args[0]->most == 0);
    int64_t common = is_equation ? common_factor(node->args[0], 0) : 1;
    if (common == 1)
        return NULL;
    lc_expr sum = lc_scale(graph, node->args[0], node->op == LC_IS_ZERO ? 1 : -1), zero = lc_int(graph, 0);
    return lc_and(graph, lc_equal(graph, lc_mod(graph, sum, common), zero),
                  lc_equal(graph, lc_div(graph, sum, common), zero));
}

static lc_expr restate(lc_graph *graph, lc_expr expr, const lc_expr tokens[2]) {
    const lc_expr numbers[] = {lc_var(graph, LC_Q), lc_var(graph, LC_K)};
    expr = lc_rewrite(graph, lc_substitute(graph, expr, 2, numbers, tokens), cancel_stride, NULL);
    return lc_rewrite(graph, expr, split_equation, NULL);
}

lacuna_status lc_stripe_trees(lc_pattern *pattern, int stripes, lacuna_error *err) {
    lc_graph *graph = pattern->graph;
    int input = lc_graph_add_input(graph, &stripe_input);
    if (input < 0)
        return lc_fail(err, LACUNA_INVALID, "striped shards take one input, so '%s' may have only %d of its own",
                       pattern->name, LACUNA_MAX_INPUTS - 1);
    lc_expr zero = lc_int(graph, 0), stripe = lc_make(graph, LC_INPUT, input, 2, (lc_expr[]){zero, zero});
    lc_expr k_len = lc_var(graph, LC_K_LEN), first_query = lc_sub(graph, k_len, lc_var(graph, LC_Q_LEN));
    lc_expr row = lc_scale(graph, lc_sub(graph, lc_var(graph, LC_Q), first_query), stripes);
    const lc_expr tokens[] = {
        lc_add(graph, lc_add(graph, first_query, row), lc_mod(graph, lc_div(graph, stripe, stripes), stripes)),
        lc_add(graph, lc_scale(graph, lc_var(graph, LC_K), stripes), lc_mod(graph, stripe, stripes))};
    lc_expr inside = lc_and(graph, lc_less(graph, tokens[0], k_len), lc_less(graph, tokens[1], k_len));
    lc_expr mask = restate(graph, pattern->mask, tokens);
    pattern->mask = mask->type == LC_BOOL ? lc_and(graph, inside, mask) : lc_if(graph, inside, mask, zero);
    pattern->score = restate(graph, pattern->score, tokens);
    return LACUNA_OK;
}

/* The setting's value, up to the end of the parameters, or NULL. */
static const char *find_setting(const char *parameters) {
    static const char prefix[] = LC_STRIPES_SETTING "=";
    for (const char *setting; lc_next_setting(&parameters, &setting);) {
        if (strncmp(setting, prefix, strlen(prefix)) == 0)
            return setting + strlen(prefix);
    }
    return NULL;
}

lacuna_status lc_apply_stripes_setting(lc_pattern *pattern, lacuna_error *err) {
    const char *value = find_setting(pattern->parameters);
    if (!value)
        return LACUNA_OK;
    char *end;
    long stripes = strtol(value, &end, 10);
    if ((*end && *end != ' ') || stripes < 1 || stripes > LACUNA_MAX_RANKS)
        return lc_fail(err, LACUNA_PATTERN, LC_STRIPES_SETTING " takes the number of ranks, from 1 to %d",
                       LACUNA_MAX_RANKS);
    if (pattern->layer)
        return lc_fail(err, LACUNA_PATTERN, "'%s' is a linear layer, which cannot be striped", pattern->name);
    LC_TRY(lc_stripe_trees(pattern, (int)stripes, err));
    lc_graph_renew(pattern->graph);
    pattern->script->inputs[pattern->script->input_count++] = stripe_input;
    pattern->script->stripes = (int)stripes;
    return LACUNA_OK;
}

bool lc_unstripe(const lc_script *script, int64_t *q, int64_t *k) {
    if (!script->stripes)
        return true;
    const lc_place *place = &script->place;
    const lacuna_input *input = &place->inputs[script->input_count - 1];
    int64_t stripes = script->stripes, first_query = place->k_len - place->q_len;
    int64_t stripe = input->columns > 0 ? ((const int32_t *)input->data)[place->batch * input->batch_stride] : 0;
    *q = first_query + (*q - first_query) * stripes + lc_floor_mod(lc_floor_div(stripe, stripes), stripes);
    *k = *k * stripes + lc_floor_mod(stripe, stripes);
    return *q < place->k_len && *k < place->k_len;
}
