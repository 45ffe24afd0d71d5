/* What a backward workload needs beyond random tensors: the forward pass's results, and room for the sinks' gradient.
 */
#include <math.h>
#include <string.h>

#include "common/error.h"
#include "gen/reference/reference.h"
#include "tuner/workload.h"

enum { MOST_EXACT_PAIRS = 1 << 24 };

/* The gradients are well defined for any out and lse, and take as long. So where the forward pass would be slow on the
 * CPU, out stays random, and each head gets one lse that keeps its weights in range: that of its first or last query.
 */
static lacuna_status estimate_lse(lc_workload *workload, lacuna_error *err) {
    const lacuna_call *call = &workload->call;
    int64_t slots = (int64_t)call->queries.capacity * (call->queries.offsets ? 1 : call->batch);
    for (int head = 0; head < call->heads; head++) {
        const lc_row_index rows[] = {{0, head, 0}, {0, head, call->queries.capacity - 1}};
        lc_reference_row results[2];
        LC_TRY(lc_reference_rows(workload->pattern, &workload->problem, call, 2, rows, results, err));
        float lse = (float)fmax(fmax(results[0].lse, results[1].lse), log(64));
        for (int64_t slot = 0; slot < slots; slot++)
            ((float *)call->lse.data)[slot * call->heads + head] = lse;
    }
    return LACUNA_OK;
}

lacuna_status lc_workload_prepare_backward(lc_workload *workload, lacuna_error *err) {
    lacuna_call *call = &workload->call;
    if (workload->pattern->sink_input >= 0) {
        if (!(call->grad_sinks = lc_workload_allocate(workload, call->heads * sizeof(float))))
            return lc_no_memory(err);
        memset(call->grad_sinks, 0xff, call->heads * sizeof(float));
    }
    double sequences = call->queries.offsets ? 1 : call->batch;
    if (sequences * call->heads * call->queries.capacity * call->keys.capacity > MOST_EXACT_PAIRS)
        return estimate_lse(workload, err);
    lacuna_problem forward = workload->problem;
    forward.options &= ~(uint32_t)LACUNA_FLOAT32_OUT;
    return lc_reference(workload->pattern, &forward, call, err);
}
