/* A compiled variant in host memory, and reading one from a database. */
#ifndef LC_IMAGE_H
#define LC_IMAGE_H

#include "runtime/db.h"
#include "runtime/manifest.h"

typedef struct {
    void *data;
    size_t bytes;
    int spill_bytes; /* registers that ptxas put in memory */
    bool serialised; /* ptxas made each wgmma wait for the one before */
} lc_cubin;

typedef struct {
    lc_manifest manifest;
    lc_cubin cubins[LC_MAX_UNITS];
} lc_image;

/* Each checks what it reads against its stored hash. What is missing or damaged is LACUNA_DATABASE. */
lacuna_status lc_read_cubin(lacuna_db *db, lc_hash key, lc_cubin *out, lacuna_error *err); /* Free out->data. */
lacuna_status lc_read_image(lacuna_db *db, lc_hash program, lc_image *out, lacuna_error *err);
void lc_image_free(lc_image *image); /* Also after a failed read. */

/* What the database keeps beside a cubin to guard it. It covers the key, so that no cubin can stand in for another. */
lc_hash lc_seal(lc_hash key, const void *data, size_t bytes);

#endif
