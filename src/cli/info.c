// pumice info.
#include <inttypes.h>
#include <stdlib.h>

#include "cli/run.h"
#include "io/output.h"
#include "pumice.h"

// What cannot be used is described by the reason.
static pumice_description describe(pumice_device device) {
    pumice_context *ctx;
    pumice_description found;
    if (pumice_context_create(&ctx, device) != PUMICE_OK || pumice_describe(ctx, &found) != PUMICE_OK) {
        found = (pumice_description){.name = "unusable"};
        snprintf(found.library, sizeof found.library, "%s", pumice_context_error(ctx));
    }
    pumice_context_destroy(ctx);
    return found;
}

static void print_json(const char *label, pumice_description d) {
    printf("{\"device\": \"%s\", \"name\": \"", label);
    print_escaped(stdout, d.name, IN_JSON);
    printf("\", \"processors\": %d, \"memory_bytes\": %" PRId64 ", \"has_library\": %s, \"library\": \"", d.processors,
           d.memory_bytes, d.has_library ? "true" : "false");
    print_escaped(stdout, d.library, IN_JSON);
    printf("\", \"integer_bits\": %d, \"controls_threads\": %s, \"is_serialized\": %s}", d.integer_bits,
           d.controls_threads ? "true" : "false", d.is_serialized ? "true" : "false");
}

static int run_info(const arguments *given) {
    bool is_json = option_text(given, "json");
    int gpus = pumice_gpu_count();
    printf(is_json ? "{\"version\": \"%s\", \"devices\": [" : "pumice %s\n", PUMICE_VERSION);
    for (pumice_device device = PUMICE_CPU; device < PUMICE_CUDA(gpus); device++) {
        device_name label = name_of_device(device);
        pumice_description d = describe(device);
        if (is_json) {
            fputs(device == PUMICE_CPU ? "" : ", ", stdout);
            print_json(label.text, d);
        } else {
            printf("%-7s %s, %d %s, %.1f GiB\n        %s\n", label.text, d.name, d.processors,
                   device == PUMICE_CPU ? "threads" : "multiprocessors", (double)d.memory_bytes / (1 << 30), d.library);
            if (device == PUMICE_CPU && d.has_library)
                printf("        %d-bit integers, %s thread control, calls %s\n", d.integer_bits,
                       d.controls_threads ? "with" : "without", d.is_serialized ? "serialised" : "in parallel");
        }
    }
    if (is_json)
        puts("]}");
    else if (gpus == 0)
        puts(describe(PUMICE_CUDA(0)).library);
    return EXIT_SUCCESS;
}

const command info_command = {"info", "", "The devices, and the libraries behind them", 0, 0, run_info, {JSON_OPTION}};
