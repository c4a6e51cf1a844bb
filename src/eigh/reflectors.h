// Householder reflectors on the GPU, a panel or a whole reduction's worth at a time. Matrices are stored by columns.
//
// A stored reflector is I - 2 v v^H / (v^H v), where v begins with an implied 1. It is never the identity, so it needs
// no tau beside it.
#pragma once

#include "backend/cuda/gpu.h"

BEGIN_C

// Columns start on a multiple of this many entries, as the fastest matrix products need.
#define COLUMN_ALIGNMENT 4
#define PANEL_WIDTH 32
// A panel's rows are dealt to resident blocks, at most this many to each.
#define PANEL_BLOCK_ROWS 256
#define MAX_PANEL_BLOCKS 180
#define MAX_REFLECTOR_BLOCK 256

// A panel of PANEL_WIDTH columns becomes R and, below it, the reflectors of Q. With them in v, Q^H = I - z v^H.
typedef struct {
    pumice_matrix panel, v, z; // the panel may be stored by rows
    pumice_matrix z_copy;      // optional
    void *mail;                // panel_mail_bytes() for each member; zeros before the first panel that uses it
    int rows_at_first;         // of that panel, which no later one exceeds
} panel_qr;

int most_panel_rows(const pumice_context *ctx);
size_t panel_mail_bytes(pumice_type type, int64_t rows_at_first);
pumice_status factor_panel(pumice_context *ctx, panel_qr qr);
// And some work that does not touch the panel, on a side stream if it `overlaps`.
typedef pumice_status other_work(pumice_context *ctx, const void *argument);
pumice_status factor_panel_beside(pumice_context *ctx, panel_qr qr, bool overlaps, other_work *work,
                                  const void *argument);

// Q = H_0 H_1 ... H_(count - 1), where the 1 of H_j is in row j + shift of column j.
typedef struct {
    pumice_matrix v; // has room for reflector_columns(); what lies above the reflectors is lost
    int count, shift;
} reflector_set;

int reflector_columns(const pumice_context *ctx, pumice_type type, int count);
// The workspace of apply_reflectors() for each member.
size_t reflector_bytes(const pumice_context *ctx, pumice_type type, int count, int64_t vectors);
// x = x Q^H, so that the vectors in the rows of x, conjugated, are multiplied by Q.
pumice_status apply_reflectors(pumice_context *ctx, reflector_set q, pumice_matrix x);
// The same with no shift, where x stands for zeros from column q.count on, and is not read there. The cheaper if x is
// several times wider than that; it takes three squares of that order more.
pumice_status apply_reflectors_to_top(pumice_context *ctx, reflector_set q, pumice_matrix x);

// The kernels behind these.
typedef struct {
    size_t (*mail_bytes)(int64_t rows_at_first);
    pumice_status (*factor_panel)(pumice_context *ctx, const panel_qr *qr);
    pumice_status (*expose)(pumice_context *ctx, const reflector_set *q);
    pumice_status (*form_factors)(pumice_context *ctx, pumice_matrix grams, void *factors);
} reflector_kernels;

extern const reflector_kernels FOR_EACH_TYPE(reflector_kernels);

END_C
