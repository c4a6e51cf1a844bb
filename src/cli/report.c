// The end of a run: its results as a table or as JSON, and the summary line.
#include <inttypes.h>
#include <math.h>

#include "cli/run.h"
#include "io/decimal.h"
#include "io/output.h"

void add_figure(shell_run *run, const char *name, double value) {
    run->figures[run->figure_count].name = name;
    run->figures[run->figure_count++].value = value;
}

void add_word(shell_run *run, const char *name, const char *word) {
    run->figures[run->figure_count].word = word;
    add_figure(run, name, 0);
}

static void print_table(const result_column *columns, int column_count, int64_t rows) {
    for (int64_t member = 0; column_count > 0 && member < columns->values->view.batch; member++) {
        if (member > 0)
            putchar('\n');
        for (int64_t i = 0; i < rows; i++) {
            for (int k = 0; k < column_count; k++) {
                pumice_matrix values = columns[k].values->view;
                for (int64_t j = 0; j < values.columns; j++) {
                    fputs(k + j > 0 ? " " : "", stdout);
                    print_entry(stdout, values, member, i, j);
                }
            }
            putchar('\n');
        }
    }
}

// JSON has no NaN, and infinity only as a number too large to hold.
static void print_json_number(double x, int digits) {
    char text[DECIMAL_BYTES];
    if (isfinite(x))
        fwrite(text, 1, write_decimal(text, x, digits) - text, stdout);
    else
        fputs(isnan(x) ? "null" : x > 0 ? "1e999" : "-1e999", stdout);
}

static void print_json_row(const array *a, int64_t member, int64_t i) {
    int digits = round_trip_digits(a->view.type);
    fputs(a->is_vector ? "" : "[", stdout);
    for (int64_t j = 0; j < a->view.columns; j++) {
        double complex value = get_entry(a->view, member, i, j);
        printf("%s%s", j > 0 ? ", " : "", is_complex_array(a->view) ? "[" : "");
        print_json_number(creal(value), digits);
        if (is_complex_array(a->view)) {
            fputs(", ", stdout);
            print_json_number(cimag(value), digits);
            putchar(']');
        }
    }
    fputs(a->is_vector ? "" : "]", stdout);
}

static void print_json_column(result_column column, int64_t rows) {
    bool is_batch = column.values->batch_dimensions > 0;
    printf(", \"%s\": %s", column.name, is_batch ? "[" : "");
    for (int64_t member = 0; member < column.values->view.batch; member++) {
        fputs(member > 0 ? ", [" : "[", stdout);
        for (int64_t i = 0; i < rows; i++) {
            fputs(i > 0 ? ", " : "", stdout);
            print_json_row(column.values, member, i);
        }
        putchar(']');
    }
    fputs(is_batch ? "]" : "", stdout);
}

static void print_json(const shell_run *run, const char *device, const result_column *columns, int column_count,
                       int64_t rows) {
    pumice_matrix a = run->a->view;
    printf("{\"command\": \"%s\", \"file\": \"", run->given->command->name);
    print_escaped(stdout, run->given->files[0], IN_JSON);
    printf("\", \"type\": \"%s\", \"rows\": %" PRId64 ", \"columns\": %" PRId64 ", \"batch\": %" PRId64
           ", \"device\": \"%s\", \"seconds\": %.6g",
           pumice_type_name(a.type), a.rows, a.columns, a.batch, device, run->seconds);
    for (int k = 0; k < run->figure_count; k++) {
        printf(", \"%s\": ", run->figures[k].name);
        if (run->figures[k].word)
            printf("\"%s\"", run->figures[k].word);
        else
            print_json_number(run->figures[k].value, round_trip_digits(PUMICE_FLOAT64));
    }
    fputs(", \"failures\": [", stdout);
    for (int64_t member = 0, printed = 0; member < a.batch; member++)
        if (run->statuses[member] != PUMICE_OK)
            printf("%s{\"index\": %" PRId64 ", \"cause\": \"%s\"}", printed++ ? ", " : "", member,
                   pumice_status_text((pumice_status)run->statuses[member]));
    putchar(']');
    for (int k = 0; k < column_count; k++)
        print_json_column(columns[k], rows);
    puts("}");
}

static void print_summary(const shell_run *run, const char *device) {
    pumice_matrix a = run->a->view;
    if (run->a->batch_dimensions > 0)
        fprintf(stderr, "%" PRId64 " matrices of ", a.batch);
    fprintf(stderr, "%" PRId64 " x %" PRId64 " %s on %s in %.3g s", a.rows, a.columns, pumice_type_name(a.type), device,
            run->seconds);
    for (int k = 0; k < run->figure_count; k++)
        if (run->figures[k].word)
            fprintf(stderr, ", %s %s", run->figures[k].name, run->figures[k].word);
        else
            fprintf(stderr, ", %s %.6g", run->figures[k].name, run->figures[k].value);
    fputc('\n', stderr);
}

int finish_run(shell_run *run, const result_column *columns, int column_count, int64_t rows) {
    device_name device = name_of_device(run->device);
    if (option_text(run->given, "json"))
        print_json(run, device.text, columns, column_count, rows);
    else
        print_table(columns, column_count, rows);
    fflush(stdout);
    print_summary(run, device.text);
    pumice_context_destroy(run->ctx);
    free(run->statuses);
    return run->failures > 0 ? EXIT_NUMERICAL_FAILURE : EXIT_SUCCESS;
}

int finish_with_array(shell_run *run, const char *name, const array *result, const char *path) {
    if (path)
        write_array(path, result);
    int status = finish_run(run, &(result_column){name, result}, path ? 0 : 1, result->view.rows);
    free(result->view.data);
    free(run->a->view.data);
    return status;
}
