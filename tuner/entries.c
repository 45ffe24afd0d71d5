/* Listing and selecting entries, and settling which of two to keep. */
#include "tuner/entries.h"

#include <stdio.h>
#include <string.h>

#include "common/error.h"
#include "runtime/problem.h"

enum { MAX_ARCH = 1000 };

typedef struct {
    lacuna_db *db;
    lacuna_selection selection;
    bool named_archs[MAX_ARCH];
    lc_selected_visitor *visit;
    void *context;
} selector;

static bool names_gpu(const char *const *gpus, const lc_choice *choice) {
    char arch[16];
    snprintf(arch, sizeof arch, "sm_%d", choice->arch);
    for (; gpus && *gpus; gpus++) {
        if (!strcmp(*gpus, arch) || strcasestr(choice->gpu, *gpus))
            return true;
    }
    return !gpus;
}

static bool names_pattern(const char *const *patterns, const lacuna_problem *problem) {
    for (; patterns && *patterns; patterns++) {
        if (!strcmp(*patterns, problem->pattern))
            return true;
    }
    return !patterns || !lc_takes_pattern(problem->operation);
}

static lacuna_status note_arch(const lc_entry *entry, void *context, lacuna_error *err) {
    selector *self = context;
    if (entry->choice.arch < 0 || entry->choice.arch >= MAX_ARCH)
        return lc_db_damaged(self->db, "an entry has no real architecture", err);
    self->named_archs[entry->choice.arch] |= names_gpu(self->selection.gpus, &entry->choice);
    return LACUNA_OK;
}

static lacuna_status visit_if_selected(const lc_entry *entry, void *context, lacuna_error *err) {
    selector *self = context;
    const lc_choice *choice = &entry->choice;
    bool for_gpu = *choice->gpu ? names_gpu(self->selection.gpus, choice) : self->named_archs[choice->arch];
    if (!for_gpu || !names_pattern(self->selection.patterns, &choice->problem))
        return LACUNA_OK;
    return self->visit(self->db, entry, self->context, err);
}

lacuna_status lc_each_selected(const char *path, const lacuna_selection *selection, lc_selected_visitor *visit,
                               void *context, lacuna_error *err) {
    selector self = {.selection = selection ? *selection : (lacuna_selection){0}, .visit = visit, .context = context};
    LC_TRY(lacuna_db_open(path, &self.db, err));
    lc_rows snapshot = lc_query(self.db, "BEGIN", ""); /* Closing the database ends it. */
    lacuna_status status = lc_finish(&snapshot, err);
    if (status == LACUNA_OK)
        status = lc_each_entry(self.db, note_arch, &self, err);
    if (status == LACUNA_OK)
        status = lc_each_entry(self.db, visit_if_selected, &self, err);
    lacuna_db_close(self.db);
    return status;
}

typedef struct {
    void (*visit)(const lacuna_entry *entry, void *context);
    void *context;
} lister;

static lacuna_status list_entry(lacuna_db *db, const lc_entry *entry, void *context, lacuna_error *err) {
    (void)db, (void)err;
    const lister *self = context;
    const lc_choice *choice = &entry->choice;
    self->visit(&(lacuna_entry){.problem = choice->problem,
                                .pattern_hash = entry->pattern_hash.text,
                                .gpu = choice->gpu,
                                .arch = choice->arch,
                                .variant = choice->variant,
                                .time_us = choice->time_us,
                                .stale = lc_choice_is_stale(choice),
                                .simulated = choice->simulated,
                                .compiled = *choice->program.text != '\0',
                                .trial_count = entry->trial_count},
                self->context);
    return LACUNA_OK;
}

lacuna_status lacuna_db_list(const char *path, void (*visit)(const lacuna_entry *entry, void *context), void *context,
                             lacuna_error *err) {
    return lc_each_selected(path, NULL, list_entry, &(lister){visit, context}, err);
}

/* The runtime finds patterns by name, so taking either meaning would silently change the other file's results. */
static lacuna_status check_name_is_free(lacuna_db *db, const lc_entry *entry, lacuna_error *err) {
    const lacuna_problem *problem = &entry->choice.problem;
    lc_rows rows = lc_query(db, "SELECT 1 FROM patterns WHERE name = ? AND parameters = ? AND hash != ?", "ttt",
                            problem->pattern, problem->parameters, entry->pattern_hash.text);
    bool taken = lc_next(&rows);
    LC_TRY(lc_finish(&rows, err));
    if (taken)
        return lc_fail(err, LACUNA_DATABASE,
                       "the database '%s' has a different pattern named '%s' (%s), so nothing was added", db->path,
                       problem->pattern, problem->parameters);
    return LACUNA_OK;
}

/* A time that is not stale beats one that is; then the shorter time wins; then a choice that is compiled. */
static bool is_better(const lc_choice *offered, const lc_choice *held) {
    if (lc_choice_is_stale(offered) != lc_choice_is_stale(held))
        return lc_choice_is_stale(held) && (*offered->program.text || strcmp(offered->variant, held->variant) != 0);
    if (offered->time_us != held->time_us)
        return offered->time_us < held->time_us;
    return *offered->program.text && !*held->program.text;
}

lacuna_status lc_offer_entry(lacuna_db *db, const lc_entry *entry, int *count, lacuna_error *err) {
    LC_TRY(check_name_is_free(db, entry, err));
    lc_hash id = lc_problem_id(&entry->choice.problem, entry->pattern_hash.text);
    lc_rows rows = lc_query(
        db, "SELECT " LC_CHOICE_COLUMNS " FROM problems JOIN choices ON problem = id WHERE (id, arch, gpu) = (?, ?, ?)",
        "tit", id.text, entry->choice.arch, entry->choice.gpu);
    lc_choice held;
    bool wanted =
        !lc_next(&rows) || lc_choice_from_row(&rows, &held, NULL) != LACUNA_OK || is_better(&entry->choice, &held);
    LC_TRY(lc_finish(&rows, err));
    *count += wanted;
    return wanted ? lc_store_entry(db, entry, err) : lc_store_name(db, entry, err);
}
