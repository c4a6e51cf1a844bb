// Workspace that is held to the end of a scope, so that a routine may return from anywhere, and the host's look at it.
#pragma once

#include "backend/backend.h"
#include "core/arena.h"

BEGIN_C

#define SCRATCH_ARRAYS 24

typedef struct {
    pumice_context *ctx;
    int count;
    void *arrays[SCRATCH_ARRAYS];
    pumice_device devices[SCRATCH_ARRAYS];
} scratch;

void release_scratch(scratch *memory);
#define SCRATCH(name, context) __attribute__((cleanup(release_scratch))) scratch name = {context}

// `array` is the address of a pointer.
pumice_status take_bytes(scratch *memory, pumice_device device, size_t bytes, void *array);
#define TAKE(memory, array, count) take_bytes(memory, (memory)->ctx->device, (count) * sizeof *(array), &(array))
#define TAKE_ON_HOST(memory, array, count) take_bytes(memory, PUMICE_CPU, (count) * sizeof *(array), &(array))

// Declares `work` as take(arena, ...), in one allocation. `take` runs twice, first to measure. Returns on failure.
#define CARVE(work, ctx, device, take, ...)                                                                            \
    SCRATCH(work##_memory, ctx);                                                                                       \
    arena work##_size = {NULL, 0}, work##_arena = {NULL, 0};                                                           \
    take(&work##_size, __VA_ARGS__);                                                                                   \
    TRY(take_bytes(&work##_memory, device, work##_size.used, &work##_arena.base));                                     \
    __typeof__(take(NULL, __VA_ARGS__)) work = take(&work##_arena, __VA_ARGS__)

// Gapless and row-major.
pumice_matrix block_at(void *data, pumice_type type, pumice_device location, int64_t rows, int64_t columns);
pumice_status take_block(scratch *memory, pumice_type type, pumice_device location, int64_t rows, int64_t columns,
                         pumice_matrix *block);
// Gapless and column-major, with the batch and location of `like`.
pumice_matrix take_columns(arena *memory, pumice_matrix like, pumice_type type, int64_t rows, int64_t columns);

// Not while a graph is being captured.
bool can_wait(pumice_context *ctx, pumice_device device);
// Waits for the device.
pumice_status read_back(pumice_context *ctx, pumice_device device, const void *from, void *to, size_t bytes);

// Between the host and the context's device, or within either; complete on return.
pumice_status move_bytes(pumice_context *ctx, const void *from, void *to, size_t bytes);
pumice_status clear_bytes(pumice_context *ctx, void *memory, size_t bytes);

END_C
