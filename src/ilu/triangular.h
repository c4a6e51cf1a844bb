// Sparse triangular solves, by substitution or by Jacobi sweeps, for either device.
#pragma once

#include "ilu/parilut.h"

typedef struct {
    triangular_job job;
    int32_t *failed_row;
    unsigned *is_solved; // on the GPU: for each entry of x, and then the count of those that have a thread
} triangular_run;

TEAM_INLINE int64_t stored_row(const triangular_job *job, int64_t row) { return job->order ? job->order[row] : row; }

TEAM_INLINE int64_t diagonal_place(const triangular_job *job, int64_t stored) {
    return job->is_upper ? job->t.starts[stored] : job->t.starts[stored + 1] - 1;
}

// A row belongs where its diagonal entry is. If two claim one place, another place keeps a row that fails the check.
TEAM_INLINE void claim_place(const triangular_run *p, int64_t stored) {
    if (p->job.t.starts[stored] < p->job.t.starts[stored + 1])
        p->job.order[p->job.t.indices[diagonal_place(&p->job, stored)]] = (int32_t)stored;
}

TEAM_INLINE void check_diagonal(const triangular_run *p, int64_t row) {
    const sparse_rows *t = &p->job.t;
    int64_t stored = stored_row(&p->job, row), e = diagonal_place(&p->job, stored);
    if (t->starts[stored] == t->starts[stored + 1] || t->indices[e] != row || !is_nonzero(value_at(t, e)))
        lower_to(p->failed_row, (int32_t)row);
}

static pumice_status check_triangle(pumice_context *ctx, const triangular_job *job, int32_t *failed_row) {
    SCRATCH(memory, ctx);
    triangular_run run = {*job};
    TRY(open_fault(&memory, &run.failed_row));
    if (job->order) {
        TRY(clear_bytes(ctx, job->order, job->t.rows * sizeof *job->order));
        TRY(for_each(ctx, job->t.rows, 4, claim_place, run));
    }
    TRY(for_each(ctx, job->t.rows, 4, check_diagonal, run));
    return read_fault(ctx, run.failed_row, failed_row);
}

TEAM_INLINE scalar over_diagonal(scalar d) {
    real unit = 1 / abs1(d);
    return IS_COMPLEX ? scale(inverse(scale(d, unit)), unit) : from_real(1 / real_part(d));
}

// One entry of x from the others in `from`, or without those from b alone. The nearest row comes last, as it is the
// last to be known.
TEAM_INLINE void solve_entry(const triangular_run *p, const pumice_matrix *from, int64_t row, int64_t column) {
    const triangular_job *job = &p->job;
    int64_t stored = stored_row(job, row), diagonal = diagonal_place(job, stored), step = job->is_upper ? -1 : 1;
    scalar over_d = over_diagonal(value_at(&job->t, diagonal));
    scalar sum = scale(((const scalar *)job->b.data)[entry_index(&job->b, 0, stored, column)], (real)(1 / job->scale));
    for (int64_t e = job->is_upper ? job->t.starts[stored + 1] - 1 : job->t.starts[stored]; from->data && e != diagonal;
         e += step) {
#if ON_GPU
        while (p->is_solved && !load_and_acquire(&p->is_solved[job->t.indices[e] * job->x.columns + column]))
            let_others_run();
#endif
        sum = subtract_product(sum, value_at(&job->t, e),
                               ((const scalar *)from->data)[entry_index(from, 0, job->t.indices[e], column)]);
    }
    ((scalar *)job->x.data)[entry_index(&job->x, 0, row, column)] = multiply(sum, over_d);
}

TEAM_INLINE void relax_entry(const triangular_run *p, int64_t item) {
    int64_t columns = p->job.x.columns, row = columns == 1 ? item : item / columns;
    solve_entry(p, &p->job.from, row, item - row * columns);
}

#if ON_GPU

// A thread waits only for entries that were drawn before its own, and whose threads are therefore running.
TEAM_INLINE void substitute(const triangular_run *p, int64_t) {
    int64_t columns = p->job.x.columns, count = p->job.x.rows * columns, drawn = atomicAdd(&p->is_solved[count], 1u);
    int64_t item = p->job.is_upper ? count - 1 - drawn : drawn;
    solve_entry(p, &p->job.x, item / columns, item % columns);
    add_and_release(&p->is_solved[item], 1);
}

static pumice_status solve_exactly(pumice_context *ctx, triangular_run run) {
    SCRATCH(memory, ctx);
    int64_t count = run.job.x.rows * run.job.x.columns;
    if (count > UINT32_MAX)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "substitution on the GPU takes blocks of fewer than 2^32 entries");
    TRY(TAKE(&memory, run.is_solved, count + 1));
    TRY(clear_bytes(ctx, run.is_solved, (count + 1) * sizeof *run.is_solved));
    return for_each(ctx, count, 1, substitute, run);
}

#else

// A thread takes the columns that share a cache line.
#define COLUMN_RUN (ARENA_ALIGNMENT / (int)sizeof(scalar))

static void substitute(const triangular_run *p, int64_t run) {
    int64_t rows = p->job.x.rows, end = MIN((run + 1) * COLUMN_RUN, p->job.x.columns);
    for (int64_t i = 0; i < rows; i++)
        for (int64_t column = run * COLUMN_RUN; column < end; column++)
            solve_entry(p, &p->job.x, p->job.is_upper ? rows - 1 - i : i, column);
}

// Bound by the chain from each row to the next, which is one product and one sum on a value that stays in a register.
INLINE void substitute_vector(const triangular_job *job, bool is_upper) {
    const int64_t *starts = job->t.starts, step = is_upper ? -1 : 1, rows = job->t.rows;
    const int32_t *indices = job->t.indices;
    const scalar *values = job->t.values, *b = job->b.data;
    scalar *x = job->x.data, last = constant(0);
    real over_scale = (real)(1 / job->scale);
    for (int64_t row = is_upper ? rows - 1 : 0; row >= 0 && row < rows; row += step) {
        int64_t e = is_upper ? starts[row + 1] - 1 : starts[row],
                diagonal = is_upper ? starts[row] : starts[row + 1] - 1;
        bool is_chained = e != diagonal && indices[diagonal - step] == row - step;
        scalar sum = scale(b[row], over_scale), over_d = over_diagonal(values[diagonal]);
        for (int64_t end = is_chained ? diagonal - step : diagonal; e != end; e += step)
            sum = subtract_product(sum, values[e], x[indices[e]]);
        sum = multiply(sum, over_d);
        x[row] = last = is_chained ? subtract_product(sum, multiply(values[e], over_d), last) : sum;
    }
}

static pumice_status solve_exactly(pumice_context *ctx, triangular_run run) {
    const triangular_job *job = &run.job;
    if (job->x.columns == 1 && job->x.row_stride == 1 && job->b.row_stride == 1 && !job->order &&
        job->t.format == WORD_TYPE) {
        job->is_upper ? substitute_vector(job, true) : substitute_vector(job, false);
        return PUMICE_OK;
    }
    return for_each(ctx, divide_up(run.job.x.columns, COLUMN_RUN), run.job.t.entries * COLUMN_RUN, substitute, run);
}

#endif

static pumice_status solve_triangle(pumice_context *ctx, const triangular_job *job) {
    triangular_run run = {*job};
    if (job->from.data == job->x.data)
        return solve_exactly(ctx, run);
    return for_each(ctx, job->x.rows * job->x.columns, 16, relax_entry, run);
}
