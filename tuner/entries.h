/* Choosing among a database's entries, and adding entries from elsewhere. */
#ifndef LC_ENTRIES_H
#define LC_ENTRIES_H

#include "include/lacuna_compiler.h"
#include "tuner/store.h"

/* Opens the database and visits the selected entries. Naming a GPU model also selects its architecture's unmeasured
 * entries, which serve the sizes that were never tuned. */
typedef lacuna_status lc_selected_visitor(lacuna_db *db, const lc_entry *entry, void *context, lacuna_error *err);
lacuna_status lc_each_selected(const char *path, const lacuna_selection *selection, lc_selected_visitor *visit,
                               void *context, lacuna_error *err);

/* Stores an entry unless the database has a better one, and then adds 1 to *count. Call it inside a transaction. */
lacuna_status lc_offer_entry(lacuna_db *db, const lc_entry *entry, int *count, lacuna_error *err);

#endif
