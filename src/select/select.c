#include "select/select.h"

#include <inttypes.h>
#include <math.h>

#include "backend/batch.h"

// A row is long from this many times the sample.
#define LONG_ROW_SAMPLES 8

// The splitters enclose about 4 / √samples of the row; there is room for twice that.
static select_job planned(const pumice_context *ctx, select_job job) {
    job.samples = MAX(tuned(ctx, SELECT_SAMPLES, job.x.type), 1);
    job.capacity = (int64_t)((double)job.x.rows * fmin(8 / sqrt((double)job.samples), 0.5));
    if (job.x.rows < LONG_ROW_SAMPLES * job.samples)
        job.samples = job.capacity = 0;
    return job;
}

pumice_status run_selection(pumice_context *ctx, select_job job) {
    static selector *const selectors[2][FLOATING_TYPES] = {
        {FOR_EACH_TYPE(select_on_cpu)},
#ifdef HAS_GPU
        {FOR_EACH_TYPE(select_on_gpu)},
#endif
    };
    job = planned(ctx, job);
    return selectors[ctx->device != PUMICE_CPU][job.x.type](ctx, &job);
}

static pumice_status select_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                  status_sink statuses) {
    (void)statuses;
    select_job job = *(const select_job *)call->plan;
    job.x = chunk[0], job.result = chunk[1];
    return run_selection(ctx, job);
}

pumice_status pumice_select(pumice_context *ctx, pumice_matrix x, int64_t k, pumice_matrix result,
                            const pumice_select_options *options) {
    select_job job = {x, result, k, options && options->magnitude, options && options->approximate};
    TRY(check_floating(ctx, "x", x));
    TRY(check_shape(ctx, "x", x, x.type, x.rows, 1, x.batch));
    TRY(check_shape(ctx, "the result", result, pumice_real_type(x.type), 1, 1, x.batch));
    if (is_complex_type(x.type) && !job.magnitude)
        return fail(ctx, PUMICE_BAD_TYPE, "complex numbers have no order: select by magnitude");
    if (k < 0 || k >= x.rows)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "k must be at least 0 and below the length, %" PRId64 ", not %" PRId64,
                    x.rows, k);
    job = planned(ctx, job);
    // A long row also has its sample twice, and its histogram.
    size_t keys = job.samples ? job.capacity + 2 * job.samples + (1 << 13) : 0;
    batch_call call = {.operands = {{"x", x, INPUT}, {"the result", result, OUTPUT}},
                       .device = ctx->device,
                       .bytes_per_member = keys * pumice_type_size(result.type),
                       .work_per_member = (double)x.rows,
                       .plan = &job,
                       .run = select_chunk};
    return run_batch(ctx, &call);
}
