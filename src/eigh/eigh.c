// The entry points of the Hermitian eigenproblem: check, choose a solver, run.
#include <inttypes.h>

#include "backend/cpu/cohorts.h"
#include "backend/cpu/variants.h"
#include "eigh/pencil.h"
#include "factor/call.h"

#ifdef HAS_GPU
#include "backend/cuda/gpu.h"
#endif

// LAPACK and the kernels index a matrix with 32-bit integers.
#define MAX_ORDER 46000
// Tiny matrices get the sweeps of this order.
#define MIN_ROWS_FOR_SWEEPS 10

enum { A, B, VALUES, VECTORS, COUNTS, MINORS };

typedef struct {
    pencil_job pencil;
    const eigh_solver *solver;
} eigh_plan;

int sweeps_for_order(const pumice_context *ctx, pumice_type type, int n) {
    return (int)MIN(INT32_MAX, tuned(ctx, EIGH_SWEEPS_PER_ROW, type) * MAX(n, MIN_ROWS_FOR_SWEEPS));
}

static const eigh_solver *choose_cpu_solver(const pumice_context *ctx, pumice_matrix a) {
    int lane_bytes = a.rows <= tuned(ctx, EIGH_CPU_LANES_MAX_N, a.type) ? lane_bytes_for(ctx, a.type, a.batch) : 0;
    if (lane_bytes > 0)
        return IN_LANES(a.type, eigh, lane_bytes);
    return a.rows <= tuned(ctx, EIGH_CPU_CORE_MAX_N, a.type) ? ON_ONE_CORE(ctx, a.type, eigh)
                                                             : OF_TYPE(a.type, eigh_by_lapack);
}

static pumice_status choose_solver(pumice_context *ctx, pumice_matrix a, const eigh_solver **solver) {
#ifdef HAS_GPU
    if (ctx->device != PUMICE_CPU && ctx->gpu) {
        *solver = OF_TYPE(a.type, eigh_small_on_gpu);
        bool are_few = a.batch <= tuned(ctx, GPU_MIN_WARPS_PER_PROCESSOR, a.type) * ctx->gpu->processors;
        if (a.rows > tuned(ctx, EIGH_GPU_SMALL_MAX_N, a.type) ||
            (are_few && a.rows > tuned(ctx, EIGH_GPU_FEW_MAX_N, a.type)) || !(*solver)->accepts(ctx, (int)a.rows))
            *solver = OF_TYPE(a.type, eigh_large_on_gpu);
        if (!(*solver)->accepts(ctx, (int)a.rows))
            return fail(ctx, PUMICE_NOT_SUPPORTED,
                        "a has %" PRId64 " rows, too many for this GPU's multiprocessors in %s; use the CPU", a.rows,
                        pumice_type_name(a.type));
        return PUMICE_OK;
    }
#endif
    *solver = choose_cpu_solver(ctx, a);
    return PUMICE_OK;
}

static pumice_status clear_members(pumice_context *ctx, pumice_matrix integers) {
    return integers.data ? backend_of(integers.location)->clear(ctx, integers.data, total_bytes(integers)) : PUMICE_OK;
}

static pumice_status solve_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                 status_sink statuses) {
    const eigh_plan *plan = call->plan;
    pencil_job pencil = plan->pencil;
    eigh_job *job = &pencil.job;
    job->a = job->is_conjugated ? transpose(chunk[A]) : chunk[A];
    job->values = chunk[VALUES];
    job->vectors = is_empty(chunk[VECTORS]) ? pumice_none() : chunk[VECTORS];
    job->counts = chunk[COUNTS];
    job->statuses = statuses;
    pencil.b = job->is_conjugated ? transpose(chunk[B]) : chunk[B];
    pencil.minors = chunk[MINORS];
    TRY(clear_members(ctx, chunk[MINORS]));
    if (job->n == 0) {
        TRY(clear_members(ctx, job->counts));
        return backend_of(call->device)->clear(ctx, statuses.codes, job->a.batch * sizeof *statuses.codes);
    }
    return pencil.b.data ? solve_pencil(ctx, &pencil, plan->solver) : plan->solver->solve(ctx, job);
}

static pumice_status check_options(pumice_context *ctx, const pumice_eigh_options *o, int64_t n) {
    if ((unsigned)o->range > PUMICE_INDEX_RANGE || (unsigned)o->pencil > PUMICE_BAX_LAMBDA_X)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the range or the kind of pencil is not one of those defined");
    if (o->range == PUMICE_INDEX_RANGE && !(0 <= o->first && o->first <= o->last && o->last < n))
        return fail(ctx, PUMICE_BAD_ARGUMENT,
                    "the index range must have 0 <= first <= last < %" PRId64 ", but is %" PRId64 " to %" PRId64, n,
                    o->first, o->last);
    if (o->range == PUMICE_VALUE_RANGE && !(o->low < o->high))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the value range must have low < high, but is %g to %g", o->low, o->high);
    return PUMICE_OK;
}

static pumice_status check_operands(pumice_context *ctx, const operand *operands, const pumice_eigh_options *o) {
    pumice_matrix a = operands[A].view;
    TRY(check_square_operand(ctx, "a", a));
    if (a.rows > MAX_ORDER)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "a has %" PRId64 " rows; at most %d are supported", a.rows, MAX_ORDER);
    TRY(check_options(ctx, o, a.rows));
    int64_t wanted = o->range == PUMICE_INDEX_RANGE   ? o->last - o->first + 1
                     : o->range == PUMICE_VALUE_RANGE ? MIN(operands[VALUES].view.rows, a.rows)
                                                      : a.rows;
    struct {
        pumice_type type;
        int64_t rows, columns;
    } shapes[] = {[B] = {a.type, a.rows, a.rows},
                  [VALUES] = {pumice_real_type(a.type), wanted, 1},
                  [VECTORS] = {a.type, a.rows, wanted},
                  [COUNTS] = {PUMICE_INT32, 1, 1},
                  [MINORS] = {PUMICE_INT32, 1, 1}};
    for (int k = B; k <= MINORS; k++)
        if (!is_none(operands[k].view) || (k == VALUES && (a.rows > 0 || a.batch > 0)))
            TRY(check_shape(ctx, operands[k].name, operands[k].view, shapes[k].type, shapes[k].rows, shapes[k].columns,
                            a.batch));
    return PUMICE_OK;
}

pumice_status pumice_eigh(pumice_context *ctx, pumice_matrix a, pumice_matrix w, pumice_matrix v,
                          const pumice_eigh_options *options, int32_t *info) {
    pumice_eigh_options o = options ? *options : (pumice_eigh_options){0};
    batch_call call = {.operands = {[A] = {"a", a, INPUT},
                                    [B] = {"b", o.b, INPUT},
                                    [VALUES] = {"w", w, OUTPUT},
                                    [VECTORS] = {"v", v, OUTPUT},
                                    [COUNTS] = {"counts", o.counts, OUTPUT, true},
                                    [MINORS] = {"minor", o.minor, OUTPUT, true}},
                       .device = ctx->device,
                       .work_per_member = (double)a.rows * (double)a.rows * (double)a.rows,
                       .has_statuses = true,
                       .info = info,
                       .info_location = w.location,
                       .run = solve_chunk};
    TRY(check_operands(ctx, call.operands, &o));

    eigh_job job = {.a = a,
                    .is_conjugated = o.upper,
                    .values = w,
                    .vectors = v,
                    .call_batch = a.batch,
                    .n = (int)a.rows,
                    .max_sweeps = sweeps_for_order(ctx, a.type, (int)a.rows),
                    .first = o.range == PUMICE_INDEX_RANGE ? (int)o.first : 0,
                    .is_by_value = o.range == PUMICE_VALUE_RANGE,
                    .low = o.low,
                    .high = o.high};
    eigh_plan plan = {{.job = job, .kind = o.pencil, .b_is_cholesky = o.b_is_cholesky}};
    TRY(choose_solver(ctx, a, &plan.solver));
    call.plan = &plan;
    if (job.n > 0)
        call.bytes_per_member = (plan.solver->bytes_per_member ? plan.solver->bytes_per_member(ctx, &job) : 0) +
                                (o.b.data ? pencil_bytes_per_member(ctx, &job) : 0);
    return run_batch(ctx, &call);
}

pumice_status pumice_eigvalsh(pumice_context *ctx, pumice_matrix a, pumice_matrix w, const pumice_eigh_options *options,
                              int32_t *info) {
    return pumice_eigh(ctx, a, w, pumice_none(), options, info);
}
