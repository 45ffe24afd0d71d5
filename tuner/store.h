/* Writing to a database, and walking its entries. */
#ifndef LC_STORE_H
#define LC_STORE_H

#include "runtime/choice.h"
#include "runtime/image.h"

/* Opens a database, making it and its folders if they are missing. On failure *out is NULL. */
lacuna_status lc_store_open(const char *path, lacuna_db **out, lacuna_error *err);

/* A transaction. lc_end commits if `status` is LACUNA_OK, else rolls back, and returns the outcome. */
lacuna_status lc_begin(lacuna_db *db, lacuna_error *err);
lacuna_status lc_end(lacuna_db *db, lacuna_status status, lacuna_error *err);

lacuna_status lc_store_cubin(lacuna_db *db, lc_hash key, const lc_cubin *cubin, lacuna_error *err);
lacuna_status lc_store_manifest(lacuna_db *db, lc_hash program, const lc_manifest *manifest, lacuna_error *err);

/* A choice, with what names its pattern: choice.problem has the name and the parameters. */
typedef struct {
    lc_choice choice;
    lc_hash pattern_hash;
    const char *defaults;
    int32_t trial_count;
} lc_entry;

/* Makes the entry's name and parameters mean its pattern. It writes only if they do not already. */
lacuna_status lc_store_name(lacuna_db *db, const lc_entry *entry, lacuna_error *err);
/* Stores the name, the problem and the choice, in place of any there. Call it inside a transaction. */
lacuna_status lc_store_entry(lacuna_db *db, const lc_entry *entry, lacuna_error *err);
lacuna_status lc_forget_choice(lacuna_db *db, const lc_entry *entry, lacuna_error *err);

/* Visits the entries by pattern, problem and architecture, measured ones first, until a visit fails. A choice whose
 * pattern has lost its name to an edited script is no entry. */
typedef lacuna_status lc_entry_visitor(const lc_entry *entry, void *context, lacuna_error *err);
lacuna_status lc_each_entry(lacuna_db *db, lc_entry_visitor *visit, void *context, lacuna_error *err);

/* One variant's trial on one GPU model. */
typedef struct {
    lc_hash problem, program;
    const char *gpu, *variant;
    double time_us, relative_error;
    const char *failure; /* "" if it passed */
} lc_record;

/* If that trial has a record already, it stays unless `replace`. */
lacuna_status lc_store_record(lacuna_db *db, const lc_record *record, bool replace, lacuna_error *err);

#endif
