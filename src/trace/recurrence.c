// The vectors stay unnormalised, and their norms stay on the device as factors of the next sweep. An ordinary step is
// two sweeps, which pass over a block six times.
//
// A lagging step is one sweep and five passes. It subtracts the last α in place of the one that it is about to find, so
// its result is q = β v + δ v_previous, and the next sweep removes δ v_previous on its way. The product of v_previous
// that this needs follows from the last step, whose rounding errors are thus carried on, times δ / β. So a recurrence
// lags only while that ratio is small, as it is wherever α settles.
#include "trace/recurrence.h"

#include <math.h>
#include <string.h>

#include "core/arena.h"

#define STEPS_BETWEEN_POLLS 16
#define STEPS_BETWEEN_LOOKS 4
// Of |δ| / β: to begin lagging, and to go on.
#define CALM 0.25
#define GREATEST_LAG 0.5

// For each probe: the factors of a lagging sweep, its two dot products, and δ.
enum { GAIN, OF_CURRENT, OF_PREVIOUS, OF_OLDER, BACK, LAG_SQUARE, LAG_DOT, LAG, LAG_SCALARS };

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

static double host_scalar(const recurrence *r, int64_t vector, int which, int64_t probe) {
    return scalars(r, r->on_host, vector, which)[probe];
}

static double alpha_of(const recurrence *r, int64_t vector, int64_t probe) {
    return host_scalar(r, vector, DOT, probe) / host_scalar(r, vector, NORM, probe);
}

static double *lag_scalars(const recurrence *r, double *base, int which) { return base + which * r->current.columns; }
static factor lag_factor(const recurrence *r, int which) {
    return ratio(1, lag_scalars(r, r->lag_on_device, which), NULL);
}

static pumice_status move_scalars(const recurrence *r, const double *from, double *to) {
    return move_bytes(r->s->ctx, from, to, r->vectors * SCALARS * r->current.columns * sizeof *to);
}

// With j the current vector: y = (M - α_{j-1}) v_j - β_j v_{j-1}, in terms of q_j, v_{j-1} and v_{j-2}.
static pumice_status send_lag_factors(const recurrence *r) {
    int64_t j = r->vectors - 1, width = r->current.columns;
    for (int64_t probe = 0; probe < width; probe++) {
        double *own = r->lag_on_host + probe, lag = own[LAG * width];
        double beta = host_scalar(r, j, NORM, probe), last_beta = host_scalar(r, j - 1, NORM, probe);
        own[GAIN * width] = 1 / beta;
        own[OF_CURRENT * width] = -(lag + alpha_of(r, j - 1, probe)) / beta;
        own[OF_PREVIOUS * width] = (lag * lag / beta - beta) / last_beta;
        own[OF_OLDER * width] = -lag * last_beta / beta / host_scalar(r, j - 2, NORM, probe);
        own[BACK * width] = -lag / last_beta;
    }
    return move_bytes(r->s->ctx, r->lag_on_host, r->lag_on_device, LAG_SQUARE * width * sizeof(double));
}

static pumice_status stop_lagging(recurrence *r) {
    r->is_lagging = false;
    TRY(send_lag_factors(r));
    TRY(move_scalars(r, r->on_host, r->on_device));
    r->vectors--;
    TRY(update(
        r->bench,
        with_norms(r,
                   (sweep){.y = r->current, .other = r->previous, .of_other = lag_factor(r, BACK), .keep = fixed(1)})));
    r->vectors++;
    return PUMICE_OK;
}

static pumice_status next_lagging_vector(recurrence *r) {
    int64_t j = r->vectors - 1, width = r->current.columns;
    double *sums = lag_scalars(r, r->lag_on_device, LAG_SQUARE);
    TRY(send_lag_factors(r));
    TRY(apply(r->bench, &r->s->m, false,
              (sweep){r->current, r->spare, r->current, lag_factor(r, GAIN), lag_factor(r, OF_CURRENT),
                      r->is_lagging ? lag_factor(r, OF_OLDER) : fixed(0), DOT_WITH_ITSELF, sums, .last = r->previous,
                      r->older, lag_factor(r, OF_PREVIOUS), lag_factor(r, BACK)}));
    swap_blocks(&r->current, &r->spare), swap_blocks(&r->previous, &r->older);
    TRY(move_bytes(r->s->ctx, sums, lag_scalars(r, r->lag_on_host, LAG_SQUARE), 2 * width * sizeof *sums));
    r->is_lagging = true, r->vectors++;
    bool goes_on = true;
    for (int64_t probe = 0; probe < width; probe++) {
        double *own = r->lag_on_host + probe, beta = host_scalar(r, j, NORM, probe);
        double lag = own[LAG * width] = own[LAG_DOT * width] / beta, square = own[LAG_SQUARE * width] - lag * lag;
        scalars(r, r->on_host, j, DOT)[probe] = (alpha_of(r, j - 1, probe) + lag) * beta;
        scalars(r, r->on_host, j + 1, SQUARE)[probe] = square,
                                      scalars(r, r->on_host, j + 1, NORM)[probe] = sqrt(square);
        goes_on &= fabs(lag) < GREATEST_LAG * sqrt(square);
    }
    return goes_on ? PUMICE_OK : stop_lagging(r);
}

// Whether the last two steps could have lagged.
static pumice_status look_for_calm(recurrence *r, bool *is_calm) {
    TRY(move_scalars(r, r->on_device, r->on_host));
    memset(lag_scalars(r, r->lag_on_host, LAG), 0, r->current.columns * sizeof(double));
    *is_calm = true;
    for (int64_t j = r->vectors - 3; j < r->vectors - 1; j++)
        for (int64_t probe = 0; probe < r->current.columns; probe++)
            *is_calm &=
                fabs(alpha_of(r, j, probe) - alpha_of(r, j - 1, probe)) < CALM * host_scalar(r, j + 1, NORM, probe);
    return PUMICE_OK;
}

pumice_status deepen(recurrence *r, int64_t depth) {
    while (r->vectors <= (r->job->sum.gram ? 2 : 1) * depth) {
        bool lags = r->is_lagging;
        if (!lags && r->may_lag && r->vectors % STEPS_BETWEEN_LOOKS == 0)
            TRY(look_for_calm(r, &lags));
        TRY(lags ? next_lagging_vector(r) : next_vector(r));
        if (r->vectors % STEPS_BETWEEN_POLLS == 0)
            TRY(poll_progress(r->s->ctx, 0));
    }
    return r->is_lagging ? PUMICE_OK : move_scalars(r, r->on_device, r->on_host);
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

pumice_status start_recurrence(scratch *memory, const sum_job *job, station *s, int64_t most_depth, recurrence *r) {
    pumice_context *ctx = s->ctx;
    *r = (recurrence){job, s, &s->bench};
    int64_t width = (int64_t)round_up(s->block.count, PROBE_MULTIPLE),
            scalar_count = (2 * most_depth + 1) * SCALARS * width;
    pumice_matrix probes = block_at(NULL, s->m.type, ctx->device, s->m.columns, width), images = probes;
    images.rows = s->m.rows;
    // With long rows the gathers bound a step, and the saving is lost.
    r->may_lag = s->m.terms[0]->stored[0].segment_count == 0 && ctx->device != PUMICE_CPU &&
                 s->m.terms[0]->layout == PUMICE_CSR && !job->sum.gram && !job->options.reorthogonalize &&
                 (int64_t)member_bytes(probes) >= tuned(ctx, TRACE_LAGGING_MIN_BYTES, probes.type);
    pumice_matrix *blocks[] = {&r->current, &r->previous, &r->older, &r->spare};
    for (int k = 0; k < (r->may_lag ? 4 : 2); k++)
        TRY(reserve_block(r->bench, LANCZOS_BLOCKS + k, k == 0 ? probes : images, blocks[k]));
    TRY(TAKE(memory, r->on_device, scalar_count + LAG_SCALARS * width));
    TRY(TAKE_ON_HOST(memory, r->on_host, scalar_count + LAG_SCALARS * width));
    r->lag_on_device = r->on_device + scalar_count, r->lag_on_host = r->on_host + scalar_count;
    if (job->options.reorthogonalize) {
        r->kept = r->current, r->kept.batch = most_depth + 1;
        TRY(take_bytes(memory, ctx->device, total_bytes(r->kept), &r->kept.data));
        TRY(TAKE(memory, r->kept_norms, (most_depth + 1) * width));
        r->kept.batch = 0;
    }
    return first_vector(r);
}
