#include "cli/operands.h"

#include <err.h>
#include <inttypes.h>

#include "core/compiler.h"

array adjoint_of(const array *like, pumice_matrix a) {
    array adjoint = matrices_like(like, a.type, a.columns, a.rows);
    for (int64_t member = 0; member < a.batch; member++)
        for (int64_t i = 0; i < a.rows; i++)
            for (int64_t j = 0; j < a.columns; j++)
                set_entry(adjoint.view, member, j, i, conj(get_entry(a, member, i, j)));
    return adjoint;
}

void match_types(array *a, array *b) {
    pumice_type type = MAX(pumice_real_type(a->view.type), pumice_real_type(b->view.type));
    type = is_complex_array(a->view) || is_complex_array(b->view) ? pumice_complex_type(type) : type;
    convert_entries(&a->view, type);
    convert_entries(&b->view, type);
}

void match_operands(array *a, array *b) {
    if (b->view.batch != 1 && b->view.batch != a->view.batch)
        errx(EXIT_BAD_INPUT, "the second file must hold one matrix or as many as the first, %" PRId64 ", not %" PRId64,
             a->view.batch, b->view.batch);
    match_types(a, b);
    b->view.batch_stride *= b->view.batch > 1;
    b->view.batch = a->view.batch;
}

double complex numbered_value(const void *source, int64_t k) {
    const pumice_matrix *w = source;
    return (double)(k % w->rows) + I * creal(get_entry(*w, k / w->rows, k % w->rows, 0));
}
