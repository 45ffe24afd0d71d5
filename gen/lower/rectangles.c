/* Classing rectangles of a mask in token order, for pictures and for the schedules of rings. */
#include "gen/lower/interval.h"
#include "gen/lower/parts.h"

#include <stdlib.h>
#include <string.h>

struct lc_classifier {
    lc_graph *graph;
    lc_tape *tape; /* whether the mask must hold, and whether it may */
};

/* The part of an input's row that the tokens args[0] to args[1] read. Elsewhere they read 0. */
typedef struct {
    int64_t at, count;
    bool reads_outside;
} stretch;

static stretch stretch_of(const lc_point *point, int index, const lc_value *args) {
    const lacuna_input *input = &point->inputs[index];
    int64_t first = lc_most(args[0].integer, 0), end = lc_least(args[1].integer + 1, input->columns);
    return (stretch){point->variables[LC_BATCH].integer * input->batch_stride + first, lc_most(end - first, 0),
                     end - first <= args[1].integer - args[0].integer};
}

/* Both give the least that the tokens read or, if args[2] is set, the most. */
static int64_t extreme_flag(const lc_point *point, int index, const lc_value *args) {
    const stretch s = stretch_of(point, index, args);
    if (s.count == 0)
        return 0;
    const char *flags = (const char *)point->inputs[index].data + s.at;
    return args[2].integer ? flags[0] || memcmp(flags, flags + 1, s.count - 1) != 0
                           : !s.reads_outside && !memchr(flags, 0, s.count);
}

static int64_t extreme_integer(const lc_point *point, int index, const lc_value *args) {
    const stretch s = stretch_of(point, index, args);
    const int32_t *values = point->inputs[index].data, flip = args[2].integer ? -1 : 0;
    int32_t least = s.reads_outside ? flip : INT32_MAX;
#pragma omp simd reduction(min : least)
    for (int64_t i = s.at; i < s.at + s.count; i++)
        least = (values[i] ^ flip) < least ? values[i] ^ flip : least;
    return least ^ flip;
}

/* Bounds a flag or an integer of q or k by reading the input. */
static lc_interval over_tokens(lc_graph *graph, lc_expr node, lc_interval tokens) {
    static const lc_function of_flags = {"extreme_flag", NULL, LC_BIT(LC_BATCH), extreme_flag},
                             of_integers = {"extreme_integer", NULL, LC_BIT(LC_BATCH), extreme_integer};
    lc_expr ends[2];
    for (int most = 0; most < 2; most++) {
        ends[most] = lc_call(graph, node->type == LC_BOOL ? &of_flags : &of_integers, node->index, node->least,
                             node->most, 3, (lc_expr[]){tokens.low, tokens.high, lc_int(graph, most)});
        ends[most] = node->type == LC_BOOL ? lc_less(graph, lc_int(graph, 0), ends[most]) : ends[most];
    }
    return (lc_interval){ends[0], ends[1]};
}

/* The corners of a rectangle are LC_FIRST and LC_LAST, plus LC_Q or LC_K. `data` says whether inputs are unknown. */
static lc_interval over_rectangle(lc_graph *graph, lc_expr node, void *data) {
    if (!*(const bool *)data && lc_reads_token(graph, node))
        return over_tokens(graph, node, over_rectangle(graph, node->args[1], data));
    if (node->op != LC_VARIABLE || node->index > LC_K)
        return (lc_interval){0};
    return (lc_interval){lc_own_var(graph, LC_FIRST + node->index, node->least, node->most),
                         lc_own_var(graph, LC_LAST + node->index, node->least, node->most), true};
}

lc_classifier *lc_classifier_new(const lc_pattern *pattern, bool for_any_data) {
    lc_classifier *classifier = calloc(1, sizeof *classifier);
    lc_graph *graph = classifier->graph = lc_graph_fork(pattern->graph, false);
    lc_expr mask = lc_copy(graph, pattern->mask);
    lc_expr visible = lc_visible(graph, mask);
    uint64_t varying = for_any_data ? ~(LC_BIT(LC_Q_LEN) | LC_BIT(LC_K_LEN)) : LC_BIT(LC_Q) | LC_BIT(LC_K);
    lc_interval holds = lc_interval_of(graph, visible, varying, over_rectangle, &for_any_data);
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
