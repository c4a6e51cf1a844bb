// The entry points for derivatives, and the running of a rule for large matrices.
#include <float.h>
#include <math.h>

#include "backend/cpu/cohorts.h"
#include "backend/cpu/variants.h"
#include "backend/gemm.h"
#include "backend/scratch.h"
#include "derivative/job.h"

// Five squares of this order fit in the shared memory of every supported GPU.
#define LARGEST_GPU_TEAM_ORDER 32
// Above this, the CPU's lanes beat the library only if the batch fills them.
#define LARGEST_ORDER_IN_IDLE_LANES 16
// A square's entries are counted in an int.
#define LARGEST_ORDER 46340
// Wide enough for the rounding errors that part repeated eigenvalues, which grow with their condition.
#define CLUSTER_EXPONENT 0.75

static pumice_status run_steps(pumice_context *ctx, const derivative_job *job) {
    pumice_matrix v = job->operands[VECTORS];
#ifdef HAS_GPU
    if (ctx->device != PUMICE_CPU)
        return OF_TYPE(v.type, derivative_on_gpu)(ctx, job);
#endif
    int lane_bytes = job->memory ? 0 : widest_lanes(ctx, v.type);
    return IN_LANES(v.type, derivative, lane_bytes)(ctx, job);
}

static pumice_matrix square_view(const derivative_job *job, int name) {
    pumice_matrix v = job->operands[VECTORS];
    pumice_matrix a = pumice_row_major((char *)job->memory + name * total_bytes(v), v.type, v.rows, v.rows, v.batch);
    a.location = v.location;
    return a;
}

static pumice_status run_with_library(pumice_context *ctx, derivative_job job) {
    SCRATCH(memory, ctx);
    int32_t *statuses; // a failure shows as NaN
    TRY(take_bytes(&memory, ctx->device, job.squares * total_bytes(job.operands[VECTORS]), &job.memory));
    TRY(TAKE(&memory, statuses, job.operands[VECTORS].batch));
    derivative_job columns = job;
    columns.step_count = 0;
    for (const rule_step *step = job.steps; step < job.steps + job.step_count; step++) {
        if (step->kind < MULTIPLY) {
            columns.steps[columns.step_count++] = *step;
            continue;
        }
        if (step->kind == SOLVE)
            columns.steps[columns.step_count++] = (rule_step){LOAD, step->left, VECTORS, 0, step->is_left_adjoint};
        if (columns.step_count > 0)
            TRY(run_steps(ctx, &columns));
        columns.step_count = 0;
        pumice_matrix to = square_view(&job, step->to), left = square_view(&job, step->left);
        if (step->kind == SOLVE)
            TRY(pumice_solve(ctx, left, to, to, &(pumice_solve_options){PUMICE_PRECISION_FULL}, statuses));
        else
            TRY(multiply_blocks(ctx, 1, left, step->is_left_adjoint ? ADJOINT : PLAIN, square_view(&job, step->right),
                                step->is_right_adjoint ? ADJOINT : PLAIN, 0, to));
    }
    return columns.step_count > 0 ? run_steps(ctx, &columns) : PUMICE_OK;
}

static bool is_for_teams(const pumice_context *ctx, pumice_matrix v) {
    int64_t most = ctx->device != PUMICE_CPU                   ? LARGEST_GPU_TEAM_ORDER
                   : lane_bytes_for(ctx, v.type, v.batch) == 0 ? LARGEST_ORDER_IN_IDLE_LANES
                                                               : LARGEST_ORDER;
    return v.rows <= MIN(tuned(ctx, DERIVATIVE_TEAM_MAX_N, v.type), most);
}

static pumice_status run_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                               status_sink statuses) {
    (void)statuses;
    derivative_job job = *(const derivative_job *)call->plan;
    for (int k = 0; k < DERIVATIVE_OPERANDS; k++)
        job.operands[k] = chunk[k];
    if (job.n == 0)
        return PUMICE_OK;
    return is_for_teams(ctx, call->operands[VECTORS].view) ? run_steps(ctx, &job) : run_with_library(ctx, job);
}

static const char *const names[] = {
    "w", "v", "the variation's a", "the variation's b", "the variation's w", "the variation's v"};

static pumice_status check_operands(pumice_context *ctx, const derivative_job *job) {
    pumice_matrix v = job->operands[VECTORS];
    TRY(check_floating(ctx, "v", v));
    if (!job->is_hermitian && (!is_none(job->operands[OF_B]) || job->pencil != PUMICE_AX_LAMBDA_BX))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "only the derivatives of eigh take a pencil");
    if ((unsigned)job->pencil > PUMICE_BAX_LAMBDA_X || !(job->cluster_width >= 0))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the type of pencil is unknown, or the cluster width is not at least 0");
    if (v.rows > LARGEST_ORDER)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "derivatives take an order of at most %d", LARGEST_ORDER);
    for (int k = 0; k < DERIVATIVE_OPERANDS; k++) {
        pumice_matrix x = job->operands[k];
        bool is_values = k == VALUES || k == OF_VALUES;
        bool is_real = job->is_hermitian ? is_values : k == OF_A && !is_complex_type(x.type);
        pumice_type type = is_real             ? pumice_real_type(v.type)
                           : job->is_hermitian ? v.type
                                               : pumice_complex_type(v.type);
        if (k < OF_A || !is_none(x))
            TRY(check_shape(ctx, names[k], x, type, v.rows, is_values ? 1 : v.rows, v.batch));
    }
    return PUMICE_OK;
}

static pumice_status differentiate(pumice_context *ctx, bool is_hermitian, bool is_reverse, pumice_matrix w,
                                   pumice_matrix v, const pumice_variation *of,
                                   const pumice_derivative_options *options) {
    if (!of)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the variation is NULL");
    pumice_derivative_options given = options ? *options : (pumice_derivative_options){0};
    derivative_job job = {
        {w, v, of->a, of->b, of->w, of->v}, .n = (int)v.rows,       .is_hermitian = is_hermitian,
        .is_reverse = is_reverse,           .pencil = given.pencil, .cluster_width = given.cluster_width};
    TRY(check_operands(ctx, &job));
    if (job.cluster_width == 0)
        job.cluster_width = pow(epsilon_of(v.type), CLUSTER_EXPONENT);
    write_rule(&job);
    batch_call call = {.device = ctx->device,
                       .bytes_per_member = is_for_teams(ctx, v) ? 0 : (job.squares + 3) * member_bytes(v),
                       .work_per_member = pow(job.n, 3) / 4,
                       .plan = &job,
                       .run = run_chunk};
    for (int k = 0; k < DERIVATIVE_OPERANDS; k++)
        call.operands[k] = (operand){names[k], job.operands[k], is_result(&job, k) ? OUTPUT : INPUT};
    return run_batch(ctx, &call);
}

pumice_status pumice_eig_forward(pumice_context *ctx, pumice_matrix w, pumice_matrix v, const pumice_variation *change,
                                 const pumice_derivative_options *options) {
    return differentiate(ctx, false, false, w, v, change, options);
}

pumice_status pumice_eig_reverse(pumice_context *ctx, pumice_matrix w, pumice_matrix v,
                                 const pumice_variation *gradient, const pumice_derivative_options *options) {
    return differentiate(ctx, false, true, w, v, gradient, options);
}

pumice_status pumice_eigh_forward(pumice_context *ctx, pumice_matrix w, pumice_matrix v, const pumice_variation *change,
                                  const pumice_derivative_options *options) {
    return differentiate(ctx, true, false, w, v, change, options);
}

pumice_status pumice_eigh_reverse(pumice_context *ctx, pumice_matrix w, pumice_matrix v,
                                  const pumice_variation *gradient, const pumice_derivative_options *options) {
    return differentiate(ctx, true, true, w, v, gradient, options);
}
