// The second of two stages: from a lower band to a tridiagonal or a bidiagonal matrix, and the way back for the
// vectors.
#pragma once

#include "eigh/reflectors.h"
#include "eigh/tridiagonal.h"

#define BAND PANEL_WIDTH

// Station j has sweeps 1 .. n - 1 - BAND j.
INLINE int stations_of(int n) { return (int)divide_up(n - 1, BAND); }
// The reflectors are kept by stations, BAND entries for each sweep from 0, which is unused.
INLINE size_t chase_offset(int n, int station, int sweep) {
    return BAND * ((size_t)station * n - (size_t)BAND * station * (station - 1) / 2 + sweep);
}
INLINE size_t chase_entries(int n) { return chase_offset(n, stations_of(n), 0); }

// A Hermitian band is Q T Q^H. One that is zero above its diagonal is Q B W^T, with B lower bidiagonal.
typedef struct {
    pumice_matrix band;  // in any layout
    tridiagonal_sink to; // T
    scalar *bidiagonal;  // or B(0, 0), B(1, 0), B(1, 1), ..., with room for 2 n of each member
    scalar *of_q, *of_w; // chase_entries() for each member, or NULL
} band_chase;

BEGIN_C

bool TYPED(can_chase)(const pumice_context *ctx, int n);
pumice_status TYPED(chase_band)(pumice_context *ctx, band_chase chase);
// x = x Q^H, for an even number of rows. It takes chase_back_bytes() of workspace for each member of a full chunk.
pumice_status TYPED(apply_chase)(pumice_context *ctx, const scalar *reflectors, pumice_matrix x);
size_t TYPED(chase_back_bytes)(int n);

END_C
