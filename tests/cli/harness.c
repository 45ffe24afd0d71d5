/* Running the command through the shell, and reading what it wrote. */
#include "tests/cli/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/files.h"

static char folder[] = "/tmp/lacuna test XXXXXX";
static char *out, *errors;
static cJSON *json_out;

static void forget_outcome(void) {
    free(out);
    free(errors);
    cJSON_Delete(json_out);
    out = errors = NULL;
    json_out = NULL;
}

void enter_scratch_folder(void) {
    cr_assert(mkdtemp(folder) && chdir(folder) == 0);
    setenv("XDG_CACHE_HOME", folder, 1);
    setenv("LACUNA", LACUNA_COMMAND, 1);
    unsetenv("LACUNA_DB");
}

void leave_scratch_folder(void) {
    forget_outcome();
    char line[128];
    snprintf(line, sizeof line, "chmod -R u+w '%s' && rm -r '%s'", folder, folder);
    cr_expect(chdir("/") == 0 && system(line) == 0);
}

static int run(const char *line) {
    forget_outcome();
    char *redirected;
    cr_assert(asprintf(&redirected, "lacuna() { \"$LACUNA\" \"$@\"; }; { %s\n} >stdout.txt 2>stderr.txt", line) > 0);
    const int status = system(redirected);
    free(redirected);
    size_t size;
    cr_assert(!lc_read_whole_file("stdout.txt", SIZE_MAX, &out, &size, NULL));
    cr_assert(!lc_read_whole_file("stderr.txt", SIZE_MAX, &errors, &size, NULL));
    cr_assert(WIFEXITED(status) && !strstr(errors, "Sanitizer") && !strstr(errors, "runtime error"), "%s\n%s", line,
              errors);
    return WEXITSTATUS(status);
}

const char *succeeds(const char *line) {
    const int status = run(line);
    cr_assert_eq(status, 0, "%s\nexited with %d: %s", line, status, errors);
    return out;
}

const cJSON *succeeds_with_json(const char *line) {
    json_out = cJSON_ParseWithOpts(succeeds(line), NULL, true);
    cr_assert(json_out, "%s\nprinted no JSON: %s", line, out);
    return json_out;
}

void fails(const char *line, const char *phrase) {
    const int status = run(line);
    cr_expect(status > 0 && status < 126 && strstr(errors, phrase), "%s\nexited with %d: %s", line, status, errors);
}

const cJSON *json_at(const cJSON *json, const char *path) {
    char copy[128], *rest = copy;
    snprintf(copy, sizeof copy, "%s", path);
    for (const char *key; json && (key = strsep(&rest, "."));)
        json =
            cJSON_IsArray(json) ? cJSON_GetArrayItem(json, (int)strtol(key, NULL, 10)) : cJSON_GetObjectItem(json, key);
    cr_assert(json, "there is no %s in %s", path, out);
    return json;
}

double number_at(const cJSON *json, const char *path) { return cJSON_GetNumberValue(json_at(json, path)); }
const char *text_at(const cJSON *json, const char *path) { return cJSON_GetStringValue(json_at(json, path)); }

void write_text(const char *path, const char *text) { cr_assert(!lc_write_text(path, text, NULL)); }

void write_tensors(const char *path, const lc_array *arrays, int count) {
    cr_assert(!lc_tensor_file_write(path, arrays, count, NULL));
}

lc_tensor_file *read_tensors(const char *path) {
    lc_tensor_file *file;
    lacuna_error err;
    cr_assert(!lc_tensor_file_read(path, &file, &err), "%s", err.message);
    return file;
}
