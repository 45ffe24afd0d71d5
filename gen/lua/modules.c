/* Finding scripts, as people save them, and `require`. */
#include <errno.h>
#include <limits.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/error.h"
#include "gen/embedded/embedded.h"
#include "gen/lua/script.h"

#define KEY_LOADED "lacuna.loaded"   /* the result of each file that was required with no values */
#define KEY_RUNNING "lacuna.running" /* the files whose top level is running */
#define SHIPPED_FOLDER "patterns/"

static const char *shipped_text(const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, SHIPPED_FOLDER "%s.lua", name);
    return lc_embedded(path);
}

static lacuna_status fail_unknown(const char *name, lacuna_error *err) {
    lc_fail(err, LACUNA_NOT_FOUND, "'%s' is neither a file nor a shipped pattern. The shipped ones are:", name);
    for (const lc_embedded_file *file = lc_embedded_files; err && file->path; file++) {
        if (strncmp(file->path, SHIPPED_FOLDER, strlen(SHIPPED_FOLDER)) != 0)
            continue;
        const char *shipped = file->path + strlen(SHIPPED_FOLDER);
        lc_fail(err, LACUNA_NOT_FOUND, "%s %.*s", err->message, (int)strcspn(shipped, "."), shipped);
    }
    return LACUNA_NOT_FOUND;
}

static lacuna_status read_file(const char *path, char **text, size_t *bytes, lacuna_error *err) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return errno == ENOENT && !strpbrk(path, "./") ? fail_unknown(path, err)
                                                       : lc_fail(err, errno == ENOENT ? LACUNA_NOT_FOUND : LACUNA_IO,
                                                                 "cannot open '%s': %s", path, strerror(errno));
    /* A pipe has no size to ask for, and the pages that stay unread cost nothing. */
    size_t most_bytes = (size_t)LC_SCRIPT_FILE_MIB << 20;
    *text = malloc(most_bytes + 1);
    *bytes = *text ? fread(*text, 1, most_bytes + 1, file) : 0;
    lacuna_status status = LACUNA_OK;
    if (!*text || ferror(file))
        status = lc_fail(err, LACUNA_IO, "cannot read '%s': %s", path, strerror(errno));
    else if (*bytes > most_bytes)
        status = lc_fail(err, LACUNA_PATTERN, "'%s' is larger than a script may be, %d MiB", path, LC_SCRIPT_FILE_MIB);
    fclose(file);
    if (status != LACUNA_OK) {
        free(*text);
        *text = NULL;
    }
    return status;
}

lacuna_status lc_read_script(const char *source, char **text, size_t *bytes, bool *shipped, lacuna_error *err) {
    const char *embedded = shipped_text(source);
    *shipped = embedded != NULL;
    if (!embedded)
        return read_file(source, text, bytes, err);
    *bytes = strlen(embedded);
    *text = strdup(embedded);
    return *text ? LACUNA_OK : lc_fail(err, LACUNA_NO_MEMORY, "no memory for pattern '%s'", source);
}

static bool starts_with(const char *text, size_t bytes, const char *prefix) {
    return bytes >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

/* For those who come from C or Python. */
static const char *syntax_advice(const char *message) {
    static const char *const advice[][2] = {
        {"near '&'", "; Lua writes && as `and`"},
        {"near '|'", "; Lua writes || as `or`"},
        {"near '!'", "; Lua writes != as ~=, and ! as `not`"},
        {"near '*'", "; Lua writes ** as ^"},
        {"near '//'", "; a Lua comment starts with --"},
        {"near '#'", "; a Lua comment starts with --"},
        {"near '?'", "; Lua writes c ? a : b as `c and a or b`"},
    };
    for (int i = 0; i < LC_COUNT(advice); i++)
        if (strstr(message, advice[i][0]))
            return advice[i][1];
    return "";
}

/* Pushes the compiled script, or a message, and returns Lua's status. */
static int load_text(lua_State *lua, const char *name, const char *text, size_t bytes) {
    bool wide = starts_with(text, bytes, "\xff\xfe") || starts_with(text, bytes, "\xfe\xff") ||
                (bytes >= 2 && memchr(text, 0, 2));
    if (wide) {
        lua_pushfstring(lua, "%s: the file is UTF-16 or UTF-32; save it as UTF-8", name);
        return LUA_ERRSYNTAX;
    }
    size_t skipped = starts_with(text, bytes, "\xef\xbb\xbf") ? 3 : 0;
    if (starts_with(text + skipped, bytes - skipped, "#")) {
        while (skipped < bytes && text[skipped] != '\n' && text[skipped] != '\r')
            skipped++;
    }
    char chunk_name[PATH_MAX];
    snprintf(chunk_name, sizeof chunk_name, "@%s", name);
    int status = luaL_loadbufferx(lua, text + skipped, bytes - skipped, chunk_name, "t");
    if (status == LUA_ERRSYNTAX) {
        lua_pushstring(lua, syntax_advice(lua_tostring(lua, -1)));
        lua_concat(lua, 2);
    }
    return status;
}

static void set_running(lua_State *lua, const char *path, bool running) {
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, KEY_RUNNING);
    lua_pushboolean(lua, running);
    lua_setfield(lua, -2, path);
    lua_pop(lua, 1);
}

static bool is_running(lua_State *lua, const char *path) {
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, KEY_RUNNING);
    lua_getfield(lua, -1, path);
    bool running = lua_toboolean(lua, -1);
    lua_pop(lua, 2);
    return running;
}

/* Replaces the compiled script on top by its result. Only a shipped script's path is relative. */
static void run_loaded(lua_State *lua, const char *path) {
    lc_script *script = lc_script_of(lua);
    bool caller_is_shipped = script->in_shipped;
    script->in_shipped = path[0] != '/';
    set_running(lua, path, true);
    lua_call(lua, 0, 1);
    set_running(lua, path, false);
    script->in_shipped = caller_is_shipped;
}

void lc_run_chunk(lua_State *lua, const char *name, const char *path, const char *text, size_t bytes) {
    if (load_text(lua, name, text, bytes) != LUA_OK)
        lua_error(lua);
    run_loaded(lua, path ? path : "");
}

/* Finds the helper of that name, unless it is running: a user's causal.lua may require the shipped one. */
static bool find_helper(lua_State *lua, const char *name, char resolved[PATH_MAX]) {
    const char *folder = lc_script_of(lua)->folder;
    char path[PATH_MAX];
    struct stat file;
    if (!folder || snprintf(path, sizeof path, "%s%s.lua", folder, name) >= PATH_MAX || !realpath(path, resolved))
        return false;
    if (strncmp(resolved, folder, strlen(folder)) != 0)
        lc_script_fail(lua, "'%s.lua' is a link that leads out of the script's folder; copy the file there", name);
    if (is_running(lua, resolved) && shipped_text(name))
        return false;
    return stat(resolved, &file) == 0 && S_ISREG(file.st_mode);
}

static void remember_helper(lc_script *script, const char *path) {
    if (!script->helpers)
        arrput(script->helpers, NULL);
    for (char **known = script->helpers; *known; known++) {
        if (strcmp(*known, path) == 0)
            return;
    }
    arrlast(script->helpers) = strdup(path);
    arrput(script->helpers, NULL);
}

static void load_helper(lua_State *lua, const char *path) {
    remember_helper(lc_script_of(lua), path);
    char *text = NULL;
    size_t bytes = 0;
    lacuna_error err;
    if (read_file(path, &text, &bytes, &err) != LACUNA_OK)
        lc_script_fail(lua, "%s", err.message);
    int status = load_text(lua, path + strlen(lc_script_of(lua)->folder), text, bytes);
    free(text);
    if (status != LUA_OK)
        lua_error(lua);
}

/* Pushes the module's path from the script's folder, without ".lua". As in Lua, a dot stands for a slash. */
static const char *push_module_name(lua_State *lua) {
    size_t bytes;
    const char *given = luaL_checklstring(lua, 1, &bytes);
    if (bytes > 4 && strcmp(given + bytes - 4, ".lua") == 0)
        bytes -= 4;
    size_t skipped = starts_with(given, bytes, "./") ? 2 : 0;
    const char *name = luaL_gsub(lua, lua_pushlstring(lua, given + skipped, bytes - skipped), ".", "/");
    if (name[0] == '/' || strstr(name, "//"))
        lc_script_fail(lua, "cannot require '%s': a helper must lie in the script's folder, or below it", given);
    return name;
}

/* require(name) gives one shared result. require(name, values) runs the file anew, with values for its parameters. */
static int require(lua_State *lua) {
    lc_script_require_loading(lua, "require");
    bool has_values = !lua_isnoneornil(lua, 2);
    if (has_values)
        luaL_checktype(lua, 2, LUA_TTABLE);
    const char *name = push_module_name(lua), *shipped = shipped_text(name);
    char path[PATH_MAX];
    bool is_helper = !(shipped && lc_script_of(lua)->in_shipped) && find_helper(lua, name, path);
    if (!is_helper && !shipped)
        lc_script_fail(lua, "cannot require '%s': it is no shipped pattern, and no %s.lua lies beside the script",
                       lua_tostring(lua, 1), name);
    if (!is_helper)
        snprintf(path, sizeof path, "%s.lua", name);
    if (is_running(lua, path))
        lc_script_fail(lua, "'%s' requires itself", name);

    /* Under another file's values, a result is that file's own, too. */
    bool shared = !has_values && !lc_has_overrides(lua);
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, KEY_LOADED);
    int loaded = lua_gettop(lua);
    if (shared && lua_getfield(lua, loaded, path) != LUA_TNIL)
        return 1;
    if (has_values)
        lc_push_overrides(lua, 2);
    if (is_helper)
        load_helper(lua, path);
    else if (load_text(lua, path, shipped, strlen(shipped)) != LUA_OK)
        lua_error(lua);
    run_loaded(lua, path);
    if (has_values)
        lc_pop_overrides(lua, name);
    if (lua_isnil(lua, -1))
        lua_pushboolean(lua, true);
    if (shared) {
        lua_pushvalue(lua, -1);
        lua_setfield(lua, loaded, path);
    }
    return 1;
}

void lc_open_require(lua_State *lua) { lua_register(lua, "require", require); }
