// cuBLAS, loaded when first needed: most calls do without it, and it is slow to start.
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>

#include "backend/cuda/gpu.h"

// Values of cublasStatus_t.
enum { CUBLAS_SUCCESS = 0, CUBLAS_ALLOCATION_FAILED = 3 };

typedef int strided_gemm(void *handle, int, int, int, int, int, const void *, const void *, int, long long,
                         const void *, int, long long, const void *, void *, int, long long, int);

static pthread_once_t opened = PTHREAD_ONCE_INIT;
static struct {
    char error[256];
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*set_stream)(void *handle, void *stream);
    int (*get_version)(void *handle, int *version);
    strided_gemm *gemm[FLOATING_TYPES];
} cublas;

static void *find_symbol(void *library, const char *name) {
    void *symbol = dlsym(library, name);
    if (!symbol)
        snprintf(cublas.error, sizeof cublas.error, "%s lacks %s", CUBLAS_LIBRARY, name);
    return symbol;
}

static void open_library(void) {
    void *library = dlopen(CUBLAS_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        snprintf(cublas.error, sizeof cublas.error, "%s", dlerror());
        return;
    }
    cublas.create = find_symbol(library, "cublasCreate_v2");
    cublas.destroy = find_symbol(library, "cublasDestroy_v2");
    cublas.set_stream = find_symbol(library, "cublasSetStream_v2");
    cublas.get_version = find_symbol(library, "cublasGetVersion_v2");
    for (int type = 0; type < FLOATING_TYPES; type++) {
        char name[32];
        snprintf(name, sizeof name, "cublas%cgemmStridedBatched", "SDCZ"[type]);
        cublas.gemm[type] = find_symbol(library, name);
    }
}

static pumice_status check_cublas(pumice_context *ctx, int result) {
    if (result == CUBLAS_SUCCESS)
        return PUMICE_OK;
    return fail(ctx, result == CUBLAS_ALLOCATION_FAILED ? PUMICE_OUT_OF_MEMORY : PUMICE_DEVICE_ERROR,
                "cuBLAS failed with status %d", result);
}

// One handle for each stream that can be busy, since a handle owns workspace.
static pumice_status prepare_handle(pumice_context *ctx, void **handle) {
    pthread_once(&opened, open_library);
    if (*cublas.error)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "cuBLAS could not be loaded: %s", cublas.error);
    void **slot = &ctx->gpu->cublas[stream_number(ctx)];
    if (!*slot)
        TRY(check_cublas(ctx, cublas.create(slot)));
    *handle = *slot;
    return check_cublas(ctx, cublas.set_stream(*handle, ctx->stream));
}

void close_cublas(gpu_link *gpu) {
    for (int k = 0; k < LENGTH(gpu->cublas); k++)
        if (gpu->cublas[k])
            cublas.destroy(gpu->cublas[k]);
}

void describe_cublas(pumice_context *ctx, pumice_description *description) {
    int version = 0;
    void *handle = NULL;
    description->has_library = prepare_handle(ctx, &handle) == PUMICE_OK &&
                               check_cublas(ctx, cublas.get_version(handle, &version)) == PUMICE_OK;
    if (description->has_library)
        snprintf(description->library, sizeof description->library, "cuBLAS %d.%d.%d", version / 10000,
                 version / 100 % 100, version % 100);
    else
        snprintf(description->library, sizeof description->library, "%s", ctx->error);
}

pumice_status cublas_gemm(pumice_context *ctx, const gemm_call *call) {
    void *handle = NULL;
    TRY(prepare_handle(ctx, &handle));
    pumice_matrix a = call->a, b = call->b, c = call->c;
    if (c.batch > INT_MAX)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "cuBLAS takes at most %d products at once", INT_MAX);
    return check_cublas(ctx, cublas.gemm[c.type](handle, (int)call->a_form, (int)call->b_form, (int)c.rows,
                                                 (int)c.columns, (int)a.columns, call->alpha, a.data, call->a_leading,
                                                 a.batch_stride, b.data, call->b_leading, b.batch_stride, call->beta,
                                                 c.data, call->c_leading, c.batch_stride, (int)c.batch));
}
