/* What follows from a layer's description: its kind of decay, and the sizes of its state and weights. */
#include "gen/lua/layer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "runtime/problem.h"
#include "templates/base/random.h"

/* Exponential features keep two more numbers in each row of the state, padded to a whole step of a product. */
enum { PEAK_COLUMNS = 16, MOST_PROJECTED_DIM = 128, USUAL_SCANNED_DIM = 16, MOST_SCANNED_DIM = 64 };

const char *const lc_at_names[LC_AT_END] = {
    [LC_HEAD] = "head",
    [LC_HEADS] = "heads",
    [LC_AT_KEY] = "key",
    [LC_AT_VALUE] = "value",
    [LC_AT_CELL] = "cell",
    [LC_AT_DIM] = "dim",
    [LC_AT_VALUE_DIM] = "value_dim",
    [LC_AT_GATE] = "gate",
    [LC_AT_KEY_GATE] = "key_gate",
    [LC_AT_VALUE_GATE] = "value_gate",
    [LC_AT_V] = "v",
    [LC_AT_OUT_GATE] = "out_gate",
    [LC_AT_SQUARE] = "square",
};

#define SIZES (LC_BIT(LC_AT_DIM) | LC_BIT(LC_AT_VALUE_DIM))
#define OF_HEAD (SIZES | LC_BIT(LC_HEAD) | LC_BIT(LC_HEADS))
#define OF_KEY (LC_BIT(LC_AT_KEY) | LC_BIT(LC_AT_KEY_GATE))
#define OF_VALUE (LC_BIT(LC_AT_VALUE) | LC_BIT(LC_AT_VALUE_GATE))

const lc_role_facts lc_roles[LC_ROLES] = {
    [LC_DECAY] = {"decay", OF_HEAD | LC_BIT(LC_AT_GATE) | OF_KEY | OF_VALUE | LC_BIT(LC_AT_CELL)},
    [LC_WRITE] = {"write", OF_HEAD | LC_BIT(LC_AT_GATE) | OF_VALUE},
    [LC_BONUS] = {"bonus", OF_HEAD | LC_BIT(LC_AT_KEY)},
    [LC_FEATURE] = {"feature", LC_BIT(LC_SCORE) | SIZES | LC_BIT(LC_AT_SQUARE)},
    [LC_PEAK] = {"peak", LC_BIT(LC_SCORE) | SIZES | LC_BIT(LC_AT_SQUARE)},
    [LC_SCALE] = {"scale", OF_HEAD},
    [LC_OUTPUT] = {"output",
                   LC_BIT(LC_SCORE) | OF_HEAD | LC_BIT(LC_AT_VALUE) | LC_BIT(LC_AT_V) | LC_BIT(LC_AT_OUT_GATE)},
};

lc_decay_kind lc_decay_kind_of(const lc_layer *layer) {
    uint64_t decay = layer->functions[LC_DECAY]->variables;
    if ((decay | layer->functions[LC_WRITE]->variables) & (OF_VALUE | LC_BIT(LC_AT_CELL)))
        return LC_CELL_DECAY;
    return decay & OF_KEY           ? LC_KEY_DECAY
           : decay & LC_OF_TOKEN    ? LC_STEP_DECAY
           : layer->given[LC_DECAY] ? LC_HEAD_DECAY
                                    : LC_NO_DECAY;
}

int lc_usual_dim(const lc_layer *layer) {
    return layer && !layer->compressed_keys && lc_decay_kind_of(layer) == LC_CELL_DECAY ? USUAL_SCANNED_DIM : 0;
}

lacuna_layer_shape lc_layer_shape(const lc_layer *layer, const lacuna_problem *problem) {
    if (!layer || layer->compressed_keys)
        return (lacuna_layer_shape){0};
    return (lacuna_layer_shape){
        .state_rows = problem->value_dim + layer->normalised,
        .state_columns = layer->projected ? layer->projected + PEAK_COLUMNS * layer->given[LC_PEAK] : problem->dim,
        .gate_columns = lc_layer_reads(layer, LC_AT_KEY_GATE)     ? problem->dim
                        : lc_layer_reads(layer, LC_AT_VALUE_GATE) ? problem->value_dim
                                                                  : lc_layer_reads(layer, LC_AT_GATE),
        .out_gate_columns = lc_layer_reads(layer, LC_AT_OUT_GATE) ? problem->value_dim : 0,
    };
}

int lc_sized_inputs(const lc_pattern *pattern, const lacuna_problem *problem,
                    lacuna_input_declaration out[LACUNA_MAX_INPUTS]) {
    int count;
    const lacuna_input_declaration *declared = lc_graph_inputs(pattern->graph, &count);
    const lc_layer *layer = pattern->layer;
    for (int i = 0; i < count; i++) {
        out[i] = declared[i];
        if (!layer)
            continue;
        int index = layer->indexed_by[i];
        int keys = index == LC_AT_KEY || index == LC_AT_CELL ? problem->dim : 1;
        int values = index == LC_AT_VALUE || index == LC_AT_CELL ? problem->value_dim : 1;
        if (layer->compressed_keys)
            out[i].weight_rows = layer->compressed_keys;
        else if (i == layer->projection_input)
            out[i].weight_rows = layer->projected, out[i].entries = problem->dim;
        else
            out[i].weight_rows = 1, out[i].entries = keys * values, out[i].sharing = LACUNA_PER_HEAD;
    }
    return count;
}

lacuna_status lc_check_layer_problem(const lc_pattern *pattern, const lacuna_problem *problem, lacuna_error *err) {
    const lc_layer *layer = pattern ? pattern->layer : NULL;
    if (!layer && problem->operation == LACUNA_LINEAR)
        return lc_fail(err, LACUNA_INVALID, "the operation 'linear' needs a script that describes a linear layer");
    if (!layer)
        return LACUNA_OK;
    if (problem->operation == LACUNA_BACKWARD)
        return lc_fail(err, LACUNA_INVALID,
                       "'%s' is a linear layer, and linear layers have no gradients: they are for inference",
                       pattern->name);
    if (problem->operation != LACUNA_LINEAR)
        return lc_fail(err, LACUNA_INVALID, "'%s' is a linear layer, so its operation is 'linear'", pattern->name);
    if (problem->page_size || problem->options & (LACUNA_FP8_CACHE | LACUNA_ROLLING_CACHE | LACUNA_DROPOUT))
        return lc_fail(err, LACUNA_INVALID,
                       "'%s' is a linear layer, which has no dropout, and no paged, rolling or FP8 cache",
                       pattern->name);
    if (layer->compressed_keys) {
        lacuna_problem attention = *problem;
        attention.operation = LACUNA_ATTENTION;
        return lc_problem_complete(&attention, err);
    }
    int most = layer->projected                           ? MOST_PROJECTED_DIM
               : lc_decay_kind_of(layer) == LC_CELL_DECAY ? MOST_SCANNED_DIM
                                                          : problem->dim;
    if (problem->dim > most)
        return lc_fail(err, LACUNA_INVALID, "'%s' takes a dim of at most %d, but this is %d", pattern->name, most,
                       problem->dim);
    return LACUNA_OK;
}

/* The sum of four uniform numbers, which is near enough to a standard normal one. */
static float draw_normal(int64_t stream, int64_t index) {
    double sum = 0;
    for (int i = 0; i < 4; i++)
        sum += (double)lc_random_hash(4 * stream + i, index) * 0x1p-31;
    return (float)((sum - 2) * sqrt(3));
}

lacuna_status lc_sample_weights(const lc_pattern *pattern, const lacuna_problem *problem,
                                lacuna_input inputs[LACUNA_MAX_INPUTS], lacuna_error *err) {
    lacuna_problem complete = *problem;
    complete.value_dim = problem->value_dim ? problem->value_dim : problem->dim;
    lacuna_input_declaration sized[LACUNA_MAX_INPUTS];
    for (int i = 0, count = lc_sized_inputs(pattern, &complete, sized); i < count; i++) {
        int64_t columns = (int64_t)sized[i].entries * (sized[i].sharing == LACUNA_PER_HEAD ? problem->heads : 1);
        float spread = columns ? 1 : 1 / sqrtf((float)problem->k_len);
        columns = columns ? columns : problem->k_len;
        if (sized[i].weight_rows * (double)columns > LC_MOST_SAMPLED_ELEMENTS)
            return lc_fail(err, LACUNA_INVALID,
                           "a sample of the input '%s' would have over %d elements; use a smaller problem",
                           sized[i].name, LC_MOST_SAMPLED_ELEMENTS);
        float *data = malloc(sized[i].weight_rows * columns * sizeof *data);
        if (!data)
            return lc_no_memory(err);
        for (int64_t at = 0; at < sized[i].weight_rows * columns; at++)
            data[at] = spread * draw_normal(i, at);
        inputs[i] =
            (lacuna_input){data, .row_stride = columns, .rows = sized[i].weight_rows, .columns = (int32_t)columns};
    }
    return LACUNA_OK;
}

lc_hash lc_hash_with_layer(lc_hash hash, const lc_layer *layer) {
    uint64_t added[2];
    memcpy(added, (double[]){layer->epsilon, layer->floor}, sizeof added);
    hash = lc_hash_format("%s %d %d %d %d %d %d %d %d %" PRIx64 " %" PRIx64, hash.text, layer->reads_first,
                          layer->normalised, layer->given[LC_PEAK], layer->projected, layer->compressed_keys,
                          layer->projection_input, layer->key_mix_input, layer->value_mix_input, added[0], added[1]);
    for (int role = 0; !layer->compressed_keys && role < LC_ROLES; role++)
        hash = lc_hash_format("%s %" PRIx64, hash.text, layer->functions[role]->hash);
    return hash;
}

void lc_describe_layer(const lc_layer *layer, char *text, size_t bytes) {
    static const char *const decays[] = {"no decay", "a decay for each head", "a decay for each step",
                                         "a decay for each key channel", "a decay for each cell of the state"};
    if (layer->compressed_keys)
        snprintf(text, bytes, "dense attention over %d keys that are mixed along the sequence", layer->compressed_keys);
    else
        snprintf(text, bytes, "a recurrence with %s%s%s%s", decays[lc_decay_kind_of(layer)],
                 layer->projected           ? ", on projected features"
                 : layer->given[LC_FEATURE] ? ", on mapped features"
                                            : "",
                 layer->normalised ? ", normalised" : "", layer->reads_first ? ", read before its update" : "");
}

void lc_point_at_cell(lc_point *point, const lacuna_problem *problem, int head, int value, int key) {
    lc_value *at = point->variables;
    at[LC_HEAD].integer = head;
    at[LC_HEADS].integer = problem->heads;
    at[LC_AT_DIM].integer = problem->dim;
    at[LC_AT_VALUE_DIM].integer = problem->value_dim;
    at[LC_AT_KEY].integer = (int64_t)head * problem->dim + key;
    at[LC_AT_VALUE].integer = (int64_t)head * problem->value_dim + value;
    at[LC_AT_CELL].integer = at[LC_AT_VALUE].integer * problem->dim + key;
}
