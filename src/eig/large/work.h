// The large solver: what its kernels share. Member blockIdx.y of the chunk belongs to the blocks along x, and all the
// members go through each stage together.
#pragma once

#include "backend/cuda/bundle.h"
#include "backend/cuda/launch.h"
#include "backend/gemm.h"
#include "eig/francis.h"
#include "eig/work.h"

// Columns in a panel of the Hessenberg reduction: one for each lane of a warp.
#define PANEL_COLUMNS WARP_WIDTH
#define CHAIN_BULGES 16
// In one window.
#define MAX_CHAIN_STEPS 48
#define MAX_CHAINS 8
#define MAX_DEFLATION_WINDOW 64
// Keeps the barriers of different members in different cache lines.
#define COUNTER_SPACING 32
#define MAX_GROUP_BLOCKS 256
#define MIN_SCRATCH_VECTORS 128

// The QR iteration between two rounds.
typedef struct {
    int high; // the rows below have converged
    int stalled, rounds;
    int window_top, window_size; // of the transformation that the last deflation left to apply, if any
    int block_top;               // of the unreduced block that holds window_top
    int sweep_top;               // above `high` if a sweep follows
    bool is_fruitful;            // the deflation did well enough for its shifts to be used late
} qr_progress;

// The reflectors of one step of a chain, from its rear, in groups that are read in whole vectors and from different
// banks.
#define GROUP_BULGES 4

typedef struct alignas(16) {
    scalar second[GROUP_BULGES], third[GROUP_BULGES];
    real tau[GROUP_BULGES];
} reflector_group;

typedef struct {
    reflector_group groups[CHAIN_BULGES / GROUP_BULGES];
} chain_step;

// What the host may ask about the chunk: the largest value that any member reported.
typedef enum { ANY_SCALED, ANY_NEEDS_REPAIR, ROWS_LEFT, QUESTIONS } question;

typedef struct {
    eig_job job;
    char *memory;
    size_t member_bytes;
    unsigned *counters;
    int *answers;
    int most_blocks;   // for one member, such that all are resident
    int panel_vectors; // eigenvectors computed at once
    bool is_repair;
} large_run;

typedef struct {
    eig_work w;
    void *panels; // of the reduction, and later of the eigenvectors
    scalar *partials;
    qr_progress *progress;
    shift_pair *shifts;
    chain_step *log; // for each chain, of this window and the one before
    scalar *transform;
} large_work;

#define REDUCTION_ARRAYS 7

// That so many blocks keep on their way beside a deflation; a power of two. With one, they wait for the deflation.
INLINE int most_chains(int blocks) { return blocks > 2 * MAX_CHAINS ? MAX_CHAINS : blocks >= MAX_CHAINS ? 2 : 1; }

INLINE large_work take_large_work(arena *memory, const large_run *run) {
    team alone = {0, 1, 0, 1};
    size_t n = run->job.n, for_reduction = REDUCTION_ARRAYS * PANEL_COLUMNS * n * sizeof(scalar);
    size_t for_vectors = 2 * n * MAX(run->panel_vectors, MIN_SCRATCH_VECTORS) * sizeof(cplx);
    large_work work = {take_work(memory, alone, run->job.n),
                       arena_take(memory, MAX(for_reduction, for_vectors), 1, 0),
                       (scalar *)arena_take(memory, 2 * PANEL_COLUMNS * (size_t)run->most_blocks, sizeof(scalar), 0),
                       (qr_progress *)arena_take(memory, 1, sizeof(qr_progress), 0),
                       (shift_pair *)arena_take(memory, CHAIN_BULGES, sizeof(shift_pair), 0),
                       (chain_step *)arena_take(memory, (size_t)2 * most_chains(run->most_blocks) * MAX_CHAIN_STEPS,
                                                sizeof(chain_step), 0),
                       (scalar *)arena_take(memory, MAX_DEFLATION_WINDOW * MAX_DEFLATION_WINDOW, sizeof(scalar), 0)};
    work.w.is_repair = run->is_repair;
    return work;
}

INLINE large_work work_of_member(const large_run *run, int64_t member) {
    arena memory = {run->memory + member * run->member_bytes, 0};
    return take_large_work(&memory, run);
}

TEAM_INLINE members this_member() { return {blockIdx.y, 1}; }
TEAM_INLINE bool is_idle(eig_work w) { return w.is_repair && !w.state->needs_repair; }

TEAM_INLINE grid_barrier barrier_of_member(const large_run *run) {
    return {run->counters + blockIdx.y * COUNTER_SPACING, gridDim.x, 0};
}

// The same array of every member, from the first one's.
static inline pumice_matrix array_of_members(const pumice_context *ctx, const large_run *run, square first, int rows,
                                             int columns) {
    return {first.data,
            SCALAR_TYPE,
            ctx->device,
            rows,
            columns,
            run->job.a.batch,
            first.row_stride,
            first.column_stride,
            (int64_t)(run->member_bytes / sizeof(scalar))};
}

// Up to `blocks` blocks for each member, which may use barrier_of_member().
template <typename Arguments>
static pumice_status launch_groups(pumice_context *ctx, const large_run *run, void (*kernel)(Arguments), int64_t blocks,
                                   int threads, size_t shared_bytes, const Arguments &arguments) {
    dim3 grid((unsigned)MAX(1, MIN(blocks, run->most_blocks)), (unsigned)run->job.a.batch);
    if (grid.x == 1)
        return launch(ctx, kernel, grid, threads, shared_bytes, arguments);
    TRY(cuda_backend.clear(ctx, run->counters, grid.y * COUNTER_SPACING * sizeof *run->counters));
    return launch_resident(ctx, kernel, grid, threads, shared_bytes, arguments);
}

// Calls up to this order never wait for the GPU, and a graph cannot. They take the path that is right for any answer.
#define MAX_ORDER_WITHOUT_WAITING 128

static inline bool can_wait(const pumice_context *ctx, const large_run *run) {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    cudaStreamIsCapturing((cudaStream_t)ctx->stream, &capture);
    return run->job.n > MAX_ORDER_WITHOUT_WAITING && capture == cudaStreamCaptureStatusNone;
}

// Leaves *answer alone if it cannot wait.
static inline pumice_status ask(pumice_context *ctx, const large_run *run, question which, int *answer) {
    return can_wait(ctx, run) ? cuda_backend.transfer(ctx, run->answers + which, answer, sizeof *answer) : PUMICE_OK;
}

// The shares of the time at which the reduction and the iteration end, roughly.
#define REDUCTION_DONE 0.25
#define ITERATION_DONE 0.9

pumice_status TYPED(reduce_in_panels)(pumice_context *ctx, const large_run *run, bool updates_z);
pumice_status TYPED(iterate_with_chains)(pumice_context *ctx, const large_run *run);
pumice_status TYPED(solve_vectors_in_panels)(pumice_context *ctx, const large_run *run, int side, bool is_checked);
