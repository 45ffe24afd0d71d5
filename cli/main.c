/* The `lacuna` command: finds the command that the arguments name, parses its options, and reports its failure. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "common/error.h"

enum { EXIT_INTERRUPTED = 128 + SIGINT };

static const lc_command lacuna = {
    .name = "lacuna",
    .summary = "Compile attention masks, written in Lua, into tuned CUDA kernels.",
    .details = "Examples:\n"
               "  lacuna show sliding_window --set window=1024 --tokens 8k\n"
               "  lacuna tune my_mask.lua --tokens 32k --heads 32 --kv-heads 8\n"
               "  lacuna run my_mask.lua --input in.safetensors --output out.safetensors\n"
               "  lacuna build --model config.json --arch sm_90 --db ship.db",
    .commands = (const lc_command *const[]){&lc_patterns_command, &lc_show_command, &lc_explain_command,
                                            &lc_emit_command, &lc_build_command, &lc_tune_command, &lc_run_command,
                                            &lc_compare_command, &lc_model_command, &lc_db_command, NULL},
};

typedef struct {
    const lc_command *command;
    const lc_command *chosen; /* among the commands below it */
    int chosen_index;         /* in the arguments */
    lc_options options;
} parse_state;

static void choose_command(parse_state *parse, const char *name, struct argp_state *state) {
    for (const lc_command *const *command = parse->command->commands; *command; command++)
        if (strcmp(name, (*command)->name) == 0)
            parse->chosen = *command;
    if (!parse->chosen)
        argp_error(state, "there is no command '%s'", name);
    parse->chosen_index = state->next - 1;
    state->next = state->argc;
}

static error_t parse_argument(int key, char *value, struct argp_state *state) {
    parse_state *parse = state->input;
    const lc_command *command = parse->command;
    lc_options *options = &parse->options;
    lacuna_error err;
    if (key >= LC_FIRST_KEY && key < LC_FIRST_KEY + LC_OPTION_COUNT) {
        if (lc_set_option(options, key - LC_FIRST_KEY, value, &err))
            argp_error(state, "%s", err.message);
    } else if (key == 'V') {
        printf("lacuna %s\n", lacuna_version());
        exit(EXIT_SUCCESS);
    } else if (key == ARGP_KEY_ARG && command->commands) {
        choose_command(parse, value, state);
    } else if (key == ARGP_KEY_NO_ARGS && command->commands) {
        argp_state_help(state, stderr, (ARGP_HELP_STD_HELP & ~ARGP_HELP_EXIT_OK) | ARGP_HELP_EXIT_ERR);
    } else if (key == ARGP_KEY_ARGS) {
        options->arguments = state->argv + state->next;
        options->argument_count = state->argc - state->next;
        if (options->argument_count > command->most_arguments)
            argp_error(state, "unexpected argument '%s'", options->arguments[command->most_arguments]);
    } else if (key == ARGP_KEY_END && options->argument_count < command->least_arguments) {
        argp_error(state, "missing %s", command->usage);
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

/* argp prints what comes before the vertical tab above the options, and the rest below them. */
static char *help_text(const lc_command *command, const char *title) {
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    fputs(command->summary, out);
    if (command->commands) {
        fputs("\n\nCommands:", out);
        for (const lc_command *const *below = command->commands; *below; below++)
            fprintf(out, "\n  %-10s%s", (*below)->name, (*below)->summary);
    }
    fprintf(out, "\v%s", command->details);
    if (command->commands)
        fprintf(out, "\n\n`%s COMMAND --help` describes a command.", title);
    fclose(out);
    return text;
}

static void parse_arguments(parse_state *parse, int argc, char **argv) {
    const lc_command *command = parse->command;
    static const struct argp_option version[] = {{"version", 'V', .doc = "Print the version", .group = -1}, {0}};
    struct argp_option table[2 * LC_OPTION_COUNT];
    lc_argp_options(command->options, table);
    char *help = help_text(command, argv[0]);
    const struct argp parser = {command->commands ? version : table, parse_argument,
                                command->commands ? "COMMAND [ARGUMENT...]" : command->usage, help};
    argp_parse(&parser, argc, argv, command->commands ? ARGP_IN_ORDER : 0, NULL, parse);
    free(help);
}

int main(int argc, char **argv) {
    char title[64] = "lacuna";
    parse_state parse = {.chosen = &lacuna};
    while (parse.chosen) {
        argc -= parse.chosen_index;
        argv += parse.chosen_index;
        if (parse.command)
            snprintf(strchr(title, '\0'), sizeof title - strlen(title), " %s", parse.chosen->name);
        argv[0] = title;
        parse = (parse_state){.command = parse.chosen};
        parse_arguments(&parse, argc, argv);
    }

    lacuna_error err;
    lacuna_status status = parse.command->run(&parse.options, &err);
    if ((fflush(stdout) != 0 || ferror(stdout)) && !status)
        status = lc_fail(&err, LACUNA_IO, "cannot write to the standard output: %s", strerror(errno));
    if (status)
        fprintf(stderr, "%s: %s\n", title, err.message);
    return status == LACUNA_INTERRUPTED ? EXIT_INTERRUPTED : status ? EXIT_FAILURE : EXIT_SUCCESS;
}
