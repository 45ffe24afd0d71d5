/* Follows the recurrence of some rows of one state, and works out how much rounding may change each result. */
#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

#include "common/error.h"
#include "common/half.h"
#include "gen/lua/layer_script.h"
#include "gen/reference/layer.h"
#include "templates/base/random.h"

enum { MOST_COLUMNS = 272, MOST_ROWS = 513, REMEMBERED = 1 << 15 };

/* Each term passes through up to four roundings, whose errors add as independent ones do. Together they have a standard
 * deviation below one rounding's bound, and this many bounds cover any number of elements. */
static const double ROUNDINGS = 6;
static const double KEY_FACTOR = 16384; /* see templates/linear/project.cu */

typedef struct {
    double value, energy; /* the sum of the terms, and of their squares */
} cell;

typedef struct {
    lua_State *lua;
    const lc_layer *layer;
    const lacuna_problem *problem;
    const lacuna_call *call;
    const lc_band *band;
    lc_expected_visitor *visit;
    void *context;
    lc_held_tokens tokens;
    int rows, columns;       /* of `state`; a normaliser's row comes last */
    double rounding, finest; /* the dtype's relative error, and the size below which its error is absolute */
    double peak;
    lc_point point;
    double q[MOST_COLUMNS], k[MOST_COLUMNS], factors[MOST_COLUMNS];
    cell reads[MOST_ROWS];
    /* Answers by the hash of their question. Inputs of 16 bits repeat often, and the interpreter is slow. */
    struct {
        uint64_t question;
        double answer;
    } remembered[REMEMBERED];
    cell state[];
} walk;

static double ask(walk *w, lc_role role) {
    lc_expr function = w->layer->functions[role];
    if (!w->layer->given[role])
        return function->op == LC_CONSTANT ? function->value.real : w->point.variables[LC_SCORE].real;
    lc_value used[LC_AT_END];
    int count = 0;
    for (uint64_t rest = function->variables; rest; rest &= rest - 1)
        used[count++] = w->point.variables[__builtin_ctzll(rest)];
    uint64_t question = XXH3_64bits_withSeed(used, count * sizeof *used, role);
    typeof(*w->remembered) *slot = &w->remembered[question % REMEMBERED];
    if (slot->question != question)
        *slot = (typeof(*slot)){question, lc_ask_layer(w->lua, role, &w->point)};
    return slot->answer;
}

static double ask_of(walk *w, lc_role role, double x) {
    w->point.variables[LC_SCORE].real = x;
    return ask(w, role);
}

static double token_element(const walk *w, const lacuna_tensor *tensor, int token, int head, int column, int bytes) {
    const void *row = lc_tensor_row(tensor, bytes, w->tokens.entry, w->tokens.row + token, head);
    return lc_load_element(w->problem->dtype, bytes, row, column);
}

static int state_row(const walk *w, int row) {
    return row < w->band->values ? w->band->first_value + row : w->problem->value_dim;
}

/* Moves the point to a cell, with the gate that the token has there. */
static void move_to(walk *w, int token, int row, int column) {
    lc_point_at_cell(&w->point, w->problem, w->band->head, state_row(w, row), column);
    int gate = lc_layer_reads(w->layer, LC_AT_KEY_GATE)     ? LC_AT_KEY_GATE
               : lc_layer_reads(w->layer, LC_AT_VALUE_GATE) ? LC_AT_VALUE_GATE
                                                            : LC_AT_GATE;
    if (lc_layer_reads(w->layer, gate))
        w->point.variables[gate].real = token_element(w, &w->call->gate, token, w->band->head,
                                                      gate == LC_AT_KEY_GATE     ? column
                                                      : gate == LC_AT_VALUE_GATE ? state_row(w, row)
                                                                                 : 0,
                                                      w->problem->options & LACUNA_FLOAT32_GATE ? 4 : 2);
}

/* A row of q or k, projected if the layer has a projection. Returns its length. */
static int load_row(walk *w, const lacuna_tensor *tensor, int token, double *to) {
    const lc_layer *layer = w->layer;
    double row[MOST_COLUMNS], square = 0;
    int dim = w->problem->dim, kv_head = w->band->head / (w->call->heads / w->call->kv_heads);
    for (int i = 0; i < dim; i++) {
        to[i] = row[i] = token_element(w, tensor, token, kv_head, i, 2);
        square += row[i] * row[i];
    }
    w->point.variables[LC_AT_SQUARE].real = square;
    for (int feature = 0; feature < layer->projected; feature++) {
        const lacuna_input *matrix = &w->call->inputs[layer->projection_input];
        const float *weights = (const float *)matrix->data + feature * matrix->row_stride;
        to[feature] = 0;
        for (int i = 0; i < dim; i++)
            to[feature] += weights[i] * row[i];
    }
    return layer->projected ? layer->projected : dim;
}

static double peak_of(walk *w, const double *row) {
    double peak = -INFINITY;
    for (int i = 0; i < w->layer->projected; i++)
        peak = fmax(peak, ask_of(w, LC_PEAK, row[i]));
    return peak;
}

static void load_features(walk *w, bool queries, int token) {
    double *to = queries ? w->q : w->k, sum = 0;
    int count = load_row(w, queries ? &w->call->q : &w->call->k, token, to);
    bool exponential = w->layer->given[LC_PEAK];
    double peak = exponential && queries ? peak_of(w, to) : w->peak;
    for (int i = 0; i < count; i++) {
        to[i] = ask_of(w, LC_FEATURE, to[i]);
        if (exponential)
            sum += to[i] = queries ? exp(to[i] - peak) + w->layer->floor : exp(to[i] - peak) * KEY_FACTOR;
    }
    if (exponential)
        to[count] = queries ? sum * w->layer->floor * KEY_FACTOR : 1;
}

/* Brings a state of exponential features to the peak over its keys and the call's. */
static void raise_peak(walk *w) {
    int features = w->layer->projected;
    cell *last = w->state + (w->rows - 1) * w->columns, *stored_peak = last + features + 1;
    w->peak = last[features].value > 0 ? stored_peak->value : -INFINITY;
    for (int token = 0; token < w->tokens.count; token++) {
        lc_script_of(w->lua)->deadline_s = 0;
        load_row(w, &w->call->k, token, w->k);
        w->peak = fmax(w->peak, peak_of(w, w->k));
    }
    double factor = exp(fmin(stored_peak->value - w->peak, 0));
    for (int i = 0; i < w->rows * w->columns; i++)
        w->state[i].value *= i % w->columns < features ? factor : 1;
    stored_peak->value = w->peak;
}

static void advance_row(walk *w, int token, int row, bool is_read) {
    bool own_decay = row == 0 || lc_decay_kind_of(w->layer) == LC_CELL_DECAY;
    bool each_column = lc_decay_kind_of(w->layer) >= LC_KEY_DECAY;
    for (int column = 0; own_decay && column < w->columns; column++) {
        if (column == 0 || each_column)
            move_to(w, token, row, column);
        w->factors[column] = column == 0 || each_column ? exp(ask(w, LC_DECAY)) : w->factors[0];
    }
    double v = row < w->band->values ? token_element(w, &w->call->v, token, w->band->head, state_row(w, row), 2) : 1;
    double written = ask(w, LC_WRITE) * v;
    cell *cells = w->state + row * w->columns, read = {0};
    for (int column = 0; column < w->columns; column++) {
        double factor = w->factors[column], added = written * w->k[column];
        double size = (fabs(written) + w->finest) * (fabs(w->k[column]) + w->finest);
        cell before = cells[column];
        cell seen = cells[column] =
            (cell){before.value * factor + added, before.energy * factor * factor + size * size};
        if (!is_read)
            continue;
        if (w->layer->reads_first) {
            move_to(w, token, row, column);
            double bonus = ask(w, LC_BONUS);
            seen = (cell){before.value + bonus * added, before.energy + bonus * bonus * size * size};
        }
        double q = w->q[column];
        read.value += q * seen.value;
        read.energy += (q * q + w->finest * w->finest) * (seen.energy + seen.value * seen.value);
    }
    w->reads[row] = read;
}

static void report_token(walk *w, int token) {
    const lacuna_call *call = w->call;
    const lc_band *band = w->band;
    double factor = call->scale != 0 ? call->scale : ask(w, LC_SCALE), mean_square = 0;
    if (w->layer->normalised)
        factor /= factor * w->reads[band->values].value + w->layer->epsilon;
    for (int row = 0; row < band->values; row++)
        mean_square += w->reads[row].value * w->reads[row].value / band->values;
    double normaliser_spread = w->layer->normalised ? fabs(factor) * sqrt(w->reads[band->values].energy) : 0;
    for (int row = 0; row < band->values; row++) {
        int value = state_row(w, row), bytes = w->problem->options & LACUNA_FLOAT32_OUT ? 4 : 2;
        double y = factor * w->reads[row].value;
        double spread =
            fabs(factor) * (sqrt(w->reads[row].energy + mean_square) + 4 * w->finest) + fabs(y) * normaliser_spread;
        move_to(w, token, row, 0);
        w->point.variables[LC_AT_V].real = token_element(w, &call->v, token, band->head, value, 2);
        if (call->layer.out_gate_columns)
            w->point.variables[LC_AT_OUT_GATE].real = token_element(w, &call->out_gate, token, band->head, value, 2);
        double out = ask_of(w, LC_OUTPUT, y), error = ROUNDINGS * w->rounding * spread;
        error = fmax(fabs(ask_of(w, LC_OUTPUT, y + error) - out), fabs(ask_of(w, LC_OUTPUT, y - error) - out));
        void *address = lc_element_at(&call->out, w->tokens.entry, w->tokens.row + token, band->head, value, bytes);
        w->visit(&(lc_expected){band, false, token, value, address, bytes, out,
                                error + lc_half_spacing(w->problem->dtype, out)},
                 w->context);
    }
}

static float *state_cell(const walk *w, const lacuna_tensor *state, int index) {
    return lc_element_at(state, w->band->batch, state_row(w, index / w->columns), w->band->head, index % w->columns, 4);
}

static void report_state(const walk *w) {
    for (int i = 0; w->call->state_out.data && i < w->rows * w->columns; i++) {
        cell c = w->state[i];
        double error = ROUNDINGS * w->rounding * (sqrt(c.energy + c.value * c.value) + 4 * w->finest);
        w->visit(&(lc_expected){w->band, true, state_row(w, i / w->columns), i % w->columns,
                                state_cell(w, &w->call->state_out, i), 4, c.value, error},
                 w->context);
    }
}

static void follow(lua_State *lua, void *data) {
    walk *w = data;
    const lc_band *band = w->band;
    w->lua = lua;
    lc_script_enter(lua, &(lc_place){.batch = band->batch, .inputs = w->call->inputs});
    lc_point_at_cell(&w->point, w->problem, band->head, 0, 0);
    for (int i = 0; w->call->state_in.data && i < w->rows * w->columns; i++) {
        double value = *state_cell(w, &w->call->state_in, i);
        w->state[i] = (cell){value, value * value};
    }
    if (w->layer->given[LC_PEAK] && w->tokens.count > 0)
        raise_peak(w);
    for (int token = 0; token < w->tokens.count; token++) {
        lc_script_of(lua)->deadline_s = 0; /* the limit on time is for each token */
        bool is_read = token + 1 == w->tokens.count || lc_random_hash(band->head, token) % band->token_step == 0;
        load_features(w, false, token);
        if (is_read)
            load_features(w, true, token);
        for (int row = 0; row < w->rows; row++)
            advance_row(w, token, row, is_read);
        if (is_read)
            report_token(w, token);
    }
    report_state(w);
}

lacuna_status lc_follow_band(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                             const lc_band *band, lc_expected_visitor *visit, void *context, lacuna_error *err) {
    lacuna_problem sized = *problem;
    sized.heads = call->heads;
    int rows = band->values + pattern->layer->normalised, columns = call->layer.state_columns;
    walk *w = calloc(1, sizeof *w + sizeof(cell) * rows * columns);
    if (!w)
        return lc_no_memory(err);
    w->layer = pattern->layer, w->problem = &sized, w->call = call, w->band = band;
    w->visit = visit, w->context = context, w->rows = rows, w->columns = columns;
    w->tokens = lc_held_sequence_of(problem, call, band->batch).queries;
    w->rounding = lc_half_spacing(problem->dtype, 1) / 2;
    w->finest = problem->dtype == LACUNA_FP16 ? 0x1p-14 : 0x1p-100;
    lacuna_status status = lc_script_protect(pattern->script, follow, w, err);
    free(w);
    return status;
}
