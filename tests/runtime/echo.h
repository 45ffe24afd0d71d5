/* A stand-in for attention, for tests of the runtime alone: a kernel that writes what it was given into call.out. */
#ifndef LC_TEST_ECHO_H
#define LC_TEST_ECHO_H

#include "tests/support/support.h"
#include "tuner/store.h"

typedef struct {
    int32_t blocks, arrivals; /* of the second launch; and of both, counted in the cleared region */
    int32_t maps_usable, first_key_length;
    float scale, k_scale;
    int64_t cleared_offset; /* from the other region, which the manifest lists first */
} echo;

extern const lacuna_problem echo_problem;

/* Two launches, the second with a map of k and a block for each 16 queries. k_len may be at most 100,000. */
lc_manifest echo_manifest(void);

/* An unmeasured entry for echo_problem on sm_90, to change and then store in test.db. A NULL manifest is the usual. */
lc_entry echo_entry(void);
void store_echo(lc_entry entry, const lc_manifest *given);

/* From test.db. */
lacuna_status prepare_echo(const lacuna_problem *problem, int device, lacuna_plan **plan, lacuna_error *err);

#endif
