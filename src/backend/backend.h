// What the capabilities need from a device.
#pragma once

#include "core/context.h"

BEGIN_C

// How BLAS reads a column-major operand, numbered as in cuBLAS.
typedef enum { PLAIN, TRANSPOSED, ADJOINT } blas_form;

// c = alpha a b + beta c. The views have the shapes of the factors, which are stored in the given forms.
typedef struct {
    pumice_matrix a, b, c;
    blas_form a_form, b_form;
    int a_leading, b_leading, c_leading;
    const void *alpha, *beta; // in the operands' type
} gemm_call;

// All but `enter`, `close`, `free` and `count` run between `enter` and `leave`.
typedef struct {
    int (*count)(void);
    pumice_status (*enter)(pumice_context *ctx, pumice_device device);
    void (*leave)(pumice_context *ctx);
    void (*close)(pumice_context *ctx);
    pumice_status (*describe)(pumice_context *ctx, pumice_description *description);
    pumice_status (*check_location)(pumice_context *ctx, const char *name, pumice_matrix a);

    void *(*allocate)(size_t bytes);
    void (*free)(void *memory);
    void *(*acquire_workspace)(pumice_context *ctx, size_t bytes);
    void (*release_workspace)(pumice_context *ctx, void *memory);

    pumice_status (*clear)(pumice_context *ctx, void *memory, size_t bytes);
    pumice_status (*copy)(pumice_context *ctx, pumice_matrix from, pumice_matrix to); // both on this device
    pumice_status (*gemm)(pumice_context *ctx, const gemm_call *call);
    pumice_status (*wait)(pumice_context *ctx);

    // GPU only. A transfer to or from the host is complete on return.
    pumice_status (*transfer)(pumice_context *ctx, const void *from, void *to, size_t bytes);
    int32_t *(*failure_flag)(pumice_context *ctx); // host memory that kernels can write
} backend;

extern const backend cpu_backend, cuda_backend;

static inline const backend *backend_of(pumice_device device) {
    return device == PUMICE_CPU ? &cpu_backend : &cuda_backend;
}

// From the context's allocator. GPU workspace may be released as soon as the work that uses it is queued.
pumice_status acquire_workspace(pumice_context *ctx, pumice_device device, size_t bytes, void **memory);
void release_workspace(pumice_context *ctx, pumice_device device, void *memory);

// Between any two layouts and locations.
pumice_status copy_matrix(pumice_context *ctx, pumice_matrix from, pumice_matrix to);

END_C
