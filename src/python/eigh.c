// The binding of the Hermitian eigenproblem.
#include "routine.h"

static pumice_status call_eigh(pumice_context *ctx, const pumice_matrix *views, const double *options) {
    pumice_eigh_options chosen = {.upper = (int)options[0],
                                  .pencil = (pumice_pencil)options[1],
                                  .b_is_cholesky = (int)options[2],
                                  .range = (pumice_range)options[3],
                                  .low = options[4],
                                  .high = options[5],
                                  .b = views[1],
                                  .minor = views[4]};
    if (chosen.range == PUMICE_INDEX_RANGE) {
        chosen.first = (int64_t)options[4];
        chosen.last = (int64_t)options[5];
    }
    return pumice_eigh(ctx, views[0], views[2], views[3], &chosen, views[5].data);
}

static PyObject *eigh(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){6, {2, 2, 1, 2, 0, 0}, call_eigh}, arguments);
}

PyMethodDef eigh_functions[] = {
    {"eigh", eigh, METH_VARARGS},
    {NULL},
};
