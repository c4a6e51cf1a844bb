// pumice eig and pumice schur.
#include <math.h>

#include "cli/operands.h"
#include "cli/plot.h"
#include "cli/residual.h"
#include "core/compiler.h"

static double core_seconds(pumice_matrix a) {
    double n = (double)a.rows;
    return (double)a.batch * (is_complex_array(a) ? 3 : 1) * (1e-9 * n * n * n + 3e-8 * n * n);
}

static double complex eigenvalue(const void *source, int64_t k) {
    const pumice_matrix *w = source;
    return get_entry(*w, k / w->rows, k % w->rows, 0);
}

static void describe_spectrum(shell_run *run, pumice_matrix w, const char *plot) {
    double abscissa = -INFINITY, radius = 0;
    for (int64_t k = 0; k < w.batch * w.rows; k++) {
        abscissa = fmax(abscissa, creal(eigenvalue(&w, k)));
        radius = fmax(radius, cabs(eigenvalue(&w, k)));
    }
    add_figure(run, "abscissa", abscissa);
    add_figure(run, "radius", radius);
    if (plot)
        write_plot(plot,
                   &(scatter){run->given->files[0], "real part", "imaginary part", w.batch * w.rows, eigenvalue, &w});
}

static array square_like(const array *a, pumice_type type, bool is_wanted) {
    return is_wanted ? matrices_like(a, type, a->view.rows, a->view.rows) : (array){0};
}

static void save_and_free(const char *path, array *a) {
    if (path)
        write_array(path, a);
    free(a->view.data);
}

// A v = B v w in the form A v beta = B v alpha, which an infinite eigenvalue satisfies too.
static void add_pencil_residual(shell_run *run, const array *a, pumice_matrix b, pumice_matrix w, pumice_matrix v) {
    array x = matrices_like(a, v.type, v.rows, v.rows), alpha = vectors_like(a, w.type, w.rows);
    for (int64_t member = 0; member < w.batch; member++) {
        for (int64_t j = 0; j < w.rows; j++) {
            double complex value = get_entry(w, member, j, 0);
            double modulus = cabs(value), beta = isfinite(modulus) ? 1 / fmax(modulus, 1) : 0;
            set_entry(alpha.view, member, j, 0, isfinite(modulus) ? value * beta : isinf(modulus) != 0);
            for (int64_t i = 0; i < w.rows; i++)
                set_entry(x.view, member, i, j, get_entry(v, member, i, j) * beta);
        }
    }
    add_residual(run, (equation){a->view, x.view, b, v, alpha.view});
    free(x.view.data);
    free(alpha.view.data);
}

static int run_eig(const arguments *given) {
    int64_t leading = option_count(given, "leading", INT64_MAX);
    pumice_eig_options options = {
        (pumice_balance)option_choice(given, "balance", PUMICE_BALANCE_AUTO),
        (pumice_sort)option_choice(given, "sort", leading < INT64_MAX ? PUMICE_SORT_MODULUS : PUMICE_SORT_NONE)};
    array a = read_square_input(given, 0), b = given->file_count > 1 ? read_square_input(given, 1) : (array){0};
    if (b.view.data)
        match_operands(given, &a, &b, a.view.rows);
    const char *values_path = output_path(given, "output", &a), *right_path = output_path(given, "vectors", &a);
    const char *left_path = output_path(given, "left", &a), *plot = plot_path(given);
    bool checks = !option_text(given, "no-check"), has_condition = option_text(given, "condition");
    pumice_type type = pumice_complex_type(a.view.type), real_type = pumice_real_type(type);
    array w = vectors_like(&a, type, a.view.rows),
          condition = has_condition ? vectors_like(&a, real_type, a.view.rows) : (array){0};
    array right = square_like(&a, type, checks || right_path), left = square_like(&a, type, left_path);
    options.left = left.view, options.condition = condition.view, options.b = b.view;

    shell_run run;
    begin_run(&run, given, &a, b.view.data ? 0 : core_seconds(a.view)); // a pencil runs on the host anyway
    end_call(&run, pumice_eig(run.ctx, a.view, w.view, right.view, &options, run.statuses));
    if (checks && b.view.data)
        add_pencil_residual(&run, &a, b.view, w.view, right.view);
    else if (checks)
        add_residual(&run, (equation){.a = a.view, .x = right.view, .y = right.view, .z = w.view});
    describe_spectrum(&run, w.view, plot);
    if (leading < a.view.rows) {
        keep_leading(&w.view, leading, 1);
        keep_leading(&right.view, a.view.rows, leading);
        keep_leading(&left.view, a.view.rows, leading);
    }
    save_and_free(right_path, &right);
    save_and_free(left_path, &left);
    if (values_path)
        write_array(values_path, &w);
    result_column columns[] = {{"eigenvalues", &w}, {"condition", &condition}};
    int status = finish_run(&run, columns + (values_path != NULL), !values_path + has_condition, w.view.rows);
    free(w.view.data), free(condition.view.data), free(a.view.data), free(b.view.data);
    return status;
}

static int run_schur(const arguments *given) {
    pumice_schur_options options = {.select = (pumice_selection)option_choice(given, "sort", PUMICE_SELECT_NONE)};
    array a = read_square_input(given, 0);
    const char *form_path = output_path(given, "output", &a), *vectors_path = output_path(given, "vectors", &a);
    const char *plot = plot_path(given);
    bool checks = !option_text(given, "no-check");
    array w = vectors_like(&a, pumice_complex_type(a.view.type), a.view.rows);
    array t = square_like(&a, a.view.type, true), z = square_like(&a, a.view.type, checks || vectors_path);

    int32_t *counts = allocate_zeros(a.view.batch, sizeof *counts);
    options.w = w.view;
    options.count = options.select ? pumice_row_major(counts, PUMICE_INT32, 1, 1, a.view.batch) : pumice_none();

    shell_run run;
    begin_run(&run, given, &a, core_seconds(a.view));
    end_call(&run, pumice_schur(run.ctx, a.view, t.view, z.view, &options, run.statuses));
    double selected = 0;
    for (int64_t member = 0; member < a.view.batch; member++)
        selected += counts[member];
    free(counts);
    if (options.select)
        add_figure(&run, "selected", selected);
    if (checks)
        add_residual(&run, (equation){.a = a.view, .x = z.view, .y = z.view, .z = t.view});
    describe_spectrum(&run, w.view, plot);
    save_and_free(form_path, &t);
    save_and_free(vectors_path, &z);
    int status = finish_run(&run, &(result_column){"eigenvalues", &w}, 1, w.view.rows);
    free(w.view.data);
    free(a.view.data);
    return status;
}

const command eig_command = {
    "eig",
    "A [B]",
    "Eigenvalues and eigenvectors of general matrices, or of the pencil A v = w B v",
    1,
    2,
    run_eig,
    {
        {"output", 'o', "FILE", "write the eigenvalues to .npy or .mtx instead of printing them"},
        {"vectors", 0, "FILE", "write the right eigenvectors"},
        {"left", 0, "FILE", "write the left eigenvectors"},
        {"sort", 0, "none|real|modulus", "a descending order"},
        {"leading", 'k', "K", "keep the first K, by default those of largest modulus"},
        {"condition", 0, NULL, "print each eigenvalue's condition number after it"},
        {"balance", 0, "auto|permute|none", "how to balance; auto permutes, scales and checks"},
        PLOT_OPTION,
        NO_CHECK_OPTION,
        DEVICE_OPTION,
        JSON_OPTION,
    }};

const command schur_command = {
    "schur",
    "A",
    "The Schur decomposition A = Z T Z^H; prints the eigenvalues",
    1,
    1,
    run_schur,
    {
        {"output", 'o', "FILE", "write T to .npy or .mtx"},
        {"vectors", 0, "FILE", "write Z"},
        {"sort", 0, "none|lhp|rhp|iuc|ouc", "move a half plane, or the unit circle's inside or outside, to the top"},
        PLOT_OPTION,
        NO_CHECK_OPTION,
        DEVICE_OPTION,
        JSON_OPTION,
    }};
