/* The backward operation: its variants, and the work that it cannot avoid. */
#include "gen/backward/backward.h"

#include <stb_ds.h>
#include <string.h>

#include "common/error.h"

static const double HOPELESS = 2; /* times the best estimate */

void lc_join_side_names(const char *by_queries, const char *by_keys, char name[LC_NAME_BYTES]) {
    snprintf(name, LC_NAME_BYTES, "%s%.29s%s%s%.29s", *by_queries ? "q=" : "", by_queries,
             *by_queries && *by_keys ? "," : "", *by_keys ? "k=" : "", by_keys);
}

lc_side_names lc_split_side_names(const char *name) {
    lc_side_names names = {0};
    for (int side = 0; side < 2; side++) {
        if (strncmp(name, side ? "k=" : "q=", 2) != 0)
            continue;
        const char *end = side ? NULL : strstr(name, ",k=");
        int length = end ? (int)(end - name) : (int)strlen(name);
        snprintf(names.of[side], LC_NAME_BYTES, "%.*s", length - 2, name + 2);
        name += length + (end != NULL);
    }
    return names;
}

lacuna_status lc_backward_job(const lc_job *job, lc_job *out, lacuna_error *err) {
    *out = *job;
    out->problem.options &= ~(uint32_t)LACUNA_MIXED_BATCH;
    if (job->problem.page_size || job->problem.options & (LACUNA_FP8_CACHE | LACUNA_ROLLING_CACHE))
        return lc_fail(err, LACUNA_INVALID,
                       "a paged, rolling or FP8 cache has no gradients; give k and v as plain or packed tensors");
    return LACUNA_OK;
}

/* Adds the choices whose passes are those of both sides. Either may be NULL. */
static void add_sides(const lc_choices *by_queries, const lc_choices *by_keys, lc_choices **all) {
    const lc_choices *sides[] = {by_queries, by_keys};
    if (by_queries && by_keys && by_queries->pass_count + by_keys->pass_count > LC_MAX_PASSES)
        return;
    lc_choices joined = {0};
    lc_join_side_names(by_queries ? by_queries->lowering : "", by_keys ? by_keys->lowering : "", joined.lowering);
    for (int side = 0; side < 2; side++) {
        for (int pass = 0; sides[side] && pass < sides[side]->pass_count; pass++, joined.pass_count++)
            for (int i = 0; i < arrlen(sides[side]->candidates[pass]); i++)
                arrput(joined.candidates[joined.pass_count], sides[side]->candidates[pass][i]);
        joined.estimate_us += sides[side] ? sides[side]->estimate_us : 0;
    }
    arrput(*all, joined);
}

static int best_of(const lc_choices *choices) {
    int best = 0;
    for (int i = 1; i < arrlen(choices); i++)
        best = choices[i].estimate_us < choices[best].estimate_us ? i : best;
    return best;
}

/* The sides do not affect each other, so each lowering is paired only with the other side's best. */
static void add_pairs(const lc_choices *by_queries, const lc_choices *by_keys, lc_choices **all) {
    for (int q = 0; q < arrlen(by_queries); q++)
        for (int k = 0; k < arrlen(by_keys); k++)
            if (q == best_of(by_queries) || k == best_of(by_keys))
                add_sides(&by_queries[q], &by_keys[k], all);
}

static void drop_hopeless(lc_choices **all) {
    double limit_us = *all ? (*all)[best_of(*all)].estimate_us * HOPELESS : 0;
    lc_choices *kept = NULL, *dropped = NULL;
    for (int i = 0; i < arrlen(*all); i++) {
        lc_choices **list = (*all)[i].estimate_us <= limit_us ? &kept : &dropped;
        arrput(*list, (*all)[i]);
    }
    lc_choices_free(dropped);
    arrfree(*all);
    *all = kept;
}

static lacuna_status list_choices(const lc_job *given, lc_choices **out, lacuna_error *err) {
    lc_job job;
    lacuna_status status = lc_backward_job(given, &job, err);
    bool may_fuse = !(job.problem.options & (LACUNA_DETERMINISTIC | LACUNA_PINNED));
    for (int fused = 0; !status && fused <= may_fuse; fused++) {
        lc_choices *sides[2] = {0};
        for (int side = 0; !status && side < 2; side++)
            status = lc_model_choices(&job, &lc_backward_models[side][fused], &sides[side], err);
        if (!fused)
            add_pairs(sides[0], sides[1], out);
        for (int side = 0; side < 2; side++) {
            for (int i = 0; fused && i < arrlen(sides[side]); i++)
                add_sides(side ? NULL : &sides[side][i], side ? &sides[side][i] : NULL, out);
            lc_choices_free(sides[side]);
        }
    }
    drop_hopeless(out);
    return status;
}

/* Five products for the forward pass's two. It reads what that pass reads and writes, and as much again is gradients.
 */
static lacuna_status least_work(const lc_job *job, double *flops, double *bytes, lacuna_error *err) {
    const lacuna_problem *p = &job->problem;
    LC_TRY(lc_attention_least_work(job, flops, bytes, err));
    *flops *= (3.0 * p->dim + 2 * p->value_dim) / (p->dim + p->value_dim);
    *bytes *= 2;
    return LACUNA_OK;
}

const lc_operation lc_backward = {list_choices, lc_backward_program, least_work};
