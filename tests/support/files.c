/* Files and folders for tests. */
#include <ftw.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/support.h"

static char scratch[] = "/tmp/lacuna test XXXXXX";

void lc_test_enter_scratch(void) { cr_assert(mkdtemp(scratch) && chdir(scratch) == 0); }

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *place) {
    (void)facts, (void)type, (void)place;
    return remove(path);
}

void lc_test_leave_scratch(void) { nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

static int keep_first_value(void *result, int count, char **values, char **names) {
    (void)count, (void)names;
    *(long long *)result = values[0] ? strtoll(values[0], NULL, 10) : 0;
    return 0;
}

long long lc_test_sql(const char *path, const char *sql) {
    sqlite3 *db;
    long long result = 0;
    cr_assert_eq(sqlite3_open(path, &db), SQLITE_OK);
    sqlite3_busy_timeout(db, 60000);
    cr_assert_eq(sqlite3_exec(db, sql, keep_first_value, &result, NULL), SQLITE_OK, "%s: %s", sql, sqlite3_errmsg(db));
    sqlite3_close(db);
    return result;
}

char *lc_test_read(const char *path, size_t *bytes) {
    struct stat facts;
    FILE *in = fopen(path, "rb");
    cr_assert(in && fstat(fileno(in), &facts) == 0, "cannot read %s", path);
    char *data = calloc(facts.st_size + 1, 1);
    cr_assert_eq(fread(data, 1, facts.st_size, in), (size_t)facts.st_size);
    fclose(in);
    if (bytes)
        *bytes = facts.st_size;
    return data;
}

void lc_test_write(const char *path, const void *data, size_t bytes) {
    FILE *out = fopen(path, "wb");
    cr_assert(out && fwrite(data, 1, bytes, out) == bytes && fclose(out) == 0, "cannot write %s", path);
}
