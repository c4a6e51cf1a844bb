// The CPU's two ways to P A = L U: by LAPACK for a matrix that is stored by columns, and our own for one by rows.
#pragma once

#include "backend/backend.h"

// As for factor_general.
typedef struct {
    pumice_matrix a, order;
    int32_t *exchanges;
} pivoted_batch;

INLINE void record_exchange(const pivoted_batch *job, int64_t member, int64_t k, int64_t pivot) {
    int32_t *order = (int32_t *)job->order.data + member * job->order.batch_stride;
    int32_t row = order[k * job->order.row_stride];
    order[k * job->order.row_stride] = order[pivot * job->order.row_stride];
    order[pivot * job->order.row_stride] = row;
    if (job->exchanges)
        job->exchanges[member] += pivot != k;
}

// Each row starts on a cache line, and has the whole of its last line.
typedef pumice_status row_factoriser(pumice_context *ctx, const pivoted_batch *job);
row_factoriser FOR_EACH_TYPE(factor_rows_in_avx2_lanes), FOR_EACH_TYPE(factor_rows_in_avx512_lanes);
