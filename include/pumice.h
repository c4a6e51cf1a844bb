/* pumice: eigenproblems on the CPU and the GPU. SPDX-License-Identifier: BSD-3-Clause */
#ifndef PUMICE_H
#define PUMICE_H

#include <stddef.h>
#include <stdint.h>

#define PUMICE_VERSION "0.1.0"
#define PUMICE_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Statuses ---- */

typedef enum {
    PUMICE_OK = 0,
    /* Failures of one matrix: its outputs are NaN and the rest of the batch is right. */
    PUMICE_NOT_FINITE = 1,
    PUMICE_NO_CONVERGENCE = 2,
    PUMICE_OVERFLOW = 3,
    PUMICE_SINGULAR = 4,
    PUMICE_NOT_POSITIVE_DEFINITE = 5,
    PUMICE_INSEPARABLE = 6,
    /* Failures of the whole call. */
    PUMICE_BAD_ARGUMENT = -1,
    PUMICE_BAD_TYPE = -2,
    PUMICE_NOT_SUPPORTED = -3,
    PUMICE_OUT_OF_MEMORY = -4,
    PUMICE_DEVICE_ERROR = -5,
    PUMICE_CANCELLED = -6
} pumice_status;

PUMICE_API const char *pumice_status_text(pumice_status status);

/* ---- Views ---- */

typedef enum {
    PUMICE_FLOAT32,
    PUMICE_FLOAT64,
    PUMICE_COMPLEX64,
    PUMICE_COMPLEX128,
    PUMICE_INT32, /* statuses and indices only */
    /* Formats for storage and products. */
    PUMICE_FLOAT16,
    PUMICE_BFLOAT16,
    PUMICE_FLOAT8_E4M3, /* it has NaN but no infinity */
    PUMICE_FLOAT8_E5M2
} pumice_type;

PUMICE_API size_t pumice_type_size(pumice_type type);
PUMICE_API const char *pumice_type_name(pumice_type type);
/* The complex type of the same precision. */
PUMICE_API pumice_type pumice_complex_type(pumice_type type);
/* The real type of the same precision. */
PUMICE_API pumice_type pumice_real_type(pumice_type type);

/* Where data lives or work runs. */
typedef int32_t pumice_device;
#define PUMICE_CPU 0
#define PUMICE_CUDA(ordinal) (1 + (ordinal))

/* A batch of matrices: entry (i, j) of member b is data[b * batch_stride + i * row_stride + j * column_stride].
 * Strides count elements and may be negative, or zero in an input. A vector is a matrix of one column. */
typedef struct {
    void *data;
    pumice_type type;
    pumice_device location;
    int64_t rows, columns, batch;
    int64_t row_stride, column_stride, batch_stride;
} pumice_matrix;

/* Views of gapless host memory. Set `location` afterwards for memory on a GPU. */
PUMICE_API pumice_matrix pumice_row_major(void *data, pumice_type type, int64_t rows, int64_t columns, int64_t batch);
PUMICE_API pumice_matrix pumice_column_major(void *data, pumice_type type, int64_t rows, int64_t columns,
                                             int64_t batch);
/* Members first .. first + count - 1 of a batch. */
PUMICE_API pumice_matrix pumice_members(pumice_matrix a, int64_t first, int64_t count);
/* Stands for an output that is not wanted. */
PUMICE_API pumice_matrix pumice_none(void);

/* ---- Contexts ---- */

/* A device, a stream and an allocator. A context serves one thread at a time. */
typedef struct pumice_context pumice_context;

/* On failure *ctx still holds the message (it is NULL only when memory ran out) and must be destroyed. */
PUMICE_API pumice_status pumice_context_create(pumice_context **ctx, pumice_device device);
PUMICE_API void pumice_context_destroy(pumice_context *ctx);

/* A sentence about the last call that failed. */
PUMICE_API const char *pumice_context_error(const pumice_context *ctx);
/* The batch index behind the last call's positive status. */
PUMICE_API int64_t pumice_context_failed_member(const pumice_context *ctx);

/* The cudaStream_t on which GPU work is queued; at first NULL, the default stream. */
PUMICE_API void pumice_context_set_stream(pumice_context *ctx, void *stream);
/* Waits for the work that the context has queued. */
PUMICE_API pumice_status pumice_context_wait(pumice_context *ctx);

/* Gives workspace aligned to 64 bytes, or NULL. GPU memory is released while work that uses it is still queued on
 * `stream`, so the allocator must be ordered by that stream. */
typedef struct {
    void *(*allocate)(void *user, size_t bytes, pumice_device device, void *stream);
    void (*release)(void *user, void *memory, pumice_device device, void *stream);
    void *user;
} pumice_allocator;

/* NULL restores the built-in allocator. */
PUMICE_API void pumice_context_set_allocator(pumice_context *ctx, const pumice_allocator *allocator);

/* Called on the caller's thread between the chunks of a batch, and during a large problem on the GPU; a nonzero result
 * cancels the call. */
typedef int (*pumice_progress)(void *user, double fraction_done);
PUMICE_API void pumice_context_set_progress(pumice_context *ctx, pumice_progress progress, void *user);

/* Overrides a crossover or block size, for tests and benchmarks. A NULL name restores them all. */
PUMICE_API pumice_status pumice_context_tune(pumice_context *ctx, const char *name, int64_t value);

/* ---- Memory, for programs that have no CUDA code of their own ---- */

/* Gapless row-major storage on the context's device, which may outlive the context. */
PUMICE_API pumice_status pumice_allocate(pumice_context *ctx, pumice_type type, int64_t rows, int64_t columns,
                                         int64_t batch, pumice_matrix *matrix);
PUMICE_API void pumice_free(pumice_matrix matrix);
/* Copies between any two layouts and locations. */
PUMICE_API pumice_status pumice_copy(pumice_context *ctx, pumice_matrix from, pumice_matrix to);

/* ---- Devices and libraries ---- */

typedef struct {
    char name[256];
    char library[512]; /* the BLAS and LAPACK, or cuBLAS, that was loaded; else why none was */
    int has_library;
    int processors; /* threads or multiprocessors */
    int64_t memory_bytes;
    int integer_bits;     /* of the library: 32 or 64 */
    int controls_threads; /* whether pumice_set_threads reaches the library */
    int is_serialized;    /* whether calls to the library are made one at a time */
} pumice_description;

PUMICE_API int pumice_gpu_count(void);
PUMICE_API pumice_status pumice_describe(pumice_context *ctx, pumice_description *description);

/* CPU threads for the whole process. Zero restores the default: PUMICE_NUM_THREADS, else OpenMP's. */
PUMICE_API void pumice_set_threads(int count);
PUMICE_API int pumice_get_threads(void);

/* Names the shared library that gives BLAS and LAPACK, or a BLAS and a LAPACK with a colon between, before the first
 * call that needs one. PUMICE_BLAS overrides it. */
PUMICE_API pumice_status pumice_use_blas(const char *path);

typedef void (*pumice_function)(void);

typedef struct {
    const char *name; /* "dgemm" with the Fortran signature, or "cublasGemmEx" with that of cuBLAS */
    pumice_function function;
} pumice_routine;

typedef struct {
    const pumice_routine *routines; /* those that pumice has no use for are ignored */
    int count;
    int integer_bits;   /* CPU only: 32 or 64 */
    int is_thread_safe; /* CPU only: if not, calls are serialised */
} pumice_routine_table;

/* The program's own routines, for the CPU or for every GPU, before the first call that needs one. They take precedence
 * over the library, which gives the rest. */
PUMICE_API pumice_status pumice_use_routines(pumice_device device, const pumice_routine_table *table);
/* Whether pumice uses a routine of this name, and has found it. */
PUMICE_API int pumice_has_routine(pumice_device device, const char *name);
/* Any routine, such as "dgeev", of the CPU's library, or NULL. */
PUMICE_API pumice_function pumice_find_blas_routine(const char *name);
/* Whether this thread is inside a call that pumice has made to the CPU's BLAS or LAPACK. A routine that stands in for
 * one of theirs must not call pumice then. */
PUMICE_API int pumice_is_calling_blas(void);

/* Whether the CPU's BLAS is called from one thread at a time. "Auto" does so for one that is known to be unsafe, unless
 * PUMICE_BLAS_SERIALIZE is "on" or "off". */
typedef enum { PUMICE_SERIALIZE_AUTO, PUMICE_SERIALIZE_ON, PUMICE_SERIALIZE_OFF } pumice_serialize;
PUMICE_API void pumice_set_blas_serialize(pumice_serialize mode);

/* ---- Routines ----
 *
 * They run on the context's device; operands that live elsewhere are copied there and back. `info` gets one
 * pumice_status for each matrix, lives with the first output, and is valid once the stream has run. With `info` NULL
 * the call waits and returns the first failure. NULL options mean the defaults. */

typedef enum {
    PUMICE_BALANCE_AUTO,    /* permute and scale, then check the result against the matrix as given */
    PUMICE_BALANCE_PERMUTE, /* only isolate the eigenvalues that a permutation exposes */
    PUMICE_BALANCE_NONE
} pumice_balance;

/* Sorted orders descend. */
typedef enum { PUMICE_SORT_NONE, PUMICE_SORT_REAL, PUMICE_SORT_MODULUS } pumice_sort;

/* The views are optional. */
typedef struct {
    pumice_balance balance;
    pumice_sort sort;
    pumice_matrix left;      /* gets the left eigenvectors: left^H A = diag(w) left^H B */
    pumice_matrix condition; /* n x 1 and real: gets each eigenvalue's condition number; not for a pencil */
    pumice_matrix b;         /* of a's type: solves A v = B v diag(w), by LAPACK's QZ on the host */
} pumice_eig_options;

/* A v = v diag(w). For n x n members of `a`, w is n x 1 and v is n x n or pumice_none(); both are complex. */
PUMICE_API pumice_status pumice_eig(pumice_context *ctx, pumice_matrix a, pumice_matrix w, pumice_matrix v,
                                    const pumice_eig_options *options, int32_t *info);
PUMICE_API pumice_status pumice_eigvals(pumice_context *ctx, pumice_matrix a, pumice_matrix w,
                                        const pumice_eig_options *options, int32_t *info);

typedef enum {
    PUMICE_SELECT_NONE,
    PUMICE_SELECT_LEFT_HALF_PLANE,  /* real part < 0 */
    PUMICE_SELECT_RIGHT_HALF_PLANE, /* real part >= 0 */
    PUMICE_SELECT_INSIDE_CIRCLE,    /* modulus <= 1 */
    PUMICE_SELECT_OUTSIDE_CIRCLE,
    PUMICE_SELECT_MASK
} pumice_selection;

/* The views are optional, and n x 1 but for the count. */
typedef struct {
    pumice_matrix w;         /* gets the eigenvalues in the order of t's diagonal */
    pumice_selection select; /* these eigenvalues are moved to the top */
    pumice_matrix mask;      /* int32, in the order without a selection; either row selects a conjugate pair */
    pumice_matrix count;     /* int32, 1 x 1: gets the number selected */
} pumice_schur_options;

/* A = z t z^H, with t and z of a's type; z may be pumice_none(). A real t has a 2 x 2 block for each conjugate pair. */
PUMICE_API pumice_status pumice_schur(pumice_context *ctx, pumice_matrix a, pumice_matrix t, pumice_matrix z,
                                      const pumice_schur_options *options, int32_t *info);

/* -- Factorisations and solves -- */

typedef struct {
    int upper;           /* read the upper half, and give U with A = U^H U; else the lower, and L with A = L L^H */
    pumice_matrix minor; /* if set, 1 x 1 int32: the order of the leading minor that is not positive definite, or 0 */
} pumice_cholesky_options;

/* The other half of the factor is zero. */
PUMICE_API pumice_status pumice_cholesky(pumice_context *ctx, pumice_matrix a, pumice_matrix factor,
                                         const pumice_cholesky_options *options, int32_t *info);

typedef struct {
    int upper, unit_diagonal;
} pumice_tri_inv_options;

/* The inverse of one half of a. Its other half is zero. */
PUMICE_API pumice_status pumice_tri_inv(pumice_context *ctx, pumice_matrix a, pumice_matrix inverse,
                                        const pumice_tri_inv_options *options, int32_t *info);

/* The arithmetic of a factorisation. Below the input's own, the solution is refined to the input's accuracy. */
typedef enum {
    PUMICE_PRECISION_AUTO, /* the fastest */
    PUMICE_PRECISION_FULL,
    PUMICE_PRECISION_FP32,
    PUMICE_PRECISION_TF32,
    PUMICE_PRECISION_BF16,
    PUMICE_PRECISION_FP16
} pumice_precision;

typedef enum { PUMICE_PLAIN, PUMICE_TRANSPOSED, PUMICE_ADJOINT } pumice_form;

/* The rows of a solve's report. */
enum {
    PUMICE_REPORT_PRECISION,      /* of the factors that gave x */
    PUMICE_REPORT_ITERATIONS,     /* of refinement, in every precision that was tried */
    PUMICE_REPORT_FELL_BACK,      /* 1 if a lesser precision was tried and given up */
    PUMICE_REPORT_BACKWARD_ERROR, /* ||b - A x|| / (||A|| ||x|| + ||b||) in the infinity norm, for the worst column */
    PUMICE_REPORT_ROWS
};

typedef struct {
    pumice_precision precision;
    int positive_definite, upper; /* A is then given by its lower half, or its upper */
    pumice_form form;             /* of A */
    pumice_matrix report;         /* if set, PUMICE_REPORT_ROWS x 1 in float32 or float64 */
} pumice_solve_options;

/* form(A) x = b, for n x k members of b and x. Refinement, and an order above 1024, make the call wait for the GPU. */
PUMICE_API pumice_status pumice_solve(pumice_context *ctx, pumice_matrix a, pumice_matrix b, pumice_matrix x,
                                      const pumice_solve_options *options, int32_t *info);

/* With r, c and `order` the columns 1, 2 and 0 of the pivots, rows `order` of diag(2^r) A diag(2^c) are L U, or that
 * matrix is L L^H. */
typedef struct {
    pumice_matrix a;              /* a solve needs it only to refine or to report */
    pumice_matrix triangles;      /* n x n: of a's type in full precision, else float32 or complex64 */
    pumice_matrix pivots;         /* n x 3 int32 */
    pumice_precision precision;   /* "auto" means full */
    int positive_definite, upper; /* as in pumice_solve_options */
} pumice_factors;

/* Fills the triangles and pivots. Below full precision, singularity shows only in the solve. */
PUMICE_API pumice_status pumice_lu_factor(pumice_context *ctx, const pumice_factors *factors, int32_t *info);
/* Of the options, it takes the form and the report. */
PUMICE_API pumice_status pumice_lu_solve(pumice_context *ctx, const pumice_factors *factors, pumice_matrix b,
                                         pumice_matrix x, const pumice_solve_options *options, int32_t *info);

PUMICE_API pumice_status pumice_inv(pumice_context *ctx, pumice_matrix a, pumice_matrix inverse, int32_t *info);
/* det A = sign exp(logabsdet). Both are 1 x 1, and the second is real. A singular matrix gives 0 and -infinity. */
PUMICE_API pumice_status pumice_slogdet(pumice_context *ctx, pumice_matrix a, pumice_matrix sign,
                                        pumice_matrix logabsdet, int32_t *info);
/* A lower bound on ||A|| ||A^-1|| in the 1-norm, seldom under a third of it: 1 x 1 and real. Infinity if singular. */
PUMICE_API pumice_status pumice_cond_estimate(pumice_context *ctx, pumice_matrix a, pumice_matrix estimate,
                                              int32_t *info);
/* A = q r. For m x n members and k = min(m, n), q is m x k with orthonormal columns, and r is k x n. */
PUMICE_API pumice_status pumice_qr(pumice_context *ctx, pumice_matrix a, pumice_matrix q, pumice_matrix r,
                                   int32_t *info);

/* -- Hermitian eigenproblems -- */

typedef enum { PUMICE_AX_LAMBDA_BX, PUMICE_ABX_LAMBDA_X, PUMICE_BAX_LAMBDA_X } pumice_pencil;
typedef enum { PUMICE_ALL_VALUES, PUMICE_VALUE_RANGE, PUMICE_INDEX_RANGE } pumice_range;

typedef struct {
    int upper; /* read the upper halves of a and b, else the lower; the others are never read */
    pumice_range range;
    int64_t first, last;  /* an index range: places in ascending order from 0, both included */
    double low, high;     /* a value range: (low, high] */
    pumice_matrix counts; /* if set, 1 x 1 of PUMICE_INT32: gets the number of eigenvalues in the range */
    pumice_matrix b;      /* if set, the positive definite matrix of a pencil */
    pumice_pencil pencil;
    int b_is_cholesky;   /* b holds L of B = L L^H, or with `upper` U of B = U^H U */
    pumice_matrix minor; /* if set, like counts: the order of B's first minor that is not positive, or 0 */
} pumice_eigh_options;

/* A v = v diag(w) for Hermitian A, ascending. w is m x 1 of the real type, and v is n x m or pumice_none(). m is n,
 * or the length of an index range. For a value range it may be up to n: the lowest m in the range are given, and NaN
 * fills the rest. */
PUMICE_API pumice_status pumice_eigh(pumice_context *ctx, pumice_matrix a, pumice_matrix w, pumice_matrix v,
                                     const pumice_eigh_options *options, int32_t *info);
PUMICE_API pumice_status pumice_eigvalsh(pumice_context *ctx, pumice_matrix a, pumice_matrix w,
                                         const pumice_eigh_options *options, int32_t *info);

/* LAPACK's option letters, in either case. An unknown one gives PUMICE_BAD_ARGUMENT and leaves the result alone. */
PUMICE_API pumice_status pumice_from_uplo(char uplo, int *upper);             /* L, U */
PUMICE_API pumice_status pumice_from_diag(char diag, int *is_unit);           /* N, U */
PUMICE_API pumice_status pumice_from_trans(char trans, pumice_form *form);    /* N, T, C */
PUMICE_API pumice_status pumice_from_jobz(char jobz, int *wants_vectors);     /* N, V */
PUMICE_API pumice_status pumice_from_range(char range, pumice_range *kind);   /* A, V, I */
PUMICE_API pumice_status pumice_from_itype(int itype, pumice_pencil *pencil); /* 1, 2, 3, or those digits */

/* -- Derivatives of eigendecompositions --
 *
 * w and v are the whole result of pumice_eig or pumice_eigh. A tangent or cotangent that is pumice_none() is zero, and
 * such an output is left out. A gradient g of x means that the loss changes by Re tr(g^H dx). These calls have no
 * statuses: a member that had failed gives NaN, or zero if its tangents or cotangents are all zero. */

/* Changes of the matrices, and of their eigenvalues and eigenvectors; or the gradients of these. */
typedef struct {
    pumice_matrix a, b, w, v; /* only eigh has b; eig's a may be real */
} pumice_variation;

typedef struct {
    pumice_pencil pencil; /* eigh only */
    /* Eigenvalues count as repeated if they lie within this times the spectrum's largest real or imaginary part. Their
     * vectors do not turn into one another. Zero means eps^(3/4). */
    double cluster_width;
} pumice_derivative_options;

/* Forward: from the change's a to its w and v. Reverse: from the gradient's w and v to its a. */
PUMICE_API pumice_status pumice_eig_forward(pumice_context *ctx, pumice_matrix w, pumice_matrix v,
                                            const pumice_variation *change, const pumice_derivative_options *options);
PUMICE_API pumice_status pumice_eig_reverse(pumice_context *ctx, pumice_matrix w, pumice_matrix v,
                                            const pumice_variation *gradient, const pumice_derivative_options *options);
/* Likewise, where a and b are whole Hermitian matrices. */
PUMICE_API pumice_status pumice_eigh_forward(pumice_context *ctx, pumice_matrix w, pumice_matrix v,
                                             const pumice_variation *change, const pumice_derivative_options *options);
PUMICE_API pumice_status pumice_eigh_reverse(pumice_context *ctx, pumice_matrix w, pumice_matrix v,
                                             const pumice_variation *gradient,
                                             const pumice_derivative_options *options);

/* -- Singular values and least squares -- */

/* A = u diag(s) vh, descending. For m x n members and k = min(m, n), s is k x 1 of the real type, u is m x k, m x m or
 * pumice_none(), and vh is k x n, n x n or pumice_none(). */
PUMICE_API pumice_status pumice_svd(pumice_context *ctx, pumice_matrix a, pumice_matrix u, pumice_matrix s,
                                    pumice_matrix vh, int32_t *info);
PUMICE_API pumice_status pumice_svdvals(pumice_context *ctx, pumice_matrix a, pumice_matrix s, int32_t *info);

typedef struct {
    int has_cutoff;
    double cutoff;           /* singular values up to this times the largest count as zero; by default max(m, n) eps */
    pumice_matrix rank;      /* if set, 1 x 1 of PUMICE_INT32 */
    pumice_matrix s;         /* if set, gets the singular values */
    pumice_matrix residuals; /* lstsq only; if set, real with a row for each column of b: ||A x - b||^2 */
} pumice_lstsq_options;

/* The shortest x that minimises ||A x - b||, and the same for b = I. */
PUMICE_API pumice_status pumice_lstsq(pumice_context *ctx, pumice_matrix a, pumice_matrix b, pumice_matrix x,
                                      const pumice_lstsq_options *options, int32_t *info);
PUMICE_API pumice_status pumice_pinv(pumice_context *ctx, pumice_matrix a, pumice_matrix x,
                                     const pumice_lstsq_options *options, int32_t *info);

/* -- Products and conversions -- */

typedef struct {
    double alpha[2], beta[2];     /* real and imaginary parts; NULL options mean 1 and 0 */
    int conjugate_a, conjugate_b; /* to transpose, exchange a view's sizes and strides */
} pumice_matmul_options;

/* c = alpha a b + beta c, by the loaded BLAS or cuBLAS. a and b have one type. If that is FP16 or BF16, sums are in
 * FP32, and c is of their type or float32. */
PUMICE_API pumice_status pumice_matmul(pumice_context *ctx, pumice_matrix a, pumice_matrix b, pumice_matrix c,
                                       const pumice_matmul_options *options);

/* Products whose members lie anywhere. The views give the shapes, strides, types and locations, and a's batch the
 * count; their data and batch strides are ignored. The arrays of addresses are in host memory. No c may overlap another
 * operand. */
typedef struct {
    pumice_matrix a, b, c;
    void *const *a_members, *const *b_members, *const *c_members;
    pumice_matmul_options options;
} pumice_matmul_group;

PUMICE_API pumice_status pumice_matmul_grouped(pumice_context *ctx, const pumice_matmul_group *groups, int64_t count);

/* Between any two floating or narrow types, except from complex to real. It rounds to nearest even, and keeps NaN and
 * infinity; e4m3 has NaN for both. */
PUMICE_API pumice_status pumice_convert(pumice_context *ctx, pumice_matrix from, pumice_matrix to);
/* ---- Operators ----
 *
 * M(t) = A + t B, kept on the device of the context that made it. Any context on that device may use it, also several
 * at once. These routines wait for the device. */

typedef enum { PUMICE_ABSENT, PUMICE_DENSE, PUMICE_CSR, PUMICE_CSC, PUMICE_CALLBACK } pumice_layout;

/* y = A x for row-major blocks of vectors. GPU work goes on `stream`. A nonzero result cancels the call. */
typedef int (*pumice_product)(void *user, pumice_matrix x, pumice_matrix y, void *stream);

/* One matrix of an operator. Sparse indices may come in any order, and a place that comes twice means the sum. */
typedef struct {
    pumice_layout layout;
    int64_t rows, columns;
    /* The dense matrix, or the sparse entries as one column. Of a callback, only the type and the location of x and y.
     */
    pumice_matrix values;
    const void *starts, *indices; /* beside the values; one start for each row of CSR or column of CSC, and the end */
    int index_bits;               /* of both: 32 or 64 */
    pumice_product product, adjoint_product; /* the second is optional */
    void *user;
} pumice_term;

PUMICE_API pumice_term pumice_dense_term(pumice_matrix a);

/* The format of the stored entries, or of their real and imaginary parts. One wider than the input's means "full". */
typedef enum {
    PUMICE_STORE_FULL,
    PUMICE_STORE_FP64,
    PUMICE_STORE_FP32,
    PUMICE_STORE_BF16,
    PUMICE_STORE_FP16,
    PUMICE_STORE_FP8_E4M3,
    PUMICE_STORE_FP8_E5M2
} pumice_storage;

typedef enum { PUMICE_REDUCE_SUM, PUMICE_REDUCE_MAX } pumice_reduction;

/* For a square operator whose rows, like those of its vectors, are spread over processes that all make the same calls.
 * Its terms are callbacks, with this process's number of rows, at least one, as their `rows` and `columns`. */
typedef struct {
    int64_t rows, first_row; /* of the whole operator, and the first of those that are here */
    /* Replaces each value, on the host, by its sum or maximum over the processes. A nonzero result cancels the call. */
    int (*reduce)(void *user, double *values, int64_t count, pumice_reduction how);
    void *user;
} pumice_spread;

typedef struct {
    pumice_storage storage;
    int may_borrow;       /* a dense matrix may be used where it lies; it must then outlive the operator, unchanged */
    pumice_spread spread; /* if its `reduce` is set */
} pumice_operator_options;

typedef struct pumice_operator pumice_operator;

/* Copies and checks the matrices. A NULL or absent `b` is the identity. */
PUMICE_API pumice_status pumice_operator_create(pumice_context *ctx, const pumice_term *a, const pumice_term *b,
                                                const pumice_operator_options *options, pumice_operator **op);
PUMICE_API void pumice_operator_destroy(pumice_operator *op);

typedef struct {
    int64_t rows, columns;
    pumice_type type;
    pumice_device device;
    int is_hermitian;              /* A and B both, to rounding */
    int b_is_multiple_of_identity; /* zero included */
    double b_multiple[2];          /* real and imaginary part */
    double a_rounding, b_rounding; /* estimates from above of the 2-norm of what storage changed */
    int64_t bytes;
} pumice_operator_description;

PUMICE_API pumice_operator_description pumice_operator_describe(const pumice_operator *op);

/* y = M(t) x, or with the adjoint of M(t), for blocks of vectors in any layout and location. */
PUMICE_API pumice_status pumice_operator_apply(pumice_context *ctx, pumice_operator *op, double t, int adjoint,
                                               pumice_matrix x, pumice_matrix y);
/* Turns an eigenvalue (real and imaginary part) of M(t_known) into that of M(t). B must be a multiple of the identity.
 */
PUMICE_API pumice_status pumice_operator_eigenvalue(pumice_context *ctx, const pumice_operator *op, double t_known,
                                                    double t, double eigenvalue[2]);

/* ---- Spectral sums ---- */

/* Sums over the eigenvalues of M^p, here called x. With `gram`, M^H M stands for M. */
typedef enum {
    PUMICE_LOGDET,     /* log x */
    PUMICE_TRACE,      /* x */
    PUMICE_TRACEINV,   /* 1 / x */
    PUMICE_SCHATTEN,   /* (the mean of x)^(1/p), and det(M)^(1/n) for p = 0 */
    PUMICE_TREXP,      /* exp(c[0] x) */
    PUMICE_TRLINFRAC,  /* (c[0] x + c[1]) / (c[2] x + c[3]) */
    PUMICE_EIGENCOUNT, /* 1 where c[0] <= x <= c[1] */
    PUMICE_DENSITY,    /* the normal density of deviation c[0] at x - point, for each point */
    PUMICE_TRACE_FUNCTION
} pumice_sum_kind;

typedef struct {
    pumice_sum_kind kind;
    double p; /* not a default: most sums want 1 */
    int gram;
    double c[4];
    const double *points; /* PUMICE_DENSITY */
    int64_t point_count;
    /* PUMICE_TRACE_FUNCTION: replaces each x[i] by f(x[i]). A nonzero result cancels the call. */
    int (*function)(void *user, double *x, int64_t count);
    void *user;
    /* PUMICE_TRACEINV: the real part of tr(C M^-p), or with both of tr(C M^-p D M^-p). They are taken at t = 0. */
    pumice_operator *weight_c, *weight_d;
} pumice_sum;

typedef enum { PUMICE_METHOD_AUTO, PUMICE_METHOD_SLQ, PUMICE_METHOD_HUTCHINSON, PUMICE_METHOD_EXACT } pumice_sum_method;

/* The same operator on another device, with a context of its own. */
typedef struct {
    pumice_context *ctx;
    pumice_operator *op;
} pumice_replica;

/* Other processes that take the blocks of probes. For each k below `count`, `run` has one of them pass the plan and
 * first + k to pumice_sample_block, and puts the answer at answers + k answer_bytes. A nonzero result cancels the call.
 */
typedef struct {
    int (*run)(void *user, const void *plan, size_t plan_bytes, int64_t first, int count, void *answers,
               size_t answer_bytes);
    void *user;
    int most_blocks; /* in one `run` */
} pumice_delegate;

/* A zero field means its default. */
typedef struct {
    pumice_sum_method method;
    double rtol, atol; /* the error wanted is the larger of atol and rtol |value|; if both are zero, rtol is 0.01 */
    double confidence; /* 0.95 */
    uint64_t seed;
    int64_t samples, depth;         /* fix the number of probes and of Lanczos steps, which otherwise adapt */
    int64_t max_samples, max_depth; /* 16384 and 4096 */
    int never_deflate;              /* nor use control variates */
    int reorthogonalize;            /* keeps every Lanczos vector */
    const pumice_replica *replicas; /* they take their turns at the blocks of probes of SLQ */
    int replica_count;
    pumice_delegate delegate; /* if its `run` is set; in place of replicas */
} pumice_sum_options;

typedef struct {
    double value, error; /* the error is the half-width of an interval: sampling, truncation and rounding together */
    int converged;       /* the error is within the tolerance */
    pumice_sum_method method;
    int64_t samples, depth, deflated;
} pumice_estimate;

/* One estimate for each of the `count` values of t; for a density, for each t and within that each point. */
PUMICE_API pumice_status pumice_spectral_sum(pumice_context *ctx, pumice_operator *op, const pumice_sum *sum,
                                             const double *t, int64_t count, const pumice_sum_options *options,
                                             pumice_estimate *estimates);
/* A delegate's part, with its own copies of the operator and the sum. The same block always gets the same answer. */
PUMICE_API pumice_status pumice_sample_block(pumice_context *ctx, pumice_operator *op, const pumice_sum *sum,
                                             const void *plan, size_t plan_bytes, int64_t block, void *answer,
                                             size_t answer_bytes);

typedef enum {
    PUMICE_INTERPOLATE_AUTO, /* the spectrum if B is a multiple of the identity, else the spline */
    PUMICE_INTERPOLATE_NOTHING,
    PUMICE_INTERPOLATE_SPECTRUM,
    PUMICE_INTERPOLATE_SPLINE,
    PUMICE_INTERPOLATE_MONOMIALS,
    PUMICE_INTERPOLATE_ROOTS,
    PUMICE_INTERPOLATE_RADIAL,
    PUMICE_INTERPOLATE_CHEBYSHEV,
    PUMICE_INTERPOLATE_RATIONAL
} pumice_interpolation;

typedef struct pumice_interpolant pumice_interpolant;

/* Fits logdet, trace, traceinv or schatten as a function of t to its estimates at the anchors. `converged` tells
 * whether they all met the tolerance. The operator and its replicas must outlive the interpolant. */
PUMICE_API pumice_status pumice_interpolate(pumice_context *ctx, pumice_operator *op, const pumice_sum *sum,
                                            const double *anchors, int64_t count, pumice_interpolation kind,
                                            const pumice_sum_options *options, pumice_interpolant **interpolant,
                                            int *converged);
/* Where the fit does not reach, this estimates the sum anew; `converged` is about those estimates. */
PUMICE_API pumice_status pumice_interpolant_at(pumice_context *ctx, const pumice_interpolant *interpolant,
                                               const double *t, int64_t count, double *values, int *converged);
PUMICE_API void pumice_interpolant_destroy(pumice_interpolant *interpolant);

/* ---- Selection ---- */

typedef struct {
    int magnitude;   /* of each entry, as complex ones need */
    int approximate; /* a long member is only sampled: the rank is then off by less than n / 64, but once in 10^4 */
} pumice_select_options;

/* The k-th smallest entry, from 0, of each n x 1 member; NaN comes last. `result` is 1 x 1 of the real type. */
PUMICE_API pumice_status pumice_select(pumice_context *ctx, pumice_matrix x, int64_t k, pumice_matrix result,
                                       const pumice_select_options *options);

/* ---- Incomplete factors and iterative solvers ---- */

/* A square CSR matrix on the context's device, with sorted rows. Each array is one column; the first two are INT32. */
typedef struct {
    pumice_matrix starts, indices, values;
} pumice_factor;

PUMICE_API void pumice_factor_free(pumice_factor *factor);
PUMICE_API pumice_term pumice_factor_term(pumice_factor factor);

/* Here and below, a zero field means its default. */
typedef struct {
    double fill;     /* the entries of the factors over those of A; 2 */
    int sweeps;      /* rounds of adding and removing entries; 5 */
    int never_shift; /* a breakdown is an error, which names its row */
    int never_permute;
} pumice_ilu_options;

/* A ~ L U with a unit diagonal in L, or A ~ L L^H, for the operator's sparse A. After a breakdown parilut permutes
 * large entries to the diagonal, and L is then triangular only up to the order of its rows. If that is not enough, the
 * diagonal is moved away from zero by *shift, if that is not NULL, times the size of each row. */
PUMICE_API pumice_status pumice_parilut(pumice_context *ctx, pumice_operator *op, const pumice_ilu_options *options,
                                        pumice_factor *lower, pumice_factor *upper, double *shift);
PUMICE_API pumice_status pumice_parict(pumice_context *ctx, pumice_operator *op, const pumice_ilu_options *options,
                                       pumice_factor *lower, double *shift);

/* Sparse triangular factors L and U, as from parilut, or L alone for L L^H; or else any operator that is near the
 * inverse. For a spread operator they may be ordinary ones, of this process's rows alone. */
typedef struct {
    pumice_operator *lower, *upper, *inverse;
    int sweeps; /* Jacobi sweeps in place of each triangular solve, or -1 for substitution; by default, the faster */
} pumice_preconditioner;

typedef struct {
    double t;
    double rtol, atol; /* for the norm of b - M(t) x; if both are zero, rtol is 1e-8, or 1e-5 in single precision */
    int64_t max_iterations; /* 10 n, and at least 1000 */
    int restart;            /* of GMRES; 40 */
    int has_guess;          /* in x */
    pumice_preconditioner preconditioner;
} pumice_krylov_options;

typedef struct {
    int64_t iterations;
    double residual; /* the true one, over the norm of b; of eigenpairs, the largest */
    int converged;
} pumice_krylov_info;

/* M(t) x = b. `info` is in host memory, one for each column; with NULL, not to converge is a failure. */
PUMICE_API pumice_status pumice_gmres(pumice_context *ctx, pumice_operator *op, pumice_matrix b, pumice_matrix x,
                                      const pumice_krylov_options *options, pumice_krylov_info *info);
PUMICE_API pumice_status pumice_cg(pumice_context *ctx, pumice_operator *op, pumice_matrix b, pumice_matrix x,
                                   const pumice_krylov_options *options, pumice_krylov_info *info);

typedef struct {
    double t;
    pumice_operator *b; /* positive definite, for M(t) v = w B v */
    int largest;
    double tolerance;       /* for the residuals, over the largest |w|; like rtol above */
    int64_t max_iterations; /* 2000 */
    uint64_t seed;
    pumice_matrix start; /* if set, guesses at some of the vectors */
    pumice_preconditioner preconditioner;
} pumice_eigsh_options;

/* The k lowest or highest pairs of a Hermitian M(t), ascending. w is k x 1 of the real type, and v is n x k or
 * pumice_none(). `info` is one record, as above. */
PUMICE_API pumice_status pumice_eigsh(pumice_context *ctx, pumice_operator *op, pumice_matrix w, pumice_matrix v,
                                      const pumice_eigsh_options *options, pumice_krylov_info *info);

#ifdef __cplusplus
}
#endif
#endif
