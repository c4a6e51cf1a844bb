// The entry to parilut and parict: checks, the budget, and the remedies for a breakdown.
#include "ilu/ilu.h"

#include <math.h>

#include "operator/operator.h"

#define DEFAULT_FILL 2
#define DEFAULT_SWEEPS 5
#define FIRST_SHIFT 0x1p-10
#define SHIFT_GROWTH 4
#define GREATEST_SHIFT 1e3

const ilu_kernels *ilu_kernels_for(const pumice_context *ctx, pumice_type type) {
    static const ilu_kernels *const tables[2][FLOATING_TYPES] = {
        {&ilu_on_cpu_float32, &ilu_on_cpu_float64, &ilu_on_cpu_complex64, &ilu_on_cpu_complex128},
#ifdef HAS_GPU
        {&ilu_on_gpu_float32, &ilu_on_gpu_float64, &ilu_on_gpu_complex64, &ilu_on_gpu_complex128},
#endif
    };
    return tables[ctx->device != PUMICE_CPU][type];
}

void pumice_factor_free(pumice_factor *f) {
    pumice_free(f->starts);
    pumice_free(f->indices);
    pumice_free(f->values);
    *f = (pumice_factor){0};
}

pumice_term pumice_factor_term(pumice_factor f) {
    return (pumice_term){PUMICE_CSR, f.starts.rows - 1, f.starts.rows - 1, f.values, f.starts.data, f.indices.data, 32};
}

static pumice_status factor_term(pumice_context *ctx, pumice_operator *op, pumice_ilu_options o, ilu_job *job) {
    VISIT(v, ctx);
    SCRATCH(memory, ctx);
    TRY(visit_operator(&v, op, NULL, 0));
    term *a = &op->a;
    if (a->layout != PUMICE_CSR)
        return fail(ctx, PUMICE_BAD_TYPE, "an incomplete factorisation needs a sparse matrix");
    if (a->rows != a->columns || (job->is_cholesky && !a->is_hermitian))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the matrix must be %s",
                    job->is_cholesky ? "symmetric or Hermitian" : "square");
    if (!(o.fill >= 0) || o.sweeps < 0)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "fill and sweeps must be positive");
    TRY(need_rows(ctx, a, false));
    job->a = a->stored[0], job->scale = a->scale, job->steps = o.sweeps ? o.sweeps : DEFAULT_SWEEPS;
    double n = (double)a->rows, entries = (double)job->a.entries;
    double most = fmin((o.fill ? o.fill : DEFAULT_FILL) * entries, n * n);
    most = fmax(job->is_cholesky ? fmin(o.fill ? o.fill : DEFAULT_FILL, n) * (entries + n) / 2 : most, n);
    if (most > INT32_MAX)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "the factors may have at most %d entries", INT32_MAX);
    job->budget = (int64_t)fmin(most, n * n);

    const ilu_kernels *kernels = ilu_kernels_for(ctx, a->type);
    int32_t row;
    TRY(kernels->find_empty_row(ctx, job->a, &row));
    if (row >= 0)
        return fail(ctx, PUMICE_SINGULAR, "the matrix is singular: row %d, counted from 0, is zero", row);
    TRY(kernels->factor(ctx, job, &row));
    if (row >= 0 && !job->is_cholesky && !o.never_permute)
        TRY(permute_rows(&memory, a->type, job));
    if (job->order)
        TRY(kernels->factor(ctx, job, &row));
    while (row >= 0) {
        if (job->order)
            TRY(move_bytes(ctx, job->order + row, &row, sizeof row));
        if (o.never_shift || job->shift > GREATEST_SHIFT)
            return fail(ctx, job->is_cholesky ? PUMICE_NOT_POSITIVE_DEFINITE : PUMICE_SINGULAR,
                        "the factorisation broke down in row %d, counted from 0: its pivot is %s", row,
                        job->is_cholesky ? "not positive" : "too small");
        job->shift = job->shift ? SHIFT_GROWTH * job->shift : FIRST_SHIFT;
        TRY(kernels->factor(ctx, job, &row));
    }
    return backend_of(ctx->device)->wait(ctx);
}

static pumice_status run(pumice_context *ctx, pumice_operator *op, const pumice_ilu_options *options, ilu_job job,
                         double *shift) {
    *job.lower = *job.upper = (pumice_factor){0};
    pumice_status status = factor_term(ctx, op, options ? *options : (pumice_ilu_options){0}, &job);
    if (status != PUMICE_OK) {
        pumice_factor_free(job.lower);
        pumice_factor_free(job.upper);
    }
    if (shift)
        *shift = job.shift;
    return status;
}

pumice_status pumice_parilut(pumice_context *ctx, pumice_operator *op, const pumice_ilu_options *options,
                             pumice_factor *lower, pumice_factor *upper, double *shift) {
    return run(ctx, op, options, (ilu_job){.lower = lower, .upper = upper}, shift);
}

pumice_status pumice_parict(pumice_context *ctx, pumice_operator *op, const pumice_ilu_options *options,
                            pumice_factor *lower, double *shift) {
    return run(ctx, op, options, (ilu_job){.is_cholesky = true, .lower = lower, .upper = lower}, shift);
}
