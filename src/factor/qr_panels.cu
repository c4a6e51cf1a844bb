// The thin QR factorisation on the GPU, by the panels of the SVD and for a whole batch at once.
#include "backend/cuda/launch.h"
#include "backend/gemm.h"
#include "backend/wide.h"
#include "factor/qr.h"
#include "svd/on_gpu.h"

#define FINISH_THREADS 256

typedef struct {
    pumice_matrix a, q_adjoint, exponents, r;
    int32_t *statuses;
} panel_qr_work;

static panel_qr_work take_work(arena *memory, const pumice_context *ctx, const small_job *job) {
    pumice_matrix a = job->a;
    int64_t m = a.rows, n = MIN(m, a.columns), height = (int64_t)round_up(m, COLUMN_ALIGNMENT);
    return {block_of(take_columns(memory, a, a.type, height, padded_columns(ctx, a.type, n)), 0, 0, m, n),
            block_of(take_columns(memory, a, a.type, (int64_t)round_up(n, COLUMN_ALIGNMENT), m), 0, 0, n, m),
            take_columns(memory, a, PUMICE_INT32, n, 1), block_of(job->y, 0, 0, n, n), job->statuses.codes};
}

// With D the phases that make its diagonal real, R is D^H times the triangle, unscaled, and Q^H starts as D^H. The last
// reflector of a square only changes a sign, which D undoes. A thread takes an entry.
static __global__ void finish_triangle(const __grid_constant__ panel_qr_work w) {
    int64_t n = w.r.rows, e = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    int64_t member = e / (n * n), i = e / n % n, j = e % n;
    if (member >= w.r.batch)
        return;
    cplx beta = wide_entry(&w.a, member, i, i);
    double size = copysign(modulus(beta), i == w.a.rows - 1 ? -beta.re : beta.re);
    cplx turn = size == 0 ? complex_constant(1) : complex_of(beta.re / size, -beta.im / size);
    cplx x = j > i ? multiply(turn, wide_entry(&w.a, member, i, j)) : complex_constant(i == j ? size : 0);
    set_wide_entry(&w.r, member, i, j, times_power(x, -*index_at(&w.exponents, member, j)));
    if (!is_finite_scalar(wide_entry(&w.r, member, i, j)) && w.statuses[member] == PUMICE_OK)
        w.statuses[member] = PUMICE_OVERFLOW;
    set_wide_entry(&w.q_adjoint, member, i, j, zero_unless(i == j, turn));
}

typedef struct {
    scaled_columns given;
    pumice_matrix product;
} wide_work;

static wide_work take_wide_work(arena *memory, pumice_matrix rest) {
    return {{take_columns(memory, rest, rest.type, rest.rows, rest.columns),
             take_columns(memory, rest, PUMICE_INT32, rest.columns, 1)},
            take_columns(memory, rest, rest.type, rest.rows, rest.columns)};
}

// Past the first square, R = Q^H A.
static pumice_status finish_wide(pumice_context *ctx, const small_job *job, pumice_matrix q_adjoint) {
    int64_t m = job->a.rows;
    pumice_matrix rest = block_of(job->a, 0, m, m, job->a.columns - m);
    CARVE(w, ctx, ctx->device, take_wide_work, rest);
    TRY(copy_equilibrated(ctx, rest, w.given, job->statuses.codes));
    TRY(multiply_blocks(ctx, 1, q_adjoint, PLAIN, w.given.a, PLAIN, 0, w.product));
    return copy_unscaled(ctx, {w.product, w.given.exponents}, WHOLE_MATRIX, block_of(job->y, 0, m, m, rest.columns),
                         job->statuses.codes);
}

bool suits_panels(const pumice_context *ctx, pumice_matrix a) {
    return a.rows <= most_panel_rows(ctx) && MIN(a.rows, a.columns) <= tuned(ctx, QR_GPU_PANELS_MAX_N, a.type);
}

pumice_status qr_by_panels(pumice_context *ctx, const small_job *job) {
    CARVE(w, ctx, ctx->device, take_work, ctx, job);
    int64_t n = w.a.columns;
    TRY(clear_with_gaps(ctx, w.a));
    TRY(clear_with_gaps(ctx, w.q_adjoint));
    TRY(copy_equilibrated(ctx, block_of(job->a, 0, 0, w.a.rows, n), {w.a, w.exponents}, w.statuses));
    TRY(factor_qr(ctx, w.a));
    TRY(launch(ctx, finish_triangle, divide_up(w.a.batch * n * n, FINISH_THREADS), FINISH_THREADS, 0, w));
    TRY(apply_reflectors(ctx, {w.a, (int)n, 0}, w.q_adjoint));
    if (job->a.columns > n)
        TRY(finish_wide(ctx, job, w.q_adjoint));
    entry_source q = {transpose(w.q_adjoint)};
    q.conjugates = true;
    return map_entries(ctx, &q, job->x, false);
}
