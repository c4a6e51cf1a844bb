// Finds the plan that _repeat.py made for a call, and follows it on other arrays of the same layouts.
#include "numpy_abi.h"
#include "routine.h"

#include <string.h>

#define MOST_SIGNATURE_WORDS 256
#define MOST_ARGUMENTS 32
#define WIDEST_ENTRY 16

enum { IS_NONE, IS_FLAG, IS_INTEGER, IS_FLOAT, IS_TEXT, IS_TENSOR };

// The fields of the tuples that _repeat.py makes.
enum { FUNCTION, PLANS, RECORD, EXPLAIN, JOURNAL, PER_THREAD };
enum { ARRAY_CLASS, EXPORT, STREAM, MARKS };
enum { CALL, CONTEXT, MAKERS, PLACES, STAGES };

typedef struct {
    int64_t words[MOST_SIGNATURE_WORDS];
    size_t used;
} signature;

// Where the arguments start, and then the results. NULL for what is no array.
typedef struct {
    char *of[MOST_ARGUMENTS + MAX_TENSORS];
    Py_ssize_t count;
} addresses;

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

// All that a routine can see of an array but its values: that includes its alignment, and which others start with it.
static bool append_array(signature *s, addresses *starts, char *address, int32_t kind, size_t bytes, const void *shape,
                         const void *strides) {
    starts->of[starts->count++] = address;
    if (!address || !s)
        return address;
    int32_t twin = 0;
    while (starts->of[twin] != address)
        twin++;
    int32_t head[] = {kind, twin * WIDEST_ENTRY + (int32_t)((uintptr_t)address % WIDEST_ENTRY)};
    return append(s, IS_TENSOR, head, sizeof head) && append(s, IS_TENSOR, shape, bytes) &&
           append(s, IS_TENSOR, strides, strides ? bytes : 0);
}

// Notes where the array starts, and signs it if there is a signature. Without an export it is NumPy's.
static bool read_array(PyObject *export, PyObject *array, addresses *starts, signature *s) {
    if (export == Py_None) {
        const numpy_array *a = (const numpy_array *)array;
        return append_array(s, starts, a->data, a->type->number << 8 | a->type->byte_order, a->ndim * sizeof *a->shape,
                            a->shape, a->strides);
    }
    PyObject *capsule = PyObject_CallFunctionObjArgs(export, array, NULL);
    const dl_tensor *t = capsule ? borrow_tensor(capsule) : NULL;
    bool is_plain =
        t && t->lanes == 1 &&
        append_array(s, starts, address_of(t), t->device_type << 24 | t->device_id << 16 | t->code << 8 | t->bits,
                     t->ndim * sizeof *t->shape, t->shape, t->strides);
    Py_XDECREF(capsule);
    return is_plain;
}

static bool append_value(signature *s, PyObject *value) {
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

// The key of a call's plan. NULL if it can have none, and then an exception may be set.
static PyObject *sign(PyObject *setting, PyObject *arguments, PyObject *options, addresses *starts) {
    signature s;
    s.used = starts->count = 0;
    PyObject *array_class = PyTuple_GetItem(setting, ARRAY_CLASS);
    Py_ssize_t length = PyTuple_Size(arguments), position = 0;
    int64_t head[] = {(intptr_t)array_class, PyLong_AsLongLong(PyTuple_GetItem(setting, MARKS)), length};
    bool is_plain = length <= MOST_ARGUMENTS && append(&s, IS_INTEGER, head, sizeof head);
    for (Py_ssize_t k = 0; is_plain && k < length && !PyErr_Occurred(); k++) {
        PyObject *value = PyTuple_GetItem(arguments, k);
        if ((PyObject *)Py_TYPE(value) == array_class)
            is_plain = read_array(PyTuple_GetItem(setting, EXPORT), value, starts, &s);
        else
            starts->of[starts->count++] = NULL, is_plain = append_value(&s, value);
    }
    for (PyObject *name, *value; is_plain && PyDict_Next(options, &position, &name, &value);)
        is_plain = append_value(&s, name) && append_value(&s, value);
    if (!is_plain || PyErr_Occurred())
        return NULL;
    return PyBytes_FromStringAndSize((const char *)s.words, (Py_ssize_t)(s.used * sizeof *s.words));
}

// The arguments, and then new results.
static PyObject *make_pool(PyObject *makers, PyObject *export, PyObject *arguments, addresses *starts) {
    Py_ssize_t given = starts->count, count = given + PyTuple_Size(makers);
    PyObject *pool = PyList_New(count);
    for (Py_ssize_t k = 0; pool && k < count; k++) {
        PyObject *item = k < given ? Py_NewRef(PyTuple_GetItem(arguments, k))
                                   : PyObject_CallNoArgs(PyTuple_GetItem(makers, k - given));
        if (!item || PyList_SetItem(pool, k, item) < 0 || (k >= given && !read_array(export, item, starts, NULL)))
            Py_CLEAR(pool);
    }
    return pool;
}

// Returns None, or the first failure.
static PyObject *run_plan(PyObject *plan, PyObject *context, PyObject *setting, const addresses *starts) {
    pumice_context *ctx;
    const prepared_call *call = PyCapsule_GetPointer(PyTuple_GetItem(plan, CALL), PREPARED_NAME);
    if (!call || !to_context(context, &ctx))
        return NULL;
    char *data[MAX_TENSORS] = {0};
    for (int k = 0; k < call->batch.tensors; k++)
        if (call->batch.views[k].data)
            data[k] = starts->of[PyLong_AsSsize_t(PyTuple_GetItem(PyTuple_GetItem(plan, PLACES), k))];
    unsigned long long stream = PyLong_AsUnsignedLongLong(PyTuple_GetItem(setting, STREAM));
    return PyErr_Occurred() ? NULL : run_prepared(call, data, ctx, stream);
}

// Takes over the reference to the pool.
static PyObject *pass_through(PyObject *stages, PyObject *pool) {
    for (Py_ssize_t k = 0; pool && k < PyTuple_Size(stages); k++) {
        PyObject *next = PyObject_CallFunctionObjArgs(PyTuple_GetItem(stages, k), pool, NULL);
        Py_DECREF(pool);
        pool = next;
    }
    return pool;
}

// A borrowed attribute of a thread's own object. NULL with an exception set.
static PyObject *attribute(PyObject *owner, const char *name, PyObject **interned) {
    *interned = *interned ? *interned : PyUnicode_InternFromString(name);
    PyObject *value = *interned ? PyObject_GetAttr(owner, *interned) : NULL;
    Py_XDECREF(value);
    return value;
}

enum { REPEATER, SETTING, ARGUMENTS, OPTIONS, GIVEN };

// Whatever went wrong on the short way, the function itself handles or reports; but Ctrl-C is passed on.
static PyObject *call_plainly(PyObject *const *given) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return NULL;
    PyErr_Clear();
    return PyObject_Call(PyTuple_GetItem(given[REPEATER], FUNCTION), given[ARGUMENTS], given[OPTIONS]);
}

static PyObject *follow(PyObject *plan, PyObject *const *given, addresses *starts) {
    static PyObject *name;
    PyObject *contexts = attribute(PyTuple_GetItem(given[REPEATER], PER_THREAD), "contexts", &name);
    PyObject *context = contexts ? PyDict_GetItemWithError(contexts, PyTuple_GetItem(plan, CONTEXT)) : NULL;
    PyObject *export = PyTuple_GetItem(given[SETTING], EXPORT);
    PyObject *pool = context ? make_pool(PyTuple_GetItem(plan, MAKERS), export, given[ARGUMENTS], starts) : NULL;
    if (!pool)
        return call_plainly(given);
    PyObject *failure = run_plan(plan, context, given[SETTING], starts);
    if (failure == Py_None) {
        Py_DECREF(failure);
        return pass_through(PyTuple_GetItem(plan, STAGES), pool);
    }
    Py_DECREF(pool);
    PyObject *outcome = failure ? PyObject_CallFunctionObjArgs(PyTuple_GetItem(given[REPEATER], EXPLAIN), failure,
                                                               given[ARGUMENTS], given[OPTIONS], NULL)
                                : NULL;
    Py_XDECREF(failure);
    return outcome;
}

static PyObject *repeat(PyObject *Py_UNUSED(module), PyObject *const *given, Py_ssize_t count) {
    if (count != GIVEN)
        return PyErr_Format(PyExc_TypeError, "expected %d arguments", GIVEN);
    static PyObject *name;
    addresses starts;
    bool is_free = attribute(PyTuple_GetItem(given[REPEATER], JOURNAL), "calls", &name) == Py_None;
    PyObject *key = is_free ? sign(given[SETTING], given[ARGUMENTS], given[OPTIONS], &starts) : NULL;
    PyObject *plan = key ? Py_XNewRef(PyDict_GetItem(PyTuple_GetItem(given[REPEATER], PLANS), key)) : NULL;
    PyObject *outcome = !key || plan == Py_False ? call_plainly(given)
                        : plan && plan != Py_True
                            ? follow(plan, given, &starts)
                            : PyObject_CallFunctionObjArgs(PyTuple_GetItem(given[REPEATER], RECORD), key,
                                                           PyTuple_GetItem(given[SETTING], MARKS), given[ARGUMENTS],
                                                           given[OPTIONS], NULL);
    Py_XDECREF(plan);
    Py_XDECREF(key);
    return outcome;
}

static PyObject *address(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const dl_tensor *tensor = borrow_tensor(capsule);
    return tensor ? PyLong_FromVoidPtr(address_of(tensor)) : NULL;
}

PyMethodDef repeat_functions[] = {
    {"address", address, METH_O},
    {"repeat", (PyCFunction)(void (*)(void))repeat, METH_FASTCALL},
    {NULL},
};
