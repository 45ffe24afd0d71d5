/* Opening a database safely, and running queries on it. */
#include "runtime/db.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"

enum { LOCK_WAIT_MS = 60000 };

lacuna_status lc_db_damaged(const lacuna_db *db, const char *what, lacuna_error *err) {
    return lc_fail(err, LACUNA_DATABASE, "the database '%s' is damaged: %s", db->path, what);
}

lacuna_status lc_db_fail(const lacuna_db *db, int code, lacuna_error *err) {
    const char *reason = sqlite3_errmsg(db->sqlite);
    switch (code & 0xff) {
    case SQLITE_NOMEM:
        return lc_no_memory(err);
    case SQLITE_NOTADB:
        return lc_fail(err, LACUNA_DATABASE, "'%s' is not a Lacuna database: it is not an SQLite file", db->path);
    case SQLITE_CORRUPT:
    case SQLITE_ERROR: /* Our statements are fixed, so the tables are not ours. */
        return lc_db_damaged(db, reason, err);
    case SQLITE_BUSY:
        return lc_fail(err, LACUNA_DATABASE, "another process keeps the database '%s' locked", db->path);
    case SQLITE_CANTOPEN:
    case SQLITE_IOERR:
        if (sqlite3_system_errno(db->sqlite))
            reason = strerror(sqlite3_system_errno(db->sqlite));
        return lc_fail(err, LACUNA_IO, "cannot use the database '%s': %s", db->path, reason);
    default:
        return lc_fail(err, LACUNA_DATABASE, "cannot use the database '%s': %s", db->path, reason);
    }
}

static void harden(sqlite3 *sqlite) {
    sqlite3_busy_timeout(sqlite, LOCK_WAIT_MS);
    sqlite3_limit(sqlite, SQLITE_LIMIT_LENGTH, LC_MAX_CUBIN_BYTES);
    sqlite3_db_config(sqlite, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(sqlite, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(sqlite, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(sqlite, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
}

lacuna_status lc_db_connect(const char *path, int flags, lacuna_db **out, lacuna_error *err) {
    *out = NULL;
    if (!path || !*path)
        return lc_fail(err, LACUNA_INVALID, "the database's path is empty");
    lacuna_db *db = calloc(1, sizeof *db);
    char *plain = NULL; /* SQLite gives names such as ":memory:" and "file:x" other meanings. */
    if (!db || !(db->path = strdup(path)) || asprintf(&plain, "%s%s", *path == '/' ? "" : "./", path) < 0) {
        lacuna_db_close(db);
        return lc_no_memory(err);
    }
    int code = sqlite3_open_v2(plain, &db->sqlite, flags | SQLITE_OPEN_FULLMUTEX, NULL);
    free(plain);
    if (code == SQLITE_OK) {
        harden(db->sqlite);
        code = sqlite3_exec(db->sqlite, "PRAGMA cell_size_check = ON; PRAGMA mmap_size = 0", NULL, NULL, NULL);
    }
    if (code != SQLITE_OK) {
        lacuna_status status = lc_db_fail(db, code, err);
        lacuna_db_close(db);
        return status;
    }
    *out = db;
    return LACUNA_OK;
}

lacuna_status lc_db_identify(lacuna_db *db, bool *empty, lacuna_error *err) {
    lc_rows rows = lc_query(db,
                            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
                            " FROM pragma_application_id, pragma_user_version",
                            "");
    lc_next(&rows);
    int application = lc_column_int(&rows, 0), version = lc_column_int(&rows, 1), tables = lc_column_int(&rows, 2);
    LC_TRY(lc_finish(&rows, err));
    bool blank = application == 0 && version == 0 && tables == 0;
    if (empty)
        *empty = blank;
    if (empty && blank)
        return LACUNA_OK;
    if (application != LC_DB_APPLICATION_ID)
        return lc_fail(err, LACUNA_DATABASE, "'%s' is not a Lacuna database: %s", db->path,
                       blank ? "it is empty" : "it belongs to another program");
    if (version > LC_DB_VERSION)
        return lc_fail(err, LACUNA_DATABASE, "the database '%s' has format %d, which is newer than this Lacuna's (%d)",
                       db->path, version, LC_DB_VERSION);
    return version == LC_DB_VERSION ? LACUNA_OK : lc_db_damaged(db, "it has no format version", err);
}

lacuna_status lacuna_db_open(const char *path, lacuna_db **out, lacuna_error *err) {
    /* Only a connection that may write can roll back what a killed writer left. Where the file is write-protected,
     * SQLite opens it for reading instead. */
    lacuna_status status = lc_db_connect(path, SQLITE_OPEN_READWRITE, out, err);
    if (*out)
        status = lc_db_identify(*out, NULL, err);
    if (status != LACUNA_OK) {
        lacuna_db_close(*out);
        *out = NULL;
    }
    return status;
}

void lacuna_db_close(lacuna_db *db) {
    if (!db)
        return;
    sqlite3_close(db->sqlite);
    free(db->path);
    free(db);
}

lc_rows lc_query(lacuna_db *db, const char *sql, const char *types, ...) {
    lc_rows rows = {db};
    rows.code = sqlite3_prepare_v2(db->sqlite, sql, -1, &rows.statement, NULL);
    va_list arguments;
    va_start(arguments, types);
    for (int i = 0; types[i] && rows.code == SQLITE_OK; i++) {
        if (types[i] == 't') {
            rows.code = sqlite3_bind_text(rows.statement, i + 1, va_arg(arguments, const char *), -1, SQLITE_TRANSIENT);
        } else if (types[i] == 'i') {
            rows.code = sqlite3_bind_int(rows.statement, i + 1, va_arg(arguments, int));
        } else if (types[i] == 'd') {
            rows.code = sqlite3_bind_double(rows.statement, i + 1, va_arg(arguments, double));
        } else {
            const void *blob = va_arg(arguments, const void *);
            rows.code = sqlite3_bind_blob64(rows.statement, i + 1, blob, va_arg(arguments, size_t), SQLITE_STATIC);
        }
    }
    va_end(arguments);
    return rows;
}

bool lc_next(lc_rows *rows) {
    if (rows->code == SQLITE_OK || rows->code == SQLITE_ROW)
        rows->code = sqlite3_step(rows->statement);
    return rows->code == SQLITE_ROW;
}

lacuna_status lc_finish(lc_rows *rows, lacuna_error *err) {
    if (rows->code == SQLITE_OK)
        lc_next(rows);
    bool sound = rows->code == SQLITE_ROW || rows->code == SQLITE_DONE;
    lacuna_status status = sound ? LACUNA_OK : lc_db_fail(rows->db, rows->code, err);
    sqlite3_finalize(rows->statement);
    return status;
}

const char *lc_column_text(const lc_rows *rows, int column) {
    const unsigned char *text = rows->code == SQLITE_ROW ? sqlite3_column_text(rows->statement, column) : NULL;
    return text ? (const char *)text : "";
}

int lc_column_int(const lc_rows *rows, int column) {
    return rows->code == SQLITE_ROW ? sqlite3_column_int(rows->statement, column) : 0;
}

double lc_column_real(const lc_rows *rows, int column) {
    return rows->code == SQLITE_ROW ? sqlite3_column_double(rows->statement, column) : 0;
}

lc_hash lc_column_hash(const lc_rows *rows, int column) {
    lc_hash hash = {0};
    snprintf(hash.text, sizeof hash.text, "%s", lc_column_text(rows, column));
    return hash;
}
