/* Checking a call's results against the CPU reference: one function for each operation that can be tuned. */
#include <stdlib.h>

#include "gen/linear/reference.h"
#include "gen/reference.h"
#include "runtime/error.h"
#include "runtime/problem.h"
#include "runtime/tensors.h"
#include "tuner/workload.h"

enum { LEAST_CHECKED_ROWS = 16, MOST_CHECKED_ROWS = 256, CHECKED_PAIRS = 1 << 20 };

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

bool lc_can_check(lacuna_operation operation) { return (int)operation < LC_COUNT(checks) && checks[operation]; }

lacuna_status lc_check_results(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                               int rows, double *relative_error, lacuna_error *err) {
    if (!lc_can_check(problem->operation))
        return lc_fail(err, LACUNA_INVALID, "there is no check for the operation '%s'",
                       lc_operation_names[problem->operation]);
    return checks[problem->operation](pattern, problem, call, rows, relative_error, err);
}

static int64_t count_nans(const lc_shaped_tensor *shaped, lacuna_dtype dtype) {
    int64_t elements = shaped->batch * shaped->tokens * shaped->heads * shaped->columns, nans = 0;
    const uint16_t *halves = shaped->tensor.data, half_infinity = dtype == LACUNA_BF16 ? 0x7f80 : 0x7c00;
    const uint32_t *words = shaped->tensor.data;
#pragma omp parallel for reduction(+ : nans) if (elements > 1 << 22)
    for (int64_t i = 0; i < elements; i++)
        nans +=
            shaped->element_bytes == 2 ? (halves[i] & 0x7fff) > half_infinity : (words[i] & 0x7fffffff) > 0x7f800000;
    return nans;
}

lacuna_status lc_workload_check(const lc_workload *workload, double *relative_error, lacuna_error *err) {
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
