/* The parts of the tracer. */
#ifndef LC_TRACER_H
#define LC_TRACER_H

#include "gen/lua/bytecode.h"
#include "gen/lua/trace.h"

typedef struct lc_object lc_object;
typedef struct lc_frame lc_frame;
typedef struct lc_branch lc_branch;

/* A Lua value while tracing. Two are the same if their kind, type and bits are. */
typedef struct {
    enum {
        LC_TRACED_NIL,
        LC_TRACED_CONSTANT, /* a boolean or a number; it takes no node until it meets a symbol */
        LC_TRACED_SYMBOL,
        LC_TRACED_OBJECT,   /* a string, table, function or input */
        LC_TRACED_GRID,     /* one of many tables, picked by symbols */
        LC_TRACED_CHOICE,   /* one of several values of the kinds above, which no one expression can hold */
        LC_TRACED_DEFERRED, /* a merge that is put off, because most merged registers are never read */
        LC_TRACED_NEVER,    /* what an operation gives that always fails */
    } kind;
    lc_type type; /* of a constant or a symbol */
    union {
        int64_t bits;
        lc_value constant;
        lc_expr expr;
        lc_object *object;
        const struct lc_table_grid *grid;
        const struct lc_cases *choice;
        struct lc_deferred *deferred;
    };
} lc_traced;

#define LC_NIL ((lc_traced){LC_TRACED_NIL})
#define LC_NEVER ((lc_traced){LC_TRACED_NEVER})

/* Arguments or results. A call that always fails has a count of -1. */
typedef struct {
    int count;
    lc_traced *at;
} lc_traced_list;

typedef struct lc_cases {
    int count;
    struct lc_alternative {
        lc_expr guard; /* exactly one holds */
        lc_traced value;
    } at[];
} lc_cases;

/* An upvalue. While it is open on the running path of its frame, its value is in that frame's register. */
typedef struct {
    lc_frame *frame;
    int register_index;
    lc_expr closed; /* the paths that have left the variable's scope; NULL if none has */
    lc_traced value;
} lc_cell;

typedef struct {
    const lc_prototype *prototype;
    const char *source;
    lc_cell **cells;
} lc_closure;

struct lc_object {
    int lua_type;
    bool in_lua;         /* false for a closure that a traced function made */
    lc_closure *closure; /* of a Lua function; NULL until it is first called */
    lc_expr birth;       /* the path on which a traced function made this table; NULL for the script's own */
    bool ragged;         /* some element is nil on some paths only */
};

/* One path through a function, or several that have merged. */
typedef struct lc_path {
    int pc;
    int turn; /* paths run in this order, and merge when theirs is equal */
    lc_traced *registers;
    lc_traced_list spill; /* the results of the last call, if the next instruction takes them all; or those returned */
    int spill_register;
    struct lc_open_cell {
        lc_cell *cell;
        const struct lc_open_cell *next;
    } const *open_cells;
    lc_branch *leaf;
    struct lc_path *next;
} lc_path;

struct lc_frame {
    lc_frame *caller;
    const lc_closure *closure;
    lc_traced_list varargs;
    int depth, pc;
    lc_branch *root; /* of the decision tree whose leaves are the paths */
    lc_path *running, *waiting, *returned;
    int next_turn; /* the earliest of the waiting paths */
    int paths, forks, forks_at_last_loop, forked_loops;
};

struct lc_tracer {
    lua_State *lua;
    lc_graph *graph;
    int anchors; /* the index on the stack of the table that keeps objects and memory alive */
    char *arena;
    size_t arena_bytes;
    int64_t work, instructions, real_calls;
    int stamp;
    lc_frame *frame;
    const char *source; /* with the line, the place of errors outside any frame */
    int line;
    lc_expr guard; /* what holds here besides the frames' paths */
    lc_fault *faults;
    lc_traced table; /* see lc_tracer_set_table */
};

/* trace.c */

void *lc_trace_allocate(lc_tracer *t, size_t bytes); /* zeroed; freed with the tracer */
void lc_trace_spend(lc_tracer *t, int64_t work);
_Noreturn void lc_trace_refuse(lc_tracer *t, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Records that the running path fails where the condition holds. */
void lc_add_fault(lc_tracer *t, lc_expr condition, bool is_overrun, const char *cause, const char *advice);
lc_traced lc_type_fault(lc_tracer *t, const char *attempt, lc_traced value); /* Returns LC_NEVER. */

/* values.c */

lc_traced lc_traced_int(int64_t value);
lc_traced lc_traced_float(double value);
lc_traced lc_traced_bool(bool value);
lc_traced lc_traced_string(lc_tracer *t, const char *text, size_t bytes);
lc_traced lc_traced_expr(lc_expr expr);
lc_expr lc_expr_of(lc_tracer *t, lc_traced scalar);
lc_traced lc_pop_traced(lc_tracer *t);
void lc_push_traced(lc_tracer *t, lc_traced value); /* What Lua cannot hold is boxed in a light userdata. */
lc_traced_list lc_new_list(lc_tracer *t, int count);

bool lc_is_scalar(lc_traced value);
bool lc_is_number(lc_traced value);
bool lc_is_concrete(lc_traced value);
int lc_lua_type(lc_traced value); /* of anything but a choice */
bool lc_same_value(lc_traced a, lc_traced b);

lc_traced lc_choose_value(lc_tracer *t, lc_expr condition, lc_traced then, lc_traced otherwise);
lc_traced lc_choose_later(lc_tracer *t, lc_expr condition, lc_traced then, lc_traced otherwise);
lc_traced lc_force_value(lc_tracer *t, lc_traced value);
lc_expr lc_truth(lc_tracer *t, lc_traced value);
lc_traced lc_refine_value(lc_tracer *t, lc_traced value, bool truth);

/* operation(t, code, arguments) on each combination of the arguments' alternatives, so that it never meets a choice. */
typedef lc_traced lc_case_function(lc_tracer *t, int code, lc_traced a, lc_traced b);
lc_traced lc_for_each_case(lc_tracer *t, lc_case_function *operation, int code, lc_traced a, lc_traced b);

/* operators.c */

lc_case_function lc_arithmetic; /* by Lua's LUA_OPADD to LUA_OPBNOT; a unary one ignores b */
lc_case_function lc_comparison; /* by LUA_OPEQ, LUA_OPLT or LUA_OPLE */
lc_case_function lc_to_integer; /* of a; it fails where Lua would */
lc_expr lc_compare_values(lc_tracer *t, int comparison, lc_traced a, lc_traced b); /* NULL if it always fails */
lc_expr lc_real_of(lc_tracer *t, lc_traced number);
lc_expr lc_round_real(lc_tracer *t, lc_expr real, bool upward);

/* tables.c */

lc_case_function lc_trace_index, lc_trace_length;
lc_traced lc_expand_grid(lc_tracer *t, lc_traced grid); /* as a choice among its tables */
lc_traced lc_new_table(lc_tracer *t);
void lc_trace_store(lc_tracer *t, lc_traced table, lc_traced key, lc_traced value);
lc_traced lc_read_input(lc_tracer *t, int input, lc_traced row, lc_traced column);

/* paths.c */

lc_path *lc_first_path(lc_tracer *t, lc_frame *frame);
/* Splits the running path, which goes on where the condition holds. The caller makes the new one wait. */
lc_path *lc_fork_path(lc_tracer *t, lc_expr condition);
void lc_queue_path(lc_frame *frame, lc_path *path);
void lc_drop_running(lc_frame *frame);
lc_path *lc_take_next(lc_tracer *t); /* merging all whose turn it is */
lc_traced_list lc_merge_results(lc_tracer *t);
lc_expr lc_path_condition(lc_tracer *t);

/* calls.c */

lc_traced_list lc_trace_call(lc_tracer *t, lc_traced function, lc_traced_list arguments);
lc_traced lc_make_closure(lc_tracer *t, const lc_prototype *prototype);
void lc_open_cell(lc_tracer *t, lc_path *path, lc_cell *cell);
bool lc_is_open(lc_tracer *t, const lc_path *path, const lc_cell *cell);
lc_traced lc_read_cell(lc_tracer *t, const lc_cell *cell);
void lc_close_cells(lc_tracer *t, int first_register);

/* machine.c */

void lc_trace_step(lc_tracer *t); /* Executes one instruction of the running path. */

/* builtins.c */

lc_traced_list lc_call_builtin(lc_tracer *t, lc_traced function, lc_traced_list arguments);

#endif
