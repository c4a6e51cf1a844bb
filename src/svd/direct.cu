// Matrices that are not very tall, on the GPU, mostly by eigh's parts: reduce to bidiagonal form, divide and conquer,
// and transform the vectors back. In A = U S W^T the right side is the left side of the transpose, and is treated so.
#include "eigh/chase.h"
#include "eigh/golub_kahan.h"
#include "eigh/phases.h"
#include "svd/in_one_block.h"
#include "svd/spread.h"

#define VALUE_THREADS 128

typedef struct {
    scaled_svd p;
    bidiagonalisation method;
    scalar *entries, *phases[SIDES], *chased[SIDES];
    division divided;
    const double *squares;
    pumice_matrix right; // room for the reflectors of W, in place of what only inner_vectors() needs for that side
} direct_work;

static size_t take_direct_work(const pumice_context *ctx, void *base, direct_work *w) {
    arena memory = {(char *)base, 0};
    const scaled_svd *p = &w->p;
    int n = (int)p->a.columns;
    auto take = [&](size_t count, size_t size) { return arena_take(&memory, p->a.batch * count, size, 0); };
    w->entries = (scalar *)take(2 * n, sizeof(scalar));
    auto take_chased = [&](bool is_wanted) {
        return w->method == IN_TWO_STAGES && is_wanted ? (scalar *)take(chase_entries(n), sizeof(scalar)) : NULL;
    };
    for (scalar *&phases : w->phases)
        phases = (scalar *)take(IS_COMPLEX * n, sizeof(scalar));
    w->chased[LEFT_SIDE] = take_chased(p->wants_u);
    tridiagonal_batch t = {(double *)take(n, sizeof(double)),
                           (double *)take(n, sizeof(double)),
                           n,
                           p->a.batch,
                           p->call_batch,
                           (member_state *)take(1, sizeof(member_state)),
                           true};
    w->divided = plan_division(ctx, t, p->s.type, p->x.data ? n : 0, sweeps_for_order(ctx, SCALAR_TYPE, n));
    w->divided.memory = arena_take(&memory, division_bytes(&w->divided), 1, 0);
    arena spent = {memory.base, memory.used - last_level_bytes(&w->divided)};
    w->chased[RIGHT_SIDE] = take_chased(p->vh.data);
    if (p->vh.data)
        w->right = take_columns(&spent, p->a, SCALAR_TYPE, (int64_t)round_up(n, COLUMN_ALIGNMENT),
                                padded_columns(ctx, SCALAR_TYPE, n));
    return MAX(memory.used, spent.used);
}

// The next two kernels give a thread to each row of the batch.
TEAM_INLINE int64_t row_of_batch() { return (int64_t)blockIdx.x * blockDim.x + threadIdx.x; }

// B = diag(l) |B| diag(r), where l and r are the running products of the phases. A member that has failed becomes zero.
static __global__ void make_real(const __grid_constant__ direct_work w) {
    const tridiagonal_batch &t = w.divided.t;
    int64_t row = row_of_batch(), member = row / t.n, k = row % t.n;
    if (member >= t.batch)
        return;
    auto entry = [&](int place) {
        bool exists = 2 * k + place >= 0 && 2 * k + place < 2 * t.n - 1 && w.p.statuses[member] == PUMICE_OK;
        return polar_of(exists ? w.entries[2 * row + place] : constant(0));
    };
    polar diagonal = entry(0), beside = entry(1), above = entry(-1);
    t.diagonal[row] = diagonal.modulus * (IS_COMPLEX ? 1 : real_part(diagonal.phase));
    t.beside[row] = beside.modulus * (IS_COMPLEX ? 1 : real_part(beside.phase));
    if (IS_COMPLEX) {
        w.phases[LEFT_SIDE][row] = multiply(diagonal.phase, conjugate(above.phase));
        w.phases[RIGHT_SIDE][row] = multiply(above.phase, conjugate(entry(-2).phase));
    }
    if (k == 0)
        t.states[member].status = w.p.statuses[member];
}

static __global__ void store_singular_values(const __grid_constant__ direct_work w) {
    const tridiagonal_batch &t = w.divided.t;
    int64_t member = row_of_batch() / t.n, k = row_of_batch() % t.n;
    if (member >= t.batch)
        return;
    const double *largest = w.squares + member * w.divided.padded + t.n - 1;
    bool is_zero = *largest < 0.5; // any other matrix was scaled to 1; a merge leaves this one rounding errors
    real value = is_zero ? 0 : (real)ldexp(sqrt(largest[-k]), -w.p.exponents[member]);
    ((real *)w.p.s.data)[entry_index(&w.p.s, member, k, 0)] = value;
    if (k == 0)
        w.p.statuses[member] = is_finite(value) ? t.states[member].status : PUMICE_OVERFLOW;
}

static pumice_status reduce(pumice_context *ctx, const direct_work &w) {
    pumice_matrix a = w.p.a;
    if (w.method != IN_TWO_STAGES)
        return (w.method == IN_ONE_BLOCK ? reduce_in_one_block : reduce_spread)(ctx, {a, w.entries});
    TRY(reduce_to_upper_band(ctx, a));
    return TYPED(chase_band)(
        ctx,
        {transpose(block_of(a, 0, 0, a.columns, a.columns)), {}, w.entries, w.chased[RIGHT_SIDE], w.chased[LEFT_SIDE]});
}

// Those of the band or the bidiagonal matrix.
static pumice_status inner_vectors(pumice_context *ctx, const direct_work &w, int side) {
    const division *d = &w.divided;
    TRY(conquer_with_phases(ctx, d, {NULL, side == LEFT_SIDE}, w.phases[side],
                            block_of(w.p.x, 0, 0, d->columns, d->padded)));
    return w.chased[side] ? TYPED(apply_chase)(ctx, w.chased[side], block_of(w.p.x, 0, 0, d->columns, d->t.n))
                          : PUMICE_OK;
}

// Applying reflectors spoils what lies above them, so these are copied out of the rows, and go first.
static pumice_status right_vectors(pumice_context *ctx, const direct_work &w) {
    int n = w.divided.t.n, shift = w.method == IN_TWO_STAGES ? BAND : 1;
    reflector_set q = {block_of(w.right, 0, 0, n, n), n - shift, shift};
    entry_source x = {block_of(w.p.x, 0, 0, n, n)};
    x.conjugates = true;
    TRY(inner_vectors(ctx, w, RIGHT_SIDE));
    TRY(copy_part(ctx, transpose(block_of(w.p.a, 0, 0, n, n)), WHOLE_MATRIX, q.v));
    TRY(apply_reflectors(ctx, q, x.a));
    return map_entries(ctx, &x, w.p.vh, false);
}

static pumice_status left_vectors(pumice_context *ctx, const direct_work &w) {
    TRY(inner_vectors(ctx, w, LEFT_SIDE));
    TRY(extend_vectors(ctx, w.p.x, w.divided.t.n));
    return apply_reflectors(ctx, {w.p.a, w.divided.t.n, 0}, w.p.x);
}

pumice_status TYPED(solve_directly)(pumice_context *ctx, const scaled_svd *p) {
    int n = (int)p->a.columns;
    int64_t blocks = divide_up(p->a.batch * n, VALUE_THREADS);
    direct_work w = {*p, choose_bidiagonalisation(ctx, SCALAR_TYPE, p->a.rows, p->call_batch)};
    if (w.method == IN_TWO_STAGES && !TYPED(can_chase)(ctx, n))
        return fail(ctx, PUMICE_NOT_SUPPORTED,
                    "%d singular values are too many for this GPU's multiprocessors in %s; use the CPU", n,
                    pumice_type_name(SCALAR_TYPE));
    return with_workspace(ctx, take_direct_work(ctx, NULL, &w), [&](void *memory) {
        take_direct_work(ctx, memory, &w);
        TRY(reduce(ctx, w));
        TRY(launch(ctx, make_real, blocks, VALUE_THREADS, 0, w));
        TRY(conquer_values(ctx, &w.divided, &w.squares));
        TRY(launch(ctx, store_singular_values, blocks, VALUE_THREADS, 0, w));
        TRY(p->vh.data ? right_vectors(ctx, w) : PUMICE_OK);
        return p->wants_u ? left_vectors(ctx, w) : PUMICE_OK;
    });
}
