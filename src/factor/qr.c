// The thin QR factorisation: by teams, or by panels, LAPACK or cuSOLVER on a copy whose columns are scaled near 1.
#include "factor/qr.h"

#include <limits.h>
#include <math.h>

#include "backend/entries.h"
#include "backend/scratch.h"
#include "factor/blocked.h"
#include "factor/call.h"
#include "factor/review.h"

// No more members than about this many run at once with a block each.
#define MEMBERS_AT_ONCE 256
// Panels pad the columns, and work in a few blocks of their own width.
#define PANEL_EXTRA_COLUMNS 256

typedef struct {
    pumice_matrix a, tau, exponents;
} qr_work;

static qr_work take_qr_work(arena *memory, pumice_matrix a) {
    qr_work w = {take_columns(memory, a, a.type, a.rows, a.columns)};
    w.tau = take_columns(memory, a, a.type, MIN(a.rows, a.columns), 1);
    w.exponents = take_columns(memory, a, PUMICE_INT32, a.columns, 1);
    return w;
}

pumice_status copy_equilibrated(pumice_context *ctx, pumice_matrix a, scaled_columns to, int32_t *statuses) {
    entry_source given = {a, .columns.exponents = to.exponents, .statuses = statuses, PUMICE_NOT_FINITE};
    TRY(measure_rows(ctx, &(entry_source){transpose(a)}, to.exponents, NULL));
    return map_entries(ctx, &given, to.a, false);
}

pumice_status copy_unscaled(pumice_context *ctx, scaled_columns from, matrix_part part, pumice_matrix r,
                            int32_t *statuses) {
    entry_source unscaled = {from.a, part, UPPER_HALF, .columns = {.exponents = from.exponents, .divides = true}};
    TRY(map_entries(ctx, &unscaled, r, false));
    return measure_rows(ctx, &(entry_source){r, .statuses = statuses, PUMICE_OVERFLOW}, pumice_none(), NULL);
}

static pumice_status factor_by_library(pumice_context *ctx, const small_job *job) {
    CARVE(w, ctx, job->a.location, take_qr_work, job->a);
    int64_t rank = w.tau.rows;
    scaled_columns r = {block_of(w.a, 0, 0, rank, w.a.columns), w.exponents};
    pumice_matrix q = block_of(w.a, 0, 0, w.a.rows, rank);
    TRY(copy_equilibrated(ctx, job->a, (scaled_columns){w.a, w.exponents}, job->statuses.codes));
    TRY(library_qr(ctx, w.a, w.tau, false));
    TRY(copy_unscaled(ctx, r, ONE_HALF, job->y, job->statuses.codes));
    TRY(library_qr(ctx, q, w.tau, true));
    return map_entries(ctx, &(entry_source){q}, job->x, false);
}

typedef pumice_status qr_solver(pumice_context *ctx, const small_job *job);

static pumice_status qr_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                              status_sink statuses) {
    small_job job = {SMALL_QR, chunk[0], .x = chunk[1], chunk[2], statuses};
    qr_solver *solver = *(qr_solver *const *)call->plan;
    if (is_empty(job.a))
        return clear_statuses(ctx, job.a, statuses);
    if (solver == run_small_job)
        return run_small_job(ctx, &job);
    TRY(clear_statuses(ctx, job.a, statuses));
    TRY(solver(ctx, &job));
    return review(ctx, &(review_job){PUBLISH, statuses, job.x, job.y});
}

// On the CPU a matrix counts as the square that has as many entries.
static bool is_for_teams(const pumice_context *ctx, pumice_matrix a) {
    int64_t order =
        ctx->device == PUMICE_CPU ? (int64_t)ceil(sqrt((double)a.rows * (double)a.columns)) : MAX(a.rows, a.columns);
    return suits_teams(ctx, ctx->device, a.type, order, a.batch);
}

// cuSOLVER takes one member after another, so against it a batch stays with the teams for longer.
static qr_solver *choose_solver(const pumice_context *ctx, pumice_matrix a) {
    if (is_for_teams(ctx, a))
        return run_small_job;
#ifdef HAS_GPU
    if (ctx->device != PUMICE_CPU && ctx->gpu) {
        double work = (double)a.rows * (double)a.columns * (double)MAX(MIN(a.rows, a.columns), 32);
        double allowed = (double)tuned(ctx, QR_GPU_TEAM_MAX_WORK, a.type);
        if (work > allowed && suits_panels(ctx, a))
            return qr_by_panels;
        if (work <= allowed * (double)MIN(a.batch, MEMBERS_AT_ONCE) && a.rows * (a.columns + 1) <= INT_MAX)
            return run_small_job;
    }
#endif
    return factor_by_library;
}

pumice_status pumice_qr(pumice_context *ctx, pumice_matrix a, pumice_matrix q, pumice_matrix r, int32_t *info) {
    int64_t rank = MIN(a.rows, a.columns);
    TRY(check_floating(ctx, "a", a));
    TRY(check_view(ctx, "a", a, false));
    TRY(check_order(ctx, "a", MAX(a.rows, a.columns)));
    TRY(check_shape(ctx, "q", q, a.type, a.rows, rank, a.batch));
    TRY(check_shape(ctx, "r", r, a.type, rank, a.columns, a.batch));
    qr_solver *solver = choose_solver(ctx, a);
    size_t bytes = solver == factor_by_library
                       ? 2 * member_bytes(a)
                       : member_bytes(a) / MAX(a.columns, 1) * (3 * a.columns + PANEL_EXTRA_COLUMNS);
    batch_call call = {.operands = {{"a", a, INPUT}, {"q", q, OUTPUT}, {"r", r, OUTPUT}},
                       .bytes_per_member = is_for_teams(ctx, a) ? 0 : bytes,
                       .plan = &solver,
                       .run = qr_chunk};
    return run_factor_call(ctx, &call, q, info);
}
