/* The safetensors reader on damaged bytes, and the writer's promise to leave no half-written file. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "cli/files.h"
#include "tests/cli/harness.h"

COMMAND_SUITE(safetensors);

static const int32_t numbers[6] = {1, 2, 3, 4, 5, 6};
static const lc_array samples[] = {{"z", LC_ELEMENT_I32, 2, {2, 3}, numbers}, {"a", LC_ELEMENT_BOOL, 1, {5}, numbers}};

/* Parses a copy of exactly that size, and reads what it is given, so that a sanitizer sees any step outside. */
static lacuna_status parse_copy(const char *bytes, size_t size, lacuna_error *err) {
    char *copy = memcpy(malloc(size + !size), bytes, size);
    lc_tensor_file *file;
    const lacuna_status status = lc_tensor_file_parse(copy, size, &file, err);
    for (int i = 0; file && i < 2; i++) {
        const lc_array *array = lc_tensor_file_find(file, samples[i].name);
        if (array)
            cr_assert((const char *)array->data >= copy &&
                      (const char *)array->data + lc_array_bytes(array) <= copy + size);
    }
    lc_tensor_file_free(file);
    free(copy);
    return status;
}

Test(safetensors, every_truncation_is_refused_and_no_changed_byte_leads_outside) {
    write_tensors("t", samples, 2);
    char *bytes;
    size_t size;
    cr_assert(!lc_read_whole_file("t", SIZE_MAX, &bytes, &size, NULL));
    lacuna_error err;
    cr_assert_eq(parse_copy(bytes, size, &err), LACUNA_OK);
    for (size_t kept = 0; kept < size; kept++)
        cr_assert(parse_copy(bytes, kept, &err) && strstr(err.message, "truncated"), "%zu bytes: %s", kept,
                  err.message);
    for (size_t at = 0; at < size; at++) {
        const char original = bytes[at];
        for (const char *other = "09-e\"[{,\xff"; *other; other++) {
            bytes[at] = *other;
            parse_copy(bytes, size, &err);
        }
        bytes[at] = original;
    }
    free(bytes);
}

Test(safetensors, a_wrong_header_is_refused_with_its_fault) {
    const char *const cases[][2] = {
        {"PK\3\4 a zip file", "not a safetensors file"},
        {"{\"a\":", "not valid JSON"},
        {"{\"a\":7}", "no dtype"},
        {"{\"a\":{\"dtype\":\"U8\",\"shape\":[-1],\"data_offsets\":[0,0]}}", "shape"},
        {"{\"a\":{\"dtype\":\"U8\",\"shape\":[0,4294967296,4294967296],\"data_offsets\":[0,0]}}", "shape"},
        {"{\"a\":{\"dtype\":\"U8\",\"shape\":[1,1,1,1,1,1,1,1,1],\"data_offsets\":[0,1]}}", "shape"},
        {"{\"a\":{\"dtype\":\"U8\",\"shape\":[4],\"data_offsets\":[8,4]}}", "in order"},
        {"{\"a\":{\"dtype\":\"F32\",\"shape\":[4],\"data_offsets\":[0,4]}}", "16 bytes"},
        {"{\"a\":{\"dtype\":\"U8\",\"shape\":[],\"data_offsets\":[0,1]},\"a\":{\"dtype\":\"U8\",\"shape\":[],\"data_"
         "offsets\":[1,2]}}",
         "two tensors"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char bytes[256] = {(char)strlen(cases[i][0])};
        memcpy(bytes + 8, cases[i][0], strlen(cases[i][0]) + 1);
        lacuna_error err = {0};
        cr_expect(parse_copy(bytes, sizeof bytes, &err) && strstr(err.message, cases[i][1]), "%s: %s", cases[i][0],
                  err.message);
    }
}

Test(safetensors, a_write_that_fails_keeps_the_old_file) {
    write_text("t", "old");
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){64, usual.rlim_max});
    const lacuna_status status = lc_tensor_file_write("t", samples, 2, NULL);
    setrlimit(RLIMIT_FSIZE, &usual);
    cr_assert_eq(status, LACUNA_IO);
    cr_expect_str_eq(succeeds("cat t*"), "old");
}
