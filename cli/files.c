/* Reading a whole file, and replacing one in a single step. */
#include "cli/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"

lacuna_status lc_read_whole_file(const char *path, size_t limit, char **bytes, size_t *size, lacuna_error *err) {
    *bytes = NULL;
    *size = 0;
    FILE *in = fopen(path, "rb");
    if (!in)
        return lc_fail(err, LACUNA_IO, "cannot read %s: %s", path, strerror(errno));
    FILE *copy = open_memstream(bytes, size);
    bool copied = copy != NULL;
    size_t total = 0;
    char block[1 << 16];
    for (size_t got = sizeof block; copied && total <= limit && got == sizeof block; total += got) {
        got = fread(block, 1, sizeof block, in);
        copied = !ferror(in) && fwrite(block, 1, got, copy) == got;
    }
    lacuna_status status = LACUNA_OK;
    if (!copied)
        status = lc_fail(err, LACUNA_IO, "cannot read %s: %s", path, strerror(errno));
    else if (total > limit)
        status = lc_fail(err, LACUNA_INVALID, "%s is too large: the limit is %zu bytes", path, limit);
    fclose(in);
    if (copy)
        fclose(copy);
    if (status) {
        free(*bytes);
        *bytes = NULL;
    }
    return status;
}

lacuna_status lc_new_file_open(lc_new_file *file, const char *path, lacuna_error *err) {
    *file = (lc_new_file){0};
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    if (!exists || !realpath(path, file->path)) /* A link stays, and its target is replaced. */
        snprintf(file->path, sizeof file->path, "%s", path);
    if (exists && !S_ISREG(old.st_mode)) {
        file->stream = fopen(path, "wb");
    } else {
        snprintf(file->temporary, sizeof file->temporary, "%s.%d.part", file->path, getpid());
        file->stream = fopen(file->temporary, "wbx");
    }
    return file->stream ? LACUNA_OK : lc_fail(err, LACUNA_IO, "cannot write %s: %s", path, strerror(errno));
}

lacuna_status lc_new_file_commit(lc_new_file *file, lacuna_error *err) {
    const bool replacing = file->temporary[0] != '\0';
    bool whole = !file->failed && fflush(file->stream) == 0 && !ferror(file->stream) &&
                 (!replacing || fsync(fileno(file->stream)) == 0);
    whole = fclose(file->stream) == 0 && whole;
    if (whole && (!replacing || rename(file->temporary, file->path) == 0))
        return LACUNA_OK;
    lc_fail(err, LACUNA_IO, "cannot write %s: %s", file->path, strerror(errno));
    if (replacing)
        unlink(file->temporary);
    return LACUNA_IO;
}

lacuna_status lc_write_text(const char *path, const char *text, lacuna_error *err) {
    lc_new_file file = {.stream = stdout};
    const lacuna_status status = path ? lc_new_file_open(&file, path, err) : LACUNA_OK;
    if (status)
        return status;
    fputs(text, file.stream);
    return path ? lc_new_file_commit(&file, err) : LACUNA_OK;
}

lacuna_status lc_refuse_same_file(const char *input, const char *output, lacuna_error *err) {
    struct stat a, b;
    if (input && output && stat(input, &a) == 0 && stat(output, &b) == 0 && S_ISREG(a.st_mode) &&
        a.st_dev == b.st_dev && a.st_ino == b.st_ino)
        return lc_fail(err, LACUNA_INVALID, "the output would replace %s, which is being read; name another file",
                       input);
    return LACUNA_OK;
}
