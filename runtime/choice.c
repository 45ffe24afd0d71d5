/* Reading choices, and ranking them for a problem. */
#include "runtime/choice.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "runtime/problem.h"

enum {
    MOST_DECODING_QUERIES = 16, /* with so few, memory bounds the kernel and other variants win */
    LEAST_DISTINCT_KEYS = 256,  /* fewer keys are a tile or two, whatever their number */
    NEAR_DOUBLINGS = 4,
    OTHER_PHASE_DISTANCE = 1000,
};

lacuna_status lc_choice_from_row(const lc_rows *row, lc_choice *out, lacuna_error *err) {
    lacuna_problem problem = {
        .operation = lc_column_int(row, 0),
        .dtype = lc_column_int(row, 1),
        .heads = lc_column_int(row, 2),
        .kv_heads = lc_column_int(row, 3),
        .dim = lc_column_int(row, 4),
        .value_dim = lc_column_int(row, 5),
        .page_size = lc_column_int(row, 6),
        .options = lc_column_int(row, 7),
        .batch = lc_column_int(row, 8),
        .q_len = lc_column_int(row, 9),
        .k_len = lc_column_int(row, 10),
    };
    *out = (lc_choice){
        .problem = problem,
        .arch = lc_column_int(row, 11),
        .gpu = lc_column_text(row, 12),
        .variant = lc_column_text(row, 13),
        .program = lc_column_hash(row, 14),
        .measured_program = lc_column_hash(row, 15),
        .time_us = lc_column_real(row, 16),
        .simulated = lc_column_int(row, 17) != 0,
    };
    lacuna_error wrong;
    if (lc_problem_complete(&out->problem, &wrong) != LACUNA_OK)
        return lc_db_damaged(row->db, wrong.message, err);
    return LACUNA_OK;
}

bool lc_choice_is_stale(const lc_choice *choice) {
    return *choice->gpu && *choice->program.text && strcmp(choice->program.text, choice->measured_program.text) != 0;
}

static double doublings(double a, double b) { return fabs(log2(a / b)); }

static void measure_distance(lc_match *match, const lacuna_problem *asked) {
    const lacuna_problem *made = &match->choice.problem;
    if (asked->options & LACUNA_PINNED) {
        match->near = true;
        return;
    }
    bool same_phase = (made->q_len <= MOST_DECODING_QUERIES) == (asked->q_len <= MOST_DECODING_QUERIES);
    double queries = doublings(made->q_len, asked->q_len);
    double keys = doublings(fmax(made->k_len, LEAST_DISTINCT_KEYS), fmax(asked->k_len, LEAST_DISTINCT_KEYS));
    double width = doublings((double)made->batch * made->heads, (double)asked->batch * asked->heads);
    match->near = same_phase && fmax(queries, fmax(keys, width)) <= NEAR_DOUBLINGS;
    match->distance = queries + doublings(made->k_len, asked->k_len) + width + (same_phase ? 0 : OTHER_PHASE_DISTANCE);
}

static lacuna_origin origin_of(const lc_match *match, const lacuna_device_info *gpu) {
    if (*match->choice.gpu && !strcmp(match->choice.gpu, gpu->name))
        return match->distance == 0 ? LACUNA_THIS_SIZE : LACUNA_NEAREST_SIZE;
    return *match->choice.gpu && !match->choice.simulated ? LACUNA_SAME_ARCH : LACUNA_COST_MODEL;
}

/* Among near choices a measurement counts most. Among far ones the sizes do: a guess made for decoding serves decoding
 * better than a winner at prefill. */
static int compare_matches(const void *left, const void *right) {
    const lc_match *a = left, *b = right;
    if (a->near != b->near)
        return a->near ? -1 : 1;
    if (a->origin != b->origin && (a->near || a->distance == b->distance))
        return a->origin < b->origin ? -1 : 1;
    if (a->distance != b->distance)
        return a->distance < b->distance ? -1 : 1;
    return a->order - b->order;
}

static lacuna_status add_match(lc_matches *list, lc_match match, lacuna_error *err) {
    if ((list->count & (list->count - 1)) == 0) {
        lc_match *grown = reallocarray(list->matches, 2 * (size_t)list->count + 1, sizeof *grown);
        if (!grown)
            return lc_no_memory(err);
        list->matches = grown;
    }
    match.choice.gpu = strdup(match.choice.gpu);
    match.choice.variant = strdup(match.choice.variant);
    list->matches[list->count++] = match;
    return match.choice.gpu && match.choice.variant ? LACUNA_OK : lc_no_memory(err);
}

lacuna_status lc_find_matches(lacuna_db *db, const lacuna_problem *problem, const char *pattern_hash,
                              const lacuna_device_info *gpu, lc_matches *list, lacuna_error *err) {
    lc_hash family = lc_problem_family(problem, pattern_hash);
    lc_rows rows = lc_query(db,
                            "SELECT " LC_CHOICE_COLUMNS " FROM problems JOIN choices ON problem = id"
                            " WHERE family = ? AND arch = ? ORDER BY gpu, id",
                            "ti", family.text, gpu->arch);
    lacuna_status status = LACUNA_OK;
    while (status == LACUNA_OK && lc_next(&rows)) {
        lc_match match = {.db = db, .order = list->count};
        status = lc_choice_from_row(&rows, &match.choice, err);
        if (status != LACUNA_OK)
            break;
        if (strcmp(family.text, lc_problem_family(&match.choice.problem, pattern_hash).text) != 0) {
            status = lc_db_damaged(db, "a problem does not match its hash", err);
            break;
        }
        match.choice.problem.pattern = problem->pattern;
        match.choice.problem.parameters = problem->parameters;
        measure_distance(&match, problem);
        match.origin = origin_of(&match, gpu);
        status = add_match(list, match, err);
    }
    LC_TRY(lc_finish(&rows, err));
    if (list->count > 1)
        qsort(list->matches, list->count, sizeof *list->matches, compare_matches);
    return status;
}

void lc_matches_free(lc_matches *list) {
    for (int i = 0; i < list->count; i++) {
        free((char *)list->matches[i].choice.gpu);
        free((char *)list->matches[i].choice.variant);
    }
    free(list->matches);
    *list = (lc_matches){0};
}
