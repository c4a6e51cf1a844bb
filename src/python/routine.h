// Calling the C API from Python.
#pragma once

#include "tensors.h"

#define CONTEXT_NAME "pumice.context"
#define PREPARED_NAME "pumice.call"
#define MAX_OPTIONS 12

// Sets the exception that matches the status, and returns NULL.
PyObject *raise_status(const pumice_context *ctx, pumice_status status);
PyObject *none_or_raise(const pumice_context *ctx, pumice_status status);
int to_context(PyObject *capsule, pumice_context **ctx);

// A batched routine. Its tensors end with the statuses.
typedef struct {
    int tensors, core_dimensions[MAX_TENSORS];
    pumice_status (*call)(pumice_context *ctx, const pumice_matrix *views, const double *options);
} routine;

typedef struct {
    routine routine;
    double options[MAX_OPTIONS];
    tensor_batch batch;
} prepared_call;

// On tensors that start at `data`. Returns None, or the first failure.
PyObject *run_prepared(const prepared_call *call, char *const *data, pumice_context *ctx, unsigned long long stream);
// Takes (context, stream, tuple of numbers, list of capsules or None). With None for a context it returns the call.
PyObject *run_routine(const routine *r, PyObject *arguments);
