/* A mirror: a copy on the device of a call whose pointers are in host memory, with guard zones around what is written.
 */
#ifndef LC_MIRROR_H
#define LC_MIRROR_H

#include "runtime/plan.h"

enum { LC_MAX_POINTERS = 40 };

typedef struct {
    char *host;
    size_t bytes;
    bool read, written;
} lc_span;

/* The memory that a call reaches. Views of one buffer share a span, so that copying one back cannot undo another. */
typedef struct {
    lacuna_call call;
    int span_count, pointer_count;
    lc_span spans[LC_MAX_POINTERS];
    struct {
        size_t field; /* the pointer's offset in lacuna_call */
        int span;
        size_t offset;
    } pointers[LC_MAX_POINTERS];
} lc_call_memory;

/* Checks all that must hold before a host call's pointers are followed. */
lacuna_status lc_check_host_call(const lacuna_problem *problem, int input_count, const lacuna_input_declaration *inputs,
                                 const lacuna_call *call, bool *empty, lacuna_error *err);

/* For a call that passed that check. */
void lc_find_call_memory(const lacuna_problem *problem, int input_count, const lacuna_input_declaration *inputs,
                         const lacuna_call *call, lc_call_memory *out);

/* The call, as it would be if its spans started at these addresses. */
lacuna_call lc_moved_call(const lc_call_memory *memory, const uint64_t *starts);

typedef struct {
    CUdeviceptr start; /* after the first guard zone */
    size_t bytes, guard_bytes;
} lc_device_buffer;

typedef struct {
    const lc_device *device;
    lc_call_memory memory;
    lacuna_call call; /* with device pointers */
    lc_device_buffer buffers[LC_MAX_POINTERS], workspace;
} lc_mirror;

/* Each of these needs the device's context to be current. */

/* Allocates and uploads. Close the mirror on failure too. */
lacuna_status lc_mirror_open(const lc_device *device, const lc_call_memory *memory, lc_mirror *out, lacuna_error *err);
void lc_mirror_close(lc_mirror *mirror);

/* Fills with NaN what the call writes and does not read. */
lacuna_status lc_mirror_poison(lc_mirror *mirror, lacuna_error *err);

/* Makes the workspace large enough for the plan; it starts as NaN. */
lacuna_status lc_mirror_reserve(lc_mirror *mirror, const lacuna_plan *plan, lacuna_error *err);
lacuna_status lc_mirror_launch(const lc_mirror *mirror, const lacuna_plan *plan, lacuna_error *err);

/* Reserves, launches, waits, checks the guard zones, and copies what was written back to the host. */
lacuna_status lc_mirror_run(lc_mirror *mirror, const lacuna_plan *plan, lacuna_error *err);

#endif
