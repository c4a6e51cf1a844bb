// The vector work of GMRES, as batched products: classical Gram-Schmidt, twice.
#include <limits.h>

#include "backend/entries.h"
#include "backend/gemm.h"
#include "backend/scratch.h"
#include "krylov/gmres_steps.h"

// The blocks of one vector for each system lie one after another, so each system's basis is a matrix too.
typedef struct {
    const gmres_problem *problem;
    pumice_matrix b, x;          // scaled, so that each column of b is near 1
    pumice_matrix basis, images; // the first block of each; the images are the preconditioned basis
    pumice_matrix next, spare;
    gmres_job job;
    gmres_state *on_host;
} gmres_run;

static pumice_matrix take_blocks(arena *memory, pumice_matrix b, int64_t count) {
    pumice_matrix blocks = take_columns(memory, pumice_members(b, 0, b.batch * count), b.type, b.rows, b.columns);
    return pumice_members(blocks, 0, b.batch);
}

static gmres_run take_run(arena *memory, const gmres_problem *problem, pumice_matrix b) {
    int restart = (int)MAX(1, MIN(problem->restart, MIN(problem->max_iterations, problem->add_up ? INT_MAX : b.rows)));
    gmres_run run = {problem, take_blocks(memory, b, 1), take_blocks(memory, b, 1),
                     take_blocks(memory, b, restart + 1)};
    run.images = problem->is_flexible && problem->precondition ? take_blocks(memory, b, restart) : run.basis;
    run.next = take_blocks(memory, b, 1);
    run.spare = take_blocks(memory, b, 1);
    pumice_matrix systems = {.location = b.location, .batch = b.batch * b.columns};
    run.job = (gmres_job){.restart = restart, problem->rtol, problem->atol};
    run.job.first = take_columns(memory, systems, b.type, restart + 1, 1);
    run.job.second = take_columns(memory, systems, b.type, restart + 1, 1);
    run.job.exponents = take_columns(memory, systems, PUMICE_INT32, 1, 1);
    run.job.states = arena_take(memory, systems.batch, sizeof(gmres_state), 0);
    run.job.projected = arena_take(memory, systems.batch * projected_entries(restart), sizeof(cplx), 0);
    return run;
}

static pumice_matrix basis_block(pumice_matrix first, int j) {
    return pumice_members(first, j * first.batch, first.batch);
}

// The first `count` blocks, with a system to a member.
static pumice_matrix by_system(pumice_matrix first, int count) {
    int64_t systems = first.batch * first.columns, n = first.rows;
    return (pumice_matrix){first.data, first.type, first.location, n, count, systems, 1, systems * n, n};
}

static pumice_status take_step(pumice_context *ctx, gmres_run *run, gmres_step step, int column) {
    run->job.step = step;
    run->job.column = column;
#ifdef HAS_GPU
    if (run->b.location != PUMICE_CPU)
        return gmres_step_on_gpu(ctx, &run->job);
#endif
    for (int64_t system = 0; system < run->job.first.batch; system++)
        take_gmres_step(&run->job, system);
    return (void)ctx, PUMICE_OK;
}

// products = V^H w, for the first `count` vectors of V.
static pumice_status project(pumice_context *ctx, const gmres_problem *p, pumice_matrix v, int count, pumice_matrix w,
                             pumice_matrix products) {
    products = block_of(products, 0, 0, count, 1);
    TRY(multiply_blocks(ctx, 1, by_system(v, count), ADJOINT, by_system(w, 1), PLAIN, 0, products));
    return p->add_up ? p->add_up(p->user, products) : PUMICE_OK;
}

// w = alpha V coefficients + beta w.
static pumice_status combine(pumice_context *ctx, double alpha, pumice_matrix v, int count, pumice_matrix coefficients,
                             double beta, pumice_matrix w) {
    return multiply_blocks(ctx, alpha, by_system(v, count), PLAIN, block_of(coefficients, 0, 0, count, 1), PLAIN, beta,
                           by_system(w, 1));
}

static pumice_status look(pumice_context *ctx, const gmres_run *run, bool *is_any_active) {
    int64_t systems = run->job.first.batch;
    TRY(read_back(ctx, run->b.location, run->job.states, run->on_host, systems * sizeof *run->on_host));
    *is_any_active = false;
    for (int64_t system = 0; system < systems; system++)
        *is_any_active |= run->on_host[system].is_active;
    return PUMICE_OK;
}

// The first basis vector is b - A x, normalised.
static pumice_status restart_from(pumice_context *ctx, gmres_run *run, bool has_x) {
    const gmres_problem *p = run->problem;
    TRY(map_entries(ctx, &(entry_source){run->b}, run->next, false));
    if (has_x) {
        TRY(p->apply(ctx, p->user, run->x, run->spare));
        TRY(map_entries(ctx, &(entry_source){.part = IDENTITY_MATRIX}, block_of(run->job.first, 0, 0, 1, 1), false));
        TRY(combine(ctx, -1, run->spare, 1, run->job.first, 1, run->next));
    }
    TRY(project(ctx, p, run->next, 1, run->next, run->job.first));
    if (!has_x)
        TRY(take_step(ctx, run, MEASURE_RIGHT_SIDE, 0));
    TRY(take_step(ctx, run, START_CYCLE, 0));
    return combine(ctx, 1, run->next, 1, run->job.first, 0, run->basis);
}

static pumice_status extend(pumice_context *ctx, gmres_run *run, int j) {
    const gmres_problem *p = run->problem;
    pumice_matrix v = basis_block(run->basis, j), w = basis_block(run->basis, j + 1);
    pumice_matrix image = !p->precondition ? v : p->is_flexible ? basis_block(run->images, j) : run->spare;
    if (p->precondition)
        TRY(p->precondition(ctx, p->user, v, image));
    TRY(p->apply(ctx, p->user, image, w));
    TRY(project(ctx, p, run->basis, j + 1, w, run->job.first));
    TRY(combine(ctx, -1, run->basis, j + 1, run->job.first, 1, w));
    TRY(project(ctx, p, run->basis, j + 2, w, run->job.second));
    TRY(take_step(ctx, run, EXTEND_BASIS, j));
    TRY(combine(ctx, 1, run->basis, j + 2, run->job.second, 0, run->next));
    return map_entries(ctx, &(entry_source){run->next}, w, false);
}

static pumice_status correct(pumice_context *ctx, gmres_run *run, int length) {
    const gmres_problem *p = run->problem;
    TRY(take_step(ctx, run, SOLVE_PROJECTED, length));
    if (p->is_flexible || !p->precondition)
        return combine(ctx, 1, run->images, length, run->job.first, 1, run->x);
    TRY(combine(ctx, 1, run->basis, length, run->job.first, 0, run->next));
    TRY(p->precondition(ctx, p->user, run->next, run->spare));
    return map_entries(ctx, &(entry_source){run->spare}, run->x, true);
}

static pumice_status iterate(pumice_context *ctx, gmres_run *run) {
    const gmres_problem *p = run->problem;
    bool is_active;
    TRY(restart_from(ctx, run, false));
    if (p->has_guess)
        TRY(restart_from(ctx, run, true));
    TRY(look(ctx, run, &is_active));
    for (int64_t done = 0; is_active && done < p->max_iterations;) {
        int length = 0, longest = (int)MIN(run->job.restart, p->max_iterations - done);
        while (is_active && length < longest) {
            TRY(extend(ctx, run, length++));
            if (length % MAX(p->look_every, 1) == 0 || length == longest)
                TRY(look(ctx, run, &is_active));
        }
        TRY(correct(ctx, run, length));
        done += length;
        if (p->skips_check && (!is_active || done == p->max_iterations))
            break;
        if (ctx->progress && ctx->progress(ctx->progress_user, (double)done / (double)p->max_iterations))
            return fail(ctx, PUMICE_CANCELLED, "cancelled after %lld iterations", (long long)done);
        TRY(restart_from(ctx, run, true));
        TRY(look(ctx, run, &is_active));
    }
    return PUMICE_OK;
}

static pumice_status solve_scaled(pumice_context *ctx, gmres_run *run, pumice_matrix b, pumice_matrix x) {
    line_map scaling = {.exponents = pumice_column_major(run->job.exponents.data, PUMICE_INT32, b.columns, 1, b.batch)};
    scaling.exponents.location = b.location;
    if (run->problem->add_up)
        TRY(backend_of(b.location)->clear(ctx, scaling.exponents.data, total_bytes(scaling.exponents)));
    else
        TRY(measure_rows(ctx, &(entry_source){transpose(b)}, scaling.exponents, NULL));
    TRY(map_entries(ctx, &(entry_source){b, .columns = scaling}, run->b, false));
    if (run->problem->has_guess)
        TRY(map_entries(ctx, &(entry_source){x, .columns = scaling}, run->x, false));
    else
        TRY(backend_of(b.location)->clear(ctx, run->x.data, total_bytes(run->x)));
    TRY(iterate(ctx, run));
    scaling.divides = true;
    return map_entries(ctx, &(entry_source){run->x, .columns = scaling}, x, false);
}

pumice_status gmres(pumice_context *ctx, const gmres_problem *problem, pumice_matrix b, pumice_matrix x,
                    gmres_outcome *outcomes) {
    int64_t systems = b.batch * b.columns;
    for (int64_t system = 0; system < systems; system++)
        outcomes[system] = (gmres_outcome){.has_converged = true};
    if (is_empty(b))
        return PUMICE_OK;
    if (systems * b.rows > INT_MAX)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "GMRES takes right-hand sides of at most %d entries in all", INT_MAX);
    CARVE(run, ctx, b.location, take_run, problem, b);
    SCRATCH(memory, ctx);
    TRY(TAKE_ON_HOST(&memory, run.on_host, systems));
    TRY(solve_scaled(ctx, &run, b, x));
    for (int64_t system = 0; system < systems; system++) {
        gmres_state state = run.on_host[system];
        double residual = state.estimate == 0 ? 0 : isfinite(state.estimate) ? state.estimate / state.b_norm : NAN;
        outcomes[system] =
            (gmres_outcome){state.iterations, residual, isfinite(residual) && state.estimate <= state.tolerance};
    }
    return PUMICE_OK;
}
