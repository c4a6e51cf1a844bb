// The bindings of products and conversions, and of the BLAS's settings.
#include "routine.h"

static pumice_status call_matmul(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    pumice_matmul_options chosen = {
        {options[0], options[1]}, {options[2], options[3]}, (int)options[4], (int)options[5]};
    return pumice_matmul(ctx, views[0], views[1], views[2], &chosen);
}

static pumice_status call_convert(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    return (void)options, pumice_convert(ctx, views[0], views[1]);
}

static PyObject *matmul(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){4, {2, 2, 2, 0}, call_matmul}, arguments);
}

static PyObject *convert(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){3, {2, 2, 0}, call_convert}, arguments);
}

static PyObject *retype(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule;
    int type;
    return PyArg_ParseTuple(arguments, "Oi", &capsule, &type) && retype_tensor(capsule, (pumice_type)type)
               ? Py_NewRef(capsule)
               : NULL;
}

static PyObject *set_blas_serialize(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int mode;
    if (!PyArg_ParseTuple(arguments, "i", &mode))
        return NULL;
    pumice_set_blas_serialize((pumice_serialize)mode);
    return Py_NewRef(Py_None);
}

PyMethodDef matmul_functions[] = {
    {"matmul", matmul, METH_VARARGS},
    {"convert", convert, METH_VARARGS},
    {"retype", retype, METH_VARARGS},
    {"set_blas_serialize", set_blas_serialize, METH_VARARGS},
    {NULL},
};
