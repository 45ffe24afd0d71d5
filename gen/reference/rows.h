/* Rows of attention in float64, with the keys and scores that the interpreter gives. */
#ifndef LC_REFERENCE_ROWS_H
#define LC_REFERENCE_ROWS_H

#include "gen/reference/layout.h"
#include "gen/reference/reference.h"

typedef struct {
    int index; /* among the keys that the call holds */
    double log_count;
} lc_seen_key;

/* One query of one head. A row that its sequence does not hold sees no key and no sink. */
typedef struct {
    int number; /* its place in the caller's list */
    lc_row_index at;
    lc_held_sequence sequence;
    int count;
    const lc_seen_key *keys;
    double *scores; /* after the score function, with log_count added */
    double sink;    /* the logit, or minus infinity */
} lc_scored_row;

/* Called once for each row, from several threads at once. */
typedef void lc_row_visitor(const lc_scored_row *row, void *data);

/* Scores the given rows, or all that the call holds if `rows` is NULL. */
lacuna_status lc_score_rows(const lc_pattern *pattern, const lacuna_problem *problem, const lacuna_call *call,
                            int count, const lc_row_index *rows, lc_row_visitor *visit, void *data, lacuna_error *err);

/* The softmax of a row, and its sum of values. */
void lc_attend(const lacuna_problem *problem, const lacuna_call *call, const lc_scored_row *row,
               lc_reference_row *result);

#endif
