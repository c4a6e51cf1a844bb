// The fields that open NumPy's arrays and types. They are part of its stable ABI, the same in versions 1 and 2.
#pragma once

#include <Python.h>

typedef struct {
    PyObject head;
    PyTypeObject *scalar_class;
    char kind, letter, byte_order, unused;
    int number;
} numpy_type;

typedef struct {
    PyObject head;
    char *data;
    int ndim;
    Py_ssize_t *shape, *strides; // in bytes
    PyObject *base;
    numpy_type *type;
} numpy_array;
