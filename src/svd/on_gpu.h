// What the GPU's solvers for tall and for square matrices share. Matrices are stored by columns.
#pragma once

#include "backend/entries.h"
#include "backend/scratch.h"
#include "eigh/reflectors.h"
#include "svd/job.h"

// Room for members like those of `like`, with padded_rows() and padded_columns().
pumice_matrix take_padded(const pumice_context *ctx, arena *memory, pumice_matrix like, int64_t rows, int64_t columns);
// With the gaps between the members.
pumice_status clear_all(pumice_context *ctx, pumice_matrix a);
// A half is the upper one.
pumice_status copy_part(pumice_context *ctx, pumice_matrix from, matrix_part part, pumice_matrix to);
// `a` has padded room, and becomes R and the reflectors of Q.
pumice_status factor_qr(pumice_context *ctx, pumice_matrix a);

pumice_status solve_square(pumice_context *ctx, const scaled_svd *p);
