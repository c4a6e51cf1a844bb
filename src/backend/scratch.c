#include "backend/scratch.h"

#include <string.h>

void release_scratch(scratch *memory) {
    while (memory->count > 0) {
        memory->count--;
        release_workspace(memory->ctx, memory->devices[memory->count], memory->arrays[memory->count]);
    }
}

pumice_status take_bytes(scratch *memory, pumice_device device, size_t bytes, void *array) {
    if (memory->count == SCRATCH_ARRAYS || bytes > INT64_MAX)
        return fail(memory->ctx, PUMICE_OUT_OF_MEMORY, "out of memory: the workspace would be too large");
    void *taken;
    TRY(acquire_workspace(memory->ctx, device, MAX(bytes, 1), &taken));
    memory->devices[memory->count] = device;
    memory->arrays[memory->count++] = taken;
    memcpy(array, &taken, sizeof taken);
    return PUMICE_OK;
}

pumice_matrix block_at(void *data, pumice_type type, pumice_device location, int64_t rows, int64_t columns) {
    pumice_matrix block = pumice_row_major(data, type, rows, columns, 1);
    block.location = location;
    return block;
}

pumice_status take_block(scratch *memory, pumice_type type, pumice_device location, int64_t rows, int64_t columns,
                         pumice_matrix *block) {
    *block = block_at(NULL, type, location, rows, columns);
    return take_bytes(memory, location, member_bytes(*block), &block->data);
}

pumice_matrix take_columns(arena *memory, pumice_matrix like, pumice_type type, int64_t rows, int64_t columns) {
    pumice_matrix a = pumice_column_major(NULL, type, rows, columns, like.batch);
    a.location = like.location;
    a.data = arena_take(memory, total_bytes(a), 1, 0);
    return a;
}

bool can_wait(pumice_context *ctx, pumice_device device) {
    return device == PUMICE_CPU || !cuda_backend.is_capturing(ctx);
}

pumice_status read_back(pumice_context *ctx, pumice_device device, const void *from, void *to, size_t bytes) {
    if (device != PUMICE_CPU)
        return cuda_backend.transfer(ctx, from, to, bytes);
    memcpy(to, from, bytes);
    return PUMICE_OK;
}

pumice_status move_bytes(pumice_context *ctx, const void *from, void *to, size_t bytes) {
    return bytes > 0 ? read_back(ctx, ctx->device, from, to, bytes) : PUMICE_OK;
}

pumice_status clear_bytes(pumice_context *ctx, void *memory, size_t bytes) {
    return backend_of(ctx->device)->clear(ctx, memory, bytes);
}
