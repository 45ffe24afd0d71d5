/* A plan: a variant loaded on a device. Nothing in it changes after loading, so threads may share it. */
#ifndef LC_PLAN_H
#define LC_PLAN_H

#include "runtime/choice.h"
#include "runtime/driver.h"
#include "runtime/image.h"

struct lacuna_plan {
    lc_device device;
    lacuna_plan_details details;
    lc_manifest manifest;
    CUmodule modules[LC_MAX_UNITS];
    CUfunction functions[LC_MAX_LAUNCHES];
};

/* Loads the image of a choice, whose problem is in normal form. The plan copies what it keeps. */
lacuna_status lc_plan_load(const lc_image *image, const lc_choice *choice, lacuna_origin origin, int device,
                           lacuna_plan **out, lacuna_error *err);

#endif
