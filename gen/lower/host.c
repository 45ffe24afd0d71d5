/* Pattern code on the host. */
#include "gen/lower/host.h"

#include <stb_ds.h>
#include <stdlib.h>

static int64_t row_value(const lc_point *point, int index, const lc_value *args) {
    (void)args;
    return ((const lc_host *)point->state)->values[index];
}

static int64_t hull_low(const lc_point *point, int index, const lc_value *args) {
    (void)args;
    return ((const lc_host *)point->state)->lows[index];
}

static int64_t hull_high(const lc_point *point, int index, const lc_value *args) {
    (void)args;
    return ((const lc_host *)point->state)->highs[index];
}

const lc_function lc_row_value = {"value", "values[#]", LC_BIT(LC_VALUES), row_value};
const lc_function lc_hull_low = {"low", "hull.low(#)", LC_BIT(LC_HULL), hull_low};
const lc_function lc_hull_high = {"high", "hull.high(#)", LC_BIT(LC_HULL), hull_high};

void lc_host_open(lc_host *host, const lc_lowering *lowering, const lacuna_problem *problem,
                  const lacuna_input *inputs) {
    int64_t values = 1;
    for (int i = 0; i < arrlen(lowering->passes); i++)
        values = lc_most(values, arrlen(lowering->passes[i].values));
    *host = (lc_host){lowering, {.inputs = inputs, .state = host}, calloc(3 * values, sizeof(int64_t))};
    host->lows = host->values + values, host->highs = host->lows + values;
    int queries = lowering->transposed ? LC_COLUMN_BEGIN : LC_ROW_BEGIN,
        keys = LC_COLUMN_BEGIN + LC_ROW_BEGIN - queries;
    lc_set(host, LC_HEADS, problem->heads);
    lc_set(host, LC_Q_LEN, problem->q_len);
    lc_set(host, LC_K_LEN, problem->k_len);
    lc_set(host, queries, problem->k_len - problem->q_len);
    lc_set(host, queries + 1, problem->k_len);
    lc_set(host, keys + 1, problem->k_len);
    for (int axis = 0; axis < LC_AXES; axis++)
        lc_set(host, LC_QUERY_BOX + axis, 1);
}

void lc_host_close(lc_host *host) {
    for (int i = 0; i < LC_MAX_PREPARED; i++) {
        lc_tape_free(host->tapes[i]);
        for (int row = 0; row < LC_CACHED_ROWS; row++)
            arrfree(host->built[i][row].data);
    }
    free(host->values);
}

lc_pass_tapes lc_pass_tapes_new(const lc_pass *pass) {
    const lc_graph *graph = pass->lowering->graph;
    lc_pass_tapes tapes = {lc_tape_new(graph, 1, &pass->tiles), lc_tape_new(graph, 1, &pass->token),
                           lc_tape_new(graph, arrlen(pass->values), pass->values)};
    for (int i = 0; i < pass->part_count; i++) {
        const lc_part *part = &pass->parts[i];
        tapes.parts[i].classify = lc_tape_new(graph, 2, (lc_expr[]){part->must, part->may});
        tapes.parts[i].rest = lc_tape_new(graph, 1, &part->rest);
        tapes.parts[i].token = lc_tape_new(graph, 1, &part->token);
    }
    return tapes;
}

void lc_pass_tapes_free(lc_pass_tapes *tapes) {
    lc_tape_free(tapes->tiles);
    lc_tape_free(tapes->token);
    lc_tape_free(tapes->values);
    for (int i = 0; i < LC_MAX_PARTS; i++) {
        lc_tape_free(tapes->parts[i].classify);
        lc_tape_free(tapes->parts[i].rest);
        lc_tape_free(tapes->parts[i].token);
    }
}

bool lc_go_to_row(lc_host *host, const lc_pass_tapes *tapes, int index) {
    lc_set(host, LC_INDEX, index);
    int64_t token = lc_tape_run(tapes->token, &host->point, index ? LC_BIT(LC_INDEX) : LC_EVERYTHING)->integer;
    lc_set(host, LC_Q, token);
    if (index == 0)
        lc_set(host, LC_FIRST_ROW, token);
    return token >= lc_get(host, LC_ROW_BEGIN) && token < lc_get(host, LC_ROW_END);
}

void lc_read_values(lc_host *host, const lc_pass *pass, const lc_pass_tapes *tapes) {
    const lc_value *values = lc_tape_run(tapes->values, &host->point, LC_EVERYTHING);
    for (int i = 0; i < arrlen(pass->values); i++)
        host->values[i] = values[i].integer;
}

lc_class lc_classify(lc_host *host, const lc_pass_tapes *tapes, int part, const int64_t *first, const int64_t *last) {
    for (int axis = 0; axis < LC_AXES; axis++) {
        lc_set(host, LC_FIRST + axis, first[axis]);
        lc_set(host, LC_LAST + axis, last[axis]);
    }
    const lc_value *holds = lc_tape_run(tapes->parts[part].classify, &host->point, LC_EVERYTHING);
    return !holds[1].integer ? LC_EMPTY : holds[0].integer ? LC_FULL : LC_MASKED;
}

bool lc_sees(lc_host *host, const lc_pass_tapes *tapes, int part, const int64_t *position) {
    for (int axis = 0; axis < LC_AXES; axis++)
        lc_set(host, LC_POSITION + axis, position[axis]);
    lc_set(host, LC_K, lc_tape_run(tapes->parts[part].token, &host->point, LC_EVERYTHING)->integer);
    return lc_tape_run(tapes->parts[part].rest, &host->point, LC_EVERYTHING)->integer;
}
