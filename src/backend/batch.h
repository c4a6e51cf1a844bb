// The frame round every batched routine: it checks the operands, cuts the batch into chunks of bounded memory, brings
// each chunk to the device, and collects the statuses.
#pragma once

#include "backend/backend.h"

BEGIN_C

typedef struct {
    int32_t *codes;
    int32_t *any_failure; // optional; it spares the host from reading all the codes of a sound batch
} status_sink;

INLINE void report_status(status_sink sink, int64_t member, int32_t status) {
    sink.codes[member] = status;
    if (status != PUMICE_OK && sink.any_failure)
        *sink.any_failure = 1;
}

typedef enum { INPUT, OUTPUT, UPDATED } operand_role;

typedef struct {
    const char *name;
    pumice_matrix view;
    operand_role role;
    bool needs_gapless; // even on the right device, it is staged
} operand;

#define MAX_OPERANDS 8

typedef struct batch_call {
    operand operands[MAX_OPERANDS]; // the first sets the batch count; unused ones are pumice_none()
    pumice_device device;           // where `run` expects the operands
    bool reads_anywhere;            // `run` takes them where they are
    size_t bytes_per_member;        // of the workspace that `run` acquires
    double work_per_member;         // about n³
    bool has_statuses;
    int32_t *info;
    pumice_device info_location;
    const void *plan;
    pumice_status (*run)(pumice_context *ctx, const struct batch_call *call, const pumice_matrix *chunk,
                         status_sink statuses);
} batch_call;

pumice_status run_batch(pumice_context *ctx, const batch_call *call);

END_C
