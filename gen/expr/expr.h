/* Expression trees: hash-consed, and always in normal form, so that equal meanings tend to be equal pointers.
 *
 * Integers are Lua's: 64 bits that wrap, with // and % rounding down. Every expression is total: division by zero gives
 * 0, and an index outside a table or an input gives its default. Floats are doubles on the host, floats in a kernel. */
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
    LC_HASH,       /* lc_random_hash(a, b) of templates/random.h */
    LC_PERMUTE,    /* lc_random_permute(index, count, key) of templates/random.h */

    /* Booleans. Comparisons of integers become NOT_NEGATIVE and IS_ZERO; those of floats stay. */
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
} lc_op;

typedef union {
    int64_t integer; /* booleans are 0 and 1 */
    double real;
} lc_value;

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

/* Owns nodes and tables. Constructors never fail: past its limit on nodes or work the graph is `exhausted`, and they
 * return arbitrary expressions of the right type. */
typedef struct lc_graph lc_graph;

lc_graph *lc_graph_new(void);
void lc_graph_free(lc_graph *graph);
bool lc_graph_exhausted(const lc_graph *graph);

int lc_graph_add_table(lc_graph *graph, const lc_table *table); /* Copies it; equal tables share an index. */
const lc_table *lc_graph_table(const lc_graph *graph, int index);
int lc_graph_add_input(lc_graph *graph, const lc_input_declaration *input); /* Returns -1 past LACUNA_MAX_INPUTS. */
const lc_input_declaration *lc_graph_inputs(const lc_graph *graph, int *count);

lc_expr lc_bool(lc_graph *graph, bool value);
lc_expr lc_int(lc_graph *graph, int64_t value);
lc_expr lc_float(lc_graph *graph, double value);
lc_expr lc_var(lc_graph *graph, lc_variable variable);

/* The normal form of op(args). Arithmetic takes arguments of one type. `index` is for the data operations. */
lc_expr lc_make(lc_graph *graph, lc_op op, int index, int count, const lc_expr *args);
lc_expr lc_unary(lc_graph *graph, lc_op op, lc_expr a);
lc_expr lc_binary(lc_graph *graph, lc_op op, lc_expr a, lc_expr b);
lc_expr lc_if(lc_graph *graph, lc_expr condition, lc_expr then, lc_expr otherwise);

/* `expr` with every from[i] replaced by to[i], all at once. */
lc_expr lc_substitute(lc_graph *graph, lc_expr expr, int count, const lc_expr *from, const lc_expr *to);

/* Where an expression is evaluated on the host. */
typedef struct {
    lc_value variables[64];
    const lacuna_input *inputs; /* in host memory */
} lc_point;

lc_value lc_evaluate(lc_graph *graph, lc_expr expr, const lc_point *point);

/* Writes the expression in Lua's notation, for people. */
void lc_print(FILE *out, const lc_graph *graph, lc_expr expr);

#endif
