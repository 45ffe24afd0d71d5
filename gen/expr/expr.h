/* Expression trees: hash-consed, and always in normal form, so that equal meanings tend to be equal pointers.
 *
 * Integers are Lua's: 64 bits that wrap, with // and % rounding down. Every expression is total: division by zero gives
 * 0, as does the floor of a float that no integer holds, and an index outside a table or an input gives its default.
 * Floats are doubles; only a kernel's score uses float32. One thread at a time may use a graph. */
#ifndef LC_EXPR_H
#define LC_EXPR_H

#include <stdio.h>

#include "runtime/manifest.h"

typedef enum { LC_BOOL, LC_INT, LC_FLOAT } lc_type;

typedef enum {
    LC_Q,
    LC_K,
    LC_HEAD,
    LC_KV_HEAD,
    LC_BATCH,
    LC_HEADS,
    LC_Q_LEN,
    LC_K_LEN,
    LC_SCORE, /* the only float among these */
    LC_PATTERN_VARIABLES
} lc_variable;

typedef enum {
    LC_CONSTANT,
    LC_VARIABLE, /* `index` is an lc_variable */

    /* Integers. Of the first three, only LINEAR stands in a tree. */
    LC_ADD,    /* also on floats */
    LC_SUB,    /* also on floats */
    LC_LINEAR, /* value.integer + the sum of coefficients[i] * args[i] */
    LC_MUL,    /* also on floats, as are the next five */
    LC_FLOOR_DIV,
    LC_MOD,
    LC_MIN,
    LC_MAX,
    LC_ABS,
    LC_BIT_AND,
    LC_BIT_OR,
    LC_BIT_XOR,
    LC_SHIFT_LEFT, /* Lua's: logical, and a negative count shifts right */
    LC_COUNT_OF,   /* 1 if a boolean holds, else 0 */
    LC_FLOOR,      /* of a float, as an integer */
    LC_HASH,       /* lc_random_hash(a, b) of templates/base/random.h */
    LC_PERMUTE,    /* lc_random_permute(index, count, key) of templates/base/random.h */

    /* Booleans. Comparisons of integers become NOT_NEGATIVE and IS_ZERO, unless their difference could wrap. */
    LC_LESS,
    LC_LESS_EQUAL,
    LC_EQUAL,
    LC_NOT_NEGATIVE,
    LC_IS_ZERO,
    LC_NOT,
    LC_AND, /* any number of arguments, as has OR */
    LC_OR,

    LC_IF, /* condition, then, else; of any type */

    /* Floats. */
    LC_TO_FLOAT,
    LC_DIVIDE,
    LC_POWER,
    LC_EXP,
    LC_LOG,
    LC_LOG_TO_BASE, /* as Lua's, which is exact at the powers of 2 and of 10 */
    LC_SQRT,
    LC_TANH,
    LC_SIN,
    LC_COS,

    /* Data. `index` names the table or the input; inputs are read for the sequence LC_BATCH. */
    LC_TABLE,         /* one index from 0 for each of the table's dimensions; outside it, zero or false */
    LC_INPUT,         /* row, column; outside it, zero or false */
    LC_INPUT_COLUMNS, /* no arguments */
    LC_SEGMENT,       /* token: the count of offsets that are at most the token, less 1 */
    LC_SEGMENT_START, /* token: the last offset at or before it, or 0 */
    LC_SEGMENT_END,   /* token: the first offset after it, or LACUNA_MAX_LENGTH */
    LC_LIST_HAS,      /* head (as the list counts heads), row, entry: whether the row holds it; false if negative */

    LC_CALL, /* of an lc_function, which receives `index` */
} lc_op;

typedef union {
    int64_t integer; /* booleans are 0 and 1 */
    double real;
} lc_value;

enum { LC_MAX_VARIABLES = 64 };

/* Where an expression is evaluated on the host. */
typedef struct {
    lc_value variables[LC_MAX_VARIABLES];
    const lacuna_input *inputs; /* in host memory */
    void *state;                /* for the lc_functions */
} lc_point;

/* An integer function that is not Lua's, for the lowering's own use. */
typedef struct {
    const char *name;
    const char *code;   /* how a kernel calls it, with # for the index and @ for the arguments */
    uint64_t variables; /* what it depends on besides its arguments */
    int64_t (*evaluate)(const lc_point *point, int index, const lc_value *args);
} lc_function;

typedef struct lc_node lc_node;
typedef const lc_node *lc_expr;

struct lc_node {
    lc_op op;
    lc_type type;
    int id; /* dense, in order of creation */
    int index;
    lc_value value;
    int count;
    const lc_expr *args;
    const int64_t *coefficients;
    const lc_function *function;
    int depth, size;     /* of the tree; `size` stops counting at a million */
    uint64_t variables;  /* a bit for each variable that it depends on; an input depends on LC_BATCH */
    int64_t least, most; /* bounds that hold at every point, for integers and booleans */
    uint64_t hash;       /* of the structure alone, tables' contents included; it also orders arguments */
};

enum { LC_TABLE_DIMENSIONS = 3 };

typedef struct {
    lc_type type;
    int dimensions, extents[LC_TABLE_DIMENSIONS];
    const lc_value *values; /* row-major */
} lc_table;

/* Owns nodes and tables. Constructors never fail: past its limit on nodes or work the graph is `exhausted`, and the
 * caller should stop; what they return is then still right, but less simplified. */
typedef struct lc_graph lc_graph;

lc_graph *lc_graph_new(void);
/* A new graph with the same tables and inputs. If `transposed`, LC_Q and LC_K swap their bounds. */
lc_graph *lc_graph_fork(const lc_graph *graph, bool transposed);
/* Promises that there are at most that many keys. Call it before making any variable. */
void lc_graph_limit_keys(lc_graph *graph, int64_t most);
void lc_graph_renew(lc_graph *graph); /* Forgets the work done so far. */
void lc_graph_free(lc_graph *graph);  /* Accepts NULL. */
bool lc_graph_exhausted(const lc_graph *graph);

int lc_graph_add_table(lc_graph *graph, const lc_table *table); /* Copies it; equal tables share an index. */
const lc_table *lc_graph_table(const lc_graph *graph, int index);
int lc_graph_add_input(lc_graph *graph, const lacuna_input_declaration *input); /* Returns -1 past LACUNA_MAX_INPUTS. */
const lacuna_input_declaration *lc_graph_inputs(const lc_graph *graph, int *count);
/* Whether the node reads flags or integers at q or k itself. */
bool lc_reads_token(const lc_graph *graph, lc_expr node);
/* Marks as `per_token` each input that a node under the roots reads in that way. */
void lc_graph_mark_per_token(lc_graph *graph, int count, const lc_expr *roots);

lc_expr lc_bool(lc_graph *graph, bool value);
lc_expr lc_int(lc_graph *graph, int64_t value);
lc_expr lc_float(lc_graph *graph, double value);
lc_expr lc_var(lc_graph *graph, lc_variable variable);
/* An integer variable of the caller's own, numbered from LC_PATTERN_VARIABLES. */
lc_expr lc_own_var(lc_graph *graph, int variable, int64_t least, int64_t most);
lc_expr lc_own_float(lc_graph *graph, int variable);
/* The caller vouches for the bounds. */
lc_expr lc_call(lc_graph *graph, const lc_function *function, int index, int64_t least, int64_t most, int count,
                const lc_expr *args);

/* The normal form of op(args). Arithmetic takes arguments of one type. `index` is for the data operations. */
lc_expr lc_make(lc_graph *graph, lc_op op, int index, int count, const lc_expr *args);
lc_expr lc_unary(lc_graph *graph, lc_op op, lc_expr a);
lc_expr lc_binary(lc_graph *graph, lc_op op, lc_expr a, lc_expr b);
lc_expr lc_if(lc_graph *graph, lc_expr condition, lc_expr then, lc_expr otherwise);

/* Shorthands. lc_scale, lc_offset, lc_div and lc_mod take integers. */
lc_expr lc_add(lc_graph *graph, lc_expr a, lc_expr b);
lc_expr lc_sub(lc_graph *graph, lc_expr a, lc_expr b);
lc_expr lc_scale(lc_graph *graph, lc_expr a, int64_t factor);
lc_expr lc_offset(lc_graph *graph, lc_expr a, int64_t constant);
lc_expr lc_div(lc_graph *graph, lc_expr a, int64_t divisor);
lc_expr lc_mod(lc_graph *graph, lc_expr a, int64_t divisor);
lc_expr lc_min(lc_graph *graph, lc_expr a, lc_expr b);
lc_expr lc_max(lc_graph *graph, lc_expr a, lc_expr b);
lc_expr lc_clamp(lc_graph *graph, lc_expr a, int64_t least, int64_t most);
lc_expr lc_less(lc_graph *graph, lc_expr a, lc_expr b);
lc_expr lc_at_most(lc_graph *graph, lc_expr a, lc_expr b);
lc_expr lc_equal(lc_graph *graph, lc_expr a, lc_expr b);
lc_expr lc_not(lc_graph *graph, lc_expr a);
lc_expr lc_and(lc_graph *graph, lc_expr a, lc_expr b);
lc_expr lc_or(lc_graph *graph, lc_expr a, lc_expr b);
lc_expr lc_visible(lc_graph *graph, lc_expr mask); /* A condition as it is; of a count, that it is above 0. */

#define LC_BIT(variable) (UINT64_C(1) << (variable))
static inline bool lc_uses(lc_expr expr, int variable) { return expr->variables >> variable & 1; }
static inline bool lc_is(lc_expr expr, int64_t value) {
    return expr->op == LC_CONSTANT && expr->type != LC_FLOAT && expr->value.integer == value;
}
/* Whether an integer is so far from wrapping that a few such can be added. */
static inline bool lc_is_tame(lc_expr expr) {
    return expr->least >= -(INT64_C(1) << 60) && expr->most <= INT64_C(1) << 60;
}
/* The divisor of a // or %, whichever `op` names, of an integer by a positive constant. Otherwise 0. */
static inline int64_t lc_divisor(lc_expr expr, lc_op op) {
    bool fits = expr->op == op && expr->type == LC_INT && expr->args[1]->op == LC_CONSTANT && expr->args[1]->least > 0;
    return fits ? expr->args[1]->least : 0;
}
/* The arguments of an AND or OR, whichever `op` names, or else the expression alone. Returns their count. */
int lc_operands(const lc_expr *expr, lc_op op, const lc_expr **operands);

/* A simpler condition that agrees with `condition` wherever `fact` holds. */
lc_expr lc_given(lc_graph *graph, lc_expr condition, lc_expr fact);

/* The operation of `node`, on other arguments. */
lc_expr lc_remake(lc_graph *graph, lc_expr node, const lc_expr *args);

/* Rebuilds `expr` in `graph`, which may be a fork of its own. Where `replace` returns an expression for a node, that
 * stands in for it; where it returns NULL, the node's arguments are rebuilt. */
typedef lc_expr lc_replacer(lc_graph *graph, lc_expr node, void *data);
lc_expr lc_rewrite(lc_graph *graph, lc_expr expr, lc_replacer *replace, void *data);
/* `expr` with every from[i] replaced by to[i], all at once. */
lc_expr lc_substitute(lc_graph *graph, lc_expr expr, int count, const lc_expr *from, const lc_expr *to);
lc_expr lc_replace(lc_graph *graph, lc_expr expr, lc_expr from, lc_expr to);
lc_expr lc_copy(lc_graph *fork, lc_expr expr); /* into a fork of its graph */
/* Each node under the roots once, arguments first, as an stb_ds array. */
lc_expr *lc_nodes(int count, const lc_expr *roots);

lc_value lc_evaluate(lc_graph *graph, lc_expr expr, const lc_point *point);

/* Expressions flattened for evaluation at many points. */
typedef struct lc_tape lc_tape;
lc_tape *lc_tape_new(const lc_graph *graph, int count, const lc_expr *roots);
void lc_tape_free(lc_tape *tape); /* Accepts NULL. */
/* Returns the roots' values, which last until the next run. Only what depends on the `changed` variables is computed
 * again; LC_EVERYTHING also reads the inputs again. */
#define LC_EVERYTHING UINT64_MAX
const lc_value *lc_tape_run(lc_tape *tape, const lc_point *point, uint64_t changed);

/* Writes the expression in Lua's notation, for people. A long one is cut short. */
void lc_print(FILE *out, const lc_graph *graph, lc_expr expr);
/* Writes a finite number so that it reads back exactly, with a point or an exponent, in any locale. */
void lc_print_real(FILE *out, double value);

#endif
