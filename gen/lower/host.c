/* Pattern code on the host. Prepared data is built when it is first read, and kept for one sequence. */
#include "gen/lower/host.h"

#include <stb_ds.h>
#include <stdlib.h>

int lc_prepare(lc_lowering *lowering, lc_prepared prepared) {
    for (int i = 0; i < lowering->prepared_count; i++) {
        const lc_prepared *old = &lowering->prepared[i];
        if (old->kind == prepared.kind && old->expr == prepared.expr && old->shift == prepared.shift &&
            old->query_block == prepared.query_block && old->key_block == prepared.key_block)
            return i;
    }
    if (lowering->prepared_count == LC_MAX_PREPARED)
        return -1;
    lowering->prepared[lowering->prepared_count] = prepared;
    return lowering->prepared_count++;
}

static lc_tokens span_of(const lc_host *host, const lc_prepared *prepared) {
    int begin = prepared->of_rows ? LC_ROW_BEGIN : LC_COLUMN_BEGIN;
    return (lc_tokens){(int)lc_get(host, begin), (int)lc_get(host, begin + 1)};
}

static int by_value(const void *a, const void *b) {
    int32_t x = *(const int32_t *)a, y = *(const int32_t *)b;
    return (x > y) - (x < y);
}

static int32_t *build_list(lc_tape *tape, const lc_prepared *list, lc_point at, int64_t row) {
    int32_t *entries = NULL;
    at.variables[LC_LIST_ROW].integer = row;
    int64_t count = lc_tape_run(tape, &at, LC_EVERYTHING)[1].integer;
    for (int i = 0; i < count; i++) {
        at.variables[LC_INDEX].integer = i;
        int64_t entry = lc_tape_run(tape, &at, LC_BIT(LC_INDEX))->integer;
        if (entry >= 0 && entry <= (LACUNA_MAX_LENGTH - 1) / list->key_block)
            arrput(entries, (int32_t)entry);
    }
    if (!entries)
        return NULL;
    qsort(entries, arrlen(entries), sizeof *entries, by_value);
    int kept = 1;
    for (int i = 1; i < arrlen(entries); i++)
        if (entries[i] != entries[kept - 1])
            entries[kept++] = entries[i];
    arrsetlen(entries, kept);
    return entries;
}

/* A compaction is its tokens. A summary is the least and the most of each cell of the first level. */
static int32_t *build_for_tokens(lc_tape *tape, const lc_prepared *prepared, lc_point at, lc_tokens span) {
    int32_t *data = NULL;
    int variable = prepared->of_rows ? LC_Q : LC_K;
    for (int token = span.begin; token < span.end; token++) {
        at.variables[variable].integer = token;
        int32_t value =
            (int32_t)lc_tape_run(tape, &at, token == span.begin ? LC_EVERYTHING : LC_BIT(variable))->integer;
        if (prepared->kind == LC_COMPACTION) {
            if (value)
                arrput(data, token);
        } else if ((token - span.begin) % 16 == 0) {
            arrput(data, value);
            arrput(data, value);
        } else {
            int32_t *cell = &data[(token - span.begin) / 16 * 2];
            cell[0] = (int32_t)lc_least(cell[0], value), cell[1] = (int32_t)lc_most(cell[1], value);
        }
    }
    return data;
}

static const int32_t *data_of(const lc_point *point, int index, int64_t row) {
    lc_host *host = point->state;
    const lc_prepared *prepared = &host->lowering->prepared[index];
    lc_built_data *built = &host->built[index][lc_floor_mod(row, LC_CACHED_ROWS)];
    lc_expr expr = prepared->expr;
    int64_t batch = lc_uses(expr, LC_BATCH) ? lc_get(host, LC_BATCH) : 0;
    int64_t head = prepared->head && prepared->head->op == LC_VARIABLE ? lc_get(host, prepared->head->index) : 0;
    if (built->built && built->batch == batch && built->head == head && built->row == row)
        return built->data;
    bool is_list = prepared->kind == LC_SORTED_LIST;
    if (!host->tapes[index])
        host->tapes[index] = lc_tape_new(host->lowering->graph, is_list ? 2 : 1, (lc_expr[]){expr, prepared->count});
    int32_t *data = is_list ? build_list(host->tapes[index], prepared, *point, row)
                            : build_for_tokens(host->tapes[index], prepared, *point, span_of(host, prepared));
    arrfree(built->data);
    *built = (lc_built_data){batch, head, row, true, data};
    return data;
}

static const lc_prepared *prepared_at(const lc_point *point, int index) {
    return &((const lc_host *)point->state)->lowering->prepared[index];
}

static int64_t count_below(const int32_t *sorted, int64_t value) {
    int64_t low = 0, high = arrlen(sorted);
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (sorted[middle] < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int64_t compacted_rank(const lc_point *point, int index, const lc_value *args) {
    return count_below(data_of(point, index, 0), args[0].integer);
}

static int64_t compacted_token(const lc_point *point, int index, const lc_value *args) {
    const int32_t *tokens = data_of(point, index, 0);
    return args[0].integer >= 0 && args[0].integer < arrlen(tokens) ? tokens[args[0].integer] : LACUNA_MAX_LENGTH;
}

static int64_t summarise(const lc_point *point, int index, const lc_value *args, bool most) {
    const lc_prepared *summary = prepared_at(point, index);
    lc_tokens span = span_of(point->state, summary);
    int64_t first = args[0].integer - span.begin, last = args[1].integer - span.begin;
    for (int level = 0; level < LC_SUMMARY_LEVELS && first >= 0 && first <= last && last < span.end - span.begin;
         level++) {
        int shift = 4 + 4 * level;
        if ((last >> shift) - (first >> shift) >= LC_SUMMARY_CELLS)
            continue;
        const int32_t *cells = data_of(point, index, 0);
        int64_t result = most ? INT32_MIN : INT32_MAX,
                end = lc_least(((last >> shift) + 1) << (shift - 4), arrlen(cells) / 2);
        for (int64_t cell = first >> shift << (shift - 4); cell < end; cell++)
            result = most ? lc_most(result, cells[2 * cell + 1]) : lc_least(result, cells[2 * cell]);
        return result;
    }
    return most ? summary->expr->most : summary->expr->least;
}

static int64_t summary_least(const lc_point *point, int index, const lc_value *args) {
    return summarise(point, index, args, false);
}
static int64_t summary_most(const lc_point *point, int index, const lc_value *args) {
    return summarise(point, index, args, true);
}

static int64_t given_entry(const lc_point *point, int index, const lc_value *args) {
    const lacuna_input *input = &point->inputs[index];
    int64_t row = args[1].integer, column = args[2].integer;
    if (row < 0 || row >= input->rows || column >= input->columns)
        return -1;
    int64_t at = point->variables[LC_BATCH].integer * input->batch_stride + args[0].integer * input->head_stride;
    return ((const int32_t *)input->data)[at + row * input->row_stride + column];
}

static int64_t listed_rank(const lc_point *point, int index, const lc_value *args) {
    const int32_t *entries = data_of(point, index, args[0].integer);
    int64_t block = prepared_at(point, index)->key_block, token = args[1].integer,
            below = count_below(entries, token / block);
    return below * block + (below < arrlen(entries) && entries[below] == token / block ? token % block : 0);
}

static int64_t listed_has(const lc_point *point, int index, const lc_value *args) {
    return listed_rank(point, index, (lc_value[]){args[0], {args[1].integer + 1}}) - listed_rank(point, index, args);
}

static int64_t listed_token(const lc_point *point, int index, const lc_value *args) {
    const int32_t *entries = data_of(point, index, args[0].integer);
    int64_t block = prepared_at(point, index)->key_block, position = args[1].integer;
    if (position / block >= arrlen(entries))
        return LACUNA_MAX_LENGTH;
    return lc_least(entries[position / block] * block + position % block, LACUNA_MAX_LENGTH);
}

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

#define SEQUENCE LC_BIT(LC_BATCH)
const lc_function lc_row_value = {"value", "values[#]", LC_BIT(LC_VALUES), row_value};
const lc_function lc_hull_low = {"low", "hull.low(#)", LC_BIT(LC_HULL), hull_low};
const lc_function lc_hull_high = {"high", "hull.high(#)", LC_BIT(LC_HULL), hull_high};
const lc_function lc_compacted_rank = {"rank", "Prepared#::rank(c, @)", SEQUENCE, compacted_rank};
const lc_function lc_compacted_token = {"token", "Prepared#::token(c, @)", SEQUENCE, compacted_token};
const lc_function lc_summary_least = {"least", "Prepared#::over(c, @).x", SEQUENCE, summary_least};
const lc_function lc_summary_most = {"most", "Prepared#::over(c, @).y", SEQUENCE, summary_most};
const lc_function lc_given_entry = {"entry", "list_entry(c, #, @)", SEQUENCE, given_entry};
const lc_function lc_listed_rank = {"listed_rank", "Prepared#::rank(c, @)", SEQUENCE, listed_rank};
const lc_function lc_listed_token = {"listed_token", "Prepared#::token(c, @)", SEQUENCE, listed_token};
const lc_function lc_listed_has = {"listed", "Prepared#::has(c, @)", SEQUENCE, listed_has};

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
