// Operators whose rows are spread over processes. Every sum over rows ends in one of these reductions, so all the
// processes hold the same scalars, and take the same decisions.
#include <inttypes.h>
#include <math.h>

#include "operator/operator.h"

pumice_status reduce_on_host(workbench *bench, double *values, int64_t count, pumice_reduction how) {
    if (!bench->spread.reduce || count == 0 || bench->spread.reduce(bench->spread.user, values, count, how) == 0)
        return PUMICE_OK;
    return fail(bench->ctx, PUMICE_CANCELLED, "the reduction callback failed");
}

pumice_status reduce_block(workbench *bench, pumice_matrix values, pumice_reduction how) {
    if (!bench->spread.reduce)
        return PUMICE_OK;
    SCRATCH(memory, bench->ctx);
    pumice_matrix on_host = pumice_row_major(NULL, values.type, values.rows, values.columns, values.batch);
    int64_t count = (int64_t)(total_bytes(on_host) / pumice_type_size(pumice_real_type(values.type)));
    TRY(take_bytes(&memory, PUMICE_CPU, total_bytes(on_host), &on_host.data));
    TRY(copy_matrix(bench->ctx, values, on_host));
    double *wide = on_host.data;
    float *narrow = is_single(values.type) ? on_host.data : NULL;
    if (narrow)
        TRY(TAKE_ON_HOST(&memory, wide, count));
    for (int64_t i = 0; narrow && i < count; i++)
        wide[i] = narrow[i];
    TRY(reduce_on_host(bench, wide, count, how));
    for (int64_t i = 0; narrow && i < count; i++)
        narrow[i] = (float)wide[i];
    return copy_matrix(bench->ctx, on_host, values);
}

pumice_status agree_on(workbench *bench, pumice_status own) {
    double has_failed = own != PUMICE_OK;
    TRY(reduce_on_host(bench, &has_failed, 1, PUMICE_REDUCE_MAX));
    return own != PUMICE_OK || has_failed == 0
               ? own
               : fail(bench->ctx, PUMICE_BAD_ARGUMENT, "the call failed on another of the operator's processes");
}

// Runs of rows that tile the whole have lengths that add up to it, and so have the squares of their ends, less those of
// their beginnings.
pumice_status check_spread(workbench *bench, const pumice_term *a, const pumice_term *b) {
    pumice_spread spread = bench->spread;
    bool is_sound = a->layout == PUMICE_CALLBACK && (!b || b->layout == PUMICE_CALLBACK) && a->rows == a->columns &&
                    a->rows > 0 && spread.first_row >= 0 && spread.first_row <= spread.rows - a->rows;
    TRY(agree_on(bench, is_sound ? PUMICE_OK
                                 : fail(bench->ctx, PUMICE_BAD_ARGUMENT,
                                        "a spread operator takes square callbacks, with at least one of its %" PRId64
                                        " rows on each process",
                                        spread.rows)));
    double own = (double)a->rows, whole = (double)spread.rows;
    double sums[] = {own, own * (2 * (double)spread.first_row + own)};
    TRY(reduce_on_host(bench, sums, LENGTH(sums), PUMICE_REDUCE_SUM));
    bool tiles = sums[0] == whole && fabs(sums[1] - whole * whole) <= 1e-12 * whole * whole;
    return agree_on(bench, tiles ? PUMICE_OK
                                 : fail(bench->ctx, PUMICE_BAD_ARGUMENT,
                                        "each of the %" PRId64 " rows must be on exactly one process", spread.rows));
}
