#include "cli/operator.h"

#include <math.h>

#include "cli/operands.h"

void unify_types(operator_files *files) {
    pumice_type type = PUMICE_FLOAT32;
    for (int k = 0; k < MAX_TERMS; k++)
        type = common_type(type, files->terms[k].values.type);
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
