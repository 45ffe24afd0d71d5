/* Problems in normal form, and their keys in the database. */
#include "runtime/problem.h"

#include <string.h>

#include "common/error.h"

enum {
    MAX_HEADS = 1 << 16,
    MIN_DIM = 32,
    MAX_DIM = 256,
    MAX_LINEAR_VALUE_DIM = 512,
    DIM_STEP = 16,
    KNOWN_OPTIONS = 2 * LACUNA_FLOAT32_GATE - 1
};

bool lc_takes_pattern(lacuna_operation operation) { return operation != LACUNA_MERGE && operation != LACUNA_APPEND; }

static lacuna_status check_ranges(const lacuna_problem *problem, lacuna_error *err) {
    bool linear = problem->operation == LACUNA_LINEAR; /* A state may be narrow, and have any height. */
    const struct {
        const char *name;
        int64_t value, least, most;
    } ranges[] = {
        {"operation", problem->operation, 0, LC_OPERATIONS - 1},
        {"dtype", problem->dtype, 0, LC_DTYPES - 1},
        {"options", problem->options, 0, KNOWN_OPTIONS},
        {"heads", problem->heads, 1, MAX_HEADS},
        {"kv_heads", problem->kv_heads, 1, MAX_HEADS},
        {"dim", problem->dim, linear ? DIM_STEP : MIN_DIM, MAX_DIM},
        {"value_dim", problem->value_dim, linear ? DIM_STEP : MIN_DIM, linear ? MAX_LINEAR_VALUE_DIM : problem->dim},
        {"page_size", problem->page_size, 0, LACUNA_MAX_LENGTH},
        {"batch", problem->batch, 1, LACUNA_MAX_LENGTH},
        {"q_len", problem->q_len, 1, LACUNA_MAX_LENGTH},
        {"k_len", problem->k_len, 1, LACUNA_MAX_LENGTH},
    };
    for (int i = 0; i < LC_COUNT(ranges); i++) {
        if (ranges[i].value < ranges[i].least || ranges[i].value > ranges[i].most)
            return lc_fail(err, LACUNA_INVALID, "the problem's %s is %lld, but must be from %lld to %lld",
                           ranges[i].name, (long long)ranges[i].value, (long long)ranges[i].least,
                           (long long)ranges[i].most);
    }
    return LACUNA_OK;
}

static int32_t or_else(int32_t value, int32_t otherwise) { return value ? value : otherwise; }

lacuna_status lc_problem_complete(lacuna_problem *problem, lacuna_error *err) {
    problem->kv_heads =
        problem->operation == LACUNA_MERGE ? problem->heads : or_else(problem->kv_heads, problem->heads);
    problem->heads = problem->operation == LACUNA_APPEND ? problem->kv_heads : problem->heads;
    problem->value_dim = or_else(problem->value_dim, problem->dim);
    problem->batch = or_else(problem->batch, 1);
    problem->q_len = or_else(problem->q_len, 1);
    /* A linear layer's work does not depend on the tokens before the call. */
    problem->k_len = problem->operation == LACUNA_LINEAR ? problem->q_len : or_else(problem->k_len, 1);
    if (problem->operation != LACUNA_BACKWARD)
        problem->options &= ~(uint32_t)LACUNA_DETERMINISTIC; /* The others always are. */
    if (!problem->pattern || !lc_takes_pattern(problem->operation))
        problem->pattern = "";
    if (!problem->parameters || !lc_takes_pattern(problem->operation))
        problem->parameters = "";
    LC_TRY(check_ranges(problem, err));
    if (problem->heads % problem->kv_heads != 0)
        return lc_fail(err, LACUNA_INVALID, "heads (%d) must be a multiple of kv_heads (%d)", problem->heads,
                       problem->kv_heads);
    if (problem->dim % DIM_STEP != 0 || problem->value_dim % DIM_STEP != 0)
        return lc_fail(err, LACUNA_INVALID, "dim (%d) and value_dim (%d) must be multiples of %d", problem->dim,
                       problem->value_dim, DIM_STEP);
    return LACUNA_OK;
}

lc_hash lc_problem_family(const lacuna_problem *problem, const char *pattern_hash) {
    return lc_hash_format("%.64s %d %d %d %d %d %d %u", pattern_hash, problem->operation, problem->dtype,
                          problem->heads / problem->kv_heads, problem->dim, problem->value_dim, problem->page_size,
                          problem->options);
}

lc_hash lc_problem_id(const lacuna_problem *problem, const char *pattern_hash) {
    lc_hash family = lc_problem_family(problem, pattern_hash);
    return lc_hash_format("%s %d %d %d %d", family.text, problem->heads, problem->batch, problem->q_len,
                          problem->k_len);
}

void lc_typical_sizes(const lacuna_problem *problem, int sm_count, int64_t sizes[LC_SIZE_COUNT]) {
    const int64_t typical[LC_SIZE_COUNT] = {
        [LC_SIZE_BATCH] = problem->batch,
        [LC_SIZE_HEADS] = problem->heads,
        [LC_SIZE_KV_HEADS] = problem->kv_heads,
        [LC_SIZE_Q_LEN] = problem->q_len,
        [LC_SIZE_K_LEN] = problem->k_len,
        [LC_SIZE_Q_ROWS] = (int64_t)problem->batch * problem->q_len,
        [LC_SIZE_K_ROWS] = (int64_t)problem->batch * problem->k_len,
        [LC_SIZE_SMS] = sm_count,
    };
    memcpy(sizes, typical, sizeof typical);
}

lacuna_status lc_check_fit(const lc_manifest *manifest, const lacuna_problem *problem, const lacuna_device_info *gpu,
                           lacuna_error *err) {
    for (int i = 0; i < manifest->launch_count; i++) {
        if (manifest->launches[i].shared_bytes > gpu->shared_bytes_per_block)
            return lc_fail(err, LACUNA_INVALID, "a kernel needs %d bytes of shared memory, and this GPU has %d",
                           manifest->launches[i].shared_bytes, gpu->shared_bytes_per_block);
    }
    int64_t sizes[LC_SIZE_COUNT];
    lc_typical_sizes(problem, gpu->sm_count, sizes);
    return lc_check_preconditions(manifest, sizes, err);
}
