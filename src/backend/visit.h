// What a routine that is not a batch does round its work: it holds its device to the end of a scope, and reports
// progress.
#pragma once

#include "backend/backend.h"

BEGIN_C

// The GPU that a call works on or reads from, if any.
typedef struct {
    pumice_context *ctx;
    pumice_device device;
} visit;

void end_visit(visit *v);
#define VISIT(name, context) __attribute__((cleanup(end_visit))) visit name = {context, PUMICE_CPU}
// May be repeated, for each place where an operand lives.
pumice_status visit_device(visit *v, const char *name, pumice_device device);
// Checks one matrix, and visits its device.
pumice_status visit_operand(visit *v, const char *name, pumice_matrix a, bool is_written);

// Gives the caller a chance to cancel.
pumice_status poll_progress(pumice_context *ctx, double fraction_done);

END_C
