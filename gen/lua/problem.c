/* Whether a problem suits its pattern. */
#include "runtime/problem.h"

#include <string.h>

#include "common/error.h"
#include "gen/lua/layer.h"

lacuna_status lc_problem_of(const lc_pattern *pattern, const lacuna_problem *problem, lacuna_problem *out,
                            lacuna_error *err) {
    if (!problem)
        return lc_fail(err, LACUNA_INVALID, "the problem is NULL");
    *out = *problem;
    out->pattern = pattern ? pattern->name : NULL;
    out->parameters = pattern ? pattern->parameters : NULL;
    LC_TRY(lc_check_layer_problem(pattern, out, err));
    LC_TRY(lc_problem_complete(out, err));
    if (!pattern && lc_takes_pattern(out->operation))
        return lc_fail(err, LACUNA_INVALID, "the operation '%s' needs a pattern", lc_operation_names[out->operation]);
    return LACUNA_OK;
}

lacuna_status lc_check_pattern_sizes(const lc_pattern *pattern, const lacuna_problem *problem, lacuna_error *err) {
    lc_manifest bounds = {.precondition_count = pattern->precondition_count};
    memcpy(bounds.preconditions, pattern->preconditions, sizeof bounds.preconditions);
    return lc_check_fit(&bounds, problem, &(lacuna_device_info){0}, err);
}
