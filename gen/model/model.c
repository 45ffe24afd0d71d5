/* From the text of a Hugging Face config to the attention of each layer: what all families have in common. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/json_text.h"
#include "gen/model/config.h"

enum { MAX_LAYERS = 4096 };

/* Models that also see images, and keep their text model's settings under "text_config". */
static const struct {
    const char *type, *text_type, *note;
    bool text_optional; /* without it, the text model has its class's defaults */
} wrappers[] = {
    {"gemma3", "gemma3_text", "These patterns are for text. A prompt with images takes gemma3_images in every layer.",
     true},
    {"llama4", "llama4_text", NULL, true},
    {"mistral3", "mistral", NULL, false},
};

static const char *string_at(const cJSON *json, const char *key) {
    return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(json, key));
}

static const lc_family *find_family(lc_config *config, const char *type) {
    char known[512] = "";
    for (const lc_family *family = lc_families; family->type; family++) {
        if (strcmp(type, family->type) == 0)
            return family;
        snprintf(strchr(known, '\0'), sizeof known - strlen(known), "%s%s", *known ? ", " : "", family->type);
    }
    lc_config_fail(config, "Lacuna does not know the attention of model_type \"%s\". It knows %s", type, known);
    return NULL;
}

static void read_dtype(const cJSON *json, lacuna_model *model) {
    const char *dtype = string_at(json, "dtype") ? string_at(json, "dtype") : string_at(json, "torch_dtype");
    if (dtype)
        model->dtype = strcmp(dtype, "float16") == 0 ? LACUNA_FP16 : LACUNA_BF16;
}

/* Moves on to the text model's settings, if they are nested, and returns its type. */
static const char *enter_text_config(lc_config *config, const char *type, lacuna_model *model) {
    int i = 0;
    while (i < LC_COUNT(wrappers) && strcmp(type, wrappers[i].type) != 0)
        i++;
    if (i == LC_COUNT(wrappers))
        return type;
    lc_config_refuse_unread(config, type);
    cJSON *text = cJSON_GetObjectItemCaseSensitive(config->json, "text_config");
    if ((!text || cJSON_IsNull(text)) && wrappers[i].text_optional)
        text = cJSON_AddObjectToObject(config->json, "defaults");
    if (!cJSON_IsObject(text)) {
        lc_config_fail(config, "\"text_config\" must be an object");
        return type;
    }
    config->json = text;
    model->note = wrappers[i].note;
    read_dtype(text, model);
    return string_at(text, "model_type") ? string_at(text, "model_type") : wrappers[i].text_type;
}

static void read_shape(lc_config *config, const lc_family *family, lacuna_model *model) {
    model->type = family->type;
    model->layer_count = lc_config_size(config, "num_hidden_layers", family->layers, -1);
    model->max_tokens = lc_config_size(config, "max_position_embeddings", family->max_tokens, family->max_tokens);
    const int heads = model->heads = lc_config_size(config, "num_attention_heads", family->heads, -1);
    model->kv_heads = lc_config_size(config, "num_key_value_heads", family->kv_heads ? family->kv_heads : heads, heads);
    const int share = lc_config_size(config, "hidden_size", family->hidden, -1) / heads;
    model->dim = lc_config_size(config, "head_dim", family->dim ? family->dim : share, share);
    if (model->dim == 0)
        lc_config_fail(config, "\"hidden_size\" is less than \"num_attention_heads\"");
    else
        model->scale = 1 / sqrt(model->dim);
    if (heads % model->kv_heads)
        lc_config_fail(config, "\"num_attention_heads\" (%d) is no multiple of \"num_key_value_heads\" (%d)", heads,
                       model->kv_heads);
    if (model->layer_count > MAX_LAYERS)
        lc_config_fail(config, "\"num_hidden_layers\" is %d; the limit is %d", model->layer_count, MAX_LAYERS);
}

static void read_layers(lc_config *config, const lc_family *family, lacuna_model *model) {
    model->layers = calloc(model->layer_count, sizeof *model->layers);
    if (!model->layers) {
        config->status = lc_no_memory(config->err);
        return;
    }
    family->read_layers(config, model);
    for (lacuna_layer *layer = model->layers; layer < model->layers + model->layer_count; layer++)
        while (strcmp(layer->pattern, model->layers[layer->first_alike].pattern) != 0 ||
               strcmp(layer->parameters, model->layers[layer->first_alike].parameters) != 0)
            layer->first_alike++;

    lc_config_word(config, "position_embedding_type", (const char *[]){"absolute", "rope", "rotary", "sans_pos", NULL});
    cJSON *causal = lc_config_take(config, "is_causal");
    if (causal && cJSON_IsTrue(causal) != model->causal)
        lc_config_fail(config, "\"is_causal\" differs from what models of type %s do", model->type);
    cJSON_Delete(causal);
    if (model->causal)
        lc_config_flag(config, "is_decoder");
    lc_config_refuse_unread(config, model->type);
}

/* With more GPUs than key heads, each GPU holds a copy of one. */
static void divide_heads(lc_config *config, int gpus, lacuna_model *model) {
    if (gpus < 0 || model->heads % gpus || (model->kv_heads % gpus && gpus % model->kv_heads)) {
        lc_config_fail(config, "%d query heads and %d key heads cannot be divided among %d GPUs", model->heads,
                       model->kv_heads, gpus);
        return;
    }
    model->heads /= gpus;
    model->kv_heads = gpus < model->kv_heads ? model->kv_heads / gpus : 1;
}

static void read_model(lc_config *config, int gpus, lacuna_model *model) {
    const char *type = string_at(config->json, "model_type");
    if (!type) {
        lc_config_fail(config, "this is no Hugging Face config: it has no \"model_type\"");
        return;
    }
    read_dtype(config->json, model);
    const lc_family *family = find_family(config, enter_text_config(config, type, model));
    if (family && !config->status)
        read_shape(config, family, model);
    if (family && !config->status)
        read_layers(config, family, model);
    if (family && !config->status)
        divide_heads(config, gpus, model);
}

lacuna_status lacuna_model_parse(const char *json, size_t bytes, int tensor_parallel, lacuna_model **out,
                                 lacuna_error *err) {
    *out = NULL;
    cJSON *root;
    const lacuna_status status = lc_parse_json_text(json, bytes, &root, err);
    if (status)
        return status;
    lc_config config = {.json = root, .err = err};
    lacuna_model *model = calloc(1, sizeof *model);
    if (model)
        read_model(&config, tensor_parallel ? tensor_parallel : 1, model);
    else
        config.status = lc_no_memory(err);
    cJSON_Delete(root);
    if (config.status)
        lacuna_model_free(model);
    else
        *out = model;
    return config.status;
}

void lacuna_model_free(lacuna_model *model) {
    if (model)
        free(model->layers);
    free(model);
}
