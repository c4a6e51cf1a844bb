// The solver for all but small matrices on the GPU: reduce to tridiagonal form, divide and conquer, and transform the
// wanted vectors back. Each stage takes the whole batch, and the host only queues them.
//
// The vectors are kept conjugated in the rows of X, which is how divide and conquer leaves them.
#include "eigh/chase.h"
#include "eigh/ends_on_gpu.h"
#include "eigh/one_stage.h"
#include "eigh/phases.h"
#include "eigh/to_band.h"

#define VALUE_THREADS 256
// From this order two stages take a batch that would fill the card's shared memory so many times.
#define TWO_STAGE_BATCH_MIN_N 512
#define ONE_STAGE_ROUNDS 4

typedef struct {
    const eigh_job *job;
    bool has_two_stages;
    reflector_set q;
    scalar *chased;
    tridiagonal_sink sink;
    division divided;
    real *values;
    int *firsts, *counts;
    pumice_matrix x;
} large_work;

static bool reduces_in_two_stages(const pumice_context *ctx, int n) {
    return n > PANEL_WIDTH + 1 && TYPED(can_chase)(ctx, n) && n - PANEL_WIDTH <= most_panel_rows(ctx);
}

static bool prefers_two_stages(const pumice_context *ctx, const eigh_job *job) {
    double bytes = (double)job->call_batch * job->n * job->n * sizeof(scalar);
    return job->n >= tuned(ctx, EIGH_GPU_TWO_STAGE_MIN_N, SCALAR_TYPE) ||
           (job->n >= TWO_STAGE_BATCH_MIN_N &&
            bytes >= ONE_STAGE_ROUNDS * ctx->gpu->processors * (double)ctx->gpu->shared_bytes);
}

static bool accepts(const pumice_context *ctx, int n) {
    return reduces_in_one_stage(ctx, n) || reduces_in_two_stages(ctx, n);
}

static size_t take_large_work(const pumice_context *ctx, const eigh_job *job, int64_t batch, void *base,
                              large_work *w) {
    arena memory = {(char *)base, 0};
    int n = job->n, wanted = job->vectors.data ? (int)job->values.rows : 0;
    auto take = [&](size_t count, size_t size) { return arena_take(&memory, batch * count, size, 0); };
    w->job = job;
    w->has_two_stages =
        reduces_in_two_stages(ctx, n) && (prefers_two_stages(ctx, job) || !reduces_in_one_stage(ctx, n));
    w->q.shift = w->has_two_stages ? PANEL_WIDTH : 1;
    w->q.count = n - w->q.shift;
    w->q.v = columns_on_card(ctx, NULL, round_up(n, COLUMN_ALIGNMENT),
                             MAX(n, reflector_columns(ctx, SCALAR_TYPE, w->q.count)), batch);
    if (job->spare.data && job->spare.batch_stride >= w->q.v.batch_stride)
        w->q.v = job->spare;
    else
        w->q.v.data = take(w->q.v.batch_stride, sizeof(scalar));
    w->q.v.rows = w->q.v.columns = n;
    w->chased = w->has_two_stages && wanted ? (scalar *)take(chase_entries(n), sizeof(scalar)) : NULL;
    w->sink = {{(double *)take(n, sizeof(double)), (double *)take(n, sizeof(double)), n, batch, job->call_batch,
                (member_state *)take(1, sizeof(member_state))},
               (scalar *)take(n, sizeof(scalar))};
    w->divided = plan_division(ctx, w->sink.t, pumice_real_type(SCALAR_TYPE), wanted, job->max_sweeps);
    w->values = (real *)take(n, sizeof(real));
    w->firsts = (int *)take(1, sizeof(int));
    w->counts = (int *)take(1, sizeof(int));
    w->x = columns_on_card(ctx, NULL, w->divided.columns, w->divided.padded, batch);
    w->x.data = take(w->x.rows * w->x.columns, sizeof(scalar));
    w->x.columns = n;
    return memory.used;
}

typedef struct {
    eigh_job job;
    const member_state *states;
    const double *sorted;
    real *values;
    int *firsts, *counts;
    int padded;
} value_arguments;

// A block to a matrix.
static __global__ void __launch_bounds__(VALUE_THREADS) store_values(const __grid_constant__ value_arguments p) {
    team t = team_of_block(1);
    members m = {blockIdx.x, 1};
    outcome o = outcome_of(&p.job, m, p.states[m.first].status, p.states[m.first].exponent - WORKING_EXPONENT);
    real *values = p.values + m.first * p.job.n;
    for (int i = t.rank; i < p.job.n; i += t.size)
        values[i] = in_callers_units((real)p.sorted[m.first * p.padded + i], o);
    team_sync(t);
    selection s = select_values(t, &p.job, p.job.n, m, values, 1, o.status);
    for (int i = t.rank; i < p.job.values.rows; i += t.size)
        store_value(&p.job.values, m, true, i, i < s.count ? values[s.first + i] : NAN);
    if (t.rank == 0) {
        p.firsts[m.first] = s.first;
        p.counts[m.first] = s.count;
    }
}

static pumice_status load_job(pumice_context *ctx, const large_work &w, pumice_matrix to) {
    triangle_load load = {w.job->a, to, w.job->is_conjugated, false, false, false, WORKING_EXPONENT, w.sink.t.states};
    return load_on_gpu(ctx, &load);
}

static pumice_status reduce(pumice_context *ctx, const large_work &w) {
    if (w.has_two_stages) {
        TRY(load_job(ctx, w, w.q.v));
        TRY(reduce_to_band(ctx, w.q.v));
        return TYPED(chase_band)(ctx, {w.q.v, w.sink, NULL, w.chased});
    }
    pumice_matrix a = columns_on_card(ctx, NULL, w.q.v.column_stride, w.job->n, w.x.batch);
    return with_workspace(ctx, total_bytes(a), [&](void *memory) {
        a.data = memory;
        TRY(load_job(ctx, w, a));
        return reduce_in_one_stage(ctx, a, w.q.v, w.sink);
    });
}

static pumice_status solve_tridiagonal(pumice_context *ctx, large_work &w) {
    return with_workspace(ctx, division_bytes(&w.divided), [&](void *memory) {
        value_arguments p = {*w.job, w.sink.t.states, NULL, w.values, w.firsts, w.counts, w.divided.padded};
        w.divided.memory = memory;
        TRY(conquer_values(ctx, &w.divided, &p.sorted));
        TRY(launch(ctx, store_values, w.x.batch, (int)MIN(round_up(w.job->n, WARP_WIDTH), VALUE_THREADS), 0, p));
        pumice_matrix x = block_of(w.x, 0, 0, w.x.rows, w.divided.padded);
        return x.rows > 0 ? conquer_with_phases(ctx, &w.divided, {w.firsts}, w.sink.phases, x) : PUMICE_OK;
    });
}

static pumice_status transform_back(pumice_context *ctx, const large_work &w) {
    if (w.has_two_stages)
        TRY(TYPED(apply_chase)(ctx, w.chased, w.x));
    TRY(apply_reflectors(ctx, w.q, w.x));
    vector_store store = {transpose(w.x), w.job->vectors, true, w.counts, NULL};
    return store_on_gpu(ctx, &store);
}

static pumice_status solve(pumice_context *ctx, const eigh_job *job) {
    large_work w;
    return with_workspace(ctx, take_large_work(ctx, job, job->a.batch, NULL, &w), [&](void *memory) {
        take_large_work(ctx, job, job->a.batch, memory, &w);
        TRY(reduce(ctx, w));
        TRY(solve_tridiagonal(ctx, w));
        return w.x.rows > 0 ? transform_back(ctx, w) : PUMICE_OK;
    });
}

// The stages' own workspace comes and goes.
static size_t bytes_per_member(const pumice_context *ctx, const eigh_job *job) {
    large_work w;
    size_t kept = take_large_work(ctx, job, 1, NULL, &w), x_bytes = w.x.batch_stride * sizeof(scalar);
    size_t dividing = division_bytes(&w.divided) + division_scratch_bytes(&w.divided) + (IS_COMPLEX ? x_bytes / 2 : 0);
    size_t reducing = (job->n + 8) * w.q.v.column_stride * sizeof(scalar); // with its mail
    dividing = MAX(dividing, w.has_two_stages && w.x.rows > 0 ? TYPED(chase_back_bytes)(job->n) : 0);
    return kept + MAX(MAX(reducing, dividing), reflector_bytes(ctx, SCALAR_TYPE, w.q.count, w.x.rows));
}

const eigh_solver TYPED(eigh_large_on_gpu) = {accepts, bytes_per_member, solve};
const eigh_ends TYPED(eigh_ends_on_gpu) = {load_on_gpu, store_on_gpu, combine_on_gpu};
