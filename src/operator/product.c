// Products of blocks of vectors with sums of dense, sparse and callback terms.
#include <math.h>
#include <string.h>

#include "operator/operator.h"

const operator_kernels *kernels_for(const pumice_context *ctx, pumice_type type) {
    static const operator_kernels *const tables[2][FLOATING_TYPES] = {
        {&operator_on_cpu_float32, &operator_on_cpu_float64, &operator_on_cpu_complex64, &operator_on_cpu_complex128},
#ifdef HAS_GPU
        {&operator_on_gpu_float32, &operator_on_gpu_float64, &operator_on_gpu_complex64, &operator_on_gpu_complex128},
#endif
    };
    return tables[ctx->device != PUMICE_CPU][type];
}

void release_workbench(workbench *bench) {
    for (int name = 0; name < SLOTS; name++)
        release_workspace(bench->ctx, bench->ctx->device, bench->slots[name]);
}

pumice_status reserve(workbench *bench, slot_name name, size_t bytes, void *array) {
    if (!bench->slots[name] || bench->bytes[name] < bytes) {
        release_workspace(bench->ctx, bench->ctx->device, bench->slots[name]);
        TRY(acquire_workspace(bench->ctx, bench->ctx->device, MAX(bytes, 1), &bench->slots[name]));
        bench->bytes[name] = bytes;
    }
    memcpy(array, &bench->slots[name], sizeof *bench->slots);
    return PUMICE_OK;
}

pumice_status reserve_block(workbench *bench, slot_name name, pumice_matrix like, pumice_matrix *block) {
    *block = block_at(NULL, like.type, bench->ctx->device, like.rows, like.columns);
    return reserve(bench, name, member_bytes(like), &block->data);
}

combination single_term(term *t, double weight) {
    return (combination){{t}, {weight}, .unit = 1, .type = t->type, .rows = t->rows, .columns = t->columns};
}

combination combine_terms(pumice_operator *op, double of_a, double of_b, bool normalizes) {
    combination m = single_term(&op->a, of_a);
    double size = fmin(fmax(fabs(of_a) * op->a.size, fabs(of_b) * op->b.size), DBL_MAX);
    if (normalizes && size > 0)
        m.unit = ldexp(1, ilogb(fmax(size, DBL_MIN)));
    m.terms[0] = of_a != 0 ? &op->a : NULL;
    m.weights[0] = of_a / m.unit;
    if (is_shifted(op))
        m.shift = of_b * op->b.multiple[0] / m.unit;
    else if (of_b != 0)
        m.terms[1] = &op->b, m.weights[1] = of_b / m.unit;
    for (int k = 0; k < 2; k++)
        m.rounding += m.terms[k] ? fabs(m.weights[k]) * m.terms[k]->rounding : 0;
    return m;
}

bool is_hermitian(const combination *m) {
    return (!m->terms[0] || m->terms[0]->is_hermitian) && (!m->terms[1] || m->terms[1]->is_hermitian);
}

double product_cost(const combination *m) {
    // Products by BLAS run about this much faster than gathers, and the vector work of a step is about this for a row.
    const double dense_speed = 8, per_row = 8;
    double cost = per_row * (double)MAX(m->rows, m->terms[0]->spread.rows);
    for (int k = 0; k < 2; k++) {
        const term *t = m->terms[k];
        double entries = t ? (double)MAX(t->stored[0].entries, t->stored[1].entries) : 0;
        cost += t && t->layout == PUMICE_DENSE ? entries / dense_speed : entries;
    }
    return cost;
}

// A narrow matrix is widened a panel of rows at a time.
static pumice_status add_dense(workbench *bench, const term *t, double weight, bool adjoint, pumice_matrix x,
                               double keep, pumice_matrix y) {
    pumice_context *ctx = bench->ctx;
    sparse_rows a = t->stored[0];
    pumice_matrix panel = block_at(a.values, t->type, t->device, a.rows, a.columns);
    if (a.format == pumice_real_type(t->type))
        return multiply_dense(ctx, weight, t->is_by_columns ? transpose(panel) : panel, adjoint, x, keep, y);
    int64_t most = MAX(tuned(ctx, OPERATOR_PANEL_BYTES, t->type) / (a.columns * (int64_t)pumice_type_size(t->type)), 1);
    for (int64_t first = 0; first < a.rows; first += most) {
        panel.rows = MIN(most, a.rows - first);
        TRY(reserve_block(bench, PANEL, panel, &panel));
        TRY(kernels_for(ctx, t->type)->widen(ctx, a, first * a.columns, panel.rows * a.columns, panel.data));
        if (adjoint)
            TRY(multiply_dense(ctx, weight, panel, true, block_of(x, first, 0, panel.rows, x.columns),
                               first > 0 ? 1 : keep, y));
        else
            TRY(multiply_dense(ctx, weight, panel, false, x, keep, block_of(y, first, 0, panel.rows, y.columns)));
    }
    return PUMICE_OK;
}

pumice_status call_product(pumice_context *ctx, const pumice_term *callback, pumice_product product, pumice_matrix x,
                           pumice_matrix y) {
    SCRATCH(memory, ctx);
    pumice_matrix given = x, returned = y;
    pumice_device location = callback->values.location;
    if (location != ctx->device) {
        TRY(take_block(&memory, x.type, location, x.rows, x.columns, &given));
        TRY(take_block(&memory, y.type, location, y.rows, y.columns, &returned));
        TRY(copy_matrix(ctx, x, given));
    }
    if (product(callback->user, given, returned, ctx->stream))
        return fail(ctx, PUMICE_CANCELLED, "the product callback failed");
    return location != ctx->device ? copy_matrix(ctx, returned, y) : PUMICE_OK;
}

static pumice_status add_callback(workbench *bench, const term *t, double weight, bool adjoint, pumice_matrix x,
                                  double keep, pumice_matrix y) {
    pumice_product product = adjoint ? t->callback.adjoint_product : t->callback.product;
    if (!product)
        return fail(bench->ctx, PUMICE_NOT_SUPPORTED,
                    "this needs the adjoint product of a callback that is not Hermitian, but none was given");
    pumice_matrix returned;
    TRY(reserve_block(bench, RETURNED, y, &returned));
    TRY(call_product(bench->ctx, &t->callback, product, x, returned));
    return update(bench, (sweep){.y = y, .other = returned, .of_other = fixed(weight), .keep = fixed(keep)});
}

static pumice_status run_sweep(workbench *bench, const sweep_job *job) {
    pumice_context *ctx = bench->ctx;
    const sweep *s = &job->s;
    TRY(kernels_for(ctx, s->y.type)->sweep(bench, job));
    if (s->dot == NO_DOT || !bench->spread.reduce)
        return PUMICE_OK;
    SCRATCH(memory, ctx);
    double *sums;
    size_t bytes = s->y.columns * sizeof *sums;
    TRY(TAKE_ON_HOST(&memory, sums, s->y.columns));
    TRY(move_bytes(ctx, s->sums, sums, bytes));
    TRY(reduce_on_host(bench, sums, s->y.columns, PUMICE_REDUCE_SUM));
    TRY(move_bytes(ctx, sums, s->sums, bytes));
    for (int64_t j = 0; j < s->y.columns; j++)
        sums[j] = sqrt(sums[j]);
    return s->roots ? move_bytes(ctx, sums, s->roots, bytes) : PUMICE_OK;
}

// The first sparse term is fused into the sweep; the others are added up before it.
pumice_status apply(workbench *bench, const combination *m, bool adjoint, sweep s) {
    if (is_empty(s.y))
        return PUMICE_OK;
    sweep_job job = {s, .shift = m->shift};
    if (m->shift != 0)
        job.s.other = s.x;
    for (int k = 0; k < 2 && s.x.rows > 0; k++) {
        term *t = m->terms[k];
        if (!t)
            continue;
        bool flips = adjoint && !t->is_hermitian;
        double weight = m->weights[k] * t->scale, keep = job.addend ? 1 : 0;
        if (t->layout == PUMICE_CSR)
            TRY(need_rows(bench->ctx, t, flips));
        if (t->layout == PUMICE_CSR && !job.matrix.starts) {
            job.matrix = t->stored[flips], job.weight = weight;
            continue;
        }
        pumice_matrix addend;
        TRY(reserve_block(bench, ADDEND, s.y, &addend));
        if (t->layout == PUMICE_CSR)
            TRY(run_sweep(bench, &(sweep_job){{s.x, addend, .gain = fixed(1)}, t->stored[flips], weight}));
        else
            TRY((t->layout == PUMICE_DENSE ? add_dense : add_callback)(bench, t, weight, flips, s.x, keep, addend));
        job.addend = addend.data;
    }
    return run_sweep(bench, &job);
}

pumice_status apply_or_gram(workbench *bench, const combination *m, bool gram, sweep s) {
    if (!gram)
        return apply(bench, m, false, s);
    pumice_matrix middle = block_at(NULL, m->type, bench->ctx->device, m->rows, s.x.columns), end;
    TRY(reserve_block(bench, GRAM_MIDDLE, middle, &middle));
    TRY(reserve_block(bench, GRAM_END, s.y, &end));
    TRY(multiply_by(bench, m, false, s.x, middle));
    TRY(multiply_by(bench, m, true, middle, end));
    return run_sweep(bench, &(sweep_job){s, .addend = end.data});
}

pumice_status update(workbench *bench, sweep s) {
    return s.y.columns == 0 ? PUMICE_OK : run_sweep(bench, &(sweep_job){s});
}

pumice_status multiply_by(workbench *bench, const combination *m, bool adjoint, pumice_matrix x, pumice_matrix y) {
    return apply(bench, m, adjoint, (sweep){x, y, .gain = fixed(1)});
}

pumice_status column_dots(workbench *bench, pumice_matrix x, pumice_matrix y, double *dots) {
    SCRATCH(memory, bench->ctx);
    sweep s = {.y = y, .other = x, .keep = fixed(1), .discards = true};
    s.dot = x.data == y.data ? DOT_WITH_ITSELF : DOT_WITH_OTHER;
    TRY(TAKE(&memory, s.sums, y.columns));
    TRY(update(bench, s));
    return move_bytes(bench->ctx, s.sums, dots, y.columns * sizeof *dots);
}

// After this many products with M and its adjoint, even a component of 1e-4 has brought the gain within the margin.
#define POWER_STEPS 24
#define POWER_MARGIN 1.5
#define POWER_VECTORS 4

pumice_status estimate_norm(workbench *bench, const combination *m, double *norm) {
    pumice_context *ctx = bench->ctx;
    SCRATCH(memory, ctx);
    pumice_matrix x, y;
    double *norms, found[POWER_VECTORS];
    TRY(take_block(&memory, m->type, ctx->device, m->columns, POWER_VECTORS, &x));
    TRY(take_block(&memory, m->type, ctx->device, m->rows, POWER_VECTORS, &y));
    TRY(TAKE(&memory, norms, (POWER_STEPS + 1) * POWER_VECTORS));
    TRY(kernels_for(ctx, m->type)->randomize(bench, x, UNIFORM, 0, 0));
    for (int step = 0; step < POWER_STEPS; step++, swap_blocks(&x, &y)) {
        double *next = norms + (step + 1) * POWER_VECTORS;
        TRY(apply(bench, m, step % 2,
                  (sweep){x, y, .gain = ratio(1, NULL, step ? next - POWER_VECTORS : NULL), .dot = DOT_WITH_ITSELF,
                          .sums = norms, .roots = next}));
    }
    TRY(move_bytes(ctx, norms + POWER_STEPS * POWER_VECTORS, found, sizeof found));
    *norm = 0;
    for (int j = 0; j < POWER_VECTORS; j++)
        *norm = fmax(*norm, POWER_MARGIN * found[j]);
    return PUMICE_OK;
}
