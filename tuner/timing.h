/* A clock, and the summary of repeated timings. */
#ifndef LC_TIMING_H
#define LC_TIMING_H

double lc_now_s(void); /* monotonic */

double lc_median(double *values, int count); /* Sorts them. */

#endif
