/* A linear layer, as its script describes it: a recurrence, or keys that are compressed along the sequence. */
#ifndef LC_LAYER_H
#define LC_LAYER_H

#include "gen/lua/pattern.h"

/* The fields of a function's argument `at`, besides LC_HEAD and LC_HEADS. A first argument before `at` is LC_SCORE. */
enum {
    LC_AT_KEY = LC_PATTERN_VARIABLES, /* head * dim + the key channel */
    LC_AT_VALUE,                      /* head * value_dim + the value channel */
    LC_AT_CELL,                       /* LC_AT_VALUE * dim + the key channel */
    LC_AT_DIM,
    LC_AT_VALUE_DIM,
    /* The rest are floats, and change from token to token. */
    LC_AT_GATE,
    LC_AT_KEY_GATE,
    LC_AT_VALUE_GATE,
    LC_AT_V,
    LC_AT_OUT_GATE,
    LC_AT_SQUARE,
    LC_AT_END
};

#define LC_OF_TOKEN (LC_BIT(LC_SCORE) | (LC_BIT(LC_AT_END) - LC_BIT(LC_AT_GATE)))

extern const char *const lc_at_names[LC_AT_END]; /* NULL for a variable that is no such field */

typedef enum { LC_DECAY, LC_WRITE, LC_BONUS, LC_FEATURE, LC_PEAK, LC_SCALE, LC_OUTPUT, LC_ROLES } lc_role;

typedef struct {
    const char *name;
    uint64_t variables; /* what the function may depend on */
} lc_role_facts;

extern const lc_role_facts lc_roles[LC_ROLES];

typedef struct lc_layer {
    lc_expr functions[LC_ROLES]; /* floats; those that the script leaves out change nothing */
    bool given[LC_ROLES];
    uint64_t variables; /* what any of them depends on */
    bool reads_first, normalised;
    double epsilon, floor;
    int projected, compressed_keys;                       /* rows of the projection, and of the mixing weights; or 0 */
    int projection_input, key_mix_input, value_mix_input; /* or -1 */
    int indexed_by[LACUNA_MAX_INPUTS];                    /* the variable that picks each weight, or 0 */
} lc_layer;

/* How finely the decay varies, which decides the kernel. Each includes those before it. */
typedef enum { LC_NO_DECAY, LC_HEAD_DECAY, LC_STEP_DECAY, LC_KEY_DECAY, LC_CELL_DECAY } lc_decay_kind;

lc_decay_kind lc_decay_kind_of(const lc_layer *layer);

static inline bool lc_layer_reads(const lc_layer *layer, int variable) { return layer->variables >> variable & 1; }

/* The dim that suits the layer, which may be NULL, if that is not the usual size of a head. Otherwise 0. */
int lc_usual_dim(const lc_layer *layer);

/* These take a problem that is complete. */
lacuna_layer_shape lc_layer_shape(const lc_layer *layer, const lacuna_problem *problem);
/* The pattern's inputs, with the sizes that the problem gives a layer's weights. Returns their count. */
int lc_sized_inputs(const lc_pattern *pattern, const lacuna_problem *problem,
                    lacuna_input_declaration out[LACUNA_MAX_INPUTS]);

/* These take any problem. */

/* Fails if the problem asks a layer for anything but LACUNA_LINEAR, or a mask for that, or if the layer cannot do it.
 */
lacuna_status lc_check_layer_problem(const lc_pattern *pattern, const lacuna_problem *problem, lacuna_error *err);
/* Seeded weights, to be freed by lc_sample_inputs_free. */
lacuna_status lc_sample_weights(const lc_pattern *pattern, const lacuna_problem *problem,
                                lacuna_input inputs[LACUNA_MAX_INPUTS], lacuna_error *err);

lc_hash lc_hash_with_layer(lc_hash hash, const lc_layer *layer); /* Adds all that the layer means. */
void lc_describe_layer(const lc_layer *layer, char *text, size_t bytes);

/* Sets the integer variables of a point to one cell of one head's state. */
void lc_point_at_cell(lc_point *point, const lacuna_problem *problem, int head, int value, int key);

#endif
