/* Fuzz targets for databases and what they hold: manifests, choices as text, and damaged files. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/files.h"
#include "runtime/db.h"
#include "runtime/manifest.h"
#include "tests/fuzz/targets.h"

#define DAMAGED "damaged.db"

static const lacuna_problem stored = {.pattern = "sliding_window",
                                      .parameters = "window=64",
                                      .heads = 1,
                                      .kv_heads = 1,
                                      .dim = 32,
                                      .batch = 1,
                                      .q_len = 1,
                                      .k_len = 256};

/* The text lacks its opening brace and its layout, which changes with the call struct. */
bool lc_fuzz_manifest(const char *data, size_t bytes) {
    (void)bytes;
    lc_manifest manifest = {0};
    char *blank = lc_manifest_json(&manifest), *text;
    blank[strlen(blank) - 1] = ',';
    lc_fuzz_require(asprintf(&text, "{%s%s", strstr(blank, "\"layout\""), data) > 0, "there is memory");
    bool accepted = lc_manifest_parse(text, &manifest, NULL) == LACUNA_OK;
    free(blank);
    free(text);
    if (!accepted)
        return false;
    int64_t sizes[LC_SIZE_COUNT];
    for (int i = 0; i < LC_SIZE_COUNT; i++)
        sizes[i] = LACUNA_MAX_LENGTH;
    lc_workspace_layout layout = lc_lay_out_workspace(&manifest, sizes);
    for (int i = 0; i < manifest.region_count; i++)
        lc_fuzz_require(layout.offsets[i] <= layout.bytes, "a region lies in the workspace");
    lc_check_preconditions(&manifest, sizes, &(lacuna_error){0});
    text = lc_manifest_json(&manifest);
    lc_fuzz_require(lc_manifest_parse(text, &manifest, NULL) == LACUNA_OK, "a manifest survives JSON");
    free(text);
    return true;
}

bool lc_fuzz_choices(const char *data, size_t bytes) {
    (void)bytes;
    unlink("imported.db");
    if (lacuna_db_import("imported.db", data, NULL, &(lacuna_error){0}) != LACUNA_OK)
        return false;
    char *text;
    lacuna_error err = {0};
    lc_fuzz_require(lacuna_db_export("imported.db", NULL, &text, NULL, &err) == LACUNA_OK &&
                        lacuna_db_import("imported.db", text, NULL, &err) == LACUNA_OK,
                    err.message);
    free(text);
    return true;
}

static void build_sound_database(const char *path) {
    lacuna_pattern *pattern = NULL;
    lacuna_compiler *compiler = NULL;
    lacuna_error err = {0};
    lc_fuzz_require(lacuna_pattern_load(stored.pattern, stored.parameters, &pattern, &err) == LACUNA_OK &&
                        lacuna_compiler_open(&(lacuna_compiler_options){path}, &compiler, &err) == LACUNA_OK &&
                        lacuna_build(compiler, pattern, &stored, 90, NULL, NULL, &err) == LACUNA_OK,
                    err.message);
    lacuna_compiler_close(compiler);
    lacuna_pattern_free(pattern);
}

static void copy_sound_database(void) {
    if (access("sound.db", F_OK) != 0)
        build_sound_database("sound.db");
    char *content;
    size_t bytes;
    lacuna_error err = {0};
    lc_fuzz_require(lc_read_whole_file("sound.db", LC_MAX_TEXT_BYTES, &content, &bytes, &err) == LACUNA_OK,
                    err.message);
    lc_fuzz_write(DAMAGED, content, bytes);
    free(content);
}

/* Sets a column in every row. A name that is not "table.column" picks some column by its first byte. */
static void set_column(const char *name, const char *value) {
    lacuna_db *db;
    if (lacuna_db_open(DAMAGED, &db, NULL) != LACUNA_OK)
        return;
    lc_rows rows = lc_query(db,
                            "SELECT format('UPDATE %s SET %s = CAST(? AS %s)', t.name, c.name, c.type)"
                            " FROM sqlite_schema t, pragma_table_info(t.name) c"
                            " ORDER BY t.name || '.' || c.name = ? DESC, (t.rowid * 16 + c.cid) * ? % 101 LIMIT 1",
                            "ti", name, (unsigned char)*name);
    lc_next(&rows);
    char *update = strdup(lc_column_text(&rows, 0));
    lc_finish(&rows, NULL);
    rows = lc_query(db, update, "t", value);
    lc_finish(&rows, NULL);
    free(update);
    lacuna_db_close(db);
}

static void overwrite(unsigned long offset, const char *value) {
    int file = open(DAMAGED, O_WRONLY);
    lc_fuzz_require(pwrite(file, value, strlen(value), offset % lseek(file, 0, SEEK_END)) >= 0, "a file takes bytes");
    close(file);
}

static void print_entry(const lacuna_entry *entry, void *out) {
    fprintf(out, "%s %s %s %s %s %d", entry->problem.pattern, entry->problem.parameters, entry->pattern_hash,
            entry->gpu, entry->variant, entry->problem.heads / entry->problem.kv_heads);
}

static bool read_damaged(void) {
    lacuna_error err;
    lacuna_db *db;
    lacuna_plan *plan = NULL;
    if (lacuna_db_open(DAMAGED, &db, &err) == LACUNA_OK)
        lacuna_prepare(db, &stored, 0, &plan, &err);
    bool prepared = plan != NULL;
    lacuna_plan_close(plan);
    lacuna_db_close(db);

    FILE *out = fopen("/dev/null", "w");
    lacuna_db_list(DAMAGED, print_entry, out, &err);
    fclose(out);
    char *text;
    lacuna_db_export(DAMAGED, NULL, &text, NULL, &err);
    free(text);
    lacuna_db_pack(DAMAGED, "packed.db", NULL, NULL, &err);
    return lacuna_db_verify(DAMAGED, -1, NULL, NULL, &err) == LACUNA_OK && prepared;
}

/* Random bytes would only try SQLite. So each line damages a sound file: "table.column=value" or "offset=bytes". */
bool lc_fuzz_database(const char *data, size_t bytes) {
    (void)bytes;
    copy_sound_database();
    char *lines = strdup(data), *rest = lines;
    for (char *value; (value = strsep(&rest, "\n"));) {
        char *name = strsep(&value, "="), *end;
        unsigned long offset = strtoul(name, &end, 10);
        if (value && end > name)
            overwrite(offset, value);
        else if (value)
            set_column(name, value);
    }
    free(lines);
    return read_damaged();
}
