/* What lowerings are made of. Everything that a kernel computes of a pattern is an expression here, which the emitter
 * writes as CUDA and the census evaluates.
 *
 * LC_Q is the row's token and LC_K the column's, so in a transposed lowering they have changed places. */
#ifndef LC_PARTS_H
#define LC_PARTS_H

#include "gen/lower/lower.h"
#include "gen/lower/solve.h"

enum { LC_AXES = 3, LC_MAX_PREPARED = 8, LC_MAX_TILE_TOKENS = 512 };

/* NO_LOW of templates/pattern/pattern.cuh; NO_HIGH is its negative. */
enum { LC_NO_LOW = INT32_MAX };

/* The variables of pattern code, beyond those of patterns. */
enum {
    LC_ROW_BEGIN = LC_PATTERN_VARIABLES,
    LC_ROW_END,
    LC_COLUMN_BEGIN,
    LC_COLUMN_END,
    LC_RESIDUE,
    LC_FIRST_ROW,
    LC_TILE,
    LC_INDEX,
    LC_LIST_ROW,
    LC_VALUES, /* stands for a row's values */
    LC_HULL,   /* stands for their bounds over an item */
    LC_POSITION,
    LC_FIRST = LC_POSITION + LC_AXES,
    LC_LAST = LC_FIRST + LC_AXES,
    LC_QUERY_BOX = LC_LAST + LC_AXES,
    LC_PASS_VARIABLES = LC_QUERY_BOX + LC_AXES
};

#define LC_POSITIONS (UINT64_C(7) << LC_POSITION)
static inline bool lc_varies_along_row(lc_expr expr) { return expr->variables & (LC_POSITIONS | LC_BIT(LC_K)); }
/* What may differ between the rows of an item. */
#define LC_ROW_VARIABLES (LC_BIT(LC_Q) | LC_BIT(LC_HEAD))

/* Data that a small kernel builds before the passes. */
typedef struct {
    enum {
        LC_COMPACTION, /* the tokens at which `expr` holds */
        LC_SUMMARY,    /* the least and the most of `expr` over runs of tokens */
        LC_SORTED_LIST /* for each row, the values of `expr` for LC_INDEX from 0 to `count` - 1 that are not negative */
    } kind;
    bool of_rows; /* `expr` is a function of LC_Q, and not of LC_K */
    lc_expr expr;
    lc_expr count, shift;                /* token q has the list's row (q + shift) // query_block, as LC_LIST_ROW */
    lc_expr head;                        /* the variable that numbers its heads, or 0 */
    int entries, query_block, key_block; /* `entries` is the most that `count` can be */
    bool inverse; /* the list's rows are blocks of columns, and it is turned around so that each row finds them */
} lc_prepared;

/* The columns that a position of a list's view stands for. */
static inline int lc_listed_block(const lc_prepared *list) {
    return list->inverse ? list->query_block : list->key_block;
}
/* The workspace regions that it takes, which lie in a row. */
static inline int lc_regions_of(const lc_prepared *prepared) { return prepared->inverse ? 3 : 1; }

/* A map from positions to the values of one digit of the token. It is increasing, in a list within each row's stretch.
 */
typedef struct {
    enum {
        LC_PERIODIC,  /* offset + period * (position // width) + position % width */
        LC_COMPACTED, /* through the prepared data */
        LC_LISTED,    /* likewise */
        LC_STRETCHES  /* low to high - 1, less the gap; for rows only */
    } kind;
    int prepared;
    int64_t stride, top;
    int64_t wrap; /* the mask bounds this outermost digit modulo wrap; 0 if not */
    int64_t period, width;
    lc_expr offset;
    lc_expr low, high, gap_low, gap_high;
} lc_axis;

typedef struct {
    int axes, residues;
    bool partial; /* a view of rows that leaves some out */
    lc_axis axis[LC_AXES];
} lc_view;

typedef struct {
    lc_view view;
    lc_expr term;   /* before the terms ahead of it were subtracted */
    lc_expr weight; /* how many times its keys count */
    int range;      /* where its range starts among the values */
    bool subtracts;
    lc_expr position[LC_AXES];
    lc_expr token;     /* at that position */
    lc_expr rest;      /* of positions and values; LC_K stands for `token` */
    lc_expr must, may; /* the rest's interval over a box of positions */
    lc_expr score;
    int tested_atoms;               /* of the rest, that are evaluated element by element */
    double test_cost;               /* of those on one element, where a plain comparison is 1 */
    int64_t typical_width[LC_AXES]; /* of a row's range, for a box */
} lc_part;

struct lc_pass {
    const lc_lowering *lowering;
    lc_view view;
    lc_expr tiles, token;   /* query_tiles and query_token */
    int64_t typical_tokens; /* in a grid */
    int part_count;
    lc_part parts[LC_MAX_PARTS];
    lc_expr *values;
};

/* Which views a lowering may use. */
typedef struct {
    const char *name;
    bool splits, key_views, row_subsets, boxes, compacts_all;
} lc_strategy;

struct lc_lowering {
    lc_graph *graph; /* its own */
    const lc_strategy *strategy;
    bool transposed, tight, sees_self;
    bool too_many_terms;
    lc_expr score;
    lc_pass *passes;
    int prepared_count;
    lc_prepared prepared[LC_MAX_PREPARED];
    int *regions; /* of each prepared, once lc_emit_preparation has chosen them */
};

/* lower.c */
/* Counts each visible key once if `as_union`. Returns NULL if the mask is too large for that strategy. */
lc_lowering *lc_lower_with(const lc_pattern *pattern, const lc_strategy *strategy, bool transposed, bool as_union);
void lc_lowering_free(lc_lowering *lowering);
extern const lc_strategy lc_boxes, lc_plain;
/* Every expression of a pass, as an stb_ds array. */
lc_expr *lc_pass_expressions(const lc_pass *pass);
/* The variables that decide which pairs it holds. */
uint64_t lc_pass_variables(const lc_pass *pass);
bool lc_reads_prepared(const lc_lowering *lowering, int prepared);

/* rewrite.c */
/* The same condition with segments as bounds, strides as constants, lists prepared, and bounds solved for k. */
lc_expr lc_expose_structure(lc_lowering *lowering, lc_expr condition);

/* lists.c */
lc_expr lc_find_lists(lc_lowering *lowering, lc_expr condition);
/* The prepared list of which an atom tests that it holds k, or -1. */
int lc_list_tested(lc_expr atom);
lc_expr lc_list_row(lc_graph *graph, const lc_prepared *list, lc_expr token);
/* The row of the prepared data, inverse or not, that LC_Q reads. */
lc_expr lc_prepared_row(lc_graph *graph, const lc_prepared *list);

/* terms.c */
typedef struct {
    lc_expr condition, weight;
} lc_summand;
/* The mask as a sum of weighted conditions, and a condition as a union. Both are stb_ds arrays. */
lc_summand *lc_summands_of(lc_graph *graph, lc_expr mask, bool split);
lc_expr *lc_terms_of(lc_lowering *lowering, lc_expr condition);

/* choose.c */
typedef struct {
    lc_expr condition;
    lc_expr remainder; /* what the views do not see to */
    lc_view rows, columns;
    bool floats;   /* any view of all the rows serves as well as token order */
    int64_t order; /* terms with less come first, and are subtracted from the others */
} lc_term;
/* `whole` is the union that the term is one of. */
lc_term lc_choose_views(lc_lowering *lowering, lc_expr condition, lc_expr whole);

/* views.c */
lc_view lc_token_order(lc_graph *graph);
bool lc_same_view(const lc_view *a, const lc_view *b);
bool lc_is_token_order(const lc_view *view);
lc_digit lc_axis_digit(const lc_axis *axis, lc_expr variable);
/* One of the variables from LC_ROW_BEGIN to LC_FIRST_ROW, but for LC_RESIDUE. */
lc_expr lc_context_var(lc_graph *graph, int variable);
/* The values of an axis's digit among the rows or the columns present. */
lc_range lc_axis_extent(lc_graph *graph, const lc_axis *axis, bool of_rows);
/* The positions before a value of the digit, which must lie within its extent, and the value at a position. */
lc_expr lc_rank(const lc_lowering *lowering, const lc_axis *axis, lc_expr value);
lc_expr lc_value_at(const lc_lowering *lowering, const lc_axis *axis, lc_expr position);
void lc_lay_query_tiles(lc_pass *pass);

/* part.c */
/* Fills in a part whose view, term, weight and range are set. The pass's values must have room for every range. */
void lc_build_part(lc_lowering *lowering, lc_pass *pass, lc_part *part, lc_expr predicate);
/* Whether an atom of the rest is a bound on a position, or on one modulo a period, and so a matter of shifts. */
bool lc_as_position_bound(lc_graph *graph, const lc_part *part, lc_expr atom, lc_digit *digit, lc_range *range);

/* The size of the aligned blocks of positions over which a condition cannot change, or 0 if they are too small to
 * matter. */
int64_t lc_tested_block(const lc_part *part, lc_expr condition);

/* shape.c */
typedef struct {
    int query[LC_AXES];
    int keys[LC_MAX_PARTS][LC_AXES];
    int align[LC_MAX_PARTS];
    lc_pass_facts facts;
} lc_boxes_of_pass;
/* Fills in the typical sizes of a pass whose view is a box, once it is in its lowering. */
void lc_measure_grid(lc_pass *pass);
bool lc_choose_boxes(const lc_pass *pass, lc_tile_shape shape, lc_boxes_of_pass *boxes);

#endif
