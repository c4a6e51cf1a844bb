// What the GPU's solvers for larger matrices share. Matrices are stored by columns.
#pragma once

#include "backend/entries.h"
#include "backend/scratch.h"
#include "eigh/reflectors.h"
#include "svd/job.h"

BEGIN_C

// The right vectors pass through x on their way to vh. The left ones stay there, conjugated, in its rows.
typedef struct {
    pumice_matrix a; // near 1, with padded room; it is spoilt
    pumice_matrix x; // has zeros beyond its first square, if the solver needs them
    bool wants_u;
    int64_t slabs;            // equal parts of the rows, which are factored as a batch
    pumice_matrix s, vh;      // the caller's
    const int32_t *exponents; // by which the members were scaled
    int32_t *statuses;        // those that have failed already may be skipped
    int64_t call_batch;
} scaled_svd;

// Gives `p` room for a matrix with these many rows, and for these many left vectors.
void take_problem(const pumice_context *ctx, arena *memory, scaled_svd *p, int64_t rows, int64_t vectors);
pumice_status clear_problem(pumice_context *ctx, const scaled_svd *p);
pumice_status solve_scaled(pumice_context *ctx, const scaled_svd *p);

// Columns that a matrix of reflectors needs room for.
int64_t padded_columns(const pumice_context *ctx, pumice_type type, int64_t columns);
// All the room of the members.
pumice_status clear_with_gaps(pumice_context *ctx, pumice_matrix a);
// A half is the upper one.
pumice_status copy_part(pumice_context *ctx, pumice_matrix from, matrix_part part, pumice_matrix to);
// Completes the first n rows and columns of x by the identity.
pumice_status extend_vectors(pumice_context *ctx, pumice_matrix x, int64_t n);

// `a` becomes R and the reflectors of Q.
pumice_status factor_qr(pumice_context *ctx, pumice_matrix a);
// A = Q B W^T, where B has PANEL_WIDTH diagonals above its own. `a` gets B, the reflectors of Q under it, and those of
// W in the rows beside it.
pumice_status reduce_to_upper_band(pumice_context *ctx, pumice_matrix a);

typedef enum { IN_ONE_BLOCK, SPREAD_OVER_BLOCKS, IN_TWO_STAGES } bidiagonalisation;

bidiagonalisation choose_bidiagonalisation(const pumice_context *ctx, pumice_type type, int64_t rows,
                                           int64_t call_batch);
// Else `a` is first cut down to the triangle of its QR factorisation.
bool is_reduced_directly(const pumice_context *ctx, pumice_matrix a, int64_t call_batch);

typedef pumice_status direct_solver(pumice_context *ctx, const scaled_svd *p);
extern direct_solver FOR_EACH_TYPE(solve_directly);

// A column must fit in a warp's registers, twice.
#define MOST_ROWS_IN_ONE_BLOCK 256
#define SPREAD_COLUMNS 8
#define MOST_SPREAD_ROWS 1024

END_C
