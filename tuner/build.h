/* Builds: variants on their way from text to cubins in the database. */
#ifndef LC_BUILD_H
#define LC_BUILD_H

#include "tuner/compiler.h"

typedef struct {
    lc_variant variant;
    char *text; /* of the variant */
    lc_program *program;
    lc_hash id; /* the kernels' identity: the manifest, and each unit's source, target and options */

    /* From lc_compile_builds. A pass's flaw is 0, or its spilled bytes, or one of the values below. */
    int flaws[LC_MAX_PASSES];
    char *failure; /* the log of a unit that did not compile, or NULL */
} lc_build;

enum { LC_SERIALISED = 1 << 24, LC_UNCOMPILABLE = 1 << 28 };

/* Generates a variant's text. On failure there is nothing to free. */
lacuna_status lc_build_generate(const lc_task *task, const lc_variant *variant, lc_build *out, lacuna_error *err);
lacuna_status lc_build_parse(const lc_task *task, const char *variant, lc_build *out, lacuna_error *err);
/* The stored choice that would serve the task, or LACUNA_NOT_FOUND. */
lacuna_status lc_build_stored(const lc_task *task, lc_build *out, lacuna_error *err);
void lc_build_free(lc_build *build); /* Accepts a zeroed build. */

/* Told of each unit that is done, on the caller's thread. It returns false to stop. */
typedef struct {
    bool (*report)(int done, int total, void *context);
    void *context;
} lc_compile_watcher;

/* Compiles, in parallel, the units that the database lacks, and stores each as it comes. A unit that NVRTC refuses is
 * no failure of this function: it sets the build's `failure`. `watcher` may be NULL. */
lacuna_status lc_compile_builds(lacuna_compiler *compiler, lc_build *builds, int count,
                                const lc_compile_watcher *watcher, lacuna_error *err);
/* The same for one build, which must compile. */
lacuna_status lc_compile_build(lacuna_compiler *compiler, lc_build *build, lacuna_error *err);

/* Compiles the cost model's choice for a lowering: for each pass, the best candidate that ptxas finds no flaw in, or
 * the least flawed of the first few. If none of those compiles, the build has a `failure`. */
lacuna_status lc_build_default(const lc_task *task, const lc_choices *choices, lc_build *out, lacuna_error *err);

#endif
