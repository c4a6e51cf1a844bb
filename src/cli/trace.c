// pumice logdet, and the other spectral sums.
#include <err.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cli/operator.h"
#include "cli/plot.h"
#include "core/compiler.h"

#define TYPICAL_PRODUCTS 3000
#define MAX_REPLICAS 64

// In the order of pumice_sum_kind: the option that gives the coefficients, their number and their default.
static const struct {
    const char *command, *option;
    int count;
    const char *otherwise;
} sums[] = {{"logdet"},
            {"trace"},
            {"traceinv"},
            {"schatten"},
            {"trexp", "coeff", 1, "1"},
            {"trlinfrac", "coeff", 4, "1,0,1,1"},
            {"eigencount", "interval", 2, "0,1"},
            {"density", "sigma", 1, "1"}};

static pumice_sum read_sum(const arguments *given) {
    pumice_sum sum = {.gram = option_text(given, "gram") != NULL};
    while (strcmp(sums[sum.kind].command, given->command->name) != 0)
        sum.kind++;
    sum.p = option_number(given, "power", sum.kind == PUMICE_SCHATTEN ? 2 : 1);
    if (sum.kind == PUMICE_EIGENCOUNT && option_pair(given, "interval", &sum.c[0], &sum.c[1]))
        return sum;
    if (sums[sum.kind].option) {
        array c = option_numbers(given, sums[sum.kind].option, sums[sum.kind].otherwise);
        if (c.view.rows != sums[sum.kind].count)
            errx(EXIT_BAD_INPUT, "--%s takes numbers like %s", sums[sum.kind].option, sums[sum.kind].otherwise);
        memcpy(sum.c, c.view.data, c.view.rows * sizeof *sum.c);
        free(c.view.data);
    }
    return sum;
}

static pumice_sum_options read_options(const arguments *given) {
    return (pumice_sum_options){(pumice_sum_method)option_choice(given, "method", PUMICE_METHOD_AUTO),
                                option_number(given, "rtol", 0),
                                option_atol(given),
                                option_positive(given, "confidence"),
                                option_count(given, "seed", 0),
                                option_positive_count(given, "samples"),
                                option_positive_count(given, "depth"),
                                option_positive_count(given, "max-samples"),
                                option_positive_count(given, "max-depth"),
                                option_text(given, "no-deflation") != NULL,
                                option_text(given, "reorthogonalize") != NULL};
}

// One on each of the other GPUs.
static int open_replicas(shell_run *run, const pumice_term *terms, pumice_replica *replicas) {
    int count = 0;
    for (int gpu = 0; run->device != PUMICE_CPU && gpu < MIN(pumice_gpu_count(), MAX_REPLICAS); gpu++) {
        if (PUMICE_CUDA(gpu) == run->device)
            continue;
        pumice_replica *r = &replicas[count++];
        pumice_status status = pumice_context_create(&r->ctx, PUMICE_CUDA(gpu));
        require_success(r->ctx, status);
        r->op = open_operator(run, r->ctx, &terms[0], &terms[1]);
    }
    return count;
}

// Both return whether every estimate converged.
static bool estimate(shell_run *run, pumice_operator *op, const pumice_sum *sum, const pumice_sum_options *options,
                     const array *t, array *values, array *errors) {
    pumice_estimate *estimates = allocate_zeros(values->view.rows, sizeof *estimates), most = {.converged = true};
    end_call(run, pumice_spectral_sum(run->ctx, op, sum, t->view.data, t->view.rows, options, estimates));
    for (int64_t k = 0; k < values->view.rows; k++) {
        pumice_estimate e = estimates[k];
        set_entry(values->view, 0, k, 0, e.value);
        set_entry(errors->view, 0, k, 0, e.error);
        most = (pumice_estimate){0,        fmax(most.error, e.error),    most.converged && e.converged,
                                 e.method, MAX(most.samples, e.samples), MAX(most.depth, e.depth)};
    }
    add_figure(run, "error", most.error);
    add_figure(run, "samples", (double)most.samples);
    add_figure(run, "depth", (double)most.depth);
    free(estimates);
    return most.converged;
}

static bool interpolate(shell_run *run, pumice_operator *op, const pumice_sum *sum, const pumice_sum_options *options,
                        const array *t, array *values) {
    array anchors = option_numbers(run->given, "anchors", NULL);
    pumice_interpolation kind = (pumice_interpolation)option_choice(run->given, "kind", PUMICE_INTERPOLATE_AUTO);
    pumice_interpolant *g;
    int at_anchors, elsewhere = false;
    pumice_status status =
        pumice_interpolate(run->ctx, op, sum, anchors.view.data, anchors.view.rows, kind, options, &g, &at_anchors);
    if (status == PUMICE_OK)
        status = pumice_interpolant_at(run->ctx, g, t->view.data, t->view.rows, values->view.data, &elsewhere);
    end_call(run, status);
    pumice_interpolant_destroy(g);
    free(anchors.view.data);
    return at_anchors && elsewhere;
}

// The source is the abscissae, which repeat, and then the values.
static double complex plotted(const void *source, int64_t k) {
    const pumice_matrix *pair = source;
    return creal(get_entry(pair[0], 0, k % pair[0].rows, 0)) + I * creal(get_entry(pair[1], 0, k, 0));
}

static int run_sum(const arguments *given) {
    pumice_sum sum = read_sum(given);
    pumice_sum_options options = read_options(given);
    bool is_density = sum.kind == PUMICE_DENSITY, interpolates = option_text(given, "anchors");
    if (is_density && !option_text(given, "points"))
        errx(EXIT_BAD_INPUT, "a density needs --points");
    if (interpolates && option_text(given, "errors"))
        errx(EXIT_BAD_INPUT, "--errors cannot go with --anchors: a fit has no error bar");
    require_option(given, "kind", "anchors");
    require_option(given, "weight-d", "weight-c");
    array t = option_numbers(given, "t", "0"), points = option_numbers(given, "points", "0");
    array values = vectors_like(&t, PUMICE_FLOAT64, t.view.rows * points.view.rows);
    array errors = vectors_like(&t, PUMICE_FLOAT64, values.view.rows);
    const char *plot = plot_path(given), *path = output_path(given, "output", &values);
    const char *paths[] = {given->files[0], given->file_count > 1 ? given->files[1] : NULL,
                           option_text(given, "weight-c"), option_text(given, "weight-d")};
    operator_files files = read_operator_files(paths);

    shell_run run;
    begin_run(&run, given, &files.outline, product_seconds(&files, TYPICAL_PRODUCTS));
    pumice_operator *op = open_operator(&run, run.ctx, &files.terms[0], &files.terms[1]);
    sum.weight_c = open_operator(&run, run.ctx, &files.terms[2], NULL);
    sum.weight_d = open_operator(&run, run.ctx, &files.terms[3], NULL);
    sum.points = points.view.data, sum.point_count = points.view.rows;
    pumice_replica replicas[MAX_REPLICAS];
    options.replicas = replicas;
    options.replica_count = option_text(given, "all-gpus") ? open_replicas(&run, files.terms, replicas) : 0;
    bool converged = interpolates ? interpolate(&run, op, &sum, &options, &t, &values)
                                  : estimate(&run, op, &sum, &options, &t, &values, &errors);
    add_figure(&run, "converged", converged);
    for (int k = 0; k < options.replica_count; k++) {
        pumice_operator_destroy(replicas[k].op);
        pumice_context_destroy(replicas[k].ctx);
    }
    pumice_operator_destroy(sum.weight_d);
    pumice_operator_destroy(sum.weight_c);
    pumice_operator_destroy(op);

    if (plot)
        write_plot(plot,
                   &(scatter){given->files[0], is_density ? "eigenvalue" : "t", given->command->name, values.view.rows,
                              plotted, (pumice_matrix[]){is_density ? points.view : t.view, values.view}});
    if (path)
        write_array(path, &values);
    bool with_errors = !interpolates && (option_text(given, "errors") || option_text(given, "json"));
    result_column columns[] = {{"values", &values}, {"errors", &errors}};
    finish_run(&run, columns + (path != NULL), !path + with_errors, values.view.rows);
    if (!converged)
        warnx("%s: the tolerance was not reached", given->files[0]);
    free_operator_files(&files);
    free(t.view.data), free(points.view.data), free(values.view.data), free(errors.view.data);
    return converged ? EXIT_SUCCESS : EXIT_NUMERICAL_FAILURE;
}

// clang-format off
#define SUM_COMMAND(name, summary, ...)                                                                                \
    {name, "A [B]", summary, 1, 2, run_sum, {                                                                          \
        __VA_ARGS__,                                                                                                   \
        {"t", 't', "LIST", "values of t in M = A + t B, as 0.1,1,10 or FIRST:LAST:COUNT; without a file, B = I"},      \
        {"power", 'p', "P", "take M^P"},                                                                               \
        {"gram", 0, NULL, "take M^H M, for a matrix that is not symmetric or not square"},                             \
        {"rtol", 0, "X", "the relative error wanted; 0.01"},                                                           \
        {"atol", 0, "X", "an absolute error that is enough; alone, it replaces --rtol"},                               \
        {"confidence", 0, "X", "of the error; 0.95"},                                                                  \
        {"method", 0, "auto|slq|hutchinson|exact", "Lanczos quadrature, conjugate gradients, or all the eigenvalues"}, \
        {"seed", 0, "N", "of the probes"},                                                                             \
        {"samples", 0, "N", "fix the number of probes"},                                                               \
        {"depth", 0, "N", "fix the number of steps"},                                                                  \
        {"max-samples", 0, "N", "the most probes; 16384"},                                                             \
        {"max-depth", 0, "N", "the most steps; 4096"},                                                                 \
        {"no-deflation", 0, NULL, "never take eigenvectors out of the sampling"},                                      \
        {"reorthogonalize", 0, NULL, "keep the Lanczos vectors orthogonal, at the cost of storing them"},              \
        {"errors", 0, NULL, "print each value's error beside it"},                                                     \
        {"output", 'o', "FILE", "write the values to .npy or .mtx instead of printing them"},                          \
        {"all-gpus", 0, NULL, "on a GPU, share the probes with all the others"},                                       \
        STORAGE_OPTION, PLOT_OPTION, DEVICE_OPTION, JSON_OPTION}}
#define INTERPOLATION_OPTIONS                                                                                          \
    {"anchors", 0, "LIST", "estimate only at these t, and interpolate"},                                               \
    {"kind", 0, "auto|ext|eig|spl|mbf|imbf|rbf|crf|rpf", "of interpolation"}
// clang-format on

const command logdet_command = SUM_COMMAND("logdet", "log det M of a large matrix M = A + t B", INTERPOLATION_OPTIONS);
const command trace_command = SUM_COMMAND("trace", "tr M", INTERPOLATION_OPTIONS);
const command traceinv_command =
    SUM_COMMAND("traceinv", "tr M^-1", INTERPOLATION_OPTIONS, {"weight-c", 0, "FILE", "take tr(C M^-1)"},
                {"weight-d", 0, "FILE", "take tr(C M^-1 D M^-1)"});
const command schatten_command =
    SUM_COMMAND("schatten", "(tr M^P / n)^(1/P), by default for P = 2", INTERPOLATION_OPTIONS);
const command trexp_command = SUM_COMMAND("trexp", "tr exp(c M)", {"coeff", 0, "C", "the factor c; 1"});
const command trlinfrac_command =
    SUM_COMMAND("trlinfrac", "tr (a M + b) / (c M + d)", {"coeff", 0, "A,B,C,D", "the coefficients; 1,0,1,1"});
const command eigencount_command = SUM_COMMAND("eigencount", "The number of eigenvalues of M in an interval",
                                               {"interval", 0, "LOW:HIGH", "with both ends included; 0:1"});
const command density_command =
    SUM_COMMAND("density", "The spectrum of M, smoothed by a Gaussian", {"points", 0, "LIST", "where to evaluate it"},
                {"sigma", 0, "X", "the Gaussian's deviation; 1"});
