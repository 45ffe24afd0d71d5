/* Packing and merging: copying entries and their kernels between databases. Every copy is checked against its hash. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "runtime/problem.h"
#include "tuner/entries.h"

typedef struct {
    lacuna_db *db; /* the destination */
    int count;
    lc_hash last_measured; /* the name, problem and architecture of the last winner that was packed */
    lc_image image;
} copier;

static lacuna_status store_image(lacuna_db *db, lc_hash program, const lc_image *image, lacuna_error *err) {
    for (int i = 0; i < image->manifest.unit_count; i++) {
        lc_cubin held;
        lacuna_status status = lc_read_cubin(db, image->manifest.cubins[i], &held, NULL);
        free(held.data);
        if (status != LACUNA_OK)
            LC_TRY(lc_store_cubin(db, image->manifest.cubins[i], &image->cubins[i], err));
    }
    return lc_store_manifest(db, program, &image->manifest, err);
}

/* An entry whose kernels this version cannot launch travels as a bare choice, if `bare_too`. */
static lacuna_status copy_entry(copier *self, lacuna_db *source, lc_entry entry, bool bare_too, lacuna_error *err) {
    lc_hash program = entry.choice.program;
    lacuna_status status = *program.text ? lc_read_image(source, program, &self->image, err) : LACUNA_NOT_FOUND;
    bool compiled = status == LACUNA_OK;
    int before = self->count;
    if (status == LACUNA_NOT_FOUND) {
        entry.choice.program = (lc_hash){0};
        status = LACUNA_OK;
    }
    if (status == LACUNA_OK && (compiled || bare_too))
        status = lc_offer_entry(self->db, &entry, &self->count, err);
    if (status == LACUNA_OK && compiled && self->count > before)
        status = store_image(self->db, program, &self->image, err);
    lc_image_free(&self->image);
    return status;
}

static lacuna_status pack_entry(lacuna_db *source, const lc_entry *entry, void *context, lacuna_error *err) {
    copier *self = context;
    const lc_choice *choice = &entry->choice;
    lc_hash id = lc_problem_id(&choice->problem, entry->pattern_hash.text);
    lc_hash place = lc_hash_format("%s %d %s", id.text, choice->arch, choice->problem.pattern);
    if (!*choice->gpu && !strcmp(place.text, self->last_measured.text))
        return LACUNA_OK; /* No look-up would reach this guess behind a winner. */
    int before = self->count;
    LC_TRY(copy_entry(self, source, *entry, false, err));
    if (self->count > before && *choice->gpu && !choice->simulated)
        self->last_measured = place;
    return LACUNA_OK;
}

static lacuna_status check_distinct(const char *path, const char *other, lacuna_error *err) {
    struct stat a, b;
    if (!path || !other)
        return lc_fail(err, LACUNA_INVALID, "a database's path is NULL");
    if (stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino)
        return lc_fail(err, LACUNA_INVALID, "'%s' and '%s' are the same file", path, other);
    return LACUNA_OK;
}

typedef lacuna_status copy_step(copier *self, const char *source, const lacuna_selection *selection, lacuna_error *err);

static lacuna_status copy_in_one_transaction(const char *source, const char *destination, copy_step *copy,
                                             const lacuna_selection *selection, int *count, lacuna_error *err) {
    lacuna_db *probe; /* A source that cannot be read must leave no new file behind. */
    LC_TRY(lacuna_db_open(source, &probe, err));
    lacuna_db_close(probe);
    copier *self = calloc(1, sizeof *self);
    if (!self)
        return lc_no_memory(err);
    lacuna_status status = lc_store_open(destination, &self->db, err);
    if (status == LACUNA_OK)
        status = lc_begin(self->db, err);
    if (status == LACUNA_OK)
        status = lc_end(self->db, copy(self, source, selection, err), err);
    if (count)
        *count = status == LACUNA_OK ? self->count : 0;
    lacuna_db_close(self->db);
    free(self);
    return status;
}

static lacuna_status pack_all(copier *self, const char *source, const lacuna_selection *selection, lacuna_error *err) {
    LC_TRY(lc_each_selected(source, selection, pack_entry, self, err));
    if (self->count == 0)
        return lc_fail(err, LACUNA_NOT_FOUND, "the database '%s' has no compiled entry%s", source,
                       selection && (selection->gpus || selection->patterns) ? " for that selection" : "");
    return LACUNA_OK;
}

lacuna_status lacuna_db_pack(const char *path, const char *output, const lacuna_selection *selection, int *count,
                             lacuna_error *err) {
    LC_TRY(check_distinct(path, output, err));
    char *draft;
    if (asprintf(&draft, "%s.%d.partial", output, gettid()) < 0)
        return lc_no_memory(err);
    unlink(draft);
    lacuna_status status = copy_in_one_transaction(path, draft, pack_all, selection, count, err);
    if (status == LACUNA_OK && rename(draft, output) != 0)
        status = lc_fail(err, LACUNA_IO, "cannot write '%s': %s", output, strerror(errno));
    if (status != LACUNA_OK)
        unlink(draft);
    free(draft);
    return status;
}

static lacuna_status merge_entry(lacuna_db *source, const lc_entry *entry, void *context, lacuna_error *err) {
    return copy_entry(context, source, *entry, true, err);
}

static lacuna_status merge_records(lacuna_db *db, lacuna_db *source, lacuna_error *err) {
    lc_rows rows =
        lc_query(source, "SELECT problem, program, gpu, variant, time_us, relative_error, failure FROM records", "");
    lacuna_status status = LACUNA_OK;
    while (status == LACUNA_OK && lc_next(&rows)) {
        lc_record record = {.gpu = lc_column_text(&rows, 2),
                            .variant = lc_column_text(&rows, 3),
                            .time_us = lc_column_real(&rows, 4),
                            .relative_error = lc_column_real(&rows, 5),
                            .failure = lc_column_text(&rows, 6),
                            .problem = lc_column_hash(&rows, 0),
                            .program = lc_column_hash(&rows, 1)};
        status = lc_store_record(db, &record, false, err);
    }
    LC_TRY(lc_finish(&rows, err));
    return status;
}

static lacuna_status merge_all(copier *self, const char *source, const lacuna_selection *selection, lacuna_error *err) {
    LC_TRY(lc_each_selected(source, selection, merge_entry, self, err));
    lacuna_db *db;
    LC_TRY(lacuna_db_open(source, &db, err));
    lacuna_status status = merge_records(self->db, db, err);
    lacuna_db_close(db);
    return status;
}

lacuna_status lacuna_db_merge(const char *path, const char *other, int *count, lacuna_error *err) {
    LC_TRY(check_distinct(path, other, err));
    return copy_in_one_transaction(other, path, merge_all, NULL, count, err);
}
