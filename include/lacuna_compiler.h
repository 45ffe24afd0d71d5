/* liblacuna-compiler: turns patterns into kernels, tunes them, and writes the databases that liblacuna reads.
 *
 * Where a function takes both a pattern and a problem, it ignores problem->pattern and problem->parameters, and the
 * pattern is NULL for an operation that takes none. Text returned through a `char **` is the caller's, to free with
 * lacuna_free. One thread at a time may use a pattern or a compiler; any number of processes may share a database. */
#ifndef LACUNA_COMPILER_H
#define LACUNA_COMPILER_H

#include "lacuna_analysis.h"

#ifdef __cplusplus
extern "C" {
#endif

LACUNA_API void lacuna_free(void *memory); /* Accepts NULL. */

/* ---- Patterns ---- */

/* `source` is a shipped name or the path of a file. `parameters` is as in lacuna_problem. On failure *out is NULL. */
LACUNA_API lacuna_status lacuna_pattern_load(const char *source, const char *parameters, lacuna_pattern **out,
                                             lacuna_error *err);
/* The same for a script in memory, which messages and the database call `name`. */
LACUNA_API lacuna_status lacuna_pattern_load_text(const char *name, const char *text, size_t bytes,
                                                  const char *parameters, lacuna_pattern **out, lacuna_error *err);
LACUNA_API void lacuna_pattern_free(lacuna_pattern *pattern); /* Accepts NULL. */

/* The pointers live as long as the pattern. */
typedef struct {
    const char *name;
    const char *parameters, *defaults; /* every parameter, as "name=value" sorted by name and joined by spaces */
    const char *hash;                  /* of what the pattern means, whatever its spelling */
    int32_t input_count;
    const lacuna_input_declaration *inputs; /* in the order of lacuna_call.inputs */
    int32_t sink_input;                     /* the input that holds a sink logit for each head, or -1 */
    const char *const *helpers; /* the paths of the files that it required, ending with NULL; NULL if none */
    bool is_layer;              /* the script describes a linear layer, whose operation is LACUNA_LINEAR */
    int32_t usual_dim;          /* of a layer whose state is much narrower than a head, such as Mamba-1's 16; or 0 */
} lacuna_pattern_details;

LACUNA_API void lacuna_pattern_info(const lacuna_pattern *pattern, lacuna_pattern_details *out);

/* What a cache must hold for the pattern, for every head, length and input. A plan reports the same. */
LACUNA_API lacuna_retention lacuna_pattern_retention(const lacuna_pattern *pattern);

/* A linear layer at the sizes of a problem. A plan's details have the same shape and inputs. */
typedef struct {
    lacuna_layer_shape shape;
    int32_t input_count;
    lacuna_input_declaration inputs[LACUNA_MAX_INPUTS];
    char description[128]; /* such as "a recurrence with a decay for each step" */
} lacuna_layer_details;

LACUNA_API lacuna_status lacuna_layer_info(const lacuna_pattern *pattern, const lacuna_problem *problem,
                                           lacuna_layer_details *out, lacuna_error *err);

/* The name and script of the shipped pattern of that index, in the order of their names. False past the last. */
LACUNA_API bool lacuna_shipped_pattern(int index, char name[LACUNA_NAME_BYTES], const char **script);

/* Host data for the pattern's inputs at the problem's sizes: the script's own samples, or plausible seeded ones. */
LACUNA_API lacuna_status lacuna_sample_inputs(const lacuna_pattern *pattern, const lacuna_problem *problem,
                                              lacuna_input inputs[LACUNA_MAX_INPUTS], lacuna_error *err);
LACUNA_API void lacuna_sample_inputs_free(lacuna_input inputs[LACUNA_MAX_INPUTS]);

/* The CUDA source of a variant, or of the cost model's choice if `variant` is NULL: each unit, one after another. */
LACUNA_API lacuna_status lacuna_emit(const lacuna_pattern *pattern, const lacuna_problem *problem, int arch,
                                     const char *variant, char **source, lacuna_error *err);

/* The operations and the bytes of memory traffic that the problem cannot do without. */
LACUNA_API lacuna_status lacuna_least_work(const lacuna_pattern *pattern, const lacuna_problem *problem, double *flops,
                                           double *bytes, lacuna_error *err);

/* ---- Calls whose pointers are all in host memory ---- */

/* Computes the call's results on the CPU, in float64, by asking the Lua interpreter. */
LACUNA_API lacuna_status lacuna_reference(const lacuna_pattern *pattern, const lacuna_problem *problem,
                                          const lacuna_call *call, lacuna_error *err);

/* Holds the call's results to the kernels' error bound, on about `rows` sampled rows, or on all if that is 0. A wrong
 * result is LACUNA_COMPILE. Merge and append overwrite their inputs, and so are refused. */
LACUNA_API lacuna_status lacuna_check(const lacuna_pattern *pattern, const lacuna_problem *problem,
                                      const lacuna_call *call, int rows, double *relative_error, lacuna_error *err);

/* Copies the call's data to the plan's device, runs the plan, waits, and copies the results back. */
LACUNA_API lacuna_status lacuna_run_from_host(const lacuna_plan *plan, const lacuna_call *call, lacuna_error *err);

/* ---- Compiling ---- */

typedef struct lacuna_compiler lacuna_compiler;

/* Start from a zeroed struct. */
typedef struct {
    const char *db_path;    /* made, with its folders, if it is missing; NULL for lacuna_default_db_path() */
    const char *nvrtc_path; /* libnvrtc or its folder; NULL tries $LACUNA_NVRTC, the loader, then the build's toolkit */
} lacuna_compiler_options;

/* $LACUNA_DB, or lacuna/kernels.db under $XDG_CACHE_HOME or ~/.cache. */
LACUNA_API lacuna_status lacuna_default_db_path(char **path, lacuna_error *err);

/* `options` may be NULL. NVRTC is loaded on the first compile. On failure *out is NULL. */
LACUNA_API lacuna_status lacuna_compiler_open(const lacuna_compiler_options *options, lacuna_compiler **out,
                                              lacuna_error *err);
LACUNA_API void lacuna_compiler_close(lacuna_compiler *compiler);     /* Accepts NULL. Plans outlive their compiler. */
LACUNA_API int lacuna_compile_count(const lacuna_compiler *compiler); /* units that NVRTC has compiled for it */

/* Compiles and stores a variant for an architecture, with no GPU. With a NULL `variant` it takes the choice that the
 * database or the shipped results hold for these sizes, or else the cost model's. `built` may be NULL. */
LACUNA_API lacuna_status lacuna_build(lacuna_compiler *compiler, const lacuna_pattern *pattern,
                                      const lacuna_problem *problem, int arch, const char *variant, char **built,
                                      lacuna_error *err);

/* Like lacuna_prepare, but finds the pattern by its hash, and compiles what is missing or out of date. A `variant`
 * other than NULL is taken as it is, and is not stored as the problem's choice. */
LACUNA_API lacuna_status lacuna_compiler_prepare(lacuna_compiler *compiler, const lacuna_pattern *pattern,
                                                 const lacuna_problem *problem, int device, const char *variant,
                                                 lacuna_plan **out, lacuna_error *err);

/* ---- Tuning ---- */

typedef struct {
    const char *stage; /* "compiling", "timing" or "re-timing" */
    int done, total;   /* the total can grow */
    double best_us;    /* 0 until a variant has passed */
} lacuna_progress;

/* Start from a zeroed struct. */
typedef struct {
    int device;
    int candidates;    /* settings to try for each pass; 0 means 24 */
    double deadline_s; /* for one trial; 0 means 30, or 600 on the simulator */
    bool again;        /* time variants that already have a record */
    /* Called on the caller's thread, several times a second during trials. Returning false stops the tuner with
     * LACUNA_INTERRUPTED; every finished trial is already stored, and the next run resumes. */
    bool (*progress)(const lacuna_progress *progress, void *context);
    void *context;
} lacuna_tune_options;

typedef struct {
    char *variant;
    char *failure; /* why it was rejected, or NULL */
    double time_us, tflops, relative_error;
    bool is_default; /* the cost model's choice */
    bool resumed;    /* recorded by an earlier run */
} lacuna_trial;

typedef struct {
    lacuna_device_info gpu; /* if it is simulated, variants were checked but nothing was timed, and the times are 0 */
    double flops, bytes;    /* as from lacuna_least_work */
    int trial_count;
    lacuna_trial *trials; /* the winner, the others that passed by time, then the rejected */
} lacuna_tuning;

/* Races variants on a GPU and stores the winner. `options` may be NULL. */
LACUNA_API lacuna_status lacuna_tune(lacuna_compiler *compiler, const lacuna_pattern *pattern,
                                     const lacuna_problem *problem, const lacuna_tune_options *options,
                                     lacuna_tuning **out, lacuna_error *err);
LACUNA_API void lacuna_tuning_free(lacuna_tuning *tuning); /* Accepts NULL. */

/* Times the plan that lacuna_compiler_prepare gives, as the tuner does. On a simulated GPU the time is 0. */
LACUNA_API lacuna_status lacuna_measure(lacuna_compiler *compiler, const lacuna_pattern *pattern,
                                        const lacuna_problem *problem, int device, double *time_us, lacuna_error *err);

/* ---- Databases and shipping ---- */

/* The variant chosen for one problem on one GPU model or architecture. */
typedef struct {
    lacuna_problem problem;
    const char *pattern_hash;
    const char *gpu; /* "" if it was never measured */
    int32_t arch;
    const char *variant;
    double time_us; /* 0 if it was never measured on a real GPU */
    bool stale, simulated;
    bool compiled;       /* false for an imported choice, until it is built or first used */
    int32_t trial_count; /* variants tried for this problem on this GPU */
} lacuna_entry;

/* Calls `visit` on each entry, by pattern and size. The pointers live until it returns. */
LACUNA_API lacuna_status lacuna_db_list(const char *path, void (*visit)(const lacuna_entry *entry, void *context),
                                        void *context, lacuna_error *err);

/* Lists that end with NULL; a NULL list keeps everything. */
typedef struct {
    const char *const *gpus; /* each is part of a model's name, such as "H100", or an architecture, such as "sm_90" */
    const char *const *patterns;
} lacuna_selection;

/* In the functions below `selection` and `count` may be NULL. A count is of entries. */

/* Writes a small file of the selected winners and their kernels. It replaces `output` only once it is whole. */
LACUNA_API lacuna_status lacuna_db_pack(const char *path, const char *output, const lacuna_selection *selection,
                                        int *count, lacuna_error *err);

/* Adds the entries and records of `other`, all or none. Where both have an entry, the better measured one stays. */
LACUNA_API lacuna_status lacuna_db_merge(const char *path, const char *other, int *count, lacuna_error *err);

typedef struct {
    int entries, cubins; /* found sound */
    int rerun;           /* entries that were run and matched the reference */
    int not_rerun;       /* for another architecture, not compiled, or of a pattern whose script was not found */
} lacuna_verification;

/* Checks the file's structure, manifests and hashes. If `device` is not negative it also reruns each kernel there
 * against the reference. That takes the scripts: shipped ones, and `scripts`, a list of paths that ends with NULL. */
LACUNA_API lacuna_status lacuna_db_verify(const char *path, int device, const char *const *scripts,
                                          lacuna_verification *out, lacuna_error *err);

/* The choices that real GPUs measured, one a line, as in tuned-db/. Importing takes all of the text or none. */
LACUNA_API lacuna_status lacuna_db_export(const char *path, const lacuna_selection *selection, char **text, int *count,
                                          lacuna_error *err);
LACUNA_API lacuna_status lacuna_db_import(const char *path, const char *text, int *count, lacuna_error *err);

#ifdef __cplusplus
}
#endif
#endif
