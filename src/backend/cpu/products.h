// The back end's BLAS operations on the CPU.
#pragma once

#include "backend/backend.h"
#include "backend/cpu/blas.h"

pumice_status cpu_blas(pumice_context *ctx, const blas_call *call);

// Runs body(member, thread, argument), which calls the loaded library, for each member of a batch. The threads go
// either to the members or to the library, never to both. The work is in multiply-adds.
void for_each_member(int64_t batch, double work_per_member, void (*body)(int64_t, int, void *), void *argument);
