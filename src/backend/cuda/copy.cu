// A copy between any two layouts. A thread takes an entry at a time, in the order that makes the writes contiguous;
// it is bound by memory.
#include <stdlib.h>

#include "backend/cuda/launch.h"
#include "core/arena.h"

#define COPY_THREADS 256
#define COPY_BLOCKS_PER_PROCESSOR 16

typedef struct {
    pumice_matrix from, to;
} copy_arguments;

template <int BYTES> struct alignas(BYTES) entry { char bytes[BYTES]; };

template <int BYTES> static __global__ void copy_entries(const __grid_constant__ copy_arguments p) {
    int64_t count = p.to.batch * p.to.rows * p.to.columns, step = (int64_t)gridDim.x * blockDim.x;
    for (int64_t e = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; e < count; e += step) {
        int64_t line = e / p.to.columns, b = line / p.to.rows, i = line % p.to.rows, j = e % p.to.columns;
        ((entry<BYTES> *)p.to.data)[entry_index(&p.to, b, i, j)] =
            ((const entry<BYTES> *)p.from.data)[entry_index(&p.from, b, i, j)];
    }
}

pumice_status gpu_copy(pumice_context *ctx, pumice_matrix from, pumice_matrix to) {
    bool by_columns = llabs(to.row_stride) < llabs(to.column_stride);
    copy_arguments arguments = {by_columns ? transpose(from) : from, by_columns ? transpose(to) : to};
    size_t size = pumice_type_size(to.type);
    int64_t blocks = divide_up(to.batch * to.rows * to.columns, COPY_THREADS);
    return launch(ctx,
                  size == 1   ? copy_entries<1>
                  : size == 2 ? copy_entries<2>
                  : size == 4 ? copy_entries<4>
                  : size == 8 ? copy_entries<8>
                              : copy_entries<16>,
                  MIN(blocks, (int64_t)COPY_BLOCKS_PER_PROCESSOR * ctx->gpu->processors), COPY_THREADS, 0, arguments);
}
