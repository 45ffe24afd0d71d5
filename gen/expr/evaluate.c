/* Evaluation on the host. templates/pattern/arithmetic.cuh and templates/pattern/inputs.cuh give the same answers on
 * the device. */
#include "gen/expr/graph.h"

#include <math.h>
#include <stb_ds.h>
#include <stdlib.h>

#include "templates/base/random.h"

static int64_t shift_left(int64_t a, int64_t count) {
    if (count <= -64 || count >= 64)
        return 0;
    return (int64_t)(count >= 0 ? (uint64_t)a << count : (uint64_t)a >> -count);
}

static double float_mod(double a, double b) {
    double rest = fmod(a, b);
    return (rest > 0 && b < 0) || (rest < 0 && b > 0) ? rest + b : rest;
}

static double apply_float(lc_op op, double a, double b) {
    switch (op) {
    case LC_ADD:
        return a + b;
    case LC_SUB:
        return a - b;
    case LC_MUL:
        return a * b;
    case LC_FLOOR_DIV:
        return floor(a / b);
    case LC_MOD:
        return float_mod(a, b);
    case LC_MIN:
        return b < a ? b : a;
    case LC_MAX:
        return a < b ? b : a;
    case LC_ABS:
        return fabs(a);
    case LC_DIVIDE:
        return a / b;
    case LC_POWER:
        return b == 2 ? a * a : pow(a, b);
    case LC_EXP:
        return exp(a);
    case LC_LOG:
        return log(a);
    case LC_LOG_TO_BASE:
        return b == 2 ? log2(a) : b == 10 ? log10(a) : log(a) / log(b);
    case LC_SQRT:
        return sqrt(a);
    case LC_TANH:
        return tanh(a);
    case LC_SIN:
        return sin(a);
    default:
        return cos(a);
    }
}

static int64_t apply_to_floats(lc_op op, double a, double b) {
    if (op == LC_FLOOR)
        return a >= -0x1p63 && a < 0x1p63 ? (int64_t)floor(a) : 0;
    return op == LC_LESS ? a < b : op == LC_LESS_EQUAL ? a <= b : a == b;
}

static int64_t apply_integer(lc_op op, int64_t a, int64_t b) {
    switch (op) {
    case LC_ADD:
        return (int64_t)((uint64_t)a + (uint64_t)b);
    case LC_SUB:
        return (int64_t)((uint64_t)a - (uint64_t)b);
    case LC_MUL:
        return (int64_t)((uint64_t)a * (uint64_t)b);
    case LC_FLOOR_DIV:
        return lc_floor_div(a, b);
    case LC_MOD:
        return lc_floor_mod(a, b);
    case LC_MIN:
        return lc_least(a, b);
    case LC_MAX:
        return lc_most(a, b);
    case LC_ABS:
        return a < 0 ? (int64_t)(0 - (uint64_t)a) : a;
    case LC_BIT_AND:
        return a & b;
    case LC_BIT_OR:
        return a | b;
    case LC_BIT_XOR:
        return a ^ b;
    case LC_SHIFT_LEFT:
        return shift_left(a, b);
    case LC_HASH:
        return lc_random_hash(a, b);
    case LC_LESS:
        return a < b;
    case LC_LESS_EQUAL:
        return a <= b;
    case LC_EQUAL:
        return a == b;
    case LC_NOT_NEGATIVE:
        return a >= 0;
    case LC_IS_ZERO:
    case LC_NOT:
        return a == 0;
    default:
        return a;
    }
}

static lc_value read_table(const lc_table *table, const lc_value *indices) {
    int64_t at = 0;
    for (int d = 0; d < table->dimensions; d++) {
        if (indices[d].integer < 0 || indices[d].integer >= table->extents[d])
            return (lc_value){0};
        at = at * table->extents[d] + indices[d].integer;
    }
    return table->values[at];
}

/* Only lists and masks have rows to count: every other input is its row 0. */
static bool has_row(const lacuna_input_declaration *declared, const lacuna_input *input, int64_t row) {
    bool counted = declared->kind == LACUNA_INPUT_LIST || declared->kind == LACUNA_INPUT_MASK;
    return row >= 0 && row < (counted ? input->rows : 1);
}

static lc_value read_element(const lacuna_input_declaration *declared, const lacuna_input *input, int64_t batch,
                             int64_t row, int64_t column) {
    if (!has_row(declared, input, row) || column < 0 || column >= input->columns)
        return (lc_value){0};
    int64_t at = batch * input->batch_stride + row * input->row_stride + column;
    if (declared->kind == LACUNA_INPUT_FLOATS)
        return (lc_value){.real = ((const float *)input->data)[at]};
    if (declared->kind == LACUNA_INPUT_FLAGS || declared->kind == LACUNA_INPUT_MASK)
        return (lc_value){((const uint8_t *)input->data)[at] != 0};
    return (lc_value){((const int32_t *)input->data)[at]};
}

static int64_t read_segments(lc_op op, const lacuna_input *input, int64_t batch, int64_t token) {
    const int32_t *offsets = input->columns > 0 ? (const int32_t *)input->data + batch * input->batch_stride : NULL;
    int low = 0, high = input->columns;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (offsets[middle] <= token)
            low = middle + 1;
        else
            high = middle;
    }
    if (op == LC_SEGMENT)
        return low - 1;
    int64_t offset = op == LC_SEGMENT_START ? (low > 0 ? offsets[low - 1] : 0)
                                            : (low < input->columns ? offsets[low] : LACUNA_MAX_LENGTH);
    return lc_least(lc_most(offset, 0), LACUNA_MAX_LENGTH);
}

static bool list_has(const lacuna_input_declaration *declared, const lacuna_input *input, int64_t batch,
                     const lc_value *args) {
    if (!has_row(declared, input, args[1].integer) || args[2].integer < 0)
        return false;
    int64_t at =
        batch * input->batch_stride + args[0].integer * input->head_stride + args[1].integer * input->row_stride;
    for (int i = 0; i < input->columns; i++)
        if (((const int32_t *)input->data)[at + i] == args[2].integer)
            return true;
    return false;
}

static lc_value read_input(const lc_graph *graph, const lc_node *node, const lc_value *args, const lc_point *point) {
    const lacuna_input_declaration *declared = &graph->inputs[node->index];
    const lacuna_input *input = &point->inputs[node->index];
    int64_t batch = point->variables[LC_BATCH].integer;
    switch (node->op) {
    case LC_INPUT:
        return read_element(declared, input, batch, args[0].integer, args[1].integer);
    case LC_INPUT_COLUMNS:
        return (lc_value){lc_most(input->columns, 0)};
    case LC_LIST_HAS:
        return (lc_value){list_has(declared, input, batch, args)};
    default:
        return (lc_value){read_segments(node->op, input, batch, args[0].integer)};
    }
}

lc_value lc_apply(const lc_graph *graph, const lc_node *node, const lc_value *args, const lc_point *point) {
    uint64_t total = node->value.integer;
    switch (node->op) {
    case LC_CONSTANT:
        return node->value;
    case LC_VARIABLE:
        return point->variables[node->index];
    case LC_LINEAR:
        for (int i = 0; i < node->count; i++)
            total += (uint64_t)node->coefficients[i] * (uint64_t)args[i].integer;
        return (lc_value){(int64_t)total};
    case LC_AND:
    case LC_OR:
        for (int i = 0; i < node->count; i++)
            total += args[i].integer;
        return (lc_value){node->op == LC_OR ? total > 0 : total == (uint64_t)node->count};
    case LC_IF:
        return args[args[0].integer ? 1 : 2];
    case LC_PERMUTE:
        return (lc_value){lc_random_permute(args[0].integer, args[1].integer, args[2].integer)};
    case LC_TO_FLOAT:
        return (lc_value){.real = (double)args[0].integer};
    case LC_TABLE:
        return read_table(&graph->tables[node->index], args);
    case LC_CALL:
        return (lc_value){node->function->evaluate(point, node->index, args)};
    default:
        break;
    }
    if (node->op > LC_TABLE)
        return read_input(graph, node, args, point);
    lc_value a = args[0], b = args[node->count - 1];
    if (node->type == LC_FLOAT)
        return (lc_value){.real = apply_float(node->op, a.real, b.real)};
    if (node->args[0]->type == LC_FLOAT)
        return (lc_value){apply_to_floats(node->op, a.real, b.real)};
    return (lc_value){apply_integer(node->op, a.integer, b.integer)};
}

struct lc_tape {
    const lc_graph *graph;
    lc_expr *nodes;
    int *sources; /* the steps that give each node's arguments, in order, and then the roots */
    int root_count;
    bool has_run;
    lc_value *values, *scratch;
};

lc_tape *lc_tape_new(const lc_graph *graph, int count, const lc_expr *roots) {
    lc_tape *tape = calloc(1, sizeof *tape);
    *tape = (lc_tape){graph, lc_nodes(count, roots), .root_count = count};
    int *steps = calloc(graph->node_count + 1, sizeof *steps);
    int64_t widest = count;
    for (int step = 0; step < arrlen(tape->nodes); step++) {
        lc_expr node = tape->nodes[step];
        steps[node->id] = step;
        widest = lc_most(widest, node->count);
        for (int i = 0; i < node->count; i++)
            arrput(tape->sources, steps[node->args[i]->id]);
    }
    for (int i = 0; i < count; i++)
        arrput(tape->sources, steps[roots[i]->id]);
    free(steps);
    tape->values = calloc(arrlen(tape->nodes) + widest + 1, sizeof *tape->values);
    tape->scratch = tape->values + arrlen(tape->nodes);
    return tape;
}

void lc_tape_free(lc_tape *tape) {
    if (!tape)
        return;
    arrfree(tape->nodes);
    arrfree(tape->sources);
    free(tape->values);
    free(tape);
}

const lc_value *lc_tape_run(lc_tape *tape, const lc_point *point, uint64_t changed) {
    const int *sources = tape->sources;
    for (int step = 0, steps = arrlen(tape->nodes); step < steps; step++) {
        lc_expr node = tape->nodes[step];
        if (!tape->has_run || node->variables & changed) {
            for (int i = 0; i < node->count; i++)
                tape->scratch[i] = tape->values[sources[i]];
            tape->values[step] = lc_apply(tape->graph, node, tape->scratch, point);
        }
        sources += node->count;
    }
    tape->has_run = true;
    for (int i = 0; i < tape->root_count; i++)
        tape->scratch[i] = tape->values[sources[i]];
    return tape->scratch;
}

lc_value lc_evaluate(lc_graph *graph, lc_expr expr, const lc_point *point) {
    int slot = 0;
    while (slot < LC_CACHED_TAPES && graph->tapes[slot].root != expr)
        slot++;
    if (slot == LC_CACHED_TAPES) {
        slot = graph->next_tape;
        graph->next_tape = (slot + 1) % LC_CACHED_TAPES;
        lc_tape_free(graph->tapes[slot].tape);
        graph->tapes[slot].root = expr;
        graph->tapes[slot].tape = lc_tape_new(graph, 1, &expr);
    }
    return *lc_tape_run(graph->tapes[slot].tape, point, LC_EVERYTHING);
}
