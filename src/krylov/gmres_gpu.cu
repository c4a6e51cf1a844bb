// The scalar work of GMRES on the GPU, with a thread to a system. It is bound by latency.
#include "backend/cuda/launch.h"
#include "core/arena.h"
#include "krylov/gmres_steps.h"

static __global__ void gmres_kernel(const __grid_constant__ gmres_job job) {
    int64_t system = (int64_t)blockIdx.x * WARP_WIDTH + threadIdx.x;
    if (system < job.first.batch)
        take_gmres_step(&job, system);
}

pumice_status gmres_step_on_gpu(pumice_context *ctx, const gmres_job *job) {
    return launch(ctx, gmres_kernel, divide_up(job->first.batch, WARP_WIDTH), WARP_WIDTH, 0, *job);
}
