/* From a pattern to its lowerings: terms get views, lose the terms before them, and are dealt into passes. */
#include "gen/lower/host.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"

enum { MOST_PASSES = 12 };

static const lc_strategy views = {"views", .splits = true, .key_views = true, .row_subsets = true};
const lc_strategy lc_boxes = {"boxes", .splits = true, .key_views = true, .row_subsets = true, .boxes = true};
static const lc_strategy key_views = {"key-views", .splits = true, .key_views = true};
static const lc_strategy compacted = {"compacted", .splits = true, .key_views = true, .row_subsets = true,
                                      .compacts_all = true};
static const lc_strategy token_order = {"token-order", .splits = true};
const lc_strategy lc_plain = {"plain"};

/* A term, less those before it. */
typedef struct {
    lc_term term;
    lc_expr predicate, weight;
    bool placed;
} draft;

static int by_order(const void *a, const void *b) {
    const lc_term *x = a, *y = b;
    if (x->order != y->order)
        return x->order < y->order ? -1 : 1;
    return (x->condition->hash > y->condition->hash) - (x->condition->hash < y->condition->hash);
}

static void draft_union(lc_lowering *lowering, lc_summand summand, draft **drafts) {
    lc_graph *graph = lowering->graph;
    lc_expr whole = lc_expose_structure(lowering, summand.condition), *conditions = lc_terms_of(lowering, whole);
    lc_term *terms = NULL;
    for (int i = 0; i < arrlen(conditions); i++)
        arrput(terms, lc_choose_views(lowering, conditions[i], whole));
    if (terms)
        qsort(terms, arrlen(terms), sizeof *terms, by_order);
    for (int i = 0; i < arrlen(terms); i++) {
        lc_expr predicate = terms[i].remainder;
        for (int earlier = 0; earlier < i; earlier++)
            predicate =
                lc_and(graph, predicate, lc_given(graph, lc_not(graph, terms[earlier].condition), terms[i].condition));
        if (!lc_is(predicate, false))
            arrput(*drafts, ((draft){terms[i], predicate, summand.weight}));
    }
    arrfree(conditions);
    arrfree(terms);
}

/* Makes a pass of the drafts that are left with that view of rows, as many as it can hold. */
static void add_pass(lc_lowering *lowering, lc_view rows, draft *drafts) {
    lc_pass pass = {lowering, rows};
    lc_expr predicates[LC_MAX_PARTS];
    for (int i = 0; i < arrlen(drafts) && pass.part_count < LC_MAX_PARTS; i++) {
        draft *d = &drafts[i];
        if (d->placed || !lc_same_view(&d->term.rows, &rows))
            continue;
        d->placed = true;
        predicates[pass.part_count] = d->predicate;
        pass.parts[pass.part_count++] = (lc_part){d->term.columns, d->term.condition, d->weight, arrlen(pass.values),
                                                  d->predicate != d->term.remainder};
        for (int value = 0; value < 2 * d->term.columns.axes; value++)
            arrput(pass.values, NULL);
    }
    for (int i = 0; i < pass.part_count; i++)
        lc_build_part(lowering, &pass, &pass.parts[i], predicates[i]);
    if (!pass.values)
        arrput(pass.values, lc_int(lowering->graph, 0));
    lc_lay_query_tiles(&pass);
    arrput(lowering->passes, pass);
    if (rows.axes > 1)
        lc_measure_grid(&arrlast(lowering->passes));
}

/* Views of some rows come first, and token order last. Terms that any order suits join the last pass. */
static void add_passes(lc_lowering *lowering, draft *drafts) {
    lc_view last = lc_token_order(lowering->graph);
    bool needs_token_order = false;
    for (int i = 0; i < arrlen(drafts); i++)
        needs_token_order |= lc_is_token_order(&drafts[i].term.rows) && !drafts[i].term.floats;
    for (int i = 0; i < arrlen(drafts) && !needs_token_order; i++)
        if (!drafts[i].term.rows.partial && !drafts[i].term.floats)
            last = drafts[i].term.rows;
    for (int i = 0; i < arrlen(drafts); i++)
        if (drafts[i].term.floats)
            drafts[i].term.rows = last;
    for (int turn = 0; turn < 3; turn++)
        for (int i = 0; i < arrlen(drafts); i++) {
            const lc_view *rows = &drafts[i].term.rows;
            if (!drafts[i].placed && turn == (rows->partial ? 0 : lc_same_view(rows, &last) ? 2 : 1))
                add_pass(lowering, *rows, drafts);
        }
    if (!lowering->passes || arrlast(lowering->passes).view.partial)
        add_pass(lowering, last, drafts);
}

static lc_expr swap_tokens(lc_graph *graph, lc_expr node, void *transposed) {
    return *(const bool *)transposed && node->op == LC_VARIABLE && node->index <= LC_K
               ? lc_var(graph, LC_K - node->index)
               : NULL;
}

static lc_expr import(lc_lowering *lowering, lc_expr expr) {
    return lc_rewrite(lowering->graph, expr, swap_tokens, &lowering->transposed);
}

lc_lowering *lc_lower_with(const lc_pattern *pattern, const lc_strategy *strategy, bool transposed, bool as_union) {
    lc_lowering *lowering = calloc(1, sizeof *lowering);
    lc_graph *graph = lc_graph_fork(pattern->graph, transposed);
    *lowering =
        (lc_lowering){graph, strategy, transposed, .tight = true, .regions = calloc(LC_MAX_PREPARED, sizeof(int))};
    for (int i = 0; i < pattern->precondition_count; i++)
        if (pattern->preconditions[i].size == LC_SIZE_K_LEN)
            lc_graph_limit_keys(graph, pattern->preconditions[i].most);
    lc_expr mask = import(lowering, pattern->mask), zero = lc_int(graph, 0), q = lc_var(graph, LC_Q);
    lc_expr visible = lc_visible(graph, mask);
    lowering->score = import(lowering, pattern->score);
    lowering->sees_self =
        lc_is(lc_given(graph, lc_replace(graph, visible, lc_var(graph, LC_K), q), lc_at_most(graph, zero, q)), true);

    lc_summand *summands = lc_summands_of(graph, as_union ? visible : mask, strategy->splits);
    draft *drafts = NULL;
    for (int i = 0; i < arrlen(summands); i++)
        draft_union(lowering, summands[i], &drafts);
    if (!drafts && !strategy->splits) {
        lc_expr never = lc_bool(graph, false);
        arrput(drafts, ((draft){lc_choose_views(lowering, never, never), never, lc_int(graph, 1)}));
    }
    add_passes(lowering, drafts);
    arrfree(summands);
    arrfree(drafts);
    if (strategy->splits && (arrlen(lowering->passes) > MOST_PASSES || lc_graph_exhausted(graph))) {
        lc_lowering_free(lowering);
        return NULL;
    }
    return lowering;
}

lc_expr *lc_pass_expressions(const lc_pass *pass) {
    lc_expr *all = NULL;
    arrput(all, pass->tiles);
    arrput(all, pass->token);
    for (int i = 0; i < arrlen(pass->values); i++)
        arrput(all, pass->values[i]);
    for (const lc_part *part = pass->parts; part < pass->parts + pass->part_count; part++) {
        lc_expr own[] = {part->token, part->rest, part->must, part->may, part->score};
        for (int i = 0; i < LC_COUNT(own); i++)
            arrput(all, own[i]);
    }
    return all;
}

uint64_t lc_pass_variables(const lc_pass *pass) {
    uint64_t variables = pass->tiles->variables | pass->token->variables;
    for (int i = 0; i < arrlen(pass->values); i++)
        variables |= pass->values[i]->variables;
    for (int i = 0; i < pass->part_count; i++)
        variables |= pass->parts[i].token->variables | pass->parts[i].rest->variables;
    return variables;
}

bool lc_reads_prepared(const lc_lowering *lowering, int prepared) {
    bool reads = false;
    for (int p = 0; p < arrlen(lowering->passes); p++) {
        lc_expr *roots = lc_pass_expressions(&lowering->passes[p]), *nodes = lc_nodes(arrlen(roots), roots);
        for (int i = 0; i < arrlen(nodes); i++)
            reads |= nodes[i]->function && nodes[i]->index == prepared &&
                     strncmp(nodes[i]->function->code, "Prepared", 8) == 0;
        arrfree(roots);
        arrfree(nodes);
    }
    return reads;
}

/* Lowerings with the same fingerprint compute the same expressions. */
static uint64_t fingerprint(const lc_lowering *lowering) {
    uint64_t hash = 0;
    for (int p = 0; p < arrlen(lowering->passes); p++) {
        lc_expr *roots = lc_pass_expressions(&lowering->passes[p]);
        for (int i = 0; i < arrlen(roots); i++)
            hash = hash * 0x9e3779b97f4a7c15u + roots[i]->hash;
        arrfree(roots);
    }
    for (int i = 0; i < lowering->prepared_count; i++)
        hash = hash * 0x9e3779b97f4a7c15u + lowering->prepared[i].expr->hash;
    return hash;
}

lacuna_status lc_lower(const lc_pattern *pattern, bool transposed, lc_lowering ***out, lacuna_error *err) {
    static const lc_strategy *const strategies[] = {&token_order, &views, &key_views, &compacted, &lc_boxes};
    lc_lowering *plain = lc_lower_with(pattern, &lc_plain, transposed, false);
    *out = NULL;
    if (lc_graph_exhausted(plain->graph)) {
        lc_lowering_free(plain);
        return lc_fail(err, LACUNA_INVALID,
                       "the mask of '%s' is too large to compile; put its data in a table or an input", pattern->name);
    }
    arrput(*out, plain);
    for (int s = 0; s < LC_COUNT(strategies); s++) {
        lc_lowering *lowering = lc_lower_with(pattern, strategies[s], transposed, false);
        if (!lowering)
            continue;
        bool is_new = true;
        for (int i = 0; i < arrlen(*out); i++)
            is_new &= fingerprint((*out)[i]) != fingerprint(lowering);
        if (strategies[s] == &token_order && is_new)
            plain->tight = false;
        plain->too_many_terms |= lowering->too_many_terms;
        if (is_new)
            arrput(*out, lowering);
        else
            lc_lowering_free(lowering);
    }
    for (int i = 0, j = arrlen(*out) - 1; i < j; i++, j--) { /* The most specialised comes first. */
        lc_lowering *swapped = (*out)[i];
        (*out)[i] = (*out)[j], (*out)[j] = swapped;
    }
    return LACUNA_OK;
}

void lc_lowering_free(lc_lowering *lowering) {
    if (!lowering)
        return;
    for (int i = 0; i < arrlen(lowering->passes); i++)
        arrfree(lowering->passes[i].values);
    arrfree(lowering->passes);
    lc_graph_free(lowering->graph);
    free(lowering->regions);
    free(lowering);
}

void lc_lowerings_free(lc_lowering **lowerings) {
    for (int i = 0; i < arrlen(lowerings); i++)
        lc_lowering_free(lowerings[i]);
    arrfree(lowerings);
}

const char *lc_lowering_name(const lc_lowering *lowering) { return lowering->strategy->name; }
bool lc_lowering_is_tight(const lc_lowering *lowering) { return lowering->tight; }
int lc_pass_count(const lc_lowering *lowering) { return arrlen(lowering->passes); }
const lc_pass *lc_pass_at(const lc_lowering *lowering, int index) { return &lowering->passes[index]; }
int lc_part_count(const lc_pass *pass) { return pass->part_count; }

bool lc_lowering_indexes_keys(const lc_lowering *lowering) {
    for (int i = 0; i < lowering->prepared_count; i++) {
        const lc_prepared *prepared = &lowering->prepared[i];
        if (prepared->kind != LC_SUMMARY && (prepared->of_rows == lowering->transposed || prepared->inverse) &&
            lc_reads_prepared(lowering, i))
            return true;
    }
    return false;
}
