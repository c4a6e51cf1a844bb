// LU without pivoting in one diagonal block, where the diagonal dominates. Only factors in single precision do that.
//
// A square of threads deals the block among its registers, cyclically in both directions, and each step passes one
// column and row through shared memory. It is bound by the latency of a step. Columns are divided only at the end.
// A smaller block takes the last rounds, whose steps have the least to update.
#include "factor/bands.h"

#if REAL_BITS == 32

constexpr int ROUNDS = DIAGONAL_ORDER / BAND;

// Steps alternate between two sets.
typedef struct {
    scalar column[2][DIAGONAL_ORDER], row[2][DIAGONAL_ORDER], pivots[DIAGONAL_ORDER];
} step_lines;

// The thread has row p and column q of each square.
typedef struct {
    scalar a[ROUNDS][ROUNDS];
    int p, q;
} dealt_block;

// Takes column `step` of round K out of the trailing matrix.
template <int K> TEAM_INLINE void eliminate_step(dealt_block &b, step_lines *lines, int step) {
    scalar *column = lines->column[step % 2], *row = lines->row[step % 2];
    UNROLLED
    for (int r = K; r < ROUNDS; r++) {
        if (b.q == step)
            column[r * BAND + b.p] = b.a[r][K];
        if (b.p == step)
            row[r * BAND + b.q] = b.a[K][r];
    }
    __syncthreads();
    scalar pivot = column[K * BAND + step], left[ROUNDS], above[ROUNDS];
    UNROLLED
    for (int r = K; r < ROUNDS; r++) {
        left[r] = zero_unless(r > K || b.p > step, column[r * BAND + b.p]);
        above[r] = zero_unless(r > K || b.q > step, row[r * BAND + b.q]);
    }
    divisor d = divisor_of(pivot);
    UNROLLED
    for (int c = K; c < ROUNDS; c++) {
        scalar ratio = divide_quickly(above[c], d);
        UNROLLED
        for (int r = K; r < ROUNDS; r++)
            if (c > K || b.q > step) // a finished column must not meet the infinities of a later failure
                b.a[r][c] = subtract_product(b.a[r][c], left[r], ratio);
    }
}

template <int K> TEAM_INLINE void eliminate_rounds(dealt_block &b, step_lines *lines, int first, int end) {
    NOT_UNROLLED
    for (int step = 0; K * BAND >= first && step < MIN(BAND, end - K * BAND); step++)
        eliminate_step<K>(b, lines, step);
    if (b.p == b.q)
        lines->pivots[K * BAND + b.p] = b.a[K][K];
    if constexpr (K + 1 < ROUNDS)
        eliminate_rounds<K + 1>(b, lines, first, end);
}

TEAM_INLINE bool is_stored(int i, int j, int first, int end) { return MIN(i, j) >= first && MAX(i, j) < end; }

static __global__ void __launch_bounds__(SQUARE_THREADS) diagonal_block(const __grid_constant__ pumice_matrix view) {
    step_lines *lines = (step_lines *)dynamic_shared_memory();
    dealt_block b;
    place_in_square(view.row_stride == 1, &b.p, &b.q);
    int first = (DIAGONAL_ORDER - (int)view.rows) / BAND * BAND, n = first + (int)view.rows;
    scalar *entries = (scalar *)view.data;
    int64_t mine = entry_index(&view, blockIdx.x, b.p - first, b.q - first);
    UNROLLED
    for (int k = 0; k < ROUNDS * ROUNDS; k++) {
        int r = k / ROUNDS, c = k % ROUNDS, i = r * BAND + b.p, j = c * BAND + b.q;
        b.a[r][c] = is_stored(i, j, first, n) ? entries[mine + entry_index(&view, 0, r * BAND, c * BAND)] : constant(0);
    }
    eliminate_rounds<0>(b, lines, first, n);
    __syncthreads();
    UNROLLED
    for (int c = 0; c < ROUNDS; c++) {
        int j = c * BAND + b.q;
        divisor d = divisor_of(lines->pivots[j]);
        UNROLLED
        for (int r = 0; r < ROUNDS; r++) {
            int i = r * BAND + b.p;
            scalar x = i > j ? divide_quickly(b.a[r][c], d) : b.a[r][c];
            if (is_stored(i, j, first, n))
                entries[mine + entry_index(&view, 0, r * BAND, c * BAND)] = x;
        }
    }
}

pumice_status TYPED(factor_diagonal_block)(pumice_context *ctx, pumice_matrix a) {
    return launch(ctx, diagonal_block, a.batch, SQUARE_THREADS, sizeof(step_lines), a);
}

#endif
