/* lacuna db: listing, shipping, joining and checking databases. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/files.h"
#include "cli/print.h"
#include "common/error.h"

enum { ANY_NUMBER = INT_MAX };

typedef lacuna_status db_action(const lc_options *options, const char *path, lacuna_error *err);

static lacuna_status with_db(const lc_options *options, db_action *action, lacuna_error *err) {
    char *usual = NULL;
    lacuna_status status = options->db ? LACUNA_OK : lacuna_default_db_path(&usual, err);
    if (!status)
        status = action(options, options->db ? options->db : usual, err);
    lacuna_free(usual);
    return status;
}

static lacuna_selection selection_of(const lc_options *options) {
    return (lacuna_selection){options->gpus.count ? options->gpus.values : NULL,
                              options->patterns.count ? options->patterns.values : NULL};
}

static void report_count(const lc_options *options, const char *verb, int count, const char *path) {
    if (options->json)
        printf("{\"entries\": %d}\n", count);
    else
        printf("%s %s into %s\n", verb, lc_say_counted(count, "entry").text, path);
}

/* ---- list ---- */

typedef struct {
    cJSON *entries;
    lc_text_table table;
} listing;

static const char *state_of(const lacuna_entry *entry) {
    return !entry->compiled     ? "not compiled"
           : entry->simulated   ? "simulated"
           : entry->stale       ? "stale"
           : entry->time_us > 0 ? "tuned"
                                : "not timed";
}

static void list_entry(const lacuna_entry *entry, void *context) {
    listing *list = context;
    const lc_phrase arch = lc_say("sm_%d", entry->arch);
    if (!list->table.columns)
        LC_TABLE_ROW(&list->table, LC_PROBLEM_HEADINGS, "arch", "GPU", ">time", "state", "variant");
    LC_TABLE_ROW(&list->table, LC_PROBLEM_CELLS(&entry->problem), arch.text, entry->gpu,
                 entry->time_us > 0 ? lc_say_time(entry->time_us).text : "", state_of(entry), entry->variant);
    cJSON *object = lc_json_append_object(list->entries);
    lc_json_add_problem(object, &entry->problem);
    cJSON_AddStringToObject(object, "pattern_hash", entry->pattern_hash);
    cJSON_AddStringToObject(object, "arch", arch.text);
    cJSON_AddStringToObject(object, "gpu", entry->gpu);
    lc_json_add_measured(object, "time_us", entry->time_us);
    cJSON_AddStringToObject(object, "state", state_of(entry));
    cJSON_AddStringToObject(object, "variant", entry->variant);
    cJSON_AddNumberToObject(object, "trials", entry->trial_count);
}

static lacuna_status list(const lc_options *options, const char *path, lacuna_error *err) {
    cJSON *report = cJSON_CreateObject();
    listing found = {cJSON_AddArrayToObject(report, "entries")};
    const bool never_used = !options->db && access(path, F_OK) != 0;
    const lacuna_status status = never_used ? LACUNA_OK : lacuna_db_list(path, list_entry, &found, err);
    if (!status && !options->json && !found.table.columns)
        printf("%s has no entries. `lacuna tune` and `lacuna build` add them.\n", path);
    lc_print_either(options->json && !status, report, &found.table);
    return status;
}

/* ---- pack, merge, export and import ---- */

static lacuna_status pack(const lc_options *options, const char *path, lacuna_error *err) {
    if (!options->output)
        return lc_fail(err, LACUNA_INVALID, "name the file to write with --output");
    const lacuna_selection selection = selection_of(options);
    int count;
    lacuna_status status = lc_refuse_same_file(path, options->output, err);
    if (!status && !(status = lacuna_db_pack(path, options->output, &selection, &count, err)))
        report_count(options, "Packed", count, options->output);
    return status;
}

static lacuna_status import_file(const char *path, const char *file, int *count, lacuna_error *err) {
    char *text;
    size_t size;
    LC_TRY(lc_read_whole_file(file, LC_MAX_TEXT_BYTES, &text, &size, err));
    lacuna_status status;
    if (strlen(text) != size)
        status = lc_fail(err, LACUNA_INVALID, "%s is not UTF-8 text; to add a database, use `lacuna db merge`", file);
    else if ((status = lacuna_db_import(path, text, count, err)))
        lc_fail(err, status, "%s: %s", file, err->message);
    free(text);
    return status;
}

static lacuna_status add_files(const lc_options *options, const char *path, const char *verb,
                               lacuna_status (*add)(const char *, const char *, int *, lacuna_error *),
                               lacuna_error *err) {
    int total = 0;
    for (int i = 0; i < options->argument_count; i++) {
        int count = 0;
        const lacuna_status status = add(path, options->arguments[i], &count, err);
        if (status)
            return i ? lc_fail(err, status, "%s. The files before it were added", err->message) : status;
        total += count;
    }
    report_count(options, verb, total, path);
    return LACUNA_OK;
}

static lacuna_status merge(const lc_options *options, const char *path, lacuna_error *err) {
    return add_files(options, path, "Merged", lacuna_db_merge, err);
}

static lacuna_status import(const lc_options *options, const char *path, lacuna_error *err) {
    return add_files(options, path, "Imported", import_file, err);
}

static lacuna_status export_text(const lc_options *options, const char *path, lacuna_error *err) {
    const lacuna_selection selection = selection_of(options);
    char *text;
    int count;
    lacuna_status status = lc_refuse_same_file(path, options->output, err);
    if (status || (status = lacuna_db_export(path, &selection, &text, &count, err)))
        return status;
    status = lc_write_text(options->output, text, err);
    lacuna_free(text);
    if (!status && !count)
        fputs("No choice was exported: only those that a real GPU measured are.\n", stderr);
    return status;
}

/* ---- verify ---- */

static lacuna_status verify(const lc_options *options, const char *path, lacuna_error *err) {
    int devices;
    const bool reruns =
        !options->no_run && (options->given & LC_TAKES(DEVICE) || lacuna_device_count(&devices, NULL) == LACUNA_OK);
    lacuna_verification found;
    const lacuna_status status =
        lacuna_db_verify(path, reruns ? options->device : -1, options->scripts.values, &found, err);
    if (status)
        return status;
    if (options->json) {
        printf("{\"entries\": %d, \"cubins\": %d, \"rerun\": %d}\n", found.entries, found.cubins, found.rerun);
        return LACUNA_OK;
    }
    printf("%s is sound: %s, %s.\n", path, lc_say_counted(found.entries, "entry").text,
           lc_say_counted(found.cubins, "cubin").text);
    if (!reruns)
        printf("No kernel was run%s.\n", options->no_run ? "" : ", as there is no GPU");
    else
        printf("%s ran and matched the reference.\n", lc_say_counted(found.rerun, "entry").text);
    if (reruns && found.not_rerun)
        printf("%d did not run: for another GPU, not compiled, or in need of --script.\n", found.not_rerun);
    return LACUNA_OK;
}

static lacuna_status run_list(const lc_options *options, lacuna_error *err) { return with_db(options, list, err); }
static lacuna_status run_pack(const lc_options *options, lacuna_error *err) { return with_db(options, pack, err); }
static lacuna_status run_merge(const lc_options *options, lacuna_error *err) { return with_db(options, merge, err); }
static lacuna_status run_verify(const lc_options *options, lacuna_error *err) { return with_db(options, verify, err); }
static lacuna_status run_export(const lc_options *options, lacuna_error *err) {
    return with_db(options, export_text, err);
}
static lacuna_status run_import(const lc_options *options, lacuna_error *err) { return with_db(options, import, err); }

#define TAKES_SELECTION (LC_TAKES(OUTPUT) | LC_TAKES(GPU) | LC_TAKES(PATTERN))
#define TAKES_DB (LC_TAKES(DB) | LC_TAKES(JSON))

static const lc_command list_command = {
    .name = "list",
    .summary = "List the variant that is stored for each problem and GPU.",
    .details = "Examples:\n"
               "  lacuna db list\n"
               "  lacuna db list --db ship.db --json",
    .options = TAKES_DB,
    .run = run_list,
};

static const lc_command pack_command = {
    .name = "pack",
    .summary = "Write a small file of winners and their kernels, to ship.",
    .details = "The file works from a read-only folder.\n\n"
               "Examples:\n"
               "  lacuna db pack --db tuned.db --output ship.db\n"
               "  lacuna db pack --output ship.db --gpu H100 --pattern sliding_window",
    .options = TAKES_SELECTION | TAKES_DB,
    .run = run_pack,
};

static const lc_command merge_command = {
    .name = "merge",
    .summary = "Add the results of other databases.",
    .details = "Where two have an entry for one problem and GPU, the better measured one stays.\n\n"
               "Examples:\n"
               "  lacuna db merge --db fleet.db a100.db h100.db",
    .usage = "OTHER.db...",
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .options = TAKES_DB,
    .run = run_merge,
};

static const lc_command verify_command = {
    .name = "verify",
    .summary = "Check a database, and rerun its kernels against the reference.",
    .details = "Structure and hashes are always checked. Kernels are run if there is a GPU.\n\n"
               "Examples:\n"
               "  lacuna db verify --db ship.db\n"
               "  lacuna db verify --db ship.db --script my_mask.lua",
    .options = LC_TAKES_RANGE(SCRIPT, DEVICE) | TAKES_DB,
    .run = run_verify,
};

static const lc_command export_command = {
    .name = "export",
    .summary = "Print the measured choices as text, as in tuned-db/.",
    .details = "Examples:\n"
               "  lacuna db export --gpu H200 --output tuned-db/h200.jsonl",
    .options = TAKES_SELECTION | LC_TAKES(DB),
    .run = run_export,
};

static const lc_command import_command = {
    .name = "import",
    .summary = "Add choices from the text that export prints.",
    .details = "Their kernels are compiled by `lacuna build`, or on first use.\n\n"
               "Examples:\n"
               "  lacuna db import --db fleet.db tuned-db/h200.jsonl",
    .usage = "FILE...",
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .options = TAKES_DB,
    .run = run_import,
};

const lc_command lc_db_command = {
    .name = "db",
    .summary = "List, pack, merge, verify, export or import databases.",
    .details = "Examples:\n"
               "  lacuna db list\n"
               "  lacuna db pack --output ship.db\n"
               "  lacuna db verify --db ship.db",
    .commands = (const lc_command *const[]){&list_command, &pack_command, &merge_command, &verify_command,
                                            &export_command, &import_command, NULL},
};
