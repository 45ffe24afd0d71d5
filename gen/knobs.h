/* The knob table: the one list that drives the search, the generated constants, the stored choice and the help. */
#ifndef LC_KNOBS_H
#define LC_KNOBS_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    LC_KNOB_TEMPLATE,
    LC_KNOB_ROWS,
    LC_KNOB_KEYS,
    LC_KNOB_WARPS,
    LC_KNOB_STAGES,
    LC_KNOB_Q_STAGES,
    LC_KNOB_PACK,
    LC_KNOB_TMA,
    LC_KNOB_SPLIT,
    LC_KNOB_TURNS,
    LC_KNOB_SKIP_MASKED,
    LC_KNOB_NEAR_HEADS,
    LC_KNOB_LOADER_REGISTERS,
    LC_KNOB_CHUNK,
    LC_KNOB_SLICE,
    LC_KNOB_WARP_SLICE,
    LC_KNOB_HEAD_LOOP,
    LC_KNOB_ROLES,
    LC_KNOB_COUNT
} lc_knob_id;

/* Values of LC_KNOB_TEMPLATE. */
enum { LC_HOPPER = 1, LC_PORTABLE };

typedef struct {
    const char *name;
    int choice_count;
    int choices[16];
    const char *help;
} lc_knob;

extern const lc_knob lc_knob_table[LC_KNOB_COUNT];

/* The setting of one pass. A knob that its template does not read is 0. */
typedef struct {
    int16_t values[LC_KNOB_COUNT];
} lc_knobs;

/* Whether the value is 0 or one of the knob's choices. */
bool lc_knob_allows(lc_knob_id knob, int value);

/* Sets the knobs of a list, which ends with LC_KNOB_COUNT, to their combination of that number. False past the last. */
bool lc_knob_combination(const lc_knob_id *list, int number, lc_knobs *knobs);

#endif
