// What _repeat.py needs to make a call again on other arrays of the same layouts.
#include "routine.h"

#include <string.h>

#define MOST_SIGNATURE_WORDS 256
#define MOST_ARGUMENTS 32
#define WIDEST_ENTRY 16

enum { IS_NONE, IS_FLAG, IS_INTEGER, IS_FLOAT, IS_TEXT, IS_TENSOR };

typedef struct {
    int64_t words[MOST_SIGNATURE_WORDS];
    size_t used;
    int tensors;
    const char *addresses[MOST_ARGUMENTS];
} signature;

static bool append(signature *s, int64_t tag, const void *bytes, size_t count) {
    size_t words = (count + sizeof(int64_t) - 1) / sizeof(int64_t);
    if (s->used + 1 + words > MOST_SIGNATURE_WORDS)
        return false;
    s->words[s->used + words] = 0;
    s->words[s->used] = tag | (int64_t)count << 8;
    if (count > 0)
        memcpy(s->words + s->used + 1, bytes, count);
    s->used += 1 + words;
    return true;
}

// All that a routine can see of a tensor but its values: that includes its alignment, and which others start with it.
static bool append_tensor(signature *s, const dl_tensor *tensor) {
    const char *address = s->addresses[s->tensors] = address_of(tensor);
    int twin = 0;
    while (s->addresses[twin] != address)
        twin++;
    s->tensors++;
    int32_t kind[] = {tensor->device_type,
                      tensor->device_id,
                      tensor->code,
                      tensor->bits,
                      tensor->lanes,
                      twin,
                      (int32_t)((uintptr_t)address % WIDEST_ENTRY)};
    size_t bytes = tensor->ndim * sizeof(int64_t);
    return address && append(s, IS_TENSOR, kind, sizeof kind) && append(s, IS_TENSOR, tensor->shape, bytes) &&
           append(s, IS_TENSOR, tensor->strides, tensor->strides ? bytes : 0);
}

static bool append_value(signature *s, PyObject *value) {
    if (PyCapsule_CheckExact(value)) {
        const dl_tensor *tensor = borrow_tensor(value);
        return tensor && append_tensor(s, tensor);
    }
    if (PyUnicode_CheckExact(value)) {
        Py_ssize_t length;
        const char *text = PyUnicode_AsUTF8AndSize(value, &length);
        return text && append(s, IS_TEXT, text, length);
    }
    if (PyFloat_CheckExact(value))
        return append(s, IS_FLOAT, &(double){PyFloat_AsDouble(value)}, sizeof(double));
    if (PyLong_CheckExact(value) || PyBool_Check(value))
        return append(s, PyBool_Check(value) ? IS_FLAG : IS_INTEGER, &(int64_t){PyLong_AsLongLong(value)},
                      sizeof(int64_t));
    return value == Py_None && append(s, IS_NONE, NULL, 0);
}

static PyObject *sign(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    signature s;
    s.used = s.tensors = 0;
    bool is_plain = count == 2 && PyList_CheckExact(arguments[0]) && PyDict_CheckExact(arguments[1]);
    Py_ssize_t length = is_plain ? PyList_Size(arguments[0]) : 0, position = 0;
    is_plain = is_plain && length <= MOST_ARGUMENTS && append(&s, IS_INTEGER, &length, sizeof length);
    for (Py_ssize_t k = 0; is_plain && k < length; k++)
        is_plain = append_value(&s, PyList_GetItem(arguments[0], k));
    for (PyObject *name, *value; is_plain && PyDict_Next(arguments[1], &position, &name, &value);)
        is_plain = !PyCapsule_CheckExact(value) && append_value(&s, name) && append_value(&s, value);
    if (is_plain && !PyErr_Occurred())
        return PyBytes_FromStringAndSize((const char *)s.words, (Py_ssize_t)(s.used * sizeof *s.words));
    PyErr_Clear();
    return Py_NewRef(Py_None);
}

static PyObject *address(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const dl_tensor *tensor = borrow_tensor(capsule);
    return tensor ? PyLong_FromVoidPtr(address_of(tensor)) : NULL;
}

// Makes each result, and appends its capsule to the others.
static bool make_results(PyObject *makers, PyObject *export, PyObject *results, PyObject *capsules) {
    bool is_made = true;
    for (Py_ssize_t k = 0; is_made && k < PyTuple_Size(makers); k++) {
        PyObject *result = PyObject_CallNoArgs(PyTuple_GetItem(makers, k));
        PyObject *capsule = result ? PyObject_CallFunctionObjArgs(export, result, NULL) : NULL;
        is_made = capsule && PyList_Append(results, result) == 0 && PyList_Append(capsules, capsule) == 0;
        Py_XDECREF(result);
        Py_XDECREF(capsule);
    }
    return !PyErr_Occurred();
}

static bool move_tensors(tensor_batch *batch, PyObject *places, PyObject *capsules) {
    for (int k = 0; k < batch->tensors; k++) {
        if (!batch->views[k].data)
            continue;
        PyObject *place = PyTuple_GetItem(places, k);
        PyObject *capsule = place ? PyList_GetItem(capsules, PyLong_AsSsize_t(place)) : NULL;
        const dl_tensor *tensor = capsule ? borrow_tensor(capsule) : NULL;
        if (!tensor)
            return false;
        batch->views[k].data = address_of(tensor);
    }
    return true;
}

// Returns the results, or None if a member failed.
static PyObject *repeat(PyObject *Py_UNUSED(module), PyObject *const *given, Py_ssize_t count) {
    enum { CALL, CONTEXT, STREAM, PLACES, CAPSULES, MAKERS, EXPORT, COUNT };
    if (count != COUNT)
        return PyErr_Format(PyExc_TypeError, "expected %d arguments", COUNT);
    pumice_context *ctx;
    const prepared_call *prepared = PyCapsule_GetPointer(given[CALL], PREPARED_NAME);
    if (!prepared || !to_context(given[CONTEXT], &ctx))
        return NULL;
    prepared_call call = *prepared;
    unsigned long long stream = PyLong_AsUnsignedLongLong(given[STREAM]);
    PyObject *results = PyErr_Occurred() ? NULL : PyList_New(0);
    bool is_ready = results && make_results(given[MAKERS], given[EXPORT], results, given[CAPSULES]) &&
                    move_tensors(&call.batch, given[PLACES], given[CAPSULES]);
    PyObject *failure = is_ready ? run_prepared(&call, ctx, stream) : NULL;
    PyObject *outcome = failure ? Py_NewRef(failure == Py_None ? results : Py_None) : NULL;
    Py_XDECREF(failure);
    Py_XDECREF(results);
    return outcome;
}

PyMethodDef repeat_functions[] = {
    {"signature", (PyCFunction)(void (*)(void))sign, METH_FASTCALL},
    {"address", address, METH_O},
    {"repeat", (PyCFunction)(void (*)(void))repeat, METH_FASTCALL},
    {NULL},
};
