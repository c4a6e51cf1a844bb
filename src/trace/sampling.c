// The loop over blocks of probes: the devices and processes that take them, and when to stop.
#include <math.h>

#include "core/arena.h"
#include "trace/recurrence.h"
#include "trace/statistics.h"

// A GPU step's launches, in the units of product_cost.
#define LAUNCH_COST 2e7
// The fewest probes that are worth scouting for.
#define SCOUTED_BLOCK 64

typedef struct {
    const sum_job *job;
    pumice_sum_method method;
    station *stations;
    int station_count;
    int64_t width;
    statistics seen;
    double *shares; // of the tolerances: what the first block allows for one eigenvalue
} sampler;

int64_t lay_out_block(probe_block *b, double *numbers, int64_t width, int64_t outputs) {
    int64_t steps = 1 + width, samples = steps + width * (int64_t)(sizeof(first_step) / sizeof *numbers);
    if (numbers)
        b->masses = numbers + 1, b->first_steps = (first_step *)(numbers + steps),
        b->samples = (bounded *)(numbers + samples);
    return samples + outputs * width * (int64_t)(sizeof(bounded) / sizeof *numbers);
}

pumice_status open_station(const sum_job *job, pumice_operator *op, int64_t width, scratch *memory, station *s) {
    double *numbers;
    s->m = combine_terms(op, 1, job->t, true), s->bench = (workbench){s->ctx, op->a.spread};
    TRY(TAKE_ON_HOST(memory, numbers, lay_out_block(NULL, NULL, width, job->outputs)));
    lay_out_block(&s->block, numbers, width, job->outputs);
    TRY(TAKE_ON_HOST(memory, s->block.measures, width));
    return bound_weights(&s->bench, job, &s->weights);
}

void close_station(station *s) {
    release_workspace(s->ctx, PUMICE_CPU, s->block.rules);
    release_workbench(&s->bench);
}

pumice_status sample_block(const sum_job *job, pumice_sum_method method, station *s) {
    return (method == PUMICE_METHOD_SLQ ? sample_by_lanczos : sample_by_cg)(job, s);
}

void aim_block(const block_series *series, int64_t number, probe_block *b) {
    int64_t before = number * series->width;
    b->first = series->first_probe + before, b->count = MIN(series->width, series->most_samples - before);
    b->is_basis = false, b->tolerances = series->tolerances, b->depth = series->depth, b->residual = series->residual;
    b->guide = series->guide;
}

static void run_station(const sampler *run, int number) {
    station *s = &run->stations[number];
    VISIT(v, s->ctx);
    s->status = number > 0 ? visit_device(&v, "a replica", s->ctx->device) : PUMICE_OK;
    if (s->status == PUMICE_OK)
        s->status = sample_block(run->job, run->method, s);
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

static pumice_status accept_block(sampler *run, const station *s) {
    pumice_context *ctx = run->stations->ctx;
    if (s->status != PUMICE_OK)
        return s->ctx == ctx ? s->status : fail(ctx, s->status, "%s", s->ctx->error);
    add_block(&run->seen, &s->block);
    for (int64_t probe = 0; run->method == PUMICE_METHOD_SLQ && probe < s->block.count; probe++)
        TRY(keep_nodes(ctx, run->job, s->block.measures[probe].gauss, s->block.masses[probe]));
    return PUMICE_OK;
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
    TRY(plan_deflation(job, s, run->seen.worst, run->seen.tolerances[run->seen.worst], run->seen.wanted, &plan));
    if (plan.rank == 0 || plan.rank > most_samples)
        return PUMICE_OK;
    TRY(find_basis(job, s, plan, memories));
    if (run->station_count > 1)
        TRY(share_basis(run, memories));
    start_afresh(&run->seen, s->basis.columns);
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
        job->budget == 0 || run->seen.wanted / (double)run->width * block_cost(run, run->seen.depth) <= job->budget;
    return job->options.samples || run->seen.samples == 0 || (run->seen.wanted > 0 && is_affordable);
}

// The stations or the delegate take the next blocks together. They are accepted in order, and those after the stop are
// discarded.
static pumice_status take_blocks(sampler *run, const block_series *series) {
    const sum_job *job = run->job;
    SCRATCH(memory, run->stations->ctx);
    int64_t number = run->seen.samples / run->width,
            left = divide_up(series->most_samples - run->seen.samples, run->width);
    if (!job->options.samples && run->seen.samples > 0)
        left = (int64_t)fmin((double)left, ceil(run->seen.wanted / (double)run->width));
    bool delegates = job->options.delegate.run && !job->kept;
    int count = (int)MIN(left, delegates ? job->options.delegate.most_blocks : run->station_count);
    probe_block *delegated;
    TRY(TAKE_ON_HOST(&memory, delegated, count));
    for (int k = 0; k < count && !delegates; k++)
        aim_block(series, number + k, &run->stations[k].block);
    TRY(delegates ? delegate_blocks(job, run->method, run->stations, *series, number, count, &memory, delegated)
                  : run_stations(run, count));
    for (int k = 0; k < count && goes_on(run); k++) {
        if (delegates)
            add_block(&run->seen, &delegated[k]);
        else
            TRY(accept_block(run, &run->stations[k]));
        review_samples(&run->seen);
    }
    return PUMICE_OK;
}

static pumice_status sample_on(sampler *run, int64_t most_samples, int64_t first_probe) {
    const probe_block *pilot = &run->stations->block;
    block_series series = {run->width, first_probe, most_samples, pilot->depth, pilot->residual, run->shares};
    SCRATCH(memory, run->stations->ctx);
    if (run->method == PUMICE_METHOD_SLQ && run->seen.samples < most_samples && goes_on(run))
        TRY(find_guide(run->job, run->stations, &memory, &series.guide));
    while (run->seen.samples < most_samples && goes_on(run)) {
        TRY(take_blocks(run, &series));
        double total = run->job->options.samples
                           ? (double)most_samples
                           : fmin((double)run->seen.samples + run->seen.wanted, (double)most_samples);
        TRY(poll_progress(run->stations->ctx, (double)run->seen.samples / total));
    }
    return PUMICE_OK;
}

// A few probes go ahead to find a guide for the first block too, if they cost little beside it.
static pumice_status send_scouts(sampler *run, scratch *memory) {
    station *s = run->stations;
    int64_t count = s->block.count;
    if (run->method != PUMICE_METHOD_SLQ || count < SCOUTED_BLOCK || !suits_scouts(run->job, s))
        return PUMICE_OK;
    s->block.count = PROBE_MULTIPLE;
    TRY(sample_block(run->job, run->method, s));
    TRY(find_guide(run->job, s, memory, &s->block.guide));
    s->block.count = count, s->block.depth = 0;
    return PUMICE_OK;
}

static pumice_status sample(sampler *run, scratch *memories) {
    const sum_job *job = run->job;
    station *first = run->stations;
    int64_t most_samples = job->options.samples ? job->options.samples : job->options.max_samples;
    first->block.count = MIN(run->width, most_samples);
    TRY(send_scouts(run, memories));
    run_station(run, 0);
    TRY(accept_block(run, first));
    review_samples(&run->seen);
    for (int64_t k = 0; k < job->outputs; k++) {
        if (!isfinite(run->seen.sums[k]))
            return PUMICE_OK;
        run->shares[k] = run->seen.tolerances[k] / (double)job->n;
    }
    if (run->method == PUMICE_METHOD_SLQ && !job->options.samples && !job->options.never_deflate &&
        run->seen.worst >= 0)
        TRY(deflate(run, memories, most_samples));
    int64_t deflated_nodes = job->kept && run->seen.samples == 0 ? job->kept->count : 0;
    TRY(sample_on(run, most_samples, run->seen.samples == 0 ? run->width : 0));
    for (int64_t i = deflated_nodes; job->kept && i < job->kept->count; i++)
        job->kept->weights[i] *= (double)(job->n - first->basis.columns) / run->seen.mass;
    return PUMICE_OK;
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
    TRY(open_statistics(&memory, &job, method, &run.seen));
    TRY(TAKE_ON_HOST(&memory, run.shares, job.outputs));
    pthread_mutex_t function_lock = PTHREAD_MUTEX_INITIALIZER;
    pumice_status status = PUMICE_OK;
    int opened = 0;
    for (; status == PUMICE_OK && opened < run.station_count; opened++) {
        pumice_replica replica = opened == 0 ? (pumice_replica){ctx, job.op} : job.options.replicas[opened - 1];
        run.stations[opened] = (station){replica.ctx, .function_lock = &function_lock};
        memories[opened] = (scratch){replica.ctx};
        status = open_station(&job, replica.op, run.width, &memories[opened], &run.stations[opened]);
        if (status != PUMICE_OK && opened > 0)
            fail(ctx, status, "%s", replica.ctx->error);
    }
    while (status == PUMICE_OK && job.budget > 0 && job.options.max_depth > LEAST_SAMPLES &&
           block_cost(&run, job.options.max_depth) > job.budget)
        job.options.max_depth -= job.options.max_depth / 4;
    if (status == PUMICE_OK)
        status = sample(&run, memories);
    while (opened-- > 0) {
        VISIT(v, run.stations[opened].ctx);
        if (opened > 0)
            visit_device(&v, "a replica", v.ctx->device);
        close_station(&run.stations[opened]);
        release_scratch(&memories[opened]);
    }
    return status;
}
