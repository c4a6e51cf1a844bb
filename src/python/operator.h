// What the bindings of operators, and of the routines on them, share.
#pragma once

#include "routine.h"

// "O&" converters. A block is a DLPack matrix, or a view that a callback was given; None is an absent one.
int to_operator(PyObject *capsule, pumice_operator **op);
int to_block(PyObject *capsule, pumice_matrix *block);
int to_term(PyObject *tuple, pumice_term *term);

// A pumice_product whose `user` is a Python function of two blocks, their width, and the stream.
int call_python_product(void *user, pumice_matrix x, pumice_matrix y, void *stream);

// Replaces the numbers by what the function makes of their bytes and, unless it is NULL, of `more`. Needs the GIL.
int call_on_numbers(PyObject *function, double *x, int64_t count, PyObject *more);

// Sets the stream and releases the GIL. The second takes it back, and is false with an exception set on failure.
PyThreadState *begin_call(pumice_context *ctx, unsigned long long stream);
bool end_call(pumice_context *ctx, PyThreadState *thread, pumice_status status);
