/* The fuzz targets: one for each parser. scripts/fuzz gives them to libFuzzer, and the tests replay their corpus. */
#ifndef LC_FUZZ_TARGETS_H
#define LC_FUZZ_TARGETS_H

#include "include/lacuna_compiler.h"

/* Takes any bytes, and returns whether the parser accepted them. A text target gets a NUL after its bytes. It may write
 * files in the current folder, and aborts if what was accepted breaks a promise. */
typedef bool lc_fuzzer(const char *data, size_t bytes);

typedef struct {
    const char *name; /* also of its folder in corpus/ */
    lc_fuzzer *run;
    bool is_text;
} lc_fuzz_target;

extern const lc_fuzz_target lc_fuzz_targets[]; /* ends with a zeroed row */

/* Runs a target on a copy of the bytes, so that a sanitizer sees a read past their end. */
bool lc_fuzz(const lc_fuzz_target *target, const void *data, size_t bytes);

void lc_fuzz_require(bool holds, const char *promise);
void lc_fuzz_write(const char *path, const void *data, size_t bytes);

lc_fuzzer lc_fuzz_bytecode, lc_fuzz_script, lc_fuzz_parameters, lc_fuzz_variant; /* patterns.c */
lc_fuzzer lc_fuzz_safetensors, lc_fuzz_config, lc_fuzz_jobs;                     /* files.c */
lc_fuzzer lc_fuzz_manifest, lc_fuzz_choices, lc_fuzz_database;                   /* databases.c */

#endif
