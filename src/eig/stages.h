// The stages of the small solver. Each works in `fast` memory of its own and hands over through eig_work, so a GPU
// runs each as a kernel of the shape that suits it, and a CPU core runs them in turn.
#pragma once

#include "eig/francis.h"
#include "eig/hessenberg.h"
#include "eig/prepare.h"
#include "eig/repair.h"

typedef enum { REDUCE, ITERATE, SOLVE_VECTORS, REPAIR_VECTORS } eig_stage;

INLINE scalar *take_reduction(arena *fast, team t, int n) {
    return (scalar *)take_for_team(fast, t, (size_t)n * reduction_row_length(n), sizeof(scalar));
}

// Narrow teams have room for Z beside H. In global memory, each sweep would write all of it through to L2.
#define SEATS_FOR_FAST_Z 16

INLINE bool holds_z(team t) { return FIXED_ORDER || t.seats >= SEATS_FOR_FAST_Z; }

INLINE qr_iteration take_iteration(arena *fast, team t, int n) {
    bool in_registers = t.seats == WARP_WIDTH;
    qr_iteration qr = {
        {(scalar *)take_for_team(fast, t, in_registers ? 0 : PACKED_SIZE(n), sizeof(scalar)), n, t.seats},
        (bulge_reflector *)take_for_team(fast, t, in_registers ? 0 : n, sizeof(bulge_reflector)),
        {NULL, 0, 0},
        false,
        false,
        false};
    if (holds_z(t))
        qr.z = (square){(scalar *)take_for_team(fast, t, (size_t)n * (n + 1), sizeof(scalar)), t.seats,
                        (offset)n * t.seats};
    return qr;
}

INLINE cplx *take_vectors(arena *fast, team t, int n) {
    return (cplx *)take_for_team(fast, t, vector_scratch_size(t, n), sizeof(cplx));
}

// For a whole cohort.
INLINE size_t fast_bytes(eig_stage stage, team t, int n) {
    arena fast = {NULL, 0};
    if (stage == REDUCE)
        take_reduction(&fast, t, n);
    else if (stage == ITERATE)
        take_iteration(&fast, t, n);
    else
        take_vectors(&fast, t, n);
    return fast.used;
}

INLINE size_t work_bytes(team t, int n) {
    arena memory = {NULL, 0};
    take_work(&memory, t, n);
    return memory.used;
}

TEAM_FUNCTION void reduce_stage(team t, const eig_job *job, members m, eig_work w, arena fast) {
    square a = square_of(take_reduction(&fast, t, w.n), slot(t, reduction_row_length(w.n)), slot(t, 1));
    eig_state state = prepare(t, job, m, w, a);
    reduce_to_hessenberg(t, a, w.n, w.t);
    if (needs_vectors(job, w, &state)) {
        accumulate_reflectors(t, a, w.n);
        store_unpermuted(t, w, &state, a);
    }
}

// By the threads that own its rows in the iteration.
TEAM_INLINE void move_z(team t, int n, square from, square to) {
    UNROLLED_IF_FIXED
    for (int i = t.rank; i < n; i += t.size) {
        UNROLLED_BY_4
        for (int j = 0; j < n; j++)
            *at(to, i, j) = *at(from, i, j);
        *at(to, i, n) = constant(0);
    }
}

TEAM_FUNCTION void iterate_stage(team t, const eig_job *job, members m, eig_work w, arena fast) {
#if FIXED_ORDER
    scalar entries[PACKED_SIZE(MAX_REGISTER_ORDER)];
    bulge_reflector log[MAX_REGISTER_ORDER];
    qr_iteration qr = take_iteration(&fast, team_of_block(WARP_WIDTH), w.n);
    qr.h = {entries, w.n, 1}, qr.log = log;
#else
    qr_iteration qr = take_iteration(&fast, t, w.n);
#endif
    qr.z = holds_z(t) ? qr.z : w.z;
    qr.updates_z = needs_vectors(job, w, w.state);
    qr.updates_all = FIXED_ORDER || qr.updates_z || job->schur_form.data;
    if (holds_z(t) && qr.updates_z)
        move_z(t, w.n, w.z, qr.z);
    pack(t, w.t, qr.h);
    flag converged = iterate_to_schur_form(t, &qr, w.state->largest, job->max_sweeps);
    unpack(t, qr.h, qr.updates_all ? w.n : 1, w.t);
    if (holds_z(t) && qr.updates_z)
        move_z(t, w.n, qr.z, w.z);
    conclude_iteration(t, job, m, w, *w.state, converged);
}

TEAM_FUNCTION void solve_vectors_stage(team t, const eig_job *job, members m, eig_work w, vector_scratch s) {
    eig_state state = *w.state;
    if (!needs_vectors(job, w, &state))
        return;
    flag wanted = flag_of(wants_vectors(job)) | state.is_scaled;
    state.needs_repair = solve_eigenvectors(t, job, m, w, &state, wanted, s);
    if (cohort_any(state.needs_repair))
        save_state(t, w, state);
}

TEAM_FUNCTION void run_stage(eig_stage stage, team t, const eig_job *job, members m, eig_work w, arena fast,
                             arena for_vectors) {
    if (w.is_repair && !cohort_any(w.state->needs_repair))
        return;
    if (stage == REDUCE)
        reduce_stage(t, job, m, w, fast);
    else if (stage == ITERATE)
        iterate_stage(t, job, m, w, fast);
    else if (stage == SOLVE_VECTORS)
        solve_vectors_stage(t, job, m, w, vector_scratch_in(take_vectors(&for_vectors, t, w.n), t, w.n));
    else
        repair_eigenvectors(t, job, m, w, vector_scratch_in(take_vectors(&for_vectors, t, w.n), t, w.n));
}

// The order of the stages: as many as stage_count() of these, the last three as the repair pass.
#define FIRST_PASS_STAGES 3

INLINE int stage_count(const eig_job *job) { return may_scale(job) ? 2 * FIRST_PASS_STAGES : job->right.data ? 3 : 2; }

INLINE eig_stage stage_at(int step) {
    return step == 2 * FIRST_PASS_STAGES - 1 ? REPAIR_VECTORS : (eig_stage)(step % FIRST_PASS_STAGES);
}

// Steps first .. end - 1 in turn.
TEAM_FUNCTION void run_steps(int first, int end, team t, const eig_job *job, members m, eig_work w, arena fast,
                             arena for_vectors) {
    NOT_UNROLLED
    for (int step = first; step < end; step++) {
        w.is_repair = step >= FIRST_PASS_STAGES;
        run_stage(stage_at(step), t, job, m, w, fast, for_vectors);
        team_sync(t);
    }
}
