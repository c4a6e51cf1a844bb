// The bindings of the factorisations and solves.
#include "routine.h"

static pumice_status call_cholesky(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    pumice_cholesky_options chosen = {(int)options[0], views[2]};
    return pumice_cholesky(ctx, views[0], views[1], &chosen, views[3].data);
}

static pumice_status call_tri_inv(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    pumice_tri_inv_options chosen = {(int)options[0], (int)options[1]};
    return pumice_tri_inv(ctx, views[0], views[1], &chosen, views[2].data);
}

// The precision, definiteness and half come first for the three routines below.
static pumice_solve_options solve_options(const double *options, pumice_matrix report) {
    return (pumice_solve_options){(pumice_precision)options[0], (int)options[1], (int)options[2],
                                  (pumice_form)options[3], report};
}

static pumice_factors factors_of(const double *options, pumice_matrix a, pumice_matrix triangles,
                                 pumice_matrix pivots) {
    return (pumice_factors){a, triangles, pivots, (pumice_precision)options[0], (int)options[1], (int)options[2]};
}

static pumice_status call_solve(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    pumice_solve_options chosen = solve_options(options, views[3]);
    return pumice_solve(ctx, views[0], views[1], views[2], &chosen, views[4].data);
}

static pumice_status call_lu_factor(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    pumice_factors f = factors_of(options, views[0], views[1], views[2]);
    return pumice_lu_factor(ctx, &f, views[3].data);
}

static pumice_status call_lu_solve(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    pumice_factors f = factors_of(options, views[0], views[2], views[3]);
    pumice_solve_options chosen = solve_options(options, views[5]);
    return pumice_lu_solve(ctx, &f, views[1], views[4], &chosen, views[6].data);
}

static pumice_status call_inv(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    return (void)options, pumice_inv(ctx, views[0], views[1], views[2].data);
}

static pumice_status call_slogdet(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    return (void)options, pumice_slogdet(ctx, views[0], views[1], views[2], views[3].data);
}

static pumice_status call_cond_estimate(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    return (void)options, pumice_cond_estimate(ctx, views[0], views[1], views[2].data);
}

static pumice_status call_qr(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    return (void)options, pumice_qr(ctx, views[0], views[1], views[2], views[3].data);
}

static PyObject *cholesky(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){4, {2, 2, 0, 0}, call_cholesky}, arguments);
}

static PyObject *tri_inv(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){3, {2, 2, 0}, call_tri_inv}, arguments);
}

static PyObject *solve(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){5, {2, 2, 2, 1, 0}, call_solve}, arguments);
}

static PyObject *lu_factor(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){4, {2, 2, 2, 0}, call_lu_factor}, arguments);
}

static PyObject *lu_solve(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){7, {2, 2, 2, 2, 2, 1, 0}, call_lu_solve}, arguments);
}

static PyObject *inv(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){3, {2, 2, 0}, call_inv}, arguments);
}

static PyObject *slogdet(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){4, {2, 0, 0, 0}, call_slogdet}, arguments);
}

static PyObject *cond_estimate(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){3, {2, 0, 0}, call_cond_estimate}, arguments);
}

static PyObject *qr(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){4, {2, 2, 2, 0}, call_qr}, arguments);
}

PyMethodDef factor_functions[] = {
    {"cholesky", cholesky, METH_VARARGS},
    {"tri_inv", tri_inv, METH_VARARGS},
    {"solve", solve, METH_VARARGS},
    {"lu_factor", lu_factor, METH_VARARGS},
    {"lu_solve", lu_solve, METH_VARARGS},
    {"inv", inv, METH_VARARGS},
    {"slogdet", slogdet, METH_VARARGS},
    {"cond_estimate", cond_estimate, METH_VARARGS},
    {"qr", qr, METH_VARARGS},
    {NULL},
};
