/* Figures for people, tables of them, and JSON. */
#ifndef LC_PRINT_H
#define LC_PRINT_H

#include "include/lacuna_compiler.h"
#include <cJSON.h>

/* Returned by value, so that several can stand in one printf. */
typedef struct {
    char text[256];
} lc_phrase;

lc_phrase lc_say(const char *format, ...) __attribute__((format(printf, 1, 2)));
lc_phrase lc_say_count(int64_t count);                     /* 25,167,872 */
lc_phrase lc_say_counted(int64_t count, const char *noun); /* 1 layer, 32 layers, 2 entries */
lc_phrase lc_say_bytes(double bytes);                      /* 512 MiB */
lc_phrase lc_say_flops(double flops);                      /* 12.9 TFLOP */
lc_phrase lc_say_time(double time_us);                     /* 1.25 ms */
lc_phrase lc_say_share(double part, double whole);         /* 37.5% */
lc_phrase lc_say_pattern(const lacuna_problem *problem);   /* sliding_window window=4096 */
lc_phrase lc_say_sizes(const lacuna_problem *problem);     /* 8 x 1 x 4,096: sequences, queries and keys */
lc_phrase lc_say_kernel(const lacuna_problem *problem);    /* 32/8 heads of 128, bf16, pages of 16 */
lc_phrase lc_say_layer(const lacuna_layer_details *layer); /* a recurrence with no decay; its state is 64 x 64 a head */

/* Prints the three phrases of a problem on one line. */
void lc_print_problem(const lacuna_problem *problem);

/* Start from a zeroed struct. The first row holds the headings; one that starts with '>' aligns its column right. */
typedef struct {
    int columns;
    char **cells; /* an stb_ds array */
} lc_text_table;

#define LC_TABLE_ROW(table, ...) lc_table_add_row(table, (const char *[]){__VA_ARGS__, NULL})
void lc_table_add_row(lc_text_table *table, const char *const *cells);
/* Leaves out the columns that are empty below their heading, and frees the table. */
void lc_table_print(lc_text_table *table);

#define LC_PROBLEM_HEADINGS "pattern", ">batch x queries x keys", "kernel"
#define LC_PROBLEM_CELLS(problem) lc_say_pattern(problem).text, lc_say_sizes(problem).text, lc_say_kernel(problem).text

/* Keeps every digit, where a double would not. */
void lc_json_add_count(cJSON *object, const char *key, int64_t count);
/* Adds null for a figure of 0, which was not measured. */
void lc_json_add_measured(cJSON *object, const char *key, double figure);
/* Adds the problem's fields, under the names of their options. */
void lc_json_add_problem(cJSON *object, const lacuna_problem *problem);
cJSON *lc_json_append_object(cJSON *array);
/* A member's value; "" or 0 if it has none of that type. */
const char *lc_json_text(const cJSON *object, const char *key);
double lc_json_number(const cJSON *object, const char *key);
void lc_json_print(const cJSON *json);

/* Prints the JSON or the table, and frees both. */
void lc_print_either(bool as_json, cJSON *json, lc_text_table *table);

#endif
