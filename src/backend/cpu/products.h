// The back end's BLAS operations on the CPU.
#pragma once

#include "backend/backend.h"
#include "backend/cpu/blas.h"

pumice_status cpu_blas(pumice_context *ctx, const blas_call *call);

// That are worth waking for a batch. The work is in multiply-adds.
int threads_for_members(int64_t batch, double work_per_member);
// Runs body(member, thread, argument), which calls the loaded library, for each member of a batch. The threads go
// either to the members or to the library, never to both.
void for_each_member(int64_t batch, double work_per_member, void (*body)(int64_t, int, void *), void *argument);
// Calls body(item, thread, argument) for each of the `parts` of every member, in a pass between such calls.
void for_each_part(int64_t batch, int64_t parts, double entries_per_member, void (*body)(int64_t, int, void *),
                   void *argument);
