/* Measured choices as text, one JSON object a line: the form in which tuned-db/ keeps them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "runtime/driver.h"
#include "runtime/json.h"
#include "runtime/problem.h"
#include "tuner/entries.h"

#define FIELD(key, member) key, offsetof(lc_entry, member), sizeof(((lc_entry *)0)->member)
#define SIZE(member) FIELD(#member, choice.problem.member), LC_JSON_INTEGER, LC_RANGE(0, INT32_MAX)

static const lc_json_field entry_fields[] = {
    {FIELD("gpu", choice.gpu), LC_JSON_TEXT},
    {FIELD("arch", choice.arch), LC_JSON_INTEGER, LC_RANGE(1, 999)},
    {FIELD("pattern", choice.problem.pattern), LC_JSON_TEXT},
    {FIELD("parameters", choice.problem.parameters), LC_JSON_TEXT},
    {FIELD("operation", choice.problem.operation), LC_JSON_NAME, .names = lc_operation_names},
    {FIELD("dtype", choice.problem.dtype), LC_JSON_NAME, .names = lc_dtype_names},
    {SIZE(heads)},
    {SIZE(kv_heads)},
    {SIZE(dim)},
    {SIZE(value_dim)},
    {SIZE(page_size)},
    {SIZE(options)},
    {SIZE(batch)},
    {SIZE(q_len)},
    {SIZE(k_len)},
    {FIELD("time_us", choice.time_us), LC_JSON_REAL, LC_RANGE(0, INT64_MAX)},
    {FIELD("variant", choice.variant), LC_JSON_TEXT},
    {FIELD("defaults", defaults), LC_JSON_TEXT},
    {FIELD("pattern_hash", pattern_hash), LC_JSON_CHARS},
    {FIELD("program", choice.measured_program), LC_JSON_CHARS},
    {0},
};

typedef struct {
    FILE *out;
    int count;
} exporter;

static lacuna_status export_entry(lacuna_db *db, const lc_entry *entry, void *context, lacuna_error *err) {
    (void)db;
    exporter *self = context;
    if (!*entry->choice.gpu || entry->choice.simulated)
        return LACUNA_OK;
    cJSON *json = lc_json_write(entry_fields, entry);
    char *line = cJSON_PrintUnformatted(json);
    cJSON_Delete(json);
    if (!line)
        return lc_no_memory(err);
    fprintf(self->out, "%s\n", line);
    self->count++;
    free(line);
    return LACUNA_OK;
}

lacuna_status lacuna_db_export(const char *path, const lacuna_selection *selection, char **text, int *count,
                               lacuna_error *err) {
    size_t bytes;
    *text = NULL;
    exporter self = {open_memstream(text, &bytes)};
    if (!self.out)
        return lc_no_memory(err);
    lacuna_status status = lc_each_selected(path, selection, export_entry, &self, err);
    if (fclose(self.out) != 0 && status == LACUNA_OK)
        status = lc_no_memory(err);
    if (status != LACUNA_OK) {
        free(*text);
        *text = NULL;
    }
    if (count)
        *count = self.count;
    return status;
}

static lacuna_status read_entry(const cJSON *json, lc_entry *entry, lacuna_error *err) {
    *entry = (lc_entry){0};
    const char *wrong = lc_json_read(entry_fields, json, entry);
    if (wrong)
        return lc_fail(err, LACUNA_INVALID, "'%s' is missing or wrong", wrong);
    if (!*entry->choice.gpu || entry->choice.time_us == 0 || lc_is_simulator(entry->choice.gpu))
        return lc_fail(err, LACUNA_INVALID, "only a choice that a real GPU measured can be imported");
    return lc_problem_complete(&entry->choice.problem, err);
}

/* With no database, it only checks the line. */
static lacuna_status import_line(lacuna_db *db, const char *line, size_t length, int *count, lacuna_error *err) {
    const char *end = NULL;
    cJSON *json = cJSON_ParseWithLengthOpts(line, length, &end, false);
    lc_entry entry;
    bool whole = json && end + strspn(end, " \t\r") == line + length;
    lacuna_status status =
        whole ? read_entry(json, &entry, err) : lc_fail(err, LACUNA_INVALID, "it is not one JSON object in UTF-8");
    if (status == LACUNA_OK && db)
        status = lc_offer_entry(db, &entry, count, err);
    cJSON_Delete(json);
    return status;
}

static lacuna_status import_lines(lacuna_db *db, const char *text, int *count, lacuna_error *err) {
    for (int number = 1; *text; number++) {
        text += strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0; /* a byte order mark, also where files were joined */
        text += strspn(text, " \t\r");
        size_t length = strcspn(text, "\n");
        lacuna_error why;
        if (length > 0 && *text != '#' && import_line(db, text, length, count, &why) != LACUNA_OK)
            return lc_fail(err, why.status, "line %d: %s", number, why.message);
        text += length + (text[length] == '\n');
    }
    return LACUNA_OK;
}

lacuna_status lacuna_db_import(const char *path, const char *text, int *count, lacuna_error *err) {
    int added = 0;
    lacuna_db *db;
    LC_TRY(import_lines(NULL, text, &added, err));
    LC_TRY(lc_store_open(path, &db, err));
    lacuna_status status = lc_begin(db, err);
    if (status == LACUNA_OK)
        status = lc_end(db, import_lines(db, text, &added, err), err);
    lacuna_db_close(db);
    if (count)
        *count = status == LACUNA_OK ? added : 0;
    return status;
}
