/* Writing and checking a linear layer's results on the CPU. */
#include "gen/reference/layer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/error.h"
#include "common/half.h"
#include "gen/reference/reference.h"
#include "templates/base/random.h"

/* A sample follows a few narrow bands from end to end, and fewer the longer they are. */
enum { BAND_VALUES = 16, MOST_BANDS = 8, FOLLOWED_TOKENS = 1 << 13, READ_TOKENS = 16 };

void *lc_element_at(const lacuna_tensor *tensor, int entry, int row, int head, int column, int bytes) {
    return (char *)lc_tensor_row(tensor, bytes, entry, row, head) + column * bytes;
}

/* A gate may be a logarithm of a decay, so it is negative. Small and large ones take turns, since either may be what
 * makes a decay weak. A normaliser is a sum of positive features. */
void lc_make_plausible(const lc_layer *layer, const lacuna_problem *problem, const lacuna_call *call) {
    int bytes = problem->options & LACUNA_FLOAT32_GATE ? 4 : 2, columns = call->layer.gate_columns;
    int64_t count = call->gate.batch_stride * (call->queries.offsets ? 1 : call->batch);
#pragma omp parallel for if (count > 1 << 22)
    for (int64_t i = 0; i < count; i++) {
        double size = (i % columns + i / columns % call->heads) % 2 ? 8 : 1.0 / 128;
        double normal = lc_load_element(problem->dtype, bytes, call->gate.data, i);
        lc_store_element(problem->dtype, bytes, call->gate.data, i, -size * fabs(normal));
    }
    for (int i = 0; layer->normalised && i < call->batch * call->heads; i++) {
        float *last = lc_tensor_row(&call->state_in, 4, i / call->heads, problem->value_dim, i % call->heads);
        for (int column = 0; column < call->layer.state_columns; column++)
            last[column] = column == layer->projected + 1 && layer->given[LC_PEAK] ? 4 : 1 + fabsf(last[column]);
    }
}

/* Dense attention over compressed keys, with one sequence's key head compressed at a time. */
typedef struct {
    lacuna_problem problem;
    lacuna_call call;
} compressed_call;

static void mix_rows(lacuna_dtype dtype, const lacuna_input *weights, const lacuna_tensor *from, lc_held_tokens tokens,
                     int kv_head, int keys, int width, double *sums, const lacuna_tensor *to, int batch) {
    memset(sums, 0, sizeof *sums * keys * width);
    for (int token = 0; token < MIN(tokens.count, weights->columns); token++) {
        double row[LC_REFERENCE_MOST_DIM];
        lc_halves_to_doubles(dtype, lc_tensor_row(from, 2, tokens.entry, tokens.row + token, kv_head), width, row);
        for (int key = 0; key < keys; key++) {
            double weight = lc_half_round(dtype, ((const float *)weights->data)[key * weights->row_stride + token]);
            for (int column = 0; column < width; column++)
                sums[key * width + column] += weight * row[column];
        }
    }
    for (int i = 0; i < keys * width; i++)
        *(uint16_t *)lc_element_at(to, batch, i / width, kv_head, i % width, 2) = lc_half_from_double(dtype, sums[i]);
}

/* Compresses one head of one sequence, or all if `only` is NULL. The caller frees out->call.k.data, even on failure. */
static lacuna_status compress(const lc_layer *layer, const lacuna_problem *problem, const lacuna_call *call,
                              const lc_band *only, compressed_call *out, lacuna_error *err) {
    int keys = layer->compressed_keys;
    int64_t head_stride = problem->dim + problem->value_dim, token_stride = head_stride * call->kv_heads;
    uint16_t *both = calloc(call->batch * keys * token_stride, sizeof *both);
    double *sums = malloc(sizeof *sums * keys * problem->dim);
    *out = (compressed_call){*problem, *call};
    out->problem.operation = LACUNA_ATTENTION;
    out->call.keys = (lacuna_tokens){keys};
    out->call.k = out->call.v = (lacuna_tensor){both, keys * token_stride, token_stride, head_stride};
    for (int i = 0; both && sums && i < call->batch * call->kv_heads; i++) {
        int batch = i / call->kv_heads, kv_head = i % call->kv_heads;
        if (only && (batch != only->batch || kv_head != only->head / (call->heads / call->kv_heads)))
            continue;
        lc_held_tokens tokens = lc_held_sequence_of(problem, call, batch).keys;
        out->call.v.data = both + problem->dim;
        mix_rows(problem->dtype, &call->inputs[layer->key_mix_input], &call->k, tokens, kv_head, keys, problem->dim,
                 sums, &out->call.k, batch);
        mix_rows(problem->dtype, &call->inputs[layer->value_mix_input], &call->v, tokens, kv_head, keys,
                 problem->value_dim, sums, &out->call.v, batch);
    }
    lacuna_status status = both && sums ? LACUNA_OK : lc_no_memory(err);
    free(sums);
    return status;
}

static lacuna_status follow_all(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                                lc_expected_visitor *visit, void *context, lacuna_error *err) {
    for (int batch = 0; batch < call->batch; batch++)
        for (int head = 0; head < call->heads; head++)
            LC_TRY(lc_follow_band(pattern, problem, call, &(lc_band){batch, head, 0, problem->value_dim, 1}, visit,
                                  context, err));
    return LACUNA_OK;
}

static void write_element(const lc_expected *expected, void *dtype) {
    lc_store_element(*(lacuna_dtype *)dtype, expected->bytes, expected->address, 0, expected->value);
}

static void clear_out(const lacuna_problem *problem, const lacuna_call *call) {
    int bytes = problem->options & LACUNA_FLOAT32_OUT ? 4 : 2;
    for (int entry = 0; entry < (call->queries.offsets ? 1 : call->batch); entry++)
        for (int row = 0; row < call->queries.capacity; row++)
            for (int head = 0; head < call->heads; head++)
                memset(lc_element_at(&call->out, entry, row, head, 0, bytes), 0, (size_t)problem->value_dim * bytes);
}

lacuna_status lc_layer_reference(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                                 lacuna_error *err) {
    if (!pattern->layer->compressed_keys) {
        clear_out(problem, call);
        return follow_all(pattern, problem, call, write_element, &(lacuna_dtype){problem->dtype}, err);
    }
    compressed_call dense;
    lacuna_status status = compress(pattern->layer, problem, call, NULL, &dense, err);
    if (!status)
        status = lc_reference(pattern, &dense.problem, &dense.call, err);
    free(dense.call.k.data);
    return status;
}

typedef struct {
    lacuna_dtype dtype;
    double error_energy, energy; /* of `out` */
    double worst_ratio, found;
    lc_expected worst;
    lc_band worst_band;
} verdict;

static void judge_element(const lc_expected *expected, void *context) {
    verdict *v = context;
    double found = lc_load_element(v->dtype, expected->bytes, expected->address, 0);
    double error = fabs(found - expected->value);
    double rounded = expected->bytes == 2 ? lc_half_round(v->dtype, expected->value) : (float)expected->value;
    if (!isfinite(rounded) && !isfinite(found))
        return;
    double ratio = isnan(error) ? INFINITY : error / expected->tolerance;
    if (!expected->of_state)
        v->error_energy += error * error, v->energy += expected->value * expected->value;
    if (ratio > v->worst_ratio)
        v->worst_ratio = ratio, v->found = found, v->worst = *expected, v->worst_band = *expected->band;
}

/* The first band is of the first sequence, which a mixed batch makes the longest. */
static lc_band sampled_band(const lacuna_problem *problem, const lacuna_call *call, int index, int rows) {
    int batch = index ? (int)(lc_random_hash(1, index) % call->batch) : 0;
    int first = (int)(lc_random_hash(2, index) % (problem->value_dim / BAND_VALUES)) * BAND_VALUES;
    int token_step = MAX(lc_held_sequence_of(problem, call, batch).queries.count / MAX(rows, READ_TOKENS), 1);
    return (lc_band){batch, (int)((lc_random_hash(3, 0) + index) % call->heads), first, BAND_VALUES, token_step};
}

static lacuna_status check_compressed(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                                      int rows, double *relative_error, lacuna_error *err) {
    lc_band band = sampled_band(problem, call, 0, rows);
    int queries = lc_held_sequence_of(problem, call, band.batch).queries.count, count = MIN(rows, queries);
    lc_row_index *sample = rows ? calloc(rows, sizeof *sample) : NULL;
    if (rows && !sample)
        return lc_no_memory(err);
    for (int i = 0; i < count; i++)
        sample[i] = (lc_row_index){band.batch, band.head, (int)(queries - 1 - (int64_t)i * queries / count)};
    compressed_call dense;
    lacuna_status status = compress(pattern->layer, problem, call, rows ? &band : NULL, &dense, err);
    if (!status)
        status = lc_reference_check(pattern, &dense.problem, &dense.call, count, sample, relative_error, err);
    free(dense.call.k.data);
    free(sample);
    return status;
}

lacuna_status lc_layer_check(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                             int rows, double *relative_error, lacuna_error *err) {
    if (pattern->layer->compressed_keys)
        return check_compressed(pattern, problem, call, rows, relative_error, err);
    verdict v = {problem->dtype};
    if (rows == 0)
        LC_TRY(follow_all(pattern, problem, call, judge_element, &v, err));
    for (int index = 0, followed = 0; rows > 0 && index < MOST_BANDS && followed < FOLLOWED_TOKENS; index++) {
        lc_band band = sampled_band(problem, call, index, rows);
        followed += lc_held_sequence_of(problem, call, band.batch).queries.count;
        LC_TRY(lc_follow_band(pattern, problem, call, &band, judge_element, &v, err));
    }
    *relative_error = v.energy > 0 ? sqrt(v.error_energy / v.energy) : 0;
    if (v.worst_ratio <= 1)
        return LACUNA_OK;
    return lc_fail(
        err, LACUNA_COMPILE, "%s of sequence %d, head %d, %s %d, column %d is %g, but should be %g within %.2g",
        v.worst.of_state ? "the state" : "out", v.worst_band.batch, v.worst_band.head,
        v.worst.of_state ? "row" : "token", v.worst.row, v.worst.column, v.found, v.worst.value, v.worst.tolerance);
}
