#include "core/view.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/context.h"

static const struct {
    const char *name;
    size_t size;
} types[] = {{"float32", 4}, {"float64", 8},  {"complex64", 8},     {"complex128", 16}, {"int32", 4},
             {"float16", 2}, {"bfloat16", 2}, {"float8_e4m3fn", 1}, {"float8_e5m2", 1}};

static bool is_type(pumice_type type) { return (unsigned)type < (unsigned)LENGTH(types); }

size_t pumice_type_size(pumice_type type) { return is_type(type) ? types[type].size : 0; }
const char *pumice_type_name(pumice_type type) { return is_type(type) ? types[type].name : "an unknown type"; }

pumice_type pumice_complex_type(pumice_type type) {
    return type == PUMICE_FLOAT64 || type == PUMICE_COMPLEX128 ? PUMICE_COMPLEX128 : PUMICE_COMPLEX64;
}

pumice_type pumice_real_type(pumice_type type) {
    return type == PUMICE_COMPLEX64 ? PUMICE_FLOAT32 : type == PUMICE_COMPLEX128 ? PUMICE_FLOAT64 : type;
}

pumice_matrix pumice_row_major(void *data, pumice_type type, int64_t rows, int64_t columns, int64_t batch) {
    return (pumice_matrix){
        data, type, PUMICE_CPU, rows, columns, batch, columns, 1, (int64_t)((uint64_t)rows * columns)};
}

pumice_matrix pumice_column_major(void *data, pumice_type type, int64_t rows, int64_t columns, int64_t batch) {
    int64_t lines = columns, line_length = rows;
    return transpose(pumice_row_major(data, type, lines, line_length, batch));
}

pumice_matrix pumice_none(void) { return (pumice_matrix){0}; }

pumice_matrix pumice_members(pumice_matrix a, int64_t first, int64_t count) {
    if (is_none(a))
        return a;
    if (a.data)
        a.data = (char *)a.data + first * a.batch_stride * (int64_t)pumice_type_size(a.type);
    a.batch = count;
    return a;
}

pumice_matrix transpose(pumice_matrix a) {
    return (pumice_matrix){a.data,  a.type,          a.location,   a.columns,     a.rows,
                           a.batch, a.column_stride, a.row_stride, a.batch_stride};
}

pumice_matrix block_of(pumice_matrix a, int64_t row, int64_t column, int64_t rows, int64_t columns) {
    a.data = (char *)a.data + entry_index(&a, 0, row, column) * (int64_t)pumice_type_size(a.type);
    a.rows = rows;
    a.columns = columns;
    return a;
}

static size_t saturating_product(size_t x, size_t y) {
    size_t product;
    return __builtin_mul_overflow(x, y, &product) ? SIZE_MAX : product;
}

size_t member_bytes(pumice_matrix a) {
    return saturating_product(saturating_product(a.rows, a.columns), pumice_type_size(a.type));
}

size_t total_bytes(pumice_matrix a) { return saturating_product(member_bytes(a), a.batch); }

bool same_layout(pumice_matrix a, pumice_matrix b) {
    return (a.rows == 1 || a.row_stride == b.row_stride) && (a.columns == 1 || a.column_stride == b.column_stride) &&
           (a.batch == 1 || a.batch_stride == b.batch_stride);
}

pumice_matrix gapless_like(pumice_matrix a, pumice_device location) {
    bool by_columns = llabs(a.row_stride) < llabs(a.column_stride);
    pumice_matrix like =
        (by_columns ? pumice_column_major : pumice_row_major)(NULL, a.type, a.rows, a.columns, a.batch);
    like.location = location;
    return like;
}

typedef struct {
    int64_t length, stride;
} axis;

typedef struct {
    axis of[3];
} axes;

static axes axes_of(pumice_matrix a) {
    return (axes){{{a.rows, a.row_stride}, {a.columns, a.column_stride}, {a.batch, a.batch_stride}}};
}

// The first byte of a view, or with `upward` the one past its last.
static uintptr_t bound(pumice_matrix a, bool upward) {
    axes all = axes_of(a);
    uintptr_t elements = upward;
    for (int k = 0; k < 3; k++)
        if ((all.of[k].stride > 0) == upward)
            elements += (uintptr_t)(all.of[k].length - 1) * (uintptr_t)all.of[k].stride;
    return (uintptr_t)a.data + elements * pumice_type_size(a.type);
}

bool may_overlap(pumice_matrix a, pumice_matrix b) {
    return a.location == b.location && !is_empty(a) && !is_empty(b) && bound(a, false) < bound(b, true) &&
           bound(b, false) < bound(a, true);
}

// Each axis must step over all that the axes with shorter steps reach.
static bool has_distinct_entries(pumice_matrix a) {
    axes all = axes_of(a);
    for (int k = 0; k < 3; k++) {
        uint64_t reach = 0, step = llabs(all.of[k].stride);
        for (int other = 0; other < 3; other++)
            if (other != k && (uint64_t)llabs(all.of[other].stride) <= step)
                reach += (uint64_t)(all.of[other].length - 1) * llabs(all.of[other].stride);
        if (all.of[k].length > 1 && step <= reach)
            return false;
    }
    return true;
}

pumice_status check_view(pumice_context *ctx, const char *name, pumice_matrix a, bool is_written) {
    if (!is_type(a.type))
        return fail(ctx, PUMICE_BAD_TYPE, "%s has an unknown type, %d", name, (int)a.type);
    if (a.rows < 0 || a.columns < 0 || a.batch < 0 || total_bytes(a) > INT64_MAX)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "%s has a negative or impossible size", name);
    if (a.location < 0)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "%s has an unknown location, %d", name, (int)a.location);
    if (is_empty(a))
        return PUMICE_OK;
    if (!a.data)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "%s has no data", name);
    size_t alignment = pumice_type_size(a.type) / (is_complex_type(a.type) && a.location == PUMICE_CPU ? 2 : 1);
    if ((uintptr_t)a.data % alignment != 0)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "%s is not aligned to %zu bytes", name, alignment);
    if (is_written && !has_distinct_entries(a))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "%s is an output, but its strides make entries share memory", name);
    return PUMICE_OK;
}

pumice_status check_floating(pumice_context *ctx, const char *name, pumice_matrix a) {
    if ((unsigned)a.type < FLOATING_TYPES)
        return PUMICE_OK;
    return fail(ctx, PUMICE_BAD_TYPE, "%s must be float32, float64, complex64 or complex128, not %s", name,
                pumice_type_name(a.type));
}

pumice_status check_shape(pumice_context *ctx, const char *name, pumice_matrix a, pumice_type type, int64_t rows,
                          int64_t columns, int64_t batch) {
    if (a.rows != rows || a.columns != columns)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "%s must be %" PRId64 " x %" PRId64 ", not %" PRId64 " x %" PRId64, name,
                    rows, columns, a.rows, a.columns);
    if (a.batch != batch)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "%s must be a batch of %" PRId64 ", not of %" PRId64, name, batch,
                    a.batch);
    if (a.type != type)
        return fail(ctx, PUMICE_BAD_TYPE, "%s must be %s, not %s", name, pumice_type_name(type),
                    pumice_type_name(a.type));
    return PUMICE_OK;
}
