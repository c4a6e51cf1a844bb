// The order of an analysis's steps, and the products between them, for either device.
#include "backend/cpu/cohorts.h"
#include "backend/gemm.h"
#include "eig/analysis/steps.h"

// Any two neighbouring blocks then lie within a window of one of the two tilings.
#define MIN_WINDOW 8

static void run_item(int64_t item, void *scratch, const void *run) {
    run_analysis_step(team_of_one(), run, item, (arena){scratch, 0});
}

static pumice_status run_step(pumice_context *ctx, analysis_run *run, analysis_step step) {
    run->step = step;
#ifdef HAS_GPU
    if (run->job.a.location != PUMICE_CPU)
        return TYPED(run_analysis_on_gpu)(ctx, run);
#endif
    return parallel_with_scratch(ctx, run->job.a.batch * count_windows(run), window_bytes(run), run_item, run);
}

static pumice_status find_conditions(pumice_context *ctx, const eig_job *job, pumice_matrix condition) {
    return run_step(ctx, &(analysis_run){*job, .condition = condition}, FIND_CONDITION);
}

static pumice_matrix of_members(const analysis_run *run, square first, int rows) {
    return (pumice_matrix){first.data,
                           SCALAR_TYPE,
                           run->job.a.location,
                           rows,
                           run->job.n,
                           run->job.a.batch,
                           first.row_stride,
                           first.column_stride,
                           (int64_t)(run->member_bytes / sizeof(scalar))};
}

// Outside the windows T becomes U^H T U and Z becomes Z U, for the block diagonal U, by way of a spare matrix.
static pumice_status apply_windows(pumice_context *ctx, const analysis_run *run) {
    enum { ROWS_OF_T, COLUMNS_OF_T, COLUMNS_OF_Z };
    reorder_work work = reorder_work_of(run, 0);
    int n = run->job.n;
    bool has_z = run->job.schur_vectors.data;
    pumice_matrix t = of_members(run, work.w.t, n), z = of_members(run, work.w.z, n),
                  spare = of_members(run, work.w.original, n);
    for (int pass = ROWS_OF_T; pass <= (has_z ? COLUMNS_OF_Z : COLUMNS_OF_T); pass++) {
        for (int k = 0; k < count_windows(run); k++) {
            int start = window_start(run, k), end = window_start(run, k + 1), size = end - start;
            pumice_matrix u = block_of(of_members(run, work.turns, run->window), 0, start, size, size);
            if (pass == ROWS_OF_T)
                TRY(multiply_blocks(ctx, 1, u, ADJOINT, block_of(t, start, end, size, n - end), PLAIN, 0,
                                    block_of(spare, start, end, size, n - end)));
            else if (pass == COLUMNS_OF_T)
                TRY(multiply_blocks(ctx, 1, block_of(spare, 0, start, start, size), PLAIN, u, PLAIN, 0,
                                    block_of(t, 0, start, start, size)));
            else
                TRY(multiply_blocks(ctx, 1, block_of(z, 0, start, n, size), PLAIN, u, PLAIN, 0,
                                    block_of(spare, 0, start, n, size)));
        }
    }
    return has_z ? copy_matrix(ctx, spare, z) : PUMICE_OK;
}

static pumice_status run_round(pumice_context *ctx, analysis_run *run, int shift) {
    run->shift = shift;
    TRY(run_step(ctx, run, SORT_WINDOW));
    return apply_windows(ctx, run);
}

// Every swap removes an inversion, so this ends: after about n / window turns.
static pumice_status sort_form(pumice_context *ctx, analysis_run *run) {
    pumice_matrix flag_on_device = pumice_row_major(run->has_moved, PUMICE_INT32, 1, 1, 1);
    flag_on_device.location = run->job.a.location;
    if (run->job.n <= run->window)
        return run->job.n > 0 ? run_round(ctx, run, 0) : PUMICE_OK;
    for (int has_moved = 1; has_moved;) {
        TRY(backend_of(flag_on_device.location)->clear(ctx, run->has_moved, sizeof has_moved));
        TRY(run_round(ctx, run, 0));
        TRY(run_round(ctx, run, run->window / 2));
        TRY(copy_matrix(ctx, flag_on_device, pumice_row_major(&has_moved, PUMICE_INT32, 1, 1, 1)));
        TRY(report_progress(ctx, 1));
    }
    return PUMICE_OK;
}

static int window_for(const pumice_context *ctx, int n) {
    return (int)MAX(1, MIN(n, MAX(tuned(ctx, EIG_REORDER_WINDOW, SCALAR_TYPE), MIN_WINDOW)));
}

static size_t reorder_bytes(const pumice_context *ctx, int n) {
    arena measure = {NULL, 0};
    take_reorder_work(&measure, n, window_for(ctx, n));
    return round_up(measure.used + SLACK_PER_ROW * (size_t)n, ARENA_ALIGNMENT) + ARENA_ALIGNMENT;
}

static pumice_status reorder(pumice_context *ctx, const eig_job *job, pumice_selection select, pumice_matrix mask,
                             pumice_matrix count) {
    analysis_run run = {*job,
                        .select = select,
                        .mask = mask,
                        .count = count,
                        .member_bytes = reorder_bytes(ctx, job->n),
                        .window = window_for(ctx, job->n)};
    run.job.a = job->schur_form;
    run.job.balance = PUMICE_BALANCE_NONE;
    size_t bytes = job->a.batch * run.member_bytes;
    TRY(acquire_workspace(ctx, job->a.location, bytes + sizeof *run.has_moved, (void **)&run.memory));
    run.has_moved = (int *)(run.memory + bytes);
    pumice_status status = run_step(ctx, &run, LOAD_FORM);
    if (status == PUMICE_OK)
        status = sort_form(ctx, &run);
    if (status == PUMICE_OK)
        status = run_step(ctx, &run, STORE_FORM);
    release_workspace(ctx, job->a.location, run.memory);
    return status;
}

const eig_analysis TYPED(eig_analysis) = {find_conditions, reorder, reorder_bytes};
