// Workspace carved into views, and the host's look at what a device has computed.
#pragma once

#include "backend/backend.h"
#include "core/arena.h"

BEGIN_C

// Acquires what a run over a NULL base has measured, for the same code to carve. The caller releases the base.
pumice_status open_arena(pumice_context *ctx, pumice_device device, arena *memory);
// Gapless and column-major, with the batch and location of `like`.
pumice_matrix take_columns(arena *memory, pumice_matrix like, pumice_type type, int64_t rows, int64_t columns);

// Not while a graph is being captured.
bool can_wait(pumice_context *ctx, pumice_device device);
// Waits for the device.
pumice_status read_back(pumice_context *ctx, pumice_device device, const void *from, void *to, size_t bytes);

END_C
