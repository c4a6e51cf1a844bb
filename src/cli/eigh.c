// pumice eigh.
#include <err.h>
#include <inttypes.h>
#include <math.h>

#include "cli/operands.h"
#include "cli/plot.h"
#include "cli/residual.h"
#include "cli/structure.h"
#include "core/compiler.h"

#define FOR_ANY_MATRIX "pumice eig takes any matrix"

static pumice_matrix read_b(const arguments *given, array *a) {
    array b = read_square_input(given, 1);
    if (!option_text(given, "cholesky"))
        require_hermitian(given->files[1], b.view, FOR_ANY_MATRIX);
    else if (!is_triangular(b.view, false))
        errx(EXIT_BAD_INPUT, "%s: with --cholesky the matrix must be lower triangular", given->files[1]);
    match_operands(given, a, &b, a->view.rows);
    return b.view;
}

static pumice_eigh_options read_options(const arguments *given, int64_t n) {
    pumice_eigh_options o = {.pencil = (pumice_pencil)option_choice(given, "type", PUMICE_AX_LAMBDA_BX),
                             .b_is_cholesky = option_text(given, "cholesky") != NULL};
    if (given->file_count < 2 && (o.b_is_cholesky || option_text(given, "type")))
        errx(EXIT_BAD_INPUT, "--type and --cholesky need a second file, B");
    double first, last;
    if (option_pair(given, "interval", &o.low, &o.high))
        o.range = PUMICE_VALUE_RANGE;
    if (!option_pair(given, "index", &first, &last))
        return o;
    if (o.range == PUMICE_VALUE_RANGE)
        errx(EXIT_BAD_INPUT, "give --index or --interval, not both");
    if (!(0 <= first && first <= last && last < (double)n) || first != floor(first) || last != floor(last))
        errx(EXIT_BAD_INPUT, "--index takes whole numbers with 0 <= LOW <= HIGH < %" PRId64, n);
    o.range = PUMICE_INDEX_RANGE;
    o.first = (int64_t)first;
    o.last = (int64_t)last;
    return o;
}

// end_call() would blame the first file.
static void report_minor(const shell_run *run, const int32_t *minors) {
    for (int64_t member = 0; member < run->a->view.batch; member++) {
        if (run->statuses[member] != PUMICE_NOT_POSITIVE_DEFINITE)
            continue;
        if (minors[member] > 0)
            warnx("%s: B is not positive definite: its leading minor of order %d is not", run->given->files[1],
                  minors[member]);
        else
            warnx("%s: B is not positive definite: its factor is singular", run->given->files[1]);
        if (run->a->view.batch == 1)
            exit(EXIT_NUMERICAL_FAILURE);
        return;
    }
}

static pumice_matrix product_of(const shell_run *run, pumice_matrix a, pumice_matrix b) {
    pumice_matrix product = matrices_like(run->a, a.type, a.rows, a.rows).view;
    require_success(run->ctx, pumice_matmul(run->ctx, a, b, product, NULL));
    return product;
}

static pumice_matrix times_own_adjoint(const shell_run *run, pumice_matrix l) {
    pumice_matrix adjoint = adjoint_of(run->a, l).view;
    pumice_matrix product = product_of(run, l, adjoint);
    free(adjoint.data);
    return product;
}

// Spoils v, whose padding becomes zero.
static void check_pairs(shell_run *run, const pumice_eigh_options *o, pumice_matrix w, pumice_matrix v) {
    pumice_matrix a = run->a->view, values = vectors_like(run->a, w.type, w.rows).view;
    for (int64_t member = 0; member < a.batch; member++) {
        for (int64_t j = 0; j < w.rows; j++) {
            bool is_padding = isnan(creal(get_entry(w, member, j, 0)));
            set_entry(values, member, j, 0, is_padding ? 0 : get_entry(w, member, j, 0));
            for (int64_t i = 0; is_padding && i < v.rows; i++)
                set_entry(v, member, i, j, 0);
        }
    }
    pumice_matrix b = o->b_is_cholesky ? times_own_adjoint(run, o->b) : o->b;
    if (o->pencil == PUMICE_AX_LAMBDA_BX) {
        add_residual(run, (equation){a, v, b, v, values});
    } else {
        pumice_matrix product = o->pencil == PUMICE_ABX_LAMBDA_X ? product_of(run, a, b) : product_of(run, b, a);
        add_residual(run, (equation){product, v, pumice_none(), v, values});
        free(product.data);
    }
    free(o->b_is_cholesky ? b.data : NULL);
    free(values.data);
}

static int run_eigh(const arguments *given) {
    array a = read_square_input(given, 0);
    int64_t n = a.view.rows;
    pumice_eigh_options o = read_options(given, n);
    require_hermitian(given->files[0], a.view, FOR_ANY_MATRIX);
    o.b = given->file_count > 1 ? read_b(given, &a) : pumice_none();
    int64_t batch = a.view.batch, found = 0;
    const char *values_path = output_path(given, "output", &a), *vectors_path = output_path(given, "vectors", &a);
    const char *plot = plot_path(given);
    bool checks = !option_text(given, "no-check");
    int64_t wanted = o.range == PUMICE_INDEX_RANGE ? o.last - o.first + 1 : n;
    array w = vectors_like(&a, pumice_real_type(a.view.type), wanted);
    array v = checks || vectors_path ? matrices_like(&a, a.view.type, n, wanted) : (array){0};
    int32_t *counts = allocate_zeros(2 * batch, sizeof *counts), *minors = counts + batch;
    o.counts = pumice_row_major(counts, PUMICE_INT32, 1, 1, batch);
    o.minor = pumice_row_major(minors, PUMICE_INT32, 1, 1, batch);

    shell_run run;
    double order = (double)n, seconds = (is_complex_array(a.view) ? 3 : 1) * (2e-10 * order + 1e-8) * order * order;
    begin_run(&run, given, &a, (double)batch * seconds);
    pumice_status status = pumice_eigh(run.ctx, a.view, w.view, v.view, &o, run.statuses);
    report_minor(&run, minors);
    end_call(&run, status);
    for (int64_t member = 0; member < batch; member++)
        found = MAX(found, counts[member]);
    if (o.range == PUMICE_VALUE_RANGE) {
        keep_leading(&w.view, found, 1);
        keep_leading(&v.view, n, found);
    }
    if (vectors_path)
        write_array(vectors_path, &v);
    if (values_path)
        write_array(values_path, &w);
    if (plot)
        write_plot(plot,
                   &(scatter){given->files[0], "index", "eigenvalue", batch * w.view.rows, numbered_value, &w.view});
    if (checks)
        check_pairs(&run, &o, w.view, v.view);
    int exit_status = finish_run(&run, &(result_column){"eigenvalues", &w}, values_path ? 0 : 1, w.view.rows);
    void *memory[] = {a.view.data, o.b.data, w.view.data, v.view.data, counts};
    for (int k = 0; k < LENGTH(memory); k++)
        free(memory[k]);
    return exit_status;
}

const command eigh_command = {
    "eigh",
    "A [B]",
    "Eigenvalues and eigenvectors of Hermitian matrices and definite pencils",
    1,
    2,
    run_eigh,
    {
        {"output", 'o', "FILE", "write the eigenvalues to .npy or .mtx instead of printing them"},
        {"vectors", 0, "FILE", "write the eigenvectors"},
        {"index", 0, "LOW:HIGH", "only these eigenvalues, counted from 0 with both ends included"},
        {"interval", 0, "LOW:HIGH", "only the eigenvalues in (LOW, HIGH]; either may be infinite"},
        {"type", 0, "1|2|3", "A x = w B x (the default), A B x = w x, or B A x = w x"},
        {"cholesky", 0, NULL, "the second file holds the lower triangular L of B = L L^H"},
        PLOT_OPTION,
        NO_CHECK_OPTION,
        DEVICE_OPTION,
        JSON_OPTION,
    }};
