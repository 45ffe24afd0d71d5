/* The sizes of elements, and adding to a manifest. */
#include "gen/program/operation.h"

int lc_cache_element_bytes(const lacuna_problem *problem) { return problem->options & LACUNA_FP8_CACHE ? 1 : 2; }
int lc_out_element_bytes(const lacuna_problem *problem) { return problem->options & LACUNA_FLOAT32_OUT ? 4 : 2; }
int lc_gate_element_bytes(const lacuna_problem *problem) { return problem->options & LACUNA_FLOAT32_GATE ? 4 : 2; }

int lc_add_region(lc_manifest *manifest, lc_formula bytes, bool cleared) {
    manifest->regions[manifest->region_count] = (lc_region){bytes, cleared};
    return manifest->region_count++;
}

lc_launch *lc_add_launch(lc_manifest *manifest, const char *entry, lc_launch launch) {
    snprintf(launch.entry, sizeof launch.entry, "%s", entry);
    manifest->launches[manifest->launch_count] = launch;
    return &manifest->launches[manifest->launch_count++];
}
