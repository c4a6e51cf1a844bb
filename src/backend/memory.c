// Workspace, lasting allocations, and copies between layouts and locations.
#include "backend/batch.h"

static pumice_status out_of_memory(pumice_context *ctx, pumice_device device, size_t bytes) {
    return fail(ctx, PUMICE_OUT_OF_MEMORY, "out of %s memory: %zu bytes could not be allocated",
                device == PUMICE_CPU ? "host" : "GPU", bytes);
}

pumice_status acquire_workspace(pumice_context *ctx, pumice_device device, size_t bytes, void **memory) {
    const pumice_allocator *own = &ctx->allocator;
    *memory = own->allocate ? own->allocate(own->user, bytes, device, ctx->stream)
                            : backend_of(device)->acquire_workspace(ctx, bytes);
    return *memory ? PUMICE_OK : out_of_memory(ctx, device, bytes);
}

void release_workspace(pumice_context *ctx, pumice_device device, void *memory) {
    if (!memory)
        return;
    if (ctx->allocator.allocate)
        ctx->allocator.release(ctx->allocator.user, memory, device, ctx->stream);
    else
        backend_of(device)->release_workspace(ctx, memory);
}

pumice_status pumice_allocate(pumice_context *ctx, pumice_type type, int64_t rows, int64_t columns, int64_t batch,
                              pumice_matrix *matrix) {
    *matrix = pumice_row_major(NULL, type, rows, columns, batch);
    matrix->location = ctx->device;
    if (rows < 0 || columns < 0 || batch < 0 || pumice_type_size(type) == 0)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "a matrix cannot have a negative size or an unknown type");
    size_t bytes = total_bytes(*matrix);
    const backend *device = backend_of(ctx->device);
    TRY(device->enter(ctx, ctx->device));
    matrix->data = bytes <= INT64_MAX ? device->allocate(MAX(bytes, 1)) : NULL;
    device->leave(ctx);
    return matrix->data ? PUMICE_OK : out_of_memory(ctx, ctx->device, bytes);
}

void pumice_free(pumice_matrix matrix) {
    if (matrix.data)
        backend_of(matrix.location)->free(matrix.data);
}

// A transfer moves one run of bytes, so a side that has gaps, or the other order, is repacked where it lives.
pumice_status copy_matrix(pumice_context *ctx, pumice_matrix from, pumice_matrix to) {
    if (is_empty(from))
        return PUMICE_OK;
    if (from.location == to.location)
        return backend_of(to.location)->copy(ctx, from, to);

    pumice_matrix layout = from.location == PUMICE_CPU ? from : to; // the GPU is the faster at transposing
    pumice_matrix sent = gapless_like(layout, from.location), received = gapless_like(layout, to.location);
    bool packs = !same_layout(from, sent), unpacks = !same_layout(to, received);
    size_t bytes = total_bytes(from);
    pumice_status status = packs ? acquire_workspace(ctx, from.location, bytes, &sent.data) : PUMICE_OK;
    if (status == PUMICE_OK && unpacks)
        status = acquire_workspace(ctx, to.location, bytes, &received.data);
    if (status == PUMICE_OK && packs)
        status = backend_of(from.location)->copy(ctx, from, sent);
    if (status == PUMICE_OK)
        status = cuda_backend.transfer(ctx, packs ? sent.data : from.data, unpacks ? received.data : to.data, bytes);
    if (status == PUMICE_OK && unpacks)
        status = backend_of(to.location)->copy(ctx, received, to);
    release_workspace(ctx, from.location, sent.data);
    release_workspace(ctx, to.location, received.data);
    return status;
}

static pumice_status copy_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                status_sink statuses) {
    (void)call, (void)statuses;
    return copy_matrix(ctx, chunk[0], chunk[1]);
}

pumice_status pumice_copy(pumice_context *ctx, pumice_matrix from, pumice_matrix to) {
    TRY(check_shape(ctx, "the destination", to, from.type, from.rows, from.columns, from.batch));
    batch_call call = {.operands = {{"the source", from, INPUT}, {"the destination", to, OUTPUT}},
                       .device = ctx->device,
                       .reads_anywhere = true,
                       .bytes_per_member = member_bytes(from),
                       .run = copy_chunk};
    return run_batch(ctx, &call);
}
