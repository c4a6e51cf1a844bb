#include "backend/scratch.h"

#include <string.h>

pumice_status open_arena(pumice_context *ctx, pumice_device device, arena *memory) {
    size_t bytes = MAX(memory->used, ARENA_ALIGNMENT);
    memory->used = 0;
    return acquire_workspace(ctx, device, bytes, (void **)&memory->base);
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
