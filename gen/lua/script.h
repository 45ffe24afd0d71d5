/* A sandboxed Lua interpreter, with the parameters and inputs that its script declared.
 *
 * Functions that take a lua_State run inside lc_script_protect, and report a failure by raising a Lua error. */
#ifndef LC_SCRIPT_H
#define LC_SCRIPT_H

#include <lauxlib.h>
#include <lua.h>
#include <pthread.h>

#include "gen/lua/pattern.h"

enum {
    LC_SCRIPT_SECONDS = 3, /* of processor time, for each step: loading, compiling, checking, one input's sample */
    LC_SCRIPT_MEMORY_MIB = 512,
    LC_SCRIPT_STRING_MIB = 1,
    LC_SCRIPT_FILE_MIB = 32,
};

/* Where the script's functions are asked: all that they can learn besides q and k. */
typedef struct {
    int64_t batch, head, kv_head, heads, q_len, k_len;
    const lacuna_input *inputs; /* in host memory */
} lc_place;

struct lc_script {
    lua_State *lua;
    pthread_mutex_t lock;
    size_t bytes;
    double deadline_s; /* on the thread's processor clock; 0 until the clock is first read */
    bool loading;      /* the script's top level is running, so it may declare things */
    bool in_shipped;   /* and the innermost file that is running is a shipped one */
    char *folder;      /* where `require` finds helpers, with links resolved; NULL if nowhere */
    char **helpers;    /* a stb_ds array of the files that it has read, which ends with NULL unless it is empty */
    int input_count;
    lacuna_input_declaration inputs[LACUNA_MAX_INPUTS];
    bool causal_samples[LACUNA_MAX_INPUTS];
    bool rounds_any_float; /* set by a failed check: math.floor and math.ceil are then traced for every float */
    int stripes;           /* if not 0, it is asked about numbers in striped shards; see gen/lua/stripes.h */
    lc_place place;        /* with no inputs until lc_script_enter */
};

/* Keys of the registry. */
#define LC_KEY_RESULT "lacuna.result"   /* what the script returned */
#define LC_KEY_MASK "lacuna.mask"       /* a pattern's mask function, or nil */
#define LC_KEY_SCORE "lacuna.score"     /* its score function, or nil */
#define LC_KEY_INFO "lacuna.info"       /* the last argument of both */
#define LC_KEY_NAMES "lacuna.names"     /* from each function of the sandbox to its name */
#define LC_KEY_SAMPLES "lacuna.samples" /* the script's sample for each input, from 1 */

/* script.c */

/* Runs a script, and keeps its result. `name` is for messages; `path` is its file, or NULL. */
lacuna_status lc_script_open(const char *name, const char *path, const char *text, size_t bytes, const char *parameters,
                             lc_script **out, lacuna_error *err);
void lc_script_close(lc_script *script); /* Accepts NULL. */

/* Calls body(lua, data) with an empty stack and a fresh time limit. An error becomes LACUNA_PATTERN. Calls from several
 * threads take turns. */
lacuna_status lc_script_protect(lc_script *script, void (*body)(lua_State *, void *), void *data, lacuna_error *err);

static inline lc_script *lc_script_of(lua_State *lua) { return *(lc_script **)lua_getextraspace(lua); }

void lc_script_check_time(lua_State *lua);
void lc_script_require_loading(lua_State *lua, const char *function);

/* Raises an error with printf's format. It starts with the file and line of the innermost running Lua function. */
_Noreturn void lc_script_fail(lua_State *lua, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Pushes "; did you mean 'x'?" for the string key of a table that is nearest to `name`, or else a list of its keys. */
const char *lc_push_suggestion(lua_State *lua, int table, const char *name);

/* sandbox.c */

void lc_open_sandbox(lua_State *lua);
bool lc_is_listed(const char *names, const char *name); /* Each of the names has a space on both sides. */
void lc_push_sorted_keys(lua_State *lua, int table);
void lc_make_strict(lua_State *lua, const char *owner); /* Makes a missing field of the table on top an error. */

/* modules.c */

/* Reads a script's file, or finds the shipped one. The caller frees *text. */
lacuna_status lc_read_script(const char *source, char **text, size_t *bytes, bool *shipped, lacuna_error *err);
void lc_open_require(lua_State *lua);
/* Runs a script's text, and pushes its result. `path` is its resolved file, or NULL. */
void lc_run_chunk(lua_State *lua, const char *name, const char *path, const char *text, size_t bytes);

/* parameters.c */

void lc_open_parameters(lua_State *lua, const char *settings);
/* Until the matching pop, `param` answers from this table first. */
void lc_push_overrides(lua_State *lua, int table);
void lc_pop_overrides(lua_State *lua, const char *module);
bool lc_has_overrides(lua_State *lua);
void lc_refuse_unknown_settings(lua_State *lua, const char *script_name);
/* Pushes the canonical text of every parameter, with its value or with its default. */
const char *lc_push_parameter_text(lua_State *lua, bool defaults);

/* inputs.c */

/* What `input` returns. A segments input has two more handles, its fields `start` and `stop`. */
typedef struct {
    int index;
    enum { LC_HANDLE_INPUT, LC_HANDLE_START, LC_HANDLE_STOP } part;
} lc_input_handle;

void lc_open_inputs(lua_State *lua);
const lc_input_handle *lc_to_input(lua_State *lua, int index);     /* NULL for any other value. */
const char *lc_input_usage(const lacuna_input_declaration *input); /* how to read it, for messages */
int lc_list_has(lua_State *lua);                                   /* list:has(q, k) */
int lc_mask_at(lua_State *lua);                                    /* mask:at(row, column) */

/* Moves the script to a place, and pushes the `info` argument for it. */
void lc_script_enter(lua_State *lua, const lc_place *place);

/* ask.c */

/* A pattern's answers at the place that the script last entered, whose `info` is at that index of the stack. */
int64_t lc_ask_mask(lua_State *lua, int mask, int info, int64_t q, int64_t k);
double lc_ask_score(lua_State *lua, int score, int info, double s, int64_t q, int64_t k);

#endif
