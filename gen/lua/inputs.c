/* `input`: declaring data that changes from call to call, and reading it in the interpreter. */
#include <string.h>

#include "common/error.h"
#include "gen/lua/script.h"

#define HANDLE "input"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."

enum { MOST_ENTRIES = 1 << 16, DEFAULT_ENTRIES = 64 };

static const struct {
    const char *name, *options;
    lacuna_input_kind kind;
    int default_key_block;
} constructors[] = {
    {"scalar", " sample ", LACUNA_INPUT_SCALAR},
    {"flags", " sample ", LACUNA_INPUT_FLAGS},
    {"integers", " sample ", LACUNA_INPUT_INTEGERS},
    {"segments", " sample ", LACUNA_INPUT_SEGMENTS},
    {"blocks", " query_block key_block entries per causal sample ", LACUNA_INPUT_LIST, 64},
    {"tokens", " query_block entries per causal sample ", LACUNA_INPUT_LIST, 1},
    {"mask", " sample ", LACUNA_INPUT_MASK},
    {"floats", " sample ", LACUNA_INPUT_FLOATS},
};

const char *lc_input_usage(const lacuna_input_declaration *input) {
    static const char *const usages[] = {
        [LACUNA_INPUT_SCALAR] = "x.value",    [LACUNA_INPUT_FLAGS] = "x[token]",
        [LACUNA_INPUT_INTEGERS] = "x[token]", [LACUNA_INPUT_SEGMENTS] = "x[token], x.start[token] or x.stop[token]",
        [LACUNA_INPUT_LIST] = "x:has(q, k)",  [LACUNA_INPUT_MASK] = "x:at(row, column)",
        [LACUNA_INPUT_FLOATS] = "x[head]",
    };
    return usages[input->kind];
}

const lc_input_handle *lc_to_input(lua_State *lua, int index) { return luaL_testudata(lua, index, HANDLE); }

static _Noreturn void fail_usage(lua_State *lua, int index) {
    const lacuna_input_declaration *input = &lc_script_of(lua)->inputs[index];
    lc_script_fail(lua, "the input '%s' is read as %s", input->name, lc_input_usage(input));
}

static const lacuna_input *data_of(lua_State *lua, int index) {
    const lc_script *script = lc_script_of(lua);
    if (!script->place.inputs)
        lc_script_fail(lua, "the input '%s' changes on each call; read it inside the mask or score function",
                       script->inputs[index].name);
    return &script->place.inputs[index];
}

/* Where an element lies for the current sequence; false if it is outside the data. Only lists and masks have rows. */
static bool locate(lua_State *lua, int index, int64_t head, int64_t row, int64_t column, int64_t *at) {
    const lacuna_input *data = data_of(lua, index);
    lacuna_input_kind kind = lc_script_of(lua)->inputs[index].kind;
    int rows = kind == LACUNA_INPUT_LIST || kind == LACUNA_INPUT_MASK ? data->rows : 1;
    if (row < 0 || row >= rows || column < 0 || column >= data->columns)
        return false;
    *at = lc_script_of(lua)->place.batch * data->batch_stride + head * data->head_stride + row * data->row_stride +
          column;
    return true;
}

static int push_element(lua_State *lua, int index, int64_t row, int64_t column) {
    const lacuna_input *data = data_of(lua, index);
    lacuna_input_kind kind = lc_script_of(lua)->inputs[index].kind;
    int64_t at = 0;
    bool inside = locate(lua, index, 0, row, column, &at);
    if (kind == LACUNA_INPUT_FLAGS || kind == LACUNA_INPUT_MASK)
        lua_pushboolean(lua, inside && ((const uint8_t *)data->data)[at]);
    else if (kind == LACUNA_INPUT_FLOATS)
        lua_pushnumber(lua, inside ? ((const float *)data->data)[at] : 0);
    else
        lua_pushinteger(lua, inside ? ((const int32_t *)data->data)[at] : 0);
    return 1;
}

static int as_position(int offset) { return offset < 0 ? 0 : offset < LACUNA_MAX_LENGTH ? offset : LACUNA_MAX_LENGTH; }

static int push_segment(lua_State *lua, const lc_input_handle *handle, int64_t token) {
    const lacuna_input *data = data_of(lua, handle->index);
    int64_t at = 0;
    int count = locate(lua, handle->index, 0, 0, 0, &at) ? data->columns : 0, passed = 0;
    const int32_t *offsets = data->data;
    for (int end = count; passed < end;) {
        int middle = passed + (end - passed) / 2;
        if (offsets[at + middle] <= token)
            passed = middle + 1;
        else
            end = middle;
    }
    if (handle->part == LC_HANDLE_START)
        lua_pushinteger(lua, passed > 0 ? as_position(offsets[at + passed - 1]) : 0);
    else if (handle->part == LC_HANDLE_STOP)
        lua_pushinteger(lua, passed < count ? as_position(offsets[at + passed]) : LACUNA_MAX_LENGTH);
    else
        lua_pushinteger(lua, passed - 1);
    return 1;
}

/* The index of the input that a method was called on. */
static int check_self(lua_State *lua, lacuna_input_kind kind) {
    const lc_input_handle *handle = lc_to_input(lua, 1);
    if (!handle || lc_script_of(lua)->inputs[handle->index].kind != kind)
        lc_script_fail(lua, "write a colon, as in %s", lc_input_usage(&(lacuna_input_declaration){.kind = kind}));
    return handle->index;
}

int lc_list_has(lua_State *lua) {
    int index = check_self(lua, LACUNA_INPUT_LIST);
    const lacuna_input *data = data_of(lua, index);
    const lacuna_input_declaration *list = &lc_script_of(lua)->inputs[index];
    const lc_place *place = &lc_script_of(lua)->place;
    int64_t query = (int64_t)((uint64_t)luaL_checkinteger(lua, 2) - (uint64_t)(place->k_len - place->q_len));
    int64_t key = luaL_checkinteger(lua, 3), entry = key / list->key_block, at = 0;
    int64_t head = list->sharing == LACUNA_PER_HEAD      ? place->head
                   : list->sharing == LACUNA_PER_KV_HEAD ? place->kv_head
                                                         : 0;

    int found = 0;
    if (query >= 0 && key >= 0 && entry <= INT32_MAX && locate(lua, index, head, query / list->query_block, 0, &at)) {
        const int32_t *entries = (const int32_t *)data->data + at, wanted = (int32_t)entry;
#pragma omp simd reduction(| : found)
        for (int i = 0; i < data->columns; i++)
            found |= entries[i] == wanted;
    }
    lua_pushboolean(lua, found);
    return 1;
}

int lc_mask_at(lua_State *lua) {
    return push_element(lua, check_self(lua, LACUNA_INPUT_MASK), luaL_checkinteger(lua, 2), luaL_checkinteger(lua, 3));
}

static int index_input(lua_State *lua) {
    const lc_input_handle *handle = lua_touserdata(lua, 1);
    lacuna_input_kind kind = lc_script_of(lua)->inputs[handle->index].kind;
    if (lua_type(lua, 2) == LUA_TSTRING) {
        if (kind == LACUNA_INPUT_SCALAR && strcmp(lua_tostring(lua, 2), "value") == 0)
            return push_element(lua, handle->index, 0, 0);
        lua_getiuservalue(lua, 1, 1);
        lua_pushvalue(lua, 2);
        if (lua_rawget(lua, -2) != LUA_TNIL)
            return 1;
    }
    int is_whole;
    lua_Integer key = lua_tointegerx(lua, 2, &is_whole);
    if (!is_whole || kind == LACUNA_INPUT_SCALAR || kind == LACUNA_INPUT_LIST || kind == LACUNA_INPUT_MASK)
        fail_usage(lua, handle->index);
    return kind == LACUNA_INPUT_SEGMENTS ? push_segment(lua, handle, key) : push_element(lua, handle->index, 0, key);
}

static int input_length(lua_State *lua) {
    int index = ((const lc_input_handle *)lua_touserdata(lua, 1))->index;
    lua_pushinteger(lua,
                    data_of(lua, index)->columns - (lc_script_of(lua)->inputs[index].kind == LACUNA_INPUT_SEGMENTS));
    return 1;
}

/* Pushes a handle, and above it the table of its fields. */
static void push_handle(lua_State *lua, lc_input_handle handle) {
    *(lc_input_handle *)lua_newuserdatauv(lua, sizeof handle, 1) = handle;
    luaL_setmetatable(lua, HANDLE);
    lua_newtable(lua);
    lua_pushvalue(lua, -1);
    lua_setiuservalue(lua, -3, 1);
}

static int push_input(lua_State *lua, int index, lacuna_input_kind kind) {
    push_handle(lua, (lc_input_handle){index, LC_HANDLE_INPUT});
    for (int part = LC_HANDLE_START; kind == LACUNA_INPUT_SEGMENTS && part <= LC_HANDLE_STOP; part++) {
        push_handle(lua, (lc_input_handle){index, part});
        lua_pop(lua, 1);
        lua_setfield(lua, -2, part == LC_HANDLE_START ? "start" : "stop");
    }
    if (kind == LACUNA_INPUT_LIST || kind == LACUNA_INPUT_MASK) {
        lua_pushcfunction(lua, kind == LACUNA_INPUT_LIST ? lc_list_has : lc_mask_at);
        lua_setfield(lua, -2, kind == LACUNA_INPUT_LIST ? "has" : "at");
    }
    lua_pop(lua, 1);
    return 1;
}

/* Leaves a table of options as argument 2. Anything but a table of names stands for { sample = it }. */
static void normalise_options(lua_State *lua, const char *constructor, const char *allowed) {
    bool has_names = false;
    lua_settop(lua, 2);
    for (lua_pushnil(lua); lua_istable(lua, 2) && lua_next(lua, 2); lua_settop(lua, 3)) {
        if (lua_type(lua, 3) != LUA_TSTRING)
            continue;
        has_names = true;
        if (!lc_is_listed(allowed, lua_tostring(lua, 3)))
            lc_script_fail(lua, "input.%s has no option '%s'; it takes:%.*s", constructor, lua_tostring(lua, 3),
                           (int)strlen(allowed) - 1, allowed);
    }
    lua_settop(lua, 2);
    if (!has_names) {
        lua_newtable(lua);
        lua_insert(lua, 2);
        lua_setfield(lua, 2, "sample");
    }
}

static int32_t size_option(lua_State *lua, const char *name, int fallback, int most) {
    lua_Integer size = lua_getfield(lua, 2, name) == LUA_TNIL ? fallback : lua_tointeger(lua, -1);
    if (size < 1 || size > most)
        lc_script_fail(lua, "'%s' must be a whole number from 1 to %d", name, most);
    return (int32_t)size;
}

static void read_list_options(lua_State *lua, int default_key_block, lacuna_input_declaration *list) {
    list->query_block = size_option(lua, "query_block", 1, LACUNA_MAX_LENGTH);
    list->key_block = size_option(lua, "key_block", default_key_block, LACUNA_MAX_LENGTH);
    list->entries = size_option(lua, "entries", DEFAULT_ENTRIES, MOST_ENTRIES);
    if (lua_getfield(lua, 2, "per") == LUA_TNIL)
        return;
    const char *per = luaL_tolstring(lua, -1, NULL);
    if (strcmp(per, "head") != 0 && strcmp(per, "kv_head") != 0)
        lc_script_fail(lua, "'per' must be \"head\" or \"kv_head\"; leave it out for a list that all heads share");
    list->sharing = strcmp(per, "head") == 0 ? LACUNA_PER_HEAD : LACUNA_PER_KV_HEAD;
}

static int add_declaration(lua_State *lua, const lacuna_input_declaration *input) {
    lc_script *script = lc_script_of(lua);
    for (int i = 0; i < script->input_count; i++) {
        if (strcmp(script->inputs[i].name, input->name) != 0)
            continue;
        if (memcmp(&script->inputs[i], input, sizeof *input) != 0)
            lc_script_fail(lua, "the input '%s' is already declared in another way; choose another name", input->name);
        return i;
    }
    if (script->input_count == LACUNA_MAX_INPUTS)
        lc_script_fail(lua, "a pattern may have at most %d inputs", LACUNA_MAX_INPUTS);
    script->inputs[script->input_count] = *input;
    return script->input_count++;
}

static int declare(lua_State *lua) {
    lc_script_require_loading(lua, "input");
    int which = (int)lua_tointeger(lua, lua_upvalueindex(1));
    const char *name = luaL_checkstring(lua, 1);
    if (!*name || strlen(name) >= LC_NAME_BYTES || name[strspn(name, NAME_CHARACTERS)])
        lc_script_fail(lua, "'%s' cannot name an input; use up to %d letters, digits and underscores", name,
                       LC_NAME_BYTES - 1);
    if (lc_is_listed(" q k v out lse ", name))
        lc_script_fail(lua, "'%s' names a tensor of attention itself; choose another name for the input", name);
    normalise_options(lua, constructors[which].name, constructors[which].options);

    lacuna_input_declaration input = {.kind = constructors[which].kind};
    memcpy(input.name, name, strlen(name) + 1);
    if (input.kind == LACUNA_INPUT_LIST)
        read_list_options(lua, constructors[which].default_key_block, &input);
    int index = add_declaration(lua, &input);
    lc_script_of(lua)->causal_samples[index] = lua_getfield(lua, 2, "causal") == LUA_TNIL || lua_toboolean(lua, -1);
    lua_getfield(lua, LUA_REGISTRYINDEX, LC_KEY_SAMPLES);
    if (lua_getfield(lua, 2, "sample") != LUA_TNIL)
        lua_rawseti(lua, -2, index + 1);
    return push_input(lua, index, input.kind);
}

void lc_script_enter(lua_State *lua, const lc_place *place) {
    lc_script_of(lua)->place = *place;
    const struct {
        const char *name;
        int64_t value;
    } fields[] = {{"batch", place->batch},
                  {"kv_head", place->kv_head},
                  {"heads", place->heads},
                  {"q_len", place->q_len},
                  {"k_len", place->k_len}};
    lua_getfield(lua, LUA_REGISTRYINDEX, LC_KEY_INFO);
    for (int i = 0; i < LC_COUNT(fields); i++) {
        lua_pushinteger(lua, fields[i].value);
        lua_setfield(lua, -2, fields[i].name);
    }
}

void lc_open_inputs(lua_State *lua) {
    static const luaL_Reg methods[] = {{"__index", index_input}, {"__len", input_length}, {0}};
    luaL_newmetatable(lua, HANDLE);
    luaL_setfuncs(lua, methods, 0);
    lua_pop(lua, 1);

    lua_newtable(lua);
    for (int i = 0; i < LC_COUNT(constructors); i++) {
        lua_pushinteger(lua, i);
        lua_pushcclosure(lua, declare, 1);
        lua_setfield(lua, -2, constructors[i].name);
    }
    lc_make_strict(lua, "input.");
    lua_setglobal(lua, "input");

    lua_newtable(lua);
    lua_setfield(lua, LUA_REGISTRYINDEX, LC_KEY_SAMPLES);
    lua_newtable(lua);
    lc_make_strict(lua, "info.");
    lua_setfield(lua, LUA_REGISTRYINDEX, LC_KEY_INFO);
}
