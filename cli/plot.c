/* The plot of `lacuna compare`, as SVG. */
#include <math.h>

#include "cli/comparison.h"
#include "cli/files.h"
#include "common/error.h"

/* In pixels. A panel's margins hold its title and the labels of its axes. */
enum { WIDTH = 260, HEIGHT = 220, LEFT = 84, RIGHT = 24, TOP = 40, BOTTOM = 48, LEGEND_LINE = 18, PANELS_ACROSS = 3 };
enum { PANEL_WIDTH = LEFT + WIDTH + RIGHT, PANEL_HEIGHT = TOP + HEIGHT + BOTTOM, MOST_TICKS = 6 };

/* Colours that stay apart for colour-blind readers. Dashes tell lines that coincide apart. */
static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"};
static const char *const dashes[] = {"none", "7 3", "2 3"};

/* Logarithms to base 2. */
typedef struct {
    double low, high;
} axis;

static double place_on(axis a, double value, double pixels) {
    return a.high > a.low ? (log2(value) - a.low) / (a.high - a.low) * pixels : pixels / 2;
}

static void write_escaped(FILE *out, const char *text) {
    for (; *text; text++) {
        if (*text == '&' || *text == '<' || *text == '>')
            fprintf(out, "&#%d;", *text);
        else
            fputc((unsigned char)*text < ' ' ? ' ' : *text, out);
    }
}

static void write_label(FILE *out, double x, double y, const char *anchor, const char *text) {
    fprintf(out, "<text x=\"%.0f\" y=\"%.0f\" text-anchor=\"%s\">", x, y, anchor);
    write_escaped(out, text);
    fputs("</text>\n", out);
}

static void write_stroke(FILE *out, int index) {
    fprintf(out, "\" fill=\"none\" stroke-width=\"2\" stroke=\"%s\" stroke-dasharray=\"%s\"/>\n",
            colours[index % LC_COUNT(colours)], dashes[index % LC_COUNT(dashes)]);
}

/* Its low end is above its high one if the figure has no values. */
static axis range_of(const lc_comparison *comparison, lc_figure figure) {
    axis a = {INFINITY, -INFINITY};
    for (int i = 0; i < comparison->count * comparison->tokens.count; i++) {
        const double value = comparison->contenders[i % comparison->count].figures[figure][i / comparison->count];
        if (value > 0)
            a = (axis){fmin(a.low, log2(value)), fmax(a.high, log2(value))};
    }
    return a;
}

static lc_phrase say_tokens(int tokens) {
    return tokens % (1 << 20) == 0 ? lc_say("%dm", tokens >> 20)
           : tokens % 1024 == 0    ? lc_say("%dk", tokens >> 10)
                                   : lc_say("%d", tokens);
}

/* Bytes are marked at powers of 2, and the rest at powers of 10. Returns the axis, widened to its ticks. */
static axis write_grid(FILE *out, const lc_comparison *comparison, lc_figure figure, axis x) {
    const double base = figure == LC_CACHE_BYTES ? 2 : 10, unit = log2(base);
    const axis range = range_of(comparison, figure);
    const int first = (int)floor(range.low / unit), span = (int)fmax(ceil(range.high / unit) - first, 1);
    const int step = (span + MOST_TICKS - 1) / MOST_TICKS, ticks = (span + step - 1) / step;
    for (int tick = 0; tick <= ticks; tick++) {
        const double y = HEIGHT - (double)HEIGHT * tick / ticks;
        fprintf(out, "<path d=\"M0 %.1fh%d\" stroke=\"#ddd\"/>\n", y, WIDTH);
        write_label(out, -6, y + 4, "end", lc_figures[figure].say(pow(base, first + tick * step)).text);
    }
    for (int i = 0; i < comparison->tokens.count; i += (comparison->tokens.count + MOST_TICKS - 1) / MOST_TICKS) {
        const double at = place_on(x, comparison->tokens.values[i], WIDTH);
        fprintf(out, "<path d=\"M%.1f 0v%d\" stroke=\"#ddd\"/>\n", at, HEIGHT);
        write_label(out, at, HEIGHT + 16, "middle", say_tokens(comparison->tokens.values[i]).text);
    }
    write_label(out, WIDTH / 2.0, HEIGHT + 34, "middle", "tokens");
    write_label(out, WIDTH / 2.0, -14, "middle", lc_figures[figure].title);
    return (axis){first * unit, (first + ticks * step) * unit};
}

static void write_panel(FILE *out, const lc_comparison *comparison, lc_figure figure) {
    const lc_numbers *tokens = &comparison->tokens;
    const axis x = {log2(tokens->values[0]), log2(tokens->values[tokens->count - 1])};
    const axis y = write_grid(out, comparison, figure, x);
    for (int index = 0; index < comparison->count; index++) {
        const double *values = comparison->contenders[index].figures[figure];
        for (int dots = 1; dots >= 0; dots--) {
            fputs(dots ? "" : "<polyline points=\"", out);
            for (int i = 0; i < tokens->count; i++)
                if (values[i] > 0)
                    fprintf(out, dots ? "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2.5\" fill=\"%s\"/>\n" : "%.1f,%.1f ",
                            place_on(x, tokens->values[i], WIDTH), HEIGHT - place_on(y, values[i], HEIGHT),
                            colours[index % LC_COUNT(colours)]);
        }
        write_stroke(out, index);
    }
}

static void write_legend(FILE *out, const lc_comparison *comparison, int top) {
    for (int index = 0; index < comparison->count; index++, top += LEGEND_LINE) {
        fprintf(out, "<path d=\"M%d %dh32", LEFT, top);
        write_stroke(out, index);
        write_label(out, LEFT + 40, top + 4, "start", lc_say_pattern(&comparison->contenders[index].job.problem).text);
    }
    write_label(out, LEFT, top + 8, "start",
                lc_say("%s%s%s", lc_say_kernel(&comparison->contenders->job.problem).text,
                       comparison->gpu ? "; timed on " : "", comparison->gpu ? comparison->gpu : "")
                    .text);
}

lacuna_status lc_write_plot(const lc_comparison *comparison, const char *path, lacuna_error *err) {
    lc_figure shown[LC_FIGURES];
    int panels = 0;
    for (lc_figure figure = 0; figure < LC_FIGURES; figure++)
        if (isfinite(range_of(comparison, figure).low))
            shown[panels++] = figure;
    const int legend_top = (panels + PANELS_ACROSS - 1) / PANELS_ACROSS * PANEL_HEIGHT + LEGEND_LINE;
    lc_new_file file;
    LC_TRY(lc_new_file_open(&file, path, err));
    FILE *out = file.stream;
    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" font-family=\"sans-serif\" "
            "font-size=\"12\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
            PANELS_ACROSS * PANEL_WIDTH, legend_top + (comparison->count + 1) * LEGEND_LINE);
    for (int i = 0; i < panels; i++) {
        fprintf(out, "<g transform=\"translate(%d %d)\">\n", i % PANELS_ACROSS * PANEL_WIDTH + LEFT,
                i / PANELS_ACROSS * PANEL_HEIGHT + TOP);
        write_panel(out, comparison, shown[i]);
        fputs("</g>\n", out);
    }
    write_legend(out, comparison, legend_top);
    fputs("</svg>\n", out);
    return lc_new_file_commit(&file, err);
}
