/* The forward operation: its steps, its variants, and the work that it cannot avoid. */
#include "gen/attention/attention.h"

#include <math.h>
#include <stb_ds.h>
#include <string.h>

#include "common/error.h"

static bool is_mixed(const lc_job *job) { return job->problem.options & LACUNA_MIXED_BATCH; }

int lc_step_count(const lc_job *job, const lc_lowering *lowering) {
    return lc_pass_count(lowering) * (is_mixed(job) ? 2 : 1);
}

lc_step lc_step_at(const lc_job *job, const lc_model *model, const lc_lowering *lowering, int index) {
    int passes = lc_pass_count(lowering), pass = index % passes;
    lc_step step = {*job, lc_pass_at(lowering, pass), index, pass == 0, pass == passes - 1,
                    1,    LACUNA_MAX_LENGTH,          model};
    if (is_mixed(job) && index < passes) {
        step.least_queries = LC_SHORT_QUERIES + 1;
        step.job.problem.batch = 1;
    } else if (is_mixed(job)) {
        step.most_queries = LC_SHORT_QUERIES;
        step.job.problem.q_len = 1;
    }
    return step;
}

lacuna_status lc_resolve_variant(const lc_job *job, const lc_model *model, const lc_variant *variant,
                                 lc_resolved_variant *out, lacuna_error *err) {
    *out = (lc_resolved_variant){0};
    lacuna_status status = lc_lower(job->pattern, model->transposed, &out->lowerings, err);
    if (status)
        return status;
    for (int i = 0; i < arrlen(out->lowerings); i++)
        if (strcmp(lc_lowering_name(out->lowerings[i]), variant->lowering) == 0)
            out->lowering = out->lowerings[i];
    if (!out->lowering || lc_step_count(job, out->lowering) != variant->pass_count)
        return lc_fail(err, LACUNA_INVALID, "this pattern has no lowering '%s' of %d passes", variant->lowering,
                       variant->pass_count);
    out->step_count = variant->pass_count;
    for (int i = 0; i < out->step_count; i++) {
        lc_kernel *s = &out->steps[i];
        s->step = lc_step_at(job, model, out->lowering, i);
        s->knobs = variant->passes[i];
        const char *reason = lc_why_shape_unfit(&s->step, &s->knobs, &s->facts);
        if (reason || (reason = lc_why_unfit(&s->step, &s->knobs, &s->facts, &s->resources)))
            return lc_fail(err, LACUNA_INVALID, "pass %d cannot use these knobs: %s", i + 1, reason);
    }
    return LACUNA_OK;
}

lacuna_status lc_attention_work(const lc_job *job, lc_useful_work *work, lacuna_error *err) {
    const lacuna_problem *p = &job->problem;
    lacuna_input inputs[LACUNA_MAX_INPUTS] = {0};
    *work = (lc_useful_work){0};
    lacuna_status status = lc_sample_inputs(job->pattern, p, inputs, err);
    if (!status)
        status = lc_estimate_pairs(job->pattern, p, inputs, &work->pairs, &work->sampled, err);
    lc_sample_inputs_free(inputs);
    /* A sequence needs about as many keys as an average query sees, and one more for each further query. */
    double rows = (double)p->batch * p->heads * p->q_len, keys = fmin(p->k_len, work->pairs / rows + p->q_len - 1);
    work->flops = 2.0 * work->pairs * (p->dim + p->value_dim);
    work->bytes = rows * (p->dim * 2 + p->value_dim * lc_out_element_bytes(p)) +
                  keys * p->batch * p->kv_heads * (p->dim + p->value_dim) * lc_cache_element_bytes(p);
    return status;
}

lacuna_status lc_attention_least_work(const lc_job *job, double *flops, double *bytes, lacuna_error *err) {
    lc_useful_work work;
    lacuna_status status = lc_attention_work(job, &work, err);
    *flops = work.flops, *bytes = work.bytes;
    return status;
}

static lacuna_status list_choices(const lc_job *job, lc_choices **out, lacuna_error *err) {
    return lc_model_choices(job, &lc_forward_model, out, err);
}

const lc_operation lc_attention = {list_choices, lc_attention_program, lc_attention_least_work};
