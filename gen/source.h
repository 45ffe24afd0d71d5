/* Turning text that includes templates into one self-contained CUDA file. */
#ifndef LC_SOURCE_H
#define LC_SOURCE_H

/* Replaces each line `#include "path"` that names an embedded file by that file, once. The caller frees the result. */
char *lc_expand_includes(const char *text);

#endif
