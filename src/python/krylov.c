// The bindings of incomplete factors and iterative solvers.
#include "operator.h"

// Appends (length, tensor), which takes the array over.
static bool append_array(PyObject *list, pumice_matrix *array) {
    pumice_matrix taken = *array;
    *array = pumice_none();
    PyObject *item = Py_BuildValue("LN", (long long)taken.rows, export_tensor(taken, 2, (int64_t[]){taken.rows, 1}));
    bool is_appended = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return is_appended;
}

static PyObject *incomplete_factors(PyObject *Py_UNUSED(module), PyObject *arguments) {
    pumice_context *ctx;
    unsigned long long stream;
    pumice_operator *op;
    int is_cholesky;
    pumice_ilu_options options;
    if (!PyArg_ParseTuple(arguments, "O&KO&pdipp", to_context, &ctx, &stream, to_operator, &op, &is_cholesky,
                          &options.fill, &options.sweeps, &options.never_shift, &options.never_permute))
        return NULL;
    pumice_factor factors[2];
    double shift;
    PyThreadState *thread = begin_call(ctx, stream);
    pumice_status status = is_cholesky ? pumice_parict(ctx, op, &options, factors, &shift)
                                       : pumice_parilut(ctx, op, &options, factors, factors + 1, &shift);
    PyObject *arrays = end_call(ctx, thread, status) ? PyList_New(0) : NULL;
    for (pumice_factor *f = factors; f < factors + 2 - is_cholesky; f++) {
        if (arrays && !(append_array(arrays, &f->starts) && append_array(arrays, &f->indices) &&
                        append_array(arrays, &f->values)))
            Py_CLEAR(arrays);
        pumice_factor_free(f);
    }
    return Py_BuildValue("dN", shift, arrays);
}

static int to_preconditioner(PyObject *tuple, pumice_preconditioner *p) {
    return PyArg_ParseTuple(tuple, "O&O&O&i", to_operator, &p->lower, to_operator, &p->upper, to_operator, &p->inverse,
                            &p->sweeps);
}

static PyObject *info_tuple(pumice_krylov_info info) {
    return Py_BuildValue("Ldi", (long long)info.iterations, info.residual, info.converged);
}

static PyObject *solve_iteratively(PyObject *Py_UNUSED(module), PyObject *arguments) {
    pumice_context *ctx;
    unsigned long long stream;
    pumice_operator *op;
    int by_cg;
    pumice_matrix b, x;
    pumice_krylov_options o;
    if (!PyArg_ParseTuple(arguments, "O&KO&pO&O&(dddLipO&)", to_context, &ctx, &stream, to_operator, &op, &by_cg,
                          to_block, &b, to_block, &x, &o.t, &o.rtol, &o.atol, &o.max_iterations, &o.restart,
                          &o.has_guess, to_preconditioner, &o.preconditioner))
        return NULL;
    pumice_krylov_info *info = PyMem_Calloc(b.columns + 1, sizeof *info);
    if (!info)
        return PyErr_NoMemory();
    PyThreadState *thread = begin_call(ctx, stream);
    PyObject *list = end_call(ctx, thread, (by_cg ? pumice_cg : pumice_gmres)(ctx, op, b, x, &o, info))
                         ? PyList_New(b.columns)
                         : NULL;
    for (Py_ssize_t j = 0; list && j < b.columns; j++) {
        PyObject *item = info_tuple(info[j]);
        if (!item || PyList_SetItem(list, j, item) < 0)
            Py_CLEAR(list);
    }
    PyMem_Free(info);
    return list;
}

static PyObject *eigsh(PyObject *Py_UNUSED(module), PyObject *arguments) {
    pumice_context *ctx;
    unsigned long long stream;
    pumice_operator *op;
    pumice_matrix w, v;
    pumice_eigsh_options o;
    if (!PyArg_ParseTuple(arguments, "O&KO&O&O&(dO&pdLKO&O&)", to_context, &ctx, &stream, to_operator, &op, to_block,
                          &w, to_block, &v, &o.t, to_operator, &o.b, &o.largest, &o.tolerance, &o.max_iterations,
                          &o.seed, to_block, &o.start, to_preconditioner, &o.preconditioner))
        return NULL;
    pumice_krylov_info info;
    PyThreadState *thread = begin_call(ctx, stream);
    return end_call(ctx, thread, pumice_eigsh(ctx, op, w, v, &o, &info)) ? info_tuple(info) : NULL;
}

PyMethodDef krylov_functions[] = {
    {"incomplete_factors", incomplete_factors, METH_VARARGS},
    {"solve_iteratively", solve_iteratively, METH_VARARGS},
    {"eigsh", eigsh, METH_VARARGS},
    {NULL},
};
