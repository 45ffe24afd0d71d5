/* Making a database, and opening one for writing. docs/database.md explains the tables. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/error.h"
#include "tuner/store.h"

/* Every key is a hash of content, so that rows from different machines merge without renumbering. The journal stays in
 * SQLite's default rollback mode: a WAL database cannot be read in a read-only folder, or on a network file system. */
static const char schema[] =
    "CREATE TABLE patterns (name TEXT NOT NULL, parameters TEXT NOT NULL, defaults TEXT NOT NULL, hash TEXT NOT NULL,"
    " PRIMARY KEY (name, parameters)) STRICT;"
    "CREATE TABLE problems (id TEXT PRIMARY KEY, family TEXT NOT NULL, pattern TEXT NOT NULL,"
    " operation INT NOT NULL, dtype INT NOT NULL, heads INT NOT NULL, kv_heads INT NOT NULL, dim INT NOT NULL,"
    " value_dim INT NOT NULL, page_size INT NOT NULL, options INT NOT NULL,"
    " batch INT NOT NULL, q_len INT NOT NULL, k_len INT NOT NULL) STRICT, WITHOUT ROWID;"
    "CREATE INDEX problems_by_family ON problems (family);"
    "CREATE TABLE choices (problem TEXT, arch INT, gpu TEXT, variant TEXT NOT NULL, program TEXT NOT NULL,"
    " measured_program TEXT NOT NULL, time_us REAL NOT NULL, simulated INT NOT NULL,"
    " PRIMARY KEY (problem, arch, gpu)) STRICT, WITHOUT ROWID;"
    "CREATE TABLE records (problem TEXT, gpu TEXT, program TEXT, variant TEXT NOT NULL, time_us REAL NOT NULL,"
    " relative_error REAL NOT NULL, failure TEXT NOT NULL, PRIMARY KEY (problem, gpu, program)) STRICT, WITHOUT ROWID;"
    "CREATE TABLE programs (id TEXT PRIMARY KEY, hash TEXT NOT NULL, manifest TEXT NOT NULL) STRICT;"
    "CREATE TABLE cubins (key TEXT PRIMARY KEY, hash TEXT NOT NULL, spill_bytes INT NOT NULL, serialised INT NOT NULL,"
    " data BLOB NOT NULL) STRICT;";

static lacuna_status execute(lacuna_db *db, const char *sql, lacuna_error *err) {
    int code = sqlite3_exec(db->sqlite, sql, NULL, NULL, NULL);
    return code == SQLITE_OK ? LACUNA_OK : lc_db_fail(db, code, err);
}

/* IMMEDIATE waits for other writers. A plain transaction that reads first would fail at once instead. */
lacuna_status lc_begin(lacuna_db *db, lacuna_error *err) { return execute(db, "BEGIN IMMEDIATE", err); }

lacuna_status lc_end(lacuna_db *db, lacuna_status status, lacuna_error *err) {
    if (status == LACUNA_OK)
        status = execute(db, "COMMIT", err);
    if (status != LACUNA_OK)
        execute(db, "ROLLBACK", NULL);
    return status;
}

static lacuna_status create_tables(lacuna_db *db, lacuna_error *err) {
    bool empty;
    LC_TRY(lc_db_identify(db, &empty, err));
    if (!empty)
        return LACUNA_OK; /* Another process was first. */
    char identity[96];
    sqlite3_snprintf(sizeof identity, identity, "PRAGMA application_id = %d; PRAGMA user_version = %d",
                     LC_DB_APPLICATION_ID, LC_DB_VERSION);
    LC_TRY(execute(db, schema, err));
    return execute(db, identity, err);
}

static lacuna_status make_ready(lacuna_db *db, lacuna_error *err) {
    bool empty;
    LC_TRY(lc_db_identify(db, &empty, err));
    if (!empty)
        return LACUNA_OK;
    LC_TRY(lc_begin(db, err));
    return lc_end(db, create_tables(db, err), err);
}

static lacuna_status make_folders(const char *path, lacuna_error *err) {
    char *folder = strdup(path);
    if (!folder)
        return lc_no_memory(err);
    lacuna_status status = LACUNA_OK;
    for (char *slash = folder; status == LACUNA_OK && *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(folder, 0777) != 0 && errno != EEXIST)
            status = lc_fail(err, LACUNA_IO, "cannot make the folder '%s': %s", folder, strerror(errno));
        *slash = '/';
    }
    free(folder);
    return status;
}

lacuna_status lc_store_open(const char *path, lacuna_db **out, lacuna_error *err) {
    *out = NULL;
    if (path)
        LC_TRY(make_folders(path, err));
    LC_TRY(lc_db_connect(path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, out, err));
    lacuna_status status = make_ready(*out, err);
    if (status != LACUNA_OK) {
        lacuna_db_close(*out);
        *out = NULL;
    }
    return status;
}
