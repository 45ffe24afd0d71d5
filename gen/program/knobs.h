/* The knob table: the one list that drives the search, the generated constants and the stored choice. */
#ifndef LC_KNOBS_H
#define LC_KNOBS_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    LC_KNOB_TEMPLATE,
    LC_KNOB_ROWS,             /* rows of a tile: its queries times its heads */
    LC_KNOB_KEYS,             /* keys of a tile */
    LC_KNOB_WARPS,            /* warps in a block of the portable template */
    LC_KNOB_STAGES,           /* buffers of keys and values */
    LC_KNOB_Q_STAGES,         /* buffers of queries, which the output also passes through */
    LC_KNOB_PACK,             /* query heads of one group that share a tile */
    LC_KNOB_TMA,              /* 1 to load with the tensor copy engine where the view allows, 0 to gather */
    LC_KNOB_SPLIT,            /* split keys into this many items for each multiprocessor */
    LC_KNOB_TURNS,            /* 1 to make warpgroups take turns at the tensor cores */
    LC_KNOB_SKIP_MASKED,      /* 1 to skip the softmax of columns that a whole warp hides */
    LC_KNOB_NEAR_HEADS,       /* key heads that run side by side */
    LC_KNOB_LOADER_REGISTERS, /* registers of each loading thread */
    LC_KNOB_CHUNK,            /* tokens that a linear layer takes at a time */
    LC_KNOB_SLICE,            /* value channels of a linear layer in one block */
    LC_KNOB_WARP_SLICE,       /* value channels of a linear layer in one warp */
    LC_KNOB_HEAD_LOOP,        /* 1 to let one tile of keys take its group's query heads in turn */
    LC_KNOB_ROLES,            /* 1 to give the gradients of k and of v warps of their own */
    LC_KNOB_FIXED_ORDER,      /* 1 to deal out the items in turn, with no counter to clear */
    LC_KNOB_POLYNOMIAL,       /* 1 to take a quarter of the exponentials by a polynomial */
    LC_KNOB_HELD_QUERIES,     /* 1 to keep an item's queries in registers */
    LC_KNOB_COUNT
} lc_knob_id;

/* Values of LC_KNOB_TEMPLATE. */
enum { LC_HOPPER = 1, LC_PORTABLE };

typedef struct {
    const char *name;
    int choice_count;
    int choices[16];
} lc_knob;

extern const lc_knob lc_knob_table[LC_KNOB_COUNT];

/* The setting of one pass. A knob that its template does not read is 0. */
typedef struct {
    int16_t values[LC_KNOB_COUNT];
} lc_knobs;

/* The value of a knob: where a pointer `knobs` is at hand, and in a struct that has such a member. */
#define KNOB(name) (knobs->values[LC_KNOB_##name])
#define KNOB_OF(holder, name) ((holder)->knobs.values[LC_KNOB_##name])

/* Whether the value is 0 or one of the knob's choices. */
bool lc_knob_allows(lc_knob_id knob, int value);

/* Sets the knobs of a list, which ends with LC_KNOB_COUNT, to their combination of that number. False past the last. */
bool lc_knob_combination(const lc_knob_id *list, int number, lc_knobs *knobs);

#endif
