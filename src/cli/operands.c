#include "cli/operands.h"

#include <err.h>
#include <inttypes.h>

#include "core/compiler.h"

array read_matrices(const arguments *given, int which) {
    array a = read_array(given->files[which]);
    if (a.is_vector)
        errx(EXIT_BAD_INPUT, "%s: the array has one dimension, but a matrix needs two", given->files[which]);
    return a;
}

array read_square_input(const arguments *given, int which) {
    array a = read_matrices(given, which);
    if (a.view.rows != a.view.columns)
        errx(EXIT_BAD_INPUT, "%s: the matrix must be square, but is %" PRId64 " x %" PRId64, given->files[which],
             a.view.rows, a.view.columns);
    return a;
}

void keep_leading(pumice_matrix *a, int64_t rows, int64_t columns) {
    pumice_matrix whole = *a;
    *a = pumice_row_major(whole.data, whole.type, MIN(rows, whole.rows), MIN(columns, whole.columns), whole.batch);
    copy_entries(whole, *a);
}

array adjoint_of(const array *like, pumice_matrix a) {
    array adjoint = matrices_like(like, a.type, a.columns, a.rows);
    for (int64_t member = 0; member < a.batch; member++)
        for (int64_t i = 0; i < a.rows; i++)
            for (int64_t j = 0; j < a.columns; j++)
                set_entry(adjoint.view, member, j, i, conj(get_entry(a, member, i, j)));
    return adjoint;
}

pumice_type common_type(pumice_type x, pumice_type y) {
    pumice_type real = MAX(pumice_real_type(x), pumice_real_type(y));
    return x == pumice_real_type(x) && y == pumice_real_type(y) ? real : pumice_complex_type(real);
}

static void match_types(array *a, array *b) {
    pumice_type type = common_type(a->view.type, b->view.type);
    convert_entries(&a->view, type);
    convert_entries(&b->view, type);
}

// The one matrix of `single` stands for every member of a batch like `other`.
static void broadcast(array *single, const array *other) {
    array spread = *other;
    spread.is_vector = single->is_vector;
    spread.view = single->view;
    spread.view.batch = other->view.batch;
    spread.view.batch_stride = 0;
    *single = spread;
}

void match_operands(const arguments *given, array *a, array *b, int64_t rows) {
    if (b->view.rows != rows)
        errx(EXIT_BAD_INPUT, "%s: it must have %" PRId64 " rows to go with %s, not %" PRId64, given->files[1], rows,
             given->files[0], b->view.rows);
    match_types(a, b);
    if (b->view.batch == 1 && (a->view.batch != 1 || a->batch_dimensions >= b->batch_dimensions))
        broadcast(b, a);
    else if (a->view.batch == 1)
        broadcast(a, b);
    else if (a->view.batch != b->view.batch)
        errx(EXIT_BAD_INPUT, "%s: it must hold one matrix or as many as %s, %" PRId64 ", not %" PRId64, given->files[1],
             given->files[0], a->view.batch, b->view.batch);
}

double complex numbered_value(const void *source, int64_t k) {
    const pumice_matrix *w = source;
    return (double)(k % w->rows) + I * creal(get_entry(*w, k / w->rows, k % w->rows, 0));
}
