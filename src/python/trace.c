// The bindings of spectral sums. Arrays of numbers travel as bytes.
#include <string.h>

#include "operator.h"

#define INTERPOLANT_NAME "pumice.interpolant"
#define MAX_REPLICAS 64

typedef struct {
    pumice_context *ctx;
    unsigned long long stream;
    pumice_operator *op;
    pumice_sum sum;
    pumice_sum_options options;
    pumice_replica replicas[MAX_REPLICAS];
    const double *t;
    Py_ssize_t count;
    int kind;
} request;

static int call_function(void *function, double *x, int64_t count) {
    PyGILState_STATE state = PyGILState_Ensure();
    int failed = call_on_numbers(function, x, count, NULL);
    PyGILState_Release(state);
    return failed;
}

static int call_delegate(void *function, const void *plan, size_t plan_bytes, int64_t first, int count, void *answers,
                         size_t answer_bytes) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *task =
        Py_BuildValue("NLi", PyBytes_FromStringAndSize(plan, (Py_ssize_t)plan_bytes), (long long)first, count);
    memset(answers, 0, count * answer_bytes);
    int failed = !task || call_on_numbers(function, answers, (int64_t)(count * answer_bytes / sizeof(double)), task);
    Py_XDECREF(task);
    PyGILState_Release(state);
    return failed;
}

static int to_numbers(PyObject *bytes, const double **numbers, Py_ssize_t *count) {
    *numbers = (const double *)PyBytes_AsString(bytes);
    *count = *numbers ? PyBytes_Size(bytes) / (Py_ssize_t)sizeof **numbers : 0;
    return *numbers != NULL;
}

static int to_sum(PyObject *tuple, pumice_sum *s) {
    PyObject *points;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(tuple, "idp(dddd)OOO&O&", &s->kind, &s->p, &s->gram, &s->c[0], &s->c[1], &s->c[2], &s->c[3],
                          &points, &s->user, to_operator, &s->weight_c, to_operator, &s->weight_d) ||
        !to_numbers(points, &s->points, &count))
        return 0;
    s->point_count = count, s->function = call_function;
    return 1;
}

static int to_options(PyObject *tuple, request *r) {
    pumice_sum_options *o = &r->options;
    PyObject *replicas;
    if (!PyArg_ParseTuple(tuple, "idddKLLLLppO!Oi", &o->method, &o->rtol, &o->atol, &o->confidence, &o->seed,
                          &o->samples, &o->depth, &o->max_samples, &o->max_depth, &o->never_deflate,
                          &o->reorthogonalize, &PyList_Type, &replicas, &o->delegate.user, &o->delegate.most_blocks))
        return 0;
    o->delegate.run = o->delegate.user == Py_None ? NULL : call_delegate;
    if (PyList_Size(replicas) > MAX_REPLICAS) {
        PyErr_Format(PyExc_ValueError, "an operator can have at most %d replicas", MAX_REPLICAS);
        return 0;
    }
    o->replicas = r->replicas;
    for (pumice_replica *next = r->replicas; o->replica_count < PyList_Size(replicas); o->replica_count++, next++)
        if (!PyArg_ParseTuple(PyList_GetItem(replicas, o->replica_count), "O&O&", to_context, &next->ctx, to_operator,
                              &next->op))
            return 0;
    return 1;
}

static bool read_request(PyObject *arguments, request *r) {
    PyObject *t;
    return PyArg_ParseTuple(arguments, "O&KO&O&O&O|i", to_context, &r->ctx, &r->stream, to_operator, &r->op, to_sum,
                            &r->sum, to_options, r, &t, &r->kind) &&
           to_numbers(t, &r->t, &r->count);
}

static PyObject *spectral_sum(PyObject *Py_UNUSED(module), PyObject *arguments) {
    request r = {0};
    if (!read_request(arguments, &r))
        return NULL;
    Py_ssize_t outputs = r.count * (r.sum.kind == PUMICE_DENSITY ? r.sum.point_count : 1);
    pumice_estimate *estimates = PyMem_Calloc(outputs + 1, sizeof *estimates);
    if (!estimates)
        return PyErr_NoMemory();
    PyThreadState *thread = begin_call(r.ctx, r.stream);
    pumice_status status = pumice_spectral_sum(r.ctx, r.op, &r.sum, r.t, r.count, &r.options, estimates);
    PyObject *list = end_call(r.ctx, thread, status) ? PyList_New(outputs) : NULL;
    for (Py_ssize_t k = 0; list && k < outputs; k++) {
        pumice_estimate e = estimates[k];
        PyObject *item = Py_BuildValue("ddiLLLi", e.value, e.error, e.converged, (long long)e.samples,
                                       (long long)e.depth, (long long)e.deflated, e.method);
        if (!item || PyList_SetItem(list, k, item) < 0)
            Py_CLEAR(list);
    }
    PyMem_Free(estimates);
    return list;
}

static PyObject *sample_block(PyObject *Py_UNUSED(module), PyObject *arguments) {
    request r = {0};
    PyObject *plan;
    long long block;
    Py_ssize_t answer_bytes;
    if (!PyArg_ParseTuple(arguments, "O&KO&O&SLn", to_context, &r.ctx, &r.stream, to_operator, &r.op, to_sum, &r.sum,
                          &plan, &block, &answer_bytes))
        return NULL;
    PyObject *answer = PyBytes_FromStringAndSize(NULL, answer_bytes);
    if (!answer)
        return NULL;
    char *given = PyBytes_AsString(plan), *wanted = PyBytes_AsString(answer);
    size_t plan_bytes = PyBytes_Size(plan);
    PyThreadState *thread = begin_call(r.ctx, r.stream);
    if (!end_call(r.ctx, thread,
                  pumice_sample_block(r.ctx, r.op, &r.sum, given, plan_bytes, block, wanted, answer_bytes)))
        Py_CLEAR(answer);
    return answer;
}

static void destroy_interpolant(PyObject *capsule) {
    pumice_interpolant_destroy(PyCapsule_GetPointer(capsule, INTERPOLANT_NAME));
}

static PyObject *interpolate(PyObject *Py_UNUSED(module), PyObject *arguments) {
    request r = {0};
    if (!read_request(arguments, &r))
        return NULL;
    pumice_interpolant *g;
    int converged;
    PyThreadState *thread = begin_call(r.ctx, r.stream);
    pumice_status status =
        pumice_interpolate(r.ctx, r.op, &r.sum, r.t, r.count, (pumice_interpolation)r.kind, &r.options, &g, &converged);
    if (!end_call(r.ctx, thread, status))
        return NULL;
    PyObject *capsule = PyCapsule_New(g, INTERPOLANT_NAME, destroy_interpolant);
    if (!capsule)
        pumice_interpolant_destroy(g);
    return Py_BuildValue("Ni", capsule, converged);
}

static PyObject *interpolant_at(PyObject *Py_UNUSED(module), PyObject *arguments) {
    request r = {0};
    PyObject *capsule, *t;
    if (!PyArg_ParseTuple(arguments, "O&KOO", to_context, &r.ctx, &r.stream, &capsule, &t) ||
        !to_numbers(t, &r.t, &r.count))
        return NULL;
    const pumice_interpolant *g = PyCapsule_GetPointer(capsule, INTERPOLANT_NAME);
    PyObject *values = g ? PyBytes_FromStringAndSize(NULL, PyBytes_Size(t)) : NULL;
    if (!values)
        return NULL;
    int converged = 0;
    double *numbers = (double *)PyBytes_AsString(values);
    PyThreadState *thread = begin_call(r.ctx, r.stream);
    if (!end_call(r.ctx, thread, pumice_interpolant_at(r.ctx, g, r.t, r.count, numbers, &converged)))
        Py_CLEAR(values);
    return Py_BuildValue("Ni", values, converged);
}

PyMethodDef trace_functions[] = {
    {"spectral_sum", spectral_sum, METH_VARARGS},
    {"sample_block", sample_block, METH_VARARGS},
    {"interpolate", interpolate, METH_VARARGS},
    {"interpolant_at", interpolant_at, METH_VARARGS},
    {NULL},
};
