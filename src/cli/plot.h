// Scatter plots as SVG.
#pragma once

#include <complex.h>
#include <stdint.h>

#include "cli/options.h"

#define PLOT_OPTION                                                                                                    \
    { "plot", 0, "FILE.svg", "draw the result" }

// Point k lies at the real and imaginary part of point(source, k); those that are not finite are left out.
typedef struct {
    const char *title, *x_label, *y_label;
    int64_t count;
    double complex (*point)(const void *source, int64_t k);
    const void *source;
} scatter;

// The path that --plot names, checked as an output; or NULL.
const char *plot_path(const arguments *given);
void write_plot(const char *path, const scatter *plot);
