// The state behind a pumice_context, and how a call reports an error.
#pragma once

#include "core/tuning.h"

BEGIN_C

struct pumice_context {
    pumice_device device; // where work runs
    void *stream;
    pumice_allocator allocator;
    pumice_progress progress;
    void *progress_user;
    double chunk_start, chunk_share; // of the call
    tuning_overrides tuning;
    struct gpu_link *gpu; // the CUDA back end's state; a CPU context gets one when it meets data on a GPU
    int64_t failed_member;
    char error[512];
};

// Records the message and returns the status.
pumice_status fail(pumice_context *ctx, pumice_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// Tells the caller how much of the current chunk is done; PUMICE_CANCELLED if it has had enough.
pumice_status report_progress(pumice_context *ctx, double fraction_of_chunk);

#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        pumice_status tried = (call);                                                                                  \
        if (tried != PUMICE_OK)                                                                                        \
            return tried;                                                                                              \
    } while (0)

END_C
