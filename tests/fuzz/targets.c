/* The table of fuzz targets, and what they share. */
#include "tests/fuzz/targets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const lc_fuzz_target lc_fuzz_targets[] = {
    {"bytecode", lc_fuzz_bytecode, false},
    {"script", lc_fuzz_script, true},
    {"parameters", lc_fuzz_parameters, true},
    {"variant", lc_fuzz_variant, true},
    {"safetensors", lc_fuzz_safetensors, false},
    {"config", lc_fuzz_config, true},
    {"jobs", lc_fuzz_jobs, true},
    {"manifest", lc_fuzz_manifest, true},
    {"choices", lc_fuzz_choices, true},
    {"database", lc_fuzz_database, true},
    {0},
};

bool lc_fuzz(const lc_fuzz_target *target, const void *data, size_t bytes) {
    char *copy = calloc(bytes + (target->is_text || bytes == 0), 1);
    bool accepted = target->run(memcpy(copy, data, bytes), bytes);
    free(copy);
    return accepted;
}

void lc_fuzz_require(bool holds, const char *promise) {
    if (holds)
        return;
    fprintf(stderr, "It is not true that %s.\n", promise);
    abort();
}

void lc_fuzz_write(const char *path, const void *data, size_t bytes) {
    FILE *out = fopen(path, "wb");
    lc_fuzz_require(out && fwrite(data, 1, bytes, out) == bytes && fclose(out) == 0, "the folder takes files");
}
