/* What the generator assumes of a GPU. */
#ifndef LC_TARGET_H
#define LC_TARGET_H

#include "include/lacuna.h"

typedef struct {
    int arch; /* 90 for sm_90 */
    int sm_count, shared_bytes_per_block, shared_bytes_per_sm;
    double flops, bytes_per_second; /* what a good kernel sustains */
} lc_target;

/* The facts of a typical GPU of that architecture. */
lacuna_status lc_target_for(int arch, lc_target *out, lacuna_error *err);

/* How many blocks with that much shared memory fit on a multiprocessor; 0 if one block may not have it. */
int lc_blocks_in_shared_memory(const lc_target *target, int shared_bytes);

/* For the cost models. */
static const double LC_LAUNCH_US = 2.5, LC_MEMORY_LATENCY_US = 0.8;

#endif
