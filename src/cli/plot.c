#include "cli/plot.h"

#include <err.h>
#include <math.h>

#include "io/array.h"
#include "io/output.h"

enum { WIDTH = 720, HEIGHT = 540, LEFT = 90, RIGHT = 690, TOP = 45, BOTTOM = 485, MOST_TICKS = 8 };

// Long double, so that the span of any two doubles is finite.
typedef struct {
    long double low, high, step;
} axis;

const char *plot_path(const arguments *given) {
    const char *path = option_text(given, "plot");
    if (path && !has_extension(path, ".svg"))
        errx(EXIT_BAD_INPUT, "%s: the name of a plot must end in .svg", path);
    if (path)
        check_writable(path);
    return path;
}

// Leaves a margin, and puts the ticks at 1, 2 or 5 times a power of ten.
static axis fit_axis(long double low, long double high) {
    if (low > high)
        low = high = 0;
    long double size = fmaxl(fabsl(low), fabsl(high)), margin = (high - low) / 20;
    if (margin <= size * 1e-7L)
        margin = size > 0 ? size / 10 : 1;
    axis a = {low - margin, high + margin, 0};
    long double least = (a.high - a.low) / MOST_TICKS, decade = powl(10, floorl(log10l(least)));
    a.step = decade * (least <= decade ? 1 : least <= 2 * decade ? 2 : least <= 5 * decade ? 5 : 10);
    return a;
}

static double pixel(axis a, long double x, int from, int to) {
    return from + (double)((x - a.low) / (a.high - a.low)) * (to - from);
}

static void draw_ticks(FILE *file, axis a, bool is_vertical) {
    for (long k = lroundl(ceill(a.low / a.step)); k * a.step <= a.high; k++) {
        double at = is_vertical ? pixel(a, k * a.step, BOTTOM, TOP) : pixel(a, k * a.step, LEFT, RIGHT);
        fprintf(file, "<path stroke=\"%s\" d=\"", k == 0 ? "#888" : "#e4e4e4");
        if (is_vertical)
            fprintf(file, "M%d %.1fH%d\"/><text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">", LEFT, at, RIGHT, LEFT - 6,
                    at + 4);
        else
            fprintf(file, "M%.1f %dV%d\"/><text x=\"%.1f\" y=\"%d\">", at, TOP, BOTTOM, at, BOTTOM + 18);
        fprintf(file, "%.8Lg</text>\n", k * a.step);
    }
}

static void draw_label(FILE *file, const char *text, int x, int y, int degrees) {
    fprintf(file, "<text font-size=\"15\" transform=\"translate(%d %d) rotate(%d)\">", x, y, degrees);
    print_escaped(file, text, IN_XML);
    fputs("</text>\n", file);
}

static bool is_drawn(double complex point) { return isfinite(creal(point)) && isfinite(cimag(point)); }

// One dot for each pixel at most, which bounds the file however many points there are.
static void draw_points(FILE *file, const scatter *plot, axis x, axis y) {
    bool *is_taken = allocate_zeros((size_t)WIDTH * HEIGHT, sizeof(bool));
    double radius = plot->count > 5000 ? 1 : 2.5;
    fputs("<g fill=\"#1f5fa8\" fill-opacity=\"0.75\">\n", file);
    for (int64_t k = 0; k < plot->count; k++) {
        double complex point = plot->point(plot->source, k);
        if (!is_drawn(point))
            continue;
        double across = pixel(x, creal(point), LEFT, RIGHT), down = pixel(y, cimag(point), BOTTOM, TOP);
        bool *taken = &is_taken[lround(down) * WIDTH + lround(across)];
        if (!*taken)
            fprintf(file, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"%g\"/>\n", across, down, radius);
        *taken = true;
    }
    fputs("</g>\n", file);
    free(is_taken);
}

void write_plot(const char *path, const scatter *plot) {
    double left = INFINITY, right = -INFINITY, bottom = INFINITY, top = -INFINITY;
    for (int64_t k = 0; k < plot->count; k++) {
        double complex point = plot->point(plot->source, k);
        if (is_drawn(point)) {
            left = fmin(left, creal(point)), right = fmax(right, creal(point));
            bottom = fmin(bottom, cimag(point)), top = fmax(top, cimag(point));
        }
    }
    axis x = fit_axis(left, right), y = fit_axis(bottom, top);
    FILE *file = begin_output(path);
    fprintf(file,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\" font-family=\"sans-serif\" "
            "font-size=\"12\" text-anchor=\"middle\">\n<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
            WIDTH, HEIGHT);
    draw_ticks(file, x, false);
    draw_ticks(file, y, true);
    fprintf(file, "<path fill=\"none\" stroke=\"#444\" d=\"M%d %dH%dV%dH%dz\"/>\n", LEFT, TOP, RIGHT, BOTTOM, LEFT);
    draw_label(file, plot->title, (LEFT + RIGHT) / 2, TOP - 16, 0);
    draw_label(file, plot->x_label, (LEFT + RIGHT) / 2, HEIGHT - 12, 0);
    draw_label(file, plot->y_label, 20, (TOP + BOTTOM) / 2, -90);
    draw_points(file, plot, x, y);
    fputs("</svg>\n", file);
    commit_output(file);
}
