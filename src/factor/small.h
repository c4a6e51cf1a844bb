// The factorisations of a matrix that one team holds whole: load and scale it, reduce it, judge it, store the result.
#pragma once

#include "factor/small_store.h"
#if ON_GPU
#include "factor/in_registers.h"
#endif

// Up to this order, growth cannot reach the bound.
#define GROWTHLESS_ORDER 4

TEAM_FUNCTION void conclude_small(team t, const small_job *job, members m, flag wanted, integer status, integer minor) {
    bool reports_minor = job->operation == SMALL_CHOLESKY;
    flag has_failed = wanted & (status != (int)PUMICE_OK);
    if (cohort_any(has_failed)) {
        team_sync(t);
        store_nan(t, &job->x, m, has_failed);
        if (!reports_minor && job->operation != SMALL_LU)
            store_nan(t, &job->y, m, has_failed);
    }
    for (int lane = 0; t.rank == 0 && lane < LANES && lane < m.count; lane++) {
        if (!LANE(wanted, lane))
            continue;
        report_status(job->statuses, m.first + lane, (int32_t)LANE(status, lane));
        if (reports_minor && job->y.data)
            ((int32_t *)job->y.data)[entry_index(&job->y, m.first + lane, 0, 0)] =
                LANE(status, lane) == PUMICE_NOT_POSITIVE_DEFINITE ? (int32_t)LANE(minor, lane) : 0;
    }
}

// Returns which of the wanted members grew in elimination, and were left unfinished.
TEAM_FUNCTION flag attempt(team t, const small_job *job, members m, small_work work, flag wanted, bool by_reflections) {
    augmented w = work.w;
    small_operation operation = job->operation;
    bool is_general = operation == SMALL_SOLVE || operation == SMALL_DETERMINANT || operation == SMALL_CONDITION;
    bool is_qr = operation == SMALL_QR;
    flag finite = load_system(t, job, m, w), has_grown = flag_of(false), overflows = flag_of(false);
    real norm = operation == SMALL_CONDITION ? normalise(t, w) : real_of(0);
    if (is_definite(job))
        scale_symmetrically(t, work);
    else if (operation != SMALL_TRIANGULAR_INVERSE)
        scale_rows(t, is_qr ? transposed(w.a) : w.a, w.order, w.rows, is_qr ? w.rows : w.columns, work.exponents);
    if (operation == SMALL_LU)
        scale_rows(t, transposed(w.a), w.order, w.rows, w.rows, work.exponents + slot(t, w.order));

    real sign = real_of(1);
    if (by_reflections)
        sign = triangularise(t, w, work.values);
#if ON_GPU
    else if (w.in_registers)
        eliminate_in_registers(w);
#endif
    else if (operation != SMALL_TRIANGULAR_INVERSE)
        sign = eliminate(t, w, is_definite(job));
    if (is_general && !by_reflections && w.order > GROWTHLESS_ORDER)
        has_grown = finite & wanted & upper_exceeds(t, w, (word)(HARMLESS_GROWTH * w.order));
    wanted &= unless(has_grown);

    integer minor = is_qr || operation == SMALL_DETERMINANT ? integer_of(0) : failing_minor(t, work, is_definite(job));
    if (has_right_sides(job))
        substitute_back(t, w);
    if (operation == SMALL_CONDITION) {
        store_condition(t, job, m, w, norm, minor > 0, wanted);
        minor = integer_of(0);
    } else if (has_right_sides(job)) {
        overflows = store_solution(t, job, m, work, wanted);
    } else if (operation == SMALL_CHOLESKY) {
        store_cholesky(t, job, m, work);
    } else if (operation == SMALL_LU) {
        overflows = store_lu(t, job, m, work);
    } else if (is_qr) {
        overflows = store_qr(t, job, m, work);
    } else {
        store_determinant(t, job, m, work, sign, wanted);
    }
    integer status = first_failure(integer_of(PUMICE_OK), unless(finite), PUMICE_NOT_FINITE);
    status = first_failure(status, minor > 0, is_definite(job) ? PUMICE_NOT_POSITIVE_DEFINITE : PUMICE_SINGULAR);
    conclude_small(t, job, m, wanted, first_failure(status, overflows, PUMICE_OVERFLOW), minor);
    return has_grown;
}

// The commonest job, one right-hand side, with constants in place of its options and its order.
INLINE bool is_plain_solve(const small_job *job) {
    return job->operation == SMALL_SOLVE && job->b.data && job->x.columns == 1 && !job->conjugates && !job->is_repair;
}

INLINE small_job as_plain_solve(small_job job, int order) {
    job.operation = SMALL_SOLVE;
    job.a.rows = job.a.columns = job.b.rows = job.x.rows = order;
    job.b.columns = job.x.columns = 1;
    job.conjugates = job.is_repair = false;
    job.y.data = NULL;
    return job;
}

TEAM_FUNCTION void run_small(team t, const small_job *job, members m, arena memory, bool in_registers) {
    small_work work = take_small_work(&memory, t, job);
    work.w.in_registers = in_registers;
    integer codes = integer_of(job->is_repair ? PUMICE_OK : NEEDS_REPAIR);
    for (int lane = 0; job->is_repair && lane < LANES && lane < m.count; lane++)
        LANE(codes, lane) = job->statuses.codes[m.first + lane];
    flag wanted = codes == NEEDS_REPAIR;
    NOT_UNROLLED
    for (bool by_reflections = job->is_repair || job->operation == SMALL_QR; cohort_any(wanted);
         by_reflections = true) {
        wanted = attempt(t, job, m, work, wanted, by_reflections);
        team_sync(t);
        if (job->a.rows <= GROWTHLESS_ORDER)
            break;
    }
}
