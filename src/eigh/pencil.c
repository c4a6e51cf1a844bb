// With B = L L^H, A x = lambda B x becomes C y = lambda y for C = L⁻¹ A L⁻ᴴ, and the other two kinds for C = L^H A L.
// L⁻¹ is formed, so that all the rest is matrix products over the whole batch, on either device.
#include "eigh/pencil.h"
#include "backend/cpu/variants.h"

#include "backend/scratch.h"
#include "core/arena.h"
#include "eigh/ends.h"
#include "factor/blocked.h"
#include "factor/triangular.h"

#ifdef HAS_GPU
#include "eigh/reflectors.h"
#endif

// B's largest entry is taken to this power of two, which leaves room below it for a badly scaled diagonal.
#define HEADROOM(type) (pumice_real_type(type) == PUMICE_FLOAT32 ? 38 : 458)
// Strips of C: more of them waste less work on the zeros of L, but in smaller products.
#define MOST_STRIPS 8
// A CPU is at full speed with strips this narrow.
#define CPU_STRIP 48

typedef struct {
    const pencil_job *pencil;
    const eigh_ends *ends;
    pumice_matrix squares[2];
    pencil_states states;
} pencil_work;

static const eigh_ends *ends_for(pumice_matrix a) {
#ifdef HAS_GPU
    if (a.location != PUMICE_CPU)
        return OF_TYPE(a.type, eigh_ends_on_gpu);
#endif
    return OF_TYPE(a.type, eigh_ends_on_cpu);
}

// By columns that start on a multiple of four entries, each member in room for `room` of them.
static pumice_matrix take_aligned(arena *memory, pumice_matrix like, int64_t columns, int64_t room, int64_t batch) {
    pumice_matrix a = pumice_column_major(NULL, like.type, (int64_t)round_up(like.rows, 4), room, batch);
    a.data = arena_take(memory, total_bytes(a), 1, 0);
    a.location = like.location;
    a.rows = like.rows;
    a.columns = columns;
    return a;
}

// C has room for the GPU's solver to keep whole blocks of reflectors in it.
static int64_t spare_columns(const pumice_context *ctx, const eigh_job *job) {
#ifdef HAS_GPU
    if (ctx->device != PUMICE_CPU && job->n > tuned(ctx, EIGH_GPU_SMALL_MAX_N, job->a.type))
        return reflector_columns(ctx, job->a.type, job->n);
#endif
    return (void)ctx, job->n;
}

static pencil_work take_pencil_work(arena *memory, const pumice_context *ctx, const eigh_job *job, int64_t batch) {
    pencil_work w = {.ends = ends_for(job->a), .states.batch = batch};
    for (int k = 0; k < 2; k++)
        w.squares[k] = take_aligned(memory, job->a, job->n, spare_columns(ctx, job), batch);
    w.states.of_a = arena_take(memory, batch, sizeof(member_state), 0);
    w.states.of_b = arena_take(memory, batch, sizeof(member_state), 0);
    w.states.of_factor = arena_take(memory, batch, sizeof(int32_t), 0);
    w.states.vector_exponents = arena_take(memory, batch, sizeof(int), 0);
    return w;
}

// A strip, and later the vectors' own copy, take the place of the solver's workspace, which the small solvers do not
// have.
size_t pencil_bytes_per_member(const pumice_context *ctx, const eigh_job *job) {
    arena measure = {NULL, 0};
    take_pencil_work(&measure, ctx, job, 1);
    return measure.used + member_bytes(job->a);
}

// Leaves L in squares[0], and for the first kind L⁻¹ in squares[1]. A factor that is given is inverted for any kind, to
// see that it can be.
static pumice_status factor(pumice_context *ctx, const pencil_work *w) {
    const pencil_job *p = w->pencil;
    bool is_given = p->b_is_cholesky;
    TRY(w->ends->load(ctx, &(triangle_load){.from = p->b,
                                            .to = w->squares[!is_given],
                                            .is_conjugated = p->job.is_conjugated,
                                            .is_factor = is_given,
                                            .has_even_exponent = !is_given,
                                            .skips_upper = !is_given,
                                            .target = is_given ? 0 : HEADROOM(p->b.type),
                                            .states = w->states.of_b}));
    status_sink sink = {w->states.of_factor, NULL};
    if (is_given)
        return tri_inv_of_chunk(ctx, w->squares[0], LOWER_HALF, false, w->squares[1], sink);
    TRY(cholesky_of_chunk(ctx, w->squares[1], LOWER_HALF, w->squares[0], p->minors, sink));
    sink.codes = w->states.vector_exponents; // not needed: a failed inverse is NaN, which the solver finds
    return p->kind == PUMICE_AX_LAMBDA_BX ? tri_inv_of_chunk(ctx, w->squares[0], LOWER_HALF, false, w->squares[1], sink)
                                          : PUMICE_OK;
}

// The upper triangle of c = m c m^H for a lower triangular m. A strip needs only what lies left of its end.
static pumice_status transform_by_inverse(pumice_context *ctx, pumice_matrix m, pumice_matrix c, pumice_matrix strip) {
    for (int64_t left = (c.rows - 1) / strip.columns * strip.columns; left >= 0; left -= strip.columns) {
        int64_t end = MIN(left + strip.columns, c.rows), width = end - left;
        pumice_matrix y = block_of(strip, 0, 0, end, width);
        TRY(multiply_blocks(ctx, 1, block_of(c, 0, 0, end, end), PLAIN, block_of(m, left, 0, width, end), ADJOINT, 0,
                            y));
        TRY(multiply_blocks(ctx, 1, block_of(m, 0, 0, end, end), PLAIN, y, PLAIN, 0, block_of(c, 0, left, end, width)));
    }
    return PUMICE_OK;
}

// The lower triangle of c = l^H c l. A strip needs only what lies right of its start.
static pumice_status transform_by_factor(pumice_context *ctx, pumice_matrix l, pumice_matrix c, pumice_matrix strip) {
    for (int64_t left = 0; left < c.rows; left += strip.columns) {
        int64_t rest = c.rows - left, width = MIN(strip.columns, rest);
        pumice_matrix y = block_of(strip, 0, 0, rest, width);
        TRY(multiply_blocks(ctx, 1, block_of(c, left, left, rest, rest), PLAIN, block_of(l, left, left, rest, width),
                            PLAIN, 0, y));
        TRY(multiply_blocks(ctx, 1, block_of(l, left, left, rest, rest), ADJOINT, y, PLAIN, 0,
                            block_of(c, left, left, rest, width)));
    }
    return PUMICE_OK;
}

static pumice_status transform_to_standard(pumice_context *ctx, const pencil_work *w, bool inverts, pumice_matrix c) {
    int64_t least = tuned(ctx, EIGH_PENCIL_MIN_STRIP, c.type);
    int64_t width = MAX(c.location == PUMICE_CPU ? MIN(least, CPU_STRIP) : least,
                        (int64_t)round_up(divide_up(c.rows, MOST_STRIPS), 4));
    CARVE(strip, ctx, c.location, take_aligned, c, MIN(width, c.rows), MIN(width, c.rows), c.batch);
    return (inverts ? transform_by_inverse : transform_by_factor)(ctx, w->squares[inverts], c, strip);
}

// x = L⁻ᴴ y, or for the third kind L y.
static pumice_status transform_back(pumice_context *ctx, const pencil_work *w, pumice_matrix y) {
    CARVE(x, ctx, y.location, take_aligned, y, y.columns, y.columns, y.batch);
    if (w->pencil->kind == PUMICE_AX_LAMBDA_BX && y.location == PUMICE_CPU)
        TRY(triangular_product(ctx, ON_LEFT, (triangle){w->squares[1], LOWER_HALF, ADJOINT}, x = y));
    else if (w->pencil->kind == PUMICE_AX_LAMBDA_BX)
        TRY(multiply_blocks(ctx, 1, w->squares[1], ADJOINT, y, PLAIN, 0, x));
    else if (w->pencil->kind == PUMICE_BAX_LAMBDA_X)
        TRY(multiply_blocks(ctx, 1, w->squares[0], PLAIN, y, PLAIN, 0, x));
    else
        TRY(substitute(ctx, (triangle){w->squares[0], LOWER_HALF, ADJOINT, false}, x = y));
    return w->ends->store(ctx, &(vector_store){x, w->pencil->job.vectors, .exponents = w->states.vector_exponents});
}

static pumice_status reduce_and_solve(pumice_context *ctx, const pencil_work *w, const eigh_solver *solver) {
    const pencil_job *p = w->pencil;
    bool inverts = p->kind == PUMICE_AX_LAMBDA_BX;
    pumice_matrix c = w->squares[!inverts];
    TRY(factor(ctx, w));
    TRY(w->ends->load(ctx, &(triangle_load){.from = p->job.a,
                                            .to = c,
                                            .is_conjugated = p->job.is_conjugated,
                                            .target = p->b_is_cholesky && inverts ? -HEADROOM(c.type) : 0,
                                            .states = w->states.of_a}));
    TRY(w->ends->combine(ctx, &w->states));
    TRY(transform_to_standard(ctx, w, inverts, c));

    eigh_job standard = p->job;
    standard.a = inverts ? transpose(c) : c;
    standard.is_conjugated = inverts;
    standard.earlier = w->states.of_a;
    standard.spare = c;
    if (p->job.vectors.data)
        standard.vectors = block_of(c, 0, 0, c.rows, p->job.vectors.columns);
    TRY(solver->solve(ctx, &standard));
    return p->job.vectors.data ? transform_back(ctx, w, standard.vectors) : PUMICE_OK;
}

pumice_status solve_pencil(pumice_context *ctx, const pencil_job *pencil, const eigh_solver *solver) {
    pumice_matrix a = pencil->job.a;
    CARVE(w, ctx, a.location, take_pencil_work, ctx, &pencil->job, a.batch);
    w.pencil = pencil;
    w.states.kind = pencil->kind;
    w.states.b_is_cholesky = pencil->b_is_cholesky;
    return reduce_and_solve(ctx, &w, solver);
}
