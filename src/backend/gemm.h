// BLAS on views, on either back end. Operands are on one device, of one type and in BLAS layout, by rows or by columns;
// but BLAS cannot conjugate without transposing, so a complex adjoint or Hermitian operand is laid out like the result.
// On the GPU only general products are batched in one call: the others make a call for each member.
#pragma once

#include "backend/backend.h"

BEGIN_C

// Whether BLAS can take the members as they are: one stride is 1 and the other spans a whole line.
bool is_blas_layout(pumice_matrix a);

// The leading dimension if the members are column-major, else zero.
int column_leading(pumice_matrix a);

// c = alpha a b + beta c.
pumice_status gemm(pumice_context *ctx, const double alpha[2], pumice_matrix a, pumice_matrix b, const double beta[2],
                   pumice_matrix c);

// c = alpha form(a) form(b) + beta c.
pumice_status multiply_blocks(pumice_context *ctx, double alpha, pumice_matrix a, blas_form a_form, pumice_matrix b,
                              blas_form b_form, double beta, pumice_matrix c);

// c = alpha a b + beta c, with every option. On the GPU a and b may be FP16 or BF16, and c of their type or float32.
typedef struct {
    double alpha[2], beta[2];
    bool conjugates_a, conjugates_b, rounds_to_tf32;
    bool is_indirect; // each view's data is an array, on its device, of its members' addresses
} product_options;

pumice_status general_product(pumice_context *ctx, pumice_matrix a, pumice_matrix b, pumice_matrix c,
                              const product_options *options);
// Whether BLAS can conjugate a factor that is laid out so, on the way to that result.
bool can_conjugate(pumice_matrix factor, pumice_matrix c);

// The matrix form(T), where T is one half of `a`; the other half is never read.
typedef struct {
    pumice_matrix a;
    blas_half half;
    blas_form form;
    bool is_unit;
} triangle;

// b = t⁻¹ b on the left, b t⁻¹ on the right.
pumice_status triangular_solve(pumice_context *ctx, blas_side side, triangle t, pumice_matrix b);
// b = t b on the left, b t on the right; on the CPU only.
pumice_status triangular_product(pumice_context *ctx, blas_side side, triangle t, pumice_matrix b);

// c = alpha a b + beta c on the left, alpha b a + beta c on the right, from one half of a Hermitian a.
pumice_status hermitian_product(pumice_context *ctx, blas_side side, double alpha, pumice_matrix a, blas_half half,
                                pumice_matrix b, double beta, pumice_matrix c);
// One half of c = alpha x x^H + beta c, for x = form(a) with a PLAIN or ADJOINT form.
pumice_status rank_k_update(pumice_context *ctx, double alpha, pumice_matrix a, blas_form form, double beta,
                            pumice_matrix c, blas_half half);

END_C
