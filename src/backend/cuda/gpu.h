// What the files of the CUDA back end and the kernel launchers share.
#pragma once

#include <cuda_runtime_api.h>

#include "backend/backend.h"

BEGIN_C

#define SIDE_STREAMS 4

// A context's hold on one GPU.
typedef struct gpu_link {
    int ordinal, previous_ordinal, depth; // one routine may enter another
    int processors, shared_bytes;         // multiprocessors, and the most shared memory that a block can have
    cudaMemPool_t pool;
    int32_t *failure_flag;
    char *pinned; // for long transfers
    bool has_clusters;
    cudaStream_t side_streams[SIDE_STREAMS];
    cudaEvent_t event;
    void *cublas[1 + SIDE_STREAMS], *cusolver;
} gpu_link;

pumice_status check_cuda(pumice_context *ctx, cudaError_t error);
// For a failure of cuBLAS or cuSOLVER, which give several statuses to a lack of memory.
pumice_status library_failed(pumice_context *ctx, const char *library, int result, bool is_allocation);
// CUDA loads a kernel at its first launch. If the GPU is full then, the kernel fails for the rest of the process.
pumice_status check_room_for_kernel(pumice_context *ctx, const void *kernel);
pumice_status check_room_for_library(pumice_context *ctx);

// The blocks that may wait for one another.
int resident_blocks(const pumice_context *ctx);

// Streams for work that overlaps with the caller's; the first has the highest priority. A routine points ctx->stream at
// one for a while, and before it returns restores the caller's and makes that follow them.
pumice_status side_stream(pumice_context *ctx, int number, void **stream);
// Work queued on `later` from now on waits for what has been queued on `earlier` so far.
pumice_status order_streams(pumice_context *ctx, void *earlier, void *later);
// 0 for the caller's stream, 1 + its number for a side stream.
int stream_number(const pumice_context *ctx);
void close_streams(gpu_link *gpu);

pumice_status gpu_transfer(pumice_context *ctx, const void *from, void *to, size_t bytes);
pumice_status gpu_copy(pumice_context *ctx, pumice_matrix from, pumice_matrix to);

pumice_status cublas_blas(pumice_context *ctx, const blas_call *call);
pumice_status use_cublas_table(const pumice_routine_table *table);
bool has_cublas_routine(const char *name);
void describe_cublas(pumice_context *ctx, pumice_description *description);
void close_cublas(gpu_link *gpu);

// For each column-major member: a becomes R and the reflectors, or with `forms_q` the reflectors become Q.
pumice_status cusolver_qr(pumice_context *ctx, pumice_matrix a, pumice_matrix tau, bool forms_q);
void close_cusolver(gpu_link *gpu);

END_C
