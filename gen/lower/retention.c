/* Finds a pattern's retention by search: each guess is a claim that the mask is false on a region, and only claims that
 * the normaliser proves are kept. A pattern that it cannot see through keeps all of its keys. */
#include "gen/lower/retention.h"

#include <stb_ds.h>

#include "gen/lower/idioms.h"

enum { MOST_KEPT = 1 << 27, MOST_CHUNKS = 8 };

/* Whether a query sees a key. */
typedef struct {
    lc_graph *graph;
    lc_expr visible;
} plain_mask;

static bool holds(const plain_mask *mask, lacuna_retention claim) {
    lc_graph *graph = lc_graph_fork(mask->graph, false);
    lc_expr visible = lc_copy(graph, mask->visible), k = lc_var(graph, LC_K);
    lc_expr chunk = lc_div(graph, lc_offset(graph, lc_var(graph, LC_Q), -claim.back), claim.chunk);
    lc_expr dead = lc_and(graph, lc_at_most(graph, lc_int(graph, claim.keep), k),
                          lc_less(graph, lc_div(graph, k, claim.chunk), chunk));
    bool proved = lc_is(lc_and(graph, visible, dead), false) && !lc_graph_exhausted(graph);
    lc_graph_free(graph);
    return proved;
}

/* Lowers one field of a claim that holds, by multiples of `step`, as far as it goes on holding. */
static void tighten(const plain_mask *mask, lacuna_retention *claim, int32_t *field, int32_t step) {
    int32_t fails = -1, least = *field / step;
    while (least - fails > 1) {
        int32_t middle = fails + (least - fails) / 2;
        *field = middle * step;
        *(holds(mask, *claim) ? &least : &fails) = middle;
    }
    *field = least * step;
}

/* 1, and what the mask divides its keys by. An stb_ds array. */
static int32_t *list_chunks(const lc_pattern *pattern) {
    int32_t *chunks = NULL;
    arrput(chunks, 1);
    lc_expr *nodes = lc_nodes(1, &pattern->mask);
    for (int i = 0; i < arrlen(nodes) && arrlen(chunks) < MOST_CHUNKS; i++) {
        int64_t divisor = lc_divisor(nodes[i], LC_FLOOR_DIV);
        if (divisor > 1 && divisor <= MOST_KEPT && lc_uses(nodes[i], LC_K))
            arrput(chunks, (int32_t)divisor);
    }
    arrfree(nodes);
    return chunks;
}

lacuna_retention lc_retention_of(const lc_pattern *pattern) {
    lc_graph *graph = lc_graph_fork(pattern->graph, false);
    lc_expr count = lc_copy(graph, pattern->mask);
    const plain_mask mask = {graph, lc_respell(graph, lc_visible(graph, count))};
    lacuna_retention best = {0};
    int32_t *chunks = list_chunks(pattern);
    for (int i = 0; i < arrlen(chunks); i++) {
        lacuna_retention claim = {MOST_KEPT, MOST_KEPT / chunks[i] * chunks[i], chunks[i]};
        if (!holds(&mask, claim))
            continue;
        tighten(&mask, &claim, &claim.back, claim.chunk);
        tighten(&mask, &claim, &claim.keep, 1);
        /* Of two that need the same rolling cache, the one in chunks frees keys sooner. */
        if (!best.chunk || lacuna_rolling_capacity(&claim, 1) <= lacuna_rolling_capacity(&best, 1))
            best = claim;
    }
    arrfree(chunks);
    lc_graph_free(graph);
    return best;
}
