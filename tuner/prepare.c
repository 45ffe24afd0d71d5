/* Building and preparing: taking a stored choice where there is one, and the cost model's where there is none. */
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "runtime/plan.h"
#include "runtime/problem.h"
#include "tuner/build.h"

static lacuna_status find_matches(const lc_task *task, lc_matches *list, lacuna_error *err) {
    lacuna_db *const sources[] = {task->compiler->db, task->compiler->shipped};
    for (int i = 0; i < LC_COUNT(sources) && sources[i]; i++)
        LC_TRY(lc_find_matches(sources[i], &task->problem, task->pattern_hash.text, &task->gpu, list, err));
    return LACUNA_OK;
}

/* Generates today's text for a stored choice. If the generator no longer knows the variant, the choice is forgotten
 * and the result is LACUNA_NOT_FOUND, as it is for one that does not fit the task's sizes. */
static lacuna_status regenerate(const lc_task *task, const lc_match *match, lc_build *build, lacuna_error *err) {
    lc_task original = *task;
    original.problem = match->choice.problem;
    lacuna_status status = lc_build_parse(&original, match->choice.variant, build, err);
    if (status == LACUNA_OK)
        return lc_check_fit(&build->program->manifest, &task->problem, &task->gpu, NULL) == LACUNA_OK
                   ? LACUNA_OK
                   : LACUNA_NOT_FOUND;
    if (status == LACUNA_NO_MEMORY)
        return status;
    lc_entry entry = lc_task_entry(task, &match->choice);
    if (match->db == task->compiler->db)
        LC_TRY(lc_forget_choice(match->db, &entry, err));
    return LACUNA_NOT_FOUND;
}

lacuna_status lc_build_stored(const lc_task *task, lc_build *out, lacuna_error *err) {
    *out = (lc_build){0};
    lc_matches list = {0};
    lacuna_status status = find_matches(task, &list, err);
    status = status == LACUNA_OK ? LACUNA_NOT_FOUND : status;
    for (int i = 0; status == LACUNA_NOT_FOUND && i < list.count && list.matches[i].near; i++) {
        if ((status = regenerate(task, &list.matches[i], out, err)) != LACUNA_OK)
            lc_build_free(out);
    }
    lc_matches_free(&list);
    return status;
}

/* Points the choice at the build's kernels, which makes its time stale unless they are the ones that were timed. */
static lacuna_status adopt(const lc_task *task, lc_match *match, const lc_build *build, lacuna_error *err) {
    if (match->db == task->compiler->db && !strcmp(match->choice.program.text, build->id.text)) {
        lc_entry entry = lc_task_entry(task, &match->choice);
        return sqlite3_db_readonly(match->db->sqlite, "main") ? LACUNA_OK : lc_store_name(match->db, &entry, err);
    }
    match->choice.program = build->id;
    return lc_task_store(task, &match->choice, err);
}

static lc_choice unmeasured_choice(const lc_task *task, const lc_build *build) {
    return (lc_choice){task->problem, task->gpu.arch, "", build->text, build->id};
}

/* Compiles and stores the given variant, or the cost model's choice. The caller frees the build, also on failure. */
static lacuna_status build_unmeasured(const lc_task *task, const char *variant, lc_build *build, lacuna_error *err) {
    if (variant) {
        LC_TRY(lc_build_parse(task, variant, build, err));
    } else {
        lc_choices *choices;
        LC_TRY(lc_task_choices(task, &choices, err));
        lacuna_status status = lc_build_default(task, &choices[0], build, err);
        lc_choices_free(choices);
        LC_TRY(status);
    }
    LC_TRY(lc_check_fit(&build->program->manifest, &task->problem, &task->gpu, err));
    LC_TRY(lc_compile_build(task->compiler, build, err));
    lc_choice choice = unmeasured_choice(task, build);
    return lc_task_store(task, &choice, err);
}

static bool has_earlier_twin(const lc_matches *list, int index) {
    const lc_match *match = &list->matches[index];
    for (const lc_match *other = list->matches; other < match; other++) {
        if (other->distance == 0 && !strcmp(other->choice.gpu, match->choice.gpu) && other->db != match->db)
            return true;
    }
    return false;
}

/* Compiles every GPU model's winner at the task's sizes. *first is the best of them, or stays zeroed. */
static lacuna_status build_winners(const lc_task *task, lc_build *first, lacuna_error *err) {
    lc_matches list = {0};
    lacuna_status status = find_matches(task, &list, err);
    for (int i = 0; status == LACUNA_OK && i < list.count; i++) {
        lc_match *match = &list.matches[i];
        if (match->distance != 0 || !*match->choice.gpu || has_earlier_twin(&list, i))
            continue;
        lc_build build;
        status = regenerate(task, match, &build, err);
        if (status == LACUNA_OK)
            status = lc_compile_build(task->compiler, &build, err);
        if (status == LACUNA_OK)
            status = adopt(task, match, &build, err);
        if (status == LACUNA_OK && !first->text && !match->choice.simulated)
            *first = build;
        else
            lc_build_free(&build);
        status = status == LACUNA_NOT_FOUND ? LACUNA_OK : status;
    }
    lc_matches_free(&list);
    return status;
}

lacuna_status lacuna_build(lacuna_compiler *compiler, const lacuna_pattern *pattern, const lacuna_problem *problem,
                           int arch, const char *variant, char **built, lacuna_error *err) {
    if (built)
        *built = NULL;
    lc_task task;
    LC_TRY(lc_task_for_arch(compiler, pattern, problem, arch, &task, err));
    lc_build build = {0};
    lacuna_status status = variant ? LACUNA_OK : build_winners(&task, &build, err);
    if (status == LACUNA_OK && !build.text)
        status = build_unmeasured(&task, variant, &build, err);
    if (status == LACUNA_OK && built) {
        *built = build.text;
        build.text = NULL;
    }
    lc_build_free(&build);
    return status;
}

/* One call of lacuna_compiler_prepare. */
typedef struct {
    lc_task task;
    int device;
    lc_image image;
    lacuna_plan *plan;
} preparation;

/* NVRTC is not even loaded while the database has the build's kernels intact. */
static lacuna_status fetch_image(preparation *work, lc_build *build, lacuna_error *err) {
    lacuna_compiler *compiler = work->task.compiler;
    if (lc_read_image(compiler->db, build->id, &work->image, NULL) == LACUNA_OK)
        return LACUNA_OK;
    lc_image_free(&work->image);
    LC_TRY(lc_compile_build(compiler, build, err));
    return lc_read_image(compiler->db, build->id, &work->image, err);
}

static lacuna_status prepare_match(preparation *work, lc_match *match, lacuna_error *err) {
    lc_build build;
    lacuna_status status = regenerate(&work->task, match, &build, err);
    if (status == LACUNA_OK)
        status = fetch_image(work, &build, err);
    if (status == LACUNA_OK)
        status = adopt(&work->task, match, &build, err);
    if (status == LACUNA_OK)
        status = lc_plan_load(&work->image, &match->choice, match->origin, work->device, &work->plan, err);
    lc_build_free(&build);
    return status;
}

/* LACUNA_NOT_FOUND if no choice can serve. */
static lacuna_status prepare_stored(preparation *work, bool only_near, lacuna_error *err) {
    lc_matches list = {0};
    lacuna_status status = find_matches(&work->task, &list, err);
    status = status == LACUNA_OK ? LACUNA_NOT_FOUND : status;
    for (int i = 0; status == LACUNA_NOT_FOUND && i < list.count && (list.matches[i].near || !only_near); i++)
        status = prepare_match(work, &list.matches[i], err);
    lc_matches_free(&list);
    return status;
}

static lacuna_status prepare_unmeasured(preparation *work, const char *variant, lacuna_error *err) {
    const lc_task *task = &work->task;
    lc_build build = {0};
    lacuna_status status =
        variant ? lc_build_parse(task, variant, &build, err) : build_unmeasured(task, NULL, &build, err);
    if (status == LACUNA_OK)
        status = lc_check_fit(&build.program->manifest, &task->problem, &task->gpu, err);
    if (status == LACUNA_OK)
        status = fetch_image(work, &build, err);
    lc_choice choice = unmeasured_choice(task, &build);
    if (status == LACUNA_OK)
        status = lc_plan_load(&work->image, &choice, LACUNA_COST_MODEL, work->device, &work->plan, err);
    lc_build_free(&build);
    return status;
}

static lacuna_status prepare_best(preparation *work, lacuna_error *err) {
    bool writable = !sqlite3_db_readonly(work->task.compiler->db->sqlite, "main");
    lacuna_status status = prepare_stored(work, writable, err);
    if (status != LACUNA_NOT_FOUND)
        return status;
    status = prepare_unmeasured(work, NULL, err);
    /* With no NVRTC or no room on the disk, a choice made for distant sizes is still right. */
    bool hindered = status == LACUNA_IO || status == LACUNA_DATABASE;
    return hindered && prepare_stored(work, false, NULL) == LACUNA_OK ? LACUNA_OK : status;
}

lacuna_status lacuna_compiler_prepare(lacuna_compiler *compiler, const lacuna_pattern *pattern,
                                      const lacuna_problem *problem, int device, const char *variant, lacuna_plan **out,
                                      lacuna_error *err) {
    *out = NULL;
    preparation *work = calloc(1, sizeof *work);
    if (!work)
        return lc_no_memory(err);
    work->device = device;
    lacuna_status status = lc_task_for_device(compiler, pattern, problem, device, &work->task, err);
    if (status == LACUNA_OK)
        status = variant ? prepare_unmeasured(work, variant, err) : prepare_best(work, err);
    *out = work->plan;
    lc_image_free(&work->image);
    free(work);
    return status;
}
