/* Splits PTX into tokens, and reads numbers. */
#include "tests/sim/ptx/parser.h"

#include <stdio.h>
#include <stdlib.h>

void lc_parse_error(parser *p, const char *problem, const char *subject) {
    fprintf(stderr, "lacuna-sim: %s '%s'\n", problem, subject);
    lc_print_location(p->module, p->token_start.line);
    longjmp(p->on_error, 1);
}

static bool in_word(char c) {
    return (u8)((c | 0x20) - 'a') < 26 || (u8)(c - '0') < 10 || c == '_' || c == '$' || c == '%';
}

static void skip_blanks(text_position *position) {
    for (const char *at = position->at;; at++) {
        if (at[0] == '/' && at[1] == '/')
            at = strchrnul(at, '\n');
        if (at[0] == '/' && at[1] == '*') {
            for (at += 3; at[-1] != '*' || at[0] != '/'; at++)
                position->line += *at == '\n';
            continue;
        }
        position->line += *at == '\n';
        if (!*at || (u8)*at > ' ') {
            position->at = at;
            return;
        }
    }
}

/* A directive ends at the next dot; a mnemonic or number keeps its dots, and its double colons. */
static const char *token_end(const char *start) {
    const char *end = start + (*start != 0);
    if (*start == '"')
        return strchr(end, '"') + 1;
    if (*start != '.' && !in_word(*start))
        return end;
    for (;; end++) {
        if (end[0] == ':' && end[1] == ':')
            end++;
        else if (!in_word(*end) && (*end != '.' || *start == '.'))
            return end;
    }
}

void lc_advance(parser *p) {
    skip_blanks(&p->next);
    p->token_start = p->next;
    p->next.at = token_end(p->next.at);
    p->token_bytes = p->next.at - p->token_start.at;
    if (p->token_bytes >= sizeof p->token)
        lc_parse_error(p, "a name is too long after", p->token);
    memcpy(p->token, p->token_start.at, p->token_bytes);
    p->token[p->token_bytes] = 0;
}

void lc_seek(parser *p, text_position position) {
    p->next = position;
    lc_advance(p);
}

bool lc_accept(parser *p, const char *text) {
    if (p->token[0] != text[0] || !at_token(p, text))
        return false;
    lc_advance(p);
    return true;
}

void lc_expect(parser *p, const char *text) {
    if (!lc_accept(p, text))
        lc_parse_error(p, "cannot parse the PTX at", p->token);
}

void lc_skip_past(parser *p, const char *text) {
    while (p->token[0] && !lc_accept(p, text))
        lc_advance(p);
}

char *lc_take_name(parser *p) {
    arrput(p->names, strdup(p->token));
    lc_advance(p);
    return arrlast(p->names);
}

u64 lc_take_number(parser *p, const ptx_type *type) {
    bool negative = lc_accept(p, "-");
    if ((u8)(p->token[0] - '0') > 9)
        lc_parse_error(p, "expected a number at", p->token);
    union {
        u64 bits;
        double wide;
        float narrow;
    } number;
    char radix = p->token[0] == '0' ? (char)(p->token[1] | 0x20) : 0;
    bool wants_double = type && type->kind == KIND_FLOAT && type->bits == 64;
    bool wants_float = type && type->bits == 32;
    if (radix == 'f') {
        number.bits = strtoull(p->token + 2, NULL, 16) ^ (u64)negative << 31;
        if (wants_double)
            number.wide = number.narrow;
    } else if (radix == 'd' || strchr(p->token, '.')) {
        if (radix == 'd')
            number.bits = strtoull(p->token + 2, NULL, 16);
        else
            number.wide = strtod(p->token, NULL);
        number.bits ^= (u64)negative << 63;
        if (wants_float)
            number.narrow = (float)number.wide;
    } else {
        number.bits = strtoull(p->token, NULL, 0);
        number.bits = negative ? -number.bits : number.bits;
    }
    lc_advance(p);
    return number.bits;
}
