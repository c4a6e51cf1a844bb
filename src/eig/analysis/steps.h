// The steps of an analysis, each done by one team for one member or for one window of it.
//
// Reordering is an odd-even merge sort. In a round, windows that tile the diagonal each bring their selected
// eigenvalues to their own top; products then carry the windows' transformations to the rest. Every other round shifts
// the tiling.
#pragma once

#include "eig/analysis/analysis.h"
#include "eig/analysis/swap.h"
#include "eig/prepare.h"
#include "eig/spectrum.h"

typedef enum { FIND_CONDITION, LOAD_FORM, SORT_WINDOW, STORE_FORM } analysis_step;

typedef struct {
    eig_job job;
    analysis_step step;
    pumice_selection select;
    pumice_matrix condition, mask, count;
    char *memory;
    size_t member_bytes;
    int window, shift; // window k starts at row k window - shift
    int *has_moved;
} analysis_run;

// w.places marks the selected rows.
typedef struct {
    eig_work w;
    square turns; // the transformation of the window at row i starts in column i
} reorder_work;

// The host's C code and the kernels both lay this out, and differ in the padding of their structs. So the matrices,
// which the host passes to cuBLAS, come first, and it leaves SLACK_PER_ROW for the rest.
#define SLACK_PER_ROW 32

INLINE reorder_work take_reorder_work(arena *memory, int n, int window) {
    team alone = {0, 1, 0, 1};
    square turns = {(scalar *)arena_take(memory, (size_t)window * n, sizeof(scalar), 0), 1, window};
    reorder_work work = {take_padded_work(memory, alone, n, n | 1), turns};
    return work;
}

INLINE reorder_work reorder_work_of(const analysis_run *run, int64_t member) {
    arena memory = {run->memory + member * run->member_bytes, 0};
    return take_reorder_work(&memory, run->job.n, run->window);
}

INLINE int count_windows(const analysis_run *run) {
    return run->step == SORT_WINDOW ? (int)divide_up(run->job.n + run->shift, run->window) : 1;
}

INLINE int window_start(const analysis_run *run, int k) {
    return MIN(MAX(k * run->window - run->shift, 0), run->job.n);
}

// The transformation, with its spare column, lies in `fast` memory too.
INLINE qr_iteration take_window(arena *fast, int size) {
    qr_iteration qr = {{(scalar *)arena_take(fast, PACKED_SIZE(size), sizeof(scalar), 0), size, 1},
                       (bulge_reflector *)arena_take(fast, size, sizeof(bulge_reflector), 0),
                       {(scalar *)arena_take(fast, (size_t)size * (size + 1), sizeof(scalar), 0), 1, size},
                       true,
                       true};
    return qr;
}

INLINE size_t window_bytes(const analysis_run *run) {
    arena fast = {NULL, 0};
    take_window(&fast, run->step == SORT_WINDOW ? run->window : 0);
    return fast.used;
}

// 1 / |left^H right| for unit vectors.
TEAM_FUNCTION void find_condition(team t, const analysis_run *run, members m) {
    for (int j = t.rank; j < run->job.n; j += t.size) {
        cplx sum = complex_constant(0);
        for (int i = 0; i < run->job.n; i++)
            sum = complex_add_product(sum, complex_conjugate(load_complex(&run->job.left, m, i, j)),
                                      load_complex(&run->job.right, m, i, j));
        real overlap = complex_modulus(sum);
        store_parts(&run->condition, m, true, j, 0, complex_of(overlap > 1 ? 1 : 1 / overlap, 0), false);
    }
}

TEAM_INLINE int32_t *integer_at(const pumice_matrix *a, members m, int i) {
    return (int32_t *)a->data + entry_index(a, m.first, i, 0);
}

TEAM_FUNCTION bool is_selected(const analysis_run *run, members m, eig_work w, int i) {
    cplx value = w.diagonal[i].value;
    if (run->select == PUMICE_SELECT_MASK) {
        int partner = IS_COMPLEX ? i : i + (value.im > 0) - (value.im < 0);
        return *integer_at(&run->mask, m, i) || *integer_at(&run->mask, m, partner);
    }
    if (run->select == PUMICE_SELECT_LEFT_HALF_PLANE || run->select == PUMICE_SELECT_RIGHT_HALF_PLANE)
        return (value.re < 0) == (run->select == PUMICE_SELECT_LEFT_HALF_PLANE);
    real modulus = real_part(scale_widely(from_real(complex_modulus(value)), wide_power_of_two(-w.state->exponent)));
    return (modulus <= 1) == (run->select == PUMICE_SELECT_INSIDE_CIRCLE);
}

// job.a is the Schur form here.
TEAM_FUNCTION void load_form(team t, const analysis_run *run, members m, eig_work w) {
    eig_state state = prepare(t, &run->job, m, w, w.t);
    state.status = run->job.statuses.codes[m.first];
    save_state(t, w, state);
    for (int i = t.rank; run->job.schur_vectors.data && i < w.n; i += t.size)
        for (int j = 0; j < w.n; j++)
            *at(w.z, i, j) = load_scalar(&run->job.schur_vectors, m, i, j);
    read_spectrum(t, w);
    for (int i = t.rank; i < w.n; i += t.size)
        w.places[i] = state.status == PUMICE_OK && is_selected(run, m, w, i);
}

TEAM_INLINE bool joins_row_above(packed h, int i) {
    return !IS_COMPLEX && i > 0 && i < h.n && is_nonzero(*packed_at(h, i, i - 1));
}

// Lifts each selected block of rows first .. end - 1 past the others, until a swap is refused, and counts the swaps.
TEAM_FUNCTION bool lift_selected(team t, const qr_iteration *qr, integer *selected, int first, int end, real floor,
                                 int *swaps) {
    for (int i = first, place = first, size; i < end; i += size) {
        size = 1 + joins_row_above(qr->h, i + 1);
        if (!selected[i])
            continue;
        for (int here = i, above; here > place; here -= above, ++*swaps) {
            above = 1 + joins_row_above(qr->h, here - 1);
            if (!swap_blocks(t, qr, here - above, above, size, floor))
                return false;
            for (int k = 0; t.rank == 0 && k < above + size; k++)
                selected[here - above + k] = k < size;
        }
        place += size;
    }
    return true;
}

// Half of a 2 x 2 block at either end stays where it is.
TEAM_FUNCTION void sort_window(team t, const analysis_run *run, reorder_work work, int k, arena fast) {
    eig_work w = work.w;
    int start = window_start(run, k), size = window_start(run, k + 1) - start;
    int first = start > 0 && is_nonzero(*at(w.t, start, start - 1));
    int end = size - (start + size < w.n && is_nonzero(*at(w.t, start + size, start + size - 1)));
    qr_iteration qr = take_window(&fast, size);
    square in_matrix = square_of(at(w.t, start, start), w.t.row_stride, w.t.column_stride);
    for (int i = t.rank; i < size; i += t.size)
        for (int j = 0; j <= size; j++)
            *at(qr.z, i, j) = constant((word)(i == j));
    pack(t, in_matrix, qr.h);
    bool is_sorted = false;
    int swaps = 0;
    for (int before = -1;
         !is_sorted && swaps > before;) { // a refused swap may succeed once the blocks are standard again
        before = swaps;
        is_sorted = lift_selected(t, &qr, w.places + start, first, end, EPSILON * w.state->largest, &swaps);
        team_sync(t);
        standardise_blocks(t, &qr, true);
        team_sync(t);
    }
    unpack(t, qr.h, size, in_matrix);
    for (int i = t.rank; i < size; i += t.size) {
        for (int j = 0; j < size; j++)
            *at(work.turns, i, start + j) = *at(qr.z, i, j);
    }
    if (t.rank == 0 && swaps > 0)
        *run->has_moved = 1;
    if (t.rank == 0 && !is_sorted)
        w.state->status = PUMICE_INSEPARABLE;
}

TEAM_FUNCTION void store_form(team t, const analysis_run *run, members m, eig_work w) {
    int count = 0;
    for (int i = t.rank; i < w.n; i += t.size)
        count = w.places[i] ? i + 1 : count;
    count = team_max_integer(t, count);
    conclude_iteration(t, &run->job, m, w, *w.state, true);
    if (t.rank == 0 && run->count.data)
        *integer_at(&run->count, m, 0) = w.state->status == PUMICE_OK ? count : 0;
}

// `item` counts the windows of all the members.
TEAM_FUNCTION void run_analysis_step(team t, const analysis_run *run, int64_t item, arena fast) {
    members m = {item / count_windows(run), 1};
    if (run->step == FIND_CONDITION)
        find_condition(t, run, m);
    else if (run->step == LOAD_FORM)
        load_form(t, run, m, reorder_work_of(run, m.first).w);
    else if (run->step == SORT_WINDOW)
        sort_window(t, run, reorder_work_of(run, m.first), (int)(item % count_windows(run)), fast);
    else
        store_form(t, run, m, reorder_work_of(run, m.first).w);
}

BEGIN_C
pumice_status TYPED(run_analysis_on_gpu)(pumice_context *ctx, const analysis_run *run);
END_C
