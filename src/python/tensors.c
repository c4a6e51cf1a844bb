#include "tensors.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    uint8_t code, bits;
} dl_types[] = {[PUMICE_FLOAT32] = {DL_FLOAT, 32},
                [PUMICE_FLOAT64] = {DL_FLOAT, 64},
                [PUMICE_COMPLEX64] = {DL_COMPLEX, 64},
                [PUMICE_COMPLEX128] = {DL_COMPLEX, 128},
                [PUMICE_INT32] = {DL_INT, 32},
                [PUMICE_FLOAT16] = {DL_FLOAT, 16},
                [PUMICE_BFLOAT16] = {DL_BFLOAT, 16},
                [PUMICE_FLOAT8_E4M3] = {DL_FLOAT8_E4M3FN, 8},
                [PUMICE_FLOAT8_E5M2] = {DL_FLOAT8_E5M2, 8}};

dl_tensor *borrow_tensor(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return &((dl_managed *)PyCapsule_GetPointer(capsule, "dltensor"))->tensor;
    dl_versioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (versioned && versioned->major == 1)
        return &versioned->tensor;
    PyErr_SetString(PyExc_TypeError, "expected an unused DLPack capsule of version 0 or 1");
    return NULL;
}

char *address_of(const dl_tensor *tensor) { return tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL; }

bool retype_tensor(PyObject *capsule, pumice_type type) {
    dl_tensor *tensor = borrow_tensor(capsule);
    if (tensor && tensor->bits == 8 * pumice_type_size(type) && tensor->bits > 0) {
        tensor->code = dl_types[type].code;
        return true;
    }
    PyErr_SetString(PyExc_TypeError, "expected a DLPack capsule with entries of that type's size");
    return false;
}

static bool read_kind(const dl_tensor *tensor, pumice_matrix *view) {
    bool on_host = tensor->device_type == DL_CPU || tensor->device_type == DL_CUDA_HOST;
    if (!on_host && tensor->device_type != DL_CUDA && tensor->device_type != DL_CUDA_MANAGED) {
        PyErr_Format(PyExc_TypeError, "only CPU and CUDA arrays are supported, not DLPack device %d",
                     tensor->device_type);
        return false;
    }
    view->location = on_host ? PUMICE_CPU : PUMICE_CUDA(tensor->device_id);
    view->data = address_of(tensor);
    for (view->type = PUMICE_FLOAT32; view->type <= PUMICE_FLOAT8_E5M2; view->type++)
        if (tensor->code == dl_types[view->type].code && tensor->bits == dl_types[view->type].bits &&
            tensor->lanes == 1)
            return true;
    PyErr_SetString(PyExc_TypeError, "unsupported type of array");
    return false;
}

static bool read_tensor(PyObject *capsule, int core, int k, tensor_batch *batch) {
    pumice_matrix *view = &batch->views[k];
    const dl_tensor *tensor = borrow_tensor(capsule);
    if (!tensor || !read_kind(tensor, view))
        return false;
    int outer = tensor->ndim - core;
    if (k == 0 && outer >= 0 && tensor->ndim <= MAX_DIMENSIONS) {
        batch->dimensions = outer;
        for (int d = 0; d < outer; d++)
            batch->lengths[d] = tensor->shape[d];
    }
    bool matches = outer == batch->dimensions && tensor->ndim <= MAX_DIMENSIONS;
    int64_t *strides = batch->strides[k], gapless = 1;
    for (int d = tensor->ndim - 1; matches && d >= 0; gapless *= tensor->shape[d--]) {
        strides[d] = tensor->strides ? tensor->strides[d] : gapless;
        matches = d >= outer || tensor->shape[d] == batch->lengths[d];
    }
    if (!matches) {
        PyErr_SetString(PyExc_ValueError, "the arrays' batch dimensions differ, or there are too many");
        return false;
    }
    view->rows = core > 0 ? tensor->shape[outer] : 1;
    view->row_stride = core > 0 ? strides[outer] : 1;
    view->columns = core > 1 ? tensor->shape[outer + 1] : 1;
    view->column_stride = core > 1 ? strides[outer + 1] : 1;
    view->batch = 1;
    return true;
}

// Merges each dimension into the one before it where every tensor steps evenly across both.
static void merge_dimensions(tensor_batch *batch) {
    int kept = 0;
    for (int d = 0; d < batch->dimensions; d++) {
        if (batch->lengths[d] == 1)
            continue;
        bool merges = kept > 0;
        for (int k = 0; merges && k < batch->tensors; k++)
            merges = batch->strides[k][kept - 1] == batch->strides[k][d] * batch->lengths[d];
        int into = merges ? kept - 1 : kept++;
        batch->lengths[into] = batch->lengths[d] * (merges ? batch->lengths[into] : 1);
        for (int k = 0; k < batch->tensors; k++)
            batch->strides[k][into] = batch->strides[k][d];
    }
    if (kept == 0)
        batch->lengths[kept++] = 1;
    batch->dimensions = kept;
}

bool read_tensors(PyObject *const *capsules, const int *core_dimensions, int count, bool along_last,
                  tensor_batch *batch) {
    *batch = (tensor_batch){.tensors = count};
    for (int k = 0; k < count; k++)
        if (capsules[k] != Py_None && !read_tensor(capsules[k], core_dimensions[k], k, batch))
            return false;
    merge_dimensions(batch);
    for (int d = 0; d < batch->dimensions; d++)
        if (along_last || batch->lengths[d] >= batch->lengths[batch->inner])
            batch->inner = d;
    for (int k = 0; k < count; k++) {
        batch->views[k].batch *= batch->lengths[batch->inner];
        batch->views[k].batch_stride = batch->strides[k][batch->inner];
    }
    return true;
}

bool read_indices(PyObject *capsule, pumice_matrix *view, int *bits) {
    const dl_tensor *tensor = borrow_tensor(capsule);
    if (!tensor)
        return false;
    if (tensor->code != DL_INT || tensor->ndim != 1 ||
        (tensor->strides && tensor->shape[0] > 1 && *tensor->strides != 1)) {
        PyErr_SetString(PyExc_TypeError, "sparse indices must be gapless vectors of signed integers");
        return false;
    }
    dl_tensor as_int32 = *tensor;
    as_int32.bits = 32, *bits = tensor->bits;
    *view = pumice_row_major(NULL, PUMICE_INT32, tensor->shape[0], 1, 1);
    return read_kind(&as_int32, view);
}

int64_t count_runs(const tensor_batch *batch) {
    int64_t runs = batch->lengths[batch->inner] > 0;
    for (int d = 0; d < batch->dimensions; d++)
        runs *= d == batch->inner ? 1 : batch->lengths[d];
    return runs;
}

// The sum over the dimensions of index times stride, for member `member` of a run.
static int64_t position(const tensor_batch *batch, int64_t run, int64_t member, const int64_t *strides) {
    int64_t sum = member * strides[batch->inner];
    for (int d = batch->dimensions - 1; d >= 0; d--) {
        if (d != batch->inner) {
            sum += run % batch->lengths[d] * strides[d];
            run /= batch->lengths[d];
        }
    }
    return sum;
}

void views_of_run(const tensor_batch *batch, char *const *data, int64_t run, pumice_matrix *views) {
    for (int k = 0; k < batch->tensors; k++) {
        views[k] = batch->views[k];
        views[k].data = data[k];
        if (data[k] && run > 0)
            views[k].data =
                data[k] + (int64_t)pumice_type_size(views[k].type) * position(batch, run, 0, batch->strides[k]);
    }
}

int64_t flat_index(const tensor_batch *batch, int64_t run, int64_t member) {
    int64_t strides[MAX_DIMENSIONS] = {0}, stride = 1;
    for (int d = batch->dimensions - 1; d >= 0; stride *= batch->lengths[d--])
        strides[d] = stride;
    return position(batch, run, member, strides);
}

typedef struct {
    dl_managed managed;
    pumice_matrix storage;
    int64_t shape[MAX_DIMENSIONS];
} owned_tensor;

static void delete_tensor(dl_managed *managed) {
    pumice_free(((owned_tensor *)managed)->storage);
    free(managed);
}

// A consumer renames the capsule when it takes the tensor over.
static void delete_unused_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor"))
        delete_tensor(PyCapsule_GetPointer(capsule, "dltensor"));
}

PyObject *export_tensor(pumice_matrix storage, int dimensions, const int64_t *shape) {
    owned_tensor *owned = calloc(1, sizeof *owned);
    if (!owned) {
        pumice_free(storage);
        return PyErr_NoMemory();
    }
    bool on_host = storage.location == PUMICE_CPU;
    owned->storage = storage;
    memcpy(owned->shape, shape, dimensions * sizeof *shape);
    owned->managed.deleter = delete_tensor;
    owned->managed.tensor = (dl_tensor){.data = storage.data,
                                        .device_type = on_host ? DL_CPU : DL_CUDA,
                                        .device_id = on_host ? 0 : storage.location - PUMICE_CUDA(0),
                                        .ndim = dimensions,
                                        .code = dl_types[storage.type].code,
                                        .bits = dl_types[storage.type].bits,
                                        .lanes = 1,
                                        .shape = owned->shape};
    PyObject *capsule = PyCapsule_New(owned, "dltensor", delete_unused_capsule);
    if (!capsule)
        delete_tensor(&owned->managed);
    return capsule;
}

static void delete_part(PyObject *capsule) {
    dl_managed *managed = PyCapsule_GetPointer(capsule, "dltensor");
    Py_DECREF((PyObject *)managed->manager);
    free(managed);
}

PyObject *export_part(PyObject *whole, int64_t first, int dimensions, const int64_t *shape) {
    const dl_tensor *tensor = borrow_tensor(whole);
    owned_tensor *part = tensor ? calloc(1, sizeof *part) : NULL;
    if (!part)
        return tensor ? PyErr_NoMemory() : NULL;
    memcpy(part->shape, shape, dimensions * sizeof *shape);
    dl_tensor *own = &part->managed.tensor;
    *own = *tensor;
    own->ndim = dimensions, own->shape = part->shape, own->strides = NULL;
    own->byte_offset += first * tensor->bits / 8;
    PyObject *capsule = PyCapsule_New(part, "dltensor", delete_part);
    if (capsule)
        part->managed.manager = Py_NewRef(whole);
    else
        free(part);
    return capsule;
}
