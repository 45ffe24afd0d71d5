/* The public functions that look at one head of one sequence. */
#include <string.h>

#include "common/error.h"
#include "gen/lower/lower.h"
#include "gen/report/picture.h"
#include "include/lacuna_analysis.h"
#include "runtime/problem.h"

typedef struct {
    lacuna_problem problem;
    lacuna_slice slice;
    lacuna_input samples[LACUNA_MAX_INPUTS];
} opened_slice;

/* After a success, the caller frees the samples. */
static lacuna_status open_slice(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_slice *slice,
                                opened_slice *out, lacuna_error *err) {
    if (!pattern || !problem) {
        lc_fail(err, LACUNA_INVALID, "the pattern or the problem is NULL");
        return LACUNA_INVALID;
    }
    *out = (opened_slice){*problem, slice ? *slice : (lacuna_slice){0}};
    out->problem.pattern = pattern->name;
    LC_TRY(lc_problem_complete(&out->problem, err));
    if (out->slice.head < 0 || out->slice.head >= out->problem.heads)
        return lc_fail(err, LACUNA_INVALID, "there is no head %d among %d heads, which count from 0", out->slice.head,
                       out->problem.heads);
    if (out->slice.batch < 0 || out->slice.batch >= out->problem.batch)
        return lc_fail(err, LACUNA_INVALID, "there is no sequence %d in a batch of %d", out->slice.batch,
                       out->problem.batch);

    LC_TRY(lc_check_pattern_sizes(pattern, &out->problem, err));
    if (out->slice.inputs)
        return LACUNA_OK;
    out->slice.inputs = out->samples;
    return lc_sample_inputs(pattern, &out->problem, out->samples, err);
}

lacuna_status lacuna_count_pairs(const lacuna_pattern *pattern, const lacuna_problem *problem,
                                 const lacuna_slice *slice, lacuna_counts *out, lacuna_error *err) {
    opened_slice s;
    LC_TRY(open_slice(pattern, problem, slice, &s, err));
    const lacuna_status status = lc_count_slice(pattern, &s.problem, s.slice.inputs, s.slice.batch, s.slice.head,
                                                &out->pairs, &out->empty_rows, err);
    lc_sample_inputs_free(s.samples);
    return status;
}

lacuna_status lacuna_density_picture(const lacuna_pattern *pattern, const lacuna_problem *problem,
                                     const lacuna_slice *slice, int rows, int columns, float *cells,
                                     lacuna_error *err) {
    if (rows < 1 || columns < 1 || !cells)
        return lc_fail(err, LACUNA_INVALID, "a picture needs a row, a column, and memory for its cells");
    opened_slice s;
    LC_TRY(open_slice(pattern, problem, slice, &s, err));
    const lc_point at = {.variables = {[LC_HEAD] = {s.slice.head},
                                       [LC_KV_HEAD] = {s.slice.head / (s.problem.heads / s.problem.kv_heads)},
                                       [LC_BATCH] = {s.slice.batch},
                                       [LC_HEADS] = {s.problem.heads},
                                       [LC_Q_LEN] = {s.problem.q_len},
                                       [LC_K_LEN] = {s.problem.k_len}},
                         .inputs = s.slice.inputs};
    lc_draw_picture(pattern, &at, rows, columns, cells);
    lc_sample_inputs_free(s.samples);
    return LACUNA_OK;
}
