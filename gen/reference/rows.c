/* Scoring rows. The interpreter serves one thread, so rows go in groups: it lists their keys, all threads take the dot
 * products, it applies the score function, and all threads finish the rows. */
#include "gen/reference/rows.h"

#include <float.h>
#include <math.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/half.h"
#include "gen/lua/script.h"

enum { GROUP_PAIRS = 1 << 20, GROUP_ROWS = 1 << 14, PAIRS_WORTH_THREADS = 1 << 16 };
enum { MASK = 1, SCORE }; /* places on the stack */

typedef struct {
    lc_row_index at;
    int number;
} numbered_row;

/* The arrays are stb_ds's. */
typedef struct {
    const lc_pattern *pattern;
    const lacuna_problem *problem;
    const lacuna_call *call;
    lc_row_visitor *visit;
    void *data;
    numbered_row *order;
    lc_scored_row *group;
    ptrdiff_t *first_keys; /* for each row of the group, where its keys start; rows may share them */
    lc_seen_key *keys;
    double *scores;
    bool ignores_head, ignores_sequence;
} scoring;

static int kv_head_of(const lacuna_call *call, int head) { return head / (call->heads / call->kv_heads); }

static int enter(lua_State *lua, const scoring *s, const lc_scored_row *row) {
    lua_settop(lua, SCORE);
    lc_script_enter(lua, &(lc_place){row->at.batch, row->at.head, kv_head_of(s->call, row->at.head), s->call->heads,
                                     row->sequence.queries.total, row->sequence.keys.total, s->call->inputs});
    return lua_gettop(lua);
}

/* A function learns nothing of what it has no parameter for, unless it reads inputs. */
static void find_what_mask_ignores(lua_State *lua, scoring *s) {
    lua_Debug mask = {0};
    lua_pushvalue(lua, MASK);
    if (!lua_isnil(lua, MASK))
        lua_getinfo(lua, ">u", &mask);
    const lc_script *script = s->pattern->script;
    s->ignores_head = !mask.isvararg && mask.nparams <= 2;
    s->ignores_sequence = !mask.isvararg && mask.nparams <= 3 && script->input_count == 0;
    for (int i = 0; i < script->input_count; i++)
        s->ignores_head &= script->inputs[i].sharing == LACUNA_SHARED_BY_HEADS;
}

static bool is_held(const lc_scored_row *row) { return row->at.row < row->sequence.queries.count; }

static bool see_same_keys(const scoring *s, const lc_scored_row *a, const lc_scored_row *b) {
    return is_held(a) && a->at.row == b->at.row && (s->ignores_head || a->at.head == b->at.head) &&
           (s->ignores_sequence || a->at.batch == b->at.batch) &&
           a->sequence.queries.position == b->sequence.queries.position &&
           a->sequence.keys.count == b->sequence.keys.count;
}

static void list_keys(lua_State *lua, scoring *s, lc_scored_row *row) {
    int info = enter(lua, s, row);
    int64_t q = (int64_t)row->sequence.queries.position + row->at.row;
    for (int index = 0; index < row->sequence.keys.count; index++) {
        int64_t count = lc_ask_mask(lua, MASK, info, q, row->sequence.keys.position + index);
        if (count > 0) {
            arrput(s->keys, ((lc_seen_key){index, count > 1 ? log((double)count) : 0}));
            row->count++;
        }
    }
}

static void add_row(lua_State *lua, scoring *s, numbered_row next) {
    lc_scored_row row = {next.number, next.at, lc_held_sequence_of(s->problem, s->call, next.at.batch),
                         .sink = -INFINITY};
    ptrdiff_t first_key = arrlen(s->keys);
    if (is_held(&row)) {
        row.sink = lc_sink_of(s->pattern, s->call, row.at.batch, row.at.head);
        if (arrlen(s->group) > 0 && see_same_keys(s, &arrlast(s->group), &row)) {
            row.count = arrlast(s->group).count;
            first_key = arrlast(s->first_keys);
        } else {
            list_keys(lua, s, &row);
        }
    }
    arrput(s->group, row);
    arrput(s->first_keys, first_key);
}

static void take_products(const lacuna_problem *problem, const lacuna_call *call, lc_scored_row *row) {
    double query[LC_REFERENCE_MOST_DIM], key[LC_REFERENCE_MOST_DIM];
    double scale = lc_score_scale(problem, call);
    const lc_held_tokens *queries = &row->sequence.queries;
    if (row->count == 0)
        return;
    lc_halves_to_doubles(
        problem->dtype,
        lc_tensor_row(&call->q, sizeof(uint16_t), queries->entry, queries->row + row->at.row, row->at.head),
        problem->dim, query);
    for (int j = 0, kv_head = kv_head_of(call, row->at.head); j < row->count; j++) {
        lc_read_cached(problem, call, &call->k, &row->sequence.keys, row->keys[j].index, kv_head, key);
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int c = 0; c < problem->dim; c++)
            sum += query[c] * key[c];
        row->scores[j] = sum * scale;
    }
}

static void apply_score(lua_State *lua, const scoring *s, lc_scored_row *row) {
    int info = enter(lua, s, row);
    int64_t q = (int64_t)row->sequence.queries.position + row->at.row;
    for (int j = 0; j < row->count; j++) {
        int64_t k = row->sequence.keys.position + row->keys[j].index;
        row->scores[j] = lc_ask_score(lua, SCORE, info, row->scores[j], q, k) + row->keys[j].log_count;
    }
}

static void finish_group(lua_State *lua, scoring *s, ptrdiff_t pairs) {
    int rows = (int)arrlen(s->group);
    arrsetlen(s->scores, pairs + 1);
    arrsetcap(s->keys, 1);
    double *scores = s->scores;
    for (int i = 0; i < rows; scores += s->group[i++].count) {
        s->group[i].keys = s->keys + s->first_keys[i];
        s->group[i].scores = scores;
    }
#pragma omp parallel for schedule(dynamic) if (pairs > PAIRS_WORTH_THREADS)
    for (int i = 0; i < rows; i++)
        take_products(s->problem, s->call, &s->group[i]);
    for (int i = 0; i < rows; i++)
        apply_score(lua, s, &s->group[i]);
#pragma omp parallel for schedule(dynamic) if (pairs > PAIRS_WORTH_THREADS)
    for (int i = 0; i < rows; i++)
        s->visit(&s->group[i], s->data);
    arrfree(s->group);
    arrfree(s->first_keys);
    arrfree(s->keys);
}

static void score_all(lua_State *lua, void *data) {
    scoring *s = data;
    /* The tracer has followed every path of these functions to its end, so they need no time limit. */
    lua_sethook(lua, NULL, 0, 0);
    lua_getfield(lua, LUA_REGISTRYINDEX, LC_KEY_MASK);
    lua_getfield(lua, LUA_REGISTRYINDEX, LC_KEY_SCORE);
    find_what_mask_ignores(lua, s);
    for (ptrdiff_t i = 0, pairs = 0; i < arrlen(s->order); i++) {
        lc_script_of(lua)->deadline_s = INFINITY;
        add_row(lua, s, s->order[i]);
        pairs += arrlast(s->group).count;
        if (pairs >= GROUP_PAIRS || arrlen(s->group) == GROUP_ROWS || i + 1 == arrlen(s->order)) {
            finish_group(lua, s, pairs);
            pairs = 0;
        }
    }
}

/* Rows that may share their keys come together. */
static int compare_rows(const void *left, const void *right) {
    const lc_row_index *a = left, *b = right;
    return a->row != b->row ? a->row - b->row : a->batch != b->batch ? a->batch - b->batch : a->head - b->head;
}

static lacuna_status list_rows(scoring *s, int count, const lc_row_index *rows, lacuna_error *err) {
    const lacuna_call *call = s->call;
    for (int i = 0; rows && i < count; i++) {
        lc_row_index at = rows[i];
        if (at.batch < 0 || at.batch >= call->batch || at.head < 0 || at.head >= call->heads || at.row < 0)
            return lc_fail(err, LACUNA_INVALID, "the call has no row %d in head %d of sequence %d", at.row, at.head,
                           at.batch);
        arrput(s->order, ((numbered_row){at, i}));
    }
    for (int batch = 0; !rows && batch < call->batch; batch++) {
        for (int row = lc_held_sequence_of(s->problem, call, batch).queries.count - 1; row >= 0; row--) {
            for (int head = 0; head < call->heads; head++)
                arrput(s->order, ((numbered_row){{batch, head, row}}));
        }
    }
    if (s->order)
        qsort(s->order, arrlenu(s->order), sizeof *s->order, compare_rows);
    return LACUNA_OK;
}

static lacuna_status check_call(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                                lacuna_error *err) {
    if (problem->dim < 1 || problem->dim > LC_REFERENCE_MOST_DIM || lc_value_dim(problem) < 1 ||
        lc_value_dim(problem) > LC_REFERENCE_MOST_DIM)
        return lc_fail(err, LACUNA_INVALID, "head sizes must be from 1 to %d", LC_REFERENCE_MOST_DIM);
    if (call->kv_heads < 1 || call->heads % call->kv_heads != 0)
        return lc_fail(err, LACUNA_INVALID, "%d key/value heads cannot serve %d query heads", call->kv_heads,
                       call->heads);
    if (problem->options & LACUNA_ROLLING_CACHE &&
        (call->rolling_keep < 0 || call->rolling_keep >= call->keys.capacity))
        return lc_fail(err, LACUNA_INVALID, "a rolling cache must have more slots than it keeps");
    for (int i = 0; i < pattern->script->input_count; i++) {
        if (!call->inputs[i].data && call->inputs[i].columns > 0)
            return lc_fail(err, LACUNA_INVALID, "the input '%s' has no data", pattern->script->inputs[i].name);
    }
    return LACUNA_OK;
}

lacuna_status lc_score_rows(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                            int count, const lc_row_index *rows, lc_row_visitor *visit, void *data, lacuna_error *err) {
    scoring s = {pattern, problem, call, visit, data};
    lacuna_status status = check_call(pattern, problem, call, err);
    if (status == LACUNA_OK)
        status = list_rows(&s, count, rows, err);
    if (status == LACUNA_OK)
        status = lc_script_protect(pattern->script, score_all, &s, err);
    arrfree(s.order);
    arrfree(s.group);
    arrfree(s.first_keys);
    arrfree(s.keys);
    arrfree(s.scores);
    return status;
}

void lc_attend(const lacuna_problem *problem, const lacuna_call *call, const lc_scored_row *row,
               lc_reference_row *result) {
    int dim = lc_value_dim(problem), kv_head = kv_head_of(call, row->at.head);
    double peak = row->sink, value[LC_REFERENCE_MOST_DIM], *squares = result->likely_error;
    for (int j = 0; j < row->count; j++)
        peak = row->scores[j] <= peak || isnan(peak) ? peak : row->scores[j];
    *result = (lc_reference_row){.lse = -INFINITY};
    if (peak == -INFINITY)
        return;

    double total = exp(row->sink - peak);
    for (int j = 0; j < row->count; j++) {
        double weight = exp(row->scores[j] - peak), rounded = lc_half_round(problem->dtype, weight);
        lc_read_cached(problem, call, &call->v, &row->sequence.keys, row->keys[j].index, kv_head, value);
        total += weight;
        double kept = lc_dropout_factor(call, row->at.batch, row->at.head, row->sequence.queries.position + row->at.row,
                                        row->sequence.keys.position + row->keys[j].index);
        weight *= kept, rounded *= kept;
#pragma omp simd
        for (int c = 0; c < dim; c++) {
            double term = weight * value[c];
            result->out[c] += term;
            result->rounded_out[c] += rounded * value[c];
            squares[c] += term * term;
        }
    }
    result->lse = peak + log(total);
    /* Each weight is off by up to half its spacing, and by the rounding of a float32 score. Those errors add like a
     * random walk, which seldom strays past twice its expected reach. Then the result is rounded. */
    double weight_error = lc_half_spacing(problem->dtype, 1) / 2 + 2 * FLT_EPSILON * fabs(peak);
    for (int c = 0; c < dim; c++) {
        result->out[c] /= total;
        result->rounded_out[c] = lc_half_round(problem->dtype, result->rounded_out[c] / total);
        result->likely_error[c] =
            2 * weight_error * sqrt(squares[c]) / total + lc_half_spacing(problem->dtype, result->out[c]) / 2;
    }
}
