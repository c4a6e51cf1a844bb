// The binding of selection.
#include "routine.h"

// The rank travels as a double, which is exact for any length that memory holds.
static pumice_status call_select(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    return pumice_select(ctx, views[0], (int64_t)options[0], views[1],
                         &(pumice_select_options){options[1] != 0, options[2] != 0});
}

static PyObject *select_rank(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){3, {2, 0, 0}, call_select}, arguments);
}

PyMethodDef select_functions[] = {
    {"select", select_rank, METH_VARARGS},
    {NULL},
};
