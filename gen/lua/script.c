/* The life of an interpreter: its limits on memory and time, protected calls, and error messages. */
#include "gen/lua/script.h"

#include <ctype.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/error.h"

enum { INSTRUCTIONS_BETWEEN_CHECKS = 2000, MESSAGE_BYTES = 1024, LONGEST_NAME = 64, MOST_LISTED = 16 };

static void *allocate(void *data, void *block, size_t old_bytes, size_t new_bytes) {
    lc_script *script = data;
    /* For a new block, Lua passes the object's type in place of the old size. */
    bool is_string = !block && old_bytes == LUA_TSTRING;
    size_t others = script->bytes - (block ? old_bytes : 0);
    if (new_bytes == 0) {
        free(block);
        script->bytes = others;
        return NULL;
    }
    if (new_bytes > ((size_t)LC_SCRIPT_MEMORY_MIB << 20) - others)
        return NULL;
    /* The time limit is checked between instructions, so no instruction may take long. */
    if (is_string && new_bytes > (size_t)LC_SCRIPT_STRING_MIB << 20)
        return NULL;
    void *result = realloc(block, new_bytes);
    if (result)
        script->bytes = others + new_bytes;
    return result;
}

void lc_script_check_time(lua_State *lua) {
    lc_script *script = lc_script_of(lua);
    struct timespec clock;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &clock);
    double now_s = (double)clock.tv_sec + 1e-9 * (double)clock.tv_nsec;
    if (script->deadline_s == 0)
        script->deadline_s = now_s + LC_SCRIPT_SECONDS;
    if (now_s > script->deadline_s)
        lc_script_fail(lua, "the script ran for more than %d seconds; is there a loop that never ends?",
                       LC_SCRIPT_SECONDS);
}

static void on_instructions(lua_State *lua, lua_Debug *event) {
    (void)event;
    lc_script_check_time(lua);
}

void lc_script_fail(lua_State *lua, const char *format, ...) {
    char cause[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    lua_Debug frame = {.currentline = -1};
    for (int level = 0; frame.currentline < 0 && lua_getstack(lua, level, &frame); level++)
        lua_getinfo(lua, "Sl", &frame);
    luaL_checkstack(lua, 2, NULL);
    if (frame.currentline >= 0)
        lua_pushfstring(lua, "%s:%d: %s", frame.short_src, frame.currentline, cause);
    else
        lua_pushstring(lua, cause);
    lua_error(lua);
    abort(); /* lua_error does not return, but is not declared so */
}

void lc_script_require_loading(lua_State *lua, const char *function) {
    if (!lc_script_of(lua)->loading)
        lc_script_fail(lua, "%s works only while the script loads; call it at the top, and keep its result in a local",
                       function);
}

/* The edits that turn one name into the other; a swap of neighbours is one edit, and case does not matter. */
static int edit_distance(const char *a, const char *b) {
    int a_length = (int)strnlen(a, LONGEST_NAME), b_length = (int)strnlen(b, LONGEST_NAME);
    int edits[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            int best = i + j;
            if (i > 0 && j > 0) {
                best = edits[i - 1][j - 1] + (tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]));
                best = edits[i - 1][j] < best ? edits[i - 1][j] + 1 : best;
                best = edits[i][j - 1] < best ? edits[i][j - 1] + 1 : best;
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1] && edits[i - 2][j - 2] < best)
                best = edits[i - 2][j - 2] + 1;
            edits[i][j] = best;
        }
    }
    return edits[a_length][b_length];
}

const char *lc_push_suggestion(lua_State *lua, int table, const char *name) {
    lc_push_sorted_keys(lua, table);
    int keys = lua_gettop(lua), count = (int)lua_rawlen(lua, keys), fewest = strlen(name) > 4 ? 3 : 2;
    const char *nearest = NULL;
    lua_pushliteral(lua, "");
    for (int i = 1; i <= count; i++) {
        const char *key = lua_rawgeti(lua, keys, i) == LUA_TSTRING ? lua_tostring(lua, -1) : NULL;
        lua_pop(lua, 1);
        if (key && edit_distance(name, key) < fewest) {
            fewest = edit_distance(name, key);
            nearest = key;
        }
        if (key && count <= MOST_LISTED) {
            lua_pushfstring(lua, "%s%s", lua_rawlen(lua, -1) ? ", " : "; the choices are ", key);
            lua_concat(lua, 2);
        }
    }
    if (nearest)
        lua_pushfstring(lua, "; did you mean '%s'?", nearest);
    lua_replace(lua, keys);
    lua_settop(lua, keys);
    return lua_tostring(lua, keys);
}

typedef struct {
    void (*body)(lua_State *, void *);
    void *data;
} protected_call;

static int run_protected(lua_State *lua) {
    const protected_call *call = lua_touserdata(lua, 1);
    lua_settop(lua, 0);
    call->body(lua, call->data);
    return 0;
}

lacuna_status lc_script_protect(lc_script *script, void (*body)(lua_State *, void *), void *data, lacuna_error *err) {
    lua_State *lua = script->lua;
    protected_call call = {body, data};
    pthread_mutex_lock(&script->lock);
    script->deadline_s = 0;
    lua_sethook(lua, on_instructions, LUA_MASKCOUNT, INSTRUCTIONS_BETWEEN_CHECKS);
    lua_pushcfunction(lua, run_protected);
    lua_pushlightuserdata(lua, &call);
    int result = lua_pcall(lua, 1, 0, 0);

    lacuna_status status = LACUNA_OK;
    if (result == LUA_ERRMEM)
        status = lc_fail(err, LACUNA_PATTERN, "the script needs more than %d MiB of memory, or a string of over %d MiB",
                         LC_SCRIPT_MEMORY_MIB, LC_SCRIPT_STRING_MIB);
    else if (result != LUA_OK)
        status = lc_fail(err, LACUNA_PATTERN, "%s",
                         lua_type(lua, -1) == LUA_TSTRING ? lua_tostring(lua, -1) : "the script raised an error");
    lua_settop(lua, 0);
    script->place = (lc_place){0};
    pthread_mutex_unlock(&script->lock);
    return status;
}

typedef struct {
    const char *name, *path, *text, *parameters;
    size_t bytes;
} opening;

static void run_script(lua_State *lua, void *data) {
    const opening *open = data;
    lc_open_sandbox(lua);
    lc_open_parameters(lua, open->parameters ? open->parameters : "");
    lc_open_require(lua);
    lc_open_inputs(lua);
    lc_run_chunk(lua, open->name, open->path, open->text, open->bytes);
    lua_setfield(lua, LUA_REGISTRYINDEX, LC_KEY_RESULT);
    lc_refuse_unknown_settings(lua, open->name);
}

lacuna_status lc_script_open(const char *name, const char *path, const char *text, size_t bytes, const char *parameters,
                             lc_script **out, lacuna_error *err) {
    *out = NULL;
    lc_script *script = calloc(1, sizeof *script);
    if (!script || !(script->lua = lua_newstate(allocate, script))) {
        free(script);
        return lc_fail(err, LACUNA_NO_MEMORY, "no memory for a Lua interpreter");
    }
    pthread_mutex_init(&script->lock, NULL);
    *(lc_script **)lua_getextraspace(script->lua) = script;

    char *resolved = path ? realpath(path, NULL) : NULL;
    if (resolved)
        script->folder = strndup(resolved, (size_t)(strrchr(resolved, '/') - resolved) + 1);
    script->loading = true;
    lacuna_status status =
        lc_script_protect(script, run_script, &(opening){name, resolved, text, parameters, bytes}, err);
    script->loading = false;
    free(resolved);
    if (status == LACUNA_OK)
        *out = script;
    else
        lc_script_close(script);
    return status;
}

void lc_script_close(lc_script *script) {
    if (!script)
        return;
    lua_close(script->lua);
    pthread_mutex_destroy(&script->lock);
    free(script->folder);
    for (int i = 0; i < arrlen(script->helpers); i++)
        free(script->helpers[i]);
    arrfree(script->helpers);
    free(script);
}
