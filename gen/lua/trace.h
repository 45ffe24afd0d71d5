/* Compiling a function of a script: its bytecode is executed on symbols, which gives an expression.
 *
 * Everything here runs in the body of one lc_script_protect, and raises a Lua error on what it cannot compile. */
#ifndef LC_TRACE_H
#define LC_TRACE_H

#include "gen/lua/script.h"

typedef struct lc_tracer lc_tracer;

/* An error that the interpreter would raise wherever the condition holds. The expression has some value there. */
typedef struct lc_fault {
    lc_expr condition;
    const char *message; /* with file and line */
    const char *advice;
    bool is_overrun; /* a missing element or a failed assertion, which an upper bound on a size may fairly rule out */
    struct lc_fault *next;
} lc_fault;

/* Pushes the table that owns the tracer and its faults; it must keep its place on the stack. */
lc_tracer *lc_tracer_new(lua_State *lua, lc_graph *graph);

/* Makes the table of symbols that functions take as an argument, such as a pattern's `info`. NULL fields are left out.
 */
void lc_tracer_set_table(lc_tracer *tracer, const char *owner, int count, const char *const *names,
                         const lc_expr *fields);

/* The Lua function at that index of the stack, applied to the arguments; NULL stands for that table. `wanted`
 * is LC_FLOAT for a number, or LC_INT for a count, which may come back as a boolean. Faults count only where `where`
 * holds. */
lc_expr lc_trace(lc_tracer *tracer, int function, int count, const lc_expr *arguments, lc_type wanted, lc_expr where);

const lc_fault *lc_tracer_faults(const lc_tracer *tracer);
int64_t lc_tracer_instructions(const lc_tracer *tracer); /* No call of a traced function executes more. */

#endif
