// A context and the memory for one call's results. The caller's arrays are written only when these are known to be
// good, so that the system's routine can still take the problem.
#pragma once

#include "lapack/call.h"

// Of the Hermitian pencil: its factor, values, vectors and count.
#define MAX_BLOCKS 4
// Columns that are fetched and rearranged at a time.
#define PANEL_COLUMNS 256

typedef struct {
    pumice_context *ctx;
    pumice_status status;       // of the first step that failed; those after it do nothing
    const char *reason;         // for a failure that is not the context's
    bool has_overwritten_input; // from then on, the system's routine is no help
    int blocks_used;
    pumice_matrix blocks[MAX_BLOCKS];
    void *fetched;
    size_t fetched_bytes;
} session;

#define STEP(s, call) ((s)->status = (s)->status == PUMICE_OK ? (call) : (s)->status)

// NULL if memory ran out. A device that is absent shows in the status.
session *open_session(pumice_device device);
void close_session(session *s);

// A column-major matrix on the device.
pumice_matrix take(session *s, pumice_type type, int64_t rows, int64_t columns);
// A column-major copy on the host, which lasts until the next. Its data is NULL after a failure.
pumice_matrix fetch(session *s, pumice_matrix from);
// To an array of the caller's that held an input.
void overwrite(session *s, pumice_matrix from, pumice_matrix to);
