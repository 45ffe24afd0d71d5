/* lacuna compare: what masks and linear layers cost, side by side, as the context grows. */
#include <math.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "cli/comparison.h"
#include "common/error.h"

enum { MOST_CONTENDERS = 16, SHORTEST_DEFAULT = 1 << 10, LONGEST_DEFAULT = 128 << 10 };

const lc_figure_facts lc_figures[LC_FIGURES] = {
    [LC_PREFILL_FLOPS] = {"prefill_flops", "prefill work", "does less work in prefill", lc_say_flops},
    [LC_DECODE_FLOPS] = {"decode_flops", "work of a step", "does less work in a step", lc_say_flops},
    [LC_CACHE_BYTES] = {"cache_bytes", "cache", "keeps a smaller cache", lc_say_bytes},
    [LC_PREFILL_US] = {"prefill_us", "prefill time", "prefills faster", lc_say_time},
    [LC_DECODE_US] = {"decode_us", "time of a step", "decodes faster", lc_say_time},
};

double lc_crossover(const lc_comparison *comparison, lc_figure figure, const lc_contender *a, const lc_contender *b) {
    const double *ours = a->figures[figure], *theirs = b->figures[figure];
    int ahead = -1;
    for (int i = comparison->tokens.count - 1; i >= 0; i--) {
        if (ours[i] == 0 || theirs[i] == 0)
            continue;
        if (ours[i] < theirs[i]) {
            ahead = i;
            continue;
        }
        if (ahead < 0)
            return 0;
        const double lag = log(ours[i] / theirs[i]), lead = log(theirs[ahead] / ours[ahead]);
        const double from = comparison->tokens.values[i], to = comparison->tokens.values[ahead];
        return round(from * pow(to / from, lag / (lag + lead)));
    }
    return 0;
}

static lacuna_problem problem_at(const lc_contender *contender, int tokens, bool decoding) {
    lacuna_problem problem = contender->job.problem;
    problem.q_len = decoding ? 1 : tokens;
    problem.k_len = tokens;
    return problem;
}

/* 0 for a layer that has no state, and so cannot decode. */
static lacuna_status find_cache_bytes(const lc_job *job, int tokens, double *bytes, lacuna_error *err) {
    const lacuna_problem *p = &job->problem;
    if (p->operation == LACUNA_LINEAR) {
        lacuna_layer_details layer;
        LC_TRY(lacuna_layer_info(job->pattern, p, &layer, err));
        *bytes = 4.0 * layer.shape.state_rows * layer.shape.state_columns * p->heads * p->batch;
        return LACUNA_OK;
    }
    const lacuna_retention retention = lacuna_pattern_retention(job->pattern);
    const lacuna_range dead = lacuna_dead_keys(&retention, tokens - 1);
    *bytes = 2.0 * (tokens - (dead.end - dead.first)) * (p->dim + (p->value_dim ? p->value_dim : p->dim)) *
             p->kv_heads * p->batch;
    return LACUNA_OK;
}

static lacuna_status count_work(const lc_numbers *tokens, lc_contender *contender, lacuna_error *err) {
    for (int i = 0; i < tokens->count; i++) {
        LC_TRY(find_cache_bytes(&contender->job, tokens->values[i], &contender->figures[LC_CACHE_BYTES][i], err));
        for (int decoding = 0; decoding <= (contender->figures[LC_CACHE_BYTES][i] > 0); decoding++) {
            const lacuna_problem problem = problem_at(contender, tokens->values[i], decoding);
            double bytes;
            LC_TRY(lacuna_least_work(contender->job.pattern, &problem,
                                     &contender->figures[LC_PREFILL_FLOPS + decoding][i], &bytes, err));
        }
    }
    return LACUNA_OK;
}

/* A length that does not fit in memory, or that the pattern cannot take, is left without a time. */
static lacuna_status measure_all(const lc_options *options, lacuna_compiler *compiler, lc_comparison *comparison,
                                 lacuna_error *err) {
    for (int i = 0; i < comparison->tokens.count; i++) {
        for (int turn = 0; turn < 2 * comparison->count; turn++) {
            lc_contender *contender = &comparison->contenders[turn / 2];
            const lacuna_problem problem = problem_at(contender, comparison->tokens.values[i], turn % 2);
            if (turn % 2 && contender->figures[LC_CACHE_BYTES][i] == 0)
                continue;
            const lacuna_status status = lacuna_measure(compiler, contender->job.pattern, &problem, options->device,
                                                        &contender->figures[LC_PREFILL_US + turn % 2][i], err);
            if (status && status != LACUNA_INVALID && status != LACUNA_NO_MEMORY && status != LACUNA_COMPILE)
                return status;
            if (status)
                fprintf(stderr, "%s, %s, %s: not timed: %s\n", LC_PROBLEM_CELLS(&problem), err->message);
        }
    }
    return LACUNA_OK;
}

static lacuna_status measure(const lc_options *options, lc_comparison *comparison, lacuna_device_info *gpu,
                             lacuna_error *err) {
    lacuna_status status = options->no_run ? LACUNA_NO_DRIVER : lacuna_device_describe(options->device, gpu, err);
    if (status == LACUNA_NO_DRIVER || (!status && gpu->simulated))
        return LACUNA_OK;
    lacuna_compiler *compiler = NULL;
    if (!status)
        status = lacuna_compiler_open(&(lacuna_compiler_options){.db_path = options->db}, &compiler, err);
    if (!status)
        status = measure_all(options, compiler, comparison, err);
    lacuna_compiler_close(compiler);
    comparison->gpu = gpu->name;
    return status;
}

static void add_rows(const lc_comparison *comparison, cJSON *results, lc_text_table *table) {
    lc_phrase cells[LC_FIGURES];
    for (int figure = 0; figure < LC_FIGURES; figure++)
        cells[figure] = lc_say(">%s", lc_figures[figure].title);
    LC_TABLE_ROW(table, ">tokens", "pattern", cells[0].text, cells[1].text, cells[2].text, cells[3].text,
                 cells[4].text);
    for (int row = 0; row < comparison->tokens.count * comparison->count; row++) {
        const int i = row / comparison->count;
        const lc_contender *contender = &comparison->contenders[row % comparison->count];
        const lacuna_problem problem = problem_at(contender, comparison->tokens.values[i], false);
        cJSON *result = lc_json_append_object(results);
        lc_json_add_problem(result, &problem);
        for (int figure = 0; figure < LC_FIGURES; figure++) {
            const double value = contender->figures[figure][i];
            lc_json_add_measured(result, lc_figures[figure].key, value);
            cells[figure] = value > 0 ? lc_figures[figure].say(value) : (lc_phrase){0};
        }
        LC_TABLE_ROW(table, row % comparison->count ? "" : lc_say_count(problem.k_len).text,
                     lc_say_pattern(&problem).text, cells[0].text, cells[1].text, cells[2].text, cells[3].text,
                     cells[4].text);
    }
}

/* Where there are times, the counts of operations are left to the JSON. */
static void add_crossovers(const lc_comparison *comparison, cJSON *crossovers, bool prints) {
    const char *gap = "\n";
    for (int figure = 0; figure < LC_FIGURES; figure++) {
        for (int pair = 0; pair < comparison->count * comparison->count; pair++) {
            const lc_contender *a = &comparison->contenders[pair / comparison->count],
                               *b = &comparison->contenders[pair % comparison->count];
            const double tokens = lc_crossover(comparison, figure, a, b);
            if (tokens == 0)
                continue;
            const lc_phrase winner = lc_say_pattern(&a->job.problem), loser = lc_say_pattern(&b->job.problem);
            cJSON *crossover = lc_json_append_object(crossovers);
            cJSON_AddStringToObject(crossover, "figure", lc_figures[figure].key);
            cJSON_AddStringToObject(crossover, "pattern", winner.text);
            cJSON_AddStringToObject(crossover, "overtakes", loser.text);
            cJSON_AddNumberToObject(crossover, "tokens", tokens);
            if (prints && figure != LC_DECODE_FLOPS && (figure != LC_PREFILL_FLOPS || !comparison->gpu)) {
                printf("%sPast about %s tokens, %s %s than %s.\n", gap, lc_say_count((int64_t)tokens).text, winner.text,
                       lc_figures[figure].better, loser.text);
                gap = "";
            }
        }
    }
}

static void print_report(const lc_comparison *comparison, bool json) {
    cJSON *report = cJSON_CreateObject();
    lc_text_table table = {0};
    cJSON_AddItemToObject(report, "gpu", comparison->gpu ? cJSON_CreateString(comparison->gpu) : cJSON_CreateNull());
    add_rows(comparison, cJSON_AddArrayToObject(report, "results"), &table);
    cJSON *crossovers = cJSON_AddArrayToObject(report, "crossovers");
    if (json) {
        add_crossovers(comparison, crossovers, false);
        lc_print_either(true, report, &table);
        return;
    }
    const lacuna_problem *first = &comparison->contenders->job.problem;
    printf("%s, %s. %s\n\n", lc_say_counted(first->batch, "sequence").text, lc_say_kernel(first).text,
           comparison->gpu ? lc_say("Timed on %s.", comparison->gpu).text : "Nothing was timed: that takes a GPU.");
    lc_table_print(&table);
    add_crossovers(comparison, crossovers, true);
    cJSON_Delete(report);
}

/* An argument is PATTERN, or PATTERN:NAME=VALUE:NAME=VALUE. The caller frees *words, which the options point into. */
static lacuna_status list_job(const lc_options *options, const char *argument, char **words, lc_job_list *list,
                              lacuna_error *err) {
    if (!(*words = strdup(argument)))
        return lc_no_memory(err);
    lc_options own = *options;
    own.arguments = words;
    own.argument_count = 1;
    own.tokens.count = 0;
    for (char *colon; (colon = strrchr(*words, ':')) && strchr(colon, '=') && !strchr(colon, '/');) {
        *colon = '\0';
        LC_TRY(lc_set_option(&own, LC_OPTION_SET, colon + 1, err));
    }
    if (lc_refuse_sweeps(&own, NULL))
        return lc_fail(err, LACUNA_INVALID,
                       "only --tokens takes a list; to compare settings, name the pattern once for each");
    return lc_list_jobs(&own, list, err);
}

/* --dim is the size of every contender's heads, so a layer with a narrow state takes it for its values. */
static lc_job at_usual_dim(lc_job job) {
    lacuna_pattern_details details;
    lacuna_pattern_info(job.pattern, &details);
    if (details.usual_dim) {
        job.problem.value_dim = job.problem.value_dim ? job.problem.value_dim : job.problem.dim;
        job.problem.dim = details.usual_dim;
    }
    return job;
}

static int ascending(const void *a, const void *b) { return *(const int32_t *)a - *(const int32_t *)b; }

static lc_numbers rising_lengths(lc_numbers tokens) {
    for (int length = SHORTEST_DEFAULT, given = tokens.count; !given && length <= LONGEST_DEFAULT; length *= 2)
        tokens.values[tokens.count++] = length;
    qsort(tokens.values, tokens.count, sizeof *tokens.values, ascending);
    return tokens;
}

static lacuna_status run(const lc_options *options, lacuna_error *err) {
    lc_contender contenders[MOST_CONTENDERS] = {0};
    lc_job_list lists[MOST_CONTENDERS] = {0};
    lc_comparison comparison = {rising_lengths(options->tokens), options->argument_count, contenders};
    lacuna_status status = LACUNA_OK;
    for (int i = 0; !status && i < comparison.count; i++) {
        char *words;
        status = list_job(options, options->arguments[i], &words, &lists[i], err);
        if (lists[i].jobs)
            contenders[i].job = at_usual_dim(lists[i].jobs[0]);
        free(words);
    }
    for (int i = 0; !status && i < comparison.count; i++)
        status = count_work(&comparison.tokens, &contenders[i], err);
    lacuna_device_info gpu;
    if (!status)
        status = measure(options, &comparison, &gpu, err);
    if (!status)
        print_report(&comparison, options->json);
    if (!status && options->svg)
        status = lc_write_plot(&comparison, options->svg, err);
    for (int i = 0; i < comparison.count; i++)
        lc_job_list_free(&lists[i]);
    return status;
}

const lc_command lc_compare_command = {
    .name = "compare",
    .summary = "Put masks and linear layers side by side as the context grows.",
    .details =
        "For each length it gives the operations of a prefill and of one decoding step, and the cache that decoding "
        "needs. On a GPU it also times both, with the stored kernels or else the cost model's. It then tells where "
        "one pattern overtakes another. Parameters follow a pattern's name, each after a colon. --tokens takes a "
        "list, or a range whose lengths double (default 1k..128k).\n\n"
        "Examples:\n"
        "  lacuna compare causal sliding_window strided mamba2 --tokens 1k..1m\n"
        "  lacuna compare causal sliding_window:window=512 gla --svg costs.svg",
    .usage = "PATTERN...",
    .least_arguments = 1,
    .most_arguments = MOST_CONTENDERS,
    .options = LC_TAKES(TOKENS) | LC_TAKES_RANGE(BATCH, DTYPE) | LC_TAKES(SVG) | LC_TAKES_RANGE(NO_RUN, JSON),
    .run = run,
};
