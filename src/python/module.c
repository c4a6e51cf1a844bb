// pumice._native: the C API on DLPack capsules. _native.pyi gives the signatures.
#include "tensors.h"

#define CONTEXT_NAME "pumice.context"

static PyObject *raise_status(const pumice_context *ctx, pumice_status status) {
    PyObject *kind = status == PUMICE_BAD_ARGUMENT    ? PyExc_ValueError
                     : status == PUMICE_BAD_TYPE      ? PyExc_TypeError
                     : status == PUMICE_OUT_OF_MEMORY ? PyExc_MemoryError
                                                      : PyExc_RuntimeError;
    if (!PyErr_Occurred()) // a signal's handler may have raised already
        PyErr_SetString(kind, pumice_context_error(ctx));
    return NULL;
}

static PyObject *none_or_raise(const pumice_context *ctx, pumice_status status) {
    return status == PUMICE_OK ? Py_NewRef(Py_None) : raise_status(ctx, status);
}

// An "O&" converter.
static int to_context(PyObject *capsule, pumice_context **ctx) {
    *ctx = PyCapsule_GetPointer(capsule, CONTEXT_NAME);
    return *ctx != NULL;
}

static int is_interrupted(void *user, double fraction_done) {
    (void)user, (void)fraction_done;
    PyGILState_STATE state = PyGILState_Ensure();
    int raised = PyErr_CheckSignals();
    PyGILState_Release(state);
    return raised;
}

static void destroy_context(PyObject *capsule) { pumice_context_destroy(PyCapsule_GetPointer(capsule, CONTEXT_NAME)); }

static PyObject *create_context(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int device;
    if (!PyArg_ParseTuple(arguments, "i", &device))
        return NULL;
    pumice_context *ctx;
    pumice_status status = pumice_context_create(&ctx, device);
    PyObject *capsule =
        status == PUMICE_OK ? PyCapsule_New(ctx, CONTEXT_NAME, destroy_context) : raise_status(ctx, status);
    if (capsule)
        pumice_context_set_progress(ctx, is_interrupted, NULL);
    else
        pumice_context_destroy(ctx);
    return capsule;
}

// A routine's tensors end with the statuses.
typedef struct {
    int tensors, core_dimensions[MAX_TENSORS];
    pumice_status (*call)(pumice_context *ctx, const pumice_matrix *views, int option);
} routine;

static pumice_status call_eig(pumice_context *ctx, const pumice_matrix *views, int balance) {
    pumice_eig_options options = {.balance = (pumice_balance)balance, .left = views[2]};
    return pumice_eig(ctx, views[0], views[1], views[3], &options, views[4].data);
}

static pumice_status call_schur(pumice_context *ctx, const pumice_matrix *views, int unused) {
    (void)unused;
    return pumice_schur(ctx, views[0], views[1], views[2], NULL, views[3].data);
}

static PyObject *run_routine(const routine *r, PyObject *arguments) {
    pumice_context *ctx;
    unsigned long long stream;
    int option;
    PyObject *capsules[MAX_TENSORS] = {NULL};
    if (!PyArg_ParseTuple(arguments, "O&Ki|OOOOOO", to_context, &ctx, &stream, &option, &capsules[0], &capsules[1],
                          &capsules[2], &capsules[3], &capsules[4], &capsules[5]))
        return NULL;
    if (!capsules[r->tensors - 1])
        return PyErr_Format(PyExc_TypeError, "expected %d tensors", r->tensors);
    tensor_batch batch;
    if (!read_tensors(capsules, r->core_dimensions, r->tensors, capsules[r->tensors - 1] != Py_None, &batch))
        return NULL;

    pumice_context_set_stream(ctx, (void *)(uintptr_t)stream); // NOLINT(performance-no-int-to-ptr)
    pumice_status failure = PUMICE_OK;
    int64_t failed_index = INT64_MAX;
    for (int64_t run = 0, runs = count_runs(&batch); run < runs; run++) {
        pumice_matrix views[MAX_TENSORS];
        views_of_run(&batch, run, views);
        PyThreadState *thread = PyEval_SaveThread();
        pumice_status status = r->call(ctx, views, option);
        PyEval_RestoreThread(thread);
        if (status < PUMICE_OK || PyErr_CheckSignals())
            return raise_status(ctx, status);
        int64_t index = status == PUMICE_OK ? INT64_MAX : flat_index(&batch, run, pumice_context_failed_member(ctx));
        if (index < failed_index) {
            failed_index = index;
            failure = status;
        }
    }
    return failure == PUMICE_OK ? Py_NewRef(Py_None)
                                : Py_BuildValue("Lis", (long long)failed_index, failure, pumice_status_text(failure));
}

static PyObject *eig(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){5, {2, 1, 2, 2, 0}, call_eig}, arguments);
}

static PyObject *schur(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_routine(&(routine){4, {2, 2, 2, 0}, call_schur}, arguments);
}

static PyObject *allocate(PyObject *Py_UNUSED(module), PyObject *arguments) {
    pumice_context *ctx;
    int type;
    PyObject *lengths;
    if (!PyArg_ParseTuple(arguments, "O&iO!", to_context, &ctx, &type, &PyTuple_Type, &lengths))
        return NULL;
    int64_t shape[MAX_DIMENSIONS], count = 1;
    Py_ssize_t dimensions = PyTuple_Size(lengths);
    for (Py_ssize_t d = 0; d < dimensions; d++) {
        if (d == MAX_DIMENSIONS || (shape[d] = PyLong_AsLongLong(PyTuple_GetItem(lengths, d))) < 0 ||
            __builtin_mul_overflow(count, shape[d], &count))
            return PyErr_Format(PyExc_ValueError, "no array can have the shape %R", lengths);
    }
    pumice_matrix storage;
    pumice_status status = pumice_allocate(ctx, (pumice_type)type, count, 1, 1, &storage);
    return status == PUMICE_OK ? export_tensor(storage, (int)dimensions, shape) : raise_status(ctx, status);
}

static PyObject *wait_for_stream(PyObject *Py_UNUSED(module), PyObject *arguments) {
    pumice_context *ctx;
    if (!PyArg_ParseTuple(arguments, "O&", to_context, &ctx))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    pumice_status status = pumice_context_wait(ctx);
    PyEval_RestoreThread(thread);
    return none_or_raise(ctx, status);
}

static PyObject *tune(PyObject *Py_UNUSED(module), PyObject *arguments) {
    pumice_context *ctx;
    const char *name;
    long long value;
    if (!PyArg_ParseTuple(arguments, "O&zL", to_context, &ctx, &name, &value))
        return NULL;
    return none_or_raise(ctx, pumice_context_tune(ctx, name, value));
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *arguments) {
    pumice_context *ctx;
    pumice_description found;
    if (!PyArg_ParseTuple(arguments, "O&", to_context, &ctx))
        return NULL;
    pumice_status status = pumice_describe(ctx, &found);
    if (status != PUMICE_OK)
        return raise_status(ctx, status);
    return Py_BuildValue("siLNs", found.name, found.processors, (long long)found.memory_bytes,
                         PyBool_FromLong(found.has_library), found.library);
}

static PyObject *use_blas(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path;
    return PyArg_ParseTuple(arguments, "s", &path) ? PyBool_FromLong(pumice_use_blas(path) == PUMICE_OK) : NULL;
}

static PyObject *set_threads(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int count;
    if (!PyArg_ParseTuple(arguments, "i", &count))
        return NULL;
    pumice_set_threads(count);
    return Py_NewRef(Py_None);
}

static PyObject *get_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    return PyLong_FromLong(pumice_get_threads());
}

static PyObject *gpu_count(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    return PyLong_FromLong(pumice_gpu_count());
}

static PyMethodDef functions[] = {
    {"create_context", create_context, METH_VARARGS},
    {"eig", eig, METH_VARARGS},
    {"schur", schur, METH_VARARGS},
    {"allocate", allocate, METH_VARARGS},
    {"wait", wait_for_stream, METH_VARARGS},
    {"tune", tune, METH_VARARGS},
    {"describe", describe, METH_VARARGS},
    {"use_blas", use_blas, METH_VARARGS},
    {"set_threads", set_threads, METH_VARARGS},
    {"get_threads", get_threads, METH_NOARGS},
    {"gpu_count", gpu_count, METH_NOARGS},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pumice._native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddStringConstant(module, "version", PUMICE_VERSION) < 0)
        Py_CLEAR(module);
    return module;
}
