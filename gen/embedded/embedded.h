/* The files that the build embeds: templates, shipped patterns, and the headers that kernels share with the host. */
#ifndef LC_EMBEDDED_H
#define LC_EMBEDDED_H

typedef struct {
    const char *path; /* from the repository's root, such as "patterns/causal.lua" */
    const char *text;
} lc_embedded_file;

/* Sorted by path; a row of NULLs ends it. */
extern const lc_embedded_file lc_embedded_files[];

/* The text of that file, or NULL. */
const char *lc_embedded(const char *path);

/* Replaces each line `#include "path"` that names an embedded file by that file, once. The caller frees the result. */
char *lc_expand_includes(const char *text);

#endif
