// The vectors stay unnormalised, and their norms stay on the device as factors of the next sweep. An ordinary step is
// two sweeps, which pass over a block six times.
//
// A step that follows a guide is one sweep and three passes. If a probe strays from it, the block starts again.
#include "trace/recurrence.h"

#include "backend/for_each.h"
#include "trace/guide.h"

#define STEPS_BETWEEN_POLLS 16
// Below this many times the least length for a guide, a narrow block is bound by its launches.
#define SCOUTED_LENGTHS 16

static sweep with_norms(const recurrence *r, sweep s) {
    s.dot = DOT_WITH_ITSELF;
    s.sums = scalars(r, r->on_device, r->vectors, SQUARE), s.roots = scalars(r, r->on_device, r->vectors, NORM);
    return s;
}

// Takes y as the next vector. Of Golub-Kahan's vectors, those on the probes' side are the ones to keep orthogonal.
static pumice_status accept_vector(recurrence *r, pumice_matrix y, bool has_norms) {
    pumice_context *ctx = r->s->ctx;
    bool is_kept = r->kept.data && (!r->job->sum.gram || r->vectors % 2 == 0);
    for (int pass = 0; is_kept && r->kept.batch > 0 && pass < 2; pass++)
        TRY(kernels_for(ctx, y.type)->orthogonalize(r->bench, r->kept, r->kept_norms, y));
    if (is_kept || !has_norms)
        TRY(update(r->bench, with_norms(r, (sweep){.y = y, .keep = fixed(1), .discards = true})));
    if (is_kept) {
        pumice_matrix norms =
            block_at(scalars(r, r->on_device, r->vectors, NORM), PUMICE_FLOAT64, ctx->device, 1, y.columns);
        pumice_matrix place = norms;
        place.data = r->kept_norms + r->kept.batch * y.columns;
        TRY(copy_matrix(ctx, norms, place));
        TRY(copy_matrix(ctx, y, pumice_members(r->kept, r->kept.batch++, 1)));
    }
    r->vectors++;
    return PUMICE_OK;
}

// With v = x / ‖x‖: y = M v - β v_previous, then y -= (v^H y) v. Golub-Kahan alternates M and M^H, and stops at y.
static pumice_status next_vector(recurrence *r) {
    int64_t j = r->vectors - 1;
    double *norm = scalars(r, r->on_device, j, NORM), *dot = scalars(r, r->on_device, j, DOT);
    sweep product = {r->current, r->previous, .gain = ratio(1, NULL, norm)};
    if (j > 0)
        product.keep = ratio(-1, norm, scalars(r, r->on_device, j - 1, NORM));
    factor along = ratio(-1, dot, scalars(r, r->on_device, j, SQUARE));
    if (r->job->sum.gram) {
        TRY(apply(r->bench, &r->s->m, j % 2, with_norms(r, product)));
    } else {
        product.other = r->current, product.dot = DOT_WITH_OTHER, product.sums = dot;
        TRY(apply(r->bench, &r->s->m, false, product));
        TRY(update(r->bench,
                   with_norms(r, (sweep){.y = r->previous, .other = r->current, .of_other = along, .keep = fixed(1)})));
    }
    swap_blocks(&r->current, &r->previous);
    return accept_vector(r, r->current, true);
}

// The new vector's DOT is with the one before it.
static pumice_status next_guided_vector(recurrence *r) {
    guide_step step = step_of(r->guide, (int)r->vectors - 1);
    TRY(apply(r->bench, &r->s->m, false,
              (sweep){r->current, r->previous, r->current, fixed(1 / step.b), fixed(-step.a / step.b),
                      fixed(-step.b_before / step.b), BOTH_DOTS, scalars(r, r->on_device, r->vectors, SQUARE)}));
    swap_blocks(&r->current, &r->previous);
    r->vectors++;
    return PUMICE_OK;
}

typedef struct {
    const recurrence *r;
    double *work;
    int32_t *strays;
} recovery;

#define RECOVERY_ARRAYS (2 + GUIDE_WORK_ARRAYS)

// Gives a probe the scalars that ordinary steps would have left.
static void recover_probe(const recovery *p, int64_t probe) {
    const recurrence *r = p->r;
    double *own = p->work + probe * RECOVERY_ARRAYS * r->vectors, mass = scalars(r, r->on_host, 0, SQUARE)[probe];
    jacobi_matrix t = {(int)r->vectors - 1, own, own + r->vectors};
    for (int j = 0; j < t.order; j++) {
        t.diagonal[j] = scalars(r, r->on_host, j + 1, DOT)[probe] / mass;
        t.beside[j] = scalars(r, r->on_host, j + 1, SQUARE)[probe] / mass;
    }
    raise_flags(p->strays, !recover_matrix(r->guide, t, own + 2 * r->vectors));
    for (int j = 0; j < t.order; j++) {
        scalars(r, r->on_host, j, DOT)[probe] = t.diagonal[j] * scalars(r, r->on_host, j, NORM)[probe];
        scalars(r, r->on_host, j + 1, NORM)[probe] = t.beside[j];
    }
}

static pumice_status recover_scalars(const recurrence *r, int32_t *strays) {
    SCRATCH(memory, r->s->ctx);
    recovery job = {r, .strays = strays};
    TRY(TAKE_ON_HOST(&memory, job.work, r->s->block.count * RECOVERY_ARRAYS * r->vectors));
    return for_each(r->s->ctx, r->s->block.count, r->vectors * r->vectors, recover_probe, job);
}

static pumice_status first_vector(recurrence *r) {
    const station *s = r->s;
    pumice_matrix x = r->current;
    if (s->block.is_basis) {
        TRY(clear_bytes(s->ctx, x.data, member_bytes(x)));
        TRY(copy_matrix(s->ctx, block_of(s->basis, 0, s->block.first, x.rows, s->block.count),
                        block_of(x, 0, 0, x.rows, s->block.count)));
    } else {
        TRY(kernels_for(s->ctx, x.type)->randomize(r->bench, x, SIGNS, r->job->options.seed, s->block.first));
        TRY(project_out(r->bench, s->basis, s->basis, x));
    }
    return accept_vector(r, x, false);
}

pumice_status deepen(recurrence *r, int64_t depth) {
    while (r->vectors <= (r->job->sum.gram ? 2 : 1) * depth) {
        TRY(r->guide.order > 0 ? next_guided_vector(r) : next_vector(r));
        if (r->vectors % STEPS_BETWEEN_POLLS == 0)
            TRY(poll_progress(r->s->ctx, 0));
    }
    TRY(move_bytes(r->s->ctx, r->on_device, r->on_host, r->vectors * SCALARS * r->current.columns * sizeof(double)));
    int32_t strays = false;
    if (r->guide.order > 0)
        TRY(recover_scalars(r, &strays));
    if (!strays)
        return PUMICE_OK;
    r->guide.order = 0, r->vectors = 0;
    TRY(first_vector(r));
    return deepen(r, depth);
}

static bool has_long_vectors(const station *s, int64_t multiple) {
    return s->m.columns * (int64_t)pumice_type_size(s->m.type) >=
           multiple * tuned(s->ctx, TRACE_GUIDED_MIN_BYTES, s->m.type);
}

// The first block knew nothing of a deflated basis.
bool suits_guide(const sum_job *job, const station *s) {
    return s->ctx->device != PUMICE_CPU && s->m.terms[0]->layout == PUMICE_CSR && !s->bench.spread.reduce &&
           !job->sum.gram && !job->options.reorthogonalize && s->basis.columns == 0 && has_long_vectors(s, 1);
}

// Long rows make a narrow block slow, and a guide unlikely.
bool suits_scouts(const sum_job *job, const station *s) {
    return suits_guide(job, s) && s->m.terms[0]->stored[0].segment_count == 0 && has_long_vectors(s, SCOUTED_LENGTHS);
}

pumice_status start_recurrence(scratch *memory, const sum_job *job, station *s, int64_t most_depth, recurrence *r) {
    pumice_context *ctx = s->ctx;
    *r = (recurrence){job, s, &s->bench};
    int64_t width = (int64_t)round_up(s->block.count, PROBE_MULTIPLE),
            scalar_count = (2 * most_depth + 1) * SCALARS * width;
    pumice_matrix probes = block_at(NULL, s->m.type, ctx->device, s->m.columns, width), images = probes;
    images.rows = s->m.rows;
    if (suits_guide(job, s))
        r->guide = s->block.guide;
    TRY(reserve_block(r->bench, LANCZOS_BLOCKS, probes, &r->current));
    TRY(reserve_block(r->bench, LANCZOS_BLOCKS + 1, images, &r->previous));
    TRY(TAKE(memory, r->on_device, scalar_count));
    TRY(TAKE_ON_HOST(memory, r->on_host, scalar_count));
    if (job->options.reorthogonalize) {
        r->kept = r->current, r->kept.batch = most_depth + 1;
        TRY(take_bytes(memory, ctx->device, total_bytes(r->kept), &r->kept.data));
        TRY(TAKE(memory, r->kept_norms, (most_depth + 1) * width));
        r->kept.batch = 0;
    }
    return first_vector(r);
}
