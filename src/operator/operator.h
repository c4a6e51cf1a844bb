// Operators, and the products and block operations on which the iterative methods are written.
#pragma once

#include <float.h>

#include "operator/kernels.h"

// Indices are kept in 32 bits, with room to step past the last row.
#define MAX_DIMENSION (INT32_MAX - (1 << 24))

// One matrix: scale times what is stored.
typedef struct {
    pumice_layout layout; // PUMICE_CSR for all that is sparse
    pumice_type type;
    pumice_device device;
    int64_t rows, columns;
    sparse_rows stored[2]; // the matrix and its adjoint; a sparse one is made from the other when first needed
    bool has_rows[2], is_borrowed, is_by_columns;
    pumice_term callback;
    pumice_spread spread;
    double scale;
    double size;     // the largest entry, or a callback's typical gain
    double rounding; // the 2-norm of what storage changed
    survey found;    // of what was stored before narrowing, and in that scale
    double found_scale;
    bool is_hermitian, is_scalar;
    double multiple[2]; // of the identity, if is_scalar
} term;

struct pumice_operator {
    term a, b;
};

// Of the whole matrix, where the term has only this process's rows and columns.
INLINE int64_t whole_order(const term *t) { return t->spread.reduce ? t->spread.rows : t->columns; }
// The rows of a whole block that this process has.
INLINE pumice_matrix own_rows(const workbench *bench, pumice_matrix whole, int64_t rows) {
    return block_of(whole, bench->spread.first_row, 0, rows, whole.columns);
}
pumice_status check_spread(workbench *bench, const pumice_term *a, const pumice_term *b);
// A failure on any process is one on all.
pumice_status agree_on(workbench *bench, pumice_status own);

pumice_status import_term(pumice_context *ctx, const char *name, const pumice_term *given,
                          pumice_operator_options options, term *made);
void free_term(term *t);
size_t stored_bytes(const term *t);
// Makes t->stored[adjoint] if it is missing.
pumice_status need_rows(pumice_context *ctx, term *t, bool adjoint);

// Sparse matrices on the context's device, in the lasting memory that free_rows gives back.
pumice_status allocate_lasting(pumice_context *ctx, size_t bytes, void *array);
pumice_status allocate_rows(pumice_context *ctx, pumice_type type, sparse_rows *a);
void free_rows(pumice_device device, sparse_rows *a);
// Room for rows of a's size, without segments; and a copy between the host and the device.
pumice_status take_rows(scratch *memory, pumice_device device, pumice_type type, sparse_rows *a);
pumice_status move_rows(pumice_context *ctx, pumice_type type, sparse_rows from, sparse_rows to);
// The adjoint, sorted and with duplicates added up, from rows that need be neither. It is made on the host.
pumice_status adjoint_rows(pumice_context *ctx, pumice_type type, sparse_rows a, sparse_rows *adjoint);

INLINE double default_tolerance(pumice_type type) { return is_single(type) ? 1e-5 : 1e-8; }
INLINE size_t value_bytes(pumice_type type, pumice_type format) {
    return pumice_type_size(format) * (is_complex_type(type) ? 2 : 1);
}

// The matrix weights[0] terms[0] + weights[1] terms[1] + shift I, which is the one that the caller named over `unit`.
typedef struct {
    term *terms[2];
    double weights[2], shift;
    double unit, rounding; // the second is that of storage, over `unit`
    pumice_type type;
    int64_t rows, columns;
} combination;

// of_a A + of_b B; with `normalizes`, over a power of two that brings its entries near one.
combination combine_terms(pumice_operator *op, double of_a, double of_b, bool normalizes);
combination single_term(term *t, double weight);
bool is_hermitian(const combination *m);
// Whether M(t) is A plus a real multiple of the identity.
INLINE bool is_shifted(const pumice_operator *op) { return op->b.is_scalar && op->b.multiple[1] == 0; }
// About the multiplications in a product with one vector.
double product_cost(const combination *m);

// Starts a call on the operator: checks it and the values of t, and visits its device.
pumice_status visit_operator(visit *v, const pumice_operator *op, const double *t, int64_t count);

// Checks a second operator of a call, which must be square and match the columns of the first. If that one is spread, a
// companion that `may_be_local` need not be.
pumice_status check_companion(pumice_context *ctx, const char *name, const pumice_operator *op, const term *first,
                              bool may_be_local);

INLINE factor fixed(double times) { return (factor){times, NULL, NULL}; }
INLINE factor ratio(double times, const double *over, const double *under) { return (factor){times, over, under}; }

// A sweep with M or its adjoint. If M has a shift, `other` must be x or unset. x may not overlap y.
pumice_status apply(workbench *bench, const combination *m, bool adjoint, sweep s);
// A sweep with M, or with M^H M.
pumice_status apply_or_gram(workbench *bench, const combination *m, bool gram, sweep s);
// A sweep without a matrix.
pumice_status update(workbench *bench, sweep s);
// y = M x.
pumice_status multiply_by(workbench *bench, const combination *m, bool adjoint, pumice_matrix x, pumice_matrix y);
// The real parts of the columns' dot products, on the host.
pumice_status column_dots(workbench *bench, pumice_matrix x, pumice_matrix y, double *dots);
// y = alpha a x + beta y, or with the adjoint of a; all are row-major.
pumice_status multiply_dense(pumice_context *ctx, double alpha, pumice_matrix a, bool adjoint, pumice_matrix x,
                             double beta, pumice_matrix y);
// c = x^H y, over all the processes.
pumice_status inner_products(workbench *bench, pumice_matrix x, pumice_matrix y, pumice_matrix c);
// An estimate from above of the 2-norm.
pumice_status estimate_norm(workbench *bench, const combination *m, double *norm);
// Hands x and y to a caller's function, by way of copies if that wants them elsewhere.
pumice_status call_product(pumice_context *ctx, const pumice_term *callback, pumice_product product, pumice_matrix x,
                           pumice_matrix y);

// y = y diag(factors), for factors on the host.
pumice_status scale_columns(workbench *bench, pumice_matrix y, const double *factors);
// The whole of M or M^H M, from its products with the identity.
pumice_status form_matrix(workbench *bench, const combination *m, bool gram, pumice_matrix dense);
// Of lower triangles on the device, ascending. The values go to the host; `b` and `vectors` may be pumice_none().
pumice_status lowest_eigenpairs(pumice_context *ctx, pumice_matrix a, pumice_matrix b, int64_t count, double *values,
                                pumice_matrix vectors);
// y -= basis (dual^H y).
pumice_status project_out(workbench *bench, pumice_matrix basis, pumice_matrix dual, pumice_matrix y);
// Makes *q orthonormal in B, which may be NULL, and narrower if its columns are dependent. Here and below, *q trades
// places with *spare, which is as large.
pumice_status orthonormalize(workbench *bench, const combination *b, pumice_matrix *q, pumice_matrix *spare);
// One pass of that. If the block `was_near` orthonormal, it now is to rounding.
pumice_status orthonormalize_once(workbench *bench, const combination *b, bool drops, pumice_matrix *q,
                                  pumice_matrix *spare, bool *was_near);
// q = T(M) q for the Chebyshev polynomial that is small within `radius` of `centre`.
pumice_status chebyshev_filter(workbench *bench, const combination *m, bool gram, int64_t degree, double centre,
                               double radius, pumice_matrix *q, pumice_matrix *spare);
// The degree at which the growth at x, in radii from the centre, costs a third of the digits.
double chebyshev_degree(pumice_type type, double x);

INLINE void swap_blocks(pumice_matrix *x, pumice_matrix *y) {
    pumice_matrix was_x = *x;
    *x = *y, *y = was_x;
}
