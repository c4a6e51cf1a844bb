// The commands with two operands: pumice solve and pumice matmul.
#include <math.h>

#include "cli/operands.h"
#include "cli/run.h"
#include "cli/structure.h"
#include "core/compiler.h"

// In the order of pumice_precision.
static const char *const precision_names[] = {"auto", "full", "fp32", "tf32", "bf16", "fp16"};

static array result_like(const array *b, int64_t rows) {
    array x = matrices_like(b, b->view.type, rows, b->view.columns);
    x.is_vector = b->is_vector;
    return x;
}

// Of a batch, the worst.
static void summarise(shell_run *run, pumice_matrix report) {
    double worst[PUMICE_REPORT_ROWS] = {[PUMICE_REPORT_PRECISION] = PUMICE_PRECISION_FP16};
    for (int64_t member = 0; member < report.batch; member++)
        for (int row = 0; row < PUMICE_REPORT_ROWS && run->statuses[member] == PUMICE_OK; row++)
            worst[row] =
                (row == PUMICE_REPORT_PRECISION ? fmin : fmax)(worst[row], creal(get_entry(report, member, row, 0)));
    add_figure(run, "residual", worst[PUMICE_REPORT_BACKWARD_ERROR]);
    add_figure(run, "iterations", worst[PUMICE_REPORT_ITERATIONS]);
    add_figure(run, "fell_back", worst[PUMICE_REPORT_FELL_BACK]);
    add_word(run, "precision",
             precision_names[report.batch ? (int)worst[PUMICE_REPORT_PRECISION] : PUMICE_PRECISION_FULL]);
}

static int run_solve(const arguments *given) {
    pumice_solve_options options = {(pumice_precision)option_choice(given, "precision", PUMICE_PRECISION_AUTO),
                                    option_choice(given, "assume", 0),
                                    .form = (pumice_form)option_choice(given, "trans", PUMICE_PLAIN)};
    array a = read_square_input(given, 0);
    if (options.positive_definite)
        require_hermitian(given->files[0], a.view, "without --assume pos any matrix will do");
    array b = read_array(given->files[1]);
    match_operands(given, &a, &b, a.view.rows);
    array x = result_like(&b, a.view.rows);
    const char *path = output_path(given, "output", &x);
    if (!option_text(given, "no-check"))
        options.report = vectors_like(&a, PUMICE_FLOAT64, PUMICE_REPORT_ROWS).view;

    shell_run run;
    begin_run(&run, given, &a, dense_product_seconds(a.view, a.view.rows / 3 + b.view.columns));
    end_call(&run, pumice_solve(run.ctx, a.view, b.view, x.view, &options, run.statuses));
    if (options.report.data)
        summarise(&run, options.report);
    free(options.report.data);
    free(b.view.data);
    return finish_with_array(&run, "x", &x, path);
}

static int run_matmul(const arguments *given) {
    array a = read_array(given->files[0]), b = read_array(given->files[1]);
    match_operands(given, &a, &b, a.view.columns);
    array c = result_like(&b, a.view.rows);
    const char *path = output_path(given, "output", &c);
    shell_run run;
    begin_run(&run, given, &a, dense_product_seconds(a.view, b.view.columns));
    end_call(&run, pumice_matmul(run.ctx, a.view, b.view, c.view, NULL));
    free(b.view.data);
    return finish_with_array(&run, "product", &c, path);
}

const command solve_command = {
    "solve",
    "A B",
    "The solution of A X = B",
    2,
    2,
    run_solve,
    {
        OUTPUT_OPTION,
        {"precision", 0, "auto|full|fp32|tf32|bf16|fp16", "of the factors; the answer has the input's accuracy"},
        {"assume", 0, "gen|pos", "pos, for a positive definite A, takes half the work"},
        {"trans", 0, "N|T|C", "solve with A, its transpose or its conjugate transpose"},
        NO_CHECK_OPTION,
        DEVICE_OPTION,
        JSON_OPTION,
    }};

const command matmul_command = {
    "matmul", "A B", "The product A B", 2, 2, run_matmul, {OUTPUT_OPTION, DEVICE_OPTION, JSON_OPTION}};
