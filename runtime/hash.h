/* The hashes that name and guard what a database holds. They catch damage, not forgery. */
#ifndef LC_HASH_H
#define LC_HASH_H

#include <stddef.h>

typedef struct {
    char text[33]; /* XXH3's 128 bits in hexadecimal, or empty for none */
} lc_hash;

lc_hash lc_hash_of(const void *data, size_t bytes);
/* The hash of a formatted text of at most 1,000 bytes. */
lc_hash lc_hash_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
