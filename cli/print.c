/* Formatting what the commands print. */
#include "cli/print.h"

#include <inttypes.h>
#include <stb_ds.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "cli/options.h"

lc_phrase lc_say(const char *format, ...) {
    lc_phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(phrase.text, sizeof phrase.text, format, arguments) >= (int)sizeof phrase.text)
        memcpy(phrase.text + sizeof phrase.text - sizeof "...", "...", sizeof "...");
    va_end(arguments);
    return phrase;
}

lc_phrase lc_say_count(int64_t count) {
    if (count < 1000)
        return lc_say("%" PRId64, count);
    return lc_say("%s,%03d", lc_say_count(count / 1000).text, (int)(count % 1000));
}

lc_phrase lc_say_counted(int64_t count, const char *noun) {
    const int length = strlen(noun);
    if (count != 1 && length > 1 && strcmp(noun + length - 2, "ry") == 0)
        return lc_say("%s %.*sies", lc_say_count(count).text, length - 1, noun);
    return lc_say("%s %s%s", lc_say_count(count).text, noun, count == 1 ? "" : noun[length - 1] == 's' ? "es" : "s");
}

/* Three digits or so, in the largest of the units, which end with NULL, that leaves at least 1. */
static lc_phrase say_scaled(double figure, double step, const char *const *units) {
    for (; figure >= step && units[1]; units++)
        figure /= step;
    return figure >= 100 ? lc_say("%.0f %s", figure, *units) : lc_say("%.3g %s", figure, *units);
}

lc_phrase lc_say_bytes(double bytes) {
    return say_scaled(bytes, 1024, (const char *[]){"B", "KiB", "MiB", "GiB", "TiB", "PiB", NULL});
}

lc_phrase lc_say_flops(double flops) {
    return say_scaled(flops, 1000,
                      (const char *[]){"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP", "EFLOP", NULL});
}

lc_phrase lc_say_time(double time_us) { return say_scaled(time_us, 1000, (const char *[]){"us", "ms", "s", NULL}); }

lc_phrase lc_say_share(double part, double whole) { return lc_say("%.3g%%", whole > 0 ? 100 * part / whole : 0); }

static bool has_text(const char *text) { return text && *text; }

lc_phrase lc_say_pattern(const lacuna_problem *problem) {
    if (!has_text(problem->pattern))
        return lc_say("(no pattern)");
    return has_text(problem->parameters) ? lc_say("%s %s", problem->pattern, problem->parameters)
                                         : lc_say("%s", problem->pattern);
}

lc_phrase lc_say_sizes(const lacuna_problem *problem) {
    return lc_say("%s x %s x %s", lc_say_count(problem->batch).text, lc_say_count(problem->q_len).text,
                  lc_say_count(problem->k_len).text);
}

static void append_word(const char *word, void *phrase) {
    *(lc_phrase *)phrase = lc_say("%s, %s", ((lc_phrase *)phrase)->text, word);
}

lc_phrase lc_say_kernel(const lacuna_problem *problem) {
    lc_phrase phrase = lc_say("%d/%d heads of %d", problem->heads, problem->kv_heads, problem->dim);
    if (problem->value_dim && problem->value_dim != problem->dim)
        append_word(lc_say("values of %d", problem->value_dim).text, &phrase);
    append_word(lc_dtype_names[problem->dtype], &phrase);
    if (problem->operation != LACUNA_ATTENTION)
        append_word(lc_operation_names[problem->operation], &phrase);
    if (problem->page_size)
        append_word(lc_say("pages of %d", problem->page_size).text, &phrase);
    lc_visit_problem_options(problem->options, append_word, &phrase);
    return phrase;
}

lc_phrase lc_say_layer(const lacuna_layer_details *layer) {
    const lacuna_layer_shape *shape = &layer->shape;
    return shape->state_rows
               ? lc_say("%s; its state is %d x %d a head", layer->description, shape->state_rows, shape->state_columns)
               : lc_say("%s", layer->description);
}

void lc_print_problem(const lacuna_problem *problem) {
    printf("%s: %s of %s and %s; %s\n", lc_say_pattern(problem).text, lc_say_counted(problem->batch, "sequence").text,
           lc_say_counted(problem->q_len, "query").text, lc_say_counted(problem->k_len, "key").text,
           lc_say_kernel(problem).text);
}

void lc_table_add_row(lc_text_table *table, const char *const *cells) {
    for (table->columns = 0; cells[table->columns]; table->columns++)
        arrput(table->cells, strdup(cells[table->columns]));
}

static void free_table(lc_text_table *table) {
    for (int i = 0; i < arrlen(table->cells); i++)
        free(table->cells[i]);
    arrfree(table->cells);
}

static const char *cell_text(const lc_text_table *table, int index) {
    return table->cells[index] + (index < table->columns && table->cells[index][0] == '>');
}

/* Returns 0 for a column with nothing below its heading. */
static int column_width(const lc_text_table *table, int column) {
    size_t width = 0;
    for (int i = column + table->columns; i < arrlen(table->cells); i += table->columns)
        if (strlen(table->cells[i]) > width)
            width = strlen(table->cells[i]);
    const size_t heading = strlen(cell_text(table, column));
    return width && heading > width ? heading : width;
}

void lc_table_print(lc_text_table *table) {
    int *widths = NULL;
    for (int column = 0; column < table->columns; column++)
        arrput(widths, column_width(table, column));
    for (int first = 0; widths && first < arrlen(table->cells); first += table->columns) {
        int owed = 0; /* spaces that are printed only if text follows them */
        for (int column = 0; column < table->columns; column++) {
            if (!widths[column])
                continue;
            const char *text = cell_text(table, first + column);
            const int slack = widths[column] - strlen(text), before = table->cells[column][0] == '>' ? slack : 0;
            if (*text)
                printf("%*s%s", owed + before, "", text);
            owed = (*text ? -before : owed) + slack + 2;
        }
        putchar('\n');
    }
    arrfree(widths);
    free_table(table);
}

void lc_json_add_count(cJSON *object, const char *key, int64_t count) {
    cJSON_AddRawToObject(object, key, lc_say("%" PRId64, count).text);
}

void lc_json_add_measured(cJSON *object, const char *key, double figure) {
    cJSON_AddItemToObject(object, key, figure > 0 ? cJSON_CreateNumber(figure) : cJSON_CreateNull());
}

static void append_string(const char *text, void *array) { cJSON_AddItemToArray(array, cJSON_CreateString(text)); }

void lc_json_add_problem(cJSON *object, const lacuna_problem *problem) {
    cJSON_AddStringToObject(object, "pattern", problem->pattern ? problem->pattern : "");
    cJSON_AddStringToObject(object, "parameters", problem->parameters ? problem->parameters : "");
    cJSON_AddStringToObject(object, "operation", lc_operation_names[problem->operation]);
    cJSON_AddNumberToObject(object, "batch", problem->batch);
    cJSON_AddNumberToObject(object, "queries", problem->q_len);
    cJSON_AddNumberToObject(object, "tokens", problem->k_len);
    cJSON_AddNumberToObject(object, "heads", problem->heads);
    cJSON_AddNumberToObject(object, "kv_heads", problem->kv_heads);
    cJSON_AddNumberToObject(object, "dim", problem->dim);
    cJSON_AddNumberToObject(object, "value_dim", problem->value_dim ? problem->value_dim : problem->dim);
    cJSON_AddStringToObject(object, "dtype", lc_dtype_names[problem->dtype]);
    cJSON_AddNumberToObject(object, "page_size", problem->page_size);
    lc_visit_problem_options(problem->options, append_string, cJSON_AddArrayToObject(object, "options"));
}

cJSON *lc_json_append_object(cJSON *array) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

const char *lc_json_text(const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(object, key));
    return text ? text : "";
}

double lc_json_number(const cJSON *object, const char *key) {
    const cJSON *member = cJSON_GetObjectItem(object, key);
    return cJSON_IsNumber(member) ? member->valuedouble : 0;
}

void lc_json_print(const cJSON *json) {
    char *text = cJSON_Print(json);
    if (text)
        puts(text);
    free(text);
}

void lc_print_either(bool as_json, cJSON *json, lc_text_table *table) {
    if (as_json) {
        lc_json_print(json);
        free_table(table);
    } else {
        lc_table_print(table);
    }
    cJSON_Delete(json);
}
