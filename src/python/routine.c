#include "routine.h"

PyObject *raise_status(const pumice_context *ctx, pumice_status status) {
    PyObject *kind = status == PUMICE_BAD_ARGUMENT    ? PyExc_ValueError
                     : status == PUMICE_BAD_TYPE      ? PyExc_TypeError
                     : status == PUMICE_OUT_OF_MEMORY ? PyExc_MemoryError
                                                      : PyExc_RuntimeError;
    if (!PyErr_Occurred()) // a signal's handler may have raised already
        PyErr_SetString(kind, pumice_context_error(ctx));
    return NULL;
}

PyObject *none_or_raise(const pumice_context *ctx, pumice_status status) {
    return status == PUMICE_OK ? Py_NewRef(Py_None) : raise_status(ctx, status);
}

// An "O&" converter.
int to_context(PyObject *capsule, pumice_context **ctx) {
    *ctx = PyCapsule_GetPointer(capsule, CONTEXT_NAME);
    return *ctx != NULL;
}

PyObject *run_prepared(const prepared_call *call, char *const *data, pumice_context *ctx, unsigned long long stream) {
    pumice_context_set_stream(ctx, (void *)(uintptr_t)stream); // NOLINT(performance-no-int-to-ptr)
    pumice_status failure = PUMICE_OK;
    int64_t failed_index = INT64_MAX;
    for (int64_t run = 0, runs = count_runs(&call->batch); run < runs; run++) {
        pumice_matrix views[MAX_TENSORS];
        views_of_run(&call->batch, data, run, views);
        PyThreadState *thread = PyEval_SaveThread();
        pumice_status status = call->routine.call(ctx, views, call->options);
        PyEval_RestoreThread(thread);
        if (status < PUMICE_OK || PyErr_CheckSignals())
            return raise_status(ctx, status);
        int64_t index =
            status == PUMICE_OK ? INT64_MAX : flat_index(&call->batch, run, pumice_context_failed_member(ctx));
        if (index < failed_index) {
            failed_index = index;
            failure = status;
        }
    }
    return failure == PUMICE_OK ? Py_NewRef(Py_None)
                                : Py_BuildValue("Lis", (long long)failed_index, failure, pumice_status_text(failure));
}

static void free_prepared(PyObject *capsule) { PyMem_Free(PyCapsule_GetPointer(capsule, PREPARED_NAME)); }

static PyObject *keep_prepared(const prepared_call *call) {
    prepared_call *kept = PyMem_Malloc(sizeof *kept);
    if (!kept)
        return PyErr_NoMemory();
    *kept = *call;
    PyObject *capsule = PyCapsule_New(kept, PREPARED_NAME, free_prepared);
    if (!capsule)
        PyMem_Free(kept);
    return capsule;
}

PyObject *run_routine(const routine *r, PyObject *arguments) {
    pumice_context *ctx = NULL;
    unsigned long long stream;
    PyObject *context, *numbers, *tensors, *capsules[MAX_TENSORS];
    if (!PyArg_ParseTuple(arguments, "OKO!O!", &context, &stream, &PyTuple_Type, &numbers, &PyList_Type, &tensors) ||
        (context != Py_None && !to_context(context, &ctx)))
        return NULL;
    if (PyList_Size(tensors) != r->tensors || PyTuple_Size(numbers) > MAX_OPTIONS)
        return PyErr_Format(PyExc_TypeError, "expected %d tensors and at most %d options", r->tensors, MAX_OPTIONS);
    for (int k = 0; k < r->tensors; k++)
        capsules[k] = PyList_GetItem(tensors, k);
    prepared_call call = {*r};
    for (Py_ssize_t k = 0; k < PyTuple_Size(numbers); k++)
        if ((call.options[k] = PyFloat_AsDouble(PyTuple_GetItem(numbers, k))) == -1 && PyErr_Occurred())
            return NULL;
    if (!read_tensors(capsules, r->core_dimensions, r->tensors, capsules[r->tensors - 1] != Py_None, &call.batch))
        return NULL;
    char *data[MAX_TENSORS];
    for (int k = 0; k < r->tensors; k++)
        data[k] = call.batch.views[k].data;
    return ctx ? run_prepared(&call, data, ctx, stream) : keep_prepared(&call);
}
