/* Hugging Face configs. The expected values are what the configuration classes of transformers give. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#include "include/lacuna_compiler.h"

/* The configs below have ' for ". */
static lacuna_status parse(const char *config, int gpus, lacuna_model **model, lacuna_error *err) {
    char text[1024];
    snprintf(text, sizeof text, "%s", config);
    for (char *c = text; (c = strchr(c, '\''));)
        *c = '"';
    return lacuna_model_parse(text, strlen(text), gpus, model, err);
}

static lacuna_model *read_model(const char *config, int gpus) {
    lacuna_model *model;
    lacuna_error err;
    cr_assert_eq(parse(config, gpus, &model, &err), LACUNA_OK, "%s: %s", config, err.message);
    return model;
}

static const struct {
    const char *config;
    int layers, heads, kv_heads, dim;
    const char *cycle; /* a letter for each layer's pattern, repeated over the layers */
    const char *patterns[2];
} models[] = {
    {"{'model_type': 'llama'}", 32, 32, 32, 128, "a", {"causal "}},
    {"{'model_type': 'llama', 'hidden_size': 2048, 'num_key_value_heads': 8, 'head_dim': null, 'sliding_window': null}",
     32,
     32,
     8,
     64,
     "a",
     {"causal "}},
    {"{'model_type': 'mistral'}", 32, 32, 8, 128, "a", {"sliding_window window=4096"}},
    {"{'model_type': 'mistral', 'sliding_window': null, 'num_key_value_heads': null}",
     32,
     32,
     32,
     128,
     "a",
     {"causal "}},
    {"{'model_type': 'mistral', 'num_hidden_layers': 2, 'layer_types': ['full_attention', 'sliding_attention']}",
     2,
     32,
     8,
     128,
     "ab",
     {"causal ", "sliding_window window=4096"}},
    {"{'model_type': 'mixtral', 'num_local_experts': 8}", 32, 32, 8, 128, "a", {"causal "}},
    {"{'model_type': 'qwen2', 'sliding_window': 131072, 'max_window_layers': 2, 'use_sliding_window': false}",
     32,
     32,
     32,
     128,
     "a",
     {"causal "}},
    {"{'model_type': 'qwen3', 'hidden_size': 1024, 'num_hidden_layers': 5, 'max_window_layers': 3, "
     "'use_sliding_window': true}",
     5,
     32,
     32,
     128,
     "aaabb",
     {"causal ", "sliding_window window=4096"}},
    {"{'model_type': 'qwen2_moe', 'qkv_bias': true, 'num_hidden_layers': 6, 'max_window_layers': 3, "
     "'use_sliding_window': true}",
     6,
     16,
     16,
     128,
     "babaaa",
     {"causal ", "sliding_window window=4096"}},
    {"{'model_type': 'qwen3_moe', 'use_sliding_window': true}", 24, 32, 4, 64, "a", {"sliding_window window=4096"}},
    {"{'model_type': 'gemma2', 'sliding_window_size': 4096}",
     26,
     8,
     4,
     256,
     "ab",
     {"softcap cap=50 window=4096", "softcap cap=50 window=none"}},
    {"{'model_type': 'gemma2', 'attn_logit_softcapping': null}",
     26,
     8,
     4,
     256,
     "ab",
     {"sliding_window window=4096", "causal "}},
    {"{'model_type': 'gemma3', 'text_config': {'num_hidden_layers': 34, 'sliding_window': 1024}, 'vision_config': "
     "{'num_attention_heads': 16}}",
     34,
     8,
     4,
     256,
     "aaaaab",
     {"sliding_window window=1024", "causal "}},
    {"{'model_type': 'gemma3_text', 'sliding_window_pattern': 3, 'sliding_window': 512, 'use_bidirectional_attention': "
     "true}",
     26,
     8,
     4,
     256,
     "aab",
     {"local window=512", "dense "}},
    {"{'model_type': 'gpt_oss'}", 36, 64, 8, 64, "ab", {"gpt_oss window=128", "gpt_oss window=none"}},
    {"{'model_type': 'llama4', 'text_config': {'no_rope_layers': [], 'attn_temperature_tuning': 4}}",
     48,
     40,
     8,
     128,
     "aaab",
     {"chunked chunk=8192", "causal "}},
    {"{'model_type': 'llama4_text', 'num_hidden_layers': 3, 'no_rope_layers': [0, 1, 1]}",
     3,
     40,
     8,
     128,
     "baa",
     {"chunked chunk=8192", "causal "}},
    {"{'model_type': 'llama4_text', 'attention_chunk_size': null}", 48, 40, 8, 128, "a", {"causal "}},
    {"{'model_type': 'modernbert', 'position_embedding_type': 'absolute'}",
     22,
     12,
     12,
     64,
     "abb",
     {"dense ", "local window=128"}},
    {"{'model_type': 'longformer', 'num_hidden_layers': 2, 'attention_window': [64, 512], 'attention_mode': "
     "'longformer'}",
     2,
     12,
     12,
     64,
     "ab",
     {"longformer window=64", "longformer window=512"}},
    {"{'model_type': 'big_bird'}", 12, 12, 12, 64, "a", {"bigbird_itc block=64 random=3"}},
    {"\xEF\xBB\xBF{'model_type': 'big_bird',\r\n'attention_type': 'original_full'}\r\n",
     12,
     12,
     12,
     64,
     "a",
     {"dense "}},
};

Test(model, layers_follow_the_class_of_the_config) {
    for (size_t m = 0; m < sizeof models / sizeof *models; m++) {
        lacuna_model *model = read_model(models[m].config, 0);
        cr_expect(model->layer_count == models[m].layers && model->heads == models[m].heads &&
                      model->kv_heads == models[m].kv_heads && model->dim == models[m].dim,
                  "%s", models[m].config);
        const char *cycle = models[m].cycle;
        for (int i = 0; i < model->layer_count; i++) {
            const char letter = cycle[i % strlen(cycle)];
            char text[160];
            snprintf(text, sizeof text, "%s %s", model->layers[i].pattern, model->layers[i].parameters);
            cr_expect_str_eq(text, models[m].patterns[letter - 'a'], "layer %d of %s is %s", i, models[m].config, text);
            cr_expect_eq(model->layers[i].first_alike, strchr(cycle, letter) - cycle);
        }
        lacuna_model_free(model);
    }
}

Test(model, gemma_scales_by_its_own_scalar) {
    lacuna_model *model = read_model(
        "{'model_type': 'gemma2', 'head_dim': 128, 'query_pre_attn_scalar': 144, 'torch_dtype': 'float16'}", 0);
    cr_expect_float_eq(model->scale, 1.0 / 12, 1e-15);
    cr_expect_eq(model->dtype, LACUNA_FP16);
    lacuna_model_free(model);
}

Test(model, reach_adds_up_over_windows_but_not_over_chunks) {
    const struct {
        const char *config;
        int reach, cached_tokens;
    } cases[] = {
        {"{'model_type': 'mistral'}", 32 * 4095, 4096},
        {"{'model_type': 'gpt_oss'}", LACUNA_MAX_LENGTH, 128},
        {"{'model_type': 'llama4_text', 'num_hidden_layers': 3}", 8191, 8192},
        {"{'model_type': 'longformer'}", 12 * 256, 0},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        lacuna_model *model = read_model(cases[i].config, 0);
        cr_expect_eq(model->reach, cases[i].reach, "%s", cases[i].config);
        cr_expect_eq(model->layers[0].cached_tokens, cases[i].cached_tokens, "%s", cases[i].config);
        lacuna_model_free(model);
    }
}

Test(model, tensor_parallelism_divides_heads_and_copies_the_last_key_head) {
    const int expected[][3] = {{2, 16, 4}, {8, 4, 1}, {16, 2, 1}};
    for (int i = 0; i < 3; i++) {
        lacuna_model *model = read_model("{'model_type': 'mistral'}", expected[i][0]);
        cr_expect(model->heads == expected[i][1] && model->kv_heads == expected[i][2]);
        lacuna_model_free(model);
    }
    lacuna_model *model;
    cr_expect_eq(parse("{'model_type': 'mistral'}", 3, &model, NULL), LACUNA_INVALID);
}

Test(model, what_is_not_understood_is_named_in_an_error) {
    const char *const cases[][2] = {
        {"{'model_type': 'falcon'}", "falcon"},
        {"{'hidden_size': 64}", "model_type"},
        {"[1]", "model_type"},
        {"", "JSON"},
        {"{'model_type': 'llama',\n\n}", "line 3"},
        {"{'model_type': 'llama'} {}", "JSON"},
        {"{'model_type': 'llama', 'sliding_window': 4096}", "sliding_window"},
        {"{'model_type': 'llama', 'is_causal': false}", "is_causal"},
        {"{'model_type': 'llama', 'kv_lora_rank': 512}", "kv_lora_rank"},
        {"{'model_type': 'llama', 'num_hidden_layers': 1e9}", "limit"},
        {"{'model_type': 'llama', 'num_attention_heads': 0}", "num_attention_heads"},
        {"{'model_type': 'llama', 'num_key_value_heads': 5}", "multiple"},
        {"{'model_type': 'mistral', 'sliding_window': '4096'}", "whole number"},
        {"{'model_type': 'mistral', 'sliding_window': 8, 'sliding_window': null}", "twice"},
        {"{'model_type': 'qwen2', 'dual_chunk_attention_config': {'chunk_size': 8}}", "dual_chunk_attention_config"},
        {"{'model_type': 'qwen2', 'num_hidden_layers': 1, 'layer_types': ['sliding_attention']}", "turns off"},
        {"{'model_type': 'qwen3', 'num_hidden_layers': 1, 'layer_types': ['linear_attention']}", "linear_attention"},
        {"{'model_type': 'gpt_oss', 'layer_types': ['full_attention']}", "36 layers"},
        {"{'model_type': 'gemma2', 'use_bidirectional_attention': true}", "use_bidirectional_attention"},
        {"{'model_type': 'gemma3', 'sliding_window': 512}", "sliding_window"},
        {"{'model_type': 'longformer', 'attention_window': 511}", "even"},
        {"{'model_type': 'longformer', 'attention_window': []}", "attention_window"},
        {"{'model_type': 'big_bird', 'attention_type': 'simulated_sparse'}", "simulated_sparse"},
        {"{'model_type': 'big_bird', 'position_embedding_type': 'relative_key'}", "relative_key"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        lacuna_model *model;
        lacuna_error err = {0};
        cr_expect_eq(parse(cases[i][0], 0, &model, &err), LACUNA_INVALID, "%s", cases[i][0]);
        cr_expect(!model && strstr(err.message, cases[i][1]), "%s gave: %s", cases[i][0], err.message);
    }
}
