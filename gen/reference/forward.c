/* The reference's results: returned, written into a call, or held against what a kernel wrote there. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "common/error.h"
#include "common/half.h"
#include "gen/reference/rows.h"

static const double LSE_TOLERANCE = 1e-3, LSE_RELATIVE_TOLERANCE = 8 * FLT_EPSILON;
enum { LSE_COLUMN = -1 };

/* A row of call->out and call->lse. */
typedef struct {
    int entry, row, head;
} slot;

typedef struct {
    double excess; /* the error over what is allowed; a failure is above 1 */
    slot at;
    int column;
    double got, wanted, allowed;
} worst_element;

typedef struct outcome {
    const lacuna_problem *problem;
    const lacuna_call *call;
    void (*deliver)(struct outcome *, slot, const lc_reference_row *);
    lc_reference_row *results;
    worst_element worst;
    double error_squares, squares;
} outcome;

static bool is_float32(const outcome *o) { return o->problem->options & LACUNA_FLOAT32_OUT; }

static void *out_row(const outcome *o, slot at) {
    return lc_tensor_row(&o->call->out, is_float32(o) ? sizeof(float) : sizeof(uint16_t), at.entry, at.row, at.head);
}

static float *lse_of(const outcome *o, slot at) {
    return o->call->lse.data ? lc_tensor_row(&o->call->lse, sizeof(float), at.entry, at.row, at.head) : NULL;
}

static void write_row(outcome *o, slot at, const lc_reference_row *result) {
    lc_write_row(o->problem->dtype, is_float32(o), result->out, lc_value_dim(o->problem), out_row(o, at));
    float *lse = lse_of(o, at);
    if (lse)
        *lse = (float)result->lse;
}

static void compare(worst_element *worst, slot at, int column, double got, double wanted, double allowed) {
    double excess = got == wanted ? 0 : fabs(got - wanted) / allowed;
    excess = isnan(excess) ? INFINITY : excess;
    if (excess > worst->excess)
        *worst = (worst_element){excess, at, column, got, wanted, allowed};
}

static void check_row(outcome *o, slot at, const lc_reference_row *result) {
    int dim = lc_value_dim(o->problem);
    double rounding = 0, error_squares = 0, squares = 0;
    for (int c = 0; c < dim; c++)
        rounding = fmax(rounding, fabs(result->rounded_out[c] - result->out[c]));
    worst_element worst = {0};
    const void *out = out_row(o, at);
    for (int c = 0; c < dim; c++) {
        double wanted = result->out[c];
        double got = lc_load_element(o->problem->dtype, is_float32(o) ? 4 : 2, out, c);
        double allowed = 2 * fmax(rounding, result->likely_error[c]) + lc_half_spacing(o->problem->dtype, wanted);
        compare(&worst, at, c, got, wanted, allowed);
        error_squares += (got - wanted) * (got - wanted);
        squares += wanted * wanted;
    }
    const float *lse = lse_of(o, at);
    if (lse)
        compare(&worst, at, LSE_COLUMN, *lse, result->lse, LSE_TOLERANCE + LSE_RELATIVE_TOLERANCE * fabs(result->lse));
#pragma omp critical(lc_reference_check)
    {
        o->worst = worst.excess > o->worst.excess ? worst : o->worst;
        o->error_squares += error_squares;
        o->squares += squares;
    }
}

static void keep_result(const lc_scored_row *row, void *data) {
    const outcome *o = data;
    lc_attend(o->problem, o->call, row, &o->results[row->number]);
}

static void deliver_row(const lc_scored_row *row, void *data) {
    outcome *o = data;
    const lc_held_tokens *queries = &row->sequence.queries;
    lc_reference_row result;
    lc_attend(o->problem, o->call, row, &result);
    /* Past its sequence's end, a row of a packed tensor is another sequence's. */
    bool has_slot = row->at.row < (o->call->queries.offsets ? queries->count : o->call->queries.capacity);
    if (has_slot && !(o->call->keep_empty_rows && result.lse == -INFINITY))
        o->deliver(o, (slot){queries->entry, queries->row + row->at.row, row->at.head}, &result);
}

/* Delivers an empty result to each row of the tensor that belongs to no sequence. */
static lacuna_status deliver_padding(outcome *o, lacuna_error *err) {
    const lacuna_call *call = o->call;
    int64_t capacity = call->queries.capacity, slots;
    bool *held = lc_held_slots(o->problem, call, &call->queries, &slots);
    if (!held)
        return lc_no_memory(err);
    static const lc_reference_row empty = {.lse = -INFINITY};
    for (int64_t i = 0; i < slots; i++) {
        for (int head = 0; !held[i] && head < call->heads; head++)
            o->deliver(o, (slot){(int)(i / capacity), (int)(i % capacity), head}, &empty);
    }
    free(held);
    return LACUNA_OK;
}

static lacuna_status deliver_rows(const lc_pattern *pattern, outcome *o, int count, const lc_row_index *rows,
                                  lacuna_error *err) {
    lacuna_status status = lc_score_rows(pattern, o->problem, o->call, count, rows, deliver_row, o, err);
    return status != LACUNA_OK || rows || o->call->keep_empty_rows ? status : deliver_padding(o, err);
}

lacuna_status lc_reference_rows(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                                int count, const lc_row_index *rows, lc_reference_row *results, lacuna_error *err) {
    outcome o = {problem, call, .results = results};
    return count > 0 ? lc_score_rows(pattern, problem, call, count, rows, keep_result, &o, err) : LACUNA_OK;
}

lacuna_status lc_reference(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                           lacuna_error *err) {
    return deliver_rows(pattern, &(outcome){problem, call, write_row}, 0, NULL, err);
}

lacuna_status lc_reference_check(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                                 int count, const lc_row_index *rows, double *relative_error, lacuna_error *err) {
    outcome o = {problem, call, check_row};
    lacuna_status status = deliver_rows(pattern, &o, count, rows, err);
    if (relative_error)
        *relative_error = sqrt(o.error_squares / (o.squares > 0 ? o.squares : 1));
    const worst_element *worst = &o.worst;
    if (status != LACUNA_OK || worst->excess <= 1)
        return status;
    char column[16] = "";
    if (worst->column != LSE_COLUMN)
        snprintf(column, sizeof column, ", %d", worst->column);
    return lc_fail(err, LACUNA_COMPILE,
                   "%s[%d, %d, %d%s] is %.7g, but the reference gives %.7g, and allows an error of %.3g",
                   worst->column == LSE_COLUMN ? "lse" : "out", worst->at.entry, worst->at.row, worst->at.head, column,
                   worst->got, worst->wanted, worst->allowed);
}
