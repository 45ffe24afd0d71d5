/* Classing rectangles of a mask in token order, for pictures and for the schedules of rings. */
#include "gen/lower/interval.h"
#include "gen/lower/parts.h"

#include <stdlib.h>

struct lc_classifier {
    lc_graph *graph;
    lc_tape *tape; /* whether the mask must hold, and whether it may */
};

/* The corners of a rectangle are LC_FIRST and LC_LAST, plus LC_Q or LC_K. */
static lc_interval over_rectangle(lc_graph *graph, lc_expr node, void *data) {
    (void)data;
    if (node->op != LC_VARIABLE || node->index > LC_K)
        return (lc_interval){0};
    return (lc_interval){lc_own_var(graph, LC_FIRST + node->index, node->least, node->most),
                         lc_own_var(graph, LC_LAST + node->index, node->least, node->most), true};
}

lc_classifier *lc_classifier_new(const lc_pattern *pattern, bool for_any_data) {
    lc_classifier *classifier = calloc(1, sizeof *classifier);
    lc_graph *graph = classifier->graph = lc_graph_fork(pattern->graph, false);
    lc_expr mask = lc_substitute(graph, pattern->mask, 0, NULL, NULL);
    lc_expr visible = mask->type == LC_BOOL ? mask : lc_less(graph, lc_int(graph, 0), mask);
    uint64_t varying = for_any_data ? ~(LC_BIT(LC_Q_LEN) | LC_BIT(LC_K_LEN)) : LC_BIT(LC_Q) | LC_BIT(LC_K);
    lc_interval holds = lc_interval_of(graph, visible, varying, over_rectangle, NULL);
    classifier->tape = lc_tape_new(graph, 2, (lc_expr[]){holds.low, holds.high});
    return classifier;
}

void lc_classifier_free(lc_classifier *classifier) {
    if (!classifier)
        return;
    lc_tape_free(classifier->tape);
    lc_graph_free(classifier->graph);
    free(classifier);
}

lc_class lc_class_rectangle(lc_classifier *classifier, const lc_point *at, lc_tokens queries, lc_tokens keys) {
    if (queries.begin >= queries.end || keys.begin >= keys.end)
        return LC_EMPTY;
    lc_point point = *at;
    point.variables[LC_FIRST + LC_Q].integer = queries.begin, point.variables[LC_LAST + LC_Q].integer = queries.end - 1;
    point.variables[LC_FIRST + LC_K].integer = keys.begin, point.variables[LC_LAST + LC_K].integer = keys.end - 1;
    const lc_value *holds = lc_tape_run(classifier->tape, &point, LC_EVERYTHING);
    return !holds[1].integer ? LC_EMPTY : holds[0].integer ? LC_FULL : LC_MASKED;
}
