// Square matrices on the GPU, by eigh's parts.
//
// The upper half of the spectrum of [0 A^H; A 0] is the singular values, with eigenvectors [v; u] / sqrt(2). Where a
// block can make A bidiagonal, that matrix is tridiagonal after a shuffle; else eigh reduces it. The eigenvectors'
// halves lose orthogonality by eps ||A|| / (s_i + s_j), so each set is replaced by the Q of its QR factorisation, in
// descending order. That moves the vectors of s_j by about eps ||A|| / s_j, which the residual does not feel, and
// completes them where the rank falls short.
#include "svd/bidiagonal.h"
#include "svd/on_gpu.h"
#include "svd/steps.h"

enum { RIGHT_SIDE, LEFT_SIDE, SIDES };

// The halves of the eigenvectors, in ascending order; the phases, if there are any, multiply their rows.
typedef struct {
    pumice_matrix halves[SIDES], phases[SIDES];
} raw_vectors;

static pumice_matrix output_of(const scaled_svd *p, int side) { return side == LEFT_SIDE ? p->x : p->y; }
static int sides_wanted(const scaled_svd *p) { return (p->x.data != NULL) + (p->y.data != NULL); }

static pumice_matrix reversed_columns(pumice_matrix a) {
    pumice_matrix reversed = block_of(a, 0, a.columns - 1, a.rows, a.columns);
    reversed.column_stride *= -1;
    return reversed;
}

// Both sides are factored as one batch.
static pumice_status orthonormalise_in(pumice_context *ctx, const scaled_svd *p, const raw_vectors *raw,
                                       pumice_matrix room) {
    int64_t n = p->a.columns, batch = p->a.batch;
    pumice_matrix all = block_of(room, 0, 0, n, n);
    pumice_matrix factors[SIDES] = {pumice_members(all, 0, batch), pumice_members(all, all.batch - batch, batch)};
    TRY(clear_all(ctx, room));
    for (int side = 0; side < SIDES; side++) {
        if (output_of(p, side).data)
            TRY(copy_part(ctx, reversed_columns(raw->halves[side]), WHOLE_MATRIX, factors[side]));
        if (output_of(p, side).data && raw->phases[side].data)
            TRY(take_step(ctx, &(step_job){MULTIPLY_ROWS, raw->phases[side], factors[side]}));
    }
    TRY(factor_qr(ctx, all));
    for (int side = 0; side < SIDES; side++) {
        pumice_matrix x = output_of(p, side);
        if (!x.data)
            continue;
        TRY(copy_part(ctx, x, IDENTITY_MATRIX, x));
        TRY(take_step(ctx, &(step_job){SET_PHASES, factors[side], x}));
        TRY(apply_reflectors(ctx, (reflector_set){factors[side], (int)n, 0}, x));
    }
    return PUMICE_OK;
}

static pumice_status orthonormalise(pumice_context *ctx, const scaled_svd *p, const raw_vectors *raw) {
    pumice_matrix like = pumice_members(p->a, 0, sides_wanted(p) * p->a.batch);
    arena memory = {NULL, 0};
    take_padded(ctx, &memory, like, like.rows, like.rows);
    TRY(open_arena(ctx, ctx->device, &memory));
    pumice_status status = orthonormalise_in(ctx, p, raw, take_padded(ctx, &memory, like, like.rows, like.rows));
    release_workspace(ctx, ctx->device, memory.base);
    return status;
}

// The eigenvectors take the place of the matrix.
static pumice_status solve_joined(pumice_context *ctx, const scaled_svd *p, pumice_matrix room) {
    int n = (int)p->a.columns;
    pumice_matrix h = block_of(room, 0, 0, 2 * n, 2 * n);
    eigh_job job = {.a = h,
                    .values = transpose(reversed_columns(transpose(p->s))),
                    .vectors = sides_wanted(p) ? block_of(h, 0, 0, 2 * n, n) : pumice_none(),
                    .statuses = {p->codes},
                    .spare = h,
                    .call_batch = p->call_batch,
                    .n = 2 * n,
                    .max_sweeps = sweeps_for_order(ctx, h.type, 2 * n),
                    .first = n};
    const eigh_solver *solver = ((const eigh_solver *[]){FOR_EACH_TYPE(&eigh_large_on_gpu)})[h.type];
    if (!solver->accepts(ctx, job.n))
        return fail(ctx, PUMICE_NOT_SUPPORTED,
                    "%d singular values are too many for this GPU's multiprocessors in %s; use the CPU", n,
                    pumice_type_name(h.type));
    TRY(clear_all(ctx, room));
    TRY(copy_part(ctx, p->a, WHOLE_MATRIX, block_of(h, n, 0, n, n)));
    TRY(solver->solve(ctx, &job));
    raw_vectors raw = {{block_of(h, 0, 0, n, n), block_of(h, n, 0, n, n)}};
    return sides_wanted(p) ? orthonormalise(ctx, p, &raw) : PUMICE_OK;
}

typedef struct {
    bidiagonal_job job;
    division divided;
    pumice_matrix vectors; // in its rows
} bidiagonal_work;

static bidiagonal_work take_bidiagonal_work(const pumice_context *ctx, arena *memory, const scaled_svd *p) {
    pumice_matrix a = p->a;
    int n = (int)a.columns;
    bidiagonal_work w = {{a, block_of(take_padded(ctx, memory, a, n, n), 0, 0, n, n), .earlier = p->earlier}};
    for (int side = 0; side < SIDES && is_complex_type(a.type); side++)
        w.job.phases[side] = take_columns(memory, a, a.type, n, 1);
    w.job.t = (tridiagonal_batch){.n = 2 * n, a.batch, p->call_batch};
    w.job.t.diagonal = arena_take(memory, 2 * a.batch * n, sizeof(double), 0);
    w.job.t.beside = arena_take(memory, 2 * a.batch * n, sizeof(double), 0);
    w.job.t.states = arena_take(memory, a.batch, sizeof(member_state), 0);
    w.job.firsts = arena_take(memory, a.batch, sizeof(int), 0);
    w.divided = plan_division(ctx, w.job.t, p->s.type, sides_wanted(p) ? n : 0, sweeps_for_order(ctx, a.type, 2 * n));
    w.divided.memory = arena_take(memory, division_bytes(&w.divided), 1, 0);
    w.vectors = take_columns(memory, a, p->s.type, w.divided.columns, w.divided.padded);
    return w;
}

static pumice_status solve_bidiagonal(pumice_context *ctx, const scaled_svd *p, bidiagonal_work w) {
    int n = (int)p->a.columns;
    const double *values;
    TRY(((bidiagonaliser *[]){FOR_EACH_TYPE(bidiagonalise)})[p->a.type](ctx, &w.job));
    TRY(conquer_values(ctx, &w.divided, &values));
    pumice_matrix descending = {
        (void *)(values + 2 * n - 1), PUMICE_FLOAT64, ctx->device, n, 1, p->a.batch, -1, 1, w.divided.padded};
    pumice_matrix codes = {p->codes, PUMICE_INT32, ctx->device, 1, 1, p->a.batch, 1, 1, 1}, statuses = codes;
    statuses.data = &w.job.t.states->status;
    statuses.batch_stride = sizeof(member_state) / sizeof(int32_t);
    TRY(copy_part(ctx, descending, WHOLE_MATRIX, p->s));
    TRY(copy_matrix(ctx, statuses, codes));
    if (!sides_wanted(p))
        return PUMICE_OK;

    TRY(conquer_vectors(ctx, &w.divided, w.job.firsts, w.vectors.data));
    raw_vectors raw = {.phases = {w.job.phases[RIGHT_SIDE], w.job.phases[LEFT_SIDE]}};
    for (int side = 0; side < SIDES; side++) {
        raw.halves[side] = transpose(block_of(w.vectors, 0, side, n, n));
        raw.halves[side].row_stride *= 2;
    }
    TRY(orthonormalise(ctx, p, &raw));
    TRY(apply_reflectors(ctx, (reflector_set){w.job.right, n - 1, 1}, p->y));
    return apply_reflectors(ctx, (reflector_set){p->a, n, 0}, p->x);
}

// One block takes far longer over a matrix than the whole GPU, but a batch has a block for each.
bool suits_one_block(const pumice_context *ctx, pumice_type type, int64_t n, int64_t call_batch) {
    double alone = (double)tuned(ctx, SVD_GPU_ONE_BLOCK_MAX_N, type);
    return n <= most_bidiagonal_rows(type) && (double)(n * n) <= alone * alone * (double)call_batch;
}

pumice_status solve_square(pumice_context *ctx, const scaled_svd *p) {
    int64_t n = p->a.columns;
    bool is_bidiagonal = suits_one_block(ctx, p->a.type, n, p->call_batch);
    arena memory = {NULL, 0};
    if (is_bidiagonal)
        take_bidiagonal_work(ctx, &memory, p);
    else
        take_padded(ctx, &memory, p->a, 2 * n, 2 * n);
    TRY(open_arena(ctx, ctx->device, &memory));
    pumice_status status = is_bidiagonal ? solve_bidiagonal(ctx, p, take_bidiagonal_work(ctx, &memory, p))
                                         : solve_joined(ctx, p, take_padded(ctx, &memory, p->a, 2 * n, 2 * n));
    release_workspace(ctx, ctx->device, memory.base);
    return status;
}
