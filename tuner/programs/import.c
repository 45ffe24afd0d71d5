/* The build's tool that turns the text of tuned-db/ into a database: lacuna-import DATABASE < TEXT. */
#include <stdio.h>
#include <stdlib.h>

#include "include/lacuna_compiler.h"

int main(int argc, char **argv) {
    char *text = NULL;
    size_t room = 0;
    bool has_text = getdelim(&text, &room, '\0', stdin) > 0;
    lacuna_error err = {.message = "usage: lacuna-import DATABASE < TEXT"};
    bool imported = argc == 2 && lacuna_db_import(argv[1], has_text ? text : "", NULL, &err) == LACUNA_OK;
    if (!imported)
        fprintf(stderr, "%s\n", err.message);
    free(text);
    return imported ? EXIT_SUCCESS : EXIT_FAILURE;
}
