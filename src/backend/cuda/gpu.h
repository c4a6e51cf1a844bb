// What the files of the CUDA back end and the kernel launchers share.
#pragma once

#include <cuda_runtime_api.h>

#include "backend/backend.h"

BEGIN_C

// A context's hold on one GPU.
typedef struct gpu_link {
    int ordinal, previous_ordinal;
    int processors, shared_bytes; // multiprocessors, and the most shared memory that a block can have
    cudaMemPool_t pool;
    int32_t *failure_flag;
    void *cublas;
} gpu_link;

pumice_status check_cuda(pumice_context *ctx, cudaError_t error);

pumice_status gpu_copy(pumice_context *ctx, pumice_matrix from, pumice_matrix to);

pumice_status cublas_gemm(pumice_context *ctx, const gemm_call *call);
void describe_cublas(pumice_context *ctx, pumice_description *description);
void close_cublas(gpu_link *gpu);

END_C
