#include "factor/factors.h"

#include "backend/cpu/cohorts.h"
#include "factor/blocked.h"
#include "factor/call.h"
#include "factor/review.h"

// Lines start on a cache line of the GPU.
#define LINE_BYTES 128
// Lines this far apart would fall on the same sets of the CPU's cache.
#define CONFLICT_BYTES 2048
// A step round the columns of this share of them never falls into a short pattern.
#define GOLDEN_SECTION 0.381966

pumice_type factor_type(pumice_type type, pumice_precision precision) {
    return precision == PUMICE_PRECISION_FULL ? type : is_complex_type(type) ? PUMICE_COMPLEX64 : PUMICE_FLOAT32;
}

bool is_factor_layout(pumice_matrix a) {
    return a.batch_stride >= 0 && column_leading(a.location == PUMICE_CPU ? a : transpose(a));
}

static bool is_factored_by_rows(const pumice_context *ctx, pumice_matrix a) {
    return widest_lanes(ctx, a.type) > 0 && a.rows <= tuned(ctx, LU_CPU_BY_ROWS_MAX_N, a.type);
}

factors take_factors(arena *memory, const pumice_context *ctx, pumice_matrix a, pumice_precision precision,
                     bool is_definite) {
    factors f = {.precision = precision, .is_definite = is_definite};
    pumice_type type = factor_type(a.type, precision);
    size_t size = pumice_type_size(type), line = round_up(a.rows * size, LINE_BYTES);
    line += a.location == PUMICE_CPU && line % CONFLICT_BYTES == 0 ? LINE_BYTES : 0;
    f.triangles = take_columns(memory, a, type, (int64_t)(line / size), a.rows);
    f.triangles.rows = a.rows;
    if (a.location != PUMICE_CPU || (!is_definite && is_factored_by_rows(ctx, f.triangles)))
        f.triangles = transpose(f.triangles);
    f.pivots = take_columns(memory, a, PUMICE_INT32, a.rows, PIVOT_COLUMNS);
    f.sizes_of_u = arena_take(memory, a.batch * a.rows, sizeof(row_size), 0);
    f.sizes_of_a = arena_take(memory, a.batch * a.rows, sizeof(row_size), 0);
    f.exchanges = arena_take(memory, a.batch, sizeof(int32_t), 0);
    return f;
}

size_t factor_bytes(const pumice_context *ctx, pumice_matrix a) {
    arena measure = {NULL, 0};
    take_factors(&measure, ctx, pumice_members(a, 0, 1), PUMICE_PRECISION_FULL, false);
    return measure.used;
}

pumice_status survey(pumice_context *ctx, pumice_matrix a, blas_half half, const factors *f, status_sink statuses) {
    TRY(clear_statuses(ctx, a, statuses));
    TRY(review(ctx, &(review_job){START_PIVOTS, statuses, a, .x = f->pivots, .counts = f->exchanges,
                                  .variant = f->is_definite}));
    entry_source given = {a, f->is_definite ? MIRRORED_HALF : WHOLE_MATRIX, half};
    if (!f->is_definite)
        return measure_rows(ctx, &given, pivot_column(f, ROW_EXPONENTS), f->sizes_of_a);
    given.rows.exponents = given.columns.exponents = pivot_column(f, ROW_EXPONENTS);
    return f->sizes_of_a ? measure_rows(ctx, &given, pumice_none(), f->sizes_of_a) : PUMICE_OK;
}

static line_map row_map(const factors *f, bool is_ordered) {
    return (line_map){is_ordered && !f->is_definite ? pivot_column(f, ROW_ORDER) : pumice_none(),
                      pivot_column(f, ROW_EXPONENTS)};
}

static line_map column_map(const factors *f) { return (line_map){f->column_order, pivot_column(f, COLUMN_EXPONENTS)}; }

pumice_status compute_factors(pumice_context *ctx, pumice_matrix a, blas_half half, const factors *f,
                              status_sink statuses) {
    entry_source scaled = {a, f->is_definite ? REAL_HALF : WHOLE_MATRIX, half, .rows = row_map(f, false)};
    if (!f->is_definite) {
        entry_source columns = transposed_source(scaled);
        TRY(measure_rows(ctx, &columns, pivot_column(f, COLUMN_EXPONENTS), NULL));
    }
    scaled.columns = column_map(f);
    scaled.statuses = statuses.codes;
    scaled.if_not_finite = PUMICE_NOT_FINITE;
    if (f->is_definite && half == UPPER_HALF) {
        scaled = transposed_source(scaled);
        scaled.conjugates = true;
    }
    TRY(map_entries(ctx, &scaled, f->triangles, false));
    if (f->is_definite) {
        TRY(factor_definite(ctx, f->triangles, f->precision));
        return review(ctx,
                      &(review_job){FIND_FAILING_MINOR, statuses, f->triangles, a, .exponents = scaled.rows.exponents});
    }
    if (f->sizes_of_a)
        TRY(measure_rows(ctx, &(entry_source){f->triangles}, pumice_none(), f->sizes_of_a));
    TRY(factor_general(ctx, f->triangles, f->skips_pivoting ? pumice_none() : pivot_column(f, ROW_ORDER), f->exchanges,
                       f->precision));
    entry_source u = {f->triangles, ONE_HALF, UPPER_HALF, .skips_sums = true};
    if (a.location == PUMICE_CPU && !column_leading(u.a)) // only the largest of all matters, and rows fill the lanes
        u = transposed_source(u);
    if (f->sizes_of_u)
        TRY(measure_rows(ctx, &u, pumice_none(), f->sizes_of_u));
    return review(ctx, &(review_job){FIND_ZERO_PIVOT, statuses, f->triangles, .sizes = f->sizes_of_u,
                                     .variant = PUMICE_OVERFLOW});
}

static int64_t greatest_common_divisor(int64_t x, int64_t y) { return y ? greatest_common_divisor(y, x % y) : x; }

// Column j is column j step mod n. A cycle is counted at its least member.
static pumice_status shuffle_columns(pumice_context *ctx, const factors *f, int *exchanges) {
    int64_t n = f->pivots.rows, step = (int64_t)(GOLDEN_SECTION * (double)n) + 1;
    while (greatest_common_divisor(n, step) != 1)
        step++;
    for (int64_t j = 0; j < n; j++) {
        int64_t next = j * step % n;
        while (next > j)
            next = next * step % n;
        *exchanges += next != j;
    }
    return review(ctx, &(review_job){SHUFFLE, .a = f->column_order, .variant = (int)step});
}

static factors take_requested(arena *memory, const pumice_context *ctx, factor_request request) {
    factors f = take_factors(memory, ctx, request.a, PUMICE_PRECISION_FULL, request.is_definite);
    f.sizes_of_a = NULL;
    if (request.shuffles)
        f.column_order = take_columns(memory, request.a, PUMICE_INT32, request.a.rows, 1);
    return f;
}

pumice_status with_factors(pumice_context *ctx, factor_request r, factor_use *use, const void *argument) {
    CARVE(f, ctx, r.a.location, take_requested, ctx, r);
    int exchanges = 0;
    if (r.shuffles)
        TRY(shuffle_columns(ctx, &f, &exchanges));
    TRY(survey(ctx, r.a, r.half, &f, r.statuses));
    TRY(compute_factors(ctx, r.a, r.half, &f, r.statuses));
    return use(ctx, &f, exchanges, argument);
}

typedef struct {
    pumice_matrix y, size_exponents, undone;
} solve_work;

// BLAS can conjugate the triangle only if y is laid out like it.
static solve_work take_solve_work(arena *memory, const factors *f, pumice_matrix x) {
    pumice_type type = f->triangles.type;
    solve_work w = {column_leading(f->triangles) || x.columns == 1
                        ? take_columns(memory, x, type, x.rows, x.columns)
                        : transpose(take_columns(memory, x, type, x.columns, x.rows))};
    w.size_exponents = take_columns(memory, x, PUMICE_INT32, x.columns, 1);
    w.undone = take_columns(memory, x, PUMICE_INT32, x.rows, 2);
    return w;
}

static pumice_status substitute_twice(pumice_context *ctx, const factors *f, bool is_transposed, pumice_matrix y) {
    triangle l = {f->triangles, LOWER_HALF, PLAIN, !f->is_definite}, u = {f->triangles, UPPER_HALF, PLAIN};
    if (f->is_definite)
        u = (triangle){f->triangles, LOWER_HALF, ADJOINT};
    else if (is_transposed)
        l.form = u.form = TRANSPOSED;
    bool is_exact = f->precision == PUMICE_PRECISION_FULL;
    TRY((is_exact ? substitute : substitute_roughly)(ctx, l.form == PLAIN ? l : u, y));
    return (is_exact ? substitute : substitute_roughly)(ctx, l.form == PLAIN ? u : l, y);
}

// Replaces a map by the one that takes its lines back, and scales them as it does.
static pumice_status undo_order(pumice_context *ctx, line_map *map, pumice_matrix undone) {
    TRY(review(ctx, &(review_job){UNDO_ORDER, .a = map->order, .x = undone, .exponents = map->exponents}));
    *map = (line_map){block_of(undone, 0, 0, undone.rows, 1), block_of(undone, 0, 1, undone.rows, 1)};
    return PUMICE_OK;
}

// A⁻¹ = C U⁻¹ L⁻¹ P R. With P R left to the end, the zeros of the identity save a quarter of the work.
static pumice_status invert_factors(pumice_context *ctx, const factors *f, entry_source out, pumice_matrix undone,
                                    pumice_matrix x) {
    out.columns = row_map(f, true);
    TRY(undo_order(ctx, &out.columns, undone));
    TRY(invert_lower(ctx, f->triangles, true, out.a));
    TRY(substitute(ctx, (triangle){f->triangles, UPPER_HALF, PLAIN}, out.a));
    return map_entries(ctx, &out, x, false);
}

// The transpose of a Hermitian matrix is its conjugate. For factors in a lesser precision, each column of b is brought
// near 1 first.
pumice_status apply_inverse(pumice_context *ctx, const factors *f, inverse_call call) {
    CARVE(w, ctx, call.x.location, take_solve_work, f, call.x);
    bool conjugates = f->is_definite && call.is_transposed;
    entry_source in = call.b, out = {w.y, .conjugates = call.conjugates_x != conjugates};
    in.conjugates ^= conjugates;
    in.rows = call.is_transposed ? column_map(f) : row_map(f, true);
    out.rows = call.is_transposed ? row_map(f, true) : column_map(f);
    out.statuses = in.statuses;
    out.if_not_finite = PUMICE_OVERFLOW;
    if (in.part == IDENTITY_MATRIX && w.y.location == PUMICE_CPU && !f->is_definite && !call.is_transposed &&
        !out.rows.order.data)
        return invert_factors(ctx, f, out, w.undone, call.x);
    if (out.rows.order.data)
        TRY(undo_order(ctx, &out.rows, w.undone));
    if (f->precision != PUMICE_PRECISION_FULL) {
        entry_source columns = transposed_source(in);
        TRY(measure_rows(ctx, &columns, w.size_exponents, NULL));
        in.columns.exponents = out.columns.exponents = w.size_exponents;
        out.columns.divides = true;
    }
    TRY(map_entries(ctx, &in, w.y, false));
    TRY(substitute_twice(ctx, f, call.is_transposed, w.y));
    return map_entries(ctx, &out, call.x, call.adds);
}
