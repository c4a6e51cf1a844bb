// Lanczos quadrature on a block of probes: their rules, and the choice of depth.
#include <math.h>

#include "backend/for_each.h"
#include "trace/guide.h"
#include "trace/recurrence.h"

#define FIRST_DEPTH 8
// Below this many roundings of ‖M‖, a residual is a breakdown: the probe lies in an invariant subspace.
#define BREAKDOWN_ROUNDINGS 4
// Rules cost depth², so from this depth on a few probes decide whether the others are worth a look.
#define SCREENING_DEPTH 48
#define SCREENING_PROBES 2

// The Lanczos matrix of one probe, up to its breakdown; for Golub-Kahan, B^T B. False if it is not finite.
static bool read_matrix(const recurrence *r, int64_t probe, int64_t depth, measure *m) {
    double size = 0, least = BREAKDOWN_ROUNDINGS * m->epsilon;
    m->is_exact = false;
    for (m->t.order = 0; m->t.order < depth && !m->is_exact; m->t.order++) {
        int j = m->t.order, vector = r->job->sum.gram ? 2 * j : j;
        double norm = scalars(r, r->on_host, vector, NORM)[probe],
               next = scalars(r, r->on_host, vector + 1, NORM)[probe];
        if (r->job->sum.gram) {
            double after = scalars(r, r->on_host, vector + 2, NORM)[probe];
            m->t.diagonal[j] = next * next + (j > 0 ? norm * norm : 0), m->t.beside[j] = next * after;
            size = fmax(size, next), next = fmin(next, after);
        } else {
            m->t.diagonal[j] = norm > 0 ? scalars(r, r->on_host, j, DOT)[probe] / norm : 0, m->t.beside[j] = next;
            size = fmax(size, fabs(m->t.diagonal[j]));
        }
        if (!isfinite(norm + m->t.diagonal[j] + m->t.beside[j]))
            return false;
        size = fmax(size, next);
        m->is_exact = next <= least * size || (r->kept.data && j + 1 == r->job->n);
    }
    return true;
}

// A measure has this many arrays of depth + 1 numbers, the last five being workspace.
#define MEASURE_ARRAYS 13

typedef struct {
    const recurrence *r;
    pumice_status *statuses;
} assessment;

static double *array_of(const probe_block *b, int64_t probe, int which) {
    return (double *)b->rules + (probe * MEASURE_ARRAYS + which) * (b->depth + 1);
}

static void find_gauss_rule(int64_t probe, int thread, void *argument) {
    (void)thread;
    const assessment *a = argument;
    const probe_block *b = &a->r->s->block;
    measure *m = &b->measures[probe];
    *m = (measure){{0, array_of(b, probe, 0), array_of(b, probe, 1)}, {0, array_of(b, probe, 2), array_of(b, probe, 3)},
                   {0, array_of(b, probe, 4), array_of(b, probe, 5)}, {0, array_of(b, probe, 6), array_of(b, probe, 7)},
                   .epsilon = epsilon_of(a->r->current.type),         .gram_epsilon = DBL_EPSILON};
    b->masses[probe] = scalars(a->r, a->r->on_host, 0, SQUARE)[probe];
    a->statuses[probe] = !read_matrix(a->r, probe, b->depth, m)                ? PUMICE_NOT_FINITE
                         : !gauss_rule(m->t, &m->gauss, array_of(b, probe, 8)) ? PUMICE_NO_CONVERGENCE
                                                                               : PUMICE_OK;
    b->first_steps[probe] = (first_step){m->t.diagonal[0], m->t.beside[0]};
    if (b->masses[probe] <= m->epsilon) // the probe lay in the deflated subspace
        m->gauss.count = 0, m->is_exact = true;
    find_extremes(m);
}

static void integrate_probe(int64_t probe, int thread, void *argument) {
    (void)thread;
    const assessment *a = argument;
    const sum_job *job = a->r->job;
    const probe_block *b = &a->r->s->block;
    a->statuses[probe] = bracket(job, &b->measures[probe], array_of(b, probe, 8)) ? PUMICE_OK : PUMICE_NO_CONVERGENCE;
    for (int64_t k = 0; k < job->outputs && a->statuses[probe] == PUMICE_OK; k++)
        if (!integrate(job, &b->measures[probe], k, array_of(b, probe, 8), &b->samples[k * b->count + probe]))
            a->statuses[probe] = PUMICE_CANCELLED;
}

static pumice_status first_failure(pumice_context *ctx, const pumice_status *statuses, int64_t count) {
    for (int64_t probe = 0; probe < count; probe++)
        if (statuses[probe] != PUMICE_OK)
            return fail(ctx, statuses[probe], "%s",
                        statuses[probe] == PUMICE_NOT_FINITE  ? "a product with the matrix gave NaN or infinity"
                        : statuses[probe] == PUMICE_CANCELLED ? "the function failed"
                                                              : "the quadrature rule did not converge");
    return PUMICE_OK;
}

// Fills in the samples of the first `count` probes. A caller's function runs on one thread at a time.
static pumice_status assess(const recurrence *r, int64_t count, double *excess) {
    station *s = r->s;
    SCRATCH(memory, s->ctx);
    assessment a = {r};
    TRY(TAKE_ON_HOST(&memory, a.statuses, count));
    double depth = (double)s->block.depth;
    int threads = threads_for_work(count, RULE_COST * depth * (depth + (double)r->job->outputs) / 16);
    parallel_for(count, threads, find_gauss_rule, &a);
    TRY(first_failure(s->ctx, a.statuses, count));
    for (int64_t probe = 0; probe < count; probe++)
        if (s->block.measures[probe].gauss.count > 0)
            TRY(check_domain(s->ctx, r->job, &s->block.measures[probe]));
    bool is_callers = r->job->sum.kind == PUMICE_TRACE_FUNCTION;
    if (is_callers)
        pthread_mutex_lock(s->function_lock);
    parallel_for(count, is_callers ? 1 : threads, integrate_probe, &a);
    if (is_callers)
        pthread_mutex_unlock(s->function_lock);
    TRY(first_failure(s->ctx, a.statuses, count));
    return truncation_excess(r->job, s, count, excess);
}

pumice_status sample_by_lanczos(const sum_job *job, station *s) {
    pumice_context *ctx = s->ctx;
    probe_block *b = &s->block;
    SCRATCH(memory, ctx);
    recurrence r;
    int64_t most = job->options.depth ? job->options.depth : job->options.max_depth;
    most = job->options.reorthogonalize ? MIN(most, job->n) : most;
    TRY(start_recurrence(&memory, job, s, most, &r));
    for (b->depth = job->options.depth ? most : MIN(MAX(b->depth, FIRST_DEPTH), most);;
         b->depth = MIN(b->depth + b->depth / 4 + 2, most)) {
        TRY(deepen(&r, b->depth));
        release_workspace(ctx, PUMICE_CPU, b->rules);
        TRY(acquire_workspace(ctx, PUMICE_CPU, b->count * MEASURE_ARRAYS * (b->depth + 1) * sizeof(double), &b->rules));
        double excess = 0;
        if (b->depth < most && b->depth >= SCREENING_DEPTH && b->count > SCREENING_PROBES)
            TRY(assess(&r, SCREENING_PROBES, &excess));
        if (excess > 2)
            continue;
        TRY(assess(&r, b->count, &excess));
        if (excess <= 1 || b->depth == most)
            return PUMICE_OK;
    }
}

pumice_status find_guide(const sum_job *job, const station *s, scratch *memory, jacobi_matrix *guide) {
    const probe_block *b = &s->block;
    bool is_sound = suits_guide(job, s);
    for (int64_t probe = 0; is_sound && probe < b->count; probe++)
        is_sound = !b->measures[probe].is_exact;
    if (!is_sound)
        return PUMICE_OK;
    double *numbers;
    TRY(TAKE_ON_HOST(memory, numbers, (2 + GUIDE_WORK_ARRAYS) * (b->depth + 1)));
    jacobi_matrix mean = {(int)b->depth, numbers, numbers + b->depth};
    for (int j = 0; j < mean.order; j++) {
        mean.diagonal[j] = mean.beside[j] = 0;
        for (const measure *m = b->measures; m < b->measures + b->count; m++)
            mean.diagonal[j] += m->t.diagonal[j] / (double)b->count,
                mean.beside[j] += m->t.beside[j] / (double)b->count;
    }
    for (int64_t probe = 0; is_sound && probe < b->count; probe++)
        is_sound = could_follow(mean, b->measures[probe].t, numbers + 2 * b->depth);
    *guide = is_sound ? mean : *guide;
    return PUMICE_OK;
}
