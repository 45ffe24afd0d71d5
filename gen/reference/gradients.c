/* Adds up gradients pair by pair, for one group of heads of one sequence at a time. */
#include "gen/reference/gradients.h"

#include <float.h>
#include <math.h>
#include <stb_ds.h>
#include <string.h>

#include "common/half.h"
#include "gen/lua/script.h"

enum { MASK = 1, SCORE, INFO }; /* places on the stack */

typedef struct {
    const lc_pattern *pattern;
    const lacuna_problem *problem;
    const lacuna_call *call;
    int count;
    const lc_row_index *rows;
    lc_gradient_visitor *visit;
    void *data;

    lc_held_sequence sequence;
    int kv_head;
    int first_key, key_count; /* the keys whose gradients are wanted */
    double *key_sums;         /* an stb_ds array: for each of them, grad_k, grad_v and the variances of both */
} summation;

typedef struct {
    lc_row_index at;
    bool is_wanted, is_read;
    double q[LC_REFERENCE_MOST_DIM], grad_out[LC_REFERENCE_MOST_DIM];
    double lse, delta, delta_size; /* the last is the sum of its terms' sizes */
    double sums[LC_REFERENCE_MOST_DIM], variances[LC_REFERENCE_MOST_DIM];
} query;

/* A factor of a gradient's term, and how far off a kernel may have it. */
typedef struct {
    double value, error;
} factor;

static double dot(const double *a, const double *b, int count, double *size) {
    double sum = 0, sizes = 0;
#pragma omp simd reduction(+ : sum, sizes)
    for (int c = 0; c < count; c++)
        sum += a[c] * b[c], sizes += fabs(a[c] * b[c]);
    *size = sizes;
    return sum;
}

static void add_term(factor f, const double *row, int count, double *sums, double *variances) {
#pragma omp simd
    for (int c = 0; c < count; c++)
        sums[c] += f.value * row[c], variances[c] += (f.error * row[c]) * (f.error * row[c]);
}

static void *query_row(const summation *s, const lacuna_tensor *tensor, size_t element_bytes, lc_row_index at) {
    return lc_tensor_row(tensor, element_bytes, s->sequence.queries.entry, s->sequence.queries.row + at.row, at.head);
}

static void read_query(const summation *s, query *x) {
    const lacuna_call *call = s->call;
    lacuna_dtype dtype = s->problem->dtype;
    int value_dim = lc_value_dim(s->problem);
    double out[LC_REFERENCE_MOST_DIM];
    lc_halves_to_doubles(dtype, query_row(s, &call->q, 2, x->at), s->problem->dim, x->q);
    lc_halves_to_doubles(dtype, query_row(s, &call->out, 2, x->at), value_dim, out);
    lc_halves_to_doubles(dtype, query_row(s, &call->grad_out, 2, x->at), value_dim, x->grad_out);
    x->lse = *(float *)query_row(s, &call->lse, 4, x->at);
    x->delta = dot(out, x->grad_out, value_dim, &x->delta_size);
    x->delta -= call->grad_lse.data ? *(float *)query_row(s, &call->grad_lse, 4, x->at) : 0;
    x->is_read = true;
}

/* Of the differences to either side it takes the gentler one, which steps over no jump. */
static double score_slope(lua_State *lua, double raw, double score, int64_t q, int64_t k) {
    if (lua_isnil(lua, SCORE))
        return 1;
    double step = 1e-7 * fmax(fabs(raw), 1);
    double above = lc_ask_score(lua, SCORE, INFO, raw + step, q, k) - score;
    double below = score - lc_ask_score(lua, SCORE, INFO, raw - step, q, k);
    return (fabs(above) < fabs(below) ? above : below) / step;
}

/* A kernel has the value in float32, off by `error`, and rounds it to the dtype. Then it multiplies by `scale`. */
static factor rounded(lacuna_dtype dtype, double value, double error, double scale) {
    return (factor){value * scale, (error + lc_half_spacing(dtype, value) / 2) * scale};
}

static void add_pair(lua_State *lua, summation *s, query *x, int index) {
    const lacuna_problem *problem = s->problem;
    const lacuna_call *call = s->call;
    int64_t q = (int64_t)s->sequence.queries.position + x->at.row, k = s->sequence.keys.position + index;
    int64_t count = lc_ask_mask(lua, MASK, INFO, q, k);
    if (count && !x->is_read)
        read_query(s, x);
    if (!count || x->lse == -INFINITY)
        return;
    int dim = problem->dim, value_dim = lc_value_dim(problem);
    double key[LC_REFERENCE_MOST_DIM], value[LC_REFERENCE_MOST_DIM], raw_size, grad_size;
    lc_read_cached(problem, call, &call->k, &s->sequence.keys, index, s->kv_head, key);
    lc_read_cached(problem, call, &call->v, &s->sequence.keys, index, s->kv_head, value);
    double scale = lc_score_scale(problem, call), raw = dot(x->q, key, dim, &raw_size) * scale;
    double score = lc_ask_score(lua, SCORE, INFO, raw, q, k), weight = (double)count * exp(score - x->lse);
    if (weight == 0)
        return;
    double boost = lc_dropout_factor(call, x->at.batch, x->at.head, (int)q, (int)k);
    double grad_weight = dot(x->grad_out, value, value_dim, &grad_size) * boost - x->delta;
    double steepness = score_slope(lua, raw, score, q, k);

    double drift = 4 * FLT_EPSILON * (1 + fabs(score) + fabs(x->lse) + raw_size * scale); /* of the weight, relative */
    double grad_error = 4 * FLT_EPSILON * (grad_size * boost + x->delta_size) + drift * fabs(grad_weight);
    factor slope = rounded(problem->dtype, weight * steepness * grad_weight,
                           weight * fmax(fabs(steepness), 1) * grad_error, scale);
    if (x->is_wanted)
        add_term(slope, key, dim, x->sums, x->variances);
    if (index < s->first_key || index >= s->first_key + s->key_count)
        return;
    int width = dim + value_dim;
    double *sums = s->key_sums + (ptrdiff_t)(index - s->first_key) * 2 * width;
    add_term(slope, x->q, dim, sums, sums + width);
    add_term(rounded(problem->dtype, weight, weight * drift, boost), x->grad_out, value_dim, sums + dim,
             sums + width + dim);
}

/* Adds a query's pairs with the wanted keys, or with all keys if its own gradient is wanted. */
static void add_query(lua_State *lua, summation *s, lc_row_index at, bool wanted) {
    query x; /* clearing it would take longer than most unwanted queries do */
    x.at = at, x.is_read = false, x.is_wanted = wanted;
    if (wanted)
        x = (query){at, true};
    int first = wanted ? 0 : s->first_key, count = wanted ? s->sequence.keys.count : s->key_count;
    lc_script_of(lua)->deadline_s = INFINITY;
    for (int index = first; index < first + count; index++)
        add_pair(lua, s, &x, index);
    const lc_held_tokens *queries = &s->sequence.queries;
    if (wanted)
        s->visit(&(lc_gradient_row){LC_GRAD_Q, queries->entry, queries->row + at.row, at.head, s->problem->dim, x.sums,
                                    x.variances},
                 s->data);
}

static void visit_keys(const summation *s) {
    const lc_held_tokens *keys = &s->sequence.keys;
    int dim = s->problem->dim, value_dim = lc_value_dim(s->problem), width = dim + value_dim;
    for (int i = 0; i < s->key_count; i++) {
        const double *sums = s->key_sums + (ptrdiff_t)i * 2 * width;
        int row = keys->row + s->first_key + i;
        s->visit(&(lc_gradient_row){LC_GRAD_K, keys->entry, row, s->kv_head, dim, sums, sums + width}, s->data);
        s->visit(&(lc_gradient_row){LC_GRAD_V, keys->entry, row, s->kv_head, value_dim, sums + dim, sums + width + dim},
                 s->data);
    }
}

/* `only` is the one query that is wanted, or NULL for all. */
static void add_group(lua_State *lua, summation *s, int batch, int kv_head, const lc_row_index *only) {
    const lacuna_call *call = s->call;
    s->sequence = lc_held_sequence_of(s->problem, call, batch);
    int queries = s->sequence.queries.count, keys = s->sequence.keys.count, ratio = call->heads / call->kv_heads;
    s->kv_head = kv_head;
    s->first_key = only && queries > 1 && keys ? (int)((int64_t)only->row * (keys - 1) / (queries - 1)) : 0;
    s->key_count = only ? s->first_key < keys : keys;
    arrsetlen(s->key_sums, (size_t)s->key_count * 2 * (s->problem->dim + lc_value_dim(s->problem)) + 1);
    memset(s->key_sums, 0, arrlenu(s->key_sums) * sizeof *s->key_sums);
    for (int head = kv_head * ratio; head < (kv_head + 1) * ratio; head++) {
        lua_settop(lua, SCORE);
        lc_script_enter(lua, &(lc_place){batch, head, kv_head, call->heads, s->sequence.queries.total,
                                         s->sequence.keys.total, call->inputs});
        for (int row = 0; row < queries; row++)
            add_query(lua, s, (lc_row_index){batch, head, row}, !only || (only->head == head && only->row == row));
    }
    visit_keys(s);
}

/* A sink is a key whose value is zero. */
static void add_sink(summation *s, int head) {
    double sum = 0, variance = 0;
    for (int batch = 0; batch < s->call->batch; batch++) {
        s->sequence = lc_held_sequence_of(s->problem, s->call, batch);
        double sink = lc_sink_of(s->pattern, s->call, batch, head);
        for (int row = 0; sink != -INFINITY && row < s->sequence.queries.count; row++) {
            query x;
            x.at = (lc_row_index){batch, head, row};
            read_query(s, &x);
            double weight = exp(sink - x.lse);
            sum -= weight * x.delta;
            variance += pow(weight * 16 * FLT_EPSILON * (1 + fabs(x.lse)) * (x.delta_size + fabs(x.delta)), 2);
        }
    }
    s->visit(&(lc_gradient_row){LC_GRAD_SINKS, .head = head, .columns = 1, .values = &sum, .variances = &variance},
             s->data);
}

static void add_all(lua_State *lua, void *data) {
    summation *s = data;
    const lacuna_call *call = s->call;
    lua_sethook(lua, NULL, 0, 0); /* The tracer has seen that these functions end. */
    lua_getfield(lua, LUA_REGISTRYINDEX, LC_KEY_MASK);
    lua_getfield(lua, LUA_REGISTRYINDEX, LC_KEY_SCORE);
    for (int i = 0; s->rows && i < s->count; i++)
        add_group(lua, s, s->rows[i].batch, s->rows[i].head / (call->heads / call->kv_heads), &s->rows[i]);
    for (int batch = 0; !s->rows && batch < call->batch; batch++)
        for (int kv_head = 0; kv_head < call->kv_heads; kv_head++)
            add_group(lua, s, batch, kv_head, NULL);
    for (int head = 0; call->grad_sinks && s->pattern->sink_input >= 0 && head < call->heads; head++)
        add_sink(s, head);
}

lacuna_status lc_take_gradients(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                                int count, const lc_row_index *rows, lc_gradient_visitor *visit, void *data,
                                lacuna_error *err) {
    summation s = {pattern, problem, call, count, rows, visit, data};
    lacuna_status status = lc_script_protect(pattern->script, add_all, &s, err);
    arrfree(s.key_sums);
    return status;
}
