// Eigenvectors of a large Schur form, a panel of them at a time: (T - value) X = 0 by blocks of rows, then Y = Z X.
//
// A thread owns a vector, as in the small solver, and solves its diagonal blocks in shared memory; cuBLAS does the
// rest. X and Y are complex and row-major, which for a real matrix is a real array twice as wide. The lower row of a
// conjugate pair leaves its column idle.
#include "eig/eigenvectors.h"
#include "eig/large/work.h"

#define BLOCK_SOLVE_WARPS 8

// Rows are numbered as the side's schur_view sees them.
typedef struct {
    large_run run;
    int side, first, end; // the panel holds the vectors of these rows
    int rows;             // in which they can be nonzero
    int top, bottom;      // the block being solved: top <= row < bottom
    int first_active;     // the first vector that reaches it
    bool is_checked;
} vector_arguments;

// X lies in memory in the matrix's own order, which is the reverse of a left view's.
INLINE int memory_row(const vector_arguments *p, int from, int to) {
    return p->side == LEFT ? p->run.job.n - to : from;
}

TEAM_INLINE vector_scratch vectors_of_row(const vector_arguments *p, large_work work, int row) {
    offset width = p->run.panel_vectors;
    cplx *x = (cplx *)work.panels + (row - p->first);
    return {{x, width}, {x + (size_t)work.w.n * width, width}};
}

TEAM_INLINE vector as_seen(const vector_arguments *p, vector x) {
    return p->side == LEFT ? vector{element(x, p->run.job.n - 1), -x.stride} : x;
}

TEAM_INLINE bool has_vectors(const eig_job *job, const eig_state *state) {
    return state->status == PUMICE_OK && (wants_vectors(job) || state->is_scaled);
}

// A block with the row above it, which may open a 2 x 2 block that its first row closes.
typedef struct {
    square t;
    diagonal_entry *diagonal;
    cplx *x;
} shared_block;

INLINE shared_block take_shared_block(arena *shared, int rows) {
    return {{(scalar *)arena_take(shared, (size_t)(rows + 1) * (rows + 1), sizeof(scalar), 0), rows + 1, 1},
            (diagonal_entry *)arena_take(shared, rows + 1, sizeof(diagonal_entry), 0),
            (cplx *)arena_take(shared, (size_t)(rows + 1) * WARP_WIDTH, sizeof(cplx), 0)};
}

// A pair that straddles the top of a block is solved with that block. Otherwise the row above only gets its residual,
// since the product that follows leaves it out.
TEAM_INLINE real solve_rows(const schur_view *local, bool has_row_above, bool starts_in_pair, shift s, int own,
                            vector x) {
    int last = local->n - 1;
    bool stops_short = has_row_above && !opens_block(diagonal_at(local, 0).value);
    real shrink = back_substitute(local, s, own, stops_short, last - starts_in_pair, last, x);
    if (stops_short)
        *element(x, 0) = row_residual(local, 0, last, x);
    return shrink;
}

static __global__ void __launch_bounds__(BLOCK_SOLVE_WARPS *WARP_WIDTH)
    solve_block(const __grid_constant__ vector_arguments p) {
    large_work work = work_of_member(&p.run, blockIdx.y);
    if (!has_vectors(&p.run.job, work.w.state))
        return;
    schur_view whole = view_from(team_of_block(1), work.w, p.side);
    int lane = threadIdx.x % WARP_WIDTH, warp = threadIdx.x / WARP_WIDTH,
        row = p.first_active + blockIdx.x * WARP_WIDTH + lane;
    int base = MAX(p.top - 1, 0), count = p.bottom - base;
    arena shared = {dynamic_shared_memory(), 0};
    shared_block block = take_shared_block(&shared, p.bottom - p.top);
    vector x = as_seen(&p, vectors_of_row(&p, work, row).x), local_x = {block.x + lane, WARP_WIDTH};
    for (int i = warp; i < count; i += BLOCK_SOLVE_WARPS) {
        for (int j = MAX(i - 1, 0) + lane; j < count; j += WARP_WIDTH)
            *at(block.t, i, j) = *at(whole.t, base + i, base + j);
        if (row < p.end)
            *element(local_x, i) = *element(x, base + i);
    }
    if ((int)threadIdx.x < count)
        block.diagonal[threadIdx.x] = whole.diagonal[(base + (int)threadIdx.x) * whole.diagonal_stride];
    __syncthreads();

    __shared__ real shrinks[WARP_WIDTH];
    bool is_wanted = row < p.end && !closes_block(diagonal_at(&whole, row).value);
    if (warp == 0 && is_wanted) {
        schur_view local = {count, p.side, block.t, {}, block.diagonal, 1};
        bool starts_in_pair = opens_block(diagonal_at(&local, count - 1).value);
        shrinks[lane] = solve_rows(&local, p.top > 0, starts_in_pair, own_shift(diagonal_at(&whole, row).value),
                                   row - base, local_x);
    }
    __syncthreads();
    if (!is_wanted)
        return;
    for (int i = warp; i < count; i += BLOCK_SOLVE_WARPS)
        *element(x, base + i) = *element(local_x, i);
    for (int i = warp; shrinks[lane] != 1 && i < p.rows; i += BLOCK_SOLVE_WARPS)
        if (i < base || i >= p.bottom)
            *element(x, i) = complex_scale(*element(x, i), shrinks[lane]);
}

typedef enum { CLEAR, CONJUGATE } entry_stage;

template <entry_stage STAGE> static __global__ void change_entries(const __grid_constant__ vector_arguments p) {
    cplx *x = (cplx *)work_of_member(&p.run, blockIdx.y).panels +
              (size_t)(memory_row(&p, 0, p.rows) + blockIdx.x) * p.run.panel_vectors;
    for (int j = threadIdx.x; j < p.end - p.first; j += blockDim.x)
        x[j] = STAGE == CLEAR ? complex_constant(0) : complex_conjugate(x[j]);
}

// A warp takes this many neighbouring vectors, whose entries fill a sector.
#define FINISHED_TOGETHER 4

TEAM_INLINE eigenpair eigenpair_in_row(const vector_arguments *p, eig_work w, int row) {
    team t = team_of_block(1);
    schur_view view = view_from(t, w, p->side);
    cplx value = diagonal_at(&view, MIN(row, p->end - 1)).value;
    return eigenpair_of(t, &p->run.job, w, p->side, row, value, row < p->end && !closes_block(value));
}

static __global__ void finish_vectors(const __grid_constant__ vector_arguments p) {
    large_work work = work_of_member(&p.run, blockIdx.y);
    eig_work w = work.w;
    if (!has_vectors(&p.run.job, w.state))
        return;
    team owners = team_of_block(FINISHED_TOGETHER);
    int row = p.first + blockIdx.x * FINISHED_TOGETHER + owners.seat;
    vector y = vectors_of_row(&p, work, row).y;
    finish_eigenvector(team_of_block(1), owners, &p.run.job, this_member(), w, eigenpair_in_row(&p, w, row),
                       w.state->is_scaled, y);
    for (int i = owners.rank; w.state->is_scaled && p.side == LEFT && i < w.n; i += owners.size)
        *element(y, i) = complex_conjugate(*element(y, i));
}

static __global__ void check_vectors(const __grid_constant__ vector_arguments p) {
    large_work work = work_of_member(&p.run, blockIdx.y);
    eig_work w = work.w;
    int row = p.first + blockIdx.x * WARP_WIDTH + threadIdx.x;
    if (!has_vectors(&p.run.job, w.state) || !w.state->is_scaled)
        return;
    eigenpair pair = eigenpair_in_row(&p, w, row);
    if (!pair.wanted)
        return;
    vector_scratch s = vectors_of_row(&p, work, row);
    cplx value = in_original_units(w.state, pair.value);
    bool poor = misses(w.state, w.n, value, s.y, s.x);
    record_verdict(team_of_block(1), w, pair, value, poor);
    if (poor) {
        w.state->needs_repair = true;
        p.run.answers[ANY_NEEDS_REPAIR] = 1;
    }
}

// Rows from .. to - 1 of the panel's X, or of its Y, for the vectors from `first` on.
static pumice_matrix panel_rows(const pumice_context *ctx, const vector_arguments *p, bool of_y, int from, int to,
                                int first) {
    constexpr int PARTS = sizeof(cplx) / sizeof(scalar);
    int n = p->run.job.n, width = PARTS * p->run.panel_vectors;
    scalar *data = (scalar *)work_of_member(&p->run, 0).panels + (of_y ? (size_t)n * width : 0);
    return block_of(array_of_members(ctx, &p->run, {data, width, 1}, n, width), memory_row(p, from, to),
                    PARTS * (first - p->first), to - from, PARTS * (p->end - first));
}

static pumice_matrix as_applied(const pumice_context *ctx, const vector_arguments *p, square a) {
    pumice_matrix whole = array_of_members(ctx, &p->run, a, p->run.job.n, p->run.job.n);
    return p->side == LEFT ? transpose(whole) : whole;
}

static dim3 grid_for(const vector_arguments *p, int first) {
    return dim3(divide_up(p->end - first, WARP_WIDTH), p->run.job.a.batch);
}

static pumice_status substitute_by_blocks(pumice_context *ctx, vector_arguments p) {
    int height = (int)MAX(2, tuned(ctx, EIG_GPU_VECTOR_BLOCK, SCALAR_TYPE));
    arena shared = {NULL, 0};
    take_shared_block(&shared, height);
    pumice_matrix t = as_applied(ctx, &p, work_of_member(&p.run, 0).w.t);
    for (p.bottom = p.rows; p.bottom > 0; p.bottom = p.top) {
        p.top = MAX(p.bottom - height, 0);
        p.first_active = MAX(p.top - 1, p.first);
        TRY(launch(ctx, solve_block, grid_for(&p, p.first_active), BLOCK_SOLVE_WARPS * WARP_WIDTH, shared.used, p));
        int above = MAX(p.top - 1, 0);
        TRY(multiply_blocks(
            ctx, -1, block_of(t, memory_row(&p, 0, above), memory_row(&p, p.top, p.bottom), above, p.bottom - p.top),
            PLAIN, panel_rows(ctx, &p, false, p.top, p.bottom, p.first_active), PLAIN, 1,
            panel_rows(ctx, &p, false, 0, above, p.first_active)));
    }
    return PUMICE_OK;
}

static pumice_status solve_panel(pumice_context *ctx, const vector_arguments &p) {
    int n = p.run.job.n;
    eig_work w = work_of_member(&p.run, 0).w;
    dim3 each_row(p.rows, p.run.job.a.batch);
    pumice_matrix y = panel_rows(ctx, &p, true, 0, n, p.first);
    TRY(launch(ctx, change_entries<CLEAR>, each_row, 4 * WARP_WIDTH, 0, p));
    TRY(substitute_by_blocks(ctx, p));
    if (p.side == LEFT)
        TRY(launch(ctx, change_entries<CONJUGATE>, each_row, 4 * WARP_WIDTH, 0, p));
    pumice_matrix z = block_of(array_of_members(ctx, &p.run, w.z, n, n), 0, memory_row(&p, 0, p.rows), n, p.rows);
    TRY(multiply_blocks(ctx, 1, z, PLAIN, panel_rows(ctx, &p, false, 0, p.rows, p.first), PLAIN, 0, y));
    TRY(launch(ctx, finish_vectors, dim3(divide_up(p.end - p.first, FINISHED_TOGETHER), p.run.job.a.batch), WARP_WIDTH,
               0, p));
    if (!p.is_checked)
        return PUMICE_OK;
    TRY(multiply_blocks(ctx, 1, as_applied(ctx, &p, w.original), PLAIN, y, PLAIN, 0,
                        panel_rows(ctx, &p, false, 0, n, p.first)));
    return launch(ctx, check_vectors, grid_for(&p, p.first), WARP_WIDTH, 0, p);
}

pumice_status TYPED(solve_vectors_in_panels)(pumice_context *ctx, const large_run *run, int side, bool is_checked) {
    vector_arguments p = {*run, side};
    p.is_checked = is_checked;
    for (p.end = run->job.n; p.end > 0; p.end = p.first) {
        p.first = MAX(p.end - run->panel_vectors, 0);
        p.rows = MIN(p.end + 1, run->job.n);
        TRY(solve_panel(ctx, p));
    }
    return PUMICE_OK;
}
