/* Typed reads from a config, and the search for settings that were not understood. */
#include "gen/model/config.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/error.h"

/* A key that holds one of these may change which keys a query sees, their scores, or the cache. */
static const char *const attention_words[] = {"attention", "attn",   "window",     "sliding",        "chunk",
                                              "sparse",    "causal", "alibi",      "sink",           "softcap",
                                              "mask",      "kv_",    "_heads",     "head_dim",       "global",
                                              "local",     "dilat",  "layer_type", "autoregressive", "is_decoder"};

/* These hold such a word, but act outside the attention kernel or only choose an implementation. */
static const char *const harmless_keys[] = {"attention_bias",
                                            "qkv_bias",
                                            "attention_dropout",
                                            "attention_probs_dropout_prob",
                                            "output_attentions",
                                            "attn_implementation",
                                            "_attn_implementation",
                                            "_attn_implementation_autoset",
                                            "_attn_implementation_internal",
                                            "_flash_attn_2_enabled",
                                            "use_flash_attention_2",
                                            "deterministic_flash_attn",
                                            "chunk_size_feed_forward",
                                            "final_logit_softcapping",
                                            "num_local_experts",
                                            "decoder_sparse_step",
                                            "mlp_layer_types",
                                            "sparse_prediction",
                                            "sparse_pred_ignore_index",
                                            "global_rope_theta",
                                            "local_rope_theta",
                                            "rope_local_base_freq",
                                            "mask_token_id",
                                            "masked_prediction"};

void lc_config_fail(lc_config *config, const char *format, ...) {
    if (config->status)
        return;
    char message[sizeof config->err->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    config->status = lc_fail(config->err, LACUNA_INVALID, "%s", message);
}

cJSON *lc_config_take(lc_config *config, const char *key) {
    cJSON *value = cJSON_DetachItemFromObjectCaseSensitive(config->json, key);
    if (cJSON_GetObjectItemCaseSensitive(config->json, key))
        lc_config_fail(config, "\"%s\" is set twice", key);
    return value;
}

int lc_config_as_number(lc_config *config, const char *key, const cJSON *value, int least) {
    const double number = cJSON_GetNumberValue(value);
    if (number >= least && number <= LACUNA_MAX_LENGTH && number == floor(number))
        return (int)number;
    lc_config_fail(config, "\"%s\" must be a whole number from %d to %d", key, least, LACUNA_MAX_LENGTH);
    return 1;
}

int lc_config_size(lc_config *config, const char *key, int absent, int null) {
    cJSON *value = lc_config_take(config, key);
    const int usual = !value ? absent : cJSON_IsNull(value) ? null : -1;
    const int size = usual >= 0 ? usual : lc_config_as_number(config, key, value, 1);
    cJSON_Delete(value);
    return size;
}

double lc_config_real(lc_config *config, const char *key, double absent) {
    cJSON *value = lc_config_take(config, key);
    const double real = !value ? absent : cJSON_IsNull(value) ? 0 : cJSON_GetNumberValue(value);
    if (value && !cJSON_IsNull(value) && !(real > 0 && isfinite(real)))
        lc_config_fail(config, "\"%s\" must be a number above 0", key);
    cJSON_Delete(value);
    return real;
}

bool lc_config_flag(lc_config *config, const char *key) {
    cJSON *value = lc_config_take(config, key);
    const bool flag = cJSON_IsTrue(value);
    if (value && !cJSON_IsBool(value) && !cJSON_IsNull(value))
        lc_config_fail(config, "\"%s\" must be true or false", key);
    cJSON_Delete(value);
    return flag;
}

int lc_config_word(lc_config *config, const char *key, const char *const *words) {
    cJSON *value = lc_config_take(config, key);
    const char *word = !value || cJSON_IsNull(value) ? words[0] : cJSON_IsString(value) ? value->valuestring : "?";
    int index = 0;
    while (words[index] && strcmp(word, words[index]) != 0)
        index++;
    if (!words[index]) {
        lc_config_fail(config, "\"%s\" is \"%s\", an attention setting that Lacuna does not know", key, word);
        index = 0;
    }
    cJSON_Delete(value);
    return index;
}

static bool is_set(const cJSON *value) {
    return cJSON_IsNumber(value) ? value->valuedouble != 0
                                 : cJSON_IsTrue(value) || cJSON_IsString(value) || value->child;
}

static bool concerns_attention(const char *key) {
    for (int i = 0; i < LC_COUNT(harmless_keys); i++)
        if (strcmp(key, harmless_keys[i]) == 0)
            return false;
    for (int i = 0; i < LC_COUNT(attention_words); i++)
        if (strcasestr(key, attention_words[i]))
            return true;
    return false;
}

void lc_config_refuse_unread(lc_config *config, const char *type) {
    for (const cJSON *value = config->json->child; value; value = value->next)
        if (is_set(value) && concerns_attention(value->string))
            lc_config_fail(config,
                           "\"%s\" looks like an attention setting, and Lacuna does not know what it means for a model "
                           "of type %s. Remove it if the model ignores it, or write the layer's pattern in Lua",
                           value->string, type);
}
