// Blocked reduction to Hessenberg form. A panel's reflectors multiply to Q = I - W V^H, and with Y = A W
//
//     Q^H A Q = (I - V W^H)(A - Y V^H).
//
// One resident kernel builds V, W and Y, with two barriers a column; cuBLAS applies them. A warp owns rows, and its
// lanes the panel's columns. A large matrix is bound by the product A v, which reads the trailing block once for each
// column.
#include "core/subteams.h"
#include "eig/large/work.h"

#define PANEL_WARPS 16
// Loads that a lane keeps in flight along a row of A, each of 16 bytes.
#define ROW_LOADS 8
// The loads of a warp start on a cache line.
#define LINE_PIECES 8
// No reflector has this lane's column before it, so the lane is free to sum the norm.
#define NORM_LANE (PANEL_COLUMNS - 1)
// Smaller matrices are reduced before a report would be worth the wait.
#define MIN_ORDER_FOR_PROGRESS 4096
#define PANELS_PER_REPORT 16

// Row-major, n x PANEL_COLUMNS; the conjugates spare BLAS a form that it lacks.
typedef struct {
    scalar *v, *w, *y, *v_conjugate, *w_conjugate, *product;
    scalar *column;
} panel_arrays;

INLINE panel_arrays arrays_in(void *memory, int n) {
    scalar *first = (scalar *)memory;
    size_t size = (size_t)n * PANEL_COLUMNS;
    return {first,
            first + size,
            first + 2 * size,
            first + (IS_COMPLEX ? 3 : 0) * size,
            first + (IS_COMPLEX ? 4 : 1) * size,
            first + 5 * size,
            first + 6 * size};
}

typedef struct {
    large_run run;
    int first, width;
    bool caches_column;
} panel_arguments;

typedef struct {
    scalar of_warp[PANEL_WARPS][WARP_WIDTH], total[WARP_WIDTH];
} panel_shared;

// One thread's view of a panel.
typedef struct {
    square a;
    panel_arrays arrays;
    int n, lane, warp, first_row, row_step;
    panel_shared *shared;
    grid_barrier barrier;
} panel;

TEAM_INLINE scalar sum_over_warp(scalar x) { return team_sum_scalar(team_of_warp(1), x); }

// Each lane's sum over the warps of the block, in warp 0.
TEAM_INLINE scalar sum_over_block(const panel *p, scalar x) {
    p->shared->of_warp[p->warp][p->lane] = x;
    __syncthreads();
    if (p->warp == 0) {
        UNROLLED
        for (int warp = 1; warp < PANEL_WARPS; warp++)
            x = add(x, p->shared->of_warp[warp][p->lane]);
    }
    return x;
}

// Each lane's sum over all the member's warps. It is also a barrier.
TEAM_INLINE scalar sum_over_member(panel *p, scalar x, scalar *partials) {
    x = sum_over_block(p, x);
    if (gridDim.x > 1) {
        if (p->warp == 0)
            partials[blockIdx.x * WARP_WIDTH + p->lane] = x;
        grid_sync(&p->barrier);
        x = constant(0);
        UNROLLED_BY_4
        for (int block = p->warp; block < (int)gridDim.x; block += PANEL_WARPS)
            x = add(x, partials[block * WARP_WIDTH + p->lane]);
        x = sum_over_block(p, x);
    }
    if (p->warp == 0)
        p->shared->total[p->lane] = x;
    __syncthreads();
    return p->shared->total[p->lane];
}

TEAM_INLINE scalar *in_row(const panel *p, scalar *array, int i) { return array + i * PANEL_COLUMNS + p->lane; }
TEAM_INLINE scalar earlier(const panel *p, scalar *array, int i, int c) {
    return p->lane < c ? *in_row(p, array, i) : constant(0);
}

// x = column j minus V s, where s = W^H column. Returns this warp's part of V^H x and ||x||² below row j + 1.
TEAM_INLINE scalar finish_column(const panel *p, int j, int c, scalar s) {
    scalar sum = constant(0);
    for (int i = p->first_row; i < p->n; i += p->row_step) {
        scalar v = earlier(p, p->arrays.v, i, c), x = *at(p->a, i, j);
        x = subtract(x, sum_over_warp(multiply(v, s)));
        if (p->lane == 0)
            p->arrays.column[i] = x;
        if (i > j + 1)
            sum = add_product(sum, conjugate(p->lane == NORM_LANE ? x : v), x);
    }
    return sum;
}

// This lane's part of row[first .. n) x, in whole pieces up to the last one that lies inside.
TEAM_INLINE scalar multiply_row(const panel *p, const scalar *row, const scalar *x, int first) {
    int begin = (first + WIDE_ENTRIES - 1) / WIDE_ENTRIES, end = MAX(p->n / WIDE_ENTRIES, begin);
    int loose = p->lane < WIDE_ENTRIES ? first + p->lane : end * WIDE_ENTRIES + p->lane - WIDE_ENTRIES;
    bool has_loose = loose < p->n && (p->lane >= WIDE_ENTRIES || loose < begin * WIDE_ENTRIES);
    scalar loose_entry = has_loose ? row[loose] : constant(0), sums[2] = {constant(0), constant(0)};
    NOT_UNROLLED
    for (int start = begin / LINE_PIECES * LINE_PIECES + p->lane; start < end; start += ROW_LOADS * WARP_WIDTH) {
        wide_bundle pieces[ROW_LOADS] = {};
        UNROLLED
        for (int k = 0, j = start; k < ROW_LOADS; k++, j += WARP_WIDTH)
            if (j >= begin && j < end)
                pieces[k] = ((const wide_bundle *)row)[j];
        UNROLLED
        for (int k = 0, j = start; k < ROW_LOADS; k++, j += WARP_WIDTH) {
            if (j < begin || j >= end)
                continue;
            wide_bundle factors = ((const wide_bundle *)x)[j];
            UNROLLED
            for (int e = 0; e < WIDE_ENTRIES; e++)
                sums[k % 2] = add_product(sums[k % 2], pieces[k].of[e], factors.of[e]);
        }
    }
    return add_product(add(sums[0], sums[1]), loose_entry, has_loose ? x[loose] : constant(0));
}

TEAM_INLINE void store_with_conjugate(const panel *p, scalar *array, scalar *conjugates, int i, scalar value) {
    *in_row(p, array, i) = value;
    if (IS_COMPLEX)
        *in_row(p, conjugates, i) = conjugate(value);
}

// Appends the reflector of x as column c: w = tau (v - W V^H v), y = tau (A v - Y V^H v). If the panel goes on, column
// j + 1 loses its part of Y V^H, and the result is this warp's part of W^H times that column.
TEAM_INLINE scalar append_reflector(const panel *p, int j, int c, const scalar *x, scalar overlaps, bool goes_on) {
    real tail = real_part(from_lane(overlaps, NORM_LANE));
    householder h = householder_of(x[j + 1], tail, tail >= NEGLIGIBLE_SQUARED);
    scalar next_row = conjugate(earlier(p, p->arrays.v, j + 1, c)), sum = constant(0);
    scalar u = zero_unless(p->lane < c, add_product(next_row, h.tail_factor, overlaps));
    // Every other column takes the rows upwards, and so starts with those that are still in the cache.
    int rows = (p->n - p->first_row + p->row_step - 1) / p->row_step;
    for (int k = 0; k < rows; k++) {
        int i = p->first_row + (c % 2 ? rows - 1 - k : k) * p->row_step;
        scalar w = earlier(p, p->arrays.w, i, c), y = earlier(p, p->arrays.y, i, c);
        scalar own = p->arrays.column[i], next = *at(p->a, i, j + 1);
        scalar product = h.tau != 0 ? multiply_row(p, at(p->a, i, 0), x, j + 2) : constant(0);
        scalar v = i <= j ? constant(0) : i == j + 1 ? constant(1) : multiply(own, h.tail_factor);
        scalar new_y = scale(add(next, sum_over_warp(subtract_product(multiply(product, h.tail_factor), y, u))), h.tau);
        scalar new_w = scale(subtract(v, sum_over_warp(multiply(w, u))), h.tau);
        next = subtract(subtract(next, sum_over_warp(multiply(y, next_row))), new_y);
        if (p->lane == c) {
            store_with_conjugate(p, p->arrays.v, p->arrays.v_conjugate, i, v);
            store_with_conjugate(p, p->arrays.w, p->arrays.w_conjugate, i, w = new_w);
            *in_row(p, p->arrays.y, i) = new_y;
            *at(p->a, i, j) = i <= j ? own : zero_unless(i == j + 1, h.beta);
            if (goes_on)
                *at(p->a, i, j + 1) = next;
        }
        sum = add_product(sum, conjugate(w), next);
    }
    return sum;
}

static __global__ void __launch_bounds__(PANEL_WARPS *WARP_WIDTH, 1)
    reduce_panel(const __grid_constant__ panel_arguments given) {
    large_work work = work_of_member(&given.run, blockIdx.y);
    if (is_idle(work.w))
        return;
    int n = work.w.n, warp = threadIdx.x / WARP_WIDTH;
    panel p = {work.w.t,
               arrays_in(work.panels, n),
               n,
               (int)threadIdx.x % WARP_WIDTH,
               warp,
               given.first + 1 + (int)(warp * gridDim.x + blockIdx.x),
               (int)gridDim.x * PANEL_WARPS,
               (panel_shared *)dynamic_shared_memory(),
               barrier_of_member(&given.run)};
    scalar *cached = (scalar *)(p.shared + 1), s = constant(0);
    NOT_UNROLLED
    for (int c = 0, j = given.first; c < given.width; c++, j++) {
        scalar overlaps = sum_over_member(&p, finish_column(&p, j, c, s), work.partials);
        UNROLLED_BY_4
        for (int i = j + 1 + threadIdx.x; given.caches_column && i < n; i += blockDim.x)
            cached[i] = p.arrays.column[i];
        __syncthreads();
        bool goes_on = c + 1 < given.width;
        s = append_reflector(&p, j, c, given.caches_column ? cached : p.arrays.column, overlaps, goes_on);
        if (goes_on)
            s = sum_over_member(&p, s, work.partials + gridDim.x * WARP_WIDTH);
    }
}

static pumice_status subtract_product_from(pumice_context *ctx, pumice_matrix c, pumice_matrix a, pumice_matrix b) {
    return multiply_blocks(ctx, -1, a, PLAIN, b, PLAIN, 1, c);
}

static pumice_status apply_panel(pumice_context *ctx, const large_run *run, int first, int width, bool updates_z) {
    large_work work = work_of_member(run, 0);
    int n = run->job.n, top = first + 1, right = first + width;
    panel_arrays arrays = arrays_in(work.panels, n);
    auto rows_of = [&](scalar *array, int from, int to) {
        return block_of(array_of_members(ctx, run, {array, PANEL_COLUMNS, 1}, n, width), from, 0, to - from, width);
    };
    pumice_matrix a = array_of_members(ctx, run, work.w.t, n, n), z = array_of_members(ctx, run, work.w.z, n, n);

    // The rows above the panel, and Z: B -= (B W) V^H.
    pumice_matrix passive[] = {block_of(a, 0, top, top, n - top), block_of(z, 0, top, n, n - top)};
    for (int k = 0; k < 1 + updates_z; k++) {
        pumice_matrix product = rows_of(arrays.product, 0, (int)passive[k].rows);
        TRY(multiply_blocks(ctx, 1, passive[k], PLAIN, rows_of(arrays.w, top, n), PLAIN, 0, product));
        TRY(subtract_product_from(ctx, passive[k], product, transpose(rows_of(arrays.v_conjugate, top, n))));
    }
    pumice_matrix trailing = block_of(a, top, right, n - top, n - right);
    pumice_matrix product = transpose(rows_of(arrays.product, right, n));
    TRY(subtract_product_from(ctx, trailing, rows_of(arrays.y, top, n),
                              transpose(rows_of(arrays.v_conjugate, right, n))));
    TRY(multiply_blocks(ctx, 1, transpose(rows_of(arrays.w_conjugate, top, n)), PLAIN, trailing, PLAIN, 0, product));
    return subtract_product_from(ctx, trailing, rows_of(arrays.v, top, n), product);
}

pumice_status TYPED(reduce_in_panels)(pumice_context *ctx, const large_run *run, bool updates_z) {
    int n = run->job.n;
    size_t with_column = sizeof(panel_shared) + n * sizeof(scalar);
    panel_arguments arguments = {*run, 0, 0, with_column <= max_shared_bytes(ctx)};
    for (int panels = 1; arguments.first < n - 2; arguments.first += PANEL_COLUMNS, panels++) {
        int rows = n - 1 - arguments.first;
        arguments.width = MIN(PANEL_COLUMNS, rows - 1);
        TRY(launch_groups(ctx, run, reduce_panel, divide_up(rows, PANEL_WARPS), PANEL_WARPS * WARP_WIDTH,
                          arguments.caches_column ? with_column : sizeof(panel_shared), arguments));
        TRY(apply_panel(ctx, run, arguments.first, arguments.width, updates_z));
        if (n >= MIN_ORDER_FOR_PROGRESS && panels % PANELS_PER_REPORT == 0 && ctx->progress && can_wait(ctx, run)) {
            TRY(cuda_backend.wait(ctx));
            TRY(report_progress(ctx, REDUCTION_DONE * (1 - pow((double)rows / n, 3))));
        }
    }
    return PUMICE_OK;
}
