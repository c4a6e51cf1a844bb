// pumice eig and pumice schur.
#include <math.h>

#include "cli/plot.h"
#include "cli/residual.h"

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

static int run_eig(const arguments *given) {
    pumice_eig_options options = {.balance = (pumice_balance)option_choice(given, "balance", PUMICE_BALANCE_AUTO)};
    array a = read_square_input(given, 0);
    const char *values_path = output_path(given, "output", &a), *right_path = output_path(given, "vectors", &a);
    const char *left_path = output_path(given, "left", &a), *plot = plot_path(given);
    bool checks = !option_text(given, "no-check");
    pumice_type type = pumice_complex_type(a.view.type);
    array w = vectors_like(&a, type, a.view.rows), right = square_like(&a, type, checks || right_path);
    array left = square_like(&a, type, left_path);
    options.left = left.view;

    shell_run run;
    begin_run(&run, given, &a, core_seconds(a.view));
    end_call(&run, pumice_eig(run.ctx, a.view, w.view, right.view, &options, run.statuses));
    if (checks)
        add_residual(&run, (equation){.a = a.view, .x = right.view, .y = right.view, .z = w.view});
    describe_spectrum(&run, w.view, plot);
    save_and_free(right_path, &right);
    save_and_free(left_path, &left);
    if (values_path)
        write_array(values_path, &w);
    int status = finish_run(&run, &(result_column){"eigenvalues", &w}, values_path ? 0 : 1, w.view.rows);
    free(w.view.data);
    free(a.view.data);
    return status;
}

static int run_schur(const arguments *given) {
    array a = read_square_input(given, 0);
    const char *form_path = output_path(given, "output", &a), *vectors_path = output_path(given, "vectors", &a);
    const char *plot = plot_path(given);
    bool checks = !option_text(given, "no-check");
    array w = vectors_like(&a, pumice_complex_type(a.view.type), a.view.rows);
    array t = square_like(&a, a.view.type, true), z = square_like(&a, a.view.type, checks || vectors_path);

    shell_run run;
    begin_run(&run, given, &a, core_seconds(a.view));
    end_call(&run, pumice_schur(run.ctx, a.view, t.view, z.view, &(pumice_schur_options){.w = w.view}, run.statuses));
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
    "A",
    "Eigenvalues and eigenvectors of general matrices",
    1,
    1,
    run_eig,
    {
        {"output", 'o', "FILE", "write the eigenvalues to .npy or .mtx instead of printing them"},
        {"vectors", 0, "FILE", "write the right eigenvectors"},
        {"left", 0, "FILE", "write the left eigenvectors"},
        {"balance", 0, "auto|permute|none", "how to balance; auto permutes, scales and checks"},
        PLOT_OPTION,
        NO_CHECK_OPTION,
        DEVICE_OPTION,
        JSON_OPTION,
    }};

const command schur_command = {"schur",
                               "A",
                               "The Schur decomposition A = Z T Z^H; prints the eigenvalues",
                               1,
                               1,
                               run_schur,
                               {
                                   {"output", 'o', "FILE", "write T to .npy or .mtx"},
                                   {"vectors", 0, "FILE", "write Z"},
                                   PLOT_OPTION,
                                   NO_CHECK_OPTION,
                                   DEVICE_OPTION,
                                   JSON_OPTION,
                               }};
