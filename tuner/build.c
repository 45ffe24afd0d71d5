/* Generating variants, and picking the cost model's choice among those that compile well. */
#include "tuner/build.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/error.h"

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

/* Compiles the candidates of one rank for the passes that are still flawed, and keeps each that is an improvement. */
static lacuna_status try_rank(const lc_task *task, const lc_choices *choices, int rank, lc_variant *best,
                              int flaws[LC_MAX_PASSES], lacuna_error *err) {
    lc_variant variant = *best;
    bool changed = false;
    for (int pass = 0; pass < variant.pass_count; pass++) {
        if (flaws[pass] && rank < arrlen(choices->candidates[pass])) {
            variant.passes[pass] = choices->candidates[pass][rank].knobs;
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
