/* Finding the files that travel with the compiler library. */
#include "tuner/installed.h"

#include <dlfcn.h>
#include <libgen.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const struct {
    const char *name, *folder; /* the folder is relative to an installed library's */
} files[] = {
    [LC_WORKER] = {"lacuna-worker", LC_WORKER_FOLDER},
    [LC_TUNED_DB] = {"lacuna-tuned.db", LC_DATA_FOLDER},
};

bool lc_find_installed(lc_installed_file file, char path[PATH_MAX]) {
    Dl_info symbol;
    struct link_map *object = NULL;
    dladdr1(files, &symbol, (void **)&object, RTLD_DL_LINKMAP);
    char own[PATH_MAX]; /* A program that holds this code itself has no name in the link map. */
    const char *folder =
        realpath(object && *object->l_name ? object->l_name : "/proc/self/exe", own) ? dirname(own) : NULL;
    *path = '\0';
    if (!folder)
        return false;
    /* A build folder and a Python package keep everything side by side. */
    if (snprintf(path, PATH_MAX, "%s/%s", folder, files[file].name) < PATH_MAX && access(path, R_OK) == 0)
        return true;
    return snprintf(path, PATH_MAX, "%s/%s/%s", folder, files[file].folder, files[file].name) < PATH_MAX &&
           access(path, R_OK) == 0;
}
