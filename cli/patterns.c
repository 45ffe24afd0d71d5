/* lacuna patterns: the shipped patterns, or the script of one. */
#include <string.h>

#include "cli/command.h"
#include "cli/print.h"
#include "cli/problems.h"
#include "common/error.h"

/* A script's first line is a comment that says what it is. */
static lc_phrase summary_of(const char *script) {
    script += strspn(script, "- ");
    return lc_say("%.*s", (int)strcspn(script, "\r\n"), script);
}

static lacuna_status describe(const char *name, const char *script, cJSON *list, lacuna_error *err) {
    lacuna_pattern *pattern;
    const lacuna_status status = lacuna_pattern_load_text(name, script, strlen(script), NULL, &pattern, err);
    if (status)
        return status;
    lacuna_pattern_details details;
    lacuna_pattern_info(pattern, &details);
    cJSON *entry = lc_json_append_object(list);
    cJSON_AddStringToObject(entry, "name", name);
    cJSON_AddStringToObject(entry, "summary", summary_of(script).text);
    cJSON_AddStringToObject(entry, "parameters", details.defaults);
    cJSON_AddBoolToObject(entry, "linear", details.is_layer);
    cJSON *inputs = cJSON_AddArrayToObject(entry, "inputs");
    for (int i = 0; i < details.input_count; i++)
        cJSON_AddItemToArray(inputs, cJSON_CreateString(details.inputs[i].name));
    lacuna_pattern_free(pattern);
    return LACUNA_OK;
}

static void print_entry(const cJSON *entry) {
    const char *parameters = lc_json_text(entry, "parameters");
    printf("%s%s%s", lc_json_text(entry, "name"), *parameters ? " " : "", parameters);
    const cJSON *inputs = cJSON_GetObjectItem(entry, "inputs"), *input;
    cJSON_ArrayForEach(input, inputs) printf(" [%s]", input->valuestring);
    printf("%s\n    %s\n", cJSON_IsTrue(cJSON_GetObjectItem(entry, "linear")) ? " (linear layer)" : "",
           lc_json_text(entry, "summary"));
}

static lacuna_status run(const lc_options *options, lacuna_error *err) {
    if (options->argument_count && !options->json) {
        const char *script = lc_shipped_script(options->arguments[0]);
        if (script) {
            fputs(script, stdout);
            return LACUNA_OK;
        }
    }
    cJSON *report = cJSON_CreateObject(), *list = cJSON_AddArrayToObject(report, "patterns"), *entry;
    lacuna_status status = LACUNA_OK;
    char name[LACUNA_NAME_BYTES];
    const char *script;
    for (int i = 0; !status && lacuna_shipped_pattern(i, name, &script); i++)
        if (!options->argument_count || strcmp(name, options->arguments[0]) == 0)
            status = describe(name, script, list, err);
    if (!status && options->argument_count && !cJSON_GetArraySize(list))
        status = lc_fail(err, LACUNA_NOT_FOUND, "no shipped pattern is named '%s'", options->arguments[0]);
    if (!status && options->json)
        lc_json_print(report);
    else if (!status)
        cJSON_ArrayForEach(entry, list) print_entry(entry);
    cJSON_Delete(report);
    return status;
}

const lc_command lc_patterns_command = {
    .name = "patterns",
    .summary = "List the shipped patterns, or print the script of one.",
    .details = "The list gives each pattern's parameters with their defaults, and its per-call inputs in brackets.\n\n"
               "Examples:\n"
               "  lacuna patterns\n"
               "  lacuna patterns longformer > my_mask.lua",
    .usage = "[NAME]",
    .most_arguments = 1,
    .options = LC_TAKES(JSON),
    .run = run,
};
