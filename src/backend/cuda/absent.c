// The CUDA back end of a build without nvcc.
#include "backend/backend.h"

static int count(void) { return 0; }

static pumice_status enter(pumice_context *ctx, pumice_device device) {
    return fail(ctx, PUMICE_NOT_SUPPORTED, "cuda:%d is not supported: pumice was built without CUDA",
                device - PUMICE_CUDA(0));
}

const backend cuda_backend = {.count = count, .enter = enter};
