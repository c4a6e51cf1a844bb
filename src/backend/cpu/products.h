// The back end's BLAS operations on the CPU.
#pragma once

#include "backend/backend.h"
#include "backend/cpu/blas.h"
#include "backend/cpu/cohorts.h"

pumice_status cpu_blas(pumice_context *ctx, const blas_call *call);

// That are worth waking for a batch. The work is in multiply-adds.
int threads_for_members(int64_t batch, double work_per_member);
// Runs body(member, thread, argument), which calls the loaded library, for each member of a batch. The threads go
// either to the members or to the library, never to both.
void for_each_member(int64_t batch, double work_per_member, void (*body)(int64_t, int, void *), void *argument);
// Calls body(item, thread, argument) for each of the `parts` of every member, in a pass between such calls.
void for_each_part(int64_t batch, int64_t parts, double entries_per_member, void (*body)(int64_t, int, void *),
                   void *argument);
// Runs a body that calls LAPACK for each member of `a`, with `bytes` of scratch. A call's batch is spread over the
// threads, as far as half a chunk's memory allows; a single matrix leaves them to the library.
pumice_status decompose_members(pumice_context *ctx, pumice_matrix a, int64_t call_batch, size_t bytes, item_body *body,
                                const void *argument);
