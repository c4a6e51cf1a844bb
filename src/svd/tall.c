// Tall matrices on the GPU are cut down to the triangle of their QR factorisation.
#include "backend/cpu/variants.h"
#include "eigh/divide.h"
#include "svd/on_gpu.h"

// Slabs are worth another level of the recursion when there are this many, and each is this many times its width.
#define WORTHY_SLABS 6
// Rows for each column, from which terms in n³ hardly count.
#define VERY_TALL 5

// Rows beyond the reach of one panel must be cut into slabs. Shorter ones make a panel's exchanges quicker.
static int64_t slabs_of(const pumice_context *ctx, const scaled_svd *p, int64_t rows, int64_t vectors) {
    int64_t n = p->s.rows, height = MAX(tuned(ctx, SVD_GPU_SLAB_ROWS, p->a.type), WORTHY_SLABS * n);
    bool is_worth_it =
        p->call_batch == 1 && vectors <= n && rows >= WORTHY_SLABS * height && height < most_panel_rows(ctx);
    return divide_up(rows, is_worth_it ? height : most_panel_rows(ctx));
}

int64_t padded_columns(const pumice_context *ctx, pumice_type type, int64_t columns) {
    return (int64_t)round_up(reflector_columns(ctx, type, (int)columns), PANEL_WIDTH);
}

void take_problem(const pumice_context *ctx, arena *memory, scaled_svd *p, int64_t rows, int64_t vectors) {
    pumice_matrix like = p->a;
    int64_t n = p->s.rows;
    p->slabs = slabs_of(ctx, p, rows, vectors);
    int64_t height = (int64_t)round_up(rows, COLUMN_ALIGNMENT * p->slabs);
    p->a = block_of(take_columns(memory, like, like.type, height, padded_columns(ctx, like.type, n)), 0, 0, rows, n);
    if (vectors == 0)
        return;
    int64_t divided = plan_division(ctx, (tridiagonal_batch){.n = (int)n}, p->s.type, 0, 0).padded;
    pumice_matrix room = take_columns(memory, like, like.type, (int64_t)round_up(vectors, COLUMN_ALIGNMENT),
                                      MAX(p->wants_u ? height : n, divided));
    p->x = block_of(room, 0, 0, vectors, p->wants_u ? rows : n);
}

pumice_status clear_with_gaps(pumice_context *ctx, pumice_matrix a) {
    return cuda_backend.clear(ctx, a.data, a.batch * a.batch_stride * pumice_type_size(a.type));
}

static int64_t slab_height(const scaled_svd *p) { return p->slabs > 1 ? p->a.column_stride / p->slabs : p->a.rows; }

// Then apply_reflectors_to_top() forms the left vectors.
static bool is_very_tall(const pumice_context *ctx, const scaled_svd *p) {
    return p->x.rows == p->a.columns && slab_height(p) >= VERY_TALL * p->a.columns &&
           !is_reduced_directly(ctx, p->a, p->call_batch);
}

pumice_status clear_problem(pumice_context *ctx, const scaled_svd *p) {
    if (p->a.batch_stride > p->a.rows * p->a.columns)
        TRY(clear_with_gaps(ctx, p->a));
    return p->wants_u && p->a.rows > p->a.columns && !is_very_tall(ctx, p) ? clear_with_gaps(ctx, p->x) : PUMICE_OK;
}

pumice_status copy_part(pumice_context *ctx, pumice_matrix from, matrix_part part, pumice_matrix to) {
    return is_empty(to) ? PUMICE_OK : map_entries(ctx, &(entry_source){from, part, UPPER_HALF}, to, false);
}

pumice_status extend_vectors(pumice_context *ctx, pumice_matrix x, int64_t n) {
    pumice_matrix corner = block_of(x, n, n, x.rows - n, x.columns - n);
    return copy_part(ctx, corner, IDENTITY_MATRIX, corner);
}

// Each member's rows, or the columns of its x, as `count` members. With more than one there is a single member.
static pumice_matrix as_slabs(pumice_matrix a, int64_t count, int64_t height) {
    a.rows = height;
    a.batch *= count;
    a.batch_stride = count > 1 ? height * a.row_stride : a.batch_stride;
    return a;
}

static bool stacks_vectors(const scaled_svd *p) { return p->wants_u && p->slabs > 1; }

// The problem of the slabs' triangles, stacked. The vectors of a single one are where they belong.
static scaled_svd take_stack(arena *memory, const pumice_context *ctx, const scaled_svd *p) {
    int64_t n = p->a.columns;
    scaled_svd stack = *p;
    stack.x.rows = stack.x.columns = n;
    take_problem(ctx, memory, &stack, p->slabs * n, stacks_vectors(p) ? n : 0);
    return stack;
}

static pumice_status solve_tall(pumice_context *ctx, const scaled_svd *p, scaled_svd stack) {
    int64_t n = p->a.columns, height = slab_height(p);
    pumice_matrix factors = as_slabs(p->a, p->slabs, height);
    TRY(factor_qr(ctx, factors));
    TRY(clear_problem(ctx, &stack));
    TRY(copy_part(ctx, block_of(factors, 0, 0, n, n), ONE_HALF, as_slabs(stack.a, p->slabs, n)));
    TRY(solve_scaled(ctx, &stack));
    if (!p->wants_u)
        return PUMICE_OK;
    pumice_matrix u = as_slabs(transpose(p->x), p->slabs, height);
    if (stacks_vectors(p))
        TRY(copy_part(ctx, as_slabs(transpose(stack.x), p->slabs, n), WHOLE_MATRIX, block_of(u, 0, 0, n, n)));
    TRY(extend_vectors(ctx, p->x, n));
    reflector_set q = {factors, (int)n, 0};
    return (is_very_tall(ctx, p) ? apply_reflectors_to_top : apply_reflectors)(ctx, q, transpose(u));
}

static scaled_svd member_of(scaled_svd p, int64_t member) {
    pumice_matrix *views[] = {&p.a, &p.x, &p.s, &p.vh};
    for (int k = 0; k < LENGTH(views); k++)
        *views[k] = pumice_members(*views[k], member, 1);
    p.exponents += member;
    p.statuses += member;
    p.call_batch = 1;
    return p;
}

// One block takes far longer over a matrix than the whole GPU, but a batch has a block for each.
bidiagonalisation choose_bidiagonalisation(const pumice_context *ctx, pumice_type type, int64_t rows,
                                           int64_t call_batch) {
    int64_t at_once = rows <= MOST_SPREAD_ROWS ? resident_blocks(ctx) / divide_up(rows, SPREAD_COLUMNS) : 0;
    if (rows >= tuned(ctx, SVD_GPU_SPREAD_MIN_N, type) &&
        call_batch <= at_once * tuned(ctx, SVD_GPU_SPREAD_ROUNDS, type))
        return SPREAD_OVER_BLOCKS;
    int64_t most = MIN(MOST_ROWS_IN_ONE_BLOCK, tuned(ctx, SVD_GPU_ONE_BLOCK_MAX_N, type));
    return rows <= MAX(most, 1) ? IN_ONE_BLOCK : IN_TWO_STAGES;
}

// A step of the spread reduction costs about as much as a column of QR, whatever the height.
bool is_reduced_directly(const pumice_context *ctx, pumice_matrix a, int64_t call_batch) {
    return 2 * a.rows < 3 * a.columns ||
           choose_bidiagonalisation(ctx, a.type, a.rows, call_batch) == SPREAD_OVER_BLOCKS;
}

pumice_status solve_scaled(pumice_context *ctx, const scaled_svd *p) {
    int64_t n = p->a.columns;
    if (p->slabs > 1 && (3 * n > most_panel_rows(ctx) || p->x.rows > n))
        return fail(
            ctx, PUMICE_NOT_SUPPORTED,
            "with a side over %d, this GPU gives only the thin decomposition, of a matrix whose other side is under "
            "a third of that",
            most_panel_rows(ctx));
    if (is_reduced_directly(ctx, p->a, p->call_batch))
        return OF_TYPE(p->a.type, solve_directly)(ctx, p);
    if (p->slabs > 1 && p->a.batch > 1) {
        for (int64_t member = 0; member < p->a.batch; member++) {
            scaled_svd one = member_of(*p, member);
            TRY(solve_scaled(ctx, &one));
        }
        return PUMICE_OK;
    }
    CARVE(stack, ctx, ctx->device, take_stack, ctx, p);
    return solve_tall(ctx, p, stack);
}
