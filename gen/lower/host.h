/* The host's stand-in for what a kernel reads: a row's values, their hull, and the prepared data. */
#ifndef LC_HOST_H
#define LC_HOST_H

#include "gen/lower/parts.h"

/* The functions of pattern code; templates/pattern/prepared.cuh has their contracts. */
extern const lc_function lc_row_value, lc_hull_low, lc_hull_high;
extern const lc_function lc_compacted_rank, lc_compacted_token, lc_summary_least, lc_summary_most;
extern const lc_function lc_given_entry, lc_listed_rank, lc_listed_token, lc_listed_has;

/* Summaries have cells of 16 tokens, of 256 and of 4,096. A run is read from the first level at which it spans at most
 * LC_SUMMARY_CELLS of them. */
enum { LC_SUMMARY_LEVELS = 3, LC_SUMMARY_CELLS = 34 };

/* Returns the index of that data in the lowering, or -1 if there is no room. */
int lc_prepare(lc_lowering *lowering, lc_prepared prepared);

enum { LC_CACHED_ROWS = 16 };

typedef struct {
    int64_t batch, head, row;
    bool built;
    int32_t *data;
} lc_built_data;

typedef struct {
    const lc_lowering *lowering;
    lc_point point;
    int64_t *values, *lows, *highs; /* one of each for every value of the pass */
    bool estimates;                 /* long inverse lists may be built from a sample */
    lc_tape *tapes[LC_MAX_PREPARED];
    lc_built_data built[LC_MAX_PREPARED][LC_CACHED_ROWS];
} lc_host;

/* The host must stay where it is until it is closed. It has room for the values of any of the lowering's passes. */
void lc_host_open(lc_host *host, const lc_lowering *lowering, const lacuna_problem *problem,
                  const lacuna_input *inputs);
void lc_host_close(lc_host *host);

static inline void lc_set(lc_host *host, int variable, int64_t value) {
    host->point.variables[variable].integer = value;
}
static inline int64_t lc_get(const lc_host *host, int variable) { return host->point.variables[variable].integer; }

/* A pass's expressions, ready to evaluate. */
typedef struct {
    lc_tape *tiles, *token, *values;
    struct {
        lc_tape *classify, *rest, *token;
    } parts[LC_MAX_PARTS];
} lc_pass_tapes;

lc_pass_tapes lc_pass_tapes_new(const lc_pass *pass);
void lc_pass_tapes_free(lc_pass_tapes *tapes);

/* Sets LC_Q to the token at an index of the query tile that the host's point names. Returns whether there is one. */
bool lc_go_to_row(lc_host *host, const lc_pass_tapes *tapes, int index);
/* Fills in the host's values for its row. */
void lc_read_values(lc_host *host, const lc_pass *pass, const lc_pass_tapes *tapes);
/* The class of a part's rest over a box of positions, given the host's hull. */
lc_class lc_classify(lc_host *host, const lc_pass_tapes *tapes, int part, const int64_t *first, const int64_t *last);
/* Sets LC_K to the token at a position in the row's range, and returns whether the row sees it. */
bool lc_sees(lc_host *host, const lc_pass_tapes *tapes, int part, const int64_t *position);

#endif
