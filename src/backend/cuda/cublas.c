// cuBLAS, loaded when first needed: most calls do without it, and it is slow to start.
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "backend/cuda/gpu.h"

// Values of cublasStatus_t, cublasMath_t, cublasComputeType_t, cublasGemmAlgo_t and cudaDataType.
enum { CUBLAS_SUCCESS = 0, CUBLAS_ALLOCATION_FAILED = 3, CUBLAS_WRONG_ARCHITECTURE = 8, CUBLAS_UNSUPPORTED = 15 };
enum { ACCUMULATE_IN_FULL = 16 };
enum { COMPUTE_FP32 = 68, COMPUTE_FP64 = 70, COMPUTE_TF32 = 77 };
enum { DEFAULT_ALGORITHM = -1 };
static const int data_types[] = {[PUMICE_FLOAT32] = 0,    [PUMICE_FLOAT64] = 1, [PUMICE_COMPLEX64] = 4,
                                 [PUMICE_COMPLEX128] = 5, [PUMICE_FLOAT16] = 2, [PUMICE_BFLOAT16] = 14};

// The routines of the general product serve every type. Each other operation has four, in the order of the types.
enum { CREATE, DESTROY, SET_STREAM, SET_MATH, GET_VERSION, GEMM, STRIDED_GEMM, INDIRECT_GEMM, FIRST_TYPED };
// With one column, the level-2 routines are several times faster.
enum { FIRST_TRSV = FIRST_TYPED + RANK_K_UPDATE * FLOATING_TYPES, FIRST_HEMV = FIRST_TRSV + FLOATING_TYPES };
// clang-format off
static const char *const names[] = {
    "cublasCreate_v2", "cublasDestroy_v2", "cublasSetStream_v2", "cublasSetMathMode", "cublasGetVersion_v2",
    "cublasGemmEx", "cublasGemmStridedBatchedEx", "cublasGemmBatchedEx",
    "cublasStrsm_v2", "cublasDtrsm_v2", "cublasCtrsm_v2", "cublasZtrsm_v2",
    "cublasSsymm_v2", "cublasDsymm_v2", "cublasChemm_v2", "cublasZhemm_v2",
    "cublasSsyrk_v2", "cublasDsyrk_v2", "cublasCherk_v2", "cublasZherk_v2",
    "cublasStrsv_v2", "cublasDtrsv_v2", "cublasCtrsv_v2", "cublasZtrsv_v2",
    "cublasSsymv_v2", "cublasDsymv_v2", "cublasChemv_v2", "cublasZhemv_v2"};
// clang-format on

#define INPUT_MATRIX const void *, int
typedef int gemm_routine(void *, int, int, int, int, int, const void *, INPUT_MATRIX, int, INPUT_MATRIX, int,
                         const void *, void *, int, int, int, int);
typedef int strided_gemm_routine(void *, int, int, int, int, int, const void *, INPUT_MATRIX, int, long long,
                                 INPUT_MATRIX, int, long long, const void *, void *, int, int, long long, int, int,
                                 int);
typedef int indirect_gemm_routine(void *, int, int, int, int, int, const void *, INPUT_MATRIX, int, INPUT_MATRIX, int,
                                  const void *, void *, int, int, int, int, int);
typedef int trsv_routine(void *, int, int, int, int, INPUT_MATRIX, void *, int);
typedef int hemv_routine(void *, int, int, const void *, INPUT_MATRIX, INPUT_MATRIX, const void *, void *, int);
typedef int trsm_routine(void *, int, int, int, int, int, int, const void *, INPUT_MATRIX, void *, int);
typedef int herk_routine(void *, int, int, int, int, const void *, INPUT_MATRIX, const void *, void *, int);
typedef int hemm_routine(void *, int, int, int, int, const void *, INPUT_MATRIX, INPUT_MATRIX, const void *, void *,
                         int);

static pthread_once_t opened = PTHREAD_ONCE_INIT;
static struct {
    atomic_bool is_opened;
    char error[256]; // why some routine is missing
    pumice_function routines[LENGTH(names)];
} cublas;

static void open_library(void) {
    cublas.is_opened = true;
    void *library = dlopen(CUBLAS_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    snprintf(cublas.error, sizeof cublas.error, "%s", library ? CUBLAS_LIBRARY " lacks it" : dlerror());
    for (int k = 0; library && k < LENGTH(names); k++)
        if (!cublas.routines[k])
            cublas.routines[k] = (pumice_function)dlsym(library, names[k]);
}

// With or without the suffix of its symbol. -1 if there is none.
static int routine_named(const char *name) {
    for (int k = 0; name && k < LENGTH(names); k++)
        if (!strcmp(name, names[k]) || (!strncmp(name, names[k], strlen(name)) && names[k][strlen(name)] == '_'))
            return k;
    return -1;
}

pumice_status use_cublas_table(const pumice_routine_table *table) {
    if (cublas.is_opened)
        return PUMICE_BAD_ARGUMENT;
    for (int k = 0; k < table->count; k++)
        if (routine_named(table->routines[k].name) >= 0)
            cublas.routines[routine_named(table->routines[k].name)] = table->routines[k].function;
    return PUMICE_OK;
}

bool has_cublas_routine(const char *name) {
    pthread_once(&opened, open_library);
    return routine_named(name) >= 0 && cublas.routines[routine_named(name)];
}

static pumice_status require(pumice_context *ctx, int routine) {
    pthread_once(&opened, open_library);
    if (cublas.routines[routine])
        return PUMICE_OK;
    return fail(ctx, PUMICE_NOT_SUPPORTED, "cuBLAS could not be loaded for %s: %s", names[routine], cublas.error);
}

static pumice_status check_cublas(pumice_context *ctx, int result) {
    if (result == CUBLAS_SUCCESS)
        return PUMICE_OK;
    if (result == CUBLAS_WRONG_ARCHITECTURE || result == CUBLAS_UNSUPPORTED)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "this GPU or its cuBLAS does not support the operation in this format");
    return library_failed(ctx, "cuBLAS", result, result == CUBLAS_ALLOCATION_FAILED);
}

// One handle for each stream that can be busy, since a handle owns workspace.
static pumice_status prepare_handle(pumice_context *ctx, void **handle) {
    for (int routine = CREATE; routine <= GET_VERSION; routine++)
        TRY(require(ctx, routine));
    void **slot = &ctx->gpu->cublas[stream_number(ctx)];
    if (!*slot) {
        TRY(check_room_for_library(ctx));
        TRY(check_cublas(ctx, ((int (*)(void **))cublas.routines[CREATE])(handle))); // a failure may leave anything
        *slot = *handle;
        TRY(check_cublas(ctx, ((int (*)(void *, int))cublas.routines[SET_MATH])(*slot, ACCUMULATE_IN_FULL)));
    }
    *handle = *slot;
    return check_cublas(ctx, ((int (*)(void *, void *))cublas.routines[SET_STREAM])(*handle, ctx->stream));
}

void close_cublas(gpu_link *gpu) {
    for (int k = 0; k < LENGTH(gpu->cublas); k++)
        if (gpu->cublas[k])
            ((int (*)(void *))cublas.routines[DESTROY])(gpu->cublas[k]);
}

void describe_cublas(pumice_context *ctx, pumice_description *description) {
    int version = 0;
    void *handle = NULL;
    description->has_library =
        prepare_handle(ctx, &handle) == PUMICE_OK &&
        check_cublas(ctx, ((int (*)(void *, int *))cublas.routines[GET_VERSION])(handle, &version)) == PUMICE_OK;
    description->integer_bits = description->has_library ? 32 : 0;
    if (description->has_library)
        snprintf(description->library, sizeof description->library, "cuBLAS %d.%d.%d", version / 10000,
                 version / 100 % 100, version % 100);
    else
        snprintf(description->library, sizeof description->library, "%s", ctx->error);
}

static int multiply(void *handle, const blas_call *p) {
    int m = (int)p->c.rows, n = (int)p->c.columns, k = (int)p->a.columns;
    int input = data_types[p->a.type], output = data_types[p->c.type];
    int compute = pumice_complex_type(p->c.type) == PUMICE_COMPLEX128 ? COMPUTE_FP64
                  : p->rounds_to_tf32                                 ? COMPUTE_TF32
                                                                      : COMPUTE_FP32;
    if (p->is_indirect)
        return ((indirect_gemm_routine *)cublas.routines[INDIRECT_GEMM])(
            handle, (int)p->a_form, (int)p->b_form, m, n, k, p->alpha, p->a.data, input, p->a_leading, p->b.data, input,
            p->b_leading, p->beta, p->c.data, output, p->c_leading, (int)p->c.batch, compute, DEFAULT_ALGORITHM);
    if (p->c.batch == 1)
        return ((gemm_routine *)cublas.routines[GEMM])(
            handle, (int)p->a_form, (int)p->b_form, m, n, k, p->alpha, p->a.data, input, p->a_leading, p->b.data, input,
            p->b_leading, p->beta, p->c.data, output, p->c_leading, compute, DEFAULT_ALGORITHM);
    return ((strided_gemm_routine *)cublas.routines[STRIDED_GEMM])(
        handle, (int)p->a_form, (int)p->b_form, m, n, k, p->alpha, p->a.data, input, p->a_leading, p->a.batch_stride,
        p->b.data, input, p->b_leading, p->b.batch_stride, p->beta, p->c.data, output, p->c_leading, p->c.batch_stride,
        (int)p->c.batch, compute, DEFAULT_ALGORITHM);
}

static bool is_level_2(const blas_call *p) {
    return p->c.columns == 1 && p->side == ON_LEFT &&
           (p->operation == TRIANGULAR_SOLVE || p->operation == HERMITIAN_PRODUCT);
}

static int run_member(pumice_function routine, void *handle, const blas_call *p, int64_t member) {
    const void *a = pumice_members(p->a, member, 1).data, *b = pumice_members(p->b, member, 1).data;
    void *c = pumice_members(p->c, member, 1).data;
    int m = (int)p->c.rows, n = (int)p->c.columns, k = (int)p->a.columns;
    int side = (int)p->side, half = (int)p->half, form = (int)p->a_form;
    int lda = p->a_leading, ldb = p->b_leading, ldc = p->c_leading;
    if (is_level_2(p))
        return p->operation == TRIANGULAR_SOLVE
                   ? ((trsv_routine *)routine)(handle, half, form, p->is_unit, m, a, lda, c, 1)
                   : ((hemv_routine *)routine)(handle, half, m, p->alpha, a, lda, b, 1, p->beta, c, 1);
    switch (p->operation) {
    case TRIANGULAR_SOLVE:
        return ((trsm_routine *)routine)(handle, side, half, form, p->is_unit, m, n, p->alpha, a, lda, c, ldc);
    case HERMITIAN_PRODUCT:
        return ((hemm_routine *)routine)(handle, side, half, m, n, p->alpha, a, lda, b, ldb, p->beta, c, ldc);
    default:
        return ((herk_routine *)routine)(handle, half, form, n, k, p->alpha, a, lda, p->beta, c, ldc);
    }
}

pumice_status cublas_blas(pumice_context *ctx, const blas_call *call) {
    void *handle = NULL;
    TRY(prepare_handle(ctx, &handle));
    if (call->c.batch > INT_MAX)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "cuBLAS takes at most %d products at once", INT_MAX);
    if (call->operation == GENERAL_PRODUCT) {
        TRY(require(ctx, call->is_indirect ? INDIRECT_GEMM : call->c.batch == 1 ? GEMM : STRIDED_GEMM));
        return check_cublas(ctx, multiply(handle, call));
    }
    int routine = FIRST_TYPED + ((int)call->operation - TRIANGULAR_SOLVE) * FLOATING_TYPES + (int)call->c.type;
    if (is_level_2(call))
        routine = (call->operation == TRIANGULAR_SOLVE ? FIRST_TRSV : FIRST_HEMV) + (int)call->c.type;
    TRY(require(ctx, routine));
    for (int64_t member = 0; member < call->c.batch; member++)
        TRY(check_cublas(ctx, run_member(cublas.routines[routine], handle, call, member)));
    return PUMICE_OK;
}
