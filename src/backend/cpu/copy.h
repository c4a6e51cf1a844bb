// Copies between any two layouts on the host.
#pragma once

#include "backend/backend.h"

pumice_status copy_on_cpu(pumice_context *ctx, pumice_matrix from, pumice_matrix to);
// Nothing happens if `to` has no data.
void copy_on_this_thread(pumice_matrix from, pumice_matrix to);
