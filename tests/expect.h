// Assertions for the C tests, which run on machines that have no test framework.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pumice.h"

#define EXPECT(condition) expect_true(condition, #condition, __FILE__, __LINE__)

static inline void expect_true(int holds, const char *text, const char *file, int line) {
    if (!holds) {
        fprintf(stderr, "%s:%d: expected %s\n", file, line, text);
        exit(EXIT_FAILURE);
    }
}

// On the device that the program's one argument names.
static inline pumice_context *open_context(int argc, char **argv) {
    pumice_context *ctx;
    EXPECT(argc == 2);
    EXPECT(pumice_context_create(&ctx, strcmp(argv[1], "cuda") == 0 ? PUMICE_CUDA(0) : PUMICE_CPU) == PUMICE_OK);
    return ctx;
}
