// The bindings of the factorisations.
#include "routine.h"

static pumice_status call_cholesky(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    pumice_cholesky_options chosen = {(int)options[0], views[2]};
    return pumice_cholesky(ctx, views[0], views[1], &chosen, views[3].data);
}

static pumice_status call_tri_inv(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    pumice_tri_inv_options chosen = {(int)options[0], (int)options[1]};
    return pumice_tri_inv(ctx, views[0], views[1], &chosen, views[2].data);
}

static PyObject *cholesky(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){4, {2, 2, 0, 0}, call_cholesky}, arguments);
}

static PyObject *tri_inv(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){3, {2, 2, 0}, call_tri_inv}, arguments);
}

PyMethodDef factor_functions[] = {
    {"cholesky", cholesky, METH_VARARGS},
    {"tri_inv", tri_inv, METH_VARARGS},
    {NULL},
};
