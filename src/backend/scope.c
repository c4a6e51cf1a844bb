#include "backend/scope.h"

#include <string.h>

#include "backend/scratch.h"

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

pumice_status move_bytes(pumice_context *ctx, const void *from, void *to, size_t bytes) {
    return bytes > 0 ? read_back(ctx, ctx->device, from, to, bytes) : PUMICE_OK;
}

pumice_status clear_bytes(pumice_context *ctx, void *memory, size_t bytes) {
    return backend_of(ctx->device)->clear(ctx, memory, bytes);
}

void end_visit(visit *v) {
    if (v->device != PUMICE_CPU)
        cuda_backend.leave(v->ctx);
}

pumice_status visit_device(visit *v, const char *name, pumice_device device) {
    if (device == PUMICE_CPU || device == v->device)
        return PUMICE_OK;
    if (v->device != PUMICE_CPU)
        return fail(v->ctx, PUMICE_NOT_SUPPORTED, "%s is on cuda:%d, but the call uses cuda:%d; copy it there first",
                    name, device - PUMICE_CUDA(0), v->device - PUMICE_CUDA(0));
    TRY(cuda_backend.enter(v->ctx, device));
    v->device = device;
    return PUMICE_OK;
}

pumice_status visit_operand(visit *v, const char *name, pumice_matrix a, bool is_written) {
    TRY(check_view(v->ctx, name, a, is_written));
    if (a.batch != 1)
        return fail(v->ctx, PUMICE_BAD_ARGUMENT, "%s must be one matrix, not a batch", name);
    TRY(visit_device(v, name, a.location));
    return v->device == PUMICE_CPU || is_empty(a) ? PUMICE_OK : cuda_backend.check_location(v->ctx, name, a);
}

pumice_status poll_progress(pumice_context *ctx, double fraction_done) {
    if (ctx->progress && ctx->progress(ctx->progress_user, fraction_done))
        return fail(ctx, PUMICE_CANCELLED, "the call was cancelled");
    return PUMICE_OK;
}
