/* templates/pattern/prepared.cuh on the host. Data is built when it is first read, and kept for one sequence and head.
 */
#include "gen/lower/host.h"

#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLED_ENTRIES = 1 << 16 };

int lc_prepare(lc_lowering *lowering, lc_prepared prepared) {
    int regions = lc_regions_of(&prepared);
    for (int i = 0; i < lowering->prepared_count; i++) {
        const lc_prepared *old = &lowering->prepared[i];
        regions += lc_regions_of(old);
        if (old->kind == prepared.kind && old->of_rows == prepared.of_rows && old->expr == prepared.expr &&
            old->shift == prepared.shift && old->query_block == prepared.query_block &&
            old->key_block == prepared.key_block)
            return i;
    }
    if (regions > LC_MAX_PREPARED)
        return -1;
    lowering->prepared[lowering->prepared_count] = prepared;
    return lowering->prepared_count++;
}

static lc_tokens span_of(const lc_host *host, const lc_prepared *prepared) {
    int begin = prepared->of_rows ? LC_ROW_BEGIN : LC_COLUMN_BEGIN;
    return (lc_tokens){(int)lc_get(host, begin), (int)lc_get(host, begin + 1)};
}

/* Sorts entries that are not negative, six bits at a time. With qsort, lists of 2,048 took two thirds of the cost
 * model's time. */
static void sort_entries(int32_t *entries, int count) {
    enum { BITS = 6, DIGITS = 1 << BITS };
    int32_t *spare = malloc(count * sizeof *spare), used = 0;
    for (int i = 0; i < count; i++)
        used |= entries[i];
    for (int shift = 0; shift < 31 && used >> shift; shift += BITS) {
        int starts[DIGITS + 1] = {0};
        memcpy(spare, entries, count * sizeof *spare);
        for (int i = 0; i < count; i++)
            starts[(spare[i] >> shift) % DIGITS + 1]++;
        for (int digit = 1; digit < DIGITS; digit++)
            starts[digit] += starts[digit - 1];
        for (int i = 0; i < count; i++)
            entries[starts[(spare[i] >> shift) % DIGITS]++] = spare[i];
    }
    free(spare);
}

static int32_t *build_list(lc_tape *tape, const lc_prepared *list, lc_point at, int64_t row) {
    int32_t *entries = NULL;
    at.variables[LC_LIST_ROW].integer = row;
    int64_t count = lc_tape_run(tape, &at, LC_EVERYTHING)[1].integer;
    for (int i = 0; i < count; i++) {
        at.variables[LC_INDEX].integer = i;
        int64_t entry = lc_tape_run(tape, &at, LC_BIT(LC_INDEX))->integer;
        if (entry >= 0 && entry <= (LACUNA_MAX_LENGTH - 1) / list->key_block)
            arrput(entries, (int32_t)entry);
    }
    if (!entries)
        return NULL;
    sort_entries(entries, (int)arrlen(entries));
    int kept = 1;
    for (int i = 1; i < arrlen(entries); i++)
        if (entries[i] != entries[kept - 1])
            entries[kept++] = entries[i];
    arrsetlen(entries, kept);
    return entries;
}

/* An inverse list starts with these numbers. Then come where each block of keys starts and the last ends, and after
 * those the blocks of queries, which count from ORIGIN. */
enum { ORIGIN, BLOCK, KEY_BLOCKS, STARTS };

/* For an estimate, one row of a long list stands for those after it. */
static int32_t *build_inverse(lc_tape *tape, const lc_prepared *list, const lc_host *host) {
    lc_tokens queries = span_of(host, list);
    int64_t shift = lc_tape_run(tape, &host->point, LC_EVERYTHING)[2].integer;
    int64_t first = lc_floor_div(queries.begin + shift, list->query_block);
    int64_t rows = lc_ceil_div(queries.end + shift, list->query_block) - first;
    int64_t step = host->estimates ? lc_least(rows * list->entries / SAMPLED_ENTRIES + 1, lc_most(rows / 8, 1)) : 1;
    int64_t blocks = lc_ceil_div(lc_get(host, LC_ROW_END), list->key_block);
    int32_t **lists = NULL, *data = NULL;
    memset(arraddnptr(data, STARTS + blocks + 2), 0, (STARTS + blocks + 2) * sizeof *data);
    data[ORIGIN] = (int32_t)(first * list->query_block - shift);
    data[BLOCK] = (int32_t)(step * list->query_block), data[KEY_BLOCKS] = (int32_t)blocks;
    for (int64_t row = 0; row < rows; row += step) {
        int32_t *entries = build_list(tape, list, host->point, first + row);
        for (int i = 0; i < arrlen(entries) && entries[i] < blocks; i++)
            data[STARTS + 2 + entries[i]]++;
        arrput(lists, entries);
    }
    for (int64_t block = 0; block < blocks; block++)
        data[STARTS + 2 + block] += data[STARTS + 1 + block];
    size_t total = STARTS + blocks + 2 + data[STARTS + blocks + 1];
    arrsetlen(data, total);
    for (int row = 0; row < arrlen(lists); row++) {
        for (int i = 0; i < arrlen(lists[row]) && lists[row][i] < blocks; i++)
            data[STARTS + blocks + 2 + data[STARTS + 1 + lists[row][i]]++] = row;
        arrfree(lists[row]);
    }
    arrfree(lists);
    return data;
}

/* A compaction is its tokens. A summary is the least and the most of each cell of the first level. */
static int32_t *build_for_tokens(lc_tape *tape, const lc_prepared *prepared, lc_point at, lc_tokens span) {
    int32_t *data = NULL;
    int variable = prepared->of_rows ? LC_Q : LC_K;
    for (int token = span.begin; token < span.end; token++) {
        at.variables[variable].integer = token;
        int32_t value =
            (int32_t)lc_tape_run(tape, &at, token == span.begin ? LC_EVERYTHING : LC_BIT(variable))->integer;
        if (prepared->kind == LC_COMPACTION) {
            if (value)
                arrput(data, token);
        } else if ((token - span.begin) % 16 == 0) {
            arrput(data, value);
            arrput(data, value);
        } else {
            int32_t *cell = &data[(token - span.begin) / 16 * 2];
            cell[0] = (int32_t)lc_least(cell[0], value), cell[1] = (int32_t)lc_most(cell[1], value);
        }
    }
    return data;
}

static const int32_t *data_of(const lc_point *point, int index, int64_t row) {
    lc_host *host = point->state;
    const lc_prepared *prepared = &host->lowering->prepared[index];
    lc_built_data *built = &host->built[index][lc_floor_mod(row, LC_CACHED_ROWS)];
    lc_expr expr = prepared->expr;
    int64_t batch = lc_uses(expr, LC_BATCH) ? lc_get(host, LC_BATCH) : 0;
    int64_t head = prepared->head && prepared->head->op == LC_VARIABLE ? lc_get(host, prepared->head->index) : 0;
    if (built->built && built->batch == batch && built->head == head && built->row == row)
        return built->data;
    bool is_list = prepared->kind == LC_SORTED_LIST;
    if (!host->tapes[index])
        host->tapes[index] =
            lc_tape_new(host->lowering->graph, is_list ? 3 : 1, (lc_expr[]){expr, prepared->count, prepared->shift});
    int32_t *data = prepared->inverse ? build_inverse(host->tapes[index], prepared, host)
                    : is_list         ? build_list(host->tapes[index], prepared, *point, row)
                                      : build_for_tokens(host->tapes[index], prepared, *point, span_of(host, prepared));
    arrfree(built->data);
    *built = (lc_built_data){batch, head, row, true, data};
    return data;
}

static const lc_prepared *prepared_at(const lc_point *point, int index) {
    return &((const lc_host *)point->state)->lowering->prepared[index];
}

static int64_t count_below(const int32_t *sorted, int64_t count, int64_t value) {
    int64_t low = 0, high = count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (sorted[middle] < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int64_t compacted_rank(const lc_point *point, int index, const lc_value *args) {
    const int32_t *tokens = data_of(point, index, 0);
    return count_below(tokens, arrlen(tokens), args[0].integer);
}

static int64_t compacted_token(const lc_point *point, int index, const lc_value *args) {
    const int32_t *tokens = data_of(point, index, 0);
    return args[0].integer >= 0 && args[0].integer < arrlen(tokens) ? tokens[args[0].integer] : LACUNA_MAX_LENGTH;
}

static int64_t summarise(const lc_point *point, int index, const lc_value *args, bool most) {
    const lc_prepared *summary = prepared_at(point, index);
    lc_tokens span = span_of(point->state, summary);
    int64_t first = args[0].integer - span.begin, last = args[1].integer - span.begin;
    for (int level = 0; level < LC_SUMMARY_LEVELS && first >= 0 && first <= last && last < span.end - span.begin;
         level++) {
        int shift = 4 + 4 * level;
        if ((last >> shift) - (first >> shift) >= LC_SUMMARY_CELLS)
            continue;
        const int32_t *cells = data_of(point, index, 0);
        int64_t result = most ? INT32_MIN : INT32_MAX,
                end = lc_least(((last >> shift) + 1) << (shift - 4), arrlen(cells) / 2);
        for (int64_t cell = first >> shift << (shift - 4); cell < end; cell++)
            result = most ? lc_most(result, cells[2 * cell + 1]) : lc_least(result, cells[2 * cell]);
        return result;
    }
    return most ? summary->expr->most : summary->expr->least;
}

static int64_t summary_least(const lc_point *point, int index, const lc_value *args) {
    return summarise(point, index, args, false);
}
static int64_t summary_most(const lc_point *point, int index, const lc_value *args) {
    return summarise(point, index, args, true);
}

static int64_t given_entry(const lc_point *point, int index, const lc_value *args) {
    const lacuna_input *input = &point->inputs[index];
    int64_t row = args[1].integer, column = args[2].integer;
    if (row < 0 || row >= input->rows || column >= input->columns)
        return -1;
    int64_t at = point->variables[LC_BATCH].integer * input->batch_stride + args[0].integer * input->head_stride;
    return ((const int32_t *)input->data)[at + row * input->row_stride + column];
}

/* A row of a list, or all of an inverse list: position p is the token origin + blocks[p / block] * block + p % block.
 */
typedef struct {
    const int32_t *blocks;
    int64_t begin, end; /* the row's own blocks */
    int64_t count, block, origin;
} listing;

static listing listing_of(const lc_point *point, int index, int64_t row) {
    const lc_prepared *list = prepared_at(point, index);
    const int32_t *data = data_of(point, index, list->inverse ? 0 : row);
    if (!list->inverse)
        return (listing){data, 0, arrlen(data), arrlen(data), list->key_block};
    const int32_t *starts = data + STARTS, *blocks = starts + data[KEY_BLOCKS] + 2;
    return (listing){blocks, starts[row], starts[row + 1], data + arrlen(data) - blocks, data[BLOCK], data[ORIGIN]};
}

static int64_t listed_rank(const lc_point *point, int index, const lc_value *args) {
    listing l = listing_of(point, index, args[0].integer);
    int64_t token = args[1].integer - l.origin, below = l.begin;
    if (!l.blocks)
        return 0;
    below += count_below(l.blocks + l.begin, l.end - l.begin, token / l.block);
    return below * l.block + (below < l.end && l.blocks[below] == token / l.block ? token % l.block : 0);
}

static int64_t listed_has(const lc_point *point, int index, const lc_value *args) {
    return listed_rank(point, index, (lc_value[]){args[0], {args[1].integer + 1}}) - listed_rank(point, index, args);
}

static int64_t listed_token(const lc_point *point, int index, const lc_value *args) {
    listing l = listing_of(point, index, args[0].integer);
    int64_t position = args[1].integer;
    if (!l.blocks || position / l.block >= l.count)
        return LACUNA_MAX_LENGTH;
    return lc_least(l.origin + l.blocks[position / l.block] * l.block + position % l.block, LACUNA_MAX_LENGTH);
}

#define SEQUENCE LC_BIT(LC_BATCH)
const lc_function lc_compacted_rank = {"rank", "Prepared#::rank(c, @)", SEQUENCE, compacted_rank};
const lc_function lc_compacted_token = {"token", "Prepared#::token(c, @)", SEQUENCE, compacted_token};
const lc_function lc_summary_least = {"least", "Prepared#::over(c, @).x", SEQUENCE, summary_least};
const lc_function lc_summary_most = {"most", "Prepared#::over(c, @).y", SEQUENCE, summary_most};
const lc_function lc_given_entry = {"entry", "list_entry(c, #, @)", SEQUENCE, given_entry};
const lc_function lc_listed_rank = {"listed_rank", "Prepared#::rank(c, @)", SEQUENCE, listed_rank};
const lc_function lc_listed_token = {"listed_token", "Prepared#::token(c, @)", SEQUENCE, listed_token};
const lc_function lc_listed_has = {"listed", "Prepared#::has(c, @)", SEQUENCE, listed_has};
