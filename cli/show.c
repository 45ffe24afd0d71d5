/* lacuna show: a picture of a mask, and exact counts. */
#include <math.h>
#include <stb_image_write.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/files.h"
#include "cli/print.h"
#include "cli/problems.h"
#include "common/error.h"

enum { DEFAULT_PIXELS = 512, MOST_PIXELS = 4096, TERMINAL_COLUMNS = 64 };

typedef struct {
    int rows, columns;
    float *cells;
} picture;

/* A side's cells, in proportion to the longer side's, but enough to show a few queries against many keys. */
static int side_cells(int tokens, int other_tokens, int longer_cells) {
    const int cells = tokens >= other_tokens ? longer_cells : (int)ceil((double)longer_cells * tokens / other_tokens);
    return cells > longer_cells / 8 ? cells : (longer_cells + 7) / 8;
}

static lacuna_status draw(const lc_job *job, const lacuna_slice *slice, picture *out, lacuna_error *err) {
    out->cells = calloc((size_t)out->rows * out->columns, sizeof *out->cells);
    if (!out->cells)
        return lc_no_memory(err);
    return lacuna_density_picture(job->pattern, &job->problem, slice, out->rows, out->columns, out->cells, err);
}

static const char *shade(float share) {
    return share == 0 ? " " : share < 0.02F ? "·" : share < 0.3F ? "░" : share < 0.7F ? "▒" : share < 1 ? "▓" : "█";
}

static void print_border(const char *left, int width, const char *right) {
    fputs(left, stdout);
    while (width--)
        fputs("─", stdout);
    puts(right);
}

/* A character is about twice as tall as it is wide. A small mask has a row for each query, and two characters a key. */
static lacuna_status print_picture(const lc_job *job, const lacuna_slice *slice, lacuna_error *err) {
    struct winsize terminal;
    const bool narrow = ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) == 0 && terminal.ws_col >= 10;
    const int width = narrow ? MIN(TERMINAL_COLUMNS, terminal.ws_col - 2) : TERMINAL_COLUMNS;
    const int q_len = job->problem.q_len, k_len = job->problem.k_len, repeat = 2 * k_len <= width ? 2 : 1;
    picture shown = {MIN(q_len, q_len <= width / 2 ? q_len : side_cells(q_len, k_len, width / 2)), MIN(k_len, width)};
    const lacuna_status status = draw(job, slice, &shown, err);
    if (!status) {
        print_border("┌", shown.columns * repeat, "┐");
        for (int row = 0; row < shown.rows; row++) {
            fputs("│", stdout);
            for (int column = 0; column < shown.columns * repeat; column++)
                fputs(shade(shown.cells[row * shown.columns + column / repeat]), stdout);
            puts("│");
        }
        print_border("└", shown.columns * repeat, "┘");
    }
    free(shown.cells);
    return status;
}

static void write_bytes(void *stream, void *bytes, int count) { fwrite(bytes, 1, count, stream); }

/* A cell with any pair at all gets a quarter of the ink, so that thin structures show. */
static lacuna_status save_png(const picture *drawn, const char *path, lacuna_error *err) {
    static const unsigned char paper[3] = {246, 247, 250}, ink[3] = {24, 62, 140};
    const size_t count = (size_t)drawn->rows * drawn->columns;
    unsigned char *pixels = malloc(3 * count);
    if (!pixels)
        return lc_no_memory(err);
    for (size_t i = 0; i < 3 * count; i++) {
        const float share = drawn->cells[i / 3], darkness = share > 0 ? 0.25F + 0.75F * sqrtf(share) : 0;
        pixels[i] = lroundf(paper[i % 3] + darkness * (ink[i % 3] - paper[i % 3]));
    }
    lc_new_file file;
    lacuna_status status = lc_new_file_open(&file, path, err);
    if (!status) {
        file.failed = !stbi_write_png_to_func(write_bytes, file.stream, drawn->columns, drawn->rows, 3, pixels, 0);
        status = lc_new_file_commit(&file, err);
    }
    free(pixels);
    return status;
}

static lacuna_status write_png(const lc_options *options, const lc_job *job, const lacuna_slice *slice,
                               lacuna_error *err) {
    const int size = options->size ? options->size : DEFAULT_PIXELS, q_len = job->problem.q_len,
              k_len = job->problem.k_len;
    if (size > MOST_PIXELS)
        return lc_fail(err, LACUNA_INVALID, "--size is at most %d", MOST_PIXELS);
    picture drawn = {side_cells(q_len, k_len, size), side_cells(k_len, q_len, size)};
    lacuna_status status = draw(job, slice, &drawn, err);
    if (!status)
        status = save_png(&drawn, options->png, err);
    free(drawn.cells);
    return status;
}

static void print_json(const lacuna_problem *problem, int head, lacuna_counts counts) {
    cJSON *report = cJSON_CreateObject();
    cJSON_AddStringToObject(report, "pattern", problem->pattern);
    cJSON_AddStringToObject(report, "parameters", problem->parameters);
    cJSON_AddNumberToObject(report, "queries", problem->q_len);
    cJSON_AddNumberToObject(report, "tokens", problem->k_len);
    cJSON_AddNumberToObject(report, "head", head);
    lc_json_add_count(report, "pairs", counts.pairs);
    cJSON_AddNumberToObject(report, "density", (double)counts.pairs / problem->q_len / problem->k_len);
    cJSON_AddBoolToObject(report, "sampled", counts.empty_rows < 0);
    if (counts.empty_rows >= 0)
        lc_json_add_count(report, "empty_rows", counts.empty_rows);
    lc_json_print(report);
    cJSON_Delete(report);
}

static lacuna_status show(const lc_options *options, const lc_job *job, lacuna_error *err) {
    const lacuna_problem *problem = &job->problem;
    const lacuna_slice slice = {.head = options->head};
    lacuna_counts counts;
    lacuna_status status = lacuna_count_pairs(job->pattern, problem, &slice, &counts, err);
    if (!status && options->png)
        status = write_png(options, job, &slice, err);
    if (status)
        return status;
    if (options->json) {
        print_json(problem, slice.head, counts);
        return LACUNA_OK;
    }
    printf("%s: %s down, %s across, head %d\n", lc_say_pattern(problem).text,
           lc_say_counted(problem->q_len, "query").text, lc_say_counted(problem->k_len, "key").text, slice.head);
    if ((status = print_picture(job, &slice, err)))
        return status;
    printf("%s, density %s, %s\n", lc_say_counted(counts.pairs, "pair").text,
           lc_say_share(counts.pairs, (double)problem->q_len * problem->k_len).text,
           counts.empty_rows < 0 ? "estimated from a sample of the rows"
                                 : lc_say_counted(counts.empty_rows, "empty row").text);
    lacuna_pattern_details details;
    lacuna_pattern_info(job->pattern, &details);
    lacuna_layer_details layer;
    if (details.is_layer && lacuna_layer_info(job->pattern, problem, &layer, NULL) == LACUNA_OK)
        printf("These are the pairs that a linear layer connects, without computing each: %s.\n",
               lc_say_layer(&layer).text);
    else if (details.input_count > (details.sink_input >= 0))
        puts("The pattern's inputs hold sample data.");
    return LACUNA_OK;
}

static lacuna_status run(const lc_options *options, lacuna_error *err) { return lc_with_one_job(options, show, err); }

const lc_command lc_show_command = {
    .name = "show",
    .summary = "Draw a pattern, and count its pairs.",
    .details =
        "PATTERN is a Lua file or a shipped name. The picture and the counts are for one head of one sequence. A "
        "darker cell has more visible pairs.\n\n"
        "Examples:\n"
        "  lacuna show sliding_window --set window=1024 --tokens 8k\n"
        "  lacuna show my_mask.lua --tokens 1m --png mask.png\n"
        "  lacuna show longnet --head 5 --json",
    .usage = "PATTERN",
    .most_arguments = 1,
    .options = LC_TAKES_RANGE(SET, DTYPE) | LC_TAKES(ARCH) | LC_TAKES_RANGE(HEAD, SIZE) | LC_TAKES(JSON),
    .run = run,
};
