// The bindings of the singular value decomposition.
#include "routine.h"

static pumice_status call_svd(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    (void)options;
    return pumice_svd(ctx, views[0], views[1], views[2], views[3], views[4].data);
}

static pumice_status call_pinv(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    return pumice_pinv(ctx, views[0], views[1], &(pumice_lstsq_options){(int)options[0], options[1]}, views[2].data);
}

static pumice_status call_lstsq(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    pumice_lstsq_options chosen = {(int)options[0], options[1], .residuals = views[3], .rank = views[4], .s = views[5]};
    return pumice_lstsq(ctx, views[0], views[1], views[2], &chosen, views[6].data);
}

static PyObject *svd(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){5, {2, 2, 1, 2, 0}, call_svd}, arguments);
}

static PyObject *pinv(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){3, {2, 2, 0}, call_pinv}, arguments);
}

static PyObject *lstsq(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){7, {2, 2, 2, 1, 0, 1, 0}, call_lstsq}, arguments);
}

PyMethodDef svd_functions[] = {
    {"svd", svd, METH_VARARGS},
    {"pinv", pinv, METH_VARARGS},
    {"lstsq", lstsq, METH_VARARGS},
    {NULL},
};
