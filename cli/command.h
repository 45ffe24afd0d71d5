/* The commands. Each prints its results on stdout, and leaves its failure in `err` for main to report. */
#ifndef LC_COMMAND_H
#define LC_COMMAND_H

#include "cli/options.h"

typedef struct lc_command {
    const char *name;
    const char *summary;
    const char *details; /* what follows the options in --help, examples included */
    const char *usage;   /* of the arguments, or NULL if it takes none */
    int least_arguments, most_arguments;
    uint64_t options;
    lacuna_status (*run)(const lc_options *options, lacuna_error *err);
    const struct lc_command *const *commands; /* in place of `run`: the commands below it, ending with NULL */
} lc_command;

extern const lc_command lc_show_command, lc_explain_command, lc_emit_command, lc_build_command, lc_tune_command,
    lc_run_command, lc_compare_command, lc_model_command, lc_patterns_command, lc_db_command;

#endif
