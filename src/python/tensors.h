// DLPack tensors with any number of batch dimensions, as runs of pumice_matrix views.
#pragma once

#include <Python.h>
#include <stdbool.h>

#include "dlpack_abi.h"
#include "pumice.h"

#define MAX_DIMENSIONS 64
#define MAX_TENSORS 9

// Tensors that share their batch dimensions. Those that can be are merged; the longest one left becomes the batch of a
// call, and the others are looped over.
typedef struct {
    int tensors, dimensions, inner;
    pumice_matrix views[MAX_TENSORS];
    int64_t lengths[MAX_DIMENSIONS], strides[MAX_TENSORS][MAX_DIMENSIONS];
} tensor_batch;

// NULL with an exception set.
dl_tensor *borrow_tensor(PyObject *capsule);
char *address_of(const dl_tensor *tensor);

// Borrows capsules, or None, whose last core_dimensions[k] dimensions are one member. False with an exception set.
// `along_last` makes the last dimension the batch, as an array of statuses needs.
bool read_tensors(PyObject *const *capsules, const int *core_dimensions, int count, bool along_last,
                  tensor_batch *batch);

// Borrows a gapless vector of 32- or 64-bit integers, as a view of one column. False with an exception set.
bool read_indices(PyObject *capsule, pumice_matrix *view, int *bits);

int64_t count_runs(const tensor_batch *batch);
// Of tensors with the batch's layouts that start at `data`.
void views_of_run(const tensor_batch *batch, char *const *data, int64_t run, pumice_matrix *views);
// The place of a run's member among all the members, in row-major order.
int64_t flat_index(const tensor_batch *batch, int64_t run, int64_t member);

// A capsule that owns `storage`, which came from pumice_allocate, as a tensor of the given shape.
PyObject *export_tensor(pumice_matrix storage, int dimensions, const int64_t *shape);

// A capsule for the gapless entries of another from `first` on. It keeps that one alive, and may only be borrowed.
PyObject *export_part(PyObject *whole, int64_t first, int dimensions, const int64_t *shape);

// Declares that an unused capsule holds another type of the same size. False with an exception set.
bool retype_tensor(PyObject *capsule, pumice_type type);
