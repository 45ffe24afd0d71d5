/* The graph: it owns nodes, tables and input declarations, and keeps one node for each structure. */
#include "gen/expr/graph.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { MOST_BYTES = 64 << 20, MOST_WORK = 20000000, MOST_DEPTH = 1000, MOST_SIZE = 1000000, FIRST_SLOTS = 1024 };

static void *allocate(size_t bytes) {
    void *memory = calloc(1, bytes);
    if (!memory)
        abort();
    return memory;
}

lc_graph *lc_graph_new(void) {
    lc_graph *graph = allocate(sizeof *graph);
    graph->most_keys = LACUNA_MAX_LENGTH;
    graph->slot_count = FIRST_SLOTS;
    graph->slots = allocate(FIRST_SLOTS * sizeof *graph->slots);
    return graph;
}

lc_graph *lc_graph_fork(const lc_graph *graph, bool transposed) {
    lc_graph *fork = lc_graph_new();
    fork->transposed = transposed;
    for (int i = 0; i < arrlen(graph->tables); i++)
        lc_graph_add_table(fork, &graph->tables[i]);
    for (int i = 0; i < graph->input_count; i++)
        lc_graph_add_input(fork, &graph->inputs[i]);
    return fork;
}

void lc_graph_free(lc_graph *graph) {
    if (!graph)
        return;
    for (size_t i = 0; i < graph->slot_count; i++)
        free((void *)graph->slots[i]);
    for (int i = 0; i < arrlen(graph->tables); i++)
        free((void *)graph->tables[i].values);
    for (int i = 0; i < LC_CACHED_TAPES; i++)
        lc_tape_free(graph->tapes[i].tape);
    free((void *)graph->slots);
    arrfree(graph->negations);
    arrfree(graph->tables);
    arrfree(graph->table_facts);
    free(graph);
}

bool lc_graph_exhausted(const lc_graph *graph) {
    return graph->too_deep || graph->bytes > MOST_BYTES || graph->work > MOST_WORK;
}

void lc_graph_renew(lc_graph *graph) {
    graph->work = 0;
    graph->bytes = 0;
    graph->too_deep = false;
}

void lc_graph_limit_keys(lc_graph *graph, int64_t most) {
    graph->most_keys = lc_most(lc_least(graph->most_keys, most), 2);
}

bool lc_spend(lc_graph *graph, int work) {
    graph->work += work;
    return !lc_graph_exhausted(graph);
}

int lc_graph_add_table(lc_graph *graph, const lc_table *table) {
    size_t count = 1;
    uint64_t hash = table->type;
    for (int d = 0; d < table->dimensions; d++) {
        count *= table->extents[d];
        hash = XXH3_64bits_withSeed(&table->extents[d], sizeof(int), hash);
    }
    size_t bytes = count * sizeof(lc_value);
    hash = XXH3_64bits_withSeed(table->values, bytes, hash);
    for (int i = 0; i < arrlen(graph->tables); i++)
        if (graph->table_facts[i].hash == hash)
            return i;

    lc_value *values = allocate(bytes + sizeof(lc_value));
    struct lc_table_facts facts = {hash, count ? INT64_MAX : 0, count ? INT64_MIN : 0};
    for (size_t i = 0; i < count; i++) {
        values[i] = table->values[i];
        facts.least = lc_least(facts.least, values[i].integer);
        facts.most = lc_most(facts.most, values[i].integer);
    }
    lc_table copy = *table;
    copy.values = values;
    arrput(graph->tables, copy);
    arrput(graph->table_facts, facts);
    return arrlen(graph->tables) - 1;
}

const lc_table *lc_graph_table(const lc_graph *graph, int index) { return &graph->tables[index]; }

int lc_graph_add_input(lc_graph *graph, const lacuna_input_declaration *input) {
    if (graph->input_count == LACUNA_MAX_INPUTS)
        return -1;
    graph->inputs[graph->input_count] = *input;
    return graph->input_count++;
}

bool lc_reads_token(const lc_graph *graph, lc_expr node) {
    if (node->op != LC_INPUT)
        return false;
    lacuna_input_kind kind = graph->inputs[node->index].kind;
    return (kind == LACUNA_INPUT_FLAGS || kind == LACUNA_INPUT_INTEGERS) && lc_is(node->args[0], 0) &&
           node->args[1]->op == LC_VARIABLE && node->args[1]->index <= LC_K;
}

void lc_graph_mark_per_token(lc_graph *graph, int count, const lc_expr *roots) {
    lc_expr *nodes = lc_nodes(count, roots);
    for (int i = 0; i < arrlen(nodes); i++)
        if (lc_reads_token(graph, nodes[i]))
            graph->inputs[nodes[i]->index].per_token = true;
    arrfree(nodes);
}

const lacuna_input_declaration *lc_graph_inputs(const lc_graph *graph, int *count) {
    if (count)
        *count = graph->input_count;
    return graph->inputs;
}

static uint64_t mix(uint64_t hash, uint64_t word) { return XXH3_64bits_withSeed(&word, sizeof word, hash); }

static uint64_t hash_of(const lc_graph *graph, const lc_node *node) {
    uint64_t hash = mix(node->op * 4 + node->type, node->value.integer);
    hash = mix(hash, node->op == LC_TABLE ? graph->table_facts[node->index].hash : (uint64_t)node->index);
    if (node->op == LC_VARIABLE || node->op == LC_CALL)
        hash = mix(mix(hash, node->least), node->most);
    if (node->function)
        hash = XXH3_64bits_withSeed(node->function->name, strlen(node->function->name), hash);
    for (int i = 0; i < node->count; i++) {
        hash = mix(hash, node->args[i]->hash);
        if (node->coefficients)
            hash = mix(hash, node->coefficients[i]);
    }
    return hash;
}

static bool same(const lc_node *a, const lc_node *b) {
    if (a->hash != b->hash || a->op != b->op || a->index != b->index || a->count != b->count ||
        a->value.integer != b->value.integer)
        return false;
    for (int i = 0; i < a->count; i++)
        if (a->args[i] != b->args[i] || (a->coefficients && a->coefficients[i] != b->coefficients[i]))
            return false;
    return true;
}

static lc_expr *find_slot(const lc_graph *graph, const lc_node *node) {
    size_t at = node->hash & (graph->slot_count - 1);
    while (graph->slots[at] && !same(graph->slots[at], node))
        at = (at + 1) & (graph->slot_count - 1);
    return &graph->slots[at];
}

static void grow(lc_graph *graph) {
    lc_expr *old = graph->slots;
    size_t old_count = graph->slot_count;
    graph->slot_count *= 2;
    graph->slots = allocate(graph->slot_count * sizeof *graph->slots);
    for (size_t i = 0; i < old_count; i++)
        if (old[i])
            *find_slot(graph, old[i]) = old[i];
    free((void *)old);
}

static uint64_t own_variables(const lc_node *node) {
    if (node->op == LC_VARIABLE)
        return LC_BIT(node->index);
    if (node->op == LC_CALL)
        return node->function->variables;
    return node->op >= LC_INPUT ? LC_BIT(LC_BATCH) : 0;
}

/* A node, its arguments and its coefficients are one allocation. */
static lc_expr store(lc_graph *graph, const lc_node *draft) {
    size_t bytes = sizeof *draft + draft->count * (sizeof(lc_expr) + (draft->coefficients ? sizeof(int64_t) : 0));
    lc_node *node = allocate(bytes);
    lc_expr *args = (lc_expr *)(node + 1);
    *node = *draft;
    node->id = graph->node_count++;
    node->args = args;
    if (draft->coefficients)
        node->coefficients = memcpy((void *)(args + draft->count), draft->coefficients, draft->count * sizeof(int64_t));
    node->variables = own_variables(node);
    node->depth = node->size = 1;
    for (int i = 0; i < draft->count; i++) {
        args[i] = draft->args[i];
        node->variables |= args[i]->variables;
        node->depth = lc_most(node->depth, args[i]->depth + 1);
        node->size = lc_least(node->size + args[i]->size, MOST_SIZE);
    }
    graph->too_deep |= node->depth > MOST_DEPTH;
    graph->bytes += bytes;
    arrput(graph->negations, NULL);
    return node;
}

lc_expr lc_intern(lc_graph *graph, lc_node draft) {
    lc_set_bounds(graph, &draft);
    if (draft.op != LC_CONSTANT && draft.least == draft.most)
        return draft.type == LC_BOOL ? lc_bool(graph, draft.least) : lc_int(graph, draft.least);
    graph->work += 1 + draft.count;
    draft.hash = hash_of(graph, &draft);
    if ((size_t)graph->node_count * 2 >= graph->slot_count)
        grow(graph);
    lc_expr *slot = find_slot(graph, &draft);
    if (!*slot)
        *slot = store(graph, &draft);
    return *slot;
}

lc_expr lc_intern_binary(lc_graph *graph, lc_op op, lc_type type, lc_expr a, lc_expr b) {
    return lc_intern(graph, (lc_node){op, type, .count = b ? 2 : 1, .args = (lc_expr[]){a, b}});
}

lc_expr lc_intern_sorted(lc_graph *graph, lc_op op, lc_type type, lc_expr a, lc_expr b) {
    bool swap = a->op == LC_CONSTANT || (b->op != LC_CONSTANT && b->hash < a->hash);
    return lc_intern_binary(graph, op, type, swap ? b : a, swap ? a : b);
}

lc_expr lc_bool(lc_graph *graph, bool value) {
    return lc_intern(graph, (lc_node){LC_CONSTANT, LC_BOOL, .value.integer = value});
}

lc_expr lc_int(lc_graph *graph, int64_t value) {
    return lc_intern(graph, (lc_node){LC_CONSTANT, LC_INT, .value.integer = value});
}

lc_expr lc_float(lc_graph *graph, double value) {
    return lc_intern(graph, (lc_node){LC_CONSTANT, LC_FLOAT, .value.real = value});
}

lc_expr lc_own_var(lc_graph *graph, int variable, int64_t least, int64_t most) {
    return lc_intern(graph, (lc_node){LC_VARIABLE, LC_INT, .index = variable, .least = least, .most = most});
}

lc_expr lc_own_float(lc_graph *graph, int variable) {
    return lc_intern(graph, (lc_node){LC_VARIABLE, LC_FLOAT, .index = variable});
}

lc_expr lc_var(lc_graph *graph, lc_variable variable) {
    switch (variable) {
    case LC_SCORE:
        return lc_own_float(graph, variable);
    case LC_Q:
    case LC_K:
        return lc_own_var(graph, variable, (variable == LC_Q) != graph->transposed ? -LACUNA_MAX_LENGTH : 0,
                          graph->most_keys - 1);
    case LC_HEADS:
        return lc_own_var(graph, variable, 1, LACUNA_MAX_LENGTH);
    case LC_BATCH:
        return lc_own_var(graph, variable, 0, INT32_MAX);
    default:
        return lc_own_var(graph, variable, 0, LACUNA_MAX_LENGTH);
    }
}

lc_expr lc_call(lc_graph *graph, const lc_function *function, int index, int64_t least, int64_t most, int count,
                const lc_expr *args) {
    return lc_intern(graph, (lc_node){LC_CALL, LC_INT, .index = index, .count = count, .args = args,
                                      .function = function, .least = least, .most = most});
}
