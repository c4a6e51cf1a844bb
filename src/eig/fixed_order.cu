// The small solver's first pass with a matrix for each thread, compiled for each order.
#define FIXED_ORDER 1
#include "eig/on_gpu.h"

// Where the other stages run on wider teams, a warp takes several of their cohorts.
template <eig_stage STAGE, int ORDER>
static __global__ void __launch_bounds__(WARP_WIDTH) thread_kernel(const __grid_constant__ stage_arguments p) {
    unsigned seats = ORDER <= MAX_THREAD_ORDER ? WARP_WIDTH : p.seats;
    int64_t cohort = (int64_t)blockIdx.x * (WARP_WIDTH / seats) + threadIdx.x / seats;
    team t = {0, 1, (int)(threadIdx.x % seats), (int)seats};
    arena memory = {p.work + cohort * p.work_stride, 0}, fast = {dynamic_shared_memory(), 0};
    run_stage(STAGE, t, &p.job, members_of(t, cohort, p.job.a.batch), take_work(&memory, t, ORDER), fast, fast);
}

template <int ORDER> static kernel_pointer kernel_from(eig_stage stage, int n) {
    if constexpr (ORDER < MAX_REGISTER_ORDER)
        if (n > ORDER)
            return kernel_from<ORDER + 1>(stage, n);
    if constexpr (ORDER <= MAX_THREAD_ORDER)
        if (stage != ITERATE)
            return stage == REDUCE ? thread_kernel<REDUCE, ORDER> : thread_kernel<SOLVE_VECTORS, ORDER>;
    return thread_kernel<ITERATE, ORDER>;
}

kernel_pointer TYPED(kernel_of_order)(eig_stage stage, int n) { return kernel_from<2>(stage, n); }
