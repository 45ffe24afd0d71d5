/* Writes a layer's functions as CUDA, in float32. Whatever does not depend on the token is computed once, in at(), with
 * the precise functions; the rest runs for each token, with the fast ones. That staging is why it does not go
 * through lc_emitter, whose temporaries are local to one function. */
#include <inttypes.h>
#include <stb_ds.h>

#include "gen/emit/emit.h"
#include "gen/emit/emitter.h"
#include "gen/lua/layer.h"

/* $0, $1 and $2 stand for the arguments. The first spelling that is not NULL, from the most special, applies. */
static const struct {
    const char *any, *real, *of_token;
} spellings[LC_CALL + 1] = {
    [LC_ADD] = {"$0 + $1"},
    [LC_SUB] = {"$0 - $1"},
    [LC_MUL] = {"$0 * $1"},
    [LC_FLOOR_DIV] = {"lc_floor_div($0, $1)", "floorf($0 / $1)"},
    [LC_MOD] = {"lc_floor_mod($0, $1)", "$0 - floorf($0 / $1) * $1"},
    [LC_MIN] = {"$1 < $0 ? $1 : $0"},
    [LC_MAX] = {"$0 < $1 ? $1 : $0"},
    [LC_ABS] = {"lc_wrapping_abs($0)", "fabsf($0)"},
    [LC_BIT_AND] = {"$0 & $1"},
    [LC_BIT_OR] = {"$0 | $1"},
    [LC_BIT_XOR] = {"$0 ^ $1"},
    [LC_SHIFT_LEFT] = {"lc_shift_left($0, $1)"},
    [LC_COUNT_OF] = {"$0"},
    [LC_FLOOR] = {"floorf($0)"},
    [LC_LESS] = {"$0 < $1"},
    [LC_LESS_EQUAL] = {"$0 <= $1"},
    [LC_EQUAL] = {"$0 == $1"},
    [LC_NOT_NEGATIVE] = {"$0 >= 0"},
    [LC_IS_ZERO] = {"$0 == 0"},
    [LC_NOT] = {"!$0"},
    [LC_IF] = {"$0 ? $1 : $2"},
    [LC_TO_FLOAT] = {"$0"},
    [LC_DIVIDE] = {"$0 / $1", .of_token = "__fdividef($0, $1)"},
    [LC_POWER] = {"powf($0, $1)"},
    [LC_EXP] = {"expf($0)", .of_token = "token_exp($0)"},
    [LC_LOG] = {"logf($0)", .of_token = "__logf($0)"},
    [LC_LOG_TO_BASE] = {"logf($0) / logf($1)"},
    [LC_SQRT] = {"sqrtf($0)"},
    [LC_TANH] = {"tanhf($0)"},
    [LC_SIN] = {"sinf($0)"},
    [LC_COS] = {"cosf($0)"},
};

static const char *const type_names[] = {[LC_BOOL] = "bool", [LC_INT] = "i64", [LC_FLOAT] = "float"};
static const char *const struct_names[LC_ROLES] = {"Decay", "Write", "Bonus", "Feature", "Peak", "Scale", "Output"};

static const char *const variable_spellings[LC_AT_END] = {
    [LC_HEAD] = "i64(place.head)",
    [LC_HEADS] = "i64(place.call.heads)",
    [LC_SCORE] = "token.x",
    [LC_AT_KEY] = "(i64(place.head) * DIM + place.key)",
    [LC_AT_VALUE] = "(i64(place.head) * VALUE_DIM + place.value)",
    [LC_AT_CELL] = "((i64(place.head) * VALUE_DIM + place.value) * DIM + place.key)",
    [LC_AT_GATE] = "token.gate",
    [LC_AT_KEY_GATE] = "token.gate",
    [LC_AT_VALUE_GATE] = "token.gate",
    [LC_AT_V] = "token.v",
    [LC_AT_OUT_GATE] = "token.z",
    [LC_AT_SQUARE] = "token.square",
};

static bool is_of_token(lc_expr node) { return node->variables & LC_OF_TOKEN; }

/* Whether it is written where it is used, and takes no name. */
static bool is_plain(lc_expr node) { return node->op == LC_CONSTANT || (node->op == LC_VARIABLE && is_of_token(node)); }

static void emit_value(FILE *out, lc_type type, lc_value value) {
    fprintf(out, "%s(", type_names[type]);
    if (type == LC_FLOAT)
        lc_write_real(out, value.real, false);
    else
        lc_write_integer(out, value.integer);
    fputc(')', out);
}

static void emit_name(FILE *out, lc_expr node) {
    if (node->op == LC_CONSTANT)
        emit_value(out, node->type, node->value);
    else if (is_plain(node))
        fputs(variable_spellings[node->index], out);
    else
        fprintf(out, "n%d", node->id);
}

static void emit_spelling(FILE *out, const char *spelling, const lc_expr *args) {
    for (; *spelling; spelling++) {
        if (*spelling == '$')
            emit_name(out, args[*++spelling - '0']);
        else
            fputc(*spelling, out);
    }
}

static bool is_one(lc_expr node) { return node->op == LC_CONSTANT && node->value.real == 1; }

/* log(1 + x) and log(1 - x) keep a small x, which float32 would round away. */
static bool emit_log1p(FILE *out, lc_expr node) {
    lc_expr sum = node->op == LC_LOG ? node->args[0] : NULL;
    if (!sum || !((sum->op == LC_ADD || sum->op == LC_SUB) &&
                  (is_one(sum->args[0]) || (sum->op == LC_ADD && is_one(sum->args[1])))))
        return false;
    fputs(is_of_token(node) ? "token_log1p" : "log1pf", out);
    emit_spelling(out, sum->op == LC_SUB ? "(-$1)" : is_one(sum->args[0]) ? "($1)" : "($0)", sum->args);
    return true;
}

static void emit_look_up(FILE *out, lc_expr node) {
    bool real = node->type == LC_FLOAT;
    fprintf(out, "%s(lc_look_up(%s", real ? lc_real_from_bits(false) : "", lc_name_table(node->index, real).text);
    for (int axis = 0; axis < node->count; axis++)
        emit_spelling(out, ", $0", node->args + axis);
    fputs("))", out);
}

static void emit_operation(FILE *out, lc_expr node) {
    if (node->op == LC_VARIABLE) {
        fputs(variable_spellings[node->index], out);
    } else if (node->op == LC_INPUT) {
        fprintf(out, "weight_at(place, %d, ", node->index);
        emit_spelling(out, "$1)", node->args);
    } else if (node->op == LC_TABLE) {
        emit_look_up(out, node);
    } else if (node->op == LC_LINEAR) {
        emit_value(out, LC_INT, node->value);
        for (int i = 0; i < node->count; i++) {
            fprintf(out, " + %" PRId64 "ll * ", node->coefficients[i]);
            emit_name(out, node->args[i]);
        }
    } else if (node->op == LC_AND || node->op == LC_OR) {
        for (int i = 0; i < node->count; i++)
            emit_spelling(out, i == 0 ? "$0" : node->op == LC_AND ? " & $0" : " | $0", node->args + i);
    } else if (!emit_log1p(out, node)) {
        const char *spelling = is_of_token(node) ? spellings[node->op].of_token : NULL;
        spelling = spelling ? spelling : node->type == LC_FLOAT ? spellings[node->op].real : NULL;
        emit_spelling(out, spelling ? spelling : spellings[node->op].any, node->args);
    }
}

/* When a node is computed: once, for each token and row of the state, or for each token and cell. */
typedef enum { ONCE, FOR_ROW, FOR_CELL, NEVER } moment;

static bool is_of_key(lc_expr node) { return node->variables & (LC_BIT(LC_AT_KEY) | LC_BIT(LC_AT_CELL)); }

static moment moment_of(lc_expr node) {
    return is_plain(node) ? NEVER : !is_of_token(node) ? ONCE : is_of_key(node) ? FOR_CELL : FOR_ROW;
}

static void emit_steps(FILE *out, const lc_expr *nodes, moment when) {
    for (int i = 0; i < arrlen(nodes); i++) {
        lc_expr node = nodes[i];
        bool of_row = when == FOR_CELL && moment_of(node) < FOR_CELL && !is_of_key(node);
        if (moment_of(node) != when && !of_row)
            continue;
        fprintf(out, "        const %s n%d = ", type_names[node->type], node->id);
        if (of_row)
            fprintf(out, "row.n%d", node->id);
        else
            emit_operation(out, node);
        fputs(";\n", out);
    }
}

/* Declares or lists the members that are known by then. */
static void emit_members(FILE *out, const lc_expr *nodes, moment last, bool declares) {
    for (moment when = ONCE; when <= last; when++) {
        for (int i = 0; i < arrlen(nodes); i++) {
            if (moment_of(nodes[i]) == when && declares)
                fprintf(out, "    %s n%d;\n", type_names[nodes[i]->type], nodes[i]->id);
            else if (moment_of(nodes[i]) == when)
                fprintf(out, "n%d, ", nodes[i]->id);
        }
    }
}

/* The struct keeps every value. The compiler drops those that nothing reads. */
static void emit_function(FILE *out, const char *name, lc_expr function) {
    lc_expr *nodes = lc_nodes(1, &function);
    fprintf(out, "\nstruct %s {\n", name);
    emit_members(out, nodes, FOR_ROW, true);
    for (moment when = ONCE; when <= FOR_ROW; when++) {
        fprintf(out,
                when == ONCE ? "    static DEVICE %s at(const Place &place) {\n"
                             : "    DEVICE %s for_row(const Token &token) const {\n",
                name);
        emit_steps(out, nodes, when);
        fputs("        return {", out);
        emit_members(out, nodes, when, false);
        fputs("};\n    }\n", out);
    }
    fprintf(out, "    DEVICE float for_cell(const %s &row, const Token &token) const {\n", name);
    emit_steps(out, nodes, FOR_CELL);
    emit_spelling(out, "        return $0;\n    }\n", &function);
    fputs("    DEVICE float operator()(const Token &token) const { return for_cell(for_row(token), token); }\n};\n",
          out);
    arrfree(nodes);
}

static lc_expr known_size(lc_graph *graph, lc_expr node, void *data) {
    const lacuna_problem *problem = data;
    if (node->op != LC_VARIABLE || (node->index != LC_AT_DIM && node->index != LC_AT_VALUE_DIM))
        return NULL;
    return lc_int(graph, node->index == LC_AT_DIM ? problem->dim : problem->value_dim);
}

void lc_emit_layer(FILE *out, const lc_pattern *pattern, const lacuna_problem *problem) {
    lc_graph *graph = lc_graph_fork(pattern->graph, false);
    lc_expr functions[LC_ROLES];
    for (int role = 0; role < LC_ROLES; role++)
        functions[role] = lc_rewrite(graph, pattern->layer->functions[role], known_size, (void *)problem);
    lc_emit_tables(out, graph, LC_ROLES, functions);
    for (int role = 0; role < LC_ROLES; role++)
        emit_function(out, struct_names[role], functions[role]);
    lc_graph_free(graph);
}
