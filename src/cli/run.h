// One run of a routine from the shell: its device, clock, progress bar, statuses and report.
#pragma once

#include "cli/options.h"
#include "io/array.h"

#define EXIT_NUMERICAL_FAILURE 1
#define MAX_FIGURES 8

typedef struct {
    const arguments *given;
    const array *a; // the main input
    pumice_context *ctx;
    pumice_device device;
    int32_t *statuses; // one for each member
    int64_t failures;
    double started, seconds;
    bool has_drawn_bar;
    int figure_count;
    struct {
        const char *name, *word; // a word stands in for the value
        double value;
    } figures[MAX_FIGURES];
} shell_run;

typedef struct {
    char text[32];
} device_name;

device_name name_of_device(pumice_device device);

// The path that an option names, checked as an output for members like those of `like`; or NULL.
const char *output_path(const arguments *given, const char *option, const array *like);

// About what one core takes to multiply `a` by so many columns.
double dense_product_seconds(pumice_matrix a, int64_t columns);
// Opens the device and starts the clock. `core_seconds` is a guess at the time on one CPU core, for --device auto.
void begin_run(shell_run *run, const arguments *given, const array *a, double core_seconds);
// Ends the program with the context's message, unless the status is success.
void require_success(const pumice_context *ctx, pumice_status status);
// Stops the clock. Ends the program if the call failed, or if every member did.
void end_call(shell_run *run, pumice_status status);
// A number for the summary line and the JSON.
void add_figure(shell_run *run, const char *name, double value);
void add_word(shell_run *run, const char *name, const char *word);

typedef struct {
    const char *name;
    const array *values;
} result_column;

// Prints the first `rows` rows of each member of the columns, side by side or as JSON, and then the summary.
// Returns the exit status.
int finish_run(shell_run *run, const result_column *columns, int column_count, int64_t rows);
// Likewise for one result, which goes to `path` if there is one. Frees it and the main input.
int finish_with_array(shell_run *run, const char *name, const array *result, const char *path);
