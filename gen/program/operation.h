/* What each operation gives the generator, and the pieces of a program that they share. */
#ifndef LC_OPERATION_H
#define LC_OPERATION_H

#include "gen/lua/pattern.h"
#include "gen/program/target.h"
#include "gen/program/variant.h"

typedef struct {
    const lc_pattern *pattern;
    lacuna_problem problem; /* with value_dim filled in */
    const lc_target *target;
} lc_job;

/* A variant as text. Each unit is a whole source file for NVRTC, with no includes; the same input gives the same bytes,
 * and changing one pass's knobs changes only that pass's unit. */
typedef struct {
    lc_manifest manifest;
    char *sources[LC_MAX_UNITS];
    char arch[LC_MAX_UNITS][16]; /* NVRTC's target for each, such as "sm_90a" */
    int pass[LC_MAX_UNITS];      /* the pass whose knobs shape each, or -1 */
} lc_program;

/* See gen/generate.h. list_choices may leave its lowerings in any order; generate starts from a zeroed program. */
typedef struct {
    lacuna_status (*list_choices)(const lc_job *job, lc_choices **out, lacuna_error *err);
    lacuna_status (*generate)(const lc_job *job, const lc_variant *variant, lc_program *program, lacuna_error *err);
    lacuna_status (*least_work)(const lc_job *job, double *flops, double *bytes, lacuna_error *err);
} lc_operation;

int lc_cache_element_bytes(const lacuna_problem *problem);
int lc_out_element_bytes(const lacuna_problem *problem);
int lc_gate_element_bytes(const lacuna_problem *problem);

int lc_add_region(lc_manifest *manifest, lc_formula bytes, bool cleared); /* Returns its index. */
lc_launch *lc_add_launch(lc_manifest *manifest, const char *entry, lc_launch launch);

/* A unit's text while it is written. */
typedef struct {
    FILE *out;
    char *text;
    size_t bytes;
} lc_unit;

/* Starts a unit with a title and the constants of the problem. */
void lc_unit_begin(lc_unit *unit, const lc_job *job, const char *title);
void lc_emit_constant(FILE *out, const char *name, int64_t value);
void lc_emit_knobs(FILE *out, const lc_knobs *knobs);
/* Adds the unit to the program, with its includes expanded, and returns its index. */
int lc_unit_end(lc_unit *unit, lc_program *program, const lc_target *target, bool uses_wgmma, int pass);

/* Defines name(d, a, b, accumulates): one wgmma of 64 x `columns` x 16 on the problem's dtype. */
typedef struct {
    const char *name;
    int columns;
    bool a_in_registers, a_transposed, b_transposed;
} lc_product;

void lc_emit_product(FILE *out, lacuna_dtype dtype, lc_product product);

#endif
