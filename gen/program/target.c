/* What the cost model assumes of each architecture. */
#include "gen/program/target.h"
#include "common/error.h"

enum { RESERVED_SHARED_BYTES = 1024 }; /* what the driver keeps of each block */

/* Shared memory is from the CUDA programming guide. The rates are about 80% of the arithmetic and 90% of the bandwidth
 * on the data sheet of the GPU named. They only rank variants, and set the floor that `explain` prints. */
static const lc_target targets[] = {
    {80, 108, 166912, 167936, 250e12, 1.8e12},  /* A100 */
    {86, 84, 101376, 102400, 120e12, 0.63e12},  /* A40 */
    {87, 16, 166912, 167936, 34e12, 0.18e12},   /* Jetson AGX Orin */
    {89, 142, 101376, 102400, 290e12, 0.78e12}, /* L40S */
    {90, 132, 232448, 233472, 790e12, 4.3e12},  /* H200 */
    {100, 148, 232448, 233472, 1800e12, 7e12},  /* B200 */
    {103, 148, 232448, 233472, 1800e12, 7e12},  /* B300 */
    {120, 188, 101376, 102400, 400e12, 1.6e12}, /* RTX PRO 6000 */
    {121, 48, 101376, 102400, 100e12, 0.25e12}, /* GB10 */
};

lacuna_status lc_target_for(int arch, lc_target *out, lacuna_error *err) {
    for (int i = 0; i < LC_COUNT(targets); i++) {
        if (targets[i].arch == arch) {
            *out = targets[i];
            return LACUNA_OK;
        }
    }
    return lc_fail(
        err, LACUNA_INVALID,
        "sm_%d is not supported; Lacuna runs on sm_80, sm_86, sm_87, sm_89, sm_90, sm_100, sm_103, sm_120 and "
        "sm_121",
        arch);
}

int lc_blocks_in_shared_memory(const lc_target *target, int shared_bytes) {
    return shared_bytes > target->shared_bytes_per_block
               ? 0
               : target->shared_bytes_per_sm / (shared_bytes + RESERVED_SHARED_BYTES);
}
