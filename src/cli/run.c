#include "cli/run.h"

#include <err.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/compiler.h"

// Starting CUDA takes about this long, so shorter work stays on the CPU.
#define GPU_START_SECONDS 0.4
#define SECONDS_BEFORE_BAR 0.5
#define BAR_WIDTH 40

const char *output_path(const arguments *given, const char *option, const array *like) {
    const char *path = option_text(given, option);
    if (path)
        check_array_path(path, like);
    return path;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int draw_bar(void *user, double fraction_done) {
    shell_run *run = user;
    if (now() - run->started < SECONDS_BEFORE_BAR)
        return 0;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)(fraction_done * BAR_WIDTH));
    fprintf(stderr, "\r[%-*s] %3.0f%%", BAR_WIDTH, bar, 100 * fraction_done);
    run->has_drawn_bar = true;
    return 0;
}

static pumice_device parse_device(const char *name) {
    if (strcasecmp(name, "cpu") == 0)
        return PUMICE_CPU;
    if (strcasecmp(name, "cuda") == 0)
        return PUMICE_CUDA(0);
    size_t digits = strncasecmp(name, "cuda:", 5) == 0 ? strspn(name + 5, "0123456789") : 0;
    if (digits == 0 || digits > 6 || name[5 + digits])
        errx(EXIT_BAD_INPUT, "--device takes auto, cpu, cuda or cuda:N, not \"%s\"", name);
    return PUMICE_CUDA((int)strtol(name + 5, NULL, 10));
}

device_name name_of_device(pumice_device device) {
    device_name name = {"cpu"};
    if (device != PUMICE_CPU)
        snprintf(name.text, sizeof name.text, "cuda:%d", device - PUMICE_CUDA(0));
    return name;
}

static bool open_device(shell_run *run, pumice_device device) {
    pumice_context_destroy(run->ctx);
    run->device = device;
    return pumice_context_create(&run->ctx, device) == PUMICE_OK;
}

void begin_run(shell_run *run, const arguments *given, const array *a, double core_seconds) {
    *run = (shell_run){.given = given, .a = a, .statuses = allocate_zeros(a->view.batch, sizeof(int32_t))};
    const char *name = option_text(given, "device");
    bool is_automatic = !name || strcasecmp(name, "auto") == 0;
    // One matrix keeps about two cores busy.
    double cpu_seconds = core_seconds / (double)MIN(pumice_get_threads(), MAX(a->view.batch, 2));
    bool is_open = is_automatic && cpu_seconds > GPU_START_SECONDS && open_device(run, PUMICE_CUDA(0));
    if (!is_open && !open_device(run, is_automatic ? PUMICE_CPU : parse_device(name)))
        errx(EXIT_BAD_INPUT, "%s", pumice_context_error(run->ctx));
    if (isatty(STDERR_FILENO))
        pumice_context_set_progress(run->ctx, draw_bar, run);
    run->started = now();
}

void require_success(const pumice_context *ctx, pumice_status status) {
    if (status != PUMICE_OK)
        errx(status > 0 ? EXIT_NUMERICAL_FAILURE : EXIT_BAD_INPUT, "%s", pumice_context_error(ctx));
}

void end_call(shell_run *run, pumice_status status) {
    if (status == PUMICE_OK)
        status = pumice_context_wait(run->ctx);
    run->seconds = now() - run->started;
    pumice_context_set_progress(run->ctx, NULL, NULL);
    if (run->has_drawn_bar)
        fputs("\r\033[K", stderr);
    require_success(run->ctx, status);
    int64_t batch = run->a->view.batch, first = 0;
    for (int64_t member = batch - 1; member >= 0; member--)
        if (run->statuses[member] != PUMICE_OK)
            run->failures++, first = member;
    if (run->failures == 0)
        return;
    const char *cause = pumice_status_text((pumice_status)run->statuses[first]);
    if (batch == 1)
        errx(EXIT_NUMERICAL_FAILURE, "%s: %s", run->given->files[0], cause);
    warnx("%s: %" PRId64 " of %" PRId64 " matrices failed; the first, at index %" PRId64 ": %s", run->given->files[0],
          run->failures, batch, first, cause);
    if (run->failures == batch)
        exit(EXIT_NUMERICAL_FAILURE);
}

double dense_product_seconds(pumice_matrix a, int64_t columns) {
    return (double)a.batch * (double)a.rows * (double)a.columns * (double)columns *
           (is_complex_array(a) ? 2e-10 : 5e-11);
}
