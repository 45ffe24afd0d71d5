/* Generating variants, and picking the cost model's choice among those that compile well. */
#include "tuner/build.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"

enum { MOST_TRIES_FOR_DEFAULT = 4 };

static lacuna_status name_build(lc_build *build, lacuna_error *err) {
    lc_program *program = build->program;
    for (int unit = 0; unit < program->manifest.unit_count; unit++)
        program->manifest.cubins[unit] = lc_cubin_key(NULL, program->sources[unit], program->arch[unit]);
    char *json = lc_manifest_json(&program->manifest);
    if (!json)
        return lc_no_memory(err);
    build->id = lc_hash_of(json, strlen(json));
    free(json);
    return (build->text = lc_variant_text(&build->variant)) ? LACUNA_OK : lc_no_memory(err);
}

lacuna_status lc_build_generate(const lc_task *task, const lc_variant *variant, lc_build *out, lacuna_error *err) {
    *out = (lc_build){*variant};
    lc_target target; /* The typical GPU, so that every model of an architecture gets the same text. */
    LC_TRY(lc_target_for(task->gpu.arch, &target, err));
    LC_TRY(lc_generate(task->pattern, &task->problem, &target, variant, &out->program, err));
    lacuna_status status = name_build(out, err);
    if (status != LACUNA_OK)
        lc_build_free(out);
    return status;
}

lacuna_status lc_build_parse(const lc_task *task, const char *variant, lc_build *out, lacuna_error *err) {
    *out = (lc_build){0};
    lc_variant parsed;
    LC_TRY(lc_variant_parse(variant, &parsed, err));
    return lc_build_generate(task, &parsed, out, err);
}

void lc_build_free(lc_build *build) {
    lc_program_free(build->program);
    free(build->text);
    free(build->failure);
    *build = (lc_build){0};
}

lacuna_status lc_compile_build(lacuna_compiler *compiler, lc_build *build, lacuna_error *err) {
    LC_TRY(lc_compile_builds(compiler, build, 1, NULL, err));
    return build->failure ? lc_fail(err, LACUNA_COMPILE, "in the variant '%s', %s", build->text, build->failure)
                          : LACUNA_OK;
}

/* Whether two settings differ only in how they deal out the items, which does not cure a spill. */
static bool compile_alike(lc_knobs a, lc_knobs b) {
    a.values[LC_KNOB_NEAR_HEADS] = b.values[LC_KNOB_NEAR_HEADS];
    if (a.values[LC_KNOB_SPLIT] && b.values[LC_KNOB_SPLIT])
        a.values[LC_KNOB_SPLIT] = b.values[LC_KNOB_SPLIT];
    return memcmp(&a, &b, sizeof a) == 0;
}

/* The candidate of that rank among those that are like no better one, or NULL. */
static const lc_candidate *distinct_candidate(const lc_candidate *candidates, int rank) {
    for (int i = 0; i < arrlen(candidates); i++) {
        int first_alike = 0;
        while (!compile_alike(candidates[first_alike].knobs, candidates[i].knobs))
            first_alike++;
        if (first_alike == i && rank-- == 0)
            return &candidates[i];
    }
    return NULL;
}

/* Compiles the candidates of one rank for the passes that are still flawed, and keeps each that is an improvement. */
static lacuna_status try_rank(const lc_task *task, const lc_choices *choices, int rank, lc_variant *best,
                              int flaws[LC_MAX_PASSES], lacuna_error *err) {
    lc_variant variant = *best;
    bool changed = false;
    for (int pass = 0; pass < variant.pass_count; pass++) {
        const lc_candidate *candidate = distinct_candidate(choices->candidates[pass], rank);
        if (flaws[pass] && candidate) {
            variant.passes[pass] = candidate->knobs;
            changed = true;
        }
    }
    if (!changed)
        return LACUNA_OK;
    lc_build build;
    LC_TRY(lc_build_generate(task, &variant, &build, err));
    lacuna_status status = lc_compile_builds(task->compiler, &build, 1, NULL, err);
    for (int pass = 0; status == LACUNA_OK && pass < variant.pass_count; pass++) {
        if (build.flaws[pass] < flaws[pass]) {
            flaws[pass] = build.flaws[pass];
            best->passes[pass] = variant.passes[pass];
        }
    }
    lc_build_free(&build);
    return status;
}

lacuna_status lc_build_default(const lc_task *task, const lc_choices *choices, lc_build *out, lacuna_error *err) {
    lc_variant best = lc_first_choice(choices);
    int flaws[LC_MAX_PASSES];
    for (int pass = 0; pass < LC_MAX_PASSES; pass++)
        flaws[pass] = LC_UNCOMPILABLE;
    *out = (lc_build){0};
    for (int rank = 0; rank < MOST_TRIES_FOR_DEFAULT; rank++)
        LC_TRY(try_rank(task, choices, rank, &best, flaws, err));
    LC_TRY(lc_build_generate(task, &best, out, err));
    lacuna_status status = lc_compile_builds(task->compiler, out, 1, NULL, err);
    if (status != LACUNA_OK)
        lc_build_free(out);
    return status;
}
