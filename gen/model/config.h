/* A Hugging Face config while it is read, and the families of models that can read one. */
#ifndef LC_CONFIG_H
#define LC_CONFIG_H

#include <cJSON.h>

#include "include/lacuna_analysis.h"

/* Reading a key removes it, so that what is left at the end is what no one understood. The first failure sticks, and
 * later reads give harmless values. */
typedef struct {
    cJSON *json;
    lacuna_status status;
    lacuna_error *err;
} lc_config;

void lc_config_fail(lc_config *config, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Removes the key and returns its value, which the caller deletes, or NULL. */
cJSON *lc_config_take(lc_config *config, const char *key);
/* The value as a whole number from `least` up. */
int lc_config_as_number(lc_config *config, const char *key, const cJSON *value, int least);

/* A whole number from 1 up. `absent` and `null` stand for the key in those cases; a negative one is an error. */
int lc_config_size(lc_config *config, const char *key, int absent, int null);
/* A number above 0; null is 0. */
double lc_config_real(lc_config *config, const char *key, double absent);
/* Absent and null are false. */
bool lc_config_flag(lc_config *config, const char *key);
/* The index of the key's string among `words`, which end with NULL. Absent and null are 0. */
int lc_config_word(lc_config *config, const char *key, const char *const *words);

/* Fails if a key is left that is set, and whose name suggests that it changes attention. */
void lc_config_refuse_unread(lc_config *config, const char *type);

/* The defaults of a configuration class. A kv_heads of 0 means heads, and a dim of 0 means hidden / heads. */
typedef struct lc_family {
    const char *type;
    int layers, hidden, heads, kv_heads, dim, max_tokens;
    /* Describes each layer, and sets the model's `causal`, `reach` and `note`, and its scale if it is unusual. */
    void (*read_layers)(lc_config *config, lacuna_model *model);
} lc_family;

extern const lc_family lc_families[]; /* A row of zeros ends it. */

#endif
