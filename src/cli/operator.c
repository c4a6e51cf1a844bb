#include "cli/operator.h"

#include <err.h>
#include <math.h>
#include <string.h>

#define MOST_NUMBERS 1e7

void unify_types(operator_files *files) {
    bool is_complex = false, is_double = false;
    for (const pumice_term *t = files->terms; t < files->terms + MAX_TERMS; t++)
        is_complex |= is_complex_array(t->values),
            is_double |= pumice_complex_type(t->values.type) == PUMICE_COMPLEX128;
    pumice_type type = is_double ? PUMICE_FLOAT64 : PUMICE_FLOAT32;
    type = is_complex ? pumice_complex_type(type) : type;
    for (int k = 0; k < MAX_TERMS; k++)
        if (files->terms[k].layout != PUMICE_ABSENT)
            convert_entries(&files->terms[k].values, type);
    files->outline.view = pumice_row_major(NULL, type, files->terms->rows, files->terms->columns, 1);
}

operator_files read_operator_files(const char *const paths[MAX_TERMS]) {
    operator_files files = {0};
    for (int k = 0; k < MAX_TERMS; k++)
        if (paths[k])
            files.terms[k] = read_term(paths[k]);
    unify_types(&files);
    return files;
}

void free_operator_files(operator_files *files) {
    for (int k = 0; k < MAX_TERMS; k++)
        free_term(&files->terms[k]);
}

void require_success(const pumice_context *ctx, pumice_status status) {
    if (status != PUMICE_OK)
        errx(status > 0 ? EXIT_NUMERICAL_FAILURE : EXIT_BAD_INPUT, "%s", pumice_context_error(ctx));
}

pumice_operator *open_operator(shell_run *run, pumice_context *ctx, const pumice_term *a, const pumice_term *b) {
    if (a->layout == PUMICE_ABSENT)
        return NULL;
    pumice_operator *op;
    pumice_operator_options options = {(pumice_storage)option_choice(run->given, "storage", PUMICE_STORE_FULL), true};
    require_success(ctx, pumice_operator_create(ctx, a, b, &options, &op));
    return op;
}

// begin_run counts on two cores for one matrix, but products use them all.
double product_seconds(const operator_files *files, double products) {
    pumice_matrix values = files->terms->values;
    double entries = (double)values.rows * (double)values.columns / (files->terms->layout == PUMICE_DENSE ? 8 : 1);
    return 5e-10 * products * (entries + 8 * (double)files->terms->rows) * fmin(1, 2.0 / pumice_get_threads());
}

// The number at *text, which moves past it and past a following `separator`.
static double take_number(const char *name, const char **text, char separator) {
    char *end;
    double value = strtod(*text, &end);
    if (end == *text || isnan(value) || (*end && (*end != separator || !end[1])))
        errx(EXIT_BAD_INPUT, "--%s needs a number at \"%s\"", name, *text);
    *text = end + (*end != '\0');
    return value;
}

double option_number(const arguments *given, const char *name, double otherwise) {
    const char *text = option_text(given, name);
    return text ? take_number(name, &text, '\0') : otherwise;
}

array option_numbers(const arguments *given, const char *name, const char *otherwise) {
    const char *text = option_text(given, name) ? option_text(given, name) : otherwise;
    bool is_range = strchr(text, ':');
    double first = is_range ? take_number(name, &text, ':') : 0, last = is_range ? take_number(name, &text, ':') : 0;
    double count = is_range ? take_number(name, &text, '\0') : 1;
    for (const char *c = text; *c; c++)
        count += *c == ',';
    if (count < 1 || count > MOST_NUMBERS || count != floor(count))
        errx(EXIT_BAD_INPUT, "--%s needs a whole count from 1 to %g", name, MOST_NUMBERS);
    array numbers = vectors_like(&(array){.view.batch = 1}, PUMICE_FLOAT64, (int64_t)count);
    for (int k = 0; k < count; k++)
        ((double *)numbers.view.data)[k] =
            is_range ? first + (last - first) * k / fmax(count - 1, 1) : take_number(name, &text, ',');
    return numbers;
}
