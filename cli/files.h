/* Whole files in and out. */
#ifndef LC_FILES_H
#define LC_FILES_H

#include <limits.h>
#include <stdio.h>

#include "include/lacuna.h"

/* Far above any real config, job file or list of choices. */
enum { LC_MAX_TEXT_BYTES = 64 << 20 };

/* Reads a file or a pipe of at most `limit` bytes, and adds a NUL. The caller frees *bytes. */
lacuna_status lc_read_whole_file(const char *path, size_t limit, char **bytes, size_t *size, lacuna_error *err);

/* A file that is written beside its place, and moved there only when it is whole. Pipes and devices cannot be replaced,
 * so they are written directly. */
typedef struct {
    FILE *stream;
    bool failed; /* for the writer to set, if it could not make the whole content */
    char path[PATH_MAX], temporary[PATH_MAX + 32];
} lc_new_file;

lacuna_status lc_new_file_open(lc_new_file *file, const char *path, lacuna_error *err);
/* Closes the file. If any write failed, what was at its path stays. */
lacuna_status lc_new_file_commit(lc_new_file *file, lacuna_error *err);

/* Writes the text as a new file, or to stdout if `path` is NULL. */
lacuna_status lc_write_text(const char *path, const char *text, lacuna_error *err);

/* Fails if writing `output` would replace `input`. Either may be NULL. */
lacuna_status lc_refuse_same_file(const char *input, const char *output, lacuna_error *err);

#endif
