/* What the simulated GPU exports beyond the CUDA driver API. Tests reach it with dlsym on libcuda.so.1. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t multiply_adds; /* Done by tensor-core instructions. */
    uint64_t global_bytes_read;
    uint64_t global_bytes_written;
    uint64_t launches;
    uint64_t modules_loaded;
} lacuna_sim_counts;

/* Gives the work of all devices since the last reset in *counts, which may be NULL; then resets if asked to. */
__attribute__((visibility("default"))) void lacuna_sim_counters(lacuna_sim_counts *counts, int reset);
typedef void (*lacuna_sim_counters_function)(lacuna_sim_counts *counts, int reset);
