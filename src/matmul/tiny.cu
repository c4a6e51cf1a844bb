// Tiny batched products. A thread takes one entry of c, so that a warp reads a few whole members through the cache. It
// is bound by memory.
#include "backend/cuda/launch.h"
#include "core/arena.h"
#include "core/scalar.h"
#include "matmul/tiny.h"

#define TINY_THREADS 256

TEAM_INLINE scalar scalar_of(const double parts[2]) { return from_complex(complex_of((real)parts[0], (real)parts[1])); }

static __global__ void tiny_kernel_of_type(const __grid_constant__ tiny_products p) {
    int columns = (int)p.c.columns, entries = (int)p.c.rows * columns, members = TINY_THREADS / entries;
    int seat = (int)threadIdx.x / entries, i = (int)threadIdx.x % entries / columns, j = (int)threadIdx.x % columns;
    int64_t member = (int64_t)blockIdx.x * members + seat;
    if (seat >= members || member >= p.c.batch)
        return;
    const scalar *a = (const scalar *)p.a.data + entry_index(&p.a, member, i, 0);
    const scalar *b = (const scalar *)p.b.data + entry_index(&p.b, member, 0, j);
    scalar *c = (scalar *)p.c.data + entry_index(&p.c, member, i, j), sum = constant(0),
           beta = scalar_of(p.options.beta);
    UNROLLED_BY_4
    for (int k = 0; k < (int)p.a.columns; k++, a += p.a.column_stride, b += p.b.row_stride)
        sum = add_product(sum, conjugate_if(p.options.conjugates_a, *a), conjugate_if(p.options.conjugates_b, *b));
    sum = multiply(scalar_of(p.options.alpha), sum);
    *c = abs1(beta) == 0 ? sum : add_product(sum, beta, *c);
}

pumice_status TYPED(multiply_tiny)(pumice_context *ctx, const tiny_products *job) {
    int64_t members = TINY_THREADS / (job->c.rows * job->c.columns);
    return launch(ctx, tiny_kernel_of_type, divide_up(job->c.batch, members), TINY_THREADS, 0, *job);
}
