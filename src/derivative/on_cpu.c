// Derivatives on the CPU. Built for each type, with one matrix to a core and with one to a SIMD lane.
#include "backend/cpu/cohorts.h"
#include "derivative/steps.h"

// Neighbouring columns share cache lines.
#define COLUMNS_PER_ITEM 64

static void run_cohort(int64_t cohort, void *scratch, const void *argument) {
    const derivative_job *job = argument;
    team t = team_of_one();
    run_rule(t, job, members_of(t, cohort, job->operands[VECTORS].batch), (arena){scratch, 0});
}

static void run_columns(int64_t item, void *scratch, const void *argument) {
    (void)scratch;
    const derivative_job *job = argument;
    int64_t items = divide_up(job->n, COLUMNS_PER_ITEM);
    for (int first = (int)(item % items) * COLUMNS_PER_ITEM, j = first; j < MIN(first + COLUMNS_PER_ITEM, job->n); j++)
        run_column_steps(job, item / items, j);
}

pumice_status TYPED(PASTE(derivative_in_, VARIANT))(pumice_context *ctx, const derivative_job *job) {
    int64_t batch = job->operands[VECTORS].batch;
    if (LANES == 1 && job->memory)
        return parallel_with_scratch(ctx, batch * divide_up(job->n, COLUMNS_PER_ITEM), ARENA_ALIGNMENT, run_columns,
                                     job);
    arena measure = {NULL, 0};
    take_squares(&measure, team_of_one(), job);
    return parallel_with_scratch(ctx, divide_up(batch, LANES), measure.used, run_cohort, job);
}
