// The blocked factorisations on the CPU.
#include "backend/cpu/products.h"
#include "backend/wide.h"
#include "factor/blocked.h"

typedef struct {
    const blas_library *library;
    pumice_matrix a; // column-major
    const char *half, *diagonal;
} lapack_call;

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

static void invert_member(int64_t member, int thread, void *argument) {
    (void)thread;
    const lapack_call *p = argument;
    FORTRAN(p->library, TRTRI, p->a.type, p->half, p->diagonal, INT(p->a.rows), pumice_members(p->a, member, 1).data,
            INT(column_leading(p->a)), INT(0));
}

pumice_status invert_lower_on_cpu(pumice_context *ctx, pumice_matrix l, bool is_unit) {
    lapack_call call = on_lower_half(l);
    call.diagonal = is_unit ? "U" : "N";
    TRY(load_routine(ctx, TRTRI, l.type, &call.library));
    for_each_member(l.batch, cube(l.rows) / 6, invert_member, &call);
    return PUMICE_OK;
}
