/* Shards and schedules, against the interpreter's answer for every pair. */
#include <cJSON.h>

#include "tests/support/answers.h"
#include "tests/support/support.h"

enum { MOST_RANKS = 64, HEADS = 4, MILLION = 1 << 20 };

#define BY_IDS                                                                                                         \
    "local id = input.integers('ids', function(t) return t // 9 - 3 end) return function(q, k) return id[q] == id[k] " \
    "end"

static const char *const sharding_names[] = {"contiguous", "zigzag", "striped"};

static lacuna_problem sizes(int q_len, int k_len) {
    return (lacuna_problem){.heads = HEADS, .kv_heads = 2, .dim = 32, .batch = 2, .q_len = q_len, .k_len = k_len};
}

static lacuna_shard shard_of(lacuna_sharding sharding, int ranks, int rank, int tokens) {
    lacuna_shard shard;
    LC_ASSERT_OK(lacuna_ring_shard(&(lacuna_ring){sharding, ranks, rank}, tokens, &shard, &err));
    return shard;
}

static int number_at(const lacuna_shard *shard, int row) {
    int early = shard->pieces[0].end - shard->pieces[0].first;
    return row < early ? shard->pieces[0].first + row : shard->pieces[1].first + row - early;
}

static int token_at(const lacuna_shard *shard, int row) { return shard->phase + shard->stride * number_at(shard, row); }

static bool holds(lacuna_range range, int row) { return row >= range.first && row < range.end; }

Test(ring, shards_are_the_published_layouts) {
    static const int expected[][3][4] = {{{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9, 10, 11}},
                                         {{0, 1, 10, 11}, {2, 3, 8, 9}, {4, 5, 6, 7}},
                                         {{0, 3, 6, 9}, {1, 4, 7, 10}, {2, 5, 8, 11}}};
    for (int sharding = 0; sharding <= LACUNA_STRIPED; sharding++) {
        for (int rank = 0; rank < 3; rank++) {
            lacuna_shard shard = shard_of(sharding, 3, rank, 12);
            cr_assert_eq(shard.rows, 4);
            for (int row = 0; row < 4; row++)
                cr_assert_eq(token_at(&shard, row), expected[sharding][rank][row]);
        }
    }
}

typedef struct {
    lacuna_pattern *pattern;
    lacuna_problem problem;
    lacuna_input inputs[LACUNA_MAX_INPUTS];
    bool *visible;  /* [q_len][k_len], in any sequence and head */
    int64_t *pairs; /* [q_len], over all of them */
} truth;

static truth truth_of(const char *source, const char *parameters, int q_len, int k_len) {
    truth t = {lc_test_pattern(source, parameters), sizes(q_len, k_len)};
    LC_ASSERT_OK(lacuna_sample_inputs(t.pattern, &t.problem, t.inputs, &err));
    t.visible = calloc((size_t)q_len * k_len, sizeof *t.visible);
    t.pairs = calloc(q_len, sizeof *t.pairs);
    for (int slice = 0; slice < t.problem.batch * HEADS; slice++) {
        int head = slice % HEADS;
        int64_t *counts =
            lc_test_counts(t.pattern, (lc_place){slice / HEADS, head, head / 2, HEADS, q_len, k_len, t.inputs});
        for (int pair = 0; pair < q_len * k_len; pair++) {
            t.visible[pair] |= counts[pair] > 0;
            t.pairs[pair / k_len] += counts[pair] > 0;
        }
        free(counts);
    }
    return t;
}

static void truth_free(truth *t) {
    free(t->visible);
    free(t->pairs);
    lacuna_sample_inputs_free(t->inputs);
    lacuna_pattern_free(t->pattern);
}

static bool is_sent(const lacuna_ring_transfer *transfer, int row) {
    bool found = false;
    for (int i = 0; i < transfer->range_count; i++)
        found |= holds(transfer->ranges[i], row);
    return found;
}

/* Every visible pair is in one call, and its key has arrived. Returns how many keys came that no query sees. */
static int check_step(const truth *t, const lacuna_ring_step *step, const lacuna_shard *own, const lacuna_shard *other,
                      bool is_own) {
    int wasted = 0, wrong = 0;
    for (int key = 0; key < other->rows; key++) {
        bool is_seen = false, is_here = is_own || is_sent(&step->receive, key);
        for (int query = 0; query < own->rows; query++) {
            int calls = 0;
            for (const lacuna_ring_call *call = step->calls; call < step->calls + step->call_count; call++) {
                if (!holds(call->queries, query) || !holds(call->keys, key))
                    continue;
                calls++;
                wrong += call->query_first + query - call->queries.first != number_at(own, query);
                wrong += call->key_first + key - call->keys.first != number_at(other, key);
            }
            bool visible = t->visible[token_at(own, query) * t->problem.k_len + token_at(other, key)];
            wrong += calls > 1 || (visible && !(calls && is_here));
            is_seen |= visible;
        }
        wasted += !is_own && is_here && !is_seen;
    }
    cr_assert_eq(wrong, 0, "%s %s", t->pattern->name, t->pattern->parameters);
    return wasted;
}

static void check_first_calls(const lacuna_ring_step *steps, int ranks, int rows) {
    for (int row = 0; row < rows; row++) {
        bool used = false, overwritten = false;
        for (const lacuna_ring_step *step = steps; step < steps + ranks; step++) {
            bool key_used = false;
            for (const lacuna_ring_call *call = step->calls; call < step->calls + step->call_count; call++) {
                overwritten |= holds(call->queries, row) && used && call->first_for_queries;
                overwritten |= holds(call->keys, row) && key_used && call->first_for_keys;
                used |= holds(call->queries, row), key_used |= holds(call->keys, row);
            }
        }
        cr_assert(!overwritten);
    }
}

static void check_alike(const lacuna_ring_transfer *a, const lacuna_ring_transfer *b) {
    cr_assert(a->rows == b->rows && a->range_count == b->range_count);
    cr_assert(a->rows == 0 || memcmp(a->ranges, b->ranges, a->range_count * sizeof *a->ranges) == 0);
}

/* Returns the keys that were sent for nothing. */
static int check_ring(const truth *t, const lacuna_input *inputs, lacuna_sharding sharding, int ranks) {
    lacuna_ring_step *steps[MOST_RANKS];
    for (int rank = 0; rank < ranks; rank++)
        LC_ASSERT_OK(lacuna_ring_schedule(t->pattern, &t->problem, inputs, &(lacuna_ring){sharding, ranks, rank},
                                          &steps[rank], &err));
    int wasted = 0, rows = 0;
    for (int rank = 0; rank < ranks; rank++) {
        lacuna_shard own = shard_of(sharding, ranks, rank, t->problem.q_len);
        rows += own.rows;
        check_first_calls(steps[rank], ranks, t->problem.k_len);
        for (int number = 0; number < ranks; number++) {
            const lacuna_ring_step *step = &steps[rank][number];
            int source = (rank + ranks - number) % ranks;
            lacuna_shard other = shard_of(sharding, ranks, source, t->problem.k_len);
            cr_assert(step->receive.peer == source && steps[source][number].send.peer == rank);
            check_alike(&step->receive, &steps[source][number].send);
            wasted += check_step(t, step, &own, &other, number == 0);
        }
    }
    cr_assert_eq(rows, t->problem.q_len);
    for (int rank = 0; rank < ranks; rank++)
        lacuna_ring_schedule_free(steps[rank]);
    return wasted;
}

static void check_explained_work(const truth *t, int ranks) {
    char *text;
    LC_ASSERT_OK(lacuna_ring_explain(t->pattern, &t->problem, t->inputs, ranks, &text, &err));
    cJSON *report = cJSON_Parse(text), *shardings = cJSON_GetObjectItem(report, "shardings");
    for (int sharding = 0; sharding <= LACUNA_STRIPED; sharding++) {
        const cJSON *loads = cJSON_GetObjectItem(cJSON_GetObjectItem(shardings, sharding_names[sharding]), "ranks");
        for (int rank = 0; rank < ranks; rank++) {
            lacuna_shard own = shard_of(sharding, ranks, rank, t->problem.q_len);
            int64_t pairs = 0;
            for (int row = 0; row < own.rows; row++)
                pairs += t->pairs[token_at(&own, row)];
            cr_assert_eq(cJSON_GetObjectItem(cJSON_GetArrayItem(loads, rank), "pairs")->valuedouble, (double)pairs);
        }
    }
    cJSON_Delete(report);
    lacuna_free(text);
}

Test(ring, every_visible_pair_is_computed_once) {
    static const char *const patterns[][2] = {
        {"dense"},
        {"causal"},
        {"local", "window=10"},
        {"streaming", "window=9 sinks=2"},
        {"strided", "stride=6"},
        {"fixed", "stride=16 summary=2"},
        {"longnet", "segments=8x16x64 dilations=1x2x4"},
        {"longformer", "window=6 dilation=1x2"},
        {"bigbird", "block=4 random=1"},
        {"documents", "inner=chunked chunk=5"},
        {"prefix_lm"},
        {BY_IDS},
        {"selected_blocks", "block=4 entries=2"},
        {"return function(q, k, head, info) return k == (q * 7 + head + 5 * info.batch) % info.k_len end"},
    };
    static const int shapes[][3] = {{67, 67, 3}, {64, 64, 4}, {5, 5, 7}, {20, 45, 2}, {31, 9, 4}};
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        for (size_t j = 0; j < sizeof shapes / sizeof *shapes; j++) {
            truth t = truth_of(patterns[i][0], patterns[i][1], shapes[j][0], shapes[j][1]);
            for (int sharding = 0; sharding <= LACUNA_STRIPED; sharding++) {
                check_ring(&t, t.inputs, sharding, shapes[j][2]);
                check_ring(&t, NULL, sharding, shapes[j][2]);
            }
            check_explained_work(&t, shapes[j][2]);
            truth_free(&t);
        }
    }
}

Test(ring, no_unseen_key_is_sent) {
    static const char *const patterns[][2] = {
        {"causal"},    {"sliding_window", "window=11"}, {"documents"}, {"streaming", "window=9 sinks=2"},
        {"prefix_lm"}, {"longformer", "window=6"},      {BY_IDS}};
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        truth t = truth_of(patterns[i][0], patterns[i][1], 141, 141);
        cr_expect_eq(check_ring(&t, t.inputs, LACUNA_CONTIGUOUS, 3), 0, "%s", patterns[i][0]);
        cr_expect_eq(check_ring(&t, t.inputs, LACUNA_ZIGZAG, 3), 0, "%s", patterns[i][0]);
        truth_free(&t);
    }
}

static lacuna_ring_step *schedule(const char *source, const char *parameters, int tokens, lacuna_ring ring) {
    lacuna_pattern *pattern = lc_test_pattern(source, parameters);
    lacuna_problem problem = sizes(tokens, tokens);
    lacuna_ring_step *steps;
    LC_ASSERT_OK(lacuna_ring_schedule(pattern, &problem, NULL, &ring, &steps, &err));
    lacuna_pattern_free(pattern);
    return steps;
}

Test(ring, a_window_moves_its_halo_and_sinks_their_keys_at_any_length) {
    for (int bits = 20; bits <= 30; bits += 10) {
        lacuna_ring_step *steps =
            schedule("streaming", "window=1020 sinks=4", 1 << bits, (lacuna_ring){LACUNA_CONTIGUOUS, 64, 9});
        for (int t = 0; t < 64; t++) {
            cr_assert_eq(steps[t].receive.rows, t == 1 ? 1019 : t == 9 ? 4 : 0);
            cr_assert_eq(steps[t].send.rows, t == 1 ? 1019 : 0);
            cr_assert_eq(steps[t].call_count, t <= 1 || t == 9);
        }
        cr_assert(steps[1].calls[0].queries.first == 0 && steps[1].calls[0].queries.end == 1019);
        lacuna_ring_schedule_free(steps);
    }
}

Test(ring, scattered_columns_travel_alone) {
    lacuna_ring_step *steps =
        schedule("fixed", "stride=128 summary=16", MILLION, (lacuna_ring){LACUNA_CONTIGUOUS, 64, 63});
    for (int t = 1; t < 64; t++)
        cr_assert(steps[t].receive.rows == MILLION / 64 / 8 && steps[t].receive.range_count == MILLION / 64 / 128);
    lacuna_ring_schedule_free(steps);
}

Test(ring, stripes_that_a_dilation_keeps_apart_exchange_nothing) {
    lacuna_ring_step *steps = schedule("dilated", "dilation=16", MILLION, (lacuna_ring){LACUNA_STRIPED, 8, 5});
    for (int t = 0; t < 8; t++)
        cr_assert(steps[t].receive.rows == 0 && steps[t].send.rows == 0 && steps[t].call_count == (t == 0));
    lacuna_ring_schedule_free(steps);
}

Test(ring, the_best_sharding_is_within_a_tenth_of_even) {
    static const char *const cases[][2] = {
        {"causal", "zigzag"}, {"sliding_window", "contiguous"}, {"streaming", "contiguous"}};
    for (int i = 0; i < 3; i++) {
        lacuna_pattern *pattern = lc_test_pattern(cases[i][0], NULL);
        lacuna_problem problem = {.heads = 32, .kv_heads = 8, .dim = 128, .q_len = 131071, .k_len = 131071};
        char *text;
        LC_ASSERT_OK(lacuna_ring_explain(pattern, &problem, NULL, 8, &text, &err));
        cJSON *report = cJSON_Parse(text);
        cr_assert_str_eq(cJSON_GetObjectItem(report, "best")->valuestring, cases[i][1]);
        const cJSON *best = cJSON_GetObjectItem(cJSON_GetObjectItem(report, "shardings"), cases[i][1]);
        cr_assert_leq(cJSON_GetObjectItem(best, "balance")->valuedouble, 1.1);
        cJSON_Delete(report);
        lacuna_free(text);
        lacuna_pattern_free(pattern);
    }
}

static void refuse(const char *source, const char *parameters, lacuna_ring ring, const char *phrase) {
    lacuna_pattern *pattern = lc_test_pattern(source, parameters);
    lacuna_problem problem = sizes(100, 100);
    lacuna_input missing[LACUNA_MAX_INPUTS] = {0};
    lacuna_ring_step *steps;
    LC_ASSERT_FAILS(lacuna_ring_schedule(pattern, &problem, missing, &ring, &steps, &err), LACUNA_INVALID, phrase);
    cr_assert_null(steps);
    lacuna_pattern_free(pattern);
}

Test(ring, bad_arguments_are_refused) {
    const lacuna_ring two = {LACUNA_STRIPED, 2};
    refuse("causal", NULL, (lacuna_ring){.ranks = 0}, "from 1 to 4096 ranks");
    refuse("causal", NULL, (lacuna_ring){.ranks = LACUNA_MAX_RANKS + 1}, "from 1 to 4096 ranks");
    refuse("causal", NULL, (lacuna_ring){.ranks = 2, .rank = 2}, "has no rank 2");
    refuse("causal", NULL, (lacuna_ring){LACUNA_STRIPED + 1, 2}, "contiguous, zigzag or striped");
    refuse("causal", "ring.stripes=2", two, "without ring.stripes");
    refuse("documents", NULL, two, "lacks the pattern's input 'documents'");
    refuse("local t = {} for i = 1, 64 do t[i] = i end return function(q, k) return q < t[k + 1] end", NULL, two,
           "100");
    refuse("local x = input.floats('x') return {score = function(s, q, k, h) return s + x[h] end, sinks = x}", NULL,
           two, "cannot read its sink logits");
    lacuna_shard shard;
    LC_ASSERT_FAILS(lacuna_ring_shard(&two, -1, &shard, &err), LACUNA_INVALID, "not -1");
}
