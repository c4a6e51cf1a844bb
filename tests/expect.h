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

// An allocator that fails after some grants, and counts what has not come back.
typedef struct {
    pumice_context *source;
    int grants_left, held;
} scarce_memory;

static inline void *grant(void *user, size_t bytes, pumice_device device, void *stream) {
    scarce_memory *memory = user;
    pumice_matrix block = {.data = NULL};
    (void)stream;
    if (memory->grants_left-- <= 0)
        return NULL;
    memory->held++;
    if (device == PUMICE_CPU)
        return aligned_alloc(64, (bytes + 63) / 64 * 64);
    EXPECT(pumice_allocate(memory->source, PUMICE_INT32, (int64_t)bytes / 4 + 1, 1, 1, &block) == PUMICE_OK);
    return block.data;
}

static inline void take_back(void *user, void *block, pumice_device device, void *stream) {
    (void)stream;
    ((scarce_memory *)user)->held--;
    pumice_free((pumice_matrix){.data = block, .location = device});
}
