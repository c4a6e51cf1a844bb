// The bindings of the general eigenproblem.
#include "routine.h"

static pumice_status call_eig(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    pumice_eig_options chosen = {.balance = (pumice_balance)options[0], .left = views[2]};
    return pumice_eig(ctx, views[0], views[1], views[3], &chosen, views[4].data);
}

static pumice_status call_schur(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    (void)options;
    return pumice_schur(ctx, views[0], views[1], views[2], NULL, views[3].data);
}

static PyObject *eig(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){5, {2, 1, 2, 2, 0}, call_eig}, arguments);
}

static PyObject *schur(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){4, {2, 2, 2, 0}, call_schur}, arguments);
}

PyMethodDef eig_functions[] = {
    {"eig", eig, METH_VARARGS},
    {"schur", schur, METH_VARARGS},
    {NULL},
};
