// The bindings of the general eigenproblem.
#include "routine.h"

static pumice_status call_eig(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    enum { A, B, VALUES, LEFT, RIGHT, CONDITION, STATUSES };
    pumice_eig_options chosen = {(pumice_balance)options[0], (pumice_sort)options[1], views[LEFT], views[CONDITION],
                                 views[B]};
    return pumice_eig(ctx, views[A], views[VALUES], views[RIGHT], &chosen, views[STATUSES].data);
}

static pumice_status call_schur(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    enum { A, MASK, T, Z, COUNT, STATUSES };
    pumice_schur_options chosen = {.select = (pumice_selection)options[0], .mask = views[MASK], .count = views[COUNT]};
    return pumice_schur(ctx, views[A], views[T], views[Z], &chosen, views[STATUSES].data);
}

static PyObject *eig(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){7, {2, 2, 1, 2, 2, 1, 0}, call_eig}, arguments);
}

static PyObject *schur(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){6, {2, 1, 2, 2, 0, 0}, call_schur}, arguments);
}

PyMethodDef eig_functions[] = {
    {"eig", eig, METH_VARARGS},
    {"schur", schur, METH_VARARGS},
    {NULL},
};
