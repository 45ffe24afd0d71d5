/* What the files of the normaliser share. */
#ifndef LC_GRAPH_H
#define LC_GRAPH_H

#include "common/error.h"
#include "gen/expr/sum.h"

enum { LC_CACHED_TAPES = 4 };

struct lc_graph {
    lc_expr *slots; /* open addressing, at most half full */
    size_t slot_count;
    int node_count;
    lc_expr *negations; /* by id; NULL until known */
    lc_table *tables;
    struct lc_table_facts {
        uint64_t hash;
        int64_t least, most;
    } * table_facts;
    lacuna_input_declaration inputs[LACUNA_MAX_INPUTS];
    int input_count;
    bool transposed, too_deep;
    size_t bytes;
    int64_t work, most_keys;
    struct {
        lc_expr root;
        lc_tape *tape;
    } tapes[LC_CACHED_TAPES];
    int next_tape;
};

/* The one node like `draft`, which needs only its operation, type and operands. No rule is applied, but a node whose
 * bounds meet becomes a constant. */
lc_expr lc_intern(lc_graph *graph, lc_node draft);
lc_expr lc_intern_binary(lc_graph *graph, lc_op op, lc_type type, lc_expr a, lc_expr b);
/* The same for an operation whose arguments commute. */
lc_expr lc_intern_sorted(lc_graph *graph, lc_op op, lc_type type, lc_expr a, lc_expr b);

/* Counts work that only simplifies. Returns false once the graph has had enough. */
bool lc_spend(lc_graph *graph, int work);

void lc_set_bounds(const lc_graph *graph, lc_node *node);
/* The value of a node, given those of its arguments. `point` is read only by variables, inputs and calls. */
lc_value lc_apply(const lc_graph *graph, const lc_node *node, const lc_value *args, const lc_point *point);

lc_expr lc_integer_rule(lc_graph *graph, lc_op op, lc_expr a, lc_expr b);
lc_expr lc_integer_if(lc_graph *graph, lc_expr condition, lc_expr then, lc_expr otherwise);
lc_expr lc_compare_integers(lc_graph *graph, lc_op op, lc_expr a, lc_expr b);
lc_expr lc_not_negative(lc_graph *graph, lc_expr a);
lc_expr lc_is_zero(lc_graph *graph, lc_expr a);
lc_expr lc_compare_floats(lc_graph *graph, lc_op op, lc_expr a, lc_expr b);
lc_expr lc_floor_rule(lc_graph *graph, lc_expr a);
lc_expr lc_junction(lc_graph *graph, lc_op op, int count, const lc_expr *args);

#endif
