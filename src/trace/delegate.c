// Blocks of probes in other processes. A plan holds all that a block depends on besides the operator and the sum, so a
// delegate keeps no state, and a block that is lost can be run again anywhere.
#include <string.h>

#include "trace/sampling.h"

// After it come the shifts, the tolerances, the guide and the deflated basis. Its pointers are NULL.
typedef struct {
    int64_t n, shift_count, outputs, rank;
    pumice_type type;
    pumice_sum_method method;
    double t, unit;
    pumice_sum_options options;
    block_series series;
} plan_head;

typedef struct {
    plan_head *head;
    double *shifts, *tolerances;
    jacobi_matrix guide;
    pumice_matrix basis;
} plan_parts;

static size_t plan_size(const plan_head *head) {
    return sizeof *head +
           (size_t)(head->shift_count + head->outputs + 2 * (int64_t)head->series.guide.order) * sizeof(double) +
           (size_t)head->n * (size_t)head->rank * pumice_type_size(head->type);
}

static pumice_status take_plan(scratch *memory, const plan_head *head, plan_parts *p) {
    TRY(take_bytes(memory, PUMICE_CPU, plan_size(head), &p->head));
    p->shifts = (double *)(p->head + 1), p->tolerances = p->shifts + head->shift_count;
    int order = head->series.guide.order;
    p->guide = (jacobi_matrix){order, p->tolerances + head->outputs, p->tolerances + head->outputs + order};
    p->basis = block_at(p->guide.beside + order, head->type, PUMICE_CPU, head->n, head->rank);
    return PUMICE_OK;
}

pumice_status delegate_blocks(const sum_job *job, pumice_sum_method method, const station *first, block_series series,
                              int64_t number, int count, scratch *memory, probe_block *blocks) {
    plan_head head = {job->n, job->shift_count, job->outputs, first->basis.columns, first->m.type,
                      method, job->t,           job->unit,    job->options,         series};
    head.options.delegate = (pumice_delegate){0}, head.options.replicas = NULL, head.series.tolerances = NULL;
    head.series.guide = (jacobi_matrix){series.guide.order};
    plan_parts p;
    TRY(take_plan(memory, &head, &p));
    *p.head = head;
    memcpy(p.shifts, job->shifts, head.shift_count * sizeof *p.shifts);
    memcpy(p.tolerances, series.tolerances, head.outputs * sizeof *p.tolerances);
    for (int j = 0; j < p.guide.order; j++)
        p.guide.diagonal[j] = series.guide.diagonal[j], p.guide.beside[j] = series.guide.beside[j];
    TRY(copy_matrix(first->ctx, first->basis, p.basis));

    int64_t length = lay_out_block(NULL, NULL, series.width, job->outputs);
    double *answers;
    TRY(TAKE_ON_HOST(memory, answers, count * length));
    pumice_delegate delegate = job->options.delegate;
    if (delegate.run(delegate.user, p.head, plan_size(&head), number, count, answers, length * sizeof *answers))
        return fail(first->ctx, PUMICE_CANCELLED, "the delegate failed");
    for (int k = 0; k < count; k++, answers += length) {
        aim_block(&series, number + k, &blocks[k]);
        lay_out_block(&blocks[k], answers, series.width, job->outputs);
        blocks[k].depth = (int64_t)*answers;
    }
    return PUMICE_OK;
}

static pumice_status answer_plan(const sum_job *job, plan_parts p, int64_t number, scratch *memory, station *s,
                                 void *answer, size_t answer_bytes) {
    TRY(open_station(job, job->op, p.head->series.width, memory, s));
    double *numbers = s->block.masses - 1;
    memset(numbers, 0, answer_bytes);
    TRY(take_block(memory, p.basis.type, s->ctx->device, p.basis.rows, p.basis.columns, &s->basis));
    TRY(copy_matrix(s->ctx, p.basis, s->basis));
    p.head->series.tolerances = p.tolerances, p.head->series.guide = p.guide;
    aim_block(&p.head->series, number, &s->block);
    TRY(sample_block(job, p.head->method, s));
    *numbers = (double)s->block.depth;
    memcpy(answer, numbers, answer_bytes);
    return PUMICE_OK;
}

pumice_status pumice_sample_block(pumice_context *ctx, pumice_operator *op, const pumice_sum *sum, const void *plan,
                                  size_t plan_bytes, int64_t block, void *answer, size_t answer_bytes) {
    VISIT(v, ctx);
    SCRATCH(memory, ctx);
    plan_head head = {0};
    if (plan && plan_bytes >= sizeof head)
        memcpy(&head, plan, sizeof head);
    if (!answer || head.series.width <= 0 || plan_bytes != plan_size(&head) || block < 0 ||
        block > (head.series.most_samples - 1) / head.series.width ||
        answer_bytes != lay_out_block(NULL, NULL, head.series.width, head.outputs) * sizeof(double))
        return fail(ctx, PUMICE_BAD_ARGUMENT,
                    "the plan, the block and the answer must be as a delegate was given them");
    TRY(visit_operator(&v, op, &head.t, 1));
    sum_job job;
    TRY(plan_sum(ctx, op, sum, &head.options, &job));
    combination m = combine_terms(op, 1, head.t, true);
    if (job.n != head.n || m.type != head.type || m.unit != head.unit || head.shift_count * job.points != head.outputs)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the plan was made for another operator or another sum");
    plan_parts p;
    TRY(take_plan(&memory, &head, &p));
    memcpy(p.head, plan, plan_bytes);
    job.t = head.t, job.unit = m.unit, job.rounding = m.rounding;
    job.shifts = p.shifts, job.shift_count = head.shift_count, job.outputs = head.outputs;
    pthread_mutex_t function_lock = PTHREAD_MUTEX_INITIALIZER;
    station s = {ctx, .function_lock = &function_lock};
    pumice_status status = answer_plan(&job, p, block, &memory, &s, answer, answer_bytes);
    close_station(&s);
    return status;
}
