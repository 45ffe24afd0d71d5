/* Scripts on disk, as people save them, and the helpers beside them. */
#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/lua/scripts.h"

#define CAUSAL "return function(q, k) return k <= q end"
#define WRITE(path, text) write_bytes(path, text, sizeof(text) - 1)

static char folder[] = "/tmp/lacuna scripts XXXXXX";

static void enter_folder(void) { cr_assert(mkdtemp(folder) && chdir(folder) == 0 && mkdir("inner", 0700) == 0); }

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place) {
    (void)file, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void) { nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

TestSuite(files, .init = enter_folder, .fini = remove_folder);

static const char *write_bytes(const char *path, const char *text, size_t bytes) {
    FILE *file = fopen(path, "wb");
    cr_assert(file && fwrite(text, 1, bytes, file) == bytes && fclose(file) == 0);
    return path;
}

static void expect_failure(const char *path, lacuna_status status, const char *phrase) {
    lc_pattern *pattern;
    LC_ASSERT_FAILS(lc_pattern_load(path, NULL, &pattern, &err), status, phrase);
}

Test(files, load_however_they_were_saved) {
    lc_pattern *pattern = lc_test_pattern(
        WRITE("inner/my mask.v2.lua", "\xef\xbb\xbf#!/usr/bin/lua\r\n-- 인과 마스크\r\n" CAUSAL "\r\n"), NULL);
    cr_expect_str_eq(pattern->name, "my mask.v2");
    expect_same(pattern, "causal");
    expect_same(lc_test_pattern(WRITE("mac.lua", "#!lua\r-- comment\r" CAUSAL), NULL), "causal");
    expect_failure(WRITE("late.lua", "\xef\xbb\xbf#!lua\r\n\r\nreturn oops"), LACUNA_PATTERN, "late.lua:3:");
    expect_failure(WRITE("wide.lua", "\xff\xfer\0e\0"), LACUNA_PATTERN, "save it as UTF-8");
    expect_failure(WRITE("bare.lua", "r\0e\0"), LACUNA_PATTERN, "save it as UTF-8");
    expect_failure(WRITE("empty.lua", ""), LACUNA_PATTERN, "empty.lua: the script returns nil");
}

Test(files, that_cannot_be_read_say_why) {
    expect_failure("sliding", LACUNA_NOT_FOUND, " sliding_window");
    expect_failure("inner", LACUNA_IO, "Is a directory");
    cr_assert_eq(truncate(WRITE("huge.lua", ""), (LC_SCRIPT_FILE_MIB << 20) + 1), 0);
    expect_failure("huge.lua", LACUNA_PATTERN, "larger than a script may be");
}

Test(files, helpers_lie_beside_the_script) {
    cr_assert_eq(mkdir("inner/lib", 0700), 0);
    WRITE("inner/lib/order.lua", "\xef\xbb\xbf"
                                 "loads = (rawget(_G, 'loads') or 0) + 1 " CAUSAL);
    WRITE("inner/band.lua", "return require('lib.order')");
    expect_same(lc_test_pattern(WRITE("inner/main.lua",
                                      "require('lib/order.lua') local f = require('band') assert(loads == 1) return f"),
                                NULL),
                "causal");
    expect_same(lc_test_pattern(WRITE("causal.lua", "return require('causal')"), NULL), "causal");
    WRITE("wrong.lua", "\nreturn function(q, k) return oops end");
    expect_failure(WRITE("user.lua", "return require('wrong')"), LACUNA_PATTERN, "wrong.lua:2: 'oops'");
    expect_failure(WRITE("loop.lua", "return require('loop')"), LACUNA_PATTERN, "'loop' requires itself");
}

Test(files, helpers_never_lie_outside_its_folder) {
    WRITE("outside.lua", CAUSAL);
    cr_assert_eq(symlink("../outside.lua", "inner/link.lua"), 0);
    expect_failure(WRITE("inner/a.lua", "return require('../outside')"), LACUNA_PATTERN,
                   "must lie in the script's folder");
    expect_failure(WRITE("inner/b.lua", "return require('/outside')"), LACUNA_PATTERN,
                   "must lie in the script's folder");
    expect_failure(WRITE("inner/c.lua", "return require('link')"), LACUNA_PATTERN, "leads out of the script's folder");
    expect_failure(WRITE("inner/d.lua", "return require('outside')"), LACUNA_PATTERN, "no outside.lua lies beside");
    expect_refusal("return require('outside')", NULL, "no outside.lua lies beside");
}
