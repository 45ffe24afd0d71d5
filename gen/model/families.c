/* How each family of models chooses its layers' attention, as the classes of Hugging Face transformers do. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "gen/model/config.h"

enum { NONE = 0, REQUIRED = -1 };

/* A kind of layer. With a width of NONE it is full attention. */
typedef enum { WINDOW, CHUNKS, BAND, CAPPED_WINDOW, WINDOW_WITH_SINKS } layer_kind;

typedef struct {
    layer_kind kind;
    int width; /* of the local layers */
    double cap;
    /* Layer i is local if it lies from `first` up to `end`, unless i % period is `full_phase`. A period of 0 is none.
     */
    int first, end, period, full_phase;
} layer_rule;

static void add_reach(lacuna_model *model, int64_t reach) {
    model->reach = reach + model->reach < LACUNA_MAX_LENGTH ? reach + model->reach : LACUNA_MAX_LENGTH;
}

static void name_layer(lacuna_layer *layer, const char *pattern, const char *parameter, int value) {
    snprintf(layer->pattern, sizeof layer->pattern, "%s", pattern);
    if (value != NONE)
        snprintf(layer->parameters, sizeof layer->parameters, "%s=%d", parameter, value);
    else if (parameter)
        snprintf(layer->parameters, sizeof layer->parameters, "%s=none", parameter);
}

static void describe_layer(lacuna_model *model, int index, const layer_rule *rule, bool local) {
    lacuna_layer *layer = &model->layers[index];
    const int width = local ? rule->width : NONE;
    model->causal = rule->kind != BAND;
    if (rule->kind == WINDOW_WITH_SINKS) {
        name_layer(layer, "gpt_oss", "window", width);
    } else if (rule->kind == CAPPED_WINDOW) {
        char parameter[48];
        snprintf(parameter, sizeof parameter, "cap=%.15g window", rule->cap);
        name_layer(layer, "softcap", parameter, width);
    } else if (width == NONE) {
        name_layer(layer, model->causal ? "causal" : "dense", NULL, NONE);
    } else if (rule->kind == CHUNKS) {
        name_layer(layer, "chunked", "chunk", width);
    } else {
        name_layer(layer, model->causal ? "sliding_window" : "local", "window", width);
    }

    layer->cached_tokens = !model->causal ? 0 : width == NONE ? LACUNA_MAX_LENGTH : width;
    if (width == NONE)
        add_reach(model, LACUNA_MAX_LENGTH);
    else if (rule->kind != CHUNKS || model->reach == 0) /* More layers of chunks reach no further than one. */
        add_reach(model, model->causal ? width - 1 : width / 2);
}

/* A list with an entry for each layer, which the caller deletes; NULL if it is absent, null or empty. */
static cJSON *take_layer_list(lc_config *config, const char *key, const lacuna_model *model) {
    cJSON *list = lc_config_take(config, key);
    if (cJSON_IsArray(list) && cJSON_GetArraySize(list) == model->layer_count)
        return list;
    if (list && !cJSON_IsNull(list) && (!cJSON_IsArray(list) || list->child))
        lc_config_fail(config, "\"%s\" must be a list with an entry for each of the %d layers", key,
                       model->layer_count);
    cJSON_Delete(list);
    return NULL;
}

static bool is_local_type(lc_config *config, const cJSON *entry, const layer_rule *rule) {
    const char *type = cJSON_IsString(entry) ? entry->valuestring : "?";
    const char *local = rule->kind == CHUNKS ? "chunked_attention" : "sliding_attention";
    if (strcmp(type, "full_attention") == 0)
        return false;
    if (strcmp(type, local) != 0)
        lc_config_fail(config, "\"layer_types\" holds \"%s\", but this model's layers are full_attention or %s", type,
                       local);
    else if (rule->width == NONE)
        lc_config_fail(config, "\"layer_types\" holds %s, but the config turns off its size", local);
    return true;
}

/* "layer_types" overrides `marks`, a list in which 0 is a full layer, and that overrides the rule. */
static void describe_marked_layers(lc_config *config, lacuna_model *model, layer_rule rule, const cJSON *marks) {
    cJSON *types = take_layer_list(config, "layer_types", model);
    const cJSON *type = types ? types->child : NULL, *mark = marks ? marks->child : NULL;
    for (int i = 0; i < model->layer_count; i++) {
        bool local = i >= rule.first && i < rule.end && !(rule.period && i % rule.period == rule.full_phase);
        if (mark) {
            local = lc_config_as_number(config, marks->string, mark, 0) != 0;
            mark = mark->next;
        }
        if (type) {
            local = is_local_type(config, type, &rule);
            type = type->next;
        }
        describe_layer(model, i, &rule, local);
    }
    cJSON_Delete(types);
}

static void describe_layers(lc_config *config, lacuna_model *model, layer_rule rule) {
    describe_marked_layers(config, model, rule, NULL);
}

/* All layers are local, but for the last of every `period`. */
static layer_rule every_layer(layer_kind kind, int width, int period) {
    return (layer_rule){kind, width, .end = LACUNA_MAX_LENGTH, .period = period, .full_phase = period - 1};
}

static void read_full(lc_config *config, lacuna_model *model) { describe_layers(config, model, (layer_rule){WINDOW}); }

static void read_mistral(lc_config *config, lacuna_model *model) {
    describe_layers(config, model, every_layer(WINDOW, lc_config_size(config, "sliding_window", 4096, NONE), 0));
}

static void read_mixtral(lc_config *config, lacuna_model *model) {
    describe_layers(config, model, every_layer(WINDOW, lc_config_size(config, "sliding_window", NONE, NONE), 0));
}

/* The window, with "max_window_layers" as the rule's `first`. */
static layer_rule qwen_rule(lc_config *config) {
    layer_rule rule = every_layer(WINDOW, NONE, 0);
    if (lc_config_flag(config, "use_sliding_window"))
        rule.width = lc_config_size(config, "sliding_window", 4096, NONE);
    else
        cJSON_Delete(lc_config_take(config, "sliding_window"));
    cJSON *layers = lc_config_take(config, "max_window_layers");
    rule.first = layers && rule.width != NONE ? lc_config_as_number(config, "max_window_layers", layers, 0) : 28;
    cJSON_Delete(layers);
    return rule;
}

static void read_qwen(lc_config *config, lacuna_model *model) { describe_layers(config, model, qwen_rule(config)); }

static void read_qwen2_moe(lc_config *config, lacuna_model *model) {
    const layer_rule read = qwen_rule(config);
    layer_rule rule = every_layer(WINDOW, read.width, 2);
    rule.end = read.first;
    describe_layers(config, model, rule);
}

static void read_qwen3_moe(lc_config *config, lacuna_model *model) {
    describe_layers(config, model, every_layer(WINDOW, qwen_rule(config).width, 0));
}

static void read_gemma_scale(lc_config *config, lacuna_model *model) {
    const double scalar = lc_config_real(config, "query_pre_attn_scalar", 256);
    if (scalar == 0)
        lc_config_fail(config, "\"query_pre_attn_scalar\" must be a number above 0");
    else
        model->scale = 1 / sqrt(scalar);
}

static void read_gemma2(lc_config *config, lacuna_model *model) {
    read_gemma_scale(config, model);
    const double cap = lc_config_real(config, "attn_logit_softcapping", 50);
    layer_rule rule =
        every_layer(cap > 0 ? CAPPED_WINDOW : WINDOW, lc_config_size(config, "sliding_window", 4096, NONE), 2);
    rule.cap = cap;
    cJSON_Delete(lc_config_take(config, "sliding_window_size")); /* in published configs, and never read */
    describe_layers(config, model, rule);
}

static void read_gemma3(lc_config *config, lacuna_model *model) {
    read_gemma_scale(config, model);
    if (lc_config_real(config, "attn_logit_softcapping", 0) > 0)
        model->note = "As in transformers, Gemma 3 ignores attn_logit_softcapping.";
    const int saved_period = lc_config_size(config, "_sliding_window_pattern", 6, 6);
    const int period = lc_config_size(config, "sliding_window_pattern", saved_period, saved_period);
    const layer_kind kind = lc_config_flag(config, "use_bidirectional_attention") ? BAND : WINDOW;
    describe_layers(config, model, every_layer(kind, lc_config_size(config, "sliding_window", 4096, NONE), period));
}

static void read_gpt_oss(lc_config *config, lacuna_model *model) {
    describe_layers(config, model,
                    every_layer(WINDOW_WITH_SINKS, lc_config_size(config, "sliding_window", 128, NONE), 2));
}

static void read_llama4(lc_config *config, lacuna_model *model) {
    const int chunk = lc_config_size(config, "attention_chunk_size", 8192, NONE);
    const int period = lc_config_size(config, "no_rope_layer_interval", 4, REQUIRED);
    cJSON *with_rope = take_layer_list(config, "no_rope_layers", model);
    describe_marked_layers(config, model, every_layer(CHUNKS, chunk, period), with_rope);
    cJSON_Delete(with_rope);
    cJSON_Delete(lc_config_take(config, "attn_temperature_tuning"));
    cJSON_Delete(lc_config_take(config, "attn_scale"));
    model->note = "Temperature tuning scales the queries before attention, so it is the caller's to apply.";
}

static void read_modernbert(lc_config *config, lacuna_model *model) {
    const int window = lc_config_size(config, "local_attention", 128, REQUIRED);
    layer_rule rule = every_layer(BAND, window, lc_config_size(config, "global_attn_every_n_layers", 3, REQUIRED));
    rule.full_phase = 0;
    describe_layers(config, model, rule);
}

static void read_longformer(lc_config *config, lacuna_model *model) {
    lc_config_word(config, "attention_mode", (const char *[]){"longformer", "sliding_chunks", NULL});
    const bool listed = cJSON_IsArray(cJSON_GetObjectItemCaseSensitive(config->json, "attention_window"));
    cJSON *windows = listed ? take_layer_list(config, "attention_window", model) : NULL;
    int window = lc_config_size(config, "attention_window", listed && !windows ? REQUIRED : 512, REQUIRED);
    for (int i = 0; i < model->layer_count; i++) {
        if (windows)
            window = lc_config_as_number(config, "attention_window", cJSON_GetArrayItem(windows, i), 1);
        if (window % 2)
            lc_config_fail(config, "\"attention_window\" must be even, not %d", window);
        name_layer(&model->layers[i], "longformer", "window", window);
        add_reach(model, window / 2);
    }
    cJSON_Delete(windows);
    model->note = "Global tokens are chosen on each call, and the figures count none. One links all tokens in two "
                  "layers. Its row has projections of its own, which take a second call.";
}

static void read_big_bird(lc_config *config, lacuna_model *model) {
    const bool full = lc_config_word(config, "attention_type", (const char *[]){"block_sparse", "original_full", NULL});
    const int block = lc_config_size(config, "block_size", 64, REQUIRED);
    const int random = lc_config_size(config, "num_random_blocks", 3, REQUIRED);
    if (full) {
        describe_layers(config, model, (layer_rule){lc_config_flag(config, "is_decoder") ? WINDOW : BAND});
        return;
    }
    char parameter[32];
    snprintf(parameter, sizeof parameter, "block=%d random", block);
    for (int i = 0; i < model->layer_count; i++)
        name_layer(&model->layers[i], "bigbird_itc", parameter, random);
    add_reach(model, LACUNA_MAX_LENGTH);
    model->note = "This is evaluation mode; for training, pass the random blocks with given=true. On up to "
                  "(5 + 2 x random) blocks, transformers uses full attention instead.";
}

const lc_family lc_families[] = {
    /* type, layers, hidden, heads, kv_heads, dim, max_tokens */
    {"llama", 32, 4096, 32, 0, 0, 2048, read_full},
    {"mistral", 32, 4096, 32, 8, 0, 131072, read_mistral},
    {"ministral", 32, 4096, 32, 8, 0, 131072, read_mistral},
    {"mixtral", 32, 4096, 32, 8, 0, 131072, read_mixtral},
    {"qwen2", 32, 4096, 32, 32, 0, 32768, read_qwen},
    {"qwen2_moe", 24, 2048, 16, 16, 0, 32768, read_qwen2_moe},
    {"qwen3", 32, 4096, 32, 32, 128, 32768, read_qwen},
    {"qwen3_moe", 24, 2048, 32, 4, 0, 32768, read_qwen3_moe},
    {"gemma", 28, 3072, 16, 16, 256, 8192, read_full},
    {"gemma2", 26, 2304, 8, 4, 256, 8192, read_gemma2},
    {"gemma3_text", 26, 2304, 8, 4, 256, 131072, read_gemma3},
    {"gpt_oss", 36, 2880, 64, 8, 64, 131072, read_gpt_oss},
    {"llama4_text", 48, 5120, 40, 8, 128, 131072, read_llama4},
    {"modernbert", 22, 768, 12, 0, 0, 8192, read_modernbert},
    {"longformer", 12, 768, 12, 0, 0, 512, read_longformer},
    {"big_bird", 12, 768, 12, 0, 0, 4096, read_big_bird},
    {0},
};
