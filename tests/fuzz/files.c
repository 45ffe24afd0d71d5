/* Fuzz targets for the files that the command reads: tensors, model configs and job files. */
#include <string.h>

#include "cli/problems.h"
#include "cli/safetensors.h"
#include "tests/fuzz/targets.h"

bool lc_fuzz_safetensors(const char *data, size_t bytes) {
    lc_tensor_file *file;
    lacuna_error err;
    if (lc_tensor_file_parse(data, bytes, &file, &err) != LACUNA_OK)
        return false;
    for (const char *name = "qkv"; *name; name++) {
        const lc_array *array = lc_tensor_file_find(file, (char[]){*name, 0});
        if (!array)
            continue;
        lc_label_array(array);
        size_t offset = (const char *)array->data - data;
        lc_fuzz_require(offset <= bytes && lc_array_bytes(array) <= bytes - offset, "a tensor lies in its file");
    }
    lc_tensor_file_free(file);
    return true;
}

bool lc_fuzz_config(const char *data, size_t bytes) {
    bool accepted = false;
    for (int gpus = 1; gpus <= 4; gpus *= 4) {
        lacuna_model *model;
        lacuna_error err;
        if (lacuna_model_parse(data, bytes, gpus, &model, &err) != LACUNA_OK)
            continue;
        lc_fuzz_require(model->kv_heads > 0 && model->heads % model->kv_heads == 0 && model->dim > 0 &&
                            model->layer_count > 0 && model->max_tokens > 0 && model->reach >= 0,
                        "a model's sizes are positive");
        for (int i = 0; i < model->layer_count; i++)
            lc_fuzz_require(model->layers[i].first_alike <= i && model->layers[i].cached_tokens >= 0,
                            "a layer is like itself or an earlier one");
        lacuna_model_free(model);
        accepted = true;
    }
    return accepted;
}

bool lc_fuzz_jobs(const char *data, size_t bytes) {
    /* Jobs name files. With no slash, plain or escaped, they stay in this folder. */
    if (memchr(data, '/', bytes) || memmem(data, bytes, "\\u002", strlen("\\u002")))
        return false;
    static const char config[] = "{\"model_type\": \"mistral\"}";
    lc_fuzz_write("config.json", config, strlen(config));
    lc_fuzz_write("jobs.json", data, bytes);
    lc_job_list list = {0};
    lacuna_error err;
    bool accepted = lc_list_jobs(&(lc_options){.jobs = "jobs.json"}, &list, &err) == LACUNA_OK;
    lc_job_list_free(&list);
    return accepted;
}
