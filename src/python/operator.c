// The bindings of operators.
#include "operator.h"

#include <string.h>

#define OPERATOR_NAME "pumice.operator"
#define BLOCK_NAME "pumice.block"

PyThreadState *begin_call(pumice_context *ctx, unsigned long long stream) {
    pumice_context_set_stream(ctx, (void *)(uintptr_t)stream); // NOLINT(performance-no-int-to-ptr)
    return PyEval_SaveThread();
}

bool end_call(pumice_context *ctx, PyThreadState *thread, pumice_status status) {
    PyEval_RestoreThread(thread);
    if (status < PUMICE_OK)
        raise_status(ctx, status);
    PyObject *cause = status > PUMICE_OK ? Py_BuildValue("is", status, pumice_context_error(ctx)) : NULL;
    if (cause)
        PyErr_SetObject(PyExc_ArithmeticError, cause);
    Py_XDECREF(cause);
    return status == PUMICE_OK;
}

int to_operator(PyObject *capsule, pumice_operator **op) {
    *op = capsule == Py_None ? NULL : PyCapsule_GetPointer(capsule, OPERATOR_NAME);
    return *op || capsule == Py_None;
}

static int read_view(PyObject *capsule, int dimensions, pumice_matrix *view) {
    tensor_batch batch;
    if (!read_tensors(&capsule, &dimensions, 1, false, &batch))
        return 0;
    *view = batch.views[0];
    return 1;
}

int to_block(PyObject *capsule, pumice_matrix *block) {
    if (!PyCapsule_IsValid(capsule, BLOCK_NAME))
        return read_view(capsule, 2, block);
    *block = *(pumice_matrix *)PyCapsule_GetPointer(capsule, BLOCK_NAME);
    return 1;
}

int call_python_product(void *user, pumice_matrix x, pumice_matrix y, void *stream) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result =
        PyObject_CallFunction(user, "NNLK", PyCapsule_New(&x, BLOCK_NAME, NULL), PyCapsule_New(&y, BLOCK_NAME, NULL),
                              (long long)x.columns, (unsigned long long)(uintptr_t)stream);
    Py_XDECREF(result);
    PyGILState_Release(state);
    return !result;
}

// The `user` of a callback is its whole tuple, which the Python operator keeps alive.
enum { PRODUCT_ITEM = 5, ADJOINT_ITEM };

static int call_item(void *tuple, int item, pumice_matrix x, pumice_matrix y, void *stream) {
    PyGILState_STATE state = PyGILState_Ensure();
    int failed = call_python_product(PyTuple_GetItem(tuple, item), x, y, stream);
    PyGILState_Release(state);
    return failed;
}

static int product(void *tuple, pumice_matrix x, pumice_matrix y, void *stream) {
    return call_item(tuple, PRODUCT_ITEM, x, y, stream);
}

static int adjoint_product(void *tuple, pumice_matrix x, pumice_matrix y, void *stream) {
    return call_item(tuple, ADJOINT_ITEM, x, y, stream);
}

static int read_sparse(PyObject *values, PyObject *starts, PyObject *indices, pumice_term *term) {
    pumice_matrix of_starts, of_indices;
    int start_bits;
    if (!read_view(values, 1, &term->values) || !read_indices(starts, &of_starts, &start_bits) ||
        !read_indices(indices, &of_indices, &term->index_bits))
        return 0;
    term->starts = of_starts.data, term->indices = of_indices.data;
    if (of_starts.rows == (term->layout == PUMICE_CSR ? term->rows : term->columns) + 1 &&
        of_indices.rows == term->values.rows && start_bits == term->index_bits &&
        of_starts.location == term->values.location && of_indices.location == of_starts.location)
        return 1;
    PyErr_SetString(PyExc_ValueError, "the arrays of a sparse matrix do not agree in length, type or device");
    return 0;
}

int to_term(PyObject *tuple, pumice_term *term) {
    PyObject *item[4] = {Py_None, Py_None, Py_None, Py_None};
    long long rows, columns;
    int layout;
    *term = (pumice_term){PUMICE_ABSENT};
    if (tuple == Py_None)
        return 1;
    if (!PyArg_ParseTuple(tuple, "iLLO|OOO", &layout, &rows, &columns, &item[0], &item[1], &item[2], &item[3]))
        return 0;
    *term = (pumice_term){(pumice_layout)layout, rows, columns};
    if (layout != PUMICE_CALLBACK)
        return layout == PUMICE_DENSE ? to_block(item[0], &term->values) : read_sparse(item[0], item[1], item[2], term);
    term->values = (pumice_matrix){NULL, (pumice_type)PyLong_AsLong(item[0]), (pumice_device)PyLong_AsLong(item[1])};
    term->product = product, term->adjoint_product = item[3] == Py_None ? NULL : adjoint_product, term->user = tuple;
    return !PyErr_Occurred();
}

int call_on_numbers(PyObject *function, double *x, int64_t count, PyObject *more) {
    Py_ssize_t bytes = count * (Py_ssize_t)sizeof *x;
    PyObject *given = PyBytes_FromStringAndSize((char *)x, bytes);
    PyObject *result = given ? PyObject_CallFunctionObjArgs(function, given, more, NULL) : NULL;
    bool is_sound = result && PyBytes_Size(result) == bytes;
    if (is_sound)
        memcpy(x, PyBytes_AsString(result), bytes);
    Py_XDECREF(given);
    Py_XDECREF(result);
    return !is_sound;
}

static int reduce(void *function, double *values, int64_t count, pumice_reduction how) {
    PyGILState_STATE state = PyGILState_Ensure();
    int failed = call_on_numbers(function, values, count, how == PUMICE_REDUCE_MAX ? Py_True : Py_False);
    PyGILState_Release(state);
    return failed;
}

static int to_spread(PyObject *tuple, pumice_spread *spread) {
    *spread = (pumice_spread){.reduce = tuple == Py_None ? NULL : reduce};
    return tuple == Py_None || PyArg_ParseTuple(tuple, "LLO", &spread->rows, &spread->first_row, &spread->user);
}

static void destroy_operator(PyObject *capsule) {
    pumice_operator_destroy(PyCapsule_GetPointer(capsule, OPERATOR_NAME));
}

static PyObject *create_operator(PyObject *Py_UNUSED(module), PyObject *arguments) {
    pumice_context *ctx;
    unsigned long long stream;
    pumice_term a, b;
    pumice_operator_options options;
    if (!PyArg_ParseTuple(arguments, "O&KO&O&ipO&", to_context, &ctx, &stream, to_term, &a, to_term, &b,
                          &options.storage, &options.may_borrow, to_spread, &options.spread))
        return NULL;
    pumice_operator *op;
    PyThreadState *thread = begin_call(ctx, stream);
    if (!end_call(ctx, thread, pumice_operator_create(ctx, &a, &b, &options, &op)))
        return NULL;
    PyObject *capsule = PyCapsule_New(op, OPERATOR_NAME, destroy_operator);
    if (!capsule)
        pumice_operator_destroy(op);
    return capsule;
}

static PyObject *describe_operator(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const pumice_operator *op = PyCapsule_GetPointer(capsule, OPERATOR_NAME);
    if (!op)
        return NULL;
    pumice_operator_description d = pumice_operator_describe(op);
    return Py_BuildValue("NNNdL", PyBool_FromLong(d.is_hermitian), PyBool_FromLong(d.b_is_multiple_of_identity),
                         PyComplex_FromDoubles(d.b_multiple[0], d.b_multiple[1]), d.a_rounding, (long long)d.bytes);
}

static PyObject *apply_operator(PyObject *Py_UNUSED(module), PyObject *arguments) {
    pumice_context *ctx;
    unsigned long long stream;
    pumice_operator *op;
    double t;
    int adjoint;
    pumice_matrix x, y;
    if (!PyArg_ParseTuple(arguments, "O&KO&dpO&O&", to_context, &ctx, &stream, to_operator, &op, &t, &adjoint, to_block,
                          &x, to_block, &y))
        return NULL;
    PyThreadState *thread = begin_call(ctx, stream);
    return end_call(ctx, thread, pumice_operator_apply(ctx, op, t, adjoint, x, y)) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *move_eigenvalue(PyObject *Py_UNUSED(module), PyObject *arguments) {
    pumice_context *ctx;
    pumice_operator *op;
    PyObject *known;
    double t_known, t;
    if (!PyArg_ParseTuple(arguments, "O&O&O!dd", to_context, &ctx, to_operator, &op, &PyComplex_Type, &known, &t_known,
                          &t))
        return NULL;
    double parts[2] = {PyComplex_RealAsDouble(known), PyComplex_ImagAsDouble(known)};
    pumice_status status = pumice_operator_eigenvalue(ctx, op, t_known, t, parts);
    return status == PUMICE_OK ? PyComplex_FromDoubles(parts[0], parts[1]) : raise_status(ctx, status);
}

static PyObject *copy_block(PyObject *Py_UNUSED(module), PyObject *arguments) {
    pumice_context *ctx;
    unsigned long long stream;
    pumice_matrix from, to;
    if (!PyArg_ParseTuple(arguments, "O&KO&O&", to_context, &ctx, &stream, to_block, &from, to_block, &to))
        return NULL;
    PyThreadState *thread = begin_call(ctx, stream);
    return end_call(ctx, thread, pumice_copy(ctx, from, to)) ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef operator_functions[] = {
    {"create_operator", create_operator, METH_VARARGS}, {"describe_operator", describe_operator, METH_O},
    {"apply_operator", apply_operator, METH_VARARGS},   {"move_eigenvalue", move_eigenvalue, METH_VARARGS},
    {"copy_block", copy_block, METH_VARARGS},           {NULL},
};
