// Bidiagonalisation of a matrix that is spread over the registers of resident blocks, SPREAD_COLUMNS columns to each.
//
// A thread has two rows of its block's columns. The left reflector needs only sums within the block. The right one
// needs the product of the matrix with its top row: each block adds up the others' parts for the rows that are numbered
// like its columns, and sends the totals to all. Those two trips through L2 bound a step.
#pragma once

#include "svd/bidiagonal.h"

#define THREAD_ROWS 2
#define SPREAD_THREADS (MOST_SPREAD_ROWS / THREAD_ROWS)
#define SPREAD_WARPS (SPREAD_THREADS / WARP_WIDTH)
static_assert(SPREAD_COLUMNS == 8, "a warp adds up eight numbers together");

typedef struct {
    real squares[SPREAD_WARPS];
    scalar dots[SPREAD_WARPS][SPREAD_COLUMNS], parts[SPREAD_WARPS][SPREAD_COLUMNS];
    scalar top_row[SPREAD_COLUMNS], head; // before the left reflector
    scalar row_head;                      // after it
    real row_squares;
    scalar weights[SPREAD_WARPS][SPREAD_COLUMNS], row[SPREAD_WARPS][SPREAD_COLUMNS]; // each warp's copy
} spread_memory;

typedef struct {
    scalar a[THREAD_ROWS][SPREAD_COLUMNS], x[THREAD_ROWS]; // x is the column to be eliminated
} spread_rows;

typedef struct {
    int64_t member;
    int m, n, block, padded, lane, warp;
    mailbox<scalar> parts, totals, next;
} spread_place;

TEAM_INLINE int row_of_thread(int r) { return (int)(threadIdx.x + r * blockDim.x); }

// For each member: the blocks' parts, by the block that adds them up; the totals; and the next column.
INLINE size_t spread_mail_bytes(int padded) { return (padded / SPREAD_COLUMNS + 2) * mailbox_bytes<scalar>(padded); }

// Over the lanes that are alike modulo SPREAD_COLUMNS.
TEAM_INLINE scalar sum_by_column(scalar x) { return team_sum_scalar(team_of_warp(SPREAD_COLUMNS), x); }

TEAM_INLINE scalar sum_over_warps(const scalar (*of_warp)[SPREAD_COLUMNS], int lane) {
    const scalar *flat = of_warp[0] + lane;
    return sum_by_column(add(add(flat[0], flat[WARP_WIDTH]), add(flat[2 * WARP_WIDTH], flat[3 * WARP_WIDTH])));
}

// The products of the tail of x with the block's columns, and with itself.
TEAM_INLINE void share_dots(spread_memory &s, const spread_place &at, const spread_rows &own, int k) {
    real parts[2][SPREAD_COLUMNS] = {}, squares = 0;
    UNROLLED
    for (int r = 0; r < THREAD_ROWS; r++) {
        scalar x = zero_unless(row_of_thread(r) > k, conjugate(own.x[r]));
        squares += abs_squared(x);
        UNROLLED
        for (int c = 0; c < SPREAD_COLUMNS; c++) {
            cplx sum = to_complex(add_product(from_complex(complex_of(parts[0][c], parts[1][c])), x, own.a[r][c]));
            parts[0][c] = sum.re, parts[1][c] = sum.im;
        }
        if (row_of_thread(r) == k) {
            UNROLLED
            for (int c = 0; c < SPREAD_COLUMNS; c++)
                s.top_row[c] = own.a[r][c];
            s.head = own.x[r];
        }
    }
    cplx dot = complex_of(sum_eight_over_warp(parts[0]), IS_COMPLEX ? sum_eight_over_warp(parts[1]) : 0);
    share_warp_sum(s.squares, squares);
    if (at.lane % 4 == 0)
        s.dots[at.warp][at.lane / 4] = from_complex(dot);
}

// Applies the left reflector, and sends off the parts of the product with the tail of row k, and column k + 1. The part
// for row k itself is then that of the tail's squared norm.
TEAM_INLINE void eliminate_column(const bidiagonal_job &job, spread_memory &s, const spread_place &at, spread_rows &own,
                                  int k) {
    int left = at.block * SPREAD_COLUMNS, c = at.lane % SPREAD_COLUMNS;
    householder h = reflector_of(s.head, sum_of_warps<SPREAD_WARPS>(s.squares));
    scalar weight = scale(add_product(s.top_row[c], conjugate(h.tail_factor), sum_over_warps(s.dots, at.lane)), h.tau);
    if (at.lane < SPREAD_COLUMNS) {
        s.weights[at.warp][c] = zero_unless(left + c > k, weight);
        s.row[at.warp][c] = zero_unless(left + c > k + 1, subtract(s.top_row[c], weight));
    }
    __syncwarp();
    UNROLLED
    for (int r = 0; r < THREAD_ROWS; r++) {
        int i = row_of_thread(r);
        scalar v = i == k ? constant(1) : zero_unless(i > k, multiply(own.x[r], h.tail_factor));
        scalar sums[2] = {constant(0), constant(0)}, next = constant(0);
        UNROLLED
        for (c = 0; c < SPREAD_COLUMNS; c++) {
            own.a[r][c] = subtract_product(own.a[r][c], v, s.weights[at.warp][c]);
            sums[c % 2] = add_product(sums[c % 2], own.a[r][c], conjugate(s.row[at.warp][c]));
            next = left + c == k + 1 ? own.a[r][c] : next;
        }
        if (i >= k / SPREAD_COLUMNS * SPREAD_COLUMNS && i < at.padded)
            post(at.parts, k, i / SPREAD_COLUMNS * at.padded + left + i % SPREAD_COLUMNS, add(sums[0], sums[1]));
        if (at.block == (k + 1) / SPREAD_COLUMNS && i >= k && i < at.m)
            post(at.next, k, i, next);
        if (at.block == k / SPREAD_COLUMNS && i > k && i < at.m)
            *entry_of(job.a, at.member, i, k) = v;
    }
    if (at.block == k / SPREAD_COLUMNS && threadIdx.x == 0)
        keep_entry(job, at.member, 2 * k, h.beta);
}

TEAM_INLINE void add_up_parts(spread_memory &s, const spread_place &at, int k) {
    int base = at.block * at.padded;
    scalar parts[THREAD_ROWS];
    collect<THREAD_ROWS>(at.parts, k, base + (int)threadIdx.x, (int)blockDim.x,
                         base + k / SPREAD_COLUMNS * SPREAD_COLUMNS, base + at.padded, parts);
    scalar sum = sum_by_column(add(parts[0], parts[1]));
    if (at.lane < SPREAD_COLUMNS)
        s.parts[at.warp][at.lane] = sum;
    __syncthreads();
    if (at.warp > 0)
        return;
    sum = sum_over_warps(s.parts, at.lane);
    if (at.lane < SPREAD_COLUMNS)
        post(at.totals, k, at.block * SPREAD_COLUMNS + at.lane, sum);
}

// A = A (I - tau u u^H)^T = A - p u^T, which leaves the next x.
TEAM_INLINE void eliminate_row(const bidiagonal_job &job, spread_memory &s, const spread_place &at, spread_rows &own,
                               int k) {
    scalar totals[THREAD_ROWS];
    collect<THREAD_ROWS>(at.next, k, (int)threadIdx.x, (int)blockDim.x, k, at.m, own.x);
    collect<THREAD_ROWS>(at.totals, k, (int)threadIdx.x, (int)blockDim.x, k, at.m, totals);
    UNROLLED
    for (int r = 0; r < THREAD_ROWS; r++) {
        if (row_of_thread(r) == k) {
            s.row_head = own.x[r];
            s.row_squares = real_part(totals[r]);
        }
    }
    __syncthreads();
    householder h = reflector_of(s.row_head, s.row_squares);
    UNROLLED
    for (int r = 0; r < THREAD_ROWS; r++) {
        scalar p = scale(add_product(own.x[r], totals[r], conjugate(h.tail_factor)), h.tau);
        own.x[r] = subtract(own.x[r], p);
        p = multiply(p, h.tail_factor);
        UNROLLED
        for (int c = 0; c < SPREAD_COLUMNS; c++)
            own.a[r][c] = subtract_product(own.a[r][c], p, s.row[at.warp][c]);
    }
    int j = at.block * SPREAD_COLUMNS + (int)threadIdx.x;
    if (threadIdx.x < SPREAD_COLUMNS && j > k + 1 && j < at.n)
        *entry_of(job.a, at.member, k, j) = multiply(s.row[0][threadIdx.x], h.tail_factor);
    if (threadIdx.x < SPREAD_COLUMNS && j == k + 1)
        keep_entry(job, at.member, 2 * k + 1, h.beta);
}

// A member's blocks lie along x.
static __global__ void __launch_bounds__(SPREAD_THREADS)
    bidiagonalise_spread(const __grid_constant__ bidiagonal_job job) {
    spread_memory &s = *(spread_memory *)dynamic_shared_memory();
    int m = (int)job.a.rows, n = (int)job.a.columns, padded = (int)gridDim.x * SPREAD_COLUMNS,
        left = (int)blockIdx.x * SPREAD_COLUMNS;
    char *mail = (char *)job.mail + blockIdx.y * spread_mail_bytes(padded);
    spread_place at = {blockIdx.y,
                       m,
                       n,
                       (int)blockIdx.x,
                       padded,
                       (int)threadIdx.x % WARP_WIDTH,
                       (int)threadIdx.x / WARP_WIDTH,
                       mailbox_at<scalar>(mail, (int)gridDim.x * padded, 0),
                       mailbox_at<scalar>(mail, padded, gridDim.x),
                       mailbox_at<scalar>(mail, padded, gridDim.x + 1)};
    for (int k = (int)threadIdx.x; k < (int)(sizeof s / sizeof(real)); k += (int)blockDim.x)
        ((real *)&s)[k] = 0;
    spread_rows own;
    UNROLLED
    for (int r = 0; r < THREAD_ROWS; r++) {
        int i = row_of_thread(r);
        own.x[r] = i < m ? *entry_of(job.a, at.member, i, 0) : constant(0);
        UNROLLED
        for (int c = 0; c < SPREAD_COLUMNS; c++)
            own.a[r][c] = i < m && left + c < n ? *entry_of(job.a, at.member, i, left + c) : constant(0);
    }
    grid_barrier all_have_column_0 = {job.arrivals + blockIdx.y, gridDim.x, 0};
    grid_sync(&all_have_column_0);
    for (int k = 0;; k++) {
        share_dots(s, at, own, k);
        __syncthreads();
        eliminate_column(job, s, at, own, k);
        if (k == n - 1)
            return;
        add_up_parts(s, at, k);
        if (k + 1 == left + SPREAD_COLUMNS) // nobody will wait for this block again
            return;
        eliminate_row(job, s, at, own, k);
    }
}

static pumice_status reduce_spread(pumice_context *ctx, bidiagonal_job all) {
    int m = (int)all.a.rows, blocks = (int)divide_up(m, SPREAD_COLUMNS);
    int64_t at_once = MIN(resident_blocks(ctx) / blocks, all.a.batch);
    size_t mail_bytes = at_once * spread_mail_bytes(blocks * SPREAD_COLUMNS),
           bytes = mail_bytes + at_once * sizeof(unsigned);
    return with_workspace(ctx, bytes, [&](void *mail) {
        for (int64_t first = 0; first < all.a.batch; first += at_once) {
            bidiagonal_job job = {pumice_members(all.a, first, MIN(at_once, all.a.batch - first)),
                                  all.entries + 2 * first * all.a.columns, mail,
                                  (unsigned *)((char *)mail + mail_bytes)};
            TRY(cuda_backend.clear(ctx, mail, bytes));
            TRY(launch_resident(ctx, bidiagonalise_spread, dim3(blocks, (unsigned)job.a.batch),
                                (int)round_up(divide_up(m, THREAD_ROWS), WARP_WIDTH), sizeof(spread_memory), job));
        }
        return PUMICE_OK;
    });
}
