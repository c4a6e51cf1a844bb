// One chunk of a call on matrices that a team takes whole, as the CPU and the GPU receive it.
#pragma once

#include "backend/batch.h"
#include "backend/cpu/variants.h"

BEGIN_C

// A status for use within a call: elimination has grown, and the member is to be done again in another way.
#define NEEDS_REPAIR 100

typedef enum {
    SMALL_SOLVE,              // x = a⁻¹ b, or a⁻¹ without b
    SMALL_DEFINITE_SOLVE,     // likewise, from the upper half
    SMALL_CONDITION,          // x = ‖a‖₁ ‖a⁻¹‖₁
    SMALL_TRIANGULAR_INVERSE, // of the upper half
    SMALL_CHOLESKY,           // x^H x = a, from the upper half; y gets the failing minor
    SMALL_DETERMINANT,        // x gets the sign, y the logarithm
    SMALL_LU,                 // x gets the triangles, and y the pivots
    SMALL_QR                  // x y = a
} small_operation;

typedef struct {
    small_operation operation;
    pumice_matrix a, b, x, y;
    status_sink statuses;
    bool conjugates, is_unit; // of a
    bool is_repair;           // only the members that need it, by reflections
} small_job;

typedef pumice_status small_solver(pumice_context *ctx, const small_job *job);
small_solver FOR_EACH_TYPE(small_on_gpu), FOR_EACH_TYPE(small_in_one_lane), FOR_EACH_TYPE(small_in_avx2_lanes),
    FOR_EACH_TYPE(small_in_avx512_lanes);

// Whether teams are the faster for so many members of this size.
bool suits_teams(const pumice_context *ctx, pumice_device device, pumice_type type, int64_t order, int64_t batch);
// Likewise for Cholesky's factor of `a`, or the inverse of its half.
bool triangle_suits_teams(const pumice_context *ctx, pumice_matrix a, small_operation operation);
pumice_status run_small_job(pumice_context *ctx, const small_job *job);

END_C
