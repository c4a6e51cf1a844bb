// What the one-stage reductions share: A = Q B W^T, with B upper bidiagonal.
#pragma once

#include "eigh/on_card.h"
#include "svd/on_gpu.h"

// `a` gets the reflectors of Q in its columns, and those of W, with a shift of 1, in its rows.
typedef struct {
    pumice_matrix a;
    scalar *entries; // B(0, 0), B(0, 1), B(1, 1), ..., with room for 2 n of each member
    void *mail;
    unsigned *arrivals; // a barrier for each member
} bidiagonal_job;

TEAM_INLINE void keep_entry(const bidiagonal_job &job, int64_t member, int place, scalar x) {
    job.entries[2 * member * job.a.columns + place] = x;
}
