// pumice eigh.
#include <err.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "cli/plot.h"
#include "cli/residual.h"
#include "core/compiler.h"

// Mirrored entries may differ by this times n eps, relative to the largest entry, as those of a computed product do.
#define ASYMMETRY_ALLOWED 4

static bool is_finite_entry(double complex x) { return isfinite(creal(x)) && isfinite(cimag(x)); }

static void require_hermitian(const char *path, pumice_matrix a) {
    double epsilon = pumice_real_type(a.type) == PUMICE_FLOAT32 ? FLT_EPSILON : DBL_EPSILON;
    for (int64_t member = 0; member < a.batch; member++) {
        double largest = 0;
        for (int64_t k = 0; k < a.rows * a.rows; k++) {
            double complex x = get_entry(a, member, k / a.rows, k % a.rows);
            largest = is_finite_entry(x) ? fmax(largest, fmax(fabs(creal(x)), fabs(cimag(x)))) : largest;
        }
        for (int64_t i = 0; i < a.rows; i++) {
            for (int64_t j = 0; j <= i; j++) {
                double complex below = get_entry(a, member, i, j), above = conj(get_entry(a, member, j, i));
                if (is_finite_entry(below) &&
                    !(cabs(below - above) <= ASYMMETRY_ALLOWED * (double)a.rows * epsilon * largest))
                    errx(EXIT_BAD_INPUT,
                         "%s: matrix %" PRId64 " is not Hermitian in row %" PRId64 " and column %" PRId64
                         ", counted from 1; pumice eig takes any matrix",
                         path, member + 1, i + 1, j + 1);
            }
        }
    }
}

static void require_lower_triangle(const char *path, pumice_matrix l) {
    for (int64_t member = 0; member < l.batch; member++)
        for (int64_t i = 0; i < l.rows; i++)
            for (int64_t j = i + 1; j < l.rows; j++)
                if (get_entry(l, member, i, j) != 0)
                    errx(EXIT_BAD_INPUT, "%s: with --cholesky the matrix must be lower triangular", path);
}

static void copy_entries(pumice_matrix from, pumice_matrix to) {
    for (int64_t member = 0; member < to.batch; member++)
        for (int64_t i = 0; i < to.rows; i++)
            for (int64_t j = 0; j < to.columns; j++)
                set_entry(to, member, i, j, get_entry(from, member, i, j));
}

static void convert_to(array *a, pumice_type type) {
    if (a->view.type == type)
        return;
    array converted = matrices_like(a, type, a->view.rows, a->view.columns);
    copy_entries(a->view, converted.view);
    free(a->view.data);
    *a = converted;
}

// Brings both to one type. A single B serves the whole batch.
static pumice_matrix read_b(const arguments *given, array *a) {
    array b = read_square_input(given, 1);
    if (b.view.rows != a->view.rows || (b.view.batch != a->view.batch && b.view.batch != 1))
        errx(EXIT_BAD_INPUT, "%s: B must be of A's order, and one matrix or as many as A has", given->files[1]);
    (option_text(given, "cholesky") ? require_lower_triangle : require_hermitian)(given->files[1], b.view);
    pumice_type type = MAX(pumice_real_type(a->view.type), pumice_real_type(b.view.type));
    type = is_complex_array(a->view) || is_complex_array(b.view) ? pumice_complex_type(type) : type;
    convert_to(a, type);
    convert_to(&b, type);
    b.view.batch_stride *= b.view.batch > 1;
    b.view.batch = a->view.batch;
    return b.view;
}

static bool option_pair(const arguments *given, const char *name, double *low, double *high) {
    const char *text = option_text(given, name);
    char *colon, *end;
    if (!text)
        return false;
    *low = strtod(text, &colon);
    *high = strtod(colon + (*colon == ':'), &end);
    if (colon == text || *colon != ':' || end == colon + 1 || *end)
        errx(EXIT_BAD_INPUT, "--%s takes two numbers as LOW:HIGH, not \"%s\"", name, text);
    return true;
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
    if (pumice_matmul(run->ctx, a, b, product, NULL) != PUMICE_OK)
        errx(EXIT_BAD_INPUT, "%s", pumice_context_error(run->ctx));
    return product;
}

static pumice_matrix times_own_adjoint(const shell_run *run, pumice_matrix l) {
    pumice_matrix adjoint = matrices_like(run->a, l.type, l.rows, l.rows).view;
    for (int64_t k = 0, n = l.rows; k < l.batch * n * n; k++)
        set_entry(adjoint, k / (n * n), k / n % n, k % n, conj(get_entry(l, k / (n * n), k % n, k / n % n)));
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

// Keeps the leading entries of each member of a row-major array, and closes the gaps.
static void trim(pumice_matrix *a, int64_t rows, int64_t columns) {
    pumice_matrix kept = pumice_row_major(a->data, a->type, rows, columns, a->batch);
    copy_entries(*a, kept);
    *a = kept;
}

static double complex numbered_value(const void *source, int64_t k) {
    const pumice_matrix *w = source;
    return (double)(k % w->rows) + I * creal(get_entry(*w, k / w->rows, k % w->rows, 0));
}

static int run_eigh(const arguments *given) {
    array a = read_square_input(given, 0);
    int64_t n = a.view.rows, batch = a.view.batch, found = 0;
    pumice_eigh_options o = read_options(given, n);
    require_hermitian(given->files[0], a.view);
    o.b = given->file_count > 1 ? read_b(given, &a) : pumice_none();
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
        trim(&w.view, found, 1);
        trim(&v.view, n, found);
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
