// A caller's preconditioner, checked and ready to apply.
#pragma once

#include "ilu/ilu.h"
#include "krylov/cg.h"

typedef struct {
    combination inverse;
    triangular_job triangles[2];
    int sweeps; // 0 for substitution
} prepared_preconditioner;

// `k` refers to `prepared` and `memory`, and has no function if there is nothing to apply.
pumice_status prepare_preconditioner(workbench *bench, scratch *memory, const pumice_preconditioner *given,
                                     const combination *m, prepared_preconditioner *prepared, preconditioner *k);
