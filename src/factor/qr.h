// What the ways to a QR factorisation share. Their job is a SMALL_QR of any size.
#pragma once

#include "factor/small_job.h"

BEGIN_C

// Starts the statuses, and copies `a` with each column brought near 1 by its exponent.
pumice_status copy_equilibrated(pumice_context *ctx, const small_job *job, pumice_matrix exponents,
                                pumice_matrix scaled);

bool suits_panels(const pumice_context *ctx, pumice_matrix a);
pumice_status qr_by_panels(pumice_context *ctx, const small_job *job);

END_C
