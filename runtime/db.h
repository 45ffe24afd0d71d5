/* A connection to a Lacuna database, and queries on it. tuner/schema.c has the tables. */
#ifndef LC_DB_H
#define LC_DB_H

#include <sqlite3.h>

#include "include/lacuna.h"
#include "runtime/hash.h"

enum { LC_DB_APPLICATION_ID = 0x4c61636e /* "Lacn" */, LC_DB_VERSION = 1, LC_MAX_CUBIN_BYTES = 1 << 28 };

struct lacuna_db {
    sqlite3 *sqlite;
    char *path;
};

/* Opens a hardened connection with SQLite's `flags`, and reads nothing yet. On failure *out is NULL. */
lacuna_status lc_db_connect(const char *path, int flags, lacuna_db **out, lacuna_error *err);
/* Refuses a foreign or newer file. A file with no tables is refused too, unless `empty` is there to report it. */
lacuna_status lc_db_identify(lacuna_db *db, bool *empty, lacuna_error *err);
/* Fails with what SQLite's result `code` means for this file. */
lacuna_status lc_db_fail(const lacuna_db *db, int code, lacuna_error *err);
/* Fails with "the database is damaged: <what>". */
lacuna_status lc_db_damaged(const lacuna_db *db, const char *what, lacuna_error *err);

typedef struct {
    lacuna_db *db;
    sqlite3_stmt *statement;
    int code;
} lc_rows;

/* Starts one statement. Each letter of `types` binds an argument: t text (copied), i int, d double, and b a blob's
 * pointer and size_t. Errors wait for lc_finish, which every query needs. */
lc_rows lc_query(lacuna_db *db, const char *sql, const char *types, ...);
bool lc_next(lc_rows *rows);
lacuna_status lc_finish(lc_rows *rows, lacuna_error *err);

const char *lc_column_text(const lc_rows *rows, int column); /* Never NULL; it lives until the next row. */
int lc_column_int(const lc_rows *rows, int column);
double lc_column_real(const lc_rows *rows, int column);
lc_hash lc_column_hash(const lc_rows *rows, int column);

#endif
