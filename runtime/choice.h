/* Choices: the variants that a database holds for problems, and the order in which a look-up tries them. */
#ifndef LC_CHOICE_H
#define LC_CHOICE_H

#include "runtime/db.h"
#include "runtime/hash.h"

typedef struct {
    lacuna_problem problem; /* that it was made for */
    int32_t arch;
    const char *gpu; /* the model that measured it, or "" */
    const char *variant;
    lc_hash program;          /* empty until it is compiled */
    lc_hash measured_program; /* the one that was timed */
    double time_us;
    bool simulated;
} lc_choice;

/* The columns that lc_choice_from_row reads, from `choices` joined with `problems`. */
#define LC_CHOICE_COLUMNS                                                                                              \
    "operation, dtype, heads, kv_heads, dim, value_dim, page_size, options, batch, q_len, k_len,"                      \
    " arch, gpu, variant, program, measured_program, time_us, simulated"
enum { LC_CHOICE_COLUMN_COUNT = 18 };

/* The texts live until the next row. The problem names no pattern. */
lacuna_status lc_choice_from_row(const lc_rows *row, lc_choice *out, lacuna_error *err);
bool lc_choice_is_stale(const lc_choice *choice);

/* A choice as it looks from the problem that is asked for. It owns the choice's texts. */
typedef struct {
    lc_choice choice;
    lacuna_db *db;
    lacuna_origin origin;
    bool near;       /* made for sizes so like these that the cost model is unlikely to do better */
    double distance; /* 0 for the same sizes */
    int order;
} lc_match;

typedef struct {
    lc_match *matches; /* best first */
    int count;
} lc_matches;

/* Adds the database's choices for the problem's family and the GPU's architecture. Start from a zeroed list. */
lacuna_status lc_find_matches(lacuna_db *db, const lacuna_problem *problem, const char *pattern_hash,
                              const lacuna_device_info *gpu, lc_matches *list, lacuna_error *err);
void lc_matches_free(lc_matches *list);

#endif
