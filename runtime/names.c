/* Finding a stored pattern by its name and parameters. */
#include "runtime/names.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"

#define SPACES " \t\r\n"

size_t lc_next_setting(const char **rest, const char **setting) {
    *setting = *rest + strspn(*rest, SPACES);
    size_t length = strcspn(*setting, SPACES);
    *rest = *setting + length;
    return length;
}

/* The value that `settings` gives to the name with which `setting` begins, or NULL. */
static const char *value_in(const char *settings, const char *setting) {
    size_t name_length = strcspn(setting, "=" SPACES);
    for (const char *other; lc_next_setting(&settings, &other);) {
        if (!strncmp(other, setting, name_length) && other[name_length] == '=')
            return other + name_length + 1;
    }
    return NULL;
}

/* 50, 50.0 and 5e1 are one value. Two spellings of an integer that a double would round are not taken as equal. */
static bool same_value(const char *a, const char *b) {
    size_t a_length = strcspn(a, SPACES), b_length = strcspn(b, SPACES);
    if (a_length == b_length && !memcmp(a, b, a_length))
        return true;
    if (memchr(a, 'x', a_length) || memchr(b, 'x', b_length))
        return false; /* 0x16 is a list, not a number. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    char *a_end, *b_end;
    double x = strtod_l(a, &a_end, plain), y = strtod_l(b, &b_end, plain);
    freelocale(plain);
    return a_length && b_length && a_end == a + a_length && b_end == b + b_length && x == y && x < 0x1p53 &&
           x > -0x1p53;
}

static bool matches(const char *given, const char *stored, const char *defaults) {
    const char *setting;
    for (const char *rest = given; lc_next_setting(&rest, &setting);) {
        const char *value = value_in(stored, setting);
        if (!value || !same_value(value, strchr(setting, '=') + 1))
            return false;
    }
    for (const char *rest = stored; lc_next_setting(&rest, &setting);) {
        const char *value = value_in(stored, setting), *usual = value_in(defaults, setting);
        if (!value_in(given, setting) && !(value && usual && same_value(value, usual)))
            return false;
    }
    return true;
}

lacuna_status lc_find_pattern(lacuna_db *db, const char *name, const char *given, lc_hash *hash, char **parameters,
                              lacuna_error *err) {
    *parameters = NULL;
    const char *setting;
    size_t length;
    for (const char *rest = given; (length = lc_next_setting(&rest, &setting));) {
        if (!memchr(setting, '=', length))
            return lc_fail(err, LACUNA_INVALID, "the parameter '%.*s' is not written as name=value", (int)length,
                           setting);
    }

    /* The newest row first, in case the script's defaults have changed. */
    lc_rows rows =
        lc_query(db, "SELECT parameters, defaults, hash FROM patterns WHERE name = ? ORDER BY rowid DESC", "t", name);
    char others[512] = "";
    bool found = false;
    while (!found && lc_next(&rows)) {
        const char *stored = lc_column_text(&rows, 0);
        found = matches(given, stored, lc_column_text(&rows, 1));
        size_t used = strlen(others);
        snprintf(others + used, sizeof others - used, "%s'%s'", used ? ", " : "", stored);
    }
    if (found) {
        *hash = lc_column_hash(&rows, 2);
        *parameters = strdup(lc_column_text(&rows, 0));
    }
    LC_TRY(lc_finish(&rows, err));
    if (found)
        return *parameters ? LACUNA_OK : lc_no_memory(err);
    if (*others)
        return lc_fail(err, LACUNA_NOT_FOUND, "it has that pattern only with %s", others);
    return lc_fail(err, LACUNA_NOT_FOUND, "it has nothing of that name");
}
