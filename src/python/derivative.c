// The bindings of the derivatives. The options are whether the problem is Hermitian, its pencil and the cluster width.
#include "routine.h"

static pumice_status call_forward(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    return (options[0] ? pumice_eigh_forward : pumice_eig_forward)(
        ctx, views[1], views[0], &(pumice_variation){views[2], views[3], views[4], views[5]},
        &(pumice_derivative_options){(pumice_pencil)options[1], options[2]});
}

static pumice_status call_reverse(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    return (options[0] ? pumice_eigh_reverse : pumice_eig_reverse)(
        ctx, views[1], views[0], &(pumice_variation){views[4], views[5], views[2], views[3]},
        &(pumice_derivative_options){(pumice_pencil)options[1], options[2]});
}

static PyObject *eig_forward(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){7, {2, 1, 2, 2, 1, 2, 0}, call_forward}, arguments);
}

static PyObject *eig_reverse(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){7, {2, 1, 1, 2, 2, 2, 0}, call_reverse}, arguments);
}

PyMethodDef derivative_functions[] = {
    {"eig_forward", eig_forward, METH_VARARGS},
    {"eig_reverse", eig_reverse, METH_VARARGS},
    {NULL},
};
