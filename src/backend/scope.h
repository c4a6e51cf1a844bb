// Workspace and the current device, held to the end of a scope, so that a long routine may return from anywhere.
#pragma once

#include "backend/backend.h"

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

// Gapless and row-major.
pumice_matrix block_at(void *data, pumice_type type, pumice_device location, int64_t rows, int64_t columns);
pumice_status take_block(scratch *memory, pumice_type type, pumice_device location, int64_t rows, int64_t columns,
                         pumice_matrix *block);

// Between the host and the context's device, or within either; complete on return.
pumice_status move_bytes(pumice_context *ctx, const void *from, void *to, size_t bytes);
pumice_status clear_bytes(pumice_context *ctx, void *memory, size_t bytes);

// The GPU that a call works on or reads from, if any.
typedef struct {
    pumice_context *ctx;
    pumice_device device;
} visit;

void end_visit(visit *v);
#define VISIT(name, context) __attribute__((cleanup(end_visit))) visit name = {context, PUMICE_CPU}
// May be repeated, for each place where an operand lives.
pumice_status visit_device(visit *v, const char *name, pumice_device device);
// Checks one matrix, and visits its device.
pumice_status visit_operand(visit *v, const char *name, pumice_matrix a, bool is_written);

// Gives the caller a chance to cancel.
pumice_status poll_progress(pumice_context *ctx, double fraction_done);

END_C
