// Substitution and the triangular inverse, by a recursion on halves that leaves most of the work to products.
#include "factor/substitution.h"

#include "backend/entries.h"
#include "factor/blocked.h"
#include "factor/kernels.h"
#include "factor/small_job.h"

// Up to this many right-hand sides, reading the triangle for each costs a GPU less than the launches of a recursion.
#define FEW_COLUMNS 4
// The BLAS solves with a diagonal block of this order, without regard to the zeros of the identity.
#define CPU_INVERSE_BASE 32
// Each product of an inverse includes the zeros of a square as wide as it is deep, so a core takes many shallow ones.
#define CPU_INVERSE_STEPS 16

static triangle diagonal_block(triangle t, int64_t first, int64_t order) {
    t.a = block_of(t.a, first, first, order, order);
    return t;
}

static pumice_status substitute_at_once(pumice_context *ctx, triangle t, pumice_matrix b, bool is_rough) {
#ifdef HAS_GPU
    if (b.location != PUMICE_CPU)
        return OF_TYPE(b.type, substitute_in_one_launch)(ctx, t, b, is_rough);
#endif
    return (void)is_rough, triangular_solve(ctx, ON_LEFT, t, b);
}

pumice_status substitute_halves(pumice_context *ctx, const update_plan *plan, triangle t, pumice_matrix b,
                                int64_t reach) {
    int64_t n = b.rows;
    b.columns = MIN(b.columns, n - 1 + reach);
    if (n <= plan->base)
        return substitute_at_once(ctx, t, b, false);
    bool is_forward = (t.half == LOWER_HALF) == (t.form == PLAIN);
    int64_t early = split_point(plan, n, plan->base), late = n - early;
    int64_t early_row = is_forward ? 0 : late, late_row = is_forward ? early : 0;
    pumice_matrix coupling = block_of(t.form == PLAIN ? t.a : transpose(t.a), late_row, early_row, late, early);
    pumice_matrix reached = block_of(b, 0, 0, n, MIN(b.columns, early - 1 + reach));
    TRY(substitute_halves(ctx, plan, diagonal_block(t, early_row, early), rows_of(b, early_row, early), reach));
    TRY(subtract_blocks(ctx, plan, coupling, t.form == ADJOINT, rows_of(reached, early_row, early),
                        rows_of(reached, late_row, late)));
    return substitute_halves(ctx, plan, diagonal_block(t, late_row, late), rows_of(b, late_row, late), reach + early);
}

// A CPU's BLAS does well by itself, except that it gives one vector only one thread.
static pumice_status substitute_in_any_way(pumice_context *ctx, triangle t, pumice_matrix b, bool is_rough) {
    if (is_empty(b))
        return PUMICE_OK;
    if (b.location == PUMICE_CPU ? b.columns > 1 || b.batch > 1 : b.columns <= FEW_COLUMNS)
        return substitute_at_once(ctx, t, b, is_rough);
    update_plan plan;
    TRY(plan_updates(ctx, t.a, PUMICE_PRECISION_FULL, &plan));
    return substitute_halves(ctx, &plan, t, b, b.columns);
}

pumice_status substitute(pumice_context *ctx, triangle t, pumice_matrix b) {
    return substitute_in_any_way(ctx, t, b, false);
}

pumice_status substitute_roughly(pumice_context *ctx, triangle t, pumice_matrix b) {
    return substitute_in_any_way(ctx, t, b, true);
}

pumice_status invert_lower(pumice_context *ctx, pumice_matrix l, bool is_unit, pumice_matrix inverse) {
#ifdef HAS_GPU
    if (suits_tiles(ctx, l))
        return OF_TYPE(l.type, invert_in_tiles)(ctx, l, is_unit, inverse);
#endif
    update_plan plan;
    TRY(plan_updates(ctx, l, PUMICE_PRECISION_FULL, &plan));
    if (l.location == PUMICE_CPU && (l.batch >= pumice_get_threads() || l.rows <= plan.base)) { // on one thread
        plan.base = MIN(plan.base, CPU_INVERSE_BASE);
        plan.deepest = MIN(plan.deepest, MAX(2 * plan.base, l.rows / CPU_INVERSE_STEPS));
    }
    TRY(map_entries(ctx, &(entry_source){.part = IDENTITY_MATRIX}, inverse, false));
    return substitute_halves(ctx, &plan, (triangle){l, LOWER_HALF, PLAIN, is_unit}, inverse, 1);
}
