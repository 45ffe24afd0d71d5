/* Turning text that includes templates into one self-contained CUDA file. */
#include "gen/embedded/embedded.h"

#include <stb_ds.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* The embedded file that this line includes, or NULL. */
static const char *included_by(const char *line) {
    static const char directive[] = "#include \"";
    if (strncmp(line, directive, strlen(directive)) != 0)
        return NULL;
    char path[128];
    line += strlen(directive);
    snprintf(path, sizeof path, "%.*s", (int)strcspn(line, "\""), line);
    return lc_embedded(path);
}

static bool first_sight(const char ***seen, const char *file) {
    for (int i = 0; i < arrlen(*seen); i++)
        if ((*seen)[i] == file)
            return false;
    arrput(*seen, file);
    return true;
}

static void expand(FILE *out, const char *text, const char ***seen) {
    static const char once[] = "#pragma once";
    while (*text) {
        int length = (int)strcspn(text, "\n");
        const char *file = included_by(text);
        if (file && first_sight(seen, file))
            expand(out, file, seen);
        else if (!file && strncmp(text, once, strlen(once)) != 0)
            fprintf(out, "%.*s\n", length, text);
        text += length + (text[length] == '\n');
    }
}

char *lc_expand_includes(const char *text) {
    char *expanded = NULL;
    size_t bytes;
    const char **seen = NULL;
    FILE *out = open_memstream(&expanded, &bytes);
    expand(out, text, &seen);
    fclose(out);
    arrfree(seen);
    return expanded;
}
