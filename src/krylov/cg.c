#include "krylov/cg.h"

#include <math.h>

// A GPU takes a quarter of the iterations so far, and at most this many, before the host looks at them.
#define LONGEST_BURST 32

// What iteration j of a burst leaves for each column. Row 0 is carried over from the burst before.
enum { R_DOT_Z, R_DOT_R, P_DOT_Q, SCALARS };

typedef struct {
    workbench *bench;
    cg_problem *p;
    pumice_matrix x, r, z, direction, q;
    double *on_device, *on_host, last_ratio;
    bool *is_done;
} cg_state;

static double *scalars(const cg_state *s, double *base, int row, int which) {
    which = which == R_DOT_Z && !s->p->precondition.apply ? R_DOT_R : which;
    return base + (row * SCALARS + which) * s->x.columns;
}

// z = K r, then the direction becomes z + (r^H z / its last value) direction.
static pumice_status next_direction(const cg_state *s, int row) {
    double *rz = scalars(s, s->on_device, row, R_DOT_Z);
    if (s->p->precondition.apply) {
        TRY(s->p->precondition.apply(s->bench, s->p->precondition.state, s->r, s->z));
        TRY(update(
            s->bench,
            (sweep){.y = s->z, .other = s->r, .keep = fixed(1), .dot = DOT_WITH_OTHER, .sums = rz, .discards = true}));
    }
    factor keep = row > 0 ? ratio(1, rz, scalars(s, s->on_device, row - 1, R_DOT_Z)) : fixed(0);
    return update(s->bench, (sweep){.y = s->direction, .other = s->z, .of_other = fixed(1), .keep = keep});
}

static pumice_status iterate(const cg_state *s, int row) {
    double *rz = scalars(s, s->on_device, row - 1, R_DOT_Z), *pq = scalars(s, s->on_device, row, P_DOT_Q);
    TRY(apply_or_gram(s->bench, s->p->m, s->p->gram,
                      (sweep){s->direction, s->q, s->direction, fixed(1), .dot = DOT_WITH_OTHER, .sums = pq}));
    TRY(update(s->bench, (sweep){.y = s->x, .other = s->direction, .of_other = ratio(1, rz, pq), .keep = fixed(1)}));
    TRY(update(s->bench, (sweep){.y = s->r,
                                 .other = s->q,
                                 .of_other = ratio(-1, rz, pq),
                                 .keep = fixed(1),
                                 .dot = DOT_WITH_ITSELF,
                                 .sums = scalars(s, s->on_device, row, R_DOT_R)}));
    return next_direction(s, row);
}

static void record_lanczos(cg_state *s, int row) {
    double rz = *scalars(s, s->on_host, row - 1, R_DOT_Z), pivot = *scalars(s, s->on_host, row, P_DOT_Q) / rz;
    double growth = *scalars(s, s->on_host, row, R_DOT_Z) / rz;
    s->p->diagonal[s->p->recorded] = pivot + s->last_ratio;
    s->p->beside[s->p->recorded++] = sqrt(growth) * pivot;
    s->last_ratio = growth * pivot;
}

// A column that has converged goes on with the others, but what it does then proves nothing.
static pumice_status review(cg_state *s, int row, int64_t iteration, int64_t *unfinished) {
    pumice_context *ctx = s->bench->ctx;
    *unfinished = 0;
    for (int64_t j = 0; j < s->x.columns; j++) {
        double residual = s->p->residuals[j] = sqrt(scalars(s, s->on_host, row, R_DOT_R)[j]);
        if (!isfinite(residual))
            return fail(ctx, PUMICE_NOT_FINITE, "conjugate gradients met NaN or infinity");
        if (s->is_done[j])
            continue;
        if (row > 0 && !(scalars(s, s->on_host, row, P_DOT_Q)[j] > 0))
            return fail(ctx, PUMICE_NOT_POSITIVE_DEFINITE,
                        "the matrix is not positive definite: conjugate gradients found x^H M x <= 0");
        if (row > 0 && j == 0 && s->p->diagonal)
            record_lanczos(s, row);
        s->p->iterations = iteration;
        s->is_done[j] = residual <= s->p->targets[j];
        if (!s->is_done[j] && !(scalars(s, s->on_host, row, R_DOT_Z)[j] > 0))
            return fail(ctx, PUMICE_NOT_POSITIVE_DEFINITE, "the preconditioner is not positive definite");
        *unfinished += !s->is_done[j];
    }
    return PUMICE_OK;
}

pumice_status conjugate_gradients(workbench *bench, cg_problem *p, pumice_matrix x, pumice_matrix r) {
    pumice_context *ctx = bench->ctx;
    SCRATCH(memory, ctx);
    cg_state s = {bench, p, x, r, r};
    int64_t row_length = SCALARS * x.columns, unfinished;
    TRY(take_block(&memory, x.type, ctx->device, x.rows, x.columns, &s.direction));
    TRY(take_block(&memory, x.type, ctx->device, x.rows, x.columns, &s.q));
    TRY(TAKE(&memory, s.on_device, (LONGEST_BURST + 1) * row_length));
    TRY(TAKE_ON_HOST(&memory, s.on_host, (LONGEST_BURST + 1) * row_length));
    TRY(TAKE_ON_HOST(&memory, s.is_done, x.columns));
    TRY(clear_bytes(ctx, s.on_device, (LONGEST_BURST + 1) * row_length * sizeof(double)));
    s.z = p->precondition.apply ? s.q : r;
    for (int64_t j = 0; j < x.columns; j++)
        s.is_done[j] = false;
    p->recorded = 0;

    TRY(update(bench, (sweep){.y = r,
                              .keep = fixed(1),
                              .dot = DOT_WITH_ITSELF,
                              .sums = scalars(&s, s.on_device, 0, R_DOT_R),
                              .discards = true}));
    TRY(next_direction(&s, 0));
    TRY(move_bytes(ctx, s.on_device, s.on_host, row_length * sizeof(double)));
    TRY(review(&s, 0, 0, &unfinished));
    for (int64_t done = 0; unfinished > 0 && done < p->max_iterations;) {
        int burst =
            (int)MIN(ctx->device == PUMICE_CPU ? 1 : MIN(1 + done / 4, LONGEST_BURST), p->max_iterations - done);
        for (int row = 1; row <= burst; row++)
            TRY(iterate(&s, row));
        TRY(move_bytes(ctx, s.on_device, s.on_host, (burst + 1) * row_length * sizeof(double)));
        for (int row = 1; row <= burst; row++)
            TRY(review(&s, row, ++done, &unfinished));
        pumice_matrix first = block_at(s.on_device, PUMICE_FLOAT64, ctx->device, 1, row_length);
        TRY(copy_matrix(ctx, block_of(first, burst, 0, 1, row_length), first));
        TRY(poll_progress(ctx, 0));
    }
    return PUMICE_OK;
}
