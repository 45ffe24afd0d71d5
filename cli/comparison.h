/* What `lacuna compare` finds: figures for each pattern at each length. */
#ifndef LC_COMPARISON_H
#define LC_COMPARISON_H

#include "cli/print.h"
#include "cli/problems.h"

typedef enum { LC_PREFILL_FLOPS, LC_DECODE_FLOPS, LC_CACHE_BYTES, LC_PREFILL_US, LC_DECODE_US, LC_FIGURES } lc_figure;

typedef struct {
    const char *key, *title; /* in JSON, and for people */
    const char *better;      /* what the pattern with less of it does */
    lc_phrase (*say)(double value);
} lc_figure_facts;

extern const lc_figure_facts lc_figures[LC_FIGURES];

typedef struct {
    lc_job job;
    double figures[LC_FIGURES][LC_MAX_LIST]; /* 0 where there is none */
} lc_contender;

typedef struct {
    lc_numbers tokens; /* rising */
    int count;
    lc_contender *contenders;
    const char *gpu; /* that measured the times, or NULL */
} lc_comparison;

/* The length from which a has less of a figure than b for good, if that is not so from the start. Otherwise 0. Between
 * two lengths, both are taken to follow a power of the length. */
double lc_crossover(const lc_comparison *comparison, lc_figure figure, const lc_contender *a, const lc_contender *b);

/* A panel for each figure that has values, with both axes logarithmic. */
lacuna_status lc_write_plot(const lc_comparison *comparison, const char *path, lacuna_error *err);

#endif
