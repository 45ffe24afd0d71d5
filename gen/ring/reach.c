/* Finding the keys that a range of queries may see, by classing rectangles.
 *
 * Only what is proved empty is left out. Edges are found exactly, by halving. Gaps between them are found by asking
 * about a few keys, so the time follows the ranges found and not the tokens. Sender and receiver ask the same
 * questions, and so agree. */
#include "gen/ring/ring.h"

#include <stb_ds.h>
#include <string.h>

#include "common/error.h"
#include "gen/lua/script.h"
#include "gen/lua/stripes.h"
#include "runtime/call.h"
#include "runtime/problem.h"
#include "templates/base/random.h"

/* One probe falls in each of this many parts of a range, so a gap of an eighth of it is always found. */
enum { PROBES = 16 };

/* Later calls are given sink logits of minus infinity, which the pattern's own functions must not notice. */
static bool reads_sinks(const lc_pattern *pattern) {
    lc_expr *nodes = lc_nodes(2, (lc_expr[]){pattern->mask, pattern->score});
    bool found = false;
    for (int i = 0; i < arrlen(nodes); i++)
        found |= nodes[i]->op == LC_INPUT && nodes[i]->index == pattern->sink_input;
    arrfree(nodes);
    return found;
}

lacuna_status lc_ring_problem(const lc_pattern *pattern, const lacuna_problem *problem, lacuna_problem *out,
                              lacuna_error *err) {
    if (!pattern || !problem)
        return lc_fail(err, LACUNA_INVALID, "a ring needs a pattern and a problem");
    if (pattern->layer || problem->operation > LACUNA_BACKWARD || problem->page_size ||
        problem->options & (LACUNA_ROLLING_CACHE | LACUNA_FP8_CACHE))
        return lc_fail(err, LACUNA_INVALID,
                       "a ring runs attention and its backward pass, with no linear layer or cache");
    if (pattern->script->stripes)
        return lc_fail(err, LACUNA_INVALID, "a schedule takes the pattern without " LC_STRIPES_SETTING);
    if (reads_sinks(pattern))
        return lc_fail(err, LACUNA_INVALID,
                       "in a ring, '%s' cannot read its sink logits; declare a second input for that", pattern->name);
    *out = *problem;
    LC_TRY(lc_problem_complete(out, err));
    return lc_check_pattern_sizes(pattern, out, err);
}

static lacuna_status check_inputs(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_input *inputs,
                                  lacuna_error *err) {
    lacuna_call call = {problem->batch, problem->heads, problem->kv_heads, {problem->q_len}, {problem->k_len}};
    int count;
    const lacuna_input_declaration *declared = lc_graph_inputs(pattern->graph, &count);
    for (int i = 0; i < count; i++)
        call.inputs[i] = inputs[i];
    return lc_check_inputs(problem, count, declared, &call, err);
}

static lacuna_status open_classifier(lc_reach *reach, const lc_pattern *pattern, bool any_data, lacuna_error *err) {
    if (reach->sharding != LACUNA_STRIPED) {
        reach->classifier = lc_classifier_new(pattern, any_data);
        return LACUNA_OK;
    }
    lc_pattern striped = *pattern;
    striped.graph = lc_graph_fork(pattern->graph, false);
    striped.mask = lc_copy(striped.graph, pattern->mask);
    striped.score = lc_var(striped.graph, LC_SCORE);
    lacuna_status status = lc_stripe_trees(&striped, reach->ranks, err);
    if (status == LACUNA_OK) {
        reach->inputs[pattern->script->input_count] = (lacuna_input){&reach->stripe, .rows = 1, .columns = 1};
        reach->classifier = lc_classifier_new(&striped, any_data);
    }
    lc_graph_free(striped.graph);
    return status;
}

lacuna_status lc_reach_open(lc_reach *reach, const lc_pattern *pattern, const lacuna_problem *problem,
                            const lacuna_input *inputs, const lacuna_ring *ring, lacuna_error *err) {
    *reach = (lc_reach){0};
    LC_TRY(lc_check_ring(ring, err));
    *reach = (lc_reach){ring->sharding, ring->ranks, .point.inputs = reach->inputs};
    LC_TRY(lc_ring_problem(pattern, problem, &reach->problem, err));
    problem = &reach->problem;
    if (inputs)
        LC_TRY(check_inputs(pattern, problem, inputs, err));

    for (int i = 0; inputs && i < pattern->script->input_count; i++)
        reach->inputs[i] = inputs[i];
    reach->point.variables[LC_HEADS].integer = problem->heads;
    reach->point.variables[LC_Q_LEN].integer = problem->q_len;
    reach->point.variables[LC_K_LEN].integer = problem->k_len;
    bool any_data = !inputs && pattern->script->input_count > 0 && lc_uses(pattern->mask, LC_BATCH);
    uint64_t told_apart = any_data ? 0 : pattern->mask->variables;
    reach->batches = told_apart & LC_BIT(LC_BATCH) ? problem->batch : 1;
    reach->head_step = told_apart & LC_BIT(LC_HEAD)      ? 1
                       : told_apart & LC_BIT(LC_KV_HEAD) ? problem->heads / problem->kv_heads
                                                         : problem->heads;
    return open_classifier(reach, pattern, any_data, err);
}

void lc_reach_close(lc_reach *reach) { lc_classifier_free(reach->classifier); }

/* A search along one side of a rectangle, while the other stays. */
typedef struct {
    lc_reach *reach;
    lacuna_range other;
    bool along_keys;
} search;

/* The class for the first sequence and head in which it is not empty. */
static lc_class class_of(const search *s, lacuna_range range) {
    lc_reach *reach = s->reach;
    const lacuna_problem *problem = &reach->problem;
    lacuna_range queries = s->along_keys ? s->other : range, keys = s->along_keys ? range : s->other;
    int first_query = problem->k_len - problem->q_len;
    lc_class found = LC_EMPTY;
    for (int batch = 0; found == LC_EMPTY && batch < reach->batches; batch++) {
        for (int head = 0; found == LC_EMPTY && head < problem->heads; head += reach->head_step) {
            reach->point.variables[LC_BATCH].integer = batch;
            reach->point.variables[LC_HEAD].integer = head;
            reach->point.variables[LC_KV_HEAD].integer = head / (problem->heads / problem->kv_heads);
            found = lc_class_rectangle(reach->classifier, &reach->point,
                                       (lc_tokens){first_query + queries.first, first_query + queries.end},
                                       (lc_tokens){keys.first, keys.end});
        }
    }
    return found;
}

static bool is_dead(const search *s, int32_t at) { return class_of(s, (lacuna_range){at, at + 1}) == LC_EMPTY; }

/* The first or the last number of the range that may meet the other side, or -1. */
static int32_t find_edge(const search *s, lacuna_range range, bool last) {
    if (lc_length(range) == 0 || class_of(s, range) == LC_EMPTY)
        return -1;
    int32_t edge = last ? range.end - 1 : range.first, middle = range.first + lc_length(range) / 2;
    if (lc_length(range) == 1 || !is_dead(s, edge))
        return edge;
    const lacuna_range halves[] = {{range.first, middle}, {middle, range.end}};
    edge = find_edge(s, halves[last], last);
    return edge >= 0 ? edge : find_edge(s, halves[!last], last);
}

static bool trim(const search *s, lacuna_range *range) {
    int32_t first = find_edge(s, *range, false);
    if (first < 0)
        return false;
    int32_t last = find_edge(s, (lacuna_range){first + 1, range->end}, true);
    *range = (lacuna_range){first, (last < 0 ? first : last) + 1};
    return true;
}

bool lc_trim_rectangle(lc_reach *reach, lacuna_range *queries, lacuna_range *keys) {
    return lc_length(*queries) > 0 && trim(&(search){reach, *queries, true}, keys) &&
           trim(&(search){reach, *keys, false}, queries);
}

/* A key that no query sees, or -1 if the probes meet none. They start in the middle, to split the range evenly. */
static int32_t find_gap(const search *s, lacuna_range keys) {
    if (lc_length(keys) < PROBES || class_of(s, keys) == LC_FULL)
        return -1;
    for (int probe = 0; probe < PROBES; probe++) {
        int64_t part = (probe + PROBES / 2) % PROBES, length = lc_length(keys);
        int32_t key = keys.first + (int32_t)((part * length + lc_random_hash(keys.first, probe) % length) / PROBES);
        if (is_dead(s, key))
            return key;
    }
    return -1;
}

void lc_list_seen_keys(lc_reach *reach, lacuna_range queries, lacuna_range keys, lacuna_range **ranges) {
    const search s = {reach, queries, true};
    if (!trim(&s, &keys))
        return;
    int32_t gap = find_gap(&s, keys);
    if (gap < 0) {
        arrput(*ranges, keys);
        return;
    }
    lc_list_seen_keys(reach, queries, (lacuna_range){keys.first, gap}, ranges);
    lc_list_seen_keys(reach, queries, (lacuna_range){gap + 1, keys.end}, ranges);
}
