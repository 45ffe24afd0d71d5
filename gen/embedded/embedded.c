/* Finding an embedded file. */
#include "gen/embedded/embedded.h"

#include <string.h>

const char *lc_embedded(const char *path) {
    for (const lc_embedded_file *file = lc_embedded_files; file->path; file++)
        if (strcmp(file->path, path) == 0)
            return file->text;
    return NULL;
}
