/* What the files that write expressions share. */
#ifndef LC_EMITTER_H
#define LC_EMITTER_H

#include "gen/emit/expression.h"
#include "gen/expr/sum.h"

/* How tightly a piece of code binds. Shifts and bit operations are bracketed wherever they are operands. */
typedef enum { LC_LOOSE, LC_DISJUNCTION, LC_CONJUNCTION, LC_RELATION, LC_TERMS, LC_FACTORS, LC_PRIMARY } lc_binding;

typedef struct {
    const char *text;
    lc_binding binding;
} lc_code;

struct lc_emitter {
    FILE *out;
    const lc_graph *graph;
    const char *const *names;
    int indent, temporaries;
    const char *prefix;
    struct lc_emitted {
        int uses;
        const char *segments[LACUNA_MAX_INPUTS]; /* the temporary that holds its segment in each input */
        lc_code code[2];                         /* as a float32, and as a double */
    } * nodes;                                   /* by id */
    char **strings;
};

/* The emitter owns the text. */
lc_code lc_code_of(lc_emitter *emitter, lc_binding binding, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* A node's text, in brackets unless it binds at least so tightly. `precise` asks for a double. */
const char *lc_operand(lc_emitter *emitter, lc_expr expr, lc_binding least, bool precise);

static inline bool lc_needs_64_bits(lc_expr expr) { return expr->least < INT32_MIN || expr->most > INT32_MAX; }

void lc_write_integer(FILE *out, int64_t value);
lc_code lc_integer_code(lc_emitter *emitter, lc_expr expr);
lc_code lc_comparison_code(lc_emitter *emitter, lc_expr difference, const char *relation);
lc_code lc_real_code(lc_emitter *emitter, lc_expr expr, bool precise);
void lc_write_real(FILE *out, double value, bool precise);
/* Tables hold floats as their bits, since no constant expression spells an infinity. */
void lc_write_real_bits(FILE *out, double value, bool precise);
const char *lc_real_from_bits(bool precise); /* the function that turns those back */

typedef struct {
    char text[24];
} lc_table_name;

/* As lc_emit_tables defines it. A table of floats has a `narrow` twin, of float32. */
lc_table_name lc_name_table(int index, bool narrow);

lc_code lc_literal(lc_emitter *emitter, lc_type type, lc_value value, bool precise);

#endif
