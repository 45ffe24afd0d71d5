/* Running the real command in a scratch folder. Each function fails the current test if it cannot do its job. */
#ifndef LC_CLI_HARNESS_H
#define LC_CLI_HARNESS_H

#include <cJSON.h>
#include <criterion/criterion.h>

#include "cli/safetensors.h"

/* A suite's fixtures: the test runs in a new folder, which is also its XDG_CACHE_HOME. */
void enter_scratch_folder(void);
void leave_scratch_folder(void);
#define COMMAND_SUITE(name) TestSuite(name, .init = enter_scratch_folder, .fini = leave_scratch_folder)

/* The shell runs `line`, in which `lacuna` and $LACUNA are the command. What these return lives until the next of them
 * runs. */
const char *succeeds(const char *line); /* its stdout */
const cJSON *succeeds_with_json(const char *line);
void fails(const char *line, const char *phrase); /* with an exit status of its own, and the phrase on stderr */

/* A path such as "results.0.variant". */
const cJSON *json_at(const cJSON *json, const char *path);
double number_at(const cJSON *json, const char *path);
const char *text_at(const cJSON *json, const char *path);

void write_text(const char *path, const char *text);
void write_tensors(const char *path, const lc_array *arrays, int count);
lc_tensor_file *read_tensors(const char *path);

#endif
