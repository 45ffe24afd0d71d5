/* lacuna explain: how a pattern will run, in words. */
#include "cli/command.h"
#include "cli/print.h"
#include "cli/problems.h"
#include "cli/ring.h"
#include "common/error.h"

static void print_pass(const cJSON *pass, int number) {
    printf("\nPass %d: %s\n", number, lc_json_text(pass, "queries"));
    const cJSON *parts = cJSON_GetObjectItem(pass, "parts"), *part;
    int part_number = 1;
    cJSON_ArrayForEach(part, parts) printf("  Part %d: %s\n", part_number++, part->valuestring);
    printf("  Kernel: %s, tiles of %s x %s x %s%s\n", lc_json_text(pass, "template"),
           lc_say_counted(lc_json_number(pass, "tile_queries"), "query").text,
           lc_say_counted(lc_json_number(pass, "tile_heads"), "head").text,
           lc_say_counted(lc_json_number(pass, "tile_keys"), "key").text,
           cJSON_IsTrue(cJSON_GetObjectItem(pass, "split_keys")) ? ", keys split across blocks" : "");
    const double tiles = lc_json_number(pass, "tiles");
    printf("  Work: %s, %s of them masked; %.0f threads and %s of shared memory a block\n",
           lc_say_counted(tiles, "tile").text, lc_say_share(lc_json_number(pass, "masked_tiles"), tiles).text,
           lc_json_number(pass, "threads"), lc_say_bytes(lc_json_number(pass, "shared_bytes")).text);
}

static void print_totals(const cJSON *report) {
    const double useful = lc_json_number(report, "useful_pairs"), computed = lc_json_number(report, "computed_pairs");
    if (useful > 0)
        printf("Useful pairs    %s, over all heads and sequences%s\n", lc_say_count(useful).text,
               cJSON_IsTrue(cJSON_GetObjectItem(report, "sampled")) ? ", from a sample of the queries" : "");
    if (useful > 0 && computed > 0)
        printf("Computed pairs  %s, %.2f times as many\n", lc_say_count(computed).text, computed / useful);
    printf("Shared memory   %s\n", lc_say_bytes(lc_json_number(report, "shared_bytes")).text);
    printf("Workspace       %s\n", lc_say_bytes(lc_json_number(report, "workspace_bytes")).text);
    printf("Floor in time   %s on a typical %s GPU, bound by %s (%s, %s)\n",
           lc_say_time(lc_json_number(report, "floor_us")).text, lc_json_text(report, "arch"),
           lc_json_text(report, "bound_by"), lc_say_flops(lc_json_number(report, "flops")).text,
           lc_say_bytes(lc_json_number(report, "bytes")).text);
    const cJSON *lowerings = cJSON_GetObjectItem(report, "lowerings"), *lowering;
    cJSON_ArrayForEach(lowering, lowerings)
        printf("%-15s %s by the cost model, for the lowering '%s'\n", lowering == lowerings->child ? "Estimate" : "",
               lc_say_time(lc_json_number(lowering, "estimate_us")).text, lc_json_text(lowering, "name"));
    printf("Variant         %s\n", lc_json_text(report, "variant"));
}

static void print_words(const lc_job *job, const cJSON *report) {
    lc_print_problem(&job->problem);
    lacuna_layer_details layer;
    if (lacuna_layer_info(job->pattern, &job->problem, &layer, NULL) == LACUNA_OK)
        printf("\nA linear layer: %s.\nKernels: %s\n", lc_say_layer(&layer).text, lc_json_text(report, "kernels"));
    if (*lc_json_text(report, "fallback"))
        printf("\nFallback: %s\n", lc_json_text(report, "fallback"));
    const cJSON *passes = cJSON_GetObjectItem(report, "passes"), *pass;
    int number = 1;
    cJSON_ArrayForEach(pass, passes) print_pass(pass, number++);
    putchar('\n');
    print_totals(report);
}

static lacuna_status explain(const lc_options *options, const lc_job *job, lacuna_error *err) {
    char *text;
    LC_TRY(lacuna_explain(job->pattern, &job->problem, lc_job_arch(job), options->variant, &text, err));
    cJSON *report = cJSON_Parse(text);
    lacuna_status status = LACUNA_OK;
    if (!report)
        status = lc_no_memory(err);
    else if (options->json)
        puts(text);
    else
        print_words(job, report);
    cJSON_Delete(report);
    lacuna_free(text);
    return status;
}

static lacuna_status run(const lc_options *options, lacuna_error *err) {
    return lc_with_one_job(options, options->ranks ? lc_explain_ring : explain, err);
}

const lc_command lc_explain_command = {
    .name = "explain",
    .summary = "Describe a pattern's passes, tiles, memory and floor in time.",
    .details =
        "A pass is one launch, over one order of the queries. Its parts each walk the keys in an order that makes "
        "them dense. Computed pairs are the area of the tiles that run. Nothing is compiled or timed.\n\n"
        "Examples:\n"
        "  lacuna explain strided --tokens 32k\n"
        "  lacuna explain streaming --tokens 1m --ranks 8\n"
        "  lacuna explain my_mask.lua --queries 1 --batch 64 --arch sm_89 --json",
    .usage = "PATTERN",
    .most_arguments = 1,
    .options = LC_TAKES_PROBLEM | LC_TAKES(ARCH) | LC_TAKES(VARIANT) | LC_TAKES(RANKS) | LC_TAKES(JSON),
    .run = run,
};
