/* Lowering: a mask as passes and parts, each dense in its own order of tokens. docs/lowering.md has the ideas. */
#ifndef LC_LOWER_H
#define LC_LOWER_H

#include "gen/lua/pattern.h"

typedef struct lc_pass lc_pass;
typedef struct lc_lowering lc_lowering;

/* The pattern's lowerings, as an stb_ds array. The last is named "plain": one pass in token order, with one part.
 * If `transposed`, the keys are the rows and the queries are walked, as the gradients of k and v need. */
lacuna_status lc_lower(const lc_pattern *pattern, bool transposed, lc_lowering ***out, lacuna_error *err);
void lc_lowerings_free(lc_lowering **lowerings);

const char *lc_lowering_name(const lc_lowering *lowering);
/* Whether every part's range is tight, so that keys outside all ranges are never loaded. Others are not tuned. */
bool lc_lowering_is_tight(const lc_lowering *lowering);
/* Whether it keeps an index of all the keys present, for which a rolling cache's workspace has no room. */
bool lc_lowering_indexes_keys(const lc_lowering *lowering);
/* Why some of the mask is left to classing tiles in token order, or NULL if views and ranges see to all of it. */
const char *lc_lowering_fallback_reason(const lc_lowering *lowering);
/* Passes run in this order. The last one's query view holds every query. */
int lc_pass_count(const lc_lowering *lowering);
const lc_pass *lc_pass_at(const lc_lowering *lowering, int index);

enum { LC_MAX_PARTS = 8 };

/* Each writes one line of plain words, with no line break. */
int lc_part_count(const lc_pass *pass);
void lc_describe_pass(FILE *out, const lc_pass *pass);
void lc_describe_part(FILE *out, const lc_pass *pass, int index);

typedef struct {
    int tokens, keys; /* query tokens and key positions in a tile */
} lc_tile_shape;

/* What the rest of the generator needs to know of a pass at one tile shape. */
typedef struct {
    bool views_depend_on_head; /* on the query head, so that heads cannot be packed; kv_head does not count */
    int row_values;            /* VALUES */
    int query_stride;          /* QUERY_STRIDE */
    int part_count;
    struct {
        int run, stride; /* RUN and STRIDE */
    } parts[LC_MAX_PARTS];
} lc_pass_facts;

/* Returns false if the pass cannot use that shape: no box has that many keys, say. */
bool lc_pass_fits(const lc_pass *pass, lc_tile_shape shape, lc_pass_facts *facts);

/* What a pass's kernel does over a whole problem, at its typical sizes. */
typedef struct {
    double items;      /* query tiles, over all sequences, residues and packs of heads */
    double live_items; /* those with a tile to run */
    double tiles, masked_tiles;
    double longest_item_tiles;
    double loaded_keys;     /* summed over the tiles: positions inside the item's range */
    double tested_elements; /* summed over the masked tiles: atoms evaluated element by element */
    double halvings;        /* of runs of tiles, to find where a predicate beyond the ranges holds */
    double distinct_rows;   /* the rows that a census of every item visits */
} lc_census;

enum { LC_SAMPLED_SEQUENCES = 2 }; /* A sampled census reads the inputs of no more than these. */

/* Walks the tiles as the kernel does, with `pack` heads in each. With `samples` above 0 it scales up that many items.
 */
lc_census lc_take_census(const lc_pass *pass, lc_tile_shape shape, int pack, const lacuna_problem *problem,
                         const lacuna_input *inputs, int samples);

/* The visible (query, key) pairs of one sequence and head, or of all for -1, and the rows that see no key. If counting
 * them would take too long, *pairs is an estimate and *empty_rows is -1. */
lacuna_status lc_count_slice(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_input *inputs,
                             int batch, int head, int64_t *pairs, int64_t *empty_rows, lacuna_error *err);

/* The pairs of all sequences and heads, and whether they are an estimate. */
lacuna_status lc_estimate_pairs(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_input *inputs,
                                double *pairs, bool *sampled, lacuna_error *err);

/* The same pairs by row, which counts from the first query. A row may be visited many times, or never. */
typedef void lc_row_counter(int64_t row, double pairs, void *data);
lacuna_status lc_count_rows(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_input *inputs,
                            lc_row_counter *visit, void *data, lacuna_error *err);

typedef enum { LC_EMPTY, LC_MASKED, LC_FULL } lc_class;

/* Classes rectangles of a pattern by interval arithmetic, on the host. LC_MASKED may mean that it cannot tell. */
typedef struct lc_classifier lc_classifier;
/* If `for_any_data`, the answers hold for every head, sequence and input, and only the lengths are read from a point.
 */
lc_classifier *lc_classifier_new(const lc_pattern *pattern, bool for_any_data);
void lc_classifier_free(lc_classifier *classifier); /* Accepts NULL. */

typedef struct {
    int begin, end;
} lc_tokens;

lc_class lc_class_rectangle(lc_classifier *classifier, const lc_point *at, lc_tokens queries, lc_tokens keys);

#endif
