/* The one parameter that every kernel takes. This file is both C and CUDA. */
#ifndef LC_PARAMS_H
#define LC_PARAMS_H

#include "include/lacuna_call.h"

enum { LC_MAX_REGIONS = 32, LC_MAX_MAPS = 9 };

typedef struct __attribute__((aligned(128))) {
    uint64_t opaque[16];
} lc_tensor_map;

typedef struct {
    lacuna_call call;              /* with the scales' defaults filled in */
    char *regions[LC_MAX_REGIONS]; /* the manifest's workspace regions, each aligned to 256 bytes */
    int32_t sm_count;
    int32_t maps_usable;             /* 0 if the driver cannot describe these tensors; kernels then gather their rows */
    lc_tensor_map maps[LC_MAX_MAPS]; /* this launch's, in the manifest's order */
} lc_params;

#endif
