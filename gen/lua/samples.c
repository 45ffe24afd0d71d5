/* Data for a pattern's inputs, to show, tune and check it with: the script's own samples, or plausible seeded ones. */
#include <math.h>
#include <stdlib.h>

#include "gen/expr/sum.h"
#include "gen/lua/layer.h"
#include "gen/lua/script.h"
#include "runtime/tensors.h"
#include "templates/base/random.h"

enum {
    MOST_SEQUENCES = 1 << 20,
    TOKENS_FOR_EACH_FLAG = 256,
    LARGEST_TREE = 256,
    SHORT_DOCUMENT = 64,
    LONG_DOCUMENT = 4096
};
enum { SAMPLE = 1, INFO }; /* places on the stack */

/* What each call of a sample's function adds to the script's time. */
static const double SECONDS_FOR_A_CALL = 1e-3;

typedef struct {
    lua_State *lua;
    const lacuna_problem *problem;
    lacuna_input *inputs;
    int index, batch;
    const lacuna_input_declaration *declared;
} sampler;

static int64_t seeded(const sampler *s, int64_t a, int64_t b) {
    return lc_random_hash(lc_random_hash(lc_random_hash(s->index, s->batch), a), b);
}

static double uniform(const sampler *s, int64_t a) { return (double)seeded(s, a, 0) / 0x1p31; }

static void enter_sequence(sampler *s, int batch) {
    const lacuna_problem *problem = s->problem;
    s->batch = batch;
    lua_settop(s->lua, SAMPLE);
    lc_script_enter(s->lua,
                    &(lc_place){batch, .heads = problem->heads, .q_len = problem->q_len, .k_len = problem->k_len});
}

static void check_size(const sampler *s, double elements_of_a_sequence) {
    if (s->problem->batch * elements_of_a_sequence > LC_MOST_SAMPLED_ELEMENTS)
        lc_script_fail(s->lua, "a sample of the input '%s' would have over %d elements; use a smaller problem",
                       s->declared->name, LC_MOST_SAMPLED_ELEMENTS);
}

static void *allocate(sampler *s, int heads, int64_t rows, int64_t columns, size_t element_bytes) {
    check_size(s, heads * (double)rows * (double)columns);
    void *data = calloc((size_t)(s->problem->batch * heads * rows * columns) + 1, element_bytes);
    if (!data)
        lc_script_fail(s->lua, "no memory for a sample of the input '%s'", s->declared->name);
    s->inputs[s->index] = (lacuna_input){data,    heads * rows * columns, heads > 1 ? rows * columns : 0,
                                         columns, (int32_t)rows,          (int32_t)columns};
    return data;
}

static _Noreturn void fail_sample(const sampler *s, const char *expected) {
    lc_script_fail(s->lua, "the sample of the input '%s' must give %s", s->declared->name, expected);
}

/* Pushes sample(a, b, info) for a function, or sample[a + 1][b + 1] for a table, with the first `count` of a and b. */
static void push_sample(const sampler *s, int count, int64_t a, int64_t b) {
    lua_State *lua = s->lua;
    bool is_function = lua_isfunction(lua, SAMPLE);
    lua_pushvalue(lua, SAMPLE);
    for (int i = 0; i < count; i++) {
        if (is_function) {
            lua_pushinteger(lua, i == 0 ? a : b);
        } else if (lua_istable(lua, -1)) {
            lua_rawgeti(lua, -1, (i == 0 ? a : b) + 1);
            lua_remove(lua, -2);
        }
    }
    if (is_function) {
        lua_pushvalue(lua, INFO);
        if (lc_script_of(lua)->deadline_s > 0)
            lc_script_of(lua)->deadline_s += SECONDS_FOR_A_CALL;
        lua_call(lua, count + 1, 1);
    }
}

static int32_t pop_integer(const sampler *s, int32_t fallback) {
    int is_whole = true;
    lua_Integer value = lua_isnil(s->lua, -1) ? fallback : lua_tointegerx(s->lua, -1, &is_whole);
    if (!is_whole || value < INT32_MIN || value > INT32_MAX)
        fail_sample(s, "whole numbers of 32 bits");
    lua_pop(s->lua, 1);
    return (int32_t)value;
}

static bool pop_flag(const sampler *s) {
    bool flag = lua_isnumber(s->lua, -1) ? lua_tonumber(s->lua, -1) != 0 : lua_toboolean(s->lua, -1);
    lua_pop(s->lua, 1);
    return flag;
}

static bool has_sample(const sampler *s) { return !lua_isnil(s->lua, SAMPLE); }

static void fill_scalar(const sampler *s, void *data) {
    push_sample(s, 0, 0, 0);
    *(int32_t *)data = pop_integer(s, (int32_t)lc_ceil_div(s->problem->k_len, 4));
}

/* A table lists the tokens that are set. */
static void fill_flags(const sampler *s, void *data) {
    uint8_t *flags = data;
    int tokens = s->problem->k_len;
    if (!has_sample(s)) {
        for (int i = 0; i < lc_ceil_div(tokens, TOKENS_FOR_EACH_FLAG); i++)
            flags[lc_random_permute(i, tokens, seeded(s, 0, 0))] = 1;
    } else if (lua_istable(s->lua, SAMPLE)) {
        for (int i = 1; lua_rawgeti(s->lua, SAMPLE, i) != LUA_TNIL; i++) {
            int32_t token = pop_integer(s, 0);
            if (token >= 0 && token < tokens)
                flags[token] = 1;
        }
    } else {
        for (int token = 0; token < tokens; token++) {
            push_sample(s, 1, token, 0);
            flags[token] = pop_flag(s);
        }
    }
}

static void fill_integers(const sampler *s, void *data) {
    for (int token = 0; token < s->problem->k_len; token++) {
        push_sample(s, 1, token, 0);
        ((int32_t *)data)[token] = pop_integer(s, has_sample(s) ? 0 : token / TOKENS_FOR_EACH_FLAG);
    }
}

static void fill_floats(const sampler *s, void *data) {
    for (int head = 0; head < s->problem->heads; head++) {
        push_sample(s, 1, head, 0);
        if (!lua_isnoneornil(s->lua, -1) && !lua_isnumber(s->lua, -1))
            fail_sample(s, "numbers");
        ((float *)data)[head] =
            (float)(has_sample(s) ? lua_tonumber(s->lua, -1) : (double)lc_random_hash(s->index, head) / 0x1p31);
        lua_pop(s->lua, 1);
    }
}

/* By default, a tree in which each draft sees itself and its ancestors. */
static void fill_mask(const sampler *s, void *data) {
    uint8_t *mask = data;
    int64_t columns = s->inputs[s->index].columns;
    for (int row = 0; row < s->inputs[s->index].rows; row++) {
        int64_t parent = row > 0 ? seeded(s, row, 0) % row : 0;
        for (int column = 0; column < columns; column++) {
            push_sample(s, 2, row, column);
            bool given = pop_flag(s);
            mask[row * columns + column] = has_sample(s) ? given : column == row || mask[parent * columns + column];
        }
    }
}

/* By default, distinct random entries. A causal list starts with the query's own block, and names no later one. */
static void draw_entries(const sampler *s, int head, int64_t row, int32_t *entries, int count) {
    const lacuna_input_declaration *list = s->declared;
    int64_t blocks = lc_ceil_div(s->problem->k_len, list->key_block), key = seeded(s, head, row);
    int64_t first_query = s->problem->k_len - s->problem->q_len + row * list->query_block;
    bool causal = lc_script_of(s->lua)->causal_samples[s->index];
    int64_t own = first_query < 0 ? -1 : first_query / list->key_block, choices = causal ? own : blocks;
    for (int i = 0; i < count; i++) {
        int draw = i - causal;
        entries[i] = (int32_t)(draw < 0 ? own : draw < choices ? lc_random_permute(draw, choices, key) : -1);
    }
}

static void read_entries(const sampler *s, int head, int64_t row, int32_t *entries, int count) {
    push_sample(s, lua_isfunction(s->lua, SAMPLE) ? 2 : 1, row, head);
    bool is_list = lua_istable(s->lua, -1);
    if (is_list ? lua_rawlen(s->lua, -1) > (size_t)count : !lua_isnil(s->lua, -1))
        fail_sample(s, "a list for each row, with no more elements than `entries`");
    for (int i = 0; i < count; i++) {
        entries[i] = -1;
        if (is_list && lua_rawgeti(s->lua, -1, i + 1) != LUA_TNONE)
            entries[i] = pop_integer(s, -1);
    }
    lua_pop(s->lua, 1);
}

static int list_heads(const sampler *s) { return lc_input_heads(s->declared, s->problem->heads, s->problem->kv_heads); }

static void fill_list(const sampler *s, void *data) {
    const lacuna_input *list = &s->inputs[s->index];
    int32_t *entries = data;
    for (int head = 0; head < list_heads(s); head++) {
        for (int row = 0; row < list->rows; row++, entries += list->columns)
            (has_sample(s) ? read_entries : draw_entries)(s, head, row, entries, list->columns);
    }
}

/* Pushes a sequence's offsets. By default lengths are log-uniform, and shorter in a short sequence. */
static void push_offsets(const sampler *s) {
    push_sample(s, 0, 0, 0);
    if (has_sample(s)) {
        if (!lua_istable(s->lua, -1))
            fail_sample(s, "a list of offsets");
        return;
    }
    int tokens = s->problem->k_len;
    double shortest = fmin(SHORT_DOCUMENT, 1 + tokens / 16.0), longest = fmin(LONG_DOCUMENT, 1 + tokens / 2.0);
    lua_newtable(s->lua);
    for (int64_t i = 1, offset = 0, last = -1; last < tokens; i++) {
        last = offset < tokens ? offset : tokens;
        lua_pushinteger(s->lua, last);
        lua_rawseti(s->lua, -2, i);
        offset += (int64_t)(shortest * pow(longest / shortest, uniform(s, i)));
    }
}

static int64_t most_offsets(sampler *s) {
    int64_t most = 0;
    for (int batch = 0; batch < s->problem->batch; batch++) {
        enter_sequence(s, batch);
        push_offsets(s);
        most = (int64_t)lua_rawlen(s->lua, -1) > most ? (int64_t)lua_rawlen(s->lua, -1) : most;
        check_size(s, (double)most);
    }
    return most;
}

/* A sequence with fewer offsets than another repeats its last. */
static void fill_segments(const sampler *s, void *data) {
    int32_t *offsets = data, last = 0;
    push_offsets(s);
    for (int i = 0; i < s->inputs[s->index].columns; last = offsets[i++]) {
        lua_rawgeti(s->lua, -1, i + 1);
        offsets[i] = pop_integer(s, last);
        if (offsets[i] < last)
            fail_sample(s, "sorted offsets, from 0 up");
    }
}

static char *allocate_for_kind(sampler *s, size_t element_bytes) {
    const lacuna_problem *problem = s->problem;
    switch (s->declared->kind) {
    case LACUNA_INPUT_SCALAR:
        return allocate(s, 1, 1, 1, element_bytes);
    case LACUNA_INPUT_SEGMENTS:
        return allocate(s, 1, 1, most_offsets(s), element_bytes);
    case LACUNA_INPUT_FLOATS:
        return allocate(s, 1, 1, problem->heads, element_bytes);
    case LACUNA_INPUT_LIST:
        return allocate(s, list_heads(s), lc_ceil_div(problem->q_len, s->declared->query_block), s->declared->entries,
                        element_bytes);
    case LACUNA_INPUT_MASK: {
        int64_t drafts = problem->q_len < LARGEST_TREE ? problem->q_len : LARGEST_TREE;
        drafts = lua_istable(s->lua, SAMPLE) ? (int64_t)lua_rawlen(s->lua, SAMPLE) : drafts;
        return allocate(s, 1, drafts, drafts, element_bytes);
    }
    default:
        return allocate(s, 1, 1, problem->k_len, element_bytes);
    }
}

static void fill_inputs(lua_State *lua, void *data) {
    static const struct {
        void (*fill)(const sampler *, void *);
        size_t element_bytes;
    } kinds[] = {
        [LACUNA_INPUT_SCALAR] = {fill_scalar, 4},     [LACUNA_INPUT_FLAGS] = {fill_flags, 1},
        [LACUNA_INPUT_INTEGERS] = {fill_integers, 4}, [LACUNA_INPUT_SEGMENTS] = {fill_segments, 4},
        [LACUNA_INPUT_LIST] = {fill_list, 4},         [LACUNA_INPUT_MASK] = {fill_mask, 1},
        [LACUNA_INPUT_FLOATS] = {fill_floats, 4},
    };
    sampler *s = data;
    s->lua = lua;
    for (s->index = 0; s->index < lc_script_of(lua)->input_count; s->index++) {
        s->declared = &lc_script_of(lua)->inputs[s->index];
        if (s->problem->batch > MOST_SEQUENCES)
            lc_script_fail(lua, "inputs are sampled for at most %d sequences; use a smaller batch", MOST_SEQUENCES);
        lc_script_of(lua)->deadline_s = 0;
        lua_settop(lua, 0);
        lua_getfield(lua, LUA_REGISTRYINDEX, LC_KEY_SAMPLES);
        lua_rawgeti(lua, -1, s->index + 1);
        lua_remove(lua, -2);
        size_t element_bytes = kinds[s->declared->kind].element_bytes;
        char *elements = allocate_for_kind(s, element_bytes);
        for (int batch = 0; batch < s->problem->batch; batch++) {
            enter_sequence(s, batch);
            kinds[s->declared->kind].fill(s, elements + batch * s->inputs[s->index].batch_stride * element_bytes);
        }
    }
}

lacuna_status lc_sample_mask_inputs(const lc_pattern *pattern, const lacuna_problem *problem,
                                    lacuna_input inputs[LACUNA_MAX_INPUTS], lacuna_error *err) {
    for (int i = 0; i < LACUNA_MAX_INPUTS; i++)
        inputs[i] = (lacuna_input){0};
    lacuna_status status = pattern->layer ? LACUNA_OK
                                          : lc_script_protect(pattern->script, fill_inputs,
                                                              &(sampler){.problem = problem, .inputs = inputs}, err);
    if (status != LACUNA_OK)
        lc_sample_inputs_free(inputs);
    return status;
}

lacuna_status lc_sample_inputs(const lc_pattern *pattern, const lacuna_problem *problem,
                               lacuna_input inputs[LACUNA_MAX_INPUTS], lacuna_error *err) {
    lacuna_status status = lc_sample_mask_inputs(pattern, problem, inputs, err);
    if (pattern->layer && (status = lc_sample_weights(pattern, problem, inputs, err)) != LACUNA_OK)
        lc_sample_inputs_free(inputs);
    return status;
}

void lc_sample_inputs_free(lacuna_input inputs[LACUNA_MAX_INPUTS]) {
    for (int i = 0; i < LACUNA_MAX_INPUTS; i++) {
        free((void *)inputs[i].data);
        inputs[i] = (lacuna_input){0};
    }
}
