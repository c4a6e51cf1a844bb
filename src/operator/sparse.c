// The memory of compressed rows, and their adjoints.
#include <pthread.h>
#include <string.h>

#include "operator/operator.h"

pumice_status allocate_lasting(pumice_context *ctx, size_t bytes, void *array) {
    void *memory = bytes <= INT64_MAX ? backend_of(ctx->device)->allocate(MAX(bytes, 1)) : NULL;
    memcpy(array, &memory, sizeof memory);
    return memory ? PUMICE_OK : fail(ctx, PUMICE_OUT_OF_MEMORY, "out of memory: %zu bytes were needed", bytes);
}

pumice_status take_lasting_block(pumice_context *ctx, pumice_type type, int64_t rows, pumice_matrix *block) {
    *block = block_at(NULL, type, ctx->device, rows, 1);
    return allocate_lasting(ctx, member_bytes(*block), &block->data);
}

// The segments, starts and indices share one allocation.
pumice_status allocate_rows(pumice_context *ctx, pumice_type type, sparse_rows *a) {
    a->segment_bits = (int)MIN(tuned(ctx, OPERATOR_SEGMENT_BITS, type), 30);
    a->segment_count = 0;
    a->values = NULL;
    size_t indices = a->entries + (a->entries >> a->segment_bits) + 1;
    TRY(allocate_lasting(ctx, (a->rows + 1) * sizeof *a->starts + indices * sizeof *a->indices, &a->starts));
    a->indices = (int32_t *)(a->starts + a->rows + 1);
    a->segments = a->indices + a->entries;
    return allocate_lasting(ctx, (a->entries + 1) * value_bytes(type, a->format), &a->values);
}

void free_rows(pumice_device device, sparse_rows *a) {
    pumice_free((pumice_matrix){a->starts, .location = device});
    pumice_free((pumice_matrix){a->values, .location = device});
    *a = (sparse_rows){0};
}

pumice_status move_rows(pumice_context *ctx, pumice_type type, sparse_rows from, sparse_rows to) {
    TRY(move_bytes(ctx, from.starts, to.starts, (from.rows + 1) * sizeof *from.starts));
    TRY(move_bytes(ctx, from.indices, to.indices, from.entries * sizeof *from.indices));
    return move_bytes(ctx, from.values, to.values, from.entries * value_bytes(type, from.format));
}

pumice_status take_rows(scratch *memory, pumice_device device, pumice_type type, sparse_rows *a) {
    TRY(take_bytes(memory, device, (a->rows + 2) * sizeof *a->starts, &a->starts));
    TRY(take_bytes(memory, device, a->entries * sizeof *a->indices, &a->indices));
    return take_bytes(memory, device, a->entries * value_bytes(type, a->format), &a->values);
}

// A counting sort by column, which leaves each new row in order. The sign is the top bit of a part in every format.
static void conjugate_and_transpose(pumice_type type, sparse_rows a, sparse_rows adjoint) {
    size_t size = value_bytes(type, a.format);
    size_t sign_byte = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? size - 1 : size / 2;
    int64_t *places = adjoint.starts + 1;
    memset(adjoint.starts, 0, (adjoint.rows + 2) * sizeof *places);
    for (int64_t e = 0; e < a.entries; e++)
        places[a.indices[e] + 1]++;
    for (int64_t j = 0; j < a.columns; j++)
        places[j + 1] += places[j];
    for (int64_t i = 0; i < a.rows; i++) {
        for (int64_t e = a.starts[i]; e < a.starts[i + 1]; e++) {
            int64_t place = places[a.indices[e]]++;
            unsigned char *value = memcpy((char *)adjoint.values + place * size, (char *)a.values + e * size, size);
            value[sign_byte] ^= is_complex_type(type) ? 0x80 : 0;
            adjoint.indices[place] = (int32_t)i;
        }
    }
}

// Only matrices that have not been narrowed can have duplicates.
static void add_duplicates(pumice_type type, sparse_rows *a) {
    size_t size = value_bytes(type, a->format);
    int parts = is_complex_type(type) ? 2 : 1;
    int64_t kept = 0;
    for (int64_t i = 0, e = 0; i < a->rows; i++) {
        for (a->starts[i] = kept; e < a->starts[i + 1]; e++) {
            bool repeats = kept > a->starts[i] && a->indices[kept - 1] == a->indices[e];
            for (int part = 0; repeats && part < parts; part++)
                if (is_single(type))
                    ((float *)a->values)[(kept - 1) * parts + part] += ((float *)a->values)[e * parts + part];
                else
                    ((double *)a->values)[(kept - 1) * parts + part] += ((double *)a->values)[e * parts + part];
            if (!repeats && kept < e) {
                a->indices[kept] = a->indices[e];
                memcpy((char *)a->values + kept * size, (char *)a->values + e * size, size);
            }
            kept += !repeats;
        }
    }
    a->starts[a->rows] = a->entries = kept;
}

pumice_status adjoint_rows(pumice_context *ctx, pumice_type type, sparse_rows a, sparse_rows *adjoint) {
    SCRATCH(memory, ctx);
    sparse_rows on_host = a, flipped = {a.columns, a.rows, a.entries, .format = a.format};
    if (ctx->device != PUMICE_CPU) {
        TRY(take_rows(&memory, PUMICE_CPU, type, &on_host));
        TRY(move_rows(ctx, type, a, on_host));
    }
    TRY(take_rows(&memory, PUMICE_CPU, type, &flipped));
    conjugate_and_transpose(type, on_host, flipped);
    add_duplicates(type, &flipped);
    sparse_rows made = flipped;
    pumice_status status = allocate_rows(ctx, type, &made);
    if (status == PUMICE_OK)
        status = move_rows(ctx, type, flipped, made);
    if (status == PUMICE_OK && ctx->device != PUMICE_CPU)
        status = kernels_for(ctx, type)->list_segments(ctx, &made);
    if (status != PUMICE_OK)
        free_rows(ctx->device, &made);
    *adjoint = made;
    return status;
}

pumice_status need_rows(pumice_context *ctx, term *t, bool adjoint) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (__atomic_load_n(&t->has_rows[adjoint], __ATOMIC_ACQUIRE))
        return PUMICE_OK;
    pthread_mutex_lock(&lock);
    pumice_status status =
        t->has_rows[adjoint] ? PUMICE_OK : adjoint_rows(ctx, t->type, t->stored[!adjoint], &t->stored[adjoint]);
    __atomic_store_n(&t->has_rows[adjoint], status == PUMICE_OK, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
    return status;
}
