// The life of a context, and what it can tell about its device.
#include <stdlib.h>

#include "backend/backend.h"

int pumice_gpu_count(void) { return cuda_backend.count(); }

pumice_status pumice_use_routines(pumice_device device, const pumice_routine_table *table) {
    if (!table || table->count < 0 || (table->count > 0 && !table->routines))
        return PUMICE_BAD_ARGUMENT;
    return backend_of(device)->use_routines ? backend_of(device)->use_routines(table) : PUMICE_NOT_SUPPORTED;
}

int pumice_has_routine(pumice_device device, const char *name) {
    return name && backend_of(device)->has_routine && backend_of(device)->has_routine(name);
}

pumice_status pumice_context_create(pumice_context **ctx, pumice_device device) {
    *ctx = calloc(1, sizeof **ctx);
    if (!*ctx)
        return PUMICE_OUT_OF_MEMORY;
    (*ctx)->device = device;
    TRY(backend_of(device)->enter(*ctx, device));
    backend_of(device)->leave(*ctx);
    return PUMICE_OK;
}

void pumice_context_destroy(pumice_context *ctx) {
    if (ctx && ctx->gpu)
        cuda_backend.close(ctx);
    free(ctx);
}

pumice_status pumice_context_wait(pumice_context *ctx) {
    const backend *device = backend_of(ctx->device);
    TRY(device->enter(ctx, ctx->device));
    pumice_status status = device->wait(ctx);
    device->leave(ctx);
    return status;
}

pumice_status pumice_describe(pumice_context *ctx, pumice_description *description) {
    const backend *device = backend_of(ctx->device);
    *description = (pumice_description){0};
    TRY(device->enter(ctx, ctx->device));
    pumice_status status = device->describe(ctx, description);
    device->leave(ctx);
    return status;
}
