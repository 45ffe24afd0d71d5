/* What a cache must hold, given a pattern's retention. */
#include <sys/param.h>

#include "include/lacuna.h"

lacuna_range lacuna_dead_keys(const lacuna_retention *retention, int32_t next_query) {
    int32_t oldest = MAX(next_query, retention->back) - retention->back;
    int32_t end = retention->chunk ? oldest / retention->chunk * retention->chunk : 0;
    return (lacuna_range){retention->keep, MAX(end, retention->keep)};
}

int32_t lacuna_rolling_capacity(const lacuna_retention *retention, int32_t queries) {
    int64_t slots = (int64_t)retention->keep + retention->back + retention->chunk - 1 + MAX(queries, 1);
    return retention->chunk && slots <= LACUNA_MAX_LENGTH ? (int32_t)slots : 0;
}
