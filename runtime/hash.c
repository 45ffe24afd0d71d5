/* XXH3 hashes as text. */
#include "runtime/hash.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

lc_hash lc_hash_of(const void *data, size_t bytes) {
    XXH128_hash_t bits = XXH3_128bits(data, bytes);
    lc_hash hash;
    snprintf(hash.text, sizeof hash.text, "%016" PRIx64 "%016" PRIx64, bits.high64, bits.low64);
    return hash;
}

lc_hash lc_hash_format(const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return lc_hash_of(text, strlen(text));
}
