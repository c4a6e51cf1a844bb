// The multishift QR iteration, as one resident kernel.
//
// A round is an early deflation and then a sweep of a chain of bulges. The member's first block works on the diagonal,
// a window at a time, and after each window all its blocks update the strips. The time is the latency of that first
// block: mostly the Schur form of the deflation window, and for the largest matrices, the chase.
#include <limits.h>

#include "eig/large/early_deflation.h"
#include "eig/large/strips.h"

// Rounds in a row that may deflate nothing.
#define MAX_STALLED_ROUNDS 100
#define CHAIN_BYTES round_up(sizeof(chain), ARENA_ALIGNMENT)

typedef struct {
    large_run run;
    deflation_settings deflation;
    int chain_steps, tile_lines, rounds, window_sweeps;
} iteration_arguments;

TEAM_INLINE bool is_running(qr_progress p, const eig_job *job) {
    return p.high >= 0 && p.stalled < MAX_STALLED_ROUNDS && p.rounds <= job->max_sweeps;
}

TEAM_INLINE strip_update update_after(stretch s) {
    int first = MAX(s.low, rear_of(s));
    return {first,  MIN(s.high, s.front + s.steps + 1), window_top_of(s), window_bottom_of(s), first - rear_of(s),
            s.steps};
}

static __global__ void __launch_bounds__(CHAIN_THREADS, 1) iterate(const __grid_constant__ iteration_arguments given) {
    const eig_job *job = &given.run.job;
    large_work work = work_of_member(&given.run, blockIdx.y);
    if (is_idle(work.w))
        return;
    grid_barrier barrier = barrier_of_member(&given.run);
    chain *bulges = (chain *)dynamic_shared_memory();
    arena shared = {dynamic_shared_memory(), CHAIN_BYTES};
    bool has_z = needs_vectors(job, work.w, work.w.state), updates_all = has_z || job->schur_form.data;
    qr_progress p = *work.progress;
    grid_sync(&barrier);
    NOT_UNROLLED
    for (int round = 0; round < given.rounds && is_running(p, job); round++) {
        if (blockIdx.x == 0) {
            p = deflate_early(work, p, given.deflation, given.window_sweeps, bulges->shifts, shared);
            if (threadIdx.x == 0)
                *work.progress = p;
        }
        grid_sync(&barrier);
        p = *work.progress;
        int bottom = p.window_top + p.window_size - 1, end = p.sweep_top < p.high ? p.high + CHAIN_ROWS - 3 : INT_MIN;
        strip_update update = {p.window_top, bottom, p.window_top, bottom};
        update_reach reach = {p.block_top, bottom, has_z}, everything = {0, work.w.n - 1, has_z};
        NOT_UNROLLED
        for (stretch s = {p.sweep_top, p.high, p.sweep_top - 1, 0};;) {
            update_strips(work, update, updates_all ? everything : reach, given.tile_lines, shared, &barrier);
            s.front += s.steps;
            if (s.front >= end)
                break;
            s.steps = MIN(given.chain_steps, (int)round_up(end - s.front, CHAIN_LAG));
            if (blockIdx.x == 0)
                chase_chain(work, s, bulges, shared);
            update = update_after(s);
            reach = {s.low, s.high, has_z};
        }
    }
    if (blockIdx.x == 0 && threadIdx.x == 0 && is_running(p, job))
        atomicMax(&given.run.answers[ROWS_LEFT], p.high + 1);
}

static size_t shared_bytes(const iteration_arguments *a) {
    arena uses[4] = {};
    take_deflation_window(&uses[0], a->deflation.window);
    take_chain_window(&uses[1], a->chain_steps);
    for (int k = 2, steps = 0; k < 4; k++, steps = a->chain_steps) {
        take_transformation(&uses[k], steps, a->deflation.window);
        take_tile(&uses[k], tile_places(steps), a->tile_lines);
    }
    return CHAIN_BYTES + MAX(MAX(uses[0].used, uses[1].used), MAX(uses[2].used, uses[3].used));
}

// A device with less shared memory takes narrower tiles, and then smaller windows.
static iteration_arguments choose_sizes(const pumice_context *ctx, const large_run *run) {
    iteration_arguments a = {*run};
    a.deflation.window = (int)MAX(2, MIN(tuned(ctx, EIG_GPU_DEFLATION_WINDOW, SCALAR_TYPE), MAX_DEFLATION_WINDOW));
    a.deflation.percent = (int)tuned(ctx, EIG_GPU_WINDOW_PERCENT, SCALAR_TYPE);
    a.chain_steps =
        (int)round_up(MAX(1, MIN(tuned(ctx, EIG_GPU_CHAIN_STEPS, SCALAR_TYPE), MAX_CHAIN_STEPS)), CHAIN_LAG);
    a.window_sweeps = (int)MIN(run->job.max_sweeps, tuned(ctx, EIG_SWEEPS_PER_ROW, SCALAR_TYPE) * MAX_DEFLATION_WINDOW);
    size_t available = ctx->gpu->shared_bytes - STATIC_SHARED_BYTES;
    for (a.tile_lines = MAX_TILE_LINES; shared_bytes(&a) > available && a.tile_lines > WARP_WIDTH;)
        a.tile_lines -= WARP_WIDTH;
    for (; shared_bytes(&a) > available && a.deflation.window > 2 * CHAIN_LAG; a.deflation.window -= CHAIN_LAG)
        a.chain_steps = MAX(a.chain_steps - CHAIN_LAG, CHAIN_LAG);
    return a;
}

pumice_status TYPED(iterate_with_chains)(pumice_context *ctx, const large_run *run) {
    int n = run->job.n;
    iteration_arguments arguments = choose_sizes(ctx, run);
    arguments.rounds = can_wait(ctx, run) ? (int)MAX(1, tuned(ctx, EIG_GPU_ROUNDS_PER_LAUNCH, SCALAR_TYPE)) : INT_MAX;
    for (;;) {
        int rows_left = 0;
        TRY(cuda_backend.clear(ctx, run->answers + ROWS_LEFT, sizeof rows_left));
        TRY(launch_groups(ctx, run, iterate, 2 * n / WARP_WIDTH + 4, CHAIN_THREADS, shared_bytes(&arguments),
                          arguments));
        TRY(ask(ctx, run, ROWS_LEFT, &rows_left));
        if (rows_left == 0)
            return PUMICE_OK;
        TRY(report_progress(ctx, ITERATION_DONE - (ITERATION_DONE - REDUCTION_DONE) * pow((double)rows_left / n, 1.5)));
    }
}
