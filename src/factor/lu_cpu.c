// P A = L U for a row-major matrix that fits in a core's cache. At this size LAPACK spends most of its time exchanging
// rows across memory and in calls on short columns. Here the lanes of a vector are neighbours within one matrix: down
// the columns of a narrow panel, which is factored in a copy, and along the rows everywhere else.
#include "backend/cpu/cohorts.h"
#include "backend/cpu/products.h"
#include "factor/divide.h"
#include "factor/on_cpu.h"

#define PARTS (1 + IS_COMPLEX)
// The words of a panel's row: whole vectors, and enough that its update is bound by arithmetic.
#define DEPTH MAX(8, LANES)
#define WIDTH (DEPTH / PARTS)
// The update keeps this tile in registers.
#define TILE_ROWS 4
#define TILE_VECTORS 2

// What is left to factor: the square from entry (first, first) on.
typedef struct {
    word *corner;
    int64_t pitch; // in words
    int first, order, vectors;
    scalar *panel; // by columns of `height` vectors
    int height;
    real *packed; // the panel's rows of U, DEPTH vectors for each of theirs
} trailing;

INLINE real *row_vectors(trailing t, int i) { return (real *)(t.corner + i * t.pitch); }
INLINE word *panel_word(trailing t, int i, int w) {
    return (word *)(t.panel + w / PARTS * t.height + (unsigned)i / LANES) + w % PARTS * LANES + (unsigned)i % LANES;
}

INLINE scalar panel_entry(trailing t, int i, int k) {
    return from_complex(
        complex_of(real_of(*panel_word(t, i, PARTS * k)), real_of(*panel_word(t, i, PARTS * k + IS_COMPLEX))));
}

INLINE integer lane_numbers(void) {
    integer numbers;
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        LANE(numbers, lane) = lane;
    return numbers;
}

// Each lane takes the value of the one whose number differs in this bit.
INLINE real exchange_lanes(real x, int bit) {
    real other = x;
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        LANE(other, lane) = LANE(x, lane ^ bit);
    return other;
}

// ---- The panel ----

INLINE void load_panel(trailing t) {
    for (int v = 0; v < t.height; v++) {
        const word *rows[LANES];
        UNROLLED
        for (int lane = 0; lane < LANES; lane++)
            rows[lane] = t.corner + MIN(v * LANES + lane, t.order - 1) * t.pitch;
        flag is_inside = lane_numbers() < t.order - v * LANES;
        for (int k = 0; k < WIDTH; k++) {
            cplx x = complex_constant(0);
            UNROLLED
            for (int lane = 0; lane < LANES; lane++)
                LANE(x.re, lane) = rows[lane][PARTS * k], LANE(x.im, lane) = rows[lane][PARTS * k + IS_COMPLEX];
            t.panel[k * t.height + v] = zero_unless(is_inside, from_complex(x));
        }
    }
}

INLINE void store_panel(trailing t) {
    for (int i = 0; i < t.order; i++) {
        UNROLLED
        for (int w = 0; w < DEPTH; w++)
            t.corner[i * t.pitch + w] = *panel_word(t, i, w);
    }
}

// The first of the largest entries of column k, on or below the diagonal.
INLINE int find_pivot(trailing t, int k) {
    real best = real_of(-1);
    integer row = integer_of(k), rows = lane_numbers() + k / LANES * LANES;
    for (int v = k / LANES; v < t.height; v++, rows += LANES) {
        real size = abs1(t.panel[k * t.height + v]);
        flag is_better = (size > best) & (rows >= k);
        row = choose_integer(is_better, rows, row);
        best = choose(is_better, size, best);
    }
    UNROLLED
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        real other = exchange_lanes(best, distance);
        integer other_row = (integer)exchange_lanes((real)row, distance);
        flag is_better = (other > best) | ((other == best) & (other_row < row));
        row = choose_integer(is_better, other_row, row);
        best = choose(is_better, other, best);
    }
    return (int)MIN(LANE(row, 0), t.order - 1); // a column of NaN loses to the padding
}

// In the panel, and in the whole matrix with the columns that are done.
INLINE void exchange_rows(trailing t, int k, int pivot) {
    UNROLLED
    for (int w = 0; w < DEPTH; w++) {
        word x = *panel_word(t, k, w);
        *panel_word(t, k, w) = *panel_word(t, pivot, w);
        *panel_word(t, pivot, w) = x;
    }
    real *upper = row_vectors(t, k), *lower = row_vectors(t, pivot);
    for (int v = -t.first * PARTS / LANES; v < t.vectors; v++) {
        real x = upper[v];
        upper[v] = lower[v];
        lower[v] = x;
    }
}

INLINE void eliminate_column(trailing t, int k, divisor d) {
    scalar row[WIDTH];
    UNROLLED
    for (int j = k + 1; j < WIDTH; j++)
        row[j] = panel_entry(t, k, j);
    integer rows = lane_numbers() + k / LANES * LANES;
    for (int v = k / LANES; v < t.height; v++, rows += LANES) {
        scalar *x = t.panel + v, multiple = zero_unless(rows > k, divide(x[k * t.height], d));
        x[k * t.height] = choose_scalar(rows > k, multiple, x[k * t.height]);
        UNROLLED
        for (int j = k + 1; j < WIDTH; j++)
            x[j * t.height] = subtract_product(x[j * t.height], multiple, row[j]);
    }
}

// ---- The update. A complex product is two real ones, with a row of U and with i times that row. ----

INLINE real times_i(real x) {
    real swapped = exchange_lanes(x, 1);
    return choose((lane_numbers() & 1) == 0, -swapped, swapped);
}

// U12 = L11⁻¹ A12.
INLINE void finish_rows(trailing t) {
    for (int v = DEPTH / LANES; v < t.vectors; v++) {
        real u[DEPTH];
        UNROLLED
        for (int k = 0; k < WIDTH; k++) {
            real x = row_vectors(t, k)[v];
            UNROLLED
            for (int w = 0; w < PARTS * k; w++)
                x -= t.corner[k * t.pitch + w] * u[w];
            t.packed[v * DEPTH + PARTS * k] = u[PARTS * k] = row_vectors(t, k)[v] = x;
            if (IS_COMPLEX)
                t.packed[v * DEPTH + PARTS * k + IS_COMPLEX] = u[PARTS * k + IS_COMPLEX] = times_i(x);
        }
    }
}

INLINE void update_tile(trailing t, int top, int rows, int left, int vectors) {
    real x[TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (int e = 0; e < rows * vectors; e++)
        x[e / vectors][e % vectors] = row_vectors(t, top + e / vectors)[left + e % vectors];
    UNROLLED
    for (int w = 0; w < DEPTH; w++) {
        UNROLLED
        for (int e = 0; e < rows * vectors; e++)
            x[e / vectors][e % vectors] -=
                t.corner[(top + e / vectors) * t.pitch + w] * t.packed[(left + e % vectors) * DEPTH + w];
    }
    UNROLLED
    for (int e = 0; e < rows * vectors; e++)
        row_vectors(t, top + e / vectors)[left + e % vectors] = x[e / vectors][e % vectors];
}

INLINE void update_rows(trailing t, int top, int rows) {
    int v = DEPTH / LANES;
    for (; v + TILE_VECTORS <= t.vectors; v += TILE_VECTORS)
        update_tile(t, top, rows, v, TILE_VECTORS);
    if (v < t.vectors)
        update_tile(t, top, rows, v, 1);
}

// A22 -= L21 U12.
static void update(trailing t) {
    finish_rows(t);
    int i = WIDTH;
    for (; i + TILE_ROWS <= t.order; i += TILE_ROWS)
        update_rows(t, i, TILE_ROWS);
    for (; i < t.order; i++)
        update_rows(t, i, 1);
}

// ---- The whole ----

static void factor_panel(trailing t, const pivoted_batch *job, int64_t member) {
    load_panel(t);
    UNROLLED
    for (int k = 0; k < WIDTH; k++) {
        if (k + 1 >= t.order)
            break;
        int pivot = find_pivot(t, k);
        divisor d = divisor_of(panel_entry(t, pivot, k));
        exchange_rows(t, k, pivot);
        record_exchange(job, member, t.first + k, t.first + pivot);
        eliminate_column(t, k, d);
    }
    store_panel(t);
}

static trailing take_trailing(arena *memory, int n) {
    trailing t = {.order = n, .vectors = (int)divide_up(PARTS * n, LANES)};
    t.panel = arena_take(memory, WIDTH * divide_up(n, LANES), sizeof(scalar), 0);
    t.packed = arena_take(memory, DEPTH * t.vectors, sizeof(real), 0);
    return t;
}

static void factor_member(int64_t member, void *scratch, const void *argument) {
    const pivoted_batch *job = argument;
    trailing t = take_trailing(&(arena){scratch, 0}, (int)job->a.rows);
    t.corner = (word *)job->a.data + PARTS * member * job->a.batch_stride;
    t.pitch = PARTS * job->a.row_stride;
    for (int i = 0; i < t.order; i++) // the padding is computed on, and subnormal numbers there would be slow
        for (int v = PARTS * t.order / LANES; v < (int)round_up(t.vectors, DEPTH / LANES); v++)
            row_vectors(t, i)[v] =
                choose(lane_numbers() < PARTS * t.order - v * LANES, row_vectors(t, i)[v], real_of(0));
    for (;; t.first += WIDTH, t.order -= WIDTH, t.vectors -= DEPTH / LANES, t.corner += WIDTH * t.pitch + DEPTH) {
        t.height = (int)divide_up(t.order, LANES);
        factor_panel(t, job, member);
        if (t.order <= WIDTH)
            return;
        update(t);
    }
}

pumice_status TYPED(PASTE(factor_rows_in_, VARIANT))(pumice_context *ctx, const pivoted_batch *job) {
    arena measure = {NULL, 0};
    take_trailing(&measure, (int)job->a.rows);
    double n = (double)job->a.rows;
    return run_with_scratch(ctx, job->a.batch, threads_for_members(job->a.batch, n * n * n / 3), measure.used,
                            factor_member, job);
}
