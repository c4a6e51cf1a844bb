// The commands that factor, invert or convert one matrix.
#include <err.h>
#include <math.h>

#include "cli/operands.h"
#include "cli/run.h"
#include "cli/structure.h"
#include "core/compiler.h"
#include "core/lu_scaling.h"

typedef pumice_status unary_routine(const shell_run *run, pumice_matrix a, pumice_matrix result);

// The result is a matrix like `a`, or else one real number.
static int run_unary(const arguments *given, array a, const char *name, bool is_number, unary_routine *routine) {
    array result = is_number ? vectors_like(&a, pumice_real_type(a.view.type), 1)
                             : matrices_like(&a, a.view.type, a.view.rows, a.view.columns);
    result.is_vector |= a.is_vector;
    const char *path = output_path(given, "output", &result);
    shell_run run;
    begin_run(&run, given, &a, dense_product_seconds(a.view, a.view.columns / 2));
    end_call(&run, routine(&run, a.view, result.view));
    return finish_with_array(&run, name, &result, path);
}

// A single matrix that fails ends the program, so its minor is named here.
static pumice_status call_cholesky(const shell_run *run, pumice_matrix a, pumice_matrix factor) {
    int32_t minor = 0;
    pumice_cholesky_options options = {option_text(run->given, "upper") != NULL};
    if (a.batch == 1)
        options.minor = pumice_row_major(&minor, PUMICE_INT32, 1, 1, 1);
    pumice_status status = pumice_cholesky(run->ctx, a, factor, &options, run->statuses);
    if (minor > 0)
        errx(EXIT_NUMERICAL_FAILURE, "%s: %s: its leading minor of order %d is not", run->given->files[0],
             pumice_status_text(PUMICE_NOT_POSITIVE_DEFINITE), minor);
    return status;
}

static int run_cholesky(const arguments *given) {
    array a = read_square_input(given, 0);
    require_hermitian(given->files[0], a.view, "it has no Cholesky factor");
    return run_unary(given, a, "factor", false, call_cholesky);
}

static pumice_status call_tri_inv(const shell_run *run, pumice_matrix a, pumice_matrix inverse) {
    pumice_tri_inv_options options = {option_text(run->given, "upper") != NULL,
                                      option_text(run->given, "unit") != NULL};
    return pumice_tri_inv(run->ctx, a, inverse, &options, run->statuses);
}

static int run_tri_inv(const arguments *given) {
    array a = read_square_input(given, 0);
    bool is_upper = option_text(given, "upper");
    if (!is_triangular(a.view, is_upper))
        errx(EXIT_BAD_INPUT, "%s: the matrix is not %s triangular; see --upper, or pumice inv", given->files[0],
             is_upper ? "upper" : "lower");
    return run_unary(given, a, "inverse", false, call_tri_inv);
}

static pumice_status call_inv(const shell_run *run, pumice_matrix a, pumice_matrix inverse) {
    return pumice_inv(run->ctx, a, inverse, run->statuses);
}

static int run_inv(const arguments *given) {
    return run_unary(given, read_square_input(given, 0), "inverse", false, call_inv);
}

static pumice_status call_cond(const shell_run *run, pumice_matrix a, pumice_matrix estimate) {
    return pumice_cond_estimate(run->ctx, a, estimate, run->statuses);
}

static int run_cond(const arguments *given) {
    return run_unary(given, read_square_input(given, 0), "condition", true, call_cond);
}

// Files have no narrow types, so the rounded values return to the input's.
static pumice_status call_round(const shell_run *run, pumice_matrix a, pumice_matrix rounded) {
    static const pumice_type formats[] = {PUMICE_FLOAT16, PUMICE_BFLOAT16, PUMICE_FLOAT8_E4M3, PUMICE_FLOAT8_E5M2,
                                          PUMICE_FLOAT32};
    pumice_matrix narrow;
    pumice_status status =
        pumice_allocate(run->ctx, formats[option_choice(run->given, "to", 0)], a.rows, a.columns, a.batch, &narrow);
    if (status == PUMICE_OK)
        status = pumice_convert(run->ctx, a, narrow);
    if (status == PUMICE_OK)
        status = pumice_convert(run->ctx, narrow, rounded);
    pumice_free(narrow);
    return status;
}

static int run_convert(const arguments *given) {
    if (option_choice(given, "to", -1) < 0)
        errx(EXIT_BAD_INPUT, "convert needs --to; see pumice convert --help");
    return run_unary(given, read_array(given->files[0]), "values", false, call_round);
}

static int run_slogdet(const arguments *given) {
    array a = read_square_input(given, 0);
    array sign = vectors_like(&a, a.view.type, 1), logarithm = vectors_like(&a, pumice_real_type(a.view.type), 1);
    shell_run run;
    begin_run(&run, given, &a, dense_product_seconds(a.view, a.view.rows / 3));
    end_call(&run, pumice_slogdet(run.ctx, a.view, sign.view, logarithm.view, run.statuses));
    int status = finish_run(&run, (result_column[]){{"sign", &sign}, {"logabsdet", &logarithm}}, 2, 1);
    free(sign.view.data);
    free(logarithm.view.data);
    free(a.view.data);
    return status;
}

static int run_qr(const arguments *given) {
    array a = read_array(given->files[0]);
    int64_t m = a.view.rows, n = a.view.columns, rank = MIN(m, n);
    array q = matrices_like(&a, a.view.type, m, rank), r = matrices_like(&a, a.view.type, rank, n);
    const char *r_path = output_path(given, "output", &r), *q_path = output_path(given, "vectors", &q);
    shell_run run;
    begin_run(&run, given, &a, dense_product_seconds(a.view, 2 * rank));
    end_call(&run, pumice_qr(run.ctx, a.view, q.view, r.view, run.statuses));
    if (q_path)
        write_array(q_path, &q);
    free(q.view.data);
    return finish_with_array(&run, "r", &r, r_path);
}

// The factors of A itself, with the rows of L in A's order.
static void split_factors(const pumice_factors *f, int64_t member, pumice_matrix lower, pumice_matrix upper) {
    int64_t n = lower.rows;
    const int32_t(*pivots)[3] = (const int32_t(*)[3])f->pivots.data + member * n;
    for (int64_t i = 0; i < n; i++) {
        int row = pivots[i][0];
        for (int64_t j = 0; j < n; j++) {
            int64_t power = unscaling_exponent(j < i, pivots[row][1], pivots[pivots[j][0]][1], pivots[j][2]);
            double complex x = times_power_of_two(get_entry(f->triangles, member, i, j), (int)power);
            set_entry(lower, member, row, j, j < i ? x : j == i);
            set_entry(upper, member, i, j, j < i ? 0 : x);
            x = j < i ? get_entry(lower, member, row, j) : get_entry(upper, member, i, j);
            if (!is_finite_value(x))
                errx(EXIT_NUMERICAL_FAILURE, "the factors overflow unless the rows are scaled, as solve does it");
        }
    }
}

static int run_lu(const arguments *given) {
    array a = read_square_input(given, 0);
    int64_t n = a.view.rows;
    array lower = matrices_like(&a, a.view.type, n, n), upper = matrices_like(&a, a.view.type, n, n);
    const char *upper_path = output_path(given, "output", &upper), *lower_path = output_path(given, "left", &lower);
    pumice_factors f = {a.view, upper.view, matrices_like(&a, PUMICE_INT32, n, 3).view};
    shell_run run;
    begin_run(&run, given, &a, dense_product_seconds(a.view, n / 3));
    end_call(&run, pumice_lu_factor(run.ctx, &f, run.statuses));
    for (int64_t member = 0; member < a.view.batch; member++) {
        if (run.statuses[member] == PUMICE_OK)
            split_factors(&f, member, lower.view, upper.view);
        for (int64_t k = 0; run.statuses[member] != PUMICE_OK && k < n * n; k++)
            set_entry(lower.view, member, k / n, k % n, NAN);
    }
    if (lower_path)
        write_array(lower_path, &lower);
    free(lower.view.data);
    free(f.pivots.data);
    return finish_with_array(&run, "u", &upper, upper_path);
}

#define USUAL_OPTIONS OUTPUT_OPTION, DEVICE_OPTION, JSON_OPTION

// clang-format off
const command cholesky_command = {"cholesky", "A", "The factor L of a positive definite A = L L^H", 1, 1, run_cholesky,
                                  {{"upper", 0, NULL, "give U, with A = U^H U"}, USUAL_OPTIONS}};
const command tri_inv_command = {"tri_inv", "A", "The inverse of a lower triangular matrix", 1, 1, run_tri_inv,
                                 {{"upper", 0, NULL, "the matrix is upper triangular"},
                                  {"unit", 0, NULL, "take the diagonal to be 1"}, USUAL_OPTIONS}};
const command inv_command = {"inv", "A", "The inverse", 1, 1, run_inv, {USUAL_OPTIONS}};
const command cond_command = {"cond", "A", "An estimate of the condition number in the 1-norm", 1, 1, run_cond,
                              {USUAL_OPTIONS}};
const command slogdet_command = {"slogdet", "A", "The sign of the determinant, and the logarithm of its modulus", 1, 1,
                                 run_slogdet, {DEVICE_OPTION, JSON_OPTION}};
const command qr_command = {"qr", "A", "R of the thin factorisation A = Q R", 1, 1, run_qr,
                            {{"vectors", 0, "FILE", "write Q"}, USUAL_OPTIONS}};
const command lu_command = {"lu", "A", "U of the factorisation A = (P L) U, with partial pivoting", 1, 1, run_lu,
                            {{"left", 0, "FILE", "write P L"}, USUAL_OPTIONS}};
const command convert_command = {"convert", "A", "A real matrix's entries, rounded to a narrower format", 1, 1,
                                 run_convert,
                                 {{"to", 0, "fp16|bf16|fp8_e4m3|fp8_e5m2|fp32", "the format"}, USUAL_OPTIONS}};
