/* The tensors of each operation. */
#include "runtime/tensors.h"

#include "common/error.h"

typedef enum { QUERIES, KEYS, CACHE /* keys, which may be paged and FP8 */, STATE_ROWS } token_axis;
typedef enum { HEADS, KV_HEADS } head_axis;
typedef enum { DIM, VALUE_DIM, ONE_FLOAT, GATE, OUT_GATE, STATE_COLUMNS } column_axis;

enum { READ = 1, WRITTEN = 2, OPTIONAL = 4, RESULT = 8 /* float32 under LACUNA_FLOAT32_OUT */ };

typedef struct {
    const char *name;
    size_t offset;
    token_axis tokens;
    head_axis heads;
    column_axis columns;
    int flags;
} tensor_role;

#define TENSOR(member) #member, offsetof(lacuna_call, member)

static const tensor_role roles[][LC_MAX_TENSORS] = {
    [LACUNA_ATTENTION] =
        {
            {TENSOR(q), QUERIES, HEADS, DIM, READ},
            {TENSOR(k), CACHE, KV_HEADS, DIM, READ},
            {TENSOR(v), CACHE, KV_HEADS, VALUE_DIM, READ},
            {TENSOR(out), QUERIES, HEADS, VALUE_DIM, WRITTEN | RESULT},
            {TENSOR(lse), QUERIES, HEADS, ONE_FLOAT, WRITTEN | OPTIONAL},
        },
    [LACUNA_BACKWARD] =
        {
            {TENSOR(q), QUERIES, HEADS, DIM, READ},
            {TENSOR(k), CACHE, KV_HEADS, DIM, READ},
            {TENSOR(v), CACHE, KV_HEADS, VALUE_DIM, READ},
            {TENSOR(out), QUERIES, HEADS, VALUE_DIM, READ},
            {TENSOR(lse), QUERIES, HEADS, ONE_FLOAT, READ},
            {TENSOR(grad_out), QUERIES, HEADS, VALUE_DIM, READ},
            {TENSOR(grad_lse), QUERIES, HEADS, ONE_FLOAT, READ | OPTIONAL},
            {TENSOR(grad_q), QUERIES, HEADS, DIM, WRITTEN | RESULT},
            {TENSOR(grad_k), KEYS, KV_HEADS, DIM, WRITTEN | RESULT},
            {TENSOR(grad_v), KEYS, KV_HEADS, VALUE_DIM, WRITTEN | RESULT},
        },
    [LACUNA_MERGE] =
        {
            {TENSOR(out), QUERIES, HEADS, VALUE_DIM, READ | WRITTEN | RESULT},
            {TENSOR(lse), QUERIES, HEADS, ONE_FLOAT, READ | WRITTEN},
            {TENSOR(other_out), QUERIES, HEADS, VALUE_DIM, READ | RESULT},
            {TENSOR(other_lse), QUERIES, HEADS, ONE_FLOAT, READ},
        },
    [LACUNA_APPEND] =
        {
            {TENSOR(k), CACHE, KV_HEADS, DIM, READ | WRITTEN},
            {TENSOR(v), CACHE, KV_HEADS, VALUE_DIM, READ | WRITTEN},
            {TENSOR(new_k), QUERIES, KV_HEADS, DIM, READ},
            {TENSOR(new_v), QUERIES, KV_HEADS, VALUE_DIM, READ},
        },
    [LACUNA_LINEAR] =
        {
            {TENSOR(q), QUERIES, HEADS, DIM, READ},
            {TENSOR(k), KEYS, KV_HEADS, DIM, READ},
            {TENSOR(v), KEYS, KV_HEADS, VALUE_DIM, READ},
            {TENSOR(out), QUERIES, HEADS, VALUE_DIM, WRITTEN | RESULT},
        },
};

/* LACUNA_LINEAR for a layer that has a state. */
static const tensor_role recurrence_roles[LC_MAX_TENSORS] = {
    {TENSOR(q), QUERIES, KV_HEADS, DIM, READ},
    {TENSOR(k), QUERIES, KV_HEADS, DIM, READ},
    {TENSOR(v), QUERIES, HEADS, VALUE_DIM, READ},
    {TENSOR(out), QUERIES, HEADS, VALUE_DIM, WRITTEN | RESULT},
    {TENSOR(gate), QUERIES, HEADS, GATE, READ},
    {TENSOR(out_gate), QUERIES, HEADS, OUT_GATE, READ},
    {TENSOR(state_in), STATE_ROWS, HEADS, STATE_COLUMNS, READ | OPTIONAL},
    {TENSOR(state_out), STATE_ROWS, HEADS, STATE_COLUMNS, WRITTEN | OPTIONAL},
};

bool lc_is_recurrence(const lacuna_problem *problem, const lacuna_call *call) {
    return problem->operation == LACUNA_LINEAR && call->layer.state_rows > 0;
}

static int element_bytes(const tensor_role *role, uint32_t options) {
    if (role->columns == ONE_FLOAT || (role->flags & RESULT && options & LACUNA_FLOAT32_OUT))
        return 4;
    if (role->columns == STATE_COLUMNS || (role->columns == GATE && options & LACUNA_FLOAT32_GATE))
        return 4;
    return role->tokens == CACHE && options & LACUNA_FP8_CACHE ? 1 : 2;
}

int lc_call_tensors(const lacuna_problem *problem, const lacuna_call *call, lc_shaped_tensor out[LC_MAX_TENSORS]) {
    const int32_t widths[] = {[DIM] = problem->dim,
                              [VALUE_DIM] = problem->value_dim,
                              [ONE_FLOAT] = 1,
                              [GATE] = call->layer.gate_columns,
                              [OUT_GATE] = call->layer.out_gate_columns,
                              [STATE_COLUMNS] = call->layer.state_columns};
    const tensor_role *table = lc_is_recurrence(problem, call) ? recurrence_roles : roles[problem->operation];
    int count = 0;
    for (const tensor_role *role = table; role < table + LC_MAX_TENSORS && role->name; role++) {
        if (widths[role->columns] == 0)
            continue;
        const lacuna_tokens state_rows = {call->layer.state_rows};
        const lacuna_tokens *tokens = role->tokens == QUERIES      ? &call->queries
                                      : role->tokens == STATE_ROWS ? &state_rows
                                                                   : &call->keys;
        bool paged = role->tokens == CACHE && problem->page_size;
        out[count++] = (lc_shaped_tensor){
            .name = role->name,
            .offset = role->offset,
            .tensor = *(const lacuna_tensor *)((const char *)call + role->offset),
            .batch = paged             ? call->pages.count
                     : tokens->offsets ? 1
                                       : call->batch,
            .tokens = paged ? problem->page_size : tokens->capacity,
            .heads = role->heads == HEADS ? call->heads : call->kv_heads,
            .columns = widths[role->columns],
            .element_bytes = element_bytes(role, problem->options),
            .read = role->flags & READ,
            .written = role->flags & WRITTEN,
            .optional = role->flags & OPTIONAL,
        };
    }
    return count;
}

int lc_input_element_bytes(lacuna_input_kind kind) {
    return kind == LACUNA_INPUT_FLAGS || kind == LACUNA_INPUT_MASK ? 1 : 4;
}

int lc_input_heads(const lacuna_input_declaration *input, int heads, int kv_heads) {
    if (input->kind != LACUNA_INPUT_LIST || input->sharing == LACUNA_SHARED_BY_HEADS)
        return 1;
    return input->sharing == LACUNA_PER_HEAD ? heads : kv_heads;
}
