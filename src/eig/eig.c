// The entry points of the general eigenproblem: check, choose a solver, run.
#include <inttypes.h>

#include "backend/cpu/cohorts.h"
#include "backend/cpu/variants.h"
#include "backend/scratch.h"
#include "eig/analysis/analysis.h"

// LAPACK indexes a matrix with 32-bit integers.
#define MAX_ORDER 46340
// Tiny matrices get the sweeps of this order.
#define MIN_ROWS_FOR_SWEEPS 10

// The operands of eig, and those in which schur differs.
enum { A, VALUES, B, RIGHT_VECTORS, LEFT_VECTORS, CONDITION };
enum { SCHUR_FORM = B, SCHUR_VECTORS, MASK, COUNT };

typedef struct {
    eig_job job;
    const eig_solver *solver;
    pumice_selection select;
} eig_plan;

static const eig_solver *choose_cpu_solver(const pumice_context *ctx, pumice_matrix a) {
    int lane_bytes = a.rows <= tuned(ctx, EIG_CPU_LANES_MAX_N, a.type) ? lane_bytes_for(ctx, a.type, a.batch) : 0;
    if (lane_bytes > 0)
        return IN_LANES(a.type, eig, lane_bytes);
    int64_t most = tuned(ctx, EIG_CPU_CORE_MAX_N, a.type) / (widest_lanes(ctx, a.type) > 0 ? 1 : 2);
    return a.rows <= most ? ON_ONE_CORE(ctx, a.type, eig) : OF_TYPE(a.type, eig_by_lapack);
}

// NULL where the work belongs on the host.
static const eig_solver *choose_gpu_solver(const pumice_context *ctx, pumice_matrix a) {
#ifdef HAS_GPU
    bool is_large_batch = a.batch >= tuned(ctx, EIG_GPU_BATCHED_MIN_BATCH, a.type);
    bool is_small = a.rows <= tuned(ctx, is_large_batch ? EIG_GPU_BATCHED_MAX_N : EIG_GPU_MAX_N, a.type);
    if (ctx->device != PUMICE_CPU && ctx->gpu)
        return is_small ? OF_TYPE(a.type, eig_on_gpu) : OF_TYPE(a.type, eig_large_on_gpu);
#endif
    return (void)ctx, (void)a, NULL;
}

static eig_job job_for_chunk(const eig_plan *plan, const pumice_matrix *chunk, status_sink statuses) {
    eig_job job = plan->job;
    job.a = chunk[A];
    job.values = chunk[VALUES];
    job.statuses = statuses;
    return job;
}

// Matrices without rows have nothing to fail.
static pumice_status clear_statuses(pumice_context *ctx, const eig_job *job, pumice_device device) {
    return backend_of(device)->clear(ctx, job->statuses.codes, job->a.batch * sizeof *job->statuses.codes);
}

// Eigenvectors that the caller does not want may be needed all the same.
static bool needs_scratch(const eig_plan *plan, int operand_number, bool wants_condition) {
    if (operand_number == LEFT_VECTORS)
        return wants_condition && !plan->job.left.data;
    return !plan->job.right.data &&
           (wants_condition || (plan->job.right_is_scratch && !plan->solver->acquires_scratch));
}

static pumice_status eig_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                               status_sink statuses) {
    const eig_plan *plan = call->plan;
    eig_job job = job_for_chunk(plan, chunk, statuses);
    if (job.n == 0)
        return clear_statuses(ctx, &job, call->device);
    job.b = chunk[B];
    pumice_matrix *vectors[] = {&job.right, &job.left};
    SCRATCH(memory, ctx);
    for (int side = 0; side < 2; side++) {
        *vectors[side] = chunk[RIGHT_VECTORS + side];
        if (needs_scratch(plan, RIGHT_VECTORS + side, chunk[CONDITION].data)) {
            *vectors[side] = vectors_like(job.a);
            TRY(take_bytes(&memory, call->device, total_bytes(*vectors[side]), &vectors[side]->data));
        }
    }
    TRY(plan->solver->solve(ctx, &job));
    return chunk[CONDITION].data ? OF_TYPE(job.a.type, eig_analysis)->find_conditions(ctx, &job, chunk[CONDITION])
                                 : PUMICE_OK;
}

static pumice_status schur_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                 status_sink statuses) {
    const eig_plan *plan = call->plan;
    eig_job job = job_for_chunk(plan, chunk, statuses);
    job.schur_form = chunk[SCHUR_FORM];
    job.schur_vectors = chunk[SCHUR_VECTORS];
    job.a.location = job.schur_form.location = call->device; // empty operands are not staged
    TRY(job.n == 0 ? clear_statuses(ctx, &job, call->device) : plan->solver->solve(ctx, &job));
    if (plan->select == PUMICE_SELECT_NONE)
        return PUMICE_OK;
    return OF_TYPE(job.a.type, eig_analysis)->reorder(ctx, &job, plan->select, chunk[MASK], chunk[COUNT]);
}

typedef struct {
    pumice_type type;
    int64_t rows, columns;
    bool is_required;
} operand_shape;

static pumice_status check_operands(pumice_context *ctx, const operand *operands, const operand_shape *shapes,
                                    int count) {
    pumice_matrix a = operands[A].view;
    TRY(check_floating(ctx, "a", a));
    TRY(check_view(ctx, "a", a, false));
    if (a.rows != a.columns)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "a must be square, not %" PRId64 " x %" PRId64, a.rows, a.columns);
    if (a.rows > MAX_ORDER)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "a has %" PRId64 " rows; at most %d are supported", a.rows, MAX_ORDER);
    for (int k = VALUES; k < count; k++) {
        bool is_omitted = is_none(operands[k].view) && (!shapes[k].is_required || (a.rows == 0 && a.batch == 0));
        if (!is_omitted)
            TRY(check_shape(ctx, operands[k].name, operands[k].view, shapes[k].type, shapes[k].rows, shapes[k].columns,
                            a.batch));
    }
    return PUMICE_OK;
}

// Completes a plan whose job has the caller's views, and the call that will run it.
static void make_plan(const pumice_context *ctx, eig_plan *plan, batch_call *call, int32_t *info) {
    eig_job *job = &plan->job;
    job->n = (int)job->a.rows;
    job->call_batch = job->a.batch;
    job->max_sweeps =
        (int)MIN(INT32_MAX, tuned(ctx, EIG_SWEEPS_PER_ROW, job->a.type) * MAX(job->n, MIN_ROWS_FOR_SWEEPS));
    const eig_solver *on_gpu = job->b.data ? NULL : choose_gpu_solver(ctx, job->a);
    plan->solver = on_gpu ? on_gpu : job->b.data ? OF_TYPE(job->a.type, eig_of_pencil) : choose_cpu_solver(ctx, job->a);
    call->plan = plan;
    call->device = on_gpu ? ctx->device : PUMICE_CPU;
    call->has_statuses = true;
    call->info = info;
    call->work_per_member = (double)job->n * job->n * job->n;
    call->bytes_per_member = plan->solver->bytes_per_member(ctx, job);
}

static pumice_status check_choice(pumice_context *ctx, const char *name, unsigned choice, unsigned last) {
    return choice <= last ? PUMICE_OK : fail(ctx, PUMICE_BAD_ARGUMENT, "there is no %s numbered %d", name, (int)choice);
}

pumice_status pumice_eig(pumice_context *ctx, pumice_matrix a, pumice_matrix w, pumice_matrix v,
                         const pumice_eig_options *options, int32_t *info) {
    pumice_eig_options given = options ? *options : (pumice_eig_options){0};
    batch_call call = {.operands = {[A] = {"a", a, INPUT},
                                    [VALUES] = {"w", w, OUTPUT},
                                    [B] = {"b", given.b, INPUT},
                                    [RIGHT_VECTORS] = {"v", v, OUTPUT},
                                    [LEFT_VECTORS] = {"left", given.left, OUTPUT},
                                    [CONDITION] = {"condition", given.condition, OUTPUT}},
                       .info_location = w.location,
                       .run = eig_chunk};
    int64_t n = a.rows;
    pumice_type pair = pumice_complex_type(a.type), part = pumice_real_type(a.type);
    operand_shape shapes[] = {[VALUES] = {pair, n, 1, true}, {a.type, n, n}, {pair, n, n}, {pair, n, n}, {part, n, 1}};
    TRY(check_operands(ctx, call.operands, shapes, LENGTH(shapes)));
    TRY(check_choice(ctx, "kind of balancing", given.balance, PUMICE_BALANCE_NONE));
    TRY(check_choice(ctx, "order", given.sort, PUMICE_SORT_MODULUS));
    bool wants_condition = given.condition.data;
    if (wants_condition && given.b.data)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "condition numbers are not supported for a pencil");

    eig_plan plan = {
        {.a = a, .b = given.b, .right = v, .left = given.left, .balance = given.balance, .sort = given.sort}};
    plan.job.right_is_scratch =
        !v.data && !wants_condition && !given.b.data && (may_scale(&plan.job) || given.left.data);
    make_plan(ctx, &plan, &call, info);
    for (int k = RIGHT_VECTORS; k <= LEFT_VECTORS; k++)
        call.bytes_per_member += needs_scratch(&plan, k, wants_condition) ? member_bytes(vectors_like(a)) : 0;
    return run_batch(ctx, &call);
}

pumice_status pumice_eigvals(pumice_context *ctx, pumice_matrix a, pumice_matrix w, const pumice_eig_options *options,
                             int32_t *info) {
    return pumice_eig(ctx, a, w, pumice_none(), options, info);
}

// Scaling is not a unitary similarity, so the Schur form only permutes.
pumice_status pumice_schur(pumice_context *ctx, pumice_matrix a, pumice_matrix t, pumice_matrix z,
                           const pumice_schur_options *options, int32_t *info) {
    pumice_schur_options given = options ? *options : (pumice_schur_options){0};
    batch_call call = {.operands = {[A] = {"a", a, INPUT},
                                    [VALUES] = {"w", given.w, OUTPUT},
                                    [SCHUR_FORM] = {"t", t, OUTPUT},
                                    [SCHUR_VECTORS] = {"z", z, OUTPUT},
                                    [MASK] = {"mask", given.mask, INPUT},
                                    [COUNT] = {"count", given.count, OUTPUT}},
                       .info_location = t.location,
                       .run = schur_chunk};
    int64_t n = a.rows;
    operand_shape shapes[] = {[VALUES] = {pumice_complex_type(a.type), n, 1},
                              {a.type, n, n, true},
                              {a.type, n, n},
                              {PUMICE_INT32, n, 1, given.select == PUMICE_SELECT_MASK},
                              {PUMICE_INT32, 1, 1}};
    TRY(check_operands(ctx, call.operands, shapes, LENGTH(shapes)));
    TRY(check_choice(ctx, "selection", given.select, PUMICE_SELECT_MASK));
    if (given.select == PUMICE_SELECT_NONE && (given.mask.data || given.count.data))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "a mask or a count needs a selection");

    eig_plan plan = {{.a = a, .balance = PUMICE_BALANCE_PERMUTE}, .select = given.select};
    make_plan(ctx, &plan, &call, info);
    if (given.select != PUMICE_SELECT_NONE) // the solver's workspace is free by then
        call.bytes_per_member = MAX(call.bytes_per_member, OF_TYPE(a.type, eig_analysis)->reorder_bytes(ctx, (int)n));
    return run_batch(ctx, &call);
}
