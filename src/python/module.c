// pumice._native: the C API on DLPack capsules. _native.pyi gives the signatures.
#include "routine.h"

#include <stdlib.h>

#define WORKSPACE_ALIGNMENT 64

static int is_interrupted(void *user, double fraction_done) {
    (void)user, (void)fraction_done;
    PyGILState_STATE state = PyGILState_Ensure();
    int raised = PyErr_CheckSignals();
    PyGILState_Release(state);
    return raised;
}

// The workspace of a framework's allocator: `user` is a tuple of its two functions.
static void *allocate_through(void *user, size_t bytes, pumice_device device, void *stream) {
    if (device == PUMICE_CPU)
        return aligned_alloc(WORKSPACE_ALIGNMENT, (bytes / WORKSPACE_ALIGNMENT + 1) * WORKSPACE_ALIGNMENT);
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *address = PyObject_CallFunction(PyTuple_GetItem(user, 0), "KK", (unsigned long long)Py_MAX(bytes, 1),
                                              (unsigned long long)(uintptr_t)stream);
    void *memory = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    PyErr_Clear(); // the library reports it
    PyGILState_Release(state);
    return memory;
}

// An exception may be pending, as after Ctrl-C.
static void release_through(void *user, void *memory, pumice_device device, void *Py_UNUSED(stream)) {
    if (device == PUMICE_CPU) {
        free(memory);
        return;
    }
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *kind, *value, *traceback;
    PyErr_Fetch(&kind, &value, &traceback);
    Py_XDECREF(PyObject_CallFunction(PyTuple_GetItem(user, 1), "K", (unsigned long long)(uintptr_t)memory));
    PyErr_Restore(kind, value, traceback);
    PyGILState_Release(state);
}

static void destroy_context(PyObject *capsule) { pumice_context_destroy(PyCapsule_GetPointer(capsule, CONTEXT_NAME)); }

static PyObject *create_context(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int device;
    PyObject *allocator = NULL; // which must outlive the context
    if (!PyArg_ParseTuple(arguments, "i|O!", &device, &PyTuple_Type, &allocator))
        return NULL;
    pumice_context *ctx;
    pumice_status status = pumice_context_create(&ctx, device);
    PyObject *capsule =
        status == PUMICE_OK ? PyCapsule_New(ctx, CONTEXT_NAME, destroy_context) : raise_status(ctx, status);
    if (capsule)
        pumice_context_set_progress(ctx, is_interrupted, NULL);
    else
        pumice_context_destroy(ctx);
    if (capsule && allocator && PyTuple_Size(allocator) == 2)
        pumice_context_set_allocator(ctx, &(pumice_allocator){allocate_through, release_through, allocator});
    return capsule;
}

// False with an exception set.
static bool read_shape(PyObject *lengths, int64_t *shape, int64_t *count) {
    *count = 1;
    for (Py_ssize_t d = 0; d < PyTuple_Size(lengths); d++) {
        if (d == MAX_DIMENSIONS || (shape[d] = PyLong_AsLongLong(PyTuple_GetItem(lengths, d))) < 0 ||
            __builtin_mul_overflow(*count, shape[d], count)) {
            PyErr_Format(PyExc_ValueError, "no array can have the shape %R", lengths);
            return false;
        }
    }
    return true;
}

static PyObject *part(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *whole, *lengths;
    long long first;
    int64_t shape[MAX_DIMENSIONS], count;
    if (!PyArg_ParseTuple(arguments, "OLO!", &whole, &first, &PyTuple_Type, &lengths) ||
        !read_shape(lengths, shape, &count))
        return NULL;
    return export_part(whole, first, (int)PyTuple_Size(lengths), shape);
}

static PyObject *allocate(PyObject *Py_UNUSED(module), PyObject *arguments) {
    pumice_context *ctx;
    int type;
    PyObject *lengths;
    int64_t shape[MAX_DIMENSIONS], count;
    if (!PyArg_ParseTuple(arguments, "O&iO!", to_context, &ctx, &type, &PyTuple_Type, &lengths) ||
        !read_shape(lengths, shape, &count))
        return NULL;
    pumice_matrix storage;
    pumice_status status = pumice_allocate(ctx, (pumice_type)type, count, 1, 1, &storage);
    return status == PUMICE_OK ? export_tensor(storage, (int)PyTuple_Size(lengths), shape) : raise_status(ctx, status);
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
    return Py_BuildValue("siLNsiNN", found.name, found.processors, (long long)found.memory_bytes,
                         PyBool_FromLong(found.has_library), found.library, found.integer_bits,
                         PyBool_FromLong(found.controls_threads), PyBool_FromLong(found.is_serialized));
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
    {"allocate", allocate, METH_VARARGS},
    {"part", part, METH_VARARGS},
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

extern PyMethodDef factor_functions[], matmul_functions[];
extern PyMethodDef eig_functions[], derivative_functions[], repeat_functions[];
extern PyMethodDef eigh_functions[], svd_functions[];
extern PyMethodDef operator_functions[], krylov_functions[], select_functions[], trace_functions[];

static PyMethodDef *const capabilities[] = {
    factor_functions, matmul_functions, eig_functions,    eigh_functions,       svd_functions,    operator_functions,
    trace_functions,  krylov_functions, select_functions, derivative_functions, repeat_functions,
};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddStringConstant(module, "version", PUMICE_VERSION) < 0)
        Py_CLEAR(module);
    for (size_t k = 0; module && k < Py_ARRAY_LENGTH(capabilities); k++)
        if (PyModule_AddFunctions(module, capabilities[k]) < 0)
            Py_CLEAR(module);
    return module;
}
