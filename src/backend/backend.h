// What the capabilities need from a device.
#pragma once

#include "core/context.h"

BEGIN_C

// These three are numbered as in cuBLAS. The form is how BLAS reads a column-major operand.
typedef enum { PLAIN, TRANSPOSED, ADJOINT } blas_form;
typedef enum { ON_LEFT, ON_RIGHT } blas_side;
typedef enum { LOWER_HALF, UPPER_HALF } blas_half;

typedef enum {
    GENERAL_PRODUCT,   // c = alpha a b + beta c
    TRIANGULAR_SOLVE,  // c = a⁻¹ c, or c a⁻¹
    HERMITIAN_PRODUCT, // c = alpha a b + beta c, or alpha b a + beta c
    RANK_K_UPDATE,     // c = alpha a a^H + beta c
    TRIANGULAR_PRODUCT // c = a c, or c a; on the CPU only
} blas_operation;

// The views have the shapes of the factors, which are stored by columns in the given forms.
typedef struct {
    pumice_matrix a, b, c;
    blas_form a_form, b_form;
    int a_leading, b_leading, c_leading;
    const void *alpha, *beta; // in c's type, or float if that is narrow
    blas_operation operation;
    blas_side side;
    blas_half half; // of the triangular or Hermitian operand, as it is stored
    bool is_unit, rounds_to_tf32;
    bool is_indirect; // each view's data is an array, on its device, of its members' addresses
} blas_call;

// All but `enter`, `close`, `free` and the first three run between `enter` and `leave`.
typedef struct {
    int (*count)(void);
    pumice_status (*use_routines)(const pumice_routine_table *table);
    bool (*has_routine)(const char *name);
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
    pumice_status (*blas)(pumice_context *ctx, const blas_call *call);
    pumice_status (*wait)(pumice_context *ctx);

    // GPU only. A transfer to or from the host is complete on return.
    pumice_status (*transfer)(pumice_context *ctx, const void *from, void *to, size_t bytes);
    bool (*is_capturing)(pumice_context *ctx);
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
