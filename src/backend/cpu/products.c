// The back end's BLAS operations on the CPU.
#include "backend/cpu/products.h"

#include "backend/cpu/threads.h"

// Below this many multiply-adds the BLAS has no use for a second thread.
#define ONE_THREAD_WORK 2e6
// A thread is worth starting for this many, of which a call of any size costs the second.
#define WORK_PER_THREAD 2e5
#define CALL_WORK 1e3
// The BLAS may use its own threads on a matrix with this many entries.
#define ONE_THREAD_ENTRIES 1e4
// A pass over this many entries is worth waking a thread for, or creating one.
#define ENTRIES_PER_THREAD 3e4
#define ENTRIES_PER_NEW_THREAD 3e5
// A new thread may wait some milliseconds for a core on which the BLAS is spinning, so shorter passes create none.
#define ENTRIES_FOR_NEW_THREADS 3e6

typedef struct {
    const blas_call *call;
    const blas_library *library;
    blas_routine routine;
    int64_t entry_bytes;
} blas_run;

int threads_for_members(int64_t batch, double work_per_member) {
    return threads_for((int64_t)MIN((double)batch, (double)batch * (work_per_member + CALL_WORK) / WORK_PER_THREAD));
}

void for_each_member(int64_t batch, double work_per_member, void (*body)(int64_t, int, void *), void *argument) {
    int threads = pumice_get_threads();
    bool is_spread = batch >= threads || work_per_member < ONE_THREAD_WORK;
    begin_blas_calls(is_spread ? 1 : threads);
    parallel_for(batch, is_spread ? threads_for_members(batch, work_per_member) : 1, body, argument);
    end_blas_calls();
}

void for_each_part(int64_t batch, int64_t parts, double entries_per_member, void (*body)(int64_t, int, void *),
                   void *argument) {
    bool is_beside_blas = batch < pumice_get_threads() && entries_per_member >= ONE_THREAD_ENTRIES;
    double entries = (double)batch * entries_per_member;
    double worthwhile = !is_beside_blas                      ? entries / ENTRIES_PER_THREAD
                        : entries >= ENTRIES_FOR_NEW_THREADS ? entries / ENTRIES_PER_NEW_THREAD
                                                             : 1;
    int threads = threads_for((int64_t)MIN((double)(batch * parts), worthwhile));
    (is_beside_blas ? parallel_for_beside_blas : parallel_for)(batch * parts, threads, body, argument);
}

pumice_status decompose_members(pumice_context *ctx, pumice_matrix a, int64_t call_batch, size_t bytes, item_body *body,
                                const void *argument) {
    int64_t fitting = tuned(ctx, CHUNK_BYTES, a.type) / 2 / (int64_t)bytes;
    begin_blas_calls(MIN(call_batch, fitting) > 1 ? 1 : pumice_get_threads());
    pumice_status status = run_with_scratch(ctx, a.batch, threads_for(MIN(a.batch, fitting)), bytes, body, argument);
    end_blas_calls();
    return status;
}

// With one column, the level-2 routines spare the packing of the matrix.
static blas_routine routine_for(const blas_call *call) {
    switch (call->operation) {
    case GENERAL_PRODUCT:
        return call->c.columns == 1 && call->a.columns > 0 && call->b_form != ADJOINT ? GEMV : GEMM;
    case TRIANGULAR_SOLVE:
        return call->c.columns == 1 && call->side == ON_LEFT ? TRSV : TRSM;
    case TRIANGULAR_PRODUCT:
        return TRMM;
    case HERMITIAN_PRODUCT:
        return HEMM;
    default:
        return HERK;
    }
}

static void *address_of(const blas_run *run, const pumice_matrix *a, int64_t member) {
    if (run->call->is_indirect)
        return ((void **)a->data)[member];
    return a->data ? (char *)a->data + member * a->batch_stride * run->entry_bytes : NULL;
}

static void run_member(int64_t member, int thread, void *argument) {
    (void)thread;
    const blas_run *run = argument;
    const blas_call *p = run->call;
    pumice_type type = p->c.type;
    const void *a = address_of(run, &p->a, member), *b = address_of(run, &p->b, member);
    void *c = address_of(run, &p->c, member);
    const fortran_int *m = INT(p->c.rows), *n = INT(p->c.columns), *k = INT(p->a.columns);
    const fortran_int *lda = INT(p->a_leading), *ldb = INT(p->b_leading), *ldc = INT(p->c_leading);
    const char *forms = "NTC", *form = forms + p->a_form, *side = p->side == ON_LEFT ? "L" : "R";
    const char *half = p->half == LOWER_HALF ? "L" : "U", *diagonal = p->is_unit ? "U" : "N";
    switch (run->routine) {
    case GEMM:
        FORTRAN(run->library, GEMM, type, form, forms + p->b_form, m, n, k, p->alpha, a, lda, b, ldb, p->beta, c, ldc);
        break;
    case GEMV:
        FORTRAN(run->library, GEMV, type, form, p->a_form == PLAIN ? m : k, p->a_form == PLAIN ? k : m, p->alpha, a,
                lda, b, p->b_form == PLAIN ? INT(1) : ldb, p->beta, c, INT(1));
        break;
    case TRSV:
        FORTRAN(run->library, TRSV, type, half, form, diagonal, m, a, lda, c, INT(1));
        break;
    case HEMM:
        FORTRAN(run->library, HEMM, type, side, half, m, n, p->alpha, a, lda, b, ldb, p->beta, c, ldc);
        break;
    case HERK:
        FORTRAN(run->library, HERK, type, half, form, n, k, p->alpha, a, lda, p->beta, c, ldc);
        break;
    default:
        FORTRAN(run->library, run->routine, type, side, half, form, diagonal, m, n, p->alpha, a, lda, c, ldc);
    }
}

pumice_status cpu_blas(pumice_context *ctx, const blas_call *call) {
    blas_run run = {call, NULL, routine_for(call), (int64_t)pumice_type_size(call->c.type)};
    TRY(load_routine(ctx, run.routine, call->c.type, &run.library));
    double entries = (double)call->c.rows * (double)call->c.columns;
    for_each_member(call->c.batch, entries * (double)call->a.columns * (call->c.columns == 1 ? 10 : 1), run_member,
                    &run);
    return PUMICE_OK;
}
