// The loop over blocks of probes: their statistics, the devices that take them, and when to stop.
#include "trace/sampling.h"

#include <math.h>
#include <string.h>

// An interval from fewer probes is too uncertain to stop on.
#define LEAST_SAMPLES 16
// A GPU step's launches, in the units of product_cost.
#define LAUNCH_COST 2e7

// Sums over the probes of one output, each weighted by its mass m; d is its deviation from `centre`, over `scale`.
typedef struct {
    double centre, scale;
    double md, m2d, m2d2, truncation, rounding;
    bounded deflated;
} tally;

typedef struct {
    const sum_job *job;
    pumice_sum_method method;
    station *stations;
    int station_count;
    int64_t width, samples, depth;
    double mass, squared_mass;
    tally *tallies;
    double *sums, *tolerances, *shares; // the last is what the first block allows for one eigenvalue
    int64_t worst;                      // the output that needs the most samples,
    double wanted;                      // and how many more
} sampler;

pumice_status truncation_excess(const sum_job *job, const station *s, int64_t count, double *excess) {
    SCRATCH(memory, s->ctx);
    const probe_block *b = &s->block;
    double *sums, *own, n = (double)job->n;
    TRY(TAKE_ON_HOST(&memory, sums, job->outputs));
    TRY(TAKE_ON_HOST(&memory, own, job->outputs));
    for (int64_t k = 0; k < job->outputs; k++) {
        sums[k] = 0;
        for (int64_t probe = 0; probe < count; probe++)
            sums[k] += b->samples[k * b->count + probe].value * (n / (double)count);
    }
    find_tolerances(job, sums, own);
    *excess = 0;
    for (int64_t k = 0; k < job->outputs; k++) {
        double truncation = 0, rounding = 0, tolerance = b->tolerances ? b->tolerances[k] : own[k] / n;
        for (const bounded *x = b->samples + k * b->count; x < b->samples + k * b->count + count; x++)
            truncation += x->truncation / (double)count, rounding += x->rounding / (double)count;
        tolerance *= b->is_basis ? n / (double)s->basis.columns / 2 : 1;
        // Depth beyond what rounding leaves is wasted, unless rounding leaves next to nothing.
        double allowed = TRUNCATION_SHARE * fmax(tolerance, fmin(rounding, 1e-3 * fabs(sums[k]) / n));
        *excess = isfinite(sums[k]) && truncation > 0 ? fmax(*excess, truncation / allowed) : *excess;
    }
    return PUMICE_OK;
}

static void run_station(const sampler *run, int number) {
    station *s = &run->stations[number];
    VISIT(v, s->ctx);
    s->status = number > 0 ? visit_device(&v, "a replica", s->ctx->device) : PUMICE_OK;
    if (s->status == PUMICE_OK)
        s->status = (run->method == PUMICE_METHOD_SLQ ? sample_by_lanczos : sample_by_cg)(run->job, s);
}

typedef struct {
    const sampler *run;
    int number;
    pthread_t thread;
} replica_thread;

static void *run_replica(void *argument) {
    const replica_thread *own = argument;
    run_station(own->run, own->number);
    return NULL;
}

// The first station stays on the caller's thread; each of the others gets one of its own.
static pumice_status run_stations(sampler *run, int count) {
    pumice_context *ctx = run->stations->ctx;
    SCRATCH(memory, ctx);
    replica_thread *threads;
    TRY(TAKE_ON_HOST(&memory, threads, count));
    int started = 1;
    for (; started < count; started++) {
        threads[started] = (replica_thread){run, started};
        if (pthread_create(&threads[started].thread, NULL, run_replica, &threads[started]) != 0)
            break;
    }
    run_station(run, 0);
    for (int number = 1; number < started; number++)
        pthread_join(threads[number].thread, NULL);
    return started == count ? PUMICE_OK : fail(ctx, PUMICE_OUT_OF_MEMORY, "a thread could not be started");
}

static void add_sample(sampler *run, const probe_block *b, int64_t probe) {
    double m = b->masses[probe];
    for (int64_t k = 0; k < run->job->outputs; k++) {
        tally *t = &run->tallies[k];
        bounded x = b->samples[k * b->count + probe];
        if (b->is_basis) {
            t->deflated.value += m * x.value, t->deflated.truncation += m * x.truncation;
            t->deflated.rounding += m * x.rounding;
            continue;
        }
        if (run->samples == 0)
            t->centre = x.value;
        if (t->scale == 0)
            t->scale = fabs(x.value);
        double d = t->scale > 0 ? (x.value - t->centre) / t->scale : 0;
        t->md += m * d, t->m2d += m * m * d, t->m2d2 += m * m * d * d;
        t->truncation += m * x.truncation, t->rounding += m * x.rounding;
    }
    if (!b->is_basis)
        run->samples++, run->mass += m, run->squared_mass += m * m;
}

static pumice_status accept_block(sampler *run, const station *s) {
    pumice_context *ctx = run->stations->ctx;
    if (s->status != PUMICE_OK)
        return s->ctx == ctx ? s->status : fail(ctx, s->status, "%s", s->ctx->error);
    run->depth = MAX(run->depth, s->block.depth);
    for (int64_t probe = 0; probe < s->block.count; probe++) {
        add_sample(run, &s->block, probe);
        if (run->method == PUMICE_METHOD_SLQ)
            TRY(keep_nodes(ctx, run->job, s->block.measures[probe].gauss, s->block.masses[probe]));
    }
    return PUMICE_OK;
}

// Records the estimates so far, and finds how many more samples they need. The ratio of the probes' sums to their
// masses removes the variance of the masses themselves. Where the other errors leave no room, sampling need only
// fall below them.
static void review(sampler *run) {
    const sum_job *job = run->job;
    int64_t rank = run->stations->basis.columns;
    double per_mass = (double)(job->n - rank) / run->mass, count = (double)run->samples;
    double quantile = interval_factor(job->options.confidence, run->samples);
    for (int64_t k = 0; k < job->outputs; k++) {
        const tally *t = &run->tallies[k];
        run->sums[k] = t->deflated.value + (double)(job->n - rank) * (t->centre + t->scale * (t->md / run->mass));
    }
    find_tolerances(job, run->sums, run->tolerances);
    run->wanted = 0;
    double worst = -1;
    for (int64_t k = 0; k < job->outputs; k++) {
        const tally *t = &run->tallies[k];
        double mean = t->md / run->mass, squares = t->m2d2 - 2 * mean * t->m2d + mean * mean * run->squared_mass;
        double sampling = quantile * per_mass * sqrt(fmax(squares, 0) * count / (count - 1)) * t->scale;
        double others = t->deflated.truncation + t->deflated.rounding + per_mass * (t->truncation + t->rounding);
        record(job, k, run->sums[k], sampling + others, run->tolerances[k],
               (pumice_estimate){.method = run->method, run->samples, run->depth, rank});
        double excess = sampling / (others < 0.9 * run->tolerances[k] ? run->tolerances[k] - others : others / 4);
        if (excess > 1 && !job->estimates[k].converged)
            run->wanted = fmax(run->wanted, count * (excess * excess - 1));
        if (excess > worst && sampling > others / 4)
            worst = excess, run->worst = k;
    }
    run->worst = worst < 0 ? -1 : run->worst;
    if (run->samples < LEAST_SAMPLES)
        run->wanted = fmax(run->wanted, 1);
}

static double block_cost(const sampler *run, int64_t depth) {
    const station *s = run->stations;
    double steps = (double)depth * (run->job->sum.gram ? 2 : 1);
    return (double)run->width * (steps * product_cost(&s->m) + RULE_COST * (double)depth * (double)depth) +
           (s->ctx->device == PUMICE_CPU ? 0 : LAUNCH_COST * steps);
}

static pumice_status share_basis(sampler *run, scratch *memories) {
    station *first = run->stations;
    SCRATCH(memory, first->ctx);
    pumice_matrix on_host;
    TRY(take_block(&memory, first->m.type, PUMICE_CPU, first->basis.rows, first->basis.columns, &on_host));
    TRY(copy_matrix(first->ctx, first->basis, on_host));
    for (int number = 1; number < run->station_count; number++) {
        station *s = &run->stations[number];
        VISIT(v, s->ctx);
        pumice_status status = visit_device(&v, "a replica", s->ctx->device);
        if (status == PUMICE_OK)
            status =
                take_block(&memories[number], on_host.type, s->ctx->device, on_host.rows, on_host.columns, &s->basis);
        if (status == PUMICE_OK)
            status = copy_matrix(s->ctx, on_host, s->basis);
        if (status != PUMICE_OK)
            return fail(first->ctx, status, "%s", s->ctx->error);
    }
    return PUMICE_OK;
}

// Starts afresh if deflation pays: the first block has chosen the basis, so it is no fair sample of the rest.
static pumice_status deflate(sampler *run, scratch *memories, int64_t most_samples) {
    const sum_job *job = run->job;
    station *s = run->stations;
    deflation plan;
    TRY(plan_deflation(job, s, run->worst, run->tolerances[run->worst], run->wanted, &plan));
    if (plan.rank == 0 || plan.rank > most_samples)
        return PUMICE_OK;
    TRY(find_basis(job, s, plan, memories));
    if (run->station_count > 1)
        TRY(share_basis(run, memories));
    memset(run->tallies, 0, job->outputs * sizeof *run->tallies);
    run->samples = 0, run->mass = run->squared_mass = 0;
    if (job->kept)
        job->kept->count = 0;
    for (int64_t first = 0; first < s->basis.columns; first += run->width) {
        s->block.first = first, s->block.count = MIN(run->width, s->basis.columns - first), s->block.depth = 0;
        s->block.is_basis = true, s->block.tolerances = run->shares;
        run_station(run, 0);
        TRY(accept_block(run, s));
    }
    s->block.depth = 0;
    return PUMICE_OK;
}

static bool goes_on(const sampler *run) {
    const sum_job *job = run->job;
    bool is_affordable =
        job->budget == 0 || run->wanted / (double)run->width * block_cost(run, run->depth) <= job->budget;
    return job->options.samples || run->samples == 0 || (run->wanted > 0 && is_affordable);
}

// The stations take the next blocks together. They are accepted in order, and those after the stop are discarded.
static pumice_status sample_on(sampler *run, int64_t most_samples, int64_t first_probe) {
    const sum_job *job = run->job;
    probe_block pilot = run->stations->block;
    while (run->samples < most_samples && goes_on(run)) {
        int count = 0;
        for (int64_t next = run->samples; count < run->station_count && next < most_samples; next += run->width) {
            probe_block *b = &run->stations[count++].block;
            b->first = first_probe + next, b->count = MIN(run->width, most_samples - next), b->is_basis = false;
            b->tolerances = run->shares, b->depth = pilot.depth, b->residual = pilot.residual;
        }
        TRY(run_stations(run, count));
        for (int number = 0; number < count && goes_on(run); number++) {
            TRY(accept_block(run, &run->stations[number]));
            review(run);
        }
        double total = job->options.samples ? (double)most_samples
                                            : fmin((double)run->samples + run->wanted, (double)most_samples);
        TRY(poll_progress(run->stations->ctx, (double)run->samples / total));
    }
    return PUMICE_OK;
}

static pumice_status sample(sampler *run, scratch *memories) {
    const sum_job *job = run->job;
    station *first = run->stations;
    int64_t most_samples = job->options.samples ? job->options.samples : job->options.max_samples;
    first->block.count = MIN(run->width, most_samples);
    run_station(run, 0);
    TRY(accept_block(run, first));
    review(run);
    for (int64_t k = 0; k < job->outputs; k++) {
        if (!isfinite(run->sums[k]))
            return PUMICE_OK;
        run->shares[k] = run->tolerances[k] / (double)job->n;
    }
    if (run->method == PUMICE_METHOD_SLQ && !job->options.samples && !job->options.never_deflate && run->worst >= 0)
        TRY(deflate(run, memories, most_samples));
    int64_t deflated_nodes = job->kept && run->samples == 0 ? job->kept->count : 0;
    TRY(sample_on(run, most_samples, run->samples == 0 ? run->width : 0));
    for (int64_t i = deflated_nodes; job->kept && i < job->kept->count; i++)
        job->kept->weights[i] *= (double)(job->n - first->basis.columns) / run->mass;
    return PUMICE_OK;
}

static pumice_status open_station(sampler *run, int number, pumice_replica replica, scratch *memory) {
    const sum_job *job = run->job;
    station *s = &run->stations[number];
    s->m = combine_terms(replica.op, 1, job->t, true);
    TRY(TAKE_ON_HOST(memory, s->block.masses, run->width));
    TRY(TAKE_ON_HOST(memory, s->block.measures, run->width));
    TRY(TAKE_ON_HOST(memory, s->block.samples, run->width * job->outputs));
    WORKBENCH(bench, s->ctx);
    return bound_weights(&bench, job, &s->weights);
}

static void close_station(station *s, int number, scratch *memory) {
    VISIT(v, s->ctx);
    if (number > 0)
        visit_device(&v, "a replica", s->ctx->device);
    release_workspace(s->ctx, PUMICE_CPU, s->block.rules);
    release_scratch(memory);
}

pumice_status sum_by_sampling(pumice_context *ctx, const sum_job *given, pumice_sum_method method) {
    SCRATCH(memory, ctx);
    sum_job job = *given;
    const pumice_operator *op = job.op;
    sampler run = {&job, method, .station_count = 1 + (job.sum.weight_c ? 0 : job.options.replica_count)};
    run.width = MAX(tuned(ctx, ctx->device == PUMICE_CPU ? TRACE_CPU_PROBES : TRACE_GPU_PROBES, op->a.type), 1) *
                ((job.options.samples && ctx->device != PUMICE_CPU) || op->a.layout == PUMICE_DENSE ||
                         (op->b.layout == PUMICE_DENSE && !is_shifted(op))
                     ? 2
                     : 1);
    scratch *memories;
    TRY(TAKE_ON_HOST(&memory, run.stations, run.station_count));
    TRY(TAKE_ON_HOST(&memory, memories, run.station_count));
    TRY(TAKE_ON_HOST(&memory, run.tallies, job.outputs));
    TRY(TAKE_ON_HOST(&memory, run.sums, job.outputs));
    TRY(TAKE_ON_HOST(&memory, run.tolerances, job.outputs));
    TRY(TAKE_ON_HOST(&memory, run.shares, job.outputs));
    memset(run.tallies, 0, job.outputs * sizeof *run.tallies);
    pthread_mutex_t function_lock = PTHREAD_MUTEX_INITIALIZER;
    pumice_status status = PUMICE_OK;
    int opened = 0;
    for (; status == PUMICE_OK && opened < run.station_count; opened++) {
        pumice_replica replica = opened == 0 ? (pumice_replica){ctx, job.op} : job.options.replicas[opened - 1];
        run.stations[opened] = (station){replica.ctx, .function_lock = &function_lock};
        memories[opened] = (scratch){replica.ctx};
        status = open_station(&run, opened, replica, &memories[opened]);
        if (status != PUMICE_OK && opened > 0)
            fail(ctx, status, "%s", replica.ctx->error);
    }
    while (status == PUMICE_OK && job.budget > 0 && job.options.max_depth > LEAST_SAMPLES &&
           block_cost(&run, job.options.max_depth) > job.budget)
        job.options.max_depth -= job.options.max_depth / 4;
    if (status == PUMICE_OK)
        status = sample(&run, memories);
    while (opened-- > 0)
        close_station(&run.stations[opened], opened, &memories[opened]);
    return status;
}
