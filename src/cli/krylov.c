// pumice ilu, gmres, cg and eigsh.
#include <err.h>
#include <math.h>
#include <string.h>

#include "cli/operands.h"
#include "cli/operator.h"
#include "cli/plot.h"
#include "core/compiler.h"
#include "io/output.h"

#define TYPICAL_PRODUCTS 500

static double make_factors(shell_run *run, pumice_operator *op, bool is_cholesky, pumice_factor factors[2]) {
    const arguments *given = run->given;
    pumice_ilu_options options = {option_positive(given, "fill"),
                                  (int)MIN(option_positive_count(given, "sweeps"), INT32_MAX),
                                  option_text(given, "no-shift") != NULL, option_text(given, "no-permute") != NULL};
    double shift;
    factors[1] = (pumice_factor){0};
    require_success(run->ctx, is_cholesky ? pumice_parict(run->ctx, op, &options, factors, &shift)
                                          : pumice_parilut(run->ctx, op, &options, factors, factors + 1, &shift));
    return shift;
}

static pumice_matrix on_host(shell_run *run, pumice_matrix a) {
    pumice_matrix copy = vectors_like(&(array){a}, a.type, a.rows).view;
    require_success(run->ctx, pumice_copy(run->ctx, a, copy));
    return copy;
}

static const char *factor_path(const arguments *given, const char *option) {
    const char *path = option_text(given, option);
    if (path && !has_extension(path, ".mtx"))
        errx(EXIT_BAD_INPUT, "%s: the name of a sparse output must end in .mtx", path);
    if (path)
        check_writable(path);
    return path;
}

static int run_ilu(const arguments *given) {
    bool is_cholesky = option_text(given, "cholesky");
    const char *paths[] = {factor_path(given, "lower"), factor_path(given, "upper")};
    if (is_cholesky && paths[1])
        errx(EXIT_BAD_INPUT, "--cholesky gives only the lower factor");
    operator_files files = read_operator_files((const char *[MAX_TERMS]){given->files[0]});
    shell_run run;
    begin_run(&run, given, &files.outline, product_seconds(&files, TYPICAL_PRODUCTS));
    pumice_operator *op = open_operator(&run, run.ctx, files.terms, NULL);
    pumice_factor factors[2];
    add_figure(&run, "shift", make_factors(&run, op, is_cholesky, factors));
    end_call(&run, PUMICE_OK);
    add_figure(&run, "entries", (double)(factors[0].values.rows + factors[1].values.rows));
    array diagonal = vectors_like(&files.outline, files.outline.view.type, files.terms->rows);
    for (int k = 0; k < 2 - is_cholesky; k++) {
        pumice_factor f = {on_host(&run, factors[k].starts), on_host(&run, factors[k].indices),
                           on_host(&run, factors[k].values)};
        for (int64_t i = 0; i < diagonal.view.rows; i++)
            set_entry(
                diagonal.view, 0, i, 0,
                get_entry(f.values, 0, k ? ((int32_t *)f.starts.data)[i] : ((int32_t *)f.starts.data)[i + 1] - 1, 0));
        if (paths[k])
            write_factor(paths[k], f);
        free(f.starts.data), free(f.indices.data), free(f.values.data);
        pumice_factor_free(&factors[k]);
    }
    pumice_operator_destroy(op);
    int status = finish_run(&run, &(result_column){"diagonal", &diagonal}, !paths[0] && !paths[1], diagonal.view.rows);
    free(diagonal.view.data);
    free_operator_files(&files);
    return status;
}

// Incomplete factors of A, if --fill asks for them.
static pumice_preconditioner open_preconditioner(shell_run *run, pumice_operator *op, bool is_cholesky) {
    pumice_operator *parts[2] = {NULL, NULL};
    pumice_factor factors[2];
    require_option(run->given, "sweeps", "fill");
    require_option(run->given, "no-shift", "fill");
    require_option(run->given, "no-permute", "fill");
    if (!option_text(run->given, "fill"))
        return (pumice_preconditioner){0};
    make_factors(run, op, is_cholesky, factors);
    for (int k = 0; k < 2 - is_cholesky; k++) {
        pumice_term term = pumice_factor_term(factors[k]);
        parts[k] = open_operator(run, run->ctx, &term, NULL);
        pumice_factor_free(&factors[k]);
    }
    return (pumice_preconditioner){parts[0], parts[1]};
}

static void close_operators(pumice_operator *op, pumice_preconditioner p) {
    pumice_operator_destroy(p.lower);
    pumice_operator_destroy(p.upper);
    pumice_operator_destroy(op);
}

// Reports the result, and frees it and the files.
static int finish(shell_run *run, operator_files *files, pumice_krylov_info info, const char *name, array *result,
                  const char *path) {
    add_figure(run, "iterations", (double)info.iterations);
    add_figure(run, "residual", info.residual);
    add_figure(run, "converged", info.converged);
    if (path)
        write_array(path, result);
    finish_run(run, &(result_column){name, result}, !path, result->view.rows);
    if (!info.converged)
        warnx("%s: the tolerance was not reached", run->given->files[0]);
    free(result->view.data);
    free_operator_files(files);
    return info.converged ? EXIT_SUCCESS : EXIT_NUMERICAL_FAILURE;
}

static int run_solver(const arguments *given) {
    bool by_cg = strcmp(given->command->name, "cg") == 0;
    pumice_krylov_options options = {option_number(given, "t", 0), option_number(given, "rtol", 0), option_atol(given),
                                     option_positive_count(given, "max-iterations"),
                                     (int)MIN(option_positive_count(given, "restart"), INT32_MAX)};
    operator_files files = read_operator_files((const char *[MAX_TERMS]){given->files[0]});
    array b = read_array(given->files[1]);
    files.terms[1] = pumice_dense_term(b.view);
    if (b.view.batch != 1)
        errx(EXIT_BAD_INPUT, "%s: the right-hand sides must be a vector or one matrix", given->files[1]);
    unify_types(&files);
    pumice_matrix sides = files.terms[1].values;
    array x = matrices_like(&b, sides.type, sides.rows, sides.columns);
    x.is_vector = b.is_vector;
    const char *path = output_path(given, "output", &x);
    pumice_krylov_info *info = allocate_zeros(sides.columns, sizeof *info), worst = {.converged = true};
    shell_run run;
    begin_run(&run, given, &files.outline, product_seconds(&files, TYPICAL_PRODUCTS * (double)sides.columns));
    pumice_operator *op = open_operator(&run, run.ctx, files.terms, NULL);
    options.preconditioner = open_preconditioner(&run, op, by_cg);
    end_call(&run, (by_cg ? pumice_cg : pumice_gmres)(run.ctx, op, sides, x.view, &options, info));
    close_operators(op, options.preconditioner);
    for (const pumice_krylov_info *i = info; i < info + sides.columns; i++)
        worst = (pumice_krylov_info){MAX(worst.iterations, i->iterations), fmax(worst.residual, i->residual),
                                     worst.converged && i->converged};
    free(info);
    return finish(&run, &files, worst, "solution", &x, path);
}

static int run_eigsh(const arguments *given) {
    pumice_eigsh_options options = {.largest = option_choice(given, "which", 0),
                                    .tolerance = option_positive(given, "tol"),
                                    .max_iterations = option_positive_count(given, "max-iterations"),
                                    .seed = option_count(given, "seed", 0)};
    operator_files files = read_operator_files((const char *[MAX_TERMS]){
        given->files[0], given->file_count > 1 ? given->files[1] : NULL, option_text(given, "start")});
    pumice_matrix a = files.outline.view;
    int64_t k = option_count(given, "count", MIN(6, a.rows));
    if (k > a.rows || files.terms[2].layout == PUMICE_CSR)
        errx(EXIT_BAD_INPUT, k > a.rows ? "-k cannot exceed the order of the matrix" : "--start takes a dense matrix");
    array w = vectors_like(&files.outline, pumice_real_type(a.type), k);
    const char *path = output_path(given, "output", &w), *vectors_path = output_path(given, "vectors", &w),
               *plot = plot_path(given);
    array v = vectors_path ? matrices_like(&files.outline, a.type, a.rows, k) : (array){0};
    shell_run run;
    begin_run(&run, given, &files.outline, product_seconds(&files, TYPICAL_PRODUCTS * (double)k));
    pumice_operator *op = open_operator(&run, run.ctx, files.terms, NULL);
    options.b = open_operator(&run, run.ctx, files.terms + 1, NULL), options.start = files.terms[2].values;
    options.preconditioner = open_preconditioner(&run, op, true);
    pumice_krylov_info info = {0};
    end_call(&run, pumice_eigsh(run.ctx, op, w.view, v.view, &options, &info));
    close_operators(op, options.preconditioner);
    pumice_operator_destroy(options.b);
    if (plot)
        write_plot(plot, &(scatter){given->files[0], "index", "eigenvalue", k, numbered_value, &w.view});
    if (vectors_path)
        write_array(vectors_path, &v);
    free(v.view.data);
    return finish(&run, &files, info, "eigenvalues", &w, path);
}

// clang-format off
#define FACTOR_OPTIONS(about_fill)                                                                                     \
    {"fill", 0, "X", about_fill},                                                                                      \
    {"sweeps", 0, "N", "rounds of adding entries to the factors and removing others; 5"},                              \
    {"no-permute", 0, NULL, "keep the order of the rows after a breakdown of the factors"},                            \
    {"no-shift", 0, NULL, "report a breakdown of the factors rather than shift the diagonal"},                         \
    DEVICE_OPTION, JSON_OPTION
#define ITERATION_OPTIONS                                                                                              \
    {"max-iterations", 0, "N", "give up after these"},                                                                 \
    OUTPUT_OPTION,                                                                                                     \
    FACTOR_OPTIONS("precondition by incomplete factors with X times the entries of A")
#define SOLVER_OPTIONS                                                                                                 \
    {"t", 't', "T", "solve with A + T I"},                                                                             \
    {"rtol", 0, "X", "the relative residual wanted; 1e-8, or 1e-5 in single precision"},                               \
    {"atol", 0, "X", "an absolute residual that is enough; alone, it replaces --rtol"},                                \
    ITERATION_OPTIONS

const command ilu_command = {"ilu", "A", "Threshold incomplete factors A ~ L U; prints the pivots", 1, 1, run_ilu, {
    {"cholesky", 0, NULL, "A ~ L L^H; prints the diagonal of L"},
    {"lower", 'o', "FILE.mtx", "write L"},
    {"upper", 0, "FILE.mtx", "write U"},
    FACTOR_OPTIONS("the entries of the factors over those of A; 2")}};
const command gmres_command = {"gmres", "A B", "Solves A X = B iteratively", 2, 2, run_solver, {
    {"restart", 0, "N", "iterations in a cycle; 40"}, SOLVER_OPTIONS}};
const command cg_command = {"cg", "A B", "Solves A X = B iteratively, for positive definite A", 2, 2, run_solver, {
    SOLVER_OPTIONS}};
const command eigsh_command = {"eigsh", "A [B]", "A few eigenpairs of a large Hermitian matrix or pencil", 1, 2, run_eigsh, {
    {"count", 'k', "K", "how many; 6"},
    {"which", 0, "smallest|largest", "the end of the spectrum"},
    {"tol", 0, "X", "the residuals over the largest eigenvalue found; 1e-8, or 1e-5 in single precision"},
    {"start", 0, "FILE", "guesses at the vectors"},
    {"seed", 0, "N", "of the other starting vectors"},
    {"vectors", 0, "FILE", "write the eigenvectors"},
    PLOT_OPTION, ITERATION_OPTIONS}};
// clang-format on
