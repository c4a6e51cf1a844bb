// The entry points of the general eigenproblem: check, choose a solver, run.
#include <inttypes.h>

#include "backend/cpu/threads.h"
#include "eig/job.h"

// LAPACK indexes a matrix with 32-bit integers.
#define MAX_ORDER 46340
// Tiny matrices get the sweeps of this order.
#define MIN_ROWS_FOR_SWEEPS 10

enum { A, VALUES, RIGHT_VECTORS, LEFT_VECTORS, SCHUR_FORM, SCHUR_VECTORS };

typedef struct {
    eig_job job;
    const eig_solver *solver;
} eig_plan;

#define OF_TYPE(type, name) ((const eig_solver *[]){FOR_EACH_TYPE(&name)})[type]

static const eig_solver *choose_cpu_solver(const pumice_context *ctx, pumice_matrix a) {
#ifdef __x86_64__
    int64_t vector_bytes = MIN(cpu_vector_bytes(), tuned(ctx, CPU_VECTOR_BYTES, a.type));
    bool fills_lanes = a.batch >= tuned(ctx, EIG_CPU_LANES_MIN_BATCH, a.type) * pumice_get_threads();
    if (vector_bytes >= 32 && fills_lanes && a.rows <= tuned(ctx, EIG_CPU_LANES_MAX_N, a.type))
        return vector_bytes >= 64 ? OF_TYPE(a.type, eig_in_avx512_lanes) : OF_TYPE(a.type, eig_in_avx2_lanes);
#endif
    return a.rows <= tuned(ctx, EIG_CPU_CORE_MAX_N, a.type) ? OF_TYPE(a.type, eig_in_one_lane)
                                                            : OF_TYPE(a.type, eig_by_lapack);
}

// NULL where the work belongs on the host.
static const eig_solver *choose_gpu_solver(const pumice_context *ctx, pumice_matrix a) {
#ifdef HAS_GPU
    bool is_large_batch = a.batch >= tuned(ctx, EIG_GPU_BATCHED_MIN_BATCH, a.type);
    if (ctx->device != PUMICE_CPU && ctx->gpu &&
        a.rows <= tuned(ctx, is_large_batch ? EIG_GPU_BATCHED_MAX_N : EIG_GPU_MAX_N, a.type))
        return OF_TYPE(a.type, eig_on_gpu);
#endif
    return (void)ctx, (void)a, NULL;
}

static pumice_matrix scratch_vectors(const eig_job *job) {
    pumice_matrix v = pumice_row_major(NULL, pumice_complex_type(job->a.type), job->n, job->n, job->a.batch);
    v.location = job->a.location;
    return v;
}

static pumice_status solve_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                 status_sink statuses) {
    const eig_plan *plan = call->plan;
    eig_job job = plan->job;
    job.a = chunk[A];
    job.values = chunk[VALUES];
    job.right = chunk[RIGHT_VECTORS];
    job.left = chunk[LEFT_VECTORS];
    job.schur_form = chunk[SCHUR_FORM];
    job.schur_vectors = chunk[SCHUR_VECTORS];
    job.statuses = statuses;
    if (job.n == 0)
        return backend_of(call->device)->clear(ctx, statuses.codes, job.a.batch * sizeof *statuses.codes);
    if (!job.right_is_scratch)
        return plan->solver->solve(ctx, &job);

    job.right = scratch_vectors(&job);
    TRY(acquire_workspace(ctx, call->device, total_bytes(job.right), &job.right.data));
    pumice_status status = plan->solver->solve(ctx, &job);
    release_workspace(ctx, call->device, job.right.data);
    return status;
}

static pumice_status check_operands(pumice_context *ctx, const operand *operands, int required) {
    pumice_matrix a = operands[A].view;
    TRY(check_floating(ctx, "a", a));
    TRY(check_view(ctx, "a", a, false));
    if (a.rows != a.columns)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "a must be square, not %" PRId64 " x %" PRId64, a.rows, a.columns);
    if (a.rows > MAX_ORDER)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "a has %" PRId64 " rows; at most %d are supported", a.rows, MAX_ORDER);
    for (int k = VALUES; k <= SCHUR_VECTORS; k++) {
        bool is_omitted = is_none(operands[k].view) && (k != required || (a.rows == 0 && a.batch == 0));
        if (!is_omitted)
            TRY(check_shape(ctx, operands[k].name, operands[k].view,
                            k < SCHUR_FORM ? pumice_complex_type(a.type) : a.type, a.rows, k == VALUES ? 1 : a.rows,
                            a.batch));
    }
    return PUMICE_OK;
}

// `job` holds the caller's views and the kind of balancing.
static pumice_status decompose(pumice_context *ctx, eig_job job, int required, int32_t *info) {
    batch_call call = {.operands = {[A] = {"a", job.a, INPUT},
                                    [VALUES] = {"w", job.values, OUTPUT},
                                    [RIGHT_VECTORS] = {"v", job.right, OUTPUT},
                                    [LEFT_VECTORS] = {"left", job.left, OUTPUT},
                                    [SCHUR_FORM] = {"t", job.schur_form, OUTPUT},
                                    [SCHUR_VECTORS] = {"z", job.schur_vectors, OUTPUT}},
                       .has_statuses = true,
                       .info = info,
                       .info_location = required == VALUES ? job.values.location : job.schur_form.location,
                       .run = solve_chunk};
    TRY(check_operands(ctx, call.operands, required));
    if ((unsigned)job.balance > PUMICE_BALANCE_NONE)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "there is no kind of balancing numbered %d", (int)job.balance);

    job.n = (int)job.a.rows;
    job.call_batch = job.a.batch;
    job.max_sweeps = (int)MIN(INT32_MAX, tuned(ctx, EIG_SWEEPS_PER_ROW, job.a.type) * MAX(job.n, MIN_ROWS_FOR_SWEEPS));
    job.right_is_scratch = !job.right.data && (may_scale(&job) || job.left.data);
    const eig_solver *on_gpu = choose_gpu_solver(ctx, job.a);
    eig_plan plan = {job, on_gpu ? on_gpu : choose_cpu_solver(ctx, job.a)};
    call.plan = &plan;
    call.device = on_gpu ? ctx->device : PUMICE_CPU;
    call.work_per_member = (double)job.n * job.n * job.n;
    call.bytes_per_member =
        plan.solver->bytes_per_member(ctx, &job) + (job.right_is_scratch ? member_bytes(scratch_vectors(&job)) : 0);
    return run_batch(ctx, &call);
}

pumice_status pumice_eig(pumice_context *ctx, pumice_matrix a, pumice_matrix w, pumice_matrix v,
                         const pumice_eig_options *options, int32_t *info) {
    pumice_eig_options given = options ? *options : (pumice_eig_options){0};
    return decompose(ctx, (eig_job){.a = a, .values = w, .right = v, .left = given.left, .balance = given.balance},
                     VALUES, info);
}

pumice_status pumice_eigvals(pumice_context *ctx, pumice_matrix a, pumice_matrix w, const pumice_eig_options *options,
                             int32_t *info) {
    return pumice_eig(ctx, a, w, pumice_none(), options, info);
}

// Scaling is not a unitary similarity, so the Schur form only permutes.
pumice_status pumice_schur(pumice_context *ctx, pumice_matrix a, pumice_matrix t, pumice_matrix z,
                           const pumice_schur_options *options, int32_t *info) {
    eig_job job = {.a = a,
                   .values = options ? options->w : pumice_none(),
                   .schur_form = t,
                   .schur_vectors = z,
                   .balance = PUMICE_BALANCE_PERMUTE};
    return decompose(ctx, job, SCHUR_FORM, info);
}
