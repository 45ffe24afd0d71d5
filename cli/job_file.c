/* Job files: a JSON list of objects, each of which holds the options of one command line. */
#include <cJSON.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "cli/files.h"
#include "cli/problems.h"
#include "common/error.h"
#include "common/json_text.h"

#define JOB_OPTIONS (LC_TAKES_PROBLEM | LC_TAKES(ARCH) | LC_TAKES(MODEL) | LC_TAKES(TENSOR_PARALLEL))

typedef struct {
    const char *path;
    char **strings; /* an stb_ds array of the text that the options point into */
    char *pattern;
    lc_options options;
} job_reader;

/* Writes a string, number or boolean as on a command line, and a list of them with commas. */
static bool write_value(FILE *out, const cJSON *value, bool in_list) {
    if (cJSON_IsArray(value) && !in_list) {
        for (const cJSON *item = value->child; item; item = item->next)
            if (!write_value(out, item, true) || (item->next && fputc(',', out) == EOF))
                return false;
        return value->child != NULL;
    }
    if (cJSON_IsString(value))
        return fputs(value->valuestring, out) != EOF;
    char number[64];
    return (cJSON_IsNumber(value) || cJSON_IsBool(value)) &&
           cJSON_PrintPreallocated((cJSON *)value, number, sizeof number, false) && fputs(number, out) != EOF;
}

/* The value as text that lives as long as the reader, after the first `prefix_length` characters of `prefix`. */
static lacuna_status value_text(job_reader *reader, const char *prefix, int prefix_length, const char *separator,
                                const cJSON *value, char **text, lacuna_error *err) {
    size_t size;
    FILE *out = open_memstream(text, &size);
    if (!out)
        return lc_no_memory(err);
    fprintf(out, "%.*s%s", prefix_length, prefix, separator);
    const bool written = write_value(out, value, false);
    fclose(out);
    arrput(reader->strings, *text);
    return written ? LACUNA_OK
                   : lc_fail(err, LACUNA_INVALID, "\"%s\" must be a number, a string or a list of them", value->string);
}

/* A relative path counts from the job file's folder. */
static lacuna_status path_text(job_reader *reader, const cJSON *value, char **text, lacuna_error *err) {
    if (!cJSON_IsString(value))
        return lc_fail(err, LACUNA_INVALID, "\"%s\" must be a string", value->string);
    const char *slash = strrchr(reader->path, '/');
    const int folder_length = slash && value->valuestring[0] != '/' ? slash + 1 - reader->path : 0;
    return value_text(reader, reader->path, folder_length, "", value, text, err);
}

static lacuna_status read_pattern(job_reader *reader, const cJSON *value, lacuna_error *err) {
    reader->pattern = value->valuestring;
    reader->options.arguments = &reader->pattern;
    reader->options.argument_count = 1;
    return cJSON_IsString(value) && lc_shipped_script(value->valuestring)
               ? LACUNA_OK
               : path_text(reader, value, &reader->pattern, err);
}

static lacuna_status read_settings(job_reader *reader, const cJSON *settings, lacuna_error *err) {
    if (!cJSON_IsObject(settings))
        return lc_fail(err, LACUNA_INVALID, "\"set\" must be an object, such as {\"window\": 4096}");
    lacuna_status status = LACUNA_OK;
    for (const cJSON *setting = settings->child; !status && setting; setting = setting->next) {
        char *text = NULL;
        status = value_text(reader, setting->string, strlen(setting->string), "=", setting, &text, err);
        if (!status)
            status = lc_set_option(&reader->options, LC_OPTION_SET, text, err);
    }
    return status;
}

static lacuna_status read_option(job_reader *reader, cJSON *value, lacuna_error *err) {
    if (strcmp(value->string, "pattern") == 0)
        return read_pattern(reader, value, err);
    for (char *c = value->string; (c = strchr(c, '_'));)
        *c = '-';
    lc_option_id id = 0;
    while (id < LC_OPTION_COUNT && !(JOB_OPTIONS >> id & 1 && strcmp(value->string, lc_option_name(id)) == 0))
        id++;
    if (id == LC_OPTION_COUNT)
        return lc_fail(err, LACUNA_INVALID, "\"%s\" is no option of a problem", value->string);
    if (id == LC_OPTION_SET)
        return read_settings(reader, value, err);
    if (!lc_option_has_value(id)) {
        if (cJSON_IsTrue(value))
            return lc_set_option(&reader->options, id, NULL, err);
        return cJSON_IsFalse(value) ? lc_refuse_options(&reader->options, UINT64_C(1) << id,
                                                        "is given for every job, so none can turn it off", err)
                                    : lc_fail(err, LACUNA_INVALID, "\"%s\" must be true or false", value->string);
    }
    char *text = NULL;
    const lacuna_status status =
        id == LC_OPTION_MODEL ? path_text(reader, value, &text, err) : value_text(reader, "", 0, "", value, &text, err);
    return status ? status : lc_set_option(&reader->options, id, text, err);
}

static lacuna_status list_job(const lc_options *options, cJSON *job, lc_job_list *list, lacuna_error *err) {
    if (!cJSON_IsObject(job))
        return lc_fail(err, LACUNA_INVALID,
                       "a job is an object, such as {\"pattern\": \"causal\", \"tokens\": \"32k\"}");
    job_reader reader = {.path = options->jobs, .options = *options};
    reader.options.jobs = NULL;
    lacuna_status status = LACUNA_OK;
    for (cJSON *value = job->child; !status && value; value = value->next)
        status = read_option(&reader, value, err);
    if (!status)
        status = lc_list_jobs(&reader.options, list, err);
    for (int i = 0; i < arrlen(reader.strings); i++)
        free(reader.strings[i]);
    arrfree(reader.strings);
    return status;
}

lacuna_status lc_list_file_jobs(const lc_options *options, lc_job_list *list, lacuna_error *err) {
    char *text;
    size_t size;
    LC_TRY(lc_read_whole_file(options->jobs, LC_MAX_TEXT_BYTES, &text, &size, err));
    cJSON *root;
    lacuna_status status = lc_parse_json_text(text, size, &root, err);
    free(text);
    const cJSON *jobs = cJSON_IsObject(root) ? cJSON_GetObjectItemCaseSensitive(root, "jobs") : root;
    if (!status && (!cJSON_IsArray(jobs) || !jobs->child || (jobs != root && cJSON_GetArraySize(root) != 1)))
        status =
            lc_fail(err, LACUNA_INVALID, "a job file is a list of one or more jobs, alone or as {\"jobs\": [...]}");
    int number = 1;
    for (cJSON *job = status ? NULL : jobs->child; !status && job; job = job->next, number++)
        if ((status = list_job(options, job, list, err)))
            lc_fail(err, status, "job %d: %s", number, err->message);
    cJSON_Delete(root);
    return status ? lc_fail(err, status, "%s: %s", options->jobs, err->message) : LACUNA_OK;
}
