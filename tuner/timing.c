/* A clock, and the summary of repeated timings. */
#include "tuner/timing.h"

#include <stdlib.h>
#include <time.h>

double lc_now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double lc_median(double *values, int count) {
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}
