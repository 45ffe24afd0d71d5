/* lacuna explain --ranks P: each rank's work and traffic under each sharding. */
#include "cli/ring.h"

#include "cli/print.h"
#include "common/error.h"

static lc_phrase say_count(const cJSON *object, const char *key) {
    return lc_say_count((int64_t)lc_json_number(object, key));
}

static lc_phrase say_bytes(const cJSON *object, const char *key) { return lc_say_bytes(lc_json_number(object, key)); }

static void print_ranks(const cJSON *sharding) {
    const cJSON *ranks = cJSON_GetObjectItem(sharding, "ranks"), *rank;
    lc_text_table table = {0};
    int number = 0;
    printf("\nWith %s shards:\n", sharding->string);
    LC_TABLE_ROW(&table, ">rank", ">pairs", ">sent", ">received", ">calls", ">merged rows");
    cJSON_ArrayForEach(rank, ranks) LC_TABLE_ROW(
        &table, lc_say_count(number++).text, say_count(rank, "pairs").text, say_bytes(rank, "sent_bytes").text,
        say_bytes(rank, "received_bytes").text, say_count(rank, "calls").text, say_count(rank, "merged_rows").text);
    lc_table_print(&table);
}

static void print_words(const lc_job *job, const cJSON *report) {
    const cJSON *shardings = cJSON_GetObjectItem(report, "shardings"), *sharding;
    lc_text_table table = {0};
    lc_print_problem(&job->problem);
    LC_TABLE_ROW(&table, "sharding", ">most work over even", ">most sent by a rank", ">sent in all");
    cJSON_ArrayForEach(sharding, shardings) {
        print_ranks(sharding);
        LC_TABLE_ROW(&table, sharding->string, lc_say("+%.1f%%", 100 * (lc_json_number(sharding, "balance") - 1)).text,
                     say_bytes(sharding, "most_sent_bytes").text, say_bytes(sharding, "sent_bytes").text);
    }
    putchar('\n');
    lc_table_print(&table);
    printf("\nBest: %s\n", lc_json_text(report, "best"));
}

lacuna_status lc_explain_ring(const lc_options *options, const lc_job *job, lacuna_error *err) {
    char *text;
    LC_TRY(lc_refuse_options(options, LC_TAKES(ARCH) | LC_TAKES(VARIANT), "has no effect with --ranks", err));
    LC_TRY(lacuna_ring_explain(job->pattern, &job->problem, NULL, options->ranks, &text, err));
    cJSON *report = cJSON_Parse(text);
    lacuna_free(text);
    if (!report)
        return lc_no_memory(err);
    if (options->json)
        lc_json_print(report);
    else
        print_words(job, report);
    cJSON_Delete(report);
    return LACUNA_OK;
}
