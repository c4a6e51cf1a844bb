#include "krylov/preconditioner.h"

#include <math.h>

// Jacobi sweeps are enough once another would change a solution by this little. If it takes more than these,
// substitution is the better way.
#define SETTLED 0.03
#define MOST_SWEEPS 24

// The sweeps alternate between x and `spare`, and end in x.
static pumice_status solve_with(pumice_context *ctx, triangular_job job, int sweeps, pumice_matrix b, pumice_matrix x,
                                pumice_matrix spare) {
    job.b = b, job.from = sweeps ? pumice_none() : x;
    for (int left = sweeps; left >= 0; left--, job.from = job.x) {
        job.x = left % 2 ? spare : x;
        TRY(ilu_kernels_for(ctx, x.type)->solve_triangle(ctx, &job));
    }
    return PUMICE_OK;
}

static pumice_status apply_factors(workbench *bench, const void *state, pumice_matrix r, pumice_matrix z) {
    const prepared_preconditioner *p = state;
    pumice_matrix middle, spare = z;
    TRY(reserve_block(bench, GRAM_MIDDLE, r, &middle));
    TRY(solve_with(bench->ctx, p->triangles[0], p->sweeps, r, middle, z));
    if (p->sweeps)
        TRY(reserve_block(bench, GRAM_END, r, &spare));
    return solve_with(bench->ctx, p->triangles[1], p->sweeps, middle, z, spare);
}

static pumice_status apply_inverse(workbench *bench, const void *state, pumice_matrix r, pumice_matrix z) {
    const prepared_preconditioner *p = state;
    return multiply_by(bench, &p->inverse, false, r, z);
}

// Tries the sweeps on a random vector.
static pumice_status count_sweeps(workbench *bench, triangular_job job, pumice_type type, int *sweeps) {
    pumice_context *ctx = bench->ctx;
    SCRATCH(memory, ctx);
    pumice_matrix *blocks[] = {&job.b, &job.from, &job.x};
    for (int k = 0; k < LENGTH(blocks); k++)
        TRY(take_block(&memory, type, ctx->device, job.t.rows, 1, blocks[k]));
    TRY(kernels_for(ctx, type)->randomize(bench, job.b, UNIFORM, 0, 0));
    TRY(clear_bytes(ctx, job.from.data, member_bytes(job.from)));
    for (*sweeps = -1; *sweeps < MOST_SWEEPS; ++*sweeps, swap_blocks(&job.from, &job.x)) {
        double size, change;
        TRY(ilu_kernels_for(ctx, type)->solve_triangle(ctx, &job));
        TRY(update(bench, (sweep){.y = job.from, .other = job.x, .of_other = fixed(-1), .keep = fixed(1)}));
        TRY(column_dots(bench, job.x, job.x, &size));
        TRY(column_dots(bench, job.from, job.from, &change));
        if (change < SETTLED * SETTLED * size)
            break;
    }
    return PUMICE_OK;
}

static pumice_status prepare_factors(scratch *memory, const pumice_preconditioner *given, const combination *m,
                                     prepared_preconditioner *p) {
    pumice_context *ctx = memory->ctx;
    WORKBENCH(bench, ctx);
    for (int is_upper = 0; is_upper < 2; is_upper++) {
        bool is_adjoint = is_upper && !given->upper;
        term *t = is_upper && given->upper ? &given->upper->a : &given->lower->a;
        if (t->layout != PUMICE_CSR)
            return fail(ctx, PUMICE_BAD_TYPE, "the factors of a preconditioner must be sparse");
        TRY(need_rows(ctx, t, is_adjoint));
        double share = !given->upper ? sqrt(m->unit) : is_upper ? m->unit : 1;
        p->triangles[is_upper] = (triangular_job){t->stored[is_adjoint], t->scale / share, is_upper};
        int32_t row;
        triangular_job *job = &p->triangles[is_upper];
        TRY(ilu_kernels_for(ctx, m->type)->check_triangle(ctx, job, &row));
        if (row >= 0 && !is_upper && given->upper) {
            TRY(TAKE(memory, job->order, job->t.rows));
            TRY(ilu_kernels_for(ctx, m->type)->check_triangle(ctx, job, &row));
        }
        if (row >= 0)
            return fail(ctx, PUMICE_BAD_ARGUMENT,
                        "a factor of the preconditioner must be %s triangular with a nonzero diagonal, but its row %d, "
                        "counted from 0, is not",
                        is_upper ? "upper" : "lower", row);
    }
    p->sweeps = MAX(given->sweeps, 0);
    for (int k = 0, sweeps; given->sweeps == 0 && ctx->device != PUMICE_CPU && k < 2; k++) {
        TRY(count_sweeps(&bench, p->triangles[k], m->type, &sweeps));
        p->sweeps = MAX(p->sweeps, MAX(sweeps, 1));
    }
    if (given->sweeps == 0 && p->sweeps == MOST_SWEEPS)
        p->sweeps = 0;
    return PUMICE_OK;
}

static pumice_status prepare_parts(scratch *memory, const pumice_preconditioner *given, const combination *m,
                                   prepared_preconditioner *prepared) {
    const pumice_operator *parts[] = {given->lower, given->upper, given->inverse};
    if ((given->upper && !given->lower) || (given->lower && given->inverse))
        return fail(memory->ctx, PUMICE_BAD_ARGUMENT, "a preconditioner is L, or L and U, or an inverse");
    for (int i = 0; i < LENGTH(parts); i++)
        if (parts[i])
            TRY(check_companion(memory->ctx, "the preconditioner", parts[i], m->terms[0], true));
    *prepared = (prepared_preconditioner){.inverse.unit = 1};
    if (given->inverse)
        prepared->inverse = combine_terms(given->inverse, 1, 0, true);
    return given->lower && m->rows > 0 ? prepare_factors(memory, given, m, prepared) : PUMICE_OK;
}

pumice_status prepare_preconditioner(workbench *bench, scratch *memory, const pumice_preconditioner *given,
                                     const combination *m, prepared_preconditioner *prepared, preconditioner *k) {
    TRY(agree_on(bench, prepare_parts(memory, given, m, prepared)));
    double common_unit = prepared->inverse.unit;
    TRY(reduce_on_host(bench, &common_unit, 1, PUMICE_REDUCE_MAX));
    prepared->inverse.weights[0] = 1 / common_unit;
    *k = (preconditioner){given->inverse ? apply_inverse : given->lower ? apply_factors : NULL, prepared};
    return PUMICE_OK;
}
