/* The statements that write to a database. */
#include "tuner/store.h"

#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "common/error.h"
#include "runtime/problem.h"

enum { COMPRESSION_LEVEL = 9 };

lacuna_status lc_store_cubin(lacuna_db *db, lc_hash key, const lc_cubin *cubin, lacuna_error *err) {
    size_t room = ZSTD_compressBound(cubin->bytes);
    void *packed = malloc(room);
    size_t bytes = packed ? ZSTD_compress(packed, room, cubin->data, cubin->bytes, COMPRESSION_LEVEL) : 0;
    if (!packed || ZSTD_isError(bytes)) {
        free(packed);
        return lc_no_memory(err);
    }
    lc_hash seal = lc_seal(key, packed, bytes);
    lc_rows rows = lc_query(db, "INSERT OR REPLACE INTO cubins VALUES (?, ?, ?, ?, ?)", "ttiib", key.text, seal.text,
                            cubin->spill_bytes, cubin->serialised, packed, bytes);
    lacuna_status status = lc_finish(&rows, err);
    free(packed);
    return status;
}

lacuna_status lc_store_manifest(lacuna_db *db, lc_hash program, const lc_manifest *manifest, lacuna_error *err) {
    char *json = lc_manifest_json(manifest);
    if (!json)
        return lc_no_memory(err);
    lc_hash seal = lc_seal(program, json, strlen(json));
    lc_rows rows = lc_query(db,
                            "INSERT INTO programs VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE"
                            " SET hash = ?2, manifest = ?3 WHERE hash != ?2 OR manifest != ?3",
                            "ttt", program.text, seal.text, json);
    free(json);
    return lc_finish(&rows, err);
}

lacuna_status lc_store_name(lacuna_db *db, const lc_entry *entry, lacuna_error *err) {
    const lacuna_problem *problem = &entry->choice.problem;
    /* The runtime takes defaults from the newest row that fits, so a row behind one with other defaults is rewritten.
     */
    lc_rows rows =
        lc_query(db,
                 "SELECT 1 FROM patterns AS own WHERE (name, parameters, defaults, hash) = (?1, ?2, ?3, ?4)"
                 " AND NOT EXISTS (SELECT 1 FROM patterns WHERE name = ?1 AND defaults != ?3 AND rowid > own.rowid)",
                 "tttt", problem->pattern, problem->parameters, entry->defaults, entry->pattern_hash.text);
    bool current = lc_next(&rows);
    LC_TRY(lc_finish(&rows, err));
    if (current)
        return LACUNA_OK;
    rows = lc_query(db, "INSERT OR REPLACE INTO patterns VALUES (?, ?, ?, ?)", "tttt", problem->pattern,
                    problem->parameters, entry->defaults, entry->pattern_hash.text);
    return lc_finish(&rows, err);
}

lacuna_status lc_store_entry(lacuna_db *db, const lc_entry *entry, lacuna_error *err) {
    const lc_choice *choice = &entry->choice;
    const lacuna_problem *problem = &choice->problem;
    const char *pattern = entry->pattern_hash.text;
    lc_hash id = lc_problem_id(problem, pattern), family = lc_problem_family(problem, pattern);
    LC_TRY(lc_store_name(db, entry, err));
    lc_rows rows = lc_query(db, "INSERT OR REPLACE INTO problems VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                            "tttiiiiiiiiiii", id.text, family.text, pattern, problem->operation, problem->dtype,
                            problem->heads, problem->kv_heads, problem->dim, problem->value_dim, problem->page_size,
                            problem->options, problem->batch, problem->q_len, problem->k_len);
    LC_TRY(lc_finish(&rows, err));
    if (problem->options & LACUNA_PINNED) { /* One choice serves every size. */
        rows = lc_query(
            db,
            "DELETE FROM choices WHERE arch = ? AND gpu = ? AND problem IN (SELECT id FROM problems WHERE family = ?)",
            "itt", choice->arch, choice->gpu, family.text);
        LC_TRY(lc_finish(&rows, err));
    }
    rows = lc_query(db, "INSERT OR REPLACE INTO choices VALUES (?, ?, ?, ?, ?, ?, ?, ?)", "tittttdi", id.text,
                    choice->arch, choice->gpu, choice->variant, choice->program.text, choice->measured_program.text,
                    choice->time_us, choice->simulated);
    return lc_finish(&rows, err);
}

lacuna_status lc_forget_choice(lacuna_db *db, const lc_entry *entry, lacuna_error *err) {
    const lc_choice *choice = &entry->choice;
    lc_hash id = lc_problem_id(&choice->problem, entry->pattern_hash.text);
    lc_rows rows = lc_query(db, "DELETE FROM choices WHERE (problem, arch, gpu, variant) = (?, ?, ?, ?)", "titt",
                            id.text, choice->arch, choice->gpu, choice->variant);
    return lc_finish(&rows, err);
}

lacuna_status lc_store_record(lacuna_db *db, const lc_record *record, bool replace, lacuna_error *err) {
    lc_rows rows = lc_query(db,
                            "INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE"
                            " SET time_us = ?5, relative_error = ?6, failure = ?7 WHERE ?8",
                            "ttttddti", record->problem.text, record->gpu, record->program.text, record->variant,
                            record->time_us, record->relative_error, record->failure, replace);
    return lc_finish(&rows, err);
}

static lacuna_status entry_from_row(const lc_rows *row, lc_entry *entry, lacuna_error *err) {
    enum { NAME = LC_CHOICE_COLUMN_COUNT, PARAMETERS, DEFAULTS, HASH, ID, TRIALS };
    LC_TRY(lc_choice_from_row(row, &entry->choice, err));
    entry->choice.problem.pattern = lc_column_text(row, NAME);
    entry->choice.problem.parameters = lc_column_text(row, PARAMETERS);
    entry->defaults = lc_column_text(row, DEFAULTS);
    entry->pattern_hash = lc_column_hash(row, HASH);
    entry->trial_count = lc_column_int(row, TRIALS);
    if (strcmp(lc_problem_id(&entry->choice.problem, entry->pattern_hash.text).text, lc_column_text(row, ID)) != 0)
        return lc_db_damaged(row->db, "a problem does not match its hash", err);
    return LACUNA_OK;
}

lacuna_status lc_each_entry(lacuna_db *db, lc_entry_visitor *visit, void *context, lacuna_error *err) {
    lc_rows rows =
        lc_query(db,
                 "SELECT " LC_CHOICE_COLUMNS ", name, parameters, defaults, hash, id,"
                 " (SELECT count(*) FROM records WHERE records.problem = id AND records.gpu = choices.gpu)"
                 " FROM patterns JOIN problems ON pattern = hash JOIN choices ON problem = id"
                 " ORDER BY name, parameters, operation, family, k_len, q_len, batch, heads, arch, gpu = '', gpu",
                 "");
    lacuna_status status = LACUNA_OK;
    while (status == LACUNA_OK && lc_next(&rows)) {
        lc_entry entry;
        status = entry_from_row(&rows, &entry, err);
        if (status == LACUNA_OK)
            status = visit(&entry, context, err);
    }
    LC_TRY(lc_finish(&rows, err));
    return status;
}
