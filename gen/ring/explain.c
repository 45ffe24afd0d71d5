/* Comparing the shardings: each rank's work and traffic, and a rough cost that picks the best. */
#include "gen/ring/ring.h"

#include <cJSON.h>
#include <math.h>
#include <stdlib.h>

#include "common/error.h"
#include "gen/program/target.h"

enum { SHARDINGS = LACUNA_STRIPED + 1, TYPICAL_ARCH = 90 };

/* These three only rank the shardings. The link lies between InfiniBand's and NVLink's. A merge writes a float32
 * partial, then reads two and writes one. Striped tiles are masked more often, so that sharding must win clearly. */
static const double LINK_BYTES_PER_SECOND = 100e9, MERGE_BYTES = 16, STRIPED_HANDICAP = 1.1;

static const char *const sharding_names[SHARDINGS] = {"contiguous", "zigzag", "striped"};

/* Rows are tokens, whatever their sequences and heads. */
typedef struct {
    double pairs;
    int64_t sent_rows, received_rows, merged_rows, calls;
} rank_load;

typedef struct {
    lacuna_problem problem;
    int ranks;
    rank_load loads[SHARDINGS][LACUNA_MAX_RANKS];
} comparison;

static void add_row(int64_t row, double pairs, void *data) {
    comparison *c = data;
    for (int sharding = 0; sharding < SHARDINGS; sharding++)
        c->loads[sharding][lc_rank_holding(sharding, c->ranks, c->problem.q_len, (int32_t)row)].pairs += pairs;
}

static void add_schedule(lc_reach *reach, int rank, rank_load *loads) {
    lacuna_ring_step *steps = lc_schedule_calls(reach, rank);
    for (const lacuna_ring_step *step = steps; step < steps + reach->ranks; step++) {
        loads[rank].received_rows += step->receive.rows;
        loads[step->receive.peer].sent_rows += step->receive.rows;
        loads[rank].calls += step->call_count;
        for (int i = 0; i < step->call_count; i++)
            loads[rank].merged_rows += step->calls[i].first_for_queries ? 0 : lc_length(step->calls[i].queries);
    }
    lacuna_ring_schedule_free(steps);
}

static lacuna_status take_loads(comparison *c, const lc_pattern *pattern, const lacuna_input *inputs,
                                lacuna_error *err) {
    for (int sharding = 0; sharding < SHARDINGS; sharding++) {
        lc_reach reach;
        lacuna_status status =
            lc_reach_open(&reach, pattern, &c->problem, inputs, &(lacuna_ring){sharding, c->ranks}, err);
        for (int rank = 0; status == LACUNA_OK && rank < c->ranks; rank++)
            add_schedule(&reach, rank, c->loads[sharding]);
        lc_reach_close(&reach);
        LC_TRY(status);
    }
    return lc_count_rows(pattern, &c->problem, inputs, add_row, c, err);
}

/* Keys and values go one way. In the backward pass their float32 gradients come the other. */
static double bytes_for(const lacuna_problem *p, int64_t key_rows, int64_t gradient_rows) {
    double elements = (double)p->batch * p->kv_heads * (p->dim + p->value_dim);
    return elements * (double)(2 * key_rows + (p->operation == LACUNA_BACKWARD ? 4 * gradient_rows : 0));
}

/* Returns the cost of the busiest rank. */
static double describe_sharding(cJSON *out, const comparison *c, const rank_load *loads, const lc_target *gpu) {
    const lacuna_problem *p = &c->problem;
    cJSON *ranks = cJSON_AddArrayToObject(out, "ranks");
    double most_pairs = 0, all_pairs = 0, most_bytes = 0, all_bytes = 0, cost = 0;
    for (const rank_load *load = loads; load < loads + c->ranks; load++) {
        double pairs = load->pairs, sent = bytes_for(p, load->sent_rows, load->received_rows);
        double received = bytes_for(p, load->received_rows, load->sent_rows);
        cJSON *rank = cJSON_CreateObject();
        cJSON_AddItemToArray(ranks, rank);
        cJSON_AddNumberToObject(rank, "pairs", pairs);
        cJSON_AddNumberToObject(rank, "sent_bytes", sent);
        cJSON_AddNumberToObject(rank, "received_bytes", received);
        cJSON_AddNumberToObject(rank, "calls", (double)load->calls);
        cJSON_AddNumberToObject(rank, "merged_rows", (double)load->merged_rows);
        most_pairs = fmax(most_pairs, pairs), all_pairs += pairs;
        most_bytes = fmax(most_bytes, sent), all_bytes += sent;
        double merged = MERGE_BYTES * (double)load->merged_rows * p->batch * p->heads * p->value_dim;
        cost = fmax(cost, 2 * pairs * (p->dim + p->value_dim) / gpu->flops + merged / gpu->bytes_per_second +
                              fmax(sent, received) / LINK_BYTES_PER_SECOND);
    }
    cJSON_AddNumberToObject(out, "balance", all_pairs > 0 ? most_pairs * c->ranks / all_pairs : 1);
    cJSON_AddNumberToObject(out, "most_sent_bytes", most_bytes);
    cJSON_AddNumberToObject(out, "sent_bytes", all_bytes);
    return cost;
}

static lacuna_status describe(const comparison *c, char **json, lacuna_error *err) {
    lc_target gpu;
    LC_TRY(lc_target_for(TYPICAL_ARCH, &gpu, err));
    cJSON *report = cJSON_CreateObject(), *shardings = cJSON_AddObjectToObject(report, "shardings");
    double costs[SHARDINGS];
    int best = 0;
    for (int i = 0; i < SHARDINGS; i++) {
        costs[i] = describe_sharding(cJSON_AddObjectToObject(shardings, sharding_names[i]), c, c->loads[i], &gpu);
        best = costs[i] * (i == LACUNA_STRIPED ? STRIPED_HANDICAP : 1) < costs[best] ? i : best;
    }
    cJSON_AddStringToObject(report, "best", sharding_names[best]);
    *json = cJSON_Print(report);
    cJSON_Delete(report);
    return *json ? LACUNA_OK : lc_no_memory(err);
}

lacuna_status lacuna_ring_explain(const lacuna_pattern *pattern, const lacuna_problem *problem,
                                  const lacuna_input *inputs, int ranks, char **json, lacuna_error *err) {
    *json = NULL;
    lacuna_problem complete;
    LC_TRY(lc_check_ring(&(lacuna_ring){.ranks = ranks}, err));
    LC_TRY(lc_ring_problem(pattern, problem, &complete, err));
    comparison *c = calloc(1, sizeof *c);
    if (!c)
        return lc_no_memory(err);
    c->problem = complete, c->ranks = ranks;
    lacuna_input samples[LACUNA_MAX_INPUTS] = {0};
    lacuna_status status = inputs ? LACUNA_OK : lc_sample_inputs(pattern, &complete, samples, err);
    if (status == LACUNA_OK)
        status = take_loads(c, pattern, inputs ? inputs : samples, err);
    if (status == LACUNA_OK)
        status = describe(c, json, err);
    lc_sample_inputs_free(samples);
    free(c);
    return status;
}
