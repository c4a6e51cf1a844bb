// The blocked factorisations on the CPU.
#include "backend/cpu/cohorts.h"
#include "backend/cpu/products.h"
#include "backend/cpu/threads.h"
#include "backend/cpu/variants.h"
#include "backend/wide.h"
#include "factor/blocked.h"
#include "factor/on_cpu.h"

typedef struct {
    const blas_library *library;
    pumice_matrix a; // column-major
    const char *half;
    pivoted_batch pivoted;
    pumice_matrix tau;
    bool forms_q;
    char *work; // for each thread
    size_t work_bytes;
} lapack_call;

// LAPACK's blocked QR takes this many columns at a time, at most.
#define QR_BLOCK 128

// With less, it takes narrower blocks.
static int64_t qr_work_length(int64_t columns) { return MIN(QR_BLOCK * columns, INT32_MAX); }

static double cube(int64_t n) { return (double)n * (double)n * (double)n; }

// The lower half of a row-major matrix is the upper half of its transpose.
static lapack_call on_lower_half(pumice_matrix a) {
    return column_leading(a) ? (lapack_call){.a = a, .half = "L"} : (lapack_call){.a = transpose(a), .half = "U"};
}

static void factor_definite_member(int64_t member, int thread, void *argument) {
    (void)thread;
    const lapack_call *p = argument;
    fortran_int info = 0;
    FORTRAN(p->library, POTRF, p->a.type, p->half, INT(p->a.rows), pumice_members(p->a, member, 1).data,
            INT(column_leading(p->a)), &info);
    if (info > 0 && info <= p->a.rows)
        set_wide_entry(&p->a, member, info - 1, info - 1, complex_constant(NAN));
}

pumice_status factor_definite_on_cpu(pumice_context *ctx, pumice_matrix a) {
    lapack_call call = on_lower_half(a);
    TRY(load_routine(ctx, POTRF, a.type, &call.library));
    for_each_member(a.batch, cube(a.rows) / 6, factor_definite_member, &call);
    return PUMICE_OK;
}

static pumice_status run_with_work(pumice_context *ctx, lapack_call *call, blas_routine routine, double work,
                                   void (*body)(int64_t, int, void *)) {
    TRY(load_routine(ctx, routine, call->a.type, &call->library));
    TRY(acquire_workspace(ctx, PUMICE_CPU, threads_for(call->a.batch) * call->work_bytes, (void **)&call->work));
    for_each_member(call->a.batch, work, body, call);
    release_workspace(ctx, PUMICE_CPU, call->work);
    return PUMICE_OK;
}

static void factor_general_member(int64_t member, int thread, void *argument) {
    const lapack_call *p = argument;
    int64_t n = p->a.rows;
    fortran_int *pivots = memset(p->work + thread * p->work_bytes, 0, p->work_bytes);
    FORTRAN(p->library, GETRF, p->a.type, INT(n), INT(n), pumice_members(p->a, member, 1).data,
            INT(column_leading(p->a)), pivots, INT(0));
    for (int64_t k = 0; k < n; k++) {
        int64_t pivot = fortran_entry(p->library, pivots, k) - 1;
        if (pivot > k && pivot < n) // NaN can make it anything
            record_exchange(&p->pivoted, member, k, pivot);
    }
}

pumice_status factor_general_on_cpu(pumice_context *ctx, pumice_matrix a, pumice_matrix order, int32_t *exchanges) {
    lapack_call call = {.a = a, .pivoted = {a, order, exchanges}, .work_bytes = a.rows * sizeof(fortran_int)};
#ifdef __x86_64__
    if (!column_leading(a))
        return (widest_lanes(ctx, a.type) == 64 ? OF_TYPE(a.type, factor_rows_in_avx512_lanes)
                                                : OF_TYPE(a.type, factor_rows_in_avx2_lanes))(ctx, &call.pivoted);
#endif
    return run_with_work(ctx, &call, GETRF, cube(a.rows) / 3, factor_general_member);
}

static void qr_of_member(int64_t member, int thread, void *argument) {
    const lapack_call *p = argument;
    void *a = pumice_members(p->a, member, 1).data, *tau = pumice_members(p->tau, member, 1).data;
    void *work = p->work + thread * p->work_bytes;
    const fortran_int *m = INT(p->a.rows), *n = INT(p->a.columns), *leading = INT(column_leading(p->a));
    if (p->forms_q)
        FORTRAN(p->library, ORGQR, p->a.type, m, n, n, a, leading, tau, work, INT(qr_work_length(*n)), INT(0));
    else
        FORTRAN(p->library, GEQRF, p->a.type, m, n, a, leading, tau, work, INT(qr_work_length(*n)), INT(0));
}

pumice_status lapack_qr(pumice_context *ctx, pumice_matrix a, pumice_matrix tau, bool forms_q) {
    lapack_call call = {
        .a = a, .tau = tau, .forms_q = forms_q, .work_bytes = qr_work_length(a.columns) * pumice_type_size(a.type)};
    return run_with_work(ctx, &call, forms_q ? ORGQR : GEQRF, (double)a.rows * (double)a.columns * (double)tau.rows,
                         qr_of_member);
}
