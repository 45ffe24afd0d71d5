/* lacuna model: what a model's attention costs, beside full attention. */
#include <stdlib.h>

#include "cli/command.h"
#include "cli/print.h"
#include "cli/problems.h"
#include "common/error.h"

/* For all heads and sequences. */
typedef struct {
    int64_t pairs; /* of one head of one sequence */
    double flops, cache_bytes;
} cost;

typedef struct {
    const lacuna_model *model;
    lacuna_problem problem;
    cost *layers, total, full;
    int reach;
} survey;

static cost cost_of(const lacuna_problem *problem, int64_t pairs, int cached_tokens) {
    const double tokens = cached_tokens < problem->k_len ? cached_tokens : problem->k_len;
    const int element_bytes = problem->options & LACUNA_FP8_CACHE ? 1 : 2;
    return (cost){pairs, 4.0 * pairs * problem->dim * problem->heads * problem->batch,
                  2 * tokens * problem->kv_heads * problem->dim * element_bytes * problem->batch};
}

static void add_cost(cost *sum, cost term) {
    sum->flops += term.flops;
    sum->cache_bytes += term.cache_bytes;
}

static lacuna_status cost_of_layer(const lacuna_layer *layer, const lacuna_problem *problem, cost *out,
                                   lacuna_error *err) {
    lacuna_pattern *pattern;
    lacuna_status status = lacuna_pattern_load(layer->pattern, layer->parameters, &pattern, err);
    lacuna_counts counts = {0};
    const lacuna_input empty[LACUNA_MAX_INPUTS] = {0};
    if (!status)
        status = lacuna_count_pairs(pattern, problem, &(lacuna_slice){.inputs = empty}, &counts, err);
    lacuna_pattern_free(pattern);
    *out = cost_of(problem, counts.pairs, layer->cached_tokens);
    return status;
}

static lacuna_status take_survey(survey *s, lacuna_error *err) {
    const lacuna_model *model = s->model;
    const int64_t tokens = s->problem.k_len;
    const cost full_layer = model->causal ? cost_of(&s->problem, tokens * (tokens + 1) / 2, tokens)
                                          : cost_of(&s->problem, tokens * tokens, 0);
    s->reach = model->reach < tokens ? model->reach : tokens - 1;
    lacuna_status status = LACUNA_OK;
    for (int i = 0; !status && i < model->layer_count; i++) {
        if (model->layers[i].first_alike == i)
            status = cost_of_layer(&model->layers[i], &s->problem, &s->layers[i], err);
        else
            s->layers[i] = s->layers[model->layers[i].first_alike];
        add_cost(&s->total, s->layers[i]);
        add_cost(&s->full, full_layer);
    }
    return status;
}

static void add_cost_json(cJSON *object, cost figures) {
    cJSON_AddNumberToObject(object, "flops", figures.flops);
    cJSON_AddRawToObject(object, "kv_cache_bytes", lc_say("%.0f", figures.cache_bytes).text);
}

static void print_json(const survey *s) {
    const lacuna_model *model = s->model;
    cJSON *report = cJSON_CreateObject();
    cJSON_AddStringToObject(report, "model_type", model->type);
    cJSON_AddNumberToObject(report, "tokens", s->problem.k_len);
    cJSON_AddNumberToObject(report, "batch", s->problem.batch);
    cJSON_AddNumberToObject(report, "heads", model->heads);
    cJSON_AddNumberToObject(report, "kv_heads", model->kv_heads);
    cJSON_AddNumberToObject(report, "dim", model->dim);
    cJSON_AddNumberToObject(report, "scale", model->scale);
    cJSON_AddBoolToObject(report, "causal", model->causal);
    add_cost_json(report, s->total);
    add_cost_json(cJSON_AddObjectToObject(report, "full_attention"), s->full);
    cJSON_AddNumberToObject(report, "reach", s->reach);
    if (model->note)
        cJSON_AddStringToObject(report, "note", model->note);
    cJSON *layers = cJSON_AddArrayToObject(report, "layers");
    for (int i = 0; i < model->layer_count; i++) {
        cJSON *layer = lc_json_append_object(layers);
        cJSON_AddStringToObject(layer, "pattern", model->layers[i].pattern);
        cJSON_AddStringToObject(layer, "parameters", model->layers[i].parameters);
        lc_json_add_count(layer, "pairs", s->layers[i].pairs);
        add_cost_json(layer, s->layers[i]);
    }
    lc_json_print(report);
    cJSON_Delete(report);
}

/* The layers that are like layer `first`, as in "0-4, 6-10". */
static void print_layer_numbers(const lacuna_model *model, int first) {
    for (int i = first; i < model->layer_count; i++) {
        if (model->layers[i].first_alike != first)
            continue;
        const int start = i;
        while (i + 1 < model->layer_count && model->layers[i + 1].first_alike == first)
            i++;
        printf("%s%d%s", start == first ? "" : ", ", start, i > start ? lc_say("-%d", i).text : "");
    }
}

static void add_cost_row(lc_text_table *table, const survey *s, const char *name, int layers, cost figures) {
    const bool cached = s->model->causal;
    const double full_share = (double)layers / s->model->layer_count;
    LC_TABLE_ROW(table, name, lc_say("%d", layers).text, lc_say_flops(figures.flops).text,
                 lc_say_share(figures.flops, s->full.flops * full_share).text,
                 cached ? lc_say_bytes(figures.cache_bytes).text : "",
                 cached ? lc_say_share(figures.cache_bytes, s->full.cache_bytes * full_share).text : "");
}

static void print_words(const survey *s) {
    const lacuna_model *model = s->model;
    printf("%s: %s, %s; %s of %s\n\n", model->type, lc_say_counted(model->layer_count, "layer").text,
           lc_say_kernel(&s->problem).text, lc_say_counted(s->problem.batch, "sequence").text,
           lc_say_counted(s->problem.k_len, "token").text);
    lc_text_table table = {0};
    LC_TABLE_ROW(&table, "", ">layers", ">operations", ">of full", ">KV cache", ">of full");
    for (int first = 0; first < model->layer_count; first++) {
        const lacuna_layer *layer = &model->layers[first];
        if (layer->first_alike != first)
            continue;
        int count = 0;
        cost sum = {0};
        for (int i = first; i < model->layer_count; i++) {
            if (model->layers[i].first_alike == first) {
                count++;
                add_cost(&sum, s->layers[i]);
            }
        }
        const lc_phrase name =
            lc_say_pattern(&(lacuna_problem){.pattern = layer->pattern, .parameters = layer->parameters});
        add_cost_row(&table, s, name.text, count, sum);
        printf("%s ", count == 1 ? "Layer" : "Layers");
        print_layer_numbers(model, first);
        printf(": %s\n", name.text);
    }
    add_cost_row(&table, s, "This model", model->layer_count, s->total);
    add_cost_row(&table, s, "Full attention", model->layer_count, s->full);
    putchar('\n');
    lc_table_print(&table);

    if (s->reach == s->problem.k_len - 1)
        puts("\nInformation can travel across the whole sequence.");
    else
        printf("\nInformation can travel %s through all layers, %s of the sequence.\n",
               lc_say_counted(s->reach, "token").text, lc_say_share(s->reach, s->problem.k_len).text);
    if (!model->causal)
        puts("An encoder keeps no cache.");
    if (model->note)
        puts(model->note);
}

static lacuna_status run(const lc_options *options, lacuna_error *err) {
    lacuna_model *model;
    lacuna_status status = lc_refuse_sweeps(options, err);
    if (status || (status = lc_read_model(options->arguments[0], options, &model, err)))
        return status;
    const int tokens = options->tokens.count ? options->tokens.values[0] : model->max_tokens;
    survey s = {.model = model,
                .problem = lc_model_problem(options, model),
                .layers = calloc(model->layer_count, sizeof(cost))};
    s.problem.batch = options->batch.count ? options->batch.values[0] : 1;
    s.problem.q_len = s.problem.k_len = tokens;
    status = s.layers ? take_survey(&s, err) : lc_no_memory(err);
    if (!status && options->json)
        print_json(&s);
    else if (!status)
        print_words(&s);
    free(s.layers);
    lacuna_model_free(model);
    return status;
}

const lc_command lc_model_command = {
    .name = "model",
    .summary = "Describe the attention of a Hugging Face model, and its cost.",
    .details =
        "CONFIG is a config.json, or its folder. It may be of Llama, Mistral, Qwen, Gemma, gpt-oss, Llama 4, "
        "ModernBERT, Longformer or BigBird. Here --tokens defaults to the model's longest sequence. Operations "
        "are those of attention alone, over whole sequences. With --tensor-parallel, figures are for one GPU.\n\n"
        "Examples:\n"
        "  lacuna model config.json --tokens 128k\n"
        "  lacuna model config.json --tokens 32k --batch 64 --fp8 --json",
    .usage = "CONFIG",
    .least_arguments = 1,
    .most_arguments = 1,
    .options = LC_TAKES(TOKENS) | LC_TAKES(BATCH) | LC_TAKES(DTYPE) | LC_TAKES(FP8) | LC_TAKES(TENSOR_PARALLEL) |
               LC_TAKES(JSON),
    .run = run,
};
