/* Expanding options into problems. */
#include "cli/problems.h"

#include <inttypes.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/files.h"
#include "cli/print.h"
#include "common/error.h"

enum { DEFAULT_TOKENS = 8192, DEFAULT_HEADS = 32, DEFAULT_DIM = 128, DEFAULT_ARCH = 90, MAX_JOBS = 4096 };

/* A model's lengths fall from its longest by this factor, which leaves every length within 3 times of a tuned one. */
enum { LENGTH_STEP = 8, SHORTEST_LENGTH = 256, LONGEST_DEFAULT_LENGTH = 128 << 10 };
/* Decoding is tuned for one sequence and for a full batch, whose caches must fit on the GPU together. */
enum { FULL_BATCH = 32, MOST_CACHED_TOKENS = 1 << 20 };

static lc_numbers or_default(const lc_numbers *list, int32_t value) {
    return list->count ? *list : (lc_numbers){1, {value}};
}

static lacuna_status too_many_jobs(lacuna_error *err) {
    return lc_fail(err, LACUNA_INVALID, "that makes more than %d problems; split it into several commands", MAX_JOBS);
}

/* Loads the pattern into the list, unless an equal one is there, and names it in the job. */
static lacuna_status load_pattern(lc_job_list *list, const char *source, const char *parameters, lc_job *job,
                                  lacuna_error *err) {
    LC_TRY(lacuna_pattern_load(source, parameters, &job->pattern, err));
    lacuna_pattern_details details, other;
    lacuna_pattern_info(job->pattern, &details);
    bool known = false;
    for (int i = 0; !known && i < arrlen(list->patterns); i++) {
        lacuna_pattern_info(list->patterns[i], &other);
        known = !strcmp(details.hash, other.hash) && !strcmp(details.name, other.name) &&
                !strcmp(details.parameters, other.parameters);
        if (known) {
            lacuna_pattern_free(job->pattern);
            job->pattern = list->patterns[i];
            details = other;
        }
    }
    if (!known)
        arrput(list->patterns, job->pattern);
    job->problem.pattern = details.name;
    job->problem.parameters = details.parameters;
    return LACUNA_OK;
}

static bool same_job(const lc_job *a, const lc_job *b) {
    const size_t first = offsetof(lacuna_problem, dtype), end = offsetof(lacuna_problem, k_len) + sizeof(int32_t);
    return a->pattern == b->pattern && a->arch == b->arch && a->problem.operation == b->problem.operation &&
           memcmp((const char *)&a->problem + first, (const char *)&b->problem + first, end - first) == 0;
}

/* Adds the job at these sizes, once for each --arch. */
static lacuna_status add_job(const lc_options *options, lc_job job, int32_t batch, int32_t q_len, int32_t k_len,
                             lc_job_list *list, lacuna_error *err) {
    job.problem.batch = batch;
    job.problem.q_len = q_len;
    job.problem.k_len = k_len;
    const lc_numbers archs = or_default(&options->arch, 0);
    for (int a = 0; a < archs.count; a++) {
        job.arch = archs.values[a];
        int i = 0;
        while (i < arrlen(list->jobs) && !same_job(&job, &list->jobs[i]))
            i++;
        if (i == MAX_JOBS)
            return too_many_jobs(err);
        if (i == arrlen(list->jobs))
            arrput(list->jobs, job);
    }
    return LACUNA_OK;
}

/* All but the pattern and the sizes. */
static lacuna_problem problem_of(const lc_options *options) {
    const int32_t heads = options->heads ? options->heads : DEFAULT_HEADS;
    return (lacuna_problem){.operation = options->backward ? LACUNA_BACKWARD : options->operation,
                            .dtype = options->dtype,
                            .heads = heads,
                            .kv_heads = options->kv_heads ? options->kv_heads : heads,
                            .dim = options->dim ? options->dim : DEFAULT_DIM,
                            .value_dim = options->value_dim,
                            .page_size = options->page_size,
                            .options = options->problem_options};
}

static lacuna_status add_sizes(const lc_options *options, const lc_job *job, lc_job_list *list, lacuna_error *err) {
    const lc_numbers batches = or_default(&options->batch, 1), tokens = or_default(&options->tokens, DEFAULT_TOKENS);
    lacuna_status status = LACUNA_OK;
    for (int t = 0; t < tokens.count; t++) {
        const lc_numbers queries = or_default(&options->queries, tokens.values[t]);
        for (int i = 0; !status && i < queries.count * batches.count; i++)
            status = add_job(options, *job, batches.values[i % batches.count], queries.values[i / batches.count],
                             tokens.values[t], list, err);
    }
    return status;
}

static int value_count(const char *setting) {
    int count = 1;
    for (const char *c = strchr(setting, '='); *c; c++)
        count += *c == ',';
    return count;
}

/* One of the sweep's `total` combinations, as "name=value name=value". The last setting changes fastest. */
static char *parameters_at(const lc_strings *settings, int index, int total) {
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    for (int i = 0; i < settings->count; i++) {
        const char *setting = settings->values[i], *value = strchr(setting, '=') + 1;
        fprintf(out, "%s%.*s", i ? " " : "", (int)(value - setting), setting);
        total /= value_count(setting);
        for (int skip = index / total % value_count(setting); skip > 0; skip--)
            value = strchr(value, ',') + 1;
        const size_t length = strcspn(value, ",");
        int64_t number;
        if (lc_parse_size(value, length, &number))
            fprintf(out, "%" PRId64, number);
        else
            fwrite(value, 1, length, out);
    }
    fclose(out);
    return text;
}

/* A linear layer's script implies its operation, and may have a head size of its own. */
static void take_layer_defaults(const lc_options *options, lc_job *job) {
    lacuna_pattern_details details;
    lacuna_pattern_info(job->pattern, &details);
    if (details.is_layer && !(options->given & (LC_TAKES(OPERATION) | LC_TAKES(BACKWARD))))
        job->problem.operation = LACUNA_LINEAR;
    if (details.usual_dim && !options->dim) {
        job->problem.dim = details.usual_dim;
        job->problem.value_dim = options->value_dim ? options->value_dim : DEFAULT_DIM;
    }
}

static lacuna_status list_pattern_jobs(const lc_options *options, lc_job_list *list, lacuna_error *err) {
    lc_job job = {.problem = problem_of(options)};
    if (job.problem.heads % job.problem.kv_heads && !options->input)
        return lc_fail(err, LACUNA_INVALID, "--heads (%d) must be a multiple of --kv-heads (%d)", job.problem.heads,
                       job.problem.kv_heads);
    lacuna_status status = lc_refuse_options(options, LC_TAKES(TENSOR_PARALLEL), "needs --model", err);
    if (status)
        return status;
    if (job.problem.operation == LACUNA_MERGE || job.problem.operation == LACUNA_APPEND) {
        if (options->argument_count || options->settings.count)
            return lc_fail(err, LACUNA_INVALID, "--operation %s takes no pattern",
                           lc_operation_names[job.problem.operation]);
        return add_sizes(options, &job, list, err);
    }
    if (!options->argument_count)
        return lc_fail(err, LACUNA_INVALID, "name a pattern: a Lua file, or one that `lacuna patterns` lists");

    int64_t total = 1;
    for (int i = 0; i < options->settings.count; i++)
        if ((total *= value_count(options->settings.values[i])) > MAX_JOBS)
            return too_many_jobs(err);
    for (int i = 0; !status && i < total; i++) {
        char *parameters = parameters_at(&options->settings, i, total);
        status = parameters ? load_pattern(list, options->arguments[0], parameters, &job, err) : lc_no_memory(err);
        free(parameters);
        if (!status) {
            take_layer_defaults(options, &job);
            status = add_sizes(options, &job, list, err);
        }
    }
    return status;
}

lacuna_status lc_read_model(const char *path, const lc_options *options, lacuna_model **out, lacuna_error *err) {
    *out = NULL;
    char inside[PATH_MAX];
    struct stat facts;
    if (stat(path, &facts) == 0 && S_ISDIR(facts.st_mode)) {
        snprintf(inside, sizeof inside, "%s/config.json", path);
        path = inside;
    }
    char *text;
    size_t size;
    LC_TRY(lc_read_whole_file(path, LC_MAX_TEXT_BYTES, &text, &size, err));
    lacuna_status status = lacuna_model_parse(text, size, options->tensor_parallel, out, err);
    free(text);
    return status ? lc_fail(err, status, "%s: %s", path, err->message) : LACUNA_OK;
}

lacuna_problem lc_model_problem(const lc_options *options, const lacuna_model *model) {
    lacuna_problem problem = problem_of(options);
    problem.heads = model->heads;
    problem.kv_heads = model->kv_heads;
    problem.dim = model->dim;
    if (!(options->given & LC_TAKES(DTYPE)))
        problem.dtype = model->dtype;
    return problem;
}

/* One length gives a ladder down from it; a list is taken as it is. */
static lc_numbers model_lengths(const lc_options *options, const lacuna_model *model) {
    lc_numbers lengths = or_default(
        &options->tokens, model->max_tokens < LONGEST_DEFAULT_LENGTH ? model->max_tokens : LONGEST_DEFAULT_LENGTH);
    if (lengths.count == 1)
        for (int length = lengths.values[0] / LENGTH_STEP; length >= SHORTEST_LENGTH; length /= LENGTH_STEP)
            lengths.values[lengths.count++] = length;
    return lengths;
}

/* Whole sequences, and for a decoder also steps of --queries tokens. --batch is for the steps, if there are any. */
static lacuna_status add_layer_sizes(const lc_options *options, const lacuna_model *model, const lc_job *job,
                                     int32_t length, lc_job_list *list, lacuna_error *err) {
    const bool decodes = model->causal && job->problem.operation == LACUNA_ATTENTION;
    lc_numbers batches = or_default(&options->batch, 1);
    if (decodes && !options->batch.count && length <= MOST_CACHED_TOKENS)
        batches.values[batches.count++] =
            MOST_CACHED_TOKENS / length < FULL_BATCH ? MOST_CACHED_TOKENS / length : FULL_BATCH;
    const lc_numbers queries = or_default(&options->queries, decodes ? 1 : length);
    lacuna_status status = decodes ? add_job(options, *job, 1, length, length, list, err) : LACUNA_OK;
    for (int i = 0; !status && i < queries.count * batches.count; i++)
        if (queries.values[i / batches.count] <= length)
            status = add_job(options, *job, batches.values[i % batches.count], queries.values[i / batches.count],
                             length, list, err);
    return status;
}

static lacuna_status list_model_jobs(const lc_options *options, lc_job_list *list, lacuna_error *err) {
    const uint64_t fixed = LC_TAKES(SET) | LC_TAKES_RANGE(HEADS, VALUE_DIM);
    lacuna_model *model;
    lacuna_status status = lc_refuse_options(options, fixed, "cannot go with --model, whose config sets it", err);
    if (status || (status = lc_read_model(options->model, options, &model, err)))
        return status;
    lc_job job = {.problem = lc_model_problem(options, model)};
    if (job.problem.operation != LACUNA_ATTENTION && job.problem.operation != LACUNA_BACKWARD)
        status = lc_fail(err, LACUNA_INVALID, "with --model, --operation is attention or backward");

    const lc_numbers lengths = model_lengths(options, model);
    for (int i = 0; !status && i < model->layer_count; i++) {
        if (model->layers[i].first_alike != i)
            continue;
        status = load_pattern(list, model->layers[i].pattern, model->layers[i].parameters, &job, err);
        for (int l = 0; !status && l < lengths.count; l++)
            status = add_layer_sizes(options, model, &job, lengths.values[l], list, err);
    }
    lacuna_model_free(model);
    return status;
}

lacuna_status lc_list_jobs(const lc_options *options, lc_job_list *list, lacuna_error *err) {
    if ((options->argument_count > 0) + (options->model != NULL) + (options->jobs != NULL) > 1)
        return lc_fail(err, LACUNA_INVALID, "give just one of a pattern, --model and --jobs");
    if (options->jobs)
        return lc_list_file_jobs(options, list, err);
    return options->model ? list_model_jobs(options, list, err) : list_pattern_jobs(options, list, err);
}

void lc_job_list_free(lc_job_list *list) {
    for (int i = 0; i < arrlen(list->patterns); i++)
        lacuna_pattern_free(list->patterns[i]);
    arrfree(list->patterns);
    arrfree(list->jobs);
}

void lc_job_list_print(const lc_job_list *list, bool json) {
    cJSON *report = cJSON_CreateObject(), *problems = cJSON_AddArrayToObject(report, "problems");
    lc_text_table table = {0};
    LC_TABLE_ROW(&table, LC_PROBLEM_HEADINGS, "arch");
    for (int i = 0; i < arrlen(list->jobs); i++) {
        const lc_job *job = &list->jobs[i];
        const lc_phrase arch = job->arch ? lc_say("sm_%d", job->arch) : lc_say("%s", "");
        LC_TABLE_ROW(&table, LC_PROBLEM_CELLS(&job->problem), arch.text);
        cJSON *object = lc_json_append_object(problems);
        lc_json_add_problem(object, &job->problem);
        if (job->arch)
            cJSON_AddStringToObject(object, "arch", arch.text);
    }
    lc_print_either(json, report, &table);
}

lacuna_status lc_refuse_sweeps(const lc_options *options, lacuna_error *err) {
    bool sweeps =
        options->tokens.count > 1 || options->queries.count > 1 || options->batch.count > 1 || options->arch.count > 1;
    for (int i = 0; i < options->settings.count; i++)
        sweeps |= value_count(options->settings.values[i]) > 1;
    if (sweeps)
        return lc_fail(err, LACUNA_INVALID,
                       "give each option one value: only tune and build take lists with commas. A parameter that is a "
                       "list is written 16x32");
    return LACUNA_OK;
}

lacuna_status lc_with_one_job(const lc_options *options, lc_job_user *use, lacuna_error *err) {
    lc_job_list list = {0};
    lacuna_status status = lc_refuse_sweeps(options, err);
    if (!status)
        status = lc_list_jobs(options, &list, err);
    if (!status)
        status = use(options, &list.jobs[0], err);
    lc_job_list_free(&list);
    return status;
}

int lc_job_arch(const lc_job *job) {
    lacuna_device_info device;
    return job->arch ? job->arch : lacuna_device_describe(0, &device, NULL) == LACUNA_OK ? device.arch : DEFAULT_ARCH;
}

const char *lc_shipped_script(const char *name) {
    char shipped[LACUNA_NAME_BYTES];
    const char *script;
    for (int i = 0; lacuna_shipped_pattern(i, shipped, &script); i++)
        if (strcmp(name, shipped) == 0)
            return script;
    return NULL;
}
