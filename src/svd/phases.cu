// The phase convention, for vectors that lie in global memory: a warp anchors each row of V^H, and then the columns of
// U turn the other way. Both passes are bound by that memory.
#include "backend/for_each.h"
#include "backend/scratch.h"
#include "svd/small.h"

typedef struct {
    pumice_matrix u, right;
    scalar *phases;
} phase_job;

TEAM_INLINE void anchor_row(const phase_job *job, int64_t item) {
    int64_t row = item / WARP_WIDTH;
    scalar phase =
        anchor_in_place(team_of_warp(1), &job->right, row / job->right.columns, (int)(row % job->right.columns));
    if (item % WARP_WIDTH == 0)
        job->phases[row] = phase;
}

TEAM_INLINE void turn_entry(const phase_job *job, int64_t item) {
    int64_t n = job->right.columns, row = item / n, member = row / job->u.rows, j = item - row * n;
    scalar *x = (scalar *)job->u.data + entry_index(&job->u, member, row - member * job->u.rows, j);
    *x = multiply(*x, job->phases[member * n + j]);
}

pumice_status TYPED(fix_phases)(pumice_context *ctx, const svd_job *of) {
    SCRATCH(memory, ctx);
    phase_job job = {of->u, transpose(of->vh)};
    int64_t pairs = of->a.batch * of->a.columns;
    TRY(take_bytes(&memory, ctx->device, pairs * sizeof(scalar), &job.phases));
    TRY(for_each(ctx, pairs * WARP_WIDTH, 0, anchor_row, job));
    return for_each(ctx, of->u.data ? pairs * of->u.rows : 0, 0, turn_entry, job);
}
