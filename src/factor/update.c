#include "factor/update.h"

#include "backend/entries.h"
#include "core/arena.h"
#include "factor/kernels.h"

// Entries of L are at most about 1. Scaled by this, the low parts of all but the least stay normal in FP16.
#define LEFT_SCALE 4096.0f
// Tensor cores want lines aligned to this many entries.
#define LINE_ALIGNMENT 64
// Deeper updates run faster, but leave more of the work to the panels, so only large matrices get the deepest.
#define ROWS_PER_DEPTH 16

static bool is_packed(pumice_precision precision) {
    return precision == PUMICE_PRECISION_FP32 || precision == PUMICE_PRECISION_FP16 ||
           precision == PUMICE_PRECISION_BF16;
}

static int terms_of(pumice_precision precision) { return precision == PUMICE_PRECISION_FP32 ? 3 : 1; }

static pumice_matrix take_packed(arena *memory, const update_plan *plan, pumice_matrix like, int64_t rows,
                                 int64_t columns) {
    bool by_rows = like.column_stride == 1;
    int64_t lines = by_rows ? rows : columns, leading = (int64_t)round_up(by_rows ? columns : rows, LINE_ALIGNMENT);
    return (pumice_matrix){arena_take(memory, lines * leading * like.batch, sizeof(uint16_t), 0),
                           plan->precision == PUMICE_PRECISION_BF16 ? PUMICE_BFLOAT16 : PUMICE_FLOAT16,
                           like.location,
                           rows,
                           columns,
                           like.batch,
                           by_rows ? leading : 1,
                           by_rows ? 1 : leading,
                           lines * leading};
}

static packing plan_packing(arena *memory, const update_plan *plan, pumice_matrix a, pumice_matrix b) {
    packing job = {a, b, .scale = LEFT_SCALE, .terms = terms_of(plan->precision)};
    int64_t parts = parts_of(a.type), depth = a.columns * parts * job.terms;
    job.packed_a = take_packed(memory, plan, a, a.rows, depth);
    job.packed_b = take_packed(memory, plan, b, depth, b.columns * parts);
    return job;
}

pumice_status plan_updates(pumice_context *ctx, pumice_matrix a, pumice_precision precision, update_plan *plan) {
    *plan = (update_plan){precision, MAX(1, MIN(tuned(ctx, FACTOR_BASE, a.type), SUBSTITUTION_ORDER(a.type)))};
    int64_t most = tuned(ctx, precision == PUMICE_PRECISION_FULL ? FACTOR_DEPTH : FACTOR_NARROW_DEPTH, a.type);
    plan->deepest = MIN(most, MAX(most / 2, a.rows / ROWS_PER_DEPTH));
    if (a.location == PUMICE_CPU) // it only substitutes, and ends in the BLAS
        plan->base = 2 * plan->base;
    if (!is_packed(precision))
        return PUMICE_OK;
    int64_t n = (int64_t)round_up(a.rows, LINE_ALIGNMENT);
    int64_t depth = (int64_t)round_up(
        MIN(n, MAX(MAX(plan->deepest, NARROW_PANEL_BASES * plan->base), tuned(ctx, LU_PANEL, a.type))) + plan->base,
        LINE_ALIGNMENT);
    arena measure = {NULL, 0};
    plan_packing(&measure, plan, block_of(a, 0, 0, n, depth), block_of(a, 0, 0, depth, n));
    return acquire_workspace(ctx, a.location, measure.used, &plan->packed);
}

void release_updates(pumice_context *ctx, pumice_matrix a, const update_plan *plan) {
    release_workspace(ctx, a.location, plan->packed);
}

int64_t split_point(const update_plan *plan, int64_t length, int64_t base) {
    return MAX(MIN(divide_up(length / 2, base), plan->deepest / base), 1) * base;
}

typedef struct {
    pumice_matrix a, b, c;
    product_options options;
    int parts; // c has this many columns for each of the caller's
} product;

static pumice_status prepare(pumice_context *ctx, const update_plan *plan, product *p) {
    p->options.alpha[0] = -1;
    p->options.beta[0] = 1;
    p->options.rounds_to_tf32 = plan->precision != PUMICE_PRECISION_FULL && terms_of(plan->precision) == 1;
    p->parts = 1;
    // A shallow product is bound by memory, so it is no faster in FP16 than in TF32, which needs no packing.
    if (!plan->packed || p->a.columns < (p->options.rounds_to_tf32 ? plan->deepest / 2 : plan->base) || is_empty(p->c))
        return PUMICE_OK;
    packing job = plan_packing(&(arena){plan->packed, 0}, plan, p->a, p->b);
    job.conjugates_b = p->options.conjugates_b;
    int parts = parts_of(p->c.type);
    pumice_matrix c = {p->c.data,
                       PUMICE_FLOAT32,
                       p->c.location,
                       p->c.rows,
                       parts * p->c.columns,
                       p->c.batch,
                       parts * p->c.row_stride,
                       1,
                       parts * p->c.batch_stride};
    *p = (product){job.packed_a, job.packed_b, c, {{-1 / job.scale}, {1}}, parts};
#ifdef HAS_GPU
    TRY(pack_operands(ctx, &job));
#endif
    return (void)ctx, PUMICE_OK;
}

pumice_status subtract_blocks(pumice_context *ctx, const update_plan *plan, pumice_matrix a, bool conjugates_a,
                              pumice_matrix b, pumice_matrix c) {
    product p = {a, b, c, {.conjugates_a = conjugates_a}};
    TRY(prepare(ctx, plan, &p));
    return general_product(ctx, p.a, p.b, p.c, &p.options);
}

// In strips of columns, each from its diagonal down.
pumice_status subtract_trapezoid(pumice_context *ctx, const update_plan *plan, pumice_matrix a, pumice_matrix c) {
    int64_t strip = MAX(1, tuned(ctx, CHOLESKY_STRIP, c.type));
    product p = {a, transpose(block_of(a, 0, 0, c.columns, a.columns)), c, {.conjugates_b = true}};
    TRY(prepare(ctx, plan, &p));
    for (int64_t first = 0; first < c.columns; first += strip) {
        int64_t rows = c.rows - first, width = p.parts * MIN(strip, c.columns - first);
        TRY(general_product(ctx, block_of(p.a, first, 0, rows, p.a.columns),
                            block_of(p.b, 0, p.parts * first, p.b.rows, width),
                            block_of(p.c, first, p.parts * first, rows, width), &p.options));
    }
    return PUMICE_OK;
}
