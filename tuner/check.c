/* Checking a call's results against the CPU reference: one function for each operation. */
#include <math.h>
#include <stdlib.h>

#include "common/error.h"
#include "common/half.h"
#include "gen/reference/layer.h"
#include "gen/reference/reference.h"
#include "runtime/problem.h"
#include "runtime/tensors.h"
#include "tuner/workload.h"

enum { LEAST_CHECKED_ROWS = 16, MOST_CHECKED_ROWS = 256, CHECKED_PAIRS = 1 << 20 };

/* Beside one rounding: what a merge's fast exponentials can cost, on a workload's values. An append is exact. */
static const double MERGE_TOLERANCE = 1e-4;

static int query_count(const lacuna_tokens *queries, int batch) {
    int room = queries->offsets ? queries->offsets[batch + 1] - queries->offsets[batch] : queries->capacity;
    return queries->lengths && queries->lengths[batch] < room ? queries->lengths[batch] : room;
}

/* Random rows, and among them the first and last of some sequences, where global tokens and ragged tiles are. */
static int sample_rows(const lacuna_call *call, int wanted, lc_row_index *rows) {
    int count = 0;
    for (int i = 0; i < wanted; i++) {
        int batch = i % 8 == 2 ? 0 : (int)(lc_draw(1, i) % call->batch), queries = query_count(&call->queries, batch);
        if (queries <= 0)
            continue;
        int row = i % 8 == 0 ? 0 : i % 8 == 1 ? queries - 1 : (int)(lc_draw(2, i) % queries);
        rows[count++] = (lc_row_index){batch, (int)(lc_draw(3, i) % call->heads), row};
    }
    return count;
}

static lacuna_status check_attention(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                                     int wanted, double *relative_error, lacuna_error *err) {
    lc_row_index *rows = wanted > 0 ? calloc(wanted, sizeof *rows) : NULL;
    if (wanted > 0 && !rows)
        return lc_no_memory(err);
    __typeof__(lc_reference_check) *check =
        problem->operation == LACUNA_BACKWARD ? lc_reference_backward_check : lc_reference_check;
    lacuna_status status = check(pattern, problem, call, sample_rows(call, wanted, rows), rows, relative_error, err);
    free(rows);
    return status;
}

static __typeof__(lc_check_results) *const checks[] = {
    [LACUNA_ATTENTION] = check_attention, [LACUNA_BACKWARD] = check_attention, [LACUNA_LINEAR] = lc_layer_check};

lacuna_status lc_check_results(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                               int rows, double *relative_error, lacuna_error *err) {
    if (!lc_takes_pattern(problem->operation))
        return lc_fail(err, LACUNA_INVALID,
                       "'%s' overwrites its inputs, so compare it with lacuna_reference on a copy of them",
                       lc_operation_names[problem->operation]);
    return checks[problem->operation](pattern, problem, call, rows, relative_error, err);
}

static int64_t element_count(const lc_shaped_tensor *shaped) {
    return shaped->batch * shaped->tokens * shaped->heads * shaped->columns;
}

static double element_at(const lc_shaped_tensor *shaped, lacuna_dtype dtype, int64_t index) {
    return lc_load_element(dtype, shaped->element_bytes, shaped->tensor.data, index);
}

static lacuna_status compare_written(const lc_workload *run, const lc_workload *reference, double *relative_error,
                                     lacuna_error *err) {
    const lacuna_problem *problem = &run->problem;
    lc_shaped_tensor got[LC_MAX_TENSORS], wanted[LC_MAX_TENSORS];
    int count = lc_call_tensors(problem, &run->call, got);
    lc_call_tensors(problem, &reference->call, wanted);
    double error_squares = 0, squares = 0;
    for (int t = 0; t < count; t++) {
        for (int64_t i = 0, end = got[t].written ? element_count(&got[t]) : 0; i < end; i++) {
            double value = element_at(&got[t], problem->dtype, i), right = element_at(&wanted[t], problem->dtype, i);
            squares += right * right;
            if (value == right)
                continue;
            double allowed = MERGE_TOLERANCE + (got[t].element_bytes == 2 ? lc_half_spacing(problem->dtype, right) : 0);
            if (problem->operation == LACUNA_APPEND || !(fabs(value - right) <= allowed))
                return lc_fail(err, LACUNA_COMPILE, "element %lld of %s is %.7g, but the reference gives %.7g",
                               (long long)i, got[t].name, value, right);
            error_squares += (value - right) * (value - right);
        }
    }
    *relative_error = sqrt(error_squares / (squares > 0 ? squares : 1));
    return LACUNA_OK;
}

/* Merge and append overwrite their inputs, so the reference starts from a new workload of the same seed. */
static lacuna_status check_in_place(const lc_workload *workload, double *relative_error, lacuna_error *err) {
    lc_workload twin;
    lacuna_status status = lc_workload_make(NULL, &workload->problem, workload->seed, &twin, err);
    if (status == LACUNA_OK) {
        lc_reference_in_place(&twin.problem, &twin.call);
        status = compare_written(workload, &twin, relative_error, err);
    }
    lc_workload_free(&twin);
    return status;
}

static int64_t count_nans(const lc_shaped_tensor *shaped, lacuna_dtype dtype) {
    int64_t elements = element_count(shaped), nans = 0;
    const uint16_t *halves = shaped->tensor.data, half_infinity = dtype == LACUNA_BF16 ? 0x7f80 : 0x7c00;
    const uint32_t *words = shaped->tensor.data;
#pragma omp parallel for reduction(+ : nans) if (elements > 1 << 22)
    for (int64_t i = 0; i < elements; i++)
        nans +=
            shaped->element_bytes == 2 ? (halves[i] & 0x7fff) > half_infinity : (words[i] & 0x7fffffff) > 0x7f800000;
    return nans;
}

lacuna_status lc_workload_check(const lc_workload *workload, double *relative_error, lacuna_error *err) {
    if (!lc_takes_pattern(workload->problem.operation))
        return check_in_place(workload, relative_error, err);
    lc_shaped_tensor tensors[LC_MAX_TENSORS];
    int count = lc_call_tensors(&workload->problem, &workload->call, tensors);
    for (int i = 0; i < count; i++) {
        int64_t nans = tensors[i].read ? 0 : count_nans(&tensors[i], workload->problem.dtype);
        if (nans)
            return lc_fail(err, LACUNA_COMPILE, "%lld elements of %s are NaN or were never written", (long long)nans,
                           tensors[i].name);
    }
    int rows = CHECKED_PAIRS / workload->problem.k_len;
    rows = rows < LEAST_CHECKED_ROWS ? LEAST_CHECKED_ROWS : rows > MOST_CHECKED_ROWS ? MOST_CHECKED_ROWS : rows;
    return lc_check_results(workload->pattern, &workload->problem, &workload->call, rows, relative_error, err);
}
