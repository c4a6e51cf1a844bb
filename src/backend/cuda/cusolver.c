// cuSOLVER, which gives the QR factorisation of large matrices. It is loaded when first needed.
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>

#include "backend/cuda/gpu.h"
#include "backend/gemm.h"

enum { CUSOLVER_SUCCESS = 0, CUSOLVER_ALLOCATION_FAILED = 2 };

typedef struct {
    int (*factor_length)(void *handle, int m, int n, void *a, int leading, int *length);
    int (*factor)(void *handle, int m, int n, void *a, int leading, void *tau, void *work, int length, int *info);
    int (*form_length)(void *handle, int m, int n, int k, void *a, int leading, void *tau, int *length);
    int (*form)(void *handle, int m, int n, int k, void *a, int leading, void *tau, void *work, int length, int *info);
} qr_routines;

static pthread_once_t opened = PTHREAD_ONCE_INIT;
static struct {
    char error[256];
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*set_stream)(void *handle, void *stream);
    qr_routines qr[FLOATING_TYPES];
} cusolver;

static void *find_symbol(void *library, const char *letter, const char *stem, const char *suffix) {
    char name[64];
    snprintf(name, sizeof name, "cusolverDn%.1s%s%s", letter, stem, suffix);
    void *symbol = dlsym(library, name);
    if (!symbol)
        snprintf(cusolver.error, sizeof cusolver.error, "%s lacks %s", CUSOLVER_LIBRARY, name);
    return symbol;
}

static void open_library(void) {
    void *library = dlopen(CUSOLVER_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        snprintf(cusolver.error, sizeof cusolver.error, "%s", dlerror());
        return;
    }
    cusolver.create = find_symbol(library, "", "Create", "");
    cusolver.destroy = find_symbol(library, "", "Destroy", "");
    cusolver.set_stream = find_symbol(library, "", "SetStream", "");
    for (int type = 0; type < FLOATING_TYPES; type++) {
        const char *letter = &"SDCZ"[type], *form = is_complex_type(type) ? "ungqr" : "orgqr";
        cusolver.qr[type] = (qr_routines){
            find_symbol(library, letter, "geqrf", "_bufferSize"), find_symbol(library, letter, "geqrf", ""),
            find_symbol(library, letter, form, "_bufferSize"), find_symbol(library, letter, form, "")};
    }
}

static pumice_status check_cusolver(pumice_context *ctx, int result) {
    if (result == CUSOLVER_SUCCESS)
        return PUMICE_OK;
    return library_failed(ctx, "cuSOLVER", result, result == CUSOLVER_ALLOCATION_FAILED);
}

static pumice_status prepare_handle(pumice_context *ctx) {
    pthread_once(&opened, open_library);
    if (*cusolver.error)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "cuSOLVER could not be loaded: %s", cusolver.error);
    void *handle = ctx->gpu->cusolver;
    if (!handle) {
        TRY(check_room_for_library(ctx));
        TRY(check_cusolver(ctx, cusolver.create(&handle))); // a failure may leave anything
    }
    ctx->gpu->cusolver = handle;
    return check_cusolver(ctx, cusolver.set_stream(handle, ctx->stream));
}

void close_cusolver(gpu_link *gpu) {
    if (gpu->cusolver)
        cusolver.destroy(gpu->cusolver);
}

pumice_status cusolver_qr(pumice_context *ctx, pumice_matrix a, pumice_matrix tau, bool forms_q) {
    TRY(prepare_handle(ctx));
    const qr_routines *qr = &cusolver.qr[a.type];
    void *handle = ctx->gpu->cusolver;
    int m = (int)a.rows, n = (int)a.columns, leading = column_leading(a), length = 0;
    bool fits = (int64_t)leading * n <= INT_MAX; // else the length of the workspace may wrap round to anything
    if (fits)
        TRY(check_cusolver(ctx, forms_q ? qr->form_length(handle, m, n, n, a.data, leading, tau.data, &length)
                                        : qr->factor_length(handle, m, n, a.data, leading, &length)));
    if (!fits || length < 0)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "%d x %d is too large for the 32-bit integers of cuSOLVER's QR", m, n);
    char *work;
    size_t bytes = (size_t)length * pumice_type_size(a.type);
    TRY(acquire_workspace(ctx, a.location, bytes + sizeof(int), (void **)&work));
    int result = CUSOLVER_SUCCESS, *info = (int *)(work + bytes); // it tells only of bad arguments
    for (int64_t member = 0; member < a.batch && result == CUSOLVER_SUCCESS; member++) {
        void *data = pumice_members(a, member, 1).data, *scalars = pumice_members(tau, member, 1).data;
        result = forms_q ? qr->form(handle, m, n, n, data, leading, scalars, work, length, info)
                         : qr->factor(handle, m, n, data, leading, scalars, work, length, info);
    }
    release_workspace(ctx, a.location, work);
    return check_cusolver(ctx, result);
}
