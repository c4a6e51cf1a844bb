// The steps of job.h. A thread owns whole columns, so only products and solves need a barrier before them.
#pragma once

#include "core/anchor.h"
#include "derivative/job.h"
#include "factor/eliminate.h"

#if ON_GPU
#include "derivative/in_registers.h"
#endif

// Rows of a product that share each load of its right factor, unless a thread holds the whole column.
#define PRODUCT_ROWS 4
#define MOST_PRODUCT_ROWS (ON_GPU ? WARP_WIDTH : PRODUCT_ROWS)

// A member's squares: the first, and the distance to the next. On the GPU a team gives them room for its own size,
// which the compiler knows. What lies beyond the order n is never set, and reaches no result.
typedef struct {
    square first;
    int64_t spacing;
    int n;
    scalar *values; // a team's copy of the eigenvalues
    int *pivot_rows;
} squares;

TEAM_INLINE square square_named(squares s, int name, bool is_transposed) {
    s.first.data += name * s.spacing;
    return is_transposed ? transposed(s.first) : s.first;
}

// Side by side on the CPU, as elimination wants them. On the GPU they follow one another, so that their pitch is a
// constant; an odd one keeps the rows of a team on different banks.
INLINE squares take_squares(arena *memory, team t, const derivative_job *job) {
    int n = ON_GPU ? t.size : job->n, pitch = (ON_GPU ? n : job->squares * n) | 1;
    int *pivot_rows = (int *)arena_take(memory, (size_t)ON_GPU * n * t.seats, sizeof(int), t.seat);
    scalar *values = (scalar *)arena_take(memory, (size_t)n * t.seats, sizeof(scalar), t.seat);
    size_t rows = ON_GPU ? job->squares * n : n;
    scalar *entries = (scalar *)arena_take(memory, rows * pitch * t.seats, sizeof(scalar), t.seat);
    squares s = {{entries, (offset)pitch * t.seats, t.seats},
                 (int64_t)n * (ON_GPU ? pitch : 1) * t.seats,
                 job->n,
                 values,
                 pivot_rows};
    return s;
}

TEAM_INLINE squares squares_in_memory(const derivative_job *job, int64_t member) {
    int64_t size = (int64_t)job->n * job->n;
    squares s = {
        {(scalar *)job->memory + member * size, job->n, 1}, size * job->operands[VECTORS].batch, job->n, NULL, NULL};
    return s;
}

TEAM_INLINE scalar entry_of(const derivative_job *job, int which, members m, int i, int j) {
    const pumice_matrix *a = &job->operands[which];
    if (!a->data)
        return constant(0);
    return from_complex(load_parts(a, m, integer_of(i), integer_of(j), IS_COMPLEX && is_complex_type(a->type)));
}

TEAM_INLINE scalar eigenvalue(const derivative_job *job, members m, squares s, bool is_team, int i) {
    return is_team ? s.values[i * s.first.column_stride] : entry_of(job, VALUES, m, i, 0);
}

TEAM_INLINE void set_entry(const derivative_job *job, int which, members m, int i, int j, scalar x) {
    const pumice_matrix *a = &job->operands[which];
    store_parts(a, m, flag_of(true), i, integer_of(j), to_complex(x), IS_COMPLEX && is_complex_type(a->type));
}

// The members that failed, and of which nothing is asked.
TEAM_FUNCTION flag is_left_out(const derivative_job *job, members m) {
    flag is_out = unless(is_finite_scalar(entry_of(job, VECTORS, m, 0, 0)));
    NOT_UNROLLED
    for (int which = OF_A; any_lane(is_out) && which < DERIVATIVE_OPERANDS; which++) {
        for (int i = 0; !is_result(job, which) && any_lane(is_out) && i < job->operands[which].rows; i++) {
            NOT_UNROLLED
            for (int j = 0; j < job->operands[which].columns; j++)
                is_out &= abs1(entry_of(job, which, m, i, j)) == 0;
        }
    }
    return is_out;
}

// A defective matrix may have exactly dependent eigenvectors. A change within their rounding error parts them.
TEAM_INLINE scalar nudged(scalar x) {
    return add(scale(x, real_of(1 + 2 * EPSILON)), constant(1 / MATH(sqrt)(LARGEST_WORD)));
}

// A lane at a time, so that no vector is put together from its words.
TEAM_INLINE void load_lanes(const pumice_matrix *a, members m, bool is_adjoint, bool is_complex, square to, int n,
                            int j) {
    int64_t stride = is_adjoint ? a->column_stride : a->row_stride;
    for (int lane = 0; lane < LANES && lane < m.count; lane++) {
        int64_t first = entry_index(a, m.first + lane, is_adjoint ? j : 0, is_adjoint ? 0 : j);
        UNROLLED_BY_4
        for (int i = 0; i < n; i++) {
            word_pair x = {0, 0};
            if (is_complex)
                x = ((const word_pair *)a->data)[first + i * stride];
            else
                x.re = ((const word *)a->data)[first + i * stride];
#if IS_COMPLEX
            LANE(at(to, i, j)->re, lane) = x.re, LANE(at(to, i, j)->im, lane) = is_adjoint ? -x.im : x.im;
#else
            LANE(*at(to, i, j), lane) = x.re;
#endif
        }
    }
}

TEAM_INLINE void load_column(const derivative_job *job, rule_step step, members m, squares s, bool is_team, int j) {
    square to = square_named(s, step.to, false);
    bool is_given = step.left < DERIVATIVE_OPERANDS, is_adjoint = !is_team && step.is_left_adjoint;
    if (!is_given || m.count < LANES) {
        UNROLLED_BY_4
        for (int i = 0; i < s.n; i++)
            *at(to, i, j) = constant(i == j && (step.left == IDENTITY || step.left == VECTORS));
    }
    if (!is_given)
        return;
    const pumice_matrix *a = &job->operands[step.left];
    if (IS_COMPLEX && is_complex_type(a->type))
        load_lanes(a, m, is_adjoint, true, to, job->n, j);
    else
        load_lanes(a, m, is_adjoint, false, to, job->n, j);
    if (step.left == VECTORS && !job->is_hermitian)
        *at(to, j, j) = nudged(*at(to, j, j));
}

TEAM_FUNCTION void store_column(const derivative_job *job, int which, members m, square from, int j) {
    const pumice_matrix a = job->operands[which];
    flag is_kept = unless(is_left_out(job, m));
    bool is_mirrored = job->is_hermitian && job->is_reverse, is_complex = IS_COMPLEX && is_complex_type(a.type);
    for (int i = 0, n = job->n; i < n; i++) {
        scalar x = *at(from, i, j);
        if (is_mirrored)
            x = add(scale(x, real_of(0.5)), scale(conjugate(*at(from, j, i)), real_of(0.5)));
        store_parts(&a, m, flag_of(true), i, integer_of(j), to_complex(zero_unless(is_kept, x)), is_complex);
    }
}

// The row of a column's anchor, or -1. The slack allows for rounding since.
TEAM_FUNCTION integer find_anchor(square v, int n, int j) {
    real largest = real_of(0);
    UNROLLED_BY_4
    for (int i = 0; i < n; i++)
        largest = real_max(largest, largest_part(*at(v, i, j)));
    real unit = unit_scale(largest), most = real_of(0);
    UNROLLED_BY_4
    for (int i = 0; i < n; i++)
        most = real_max(most, abs_squared(scale(*at(v, i, j), unit)));
    real least = real_sqrt(most) * (ANCHOR_FRACTION - 8 * EPSILON);
    integer anchor = integer_of(-1);
    UNROLLED_BY_4
    for (int i = n - 1; i >= 0; i--) {
        cplx x = to_complex(*at(v, i, j));
        anchor = choose_integer((x.im == 0) & (x.re * unit >= least), integer_of(i), anchor);
    }
    return anchor;
}

// Forward, x -= v (Re v^H x + i Im x_k / v_k) for the anchor k. For eigh, DIVIDE keeps the length.
TEAM_FUNCTION void project_column(const derivative_job *job, square v, square x, int n, int j) {
    integer anchor = find_anchor(v, n, j);
    scalar overlap = constant(0);
    real height = real_of(INFINITY), lift = real_of(0);
    UNROLLED_BY_4
    for (int i = 0; i < n; i++) {
        overlap = add_product(overlap, conjugate(*at(v, i, j)), *at(x, i, j));
        height = choose(anchor == i, real_part(*at(v, i, j)), height);
        lift = choose(anchor == i, to_complex(*at(x, i, j)).im, lift);
    }
    real stretch = job->is_hermitian ? real_of(0) : real_part(overlap);
    real turn = (job->is_reverse ? to_complex(overlap).im : lift) / height;
    scalar along = from_complex(complex_of(stretch, job->is_reverse ? real_of(0) : turn));
    scalar at_anchor = from_complex(complex_of(real_of(0), job->is_reverse ? turn : real_of(0)));
    UNROLLED_BY_4
    for (int i = 0; i < n; i++)
        *at(x, i, j) =
            subtract(subtract_product(*at(x, i, j), *at(v, i, j), along), zero_unless(anchor == i, at_anchor));
}

// Within a cluster, vectors do not turn into one another, and share alike what B's change asks of them.
TEAM_INLINE void divide_column(const derivative_job *job, members m, squares s, bool is_team, int j) {
    square y = square_named(s, Y, false), x = square_named(s, X, false);
    int n = s.n;
    real largest = real_of(0), sign = real_of(job->pencil == PUMICE_BAX_LAMBDA_X ? -1 : 1); // d(B⁻¹) = -B⁻¹ dB B⁻¹
    UNROLLED_BY_4
    for (int i = 0; i < n; i++)
        largest = real_max(largest, largest_part(eigenvalue(job, m, s, is_team, i)));
    real unit = balancing_power(largest), width = (word)job->cluster_width * (largest * unit);
    scalar own = eigenvalue(job, m, s, is_team, j), change = job->is_reverse ? entry_of(job, OF_VALUES, m, j, 0) : own;
    UNROLLED_BY_4
    for (int i = 0; i < n; i++) {
        scalar other = eigenvalue(job, m, s, is_team, i), gap = subtract(scale(own, unit), scale(other, unit));
        flag is_apart = unless(abs_squared(gap) <= width * width);
        scalar by_gap = zero_unless(is_apart, inverse(conjugate_if(job->is_reverse, gap))), given = *at(y, i, j);
        real weight = job->pencil == PUMICE_ABX_LAMBDA_X ? real_part(other) : -real_part(own);
        real of_b = sign * choose(is_apart, weight * unit * real_part(by_gap), real_of(-0.5));
        scalar result = scale(multiply(given, by_gap), unit);
        if (job->is_reverse) {
            scalar diagonal = i == j ? change : constant(0);
            result = add(result, diagonal);
            if (job->is_hermitian)
                *at(x, i, j) = add(scale(given, of_b), scale(diagonal, sign * weight));
        } else {
            scalar part = job->is_hermitian ? *at(x, i, j) : constant(0);
            result = job->is_hermitian ? add(result, scale(part, of_b)) : result;
            change = i == j ? add(given, scale(part, sign * weight)) : change;
        }
        *at(y, i, j) = result;
    }
    if (!job->is_reverse && job->operands[OF_VALUES].data)
        set_entry(job, OF_VALUES, m, j, 0, zero_unless(unless(is_left_out(job, m)), change));
}

TEAM_INLINE void run_on_column(const derivative_job *job, rule_step step, members m, squares s, bool is_team, int j) {
    if (step.kind == LOAD)
        load_column(job, step, m, s, is_team, j);
    else if (step.kind == STORE)
        store_column(job, step.to, m, square_named(s, step.left, false), j);
    else if (step.kind == DIVIDE)
        divide_column(job, m, s, is_team, j);
    else if (IS_COMPLEX)
        project_column(job, square_named(s, V, false), square_named(s, X, false), s.n, j);
}

// A^H B is the conjugate of A^T conj(B), which keeps conjugation out of the inner loop's left factor. On the GPU the
// result may take the place of the right factor.
TEAM_INLINE void multiply_column(team t, rule_step step, bool is_left_adjoint, squares s, int j) {
    square a = square_named(s, step.left, is_left_adjoint), b = square_named(s, step.right, step.is_right_adjoint);
    const int n = s.n, room = ON_GPU ? t.size : n, height = ON_GPU ? room : PRODUCT_ROWS;
    for (int i = 0; i < room; i += height) {
        const scalar *rows[MOST_PRODUCT_ROWS];
        scalar sums[MOST_PRODUCT_ROWS];
        UNROLLED
        for (int r = 0; r < height; r++)
            rows[r] = at(a, MIN(i + r, room - 1), 0), sums[r] = constant(0);
        NOT_UNROLLED
        for (int k = 0; k < n; k++) {
            scalar factor = conjugate_if(is_left_adjoint != step.is_right_adjoint, *at(b, k, j));
            UNROLLED
            for (int r = 0; r < height; r++)
                sums[r] = add_product(sums[r], rows[r][k * a.column_stride], factor);
        }
        UNROLLED
        for (int r = 0; r < height; r++)
            if (i + r < room)
                *at(square_named(s, step.to, false), i + r, j) = conjugate_if(is_left_adjoint, sums[r]);
    }
}

// On the GPU it only inverts, and leaves the product.
TEAM_INLINE void solve_with_vectors(team t, rule_step step, squares s) {
    square v = square_named(s, V, step.is_left_adjoint), to = square_named(s, step.left, false);
#if ON_GPU
    invert_in_registers(t, s.n, v, step.is_left_adjoint, to, s.pivot_rows);
#else
    for (int i = 0; i < s.n; i++) {
        for (int j = 0; j <= i; j++) { // in pairs, as V may be transposed where it lies
            scalar lower = *at(v, i, j), upper = *at(v, j, i);
            *at(to, i, j) = conjugate_if(step.is_left_adjoint, lower);
            *at(to, j, i) = conjugate_if(step.is_left_adjoint, upper);
        }
    }
    augmented system = {to, s.n, s.n, 2 * s.n};
    eliminate(t, system, false);
    substitute_back(t, system);
#endif
}

TEAM_FUNCTION void run_rule(team t, const derivative_job *job, members m, arena memory) {
    squares s = take_squares(&memory, t, job);
    for (int j = t.rank; j < s.n; j += t.size)
        s.values[slot(t, j)] = entry_of(job, VALUES, m, j, 0);
    NOT_UNROLLED
    for (int k = 0; k < job->step_count; k++) {
        rule_step step = job->steps[k];
        if (step.kind == SOLVE) {
            solve_with_vectors(t, step, s);
            if (!ON_GPU)
                continue;
            step.kind = MULTIPLY, step.right = step.to, step.is_left_adjoint = false;
        }
        for (int j = t.rank; j < s.n; j += t.size) {
            if (step.kind != MULTIPLY)
                run_on_column(job, step, m, s, true, j);
            else if (step.is_left_adjoint)
                multiply_column(t, step, true, s, j);
            else
                multiply_column(t, step, false, s, j);
        }
        team_sync(t);
    }
}

// For a job with its own memory.
TEAM_FUNCTION void run_column_steps(const derivative_job *job, int64_t member, int j) {
    members m = {member, 1};
    NOT_UNROLLED
    for (int k = 0; k < job->step_count; k++)
        run_on_column(job, job->steps[k], m, squares_in_memory(job, member), false, j);
}
