// pumice svd, pumice pinv and pumice lstsq.
#include <math.h>

#include "cli/operands.h"
#include "cli/plot.h"
#include "cli/residual.h"
#include "core/compiler.h"

#define CUTOFF_OPTION                                                                                                  \
    { "rcond", 0, "R", "singular values up to R times the largest count as zero; by default max(m, n) eps" }

static void begin_svd(shell_run *run, const arguments *given, const array *a) {
    double entries = (double)(a->view.batch * a->view.rows * a->view.columns),
           rank = (double)MIN(a->view.rows, a->view.columns);
    begin_run(run, given, a, (is_complex_array(a->view) ? 3 : 1) * entries * (5e-10 * rank + 2e-8));
}

// By the residual of A V = U S.
static void check_triplets(shell_run *run, pumice_matrix u, pumice_matrix s, pumice_matrix vh) {
    array v = adjoint_of(run->a, vh);
    u.columns = v.view.columns = s.rows;
    add_residual(run, (equation){.a = run->a->view, .x = v.view, .y = u, .z = s});
    free(v.view.data);
}

static int run_svd(const arguments *given) {
    array a = read_matrices(given, 0);
    const char *values_path = output_path(given, "output", &a), *plot = plot_path(given);
    const char *left_path = output_path(given, "left", &a), *right_path = output_path(given, "vectors", &a);
    bool checks = !option_text(given, "no-check"), is_full = option_text(given, "full");
    int64_t m = a.view.rows, n = a.view.columns, rank = MIN(m, n);
    array s = vectors_like(&a, pumice_real_type(a.view.type), rank);
    array u = checks || left_path ? matrices_like(&a, a.view.type, m, is_full && left_path ? m : rank) : (array){0};
    array vh = checks || right_path ? matrices_like(&a, a.view.type, is_full && right_path ? n : rank, n) : (array){0};

    shell_run run;
    begin_svd(&run, given, &a);
    end_call(&run, pumice_svd(run.ctx, a.view, u.view, s.view, vh.view, run.statuses));
    if (checks)
        check_triplets(&run, u.view, s.view, vh.view);
    if (plot)
        write_plot(
            plot, &(scatter){given->files[0], "index", "singular value", s.view.batch * rank, numbered_value, &s.view});
    const char *paths[] = {left_path, right_path, values_path};
    const array *results[] = {&u, &vh, &s};
    for (int k = 0; k < LENGTH(paths); k++)
        if (paths[k])
            write_array(paths[k], results[k]);
    int status = finish_run(&run, &(result_column){"singular_values", &s}, values_path ? 0 : 1, rank);
    for (int k = 0; k < LENGTH(results); k++)
        free(results[k]->view.data);
    free(a.view.data);
    return status;
}

// Without a second file, this is pinv.
static int run_lstsq(const arguments *given) {
    pumice_lstsq_options options = {option_text(given, "rcond") != NULL, option_number(given, "rcond", 0)};
    array a = read_matrices(given, 0), b = {0};
    if (given->file_count > 1) {
        b = read_array(given->files[1]);
        match_operands(given, &a, &b, a.view.rows);
    }
    const char *path = output_path(given, "output", &a);
    array x = matrices_like(&a, a.view.type, a.view.columns, b.view.data ? b.view.columns : a.view.rows);
    int32_t *ranks = allocate_zeros(a.view.batch, sizeof *ranks), least = (int32_t)MIN(a.view.rows, a.view.columns);
    x.is_vector = b.is_vector;
    options.rank = pumice_row_major(ranks, PUMICE_INT32, 1, 1, a.view.batch);

    shell_run run;
    begin_svd(&run, given, &a);
    end_call(&run, b.view.data ? pumice_lstsq(run.ctx, a.view, b.view, x.view, &options, run.statuses)
                               : pumice_pinv(run.ctx, a.view, x.view, &options, run.statuses));
    for (int64_t member = 0; member < a.view.batch; member++)
        least = run.statuses[member] == PUMICE_OK ? MIN(least, ranks[member]) : least;
    add_figure(&run, "rank", least);
    free(b.view.data);
    free(ranks);
    return finish_with_array(&run, "x", &x, path);
}

const command svd_command = {
    "svd",
    "A",
    "The singular value decomposition A = U S V^H; prints the singular values",
    1,
    1,
    run_svd,
    {
        {"output", 'o', "FILE", "write the singular values to .npy or .mtx instead of printing them"},
        {"left", 0, "FILE", "write U"},
        {"vectors", 0, "FILE", "write V^H"},
        {"full", 0, NULL, "make U and V^H square"},
        PLOT_OPTION,
        NO_CHECK_OPTION,
        DEVICE_OPTION,
        JSON_OPTION,
    }};

#define LSTSQ_OPTIONS OUTPUT_OPTION, CUTOFF_OPTION, DEVICE_OPTION, JSON_OPTION

const command pinv_command = {"pinv", "A", "The pseudo-inverse", 1, 1, run_lstsq, {LSTSQ_OPTIONS}};
const command lstsq_command = {"lstsq",   "A B",          "The shortest X that minimises ||A X - B||", 2, 2,
                               run_lstsq, {LSTSQ_OPTIONS}};
