// Products that are over before the library has launched its own, and those of a matrix with a vector. An entry of c
// has one thread, or a few neighbours that take its terms in turn. A block has some whole members or a piece of one,
// and reads them through the cache. It is bound by memory.
#include "backend/cuda/launch.h"
#include "core/team.h"
#include "matmul/tiny_steps.h"

#define TINY_THREADS 256

namespace {
struct tiny_launch {
    tiny_products products;
    int sharers;         // of an entry: a power of two
    int members, pieces; // in a block, and of a member; one of them is 1
};
} // namespace

static __global__ void tiny_kernel_of_type(const __grid_constant__ tiny_launch job) {
    const tiny_products &p = job.products;
    unsigned columns = (unsigned)p.c.columns, entries = (unsigned)p.c.rows * columns;
    unsigned thread = blockIdx.x % job.pieces * TINY_THREADS + threadIdx.x, entry = thread >> (__ffs(job.sharers) - 1);
    int seat = (int)(entry / entries), i = (int)(entry % entries / columns), j = (int)(entry % columns);
    int first = (int)thread & (job.sharers - 1);
    int64_t member = (int64_t)(blockIdx.x / job.pieces) * job.members + seat;
    bool has_entry = seat < job.members && member < p.c.batch;
    int64_t in_a = entry_index(&p.a, member, i, first), in_b = entry_index(&p.b, member, first, j);
    scalar sum = constant(0);
    UNROLLED_BY_4
    for (int k = first, depth = has_entry ? (int)p.a.columns : 0; k < depth; k += job.sharers) {
        sum = add_product(sum, conjugate_if(p.options.conjugates_a, ((const scalar *)p.a.data)[in_a]),
                          conjugate_if(p.options.conjugates_b, ((const scalar *)p.b.data)[in_b]));
        in_a += job.sharers * p.a.column_stride, in_b += job.sharers * p.b.row_stride;
    }
    for (int distance = 1; distance < job.sharers; distance *= 2)
        sum = add(sum, from_lane(sum, (int)(threadIdx.x % WARP_WIDTH) ^ distance));
    if (has_entry && first == 0)
        store_sum(scalar_of(p.options.alpha), sum, scalar_of(p.options.beta),
                  (scalar *)p.c.data + entry_index(&p.c, member, i, j));
}

pumice_status TYPED(multiply_tiny)(pumice_context *ctx, const tiny_products *job) {
    int sharers = sharers_of_entry(job);
    int64_t threads = job->c.rows * job->c.columns * sharers;
    int members = (int)MAX(TINY_THREADS / threads, 1), pieces = (int)divide_up(threads, TINY_THREADS);
    return launch(ctx, tiny_kernel_of_type, divide_up(job->c.batch, members) * pieces, TINY_THREADS, 0,
                  tiny_launch{*job, sharers, members, pieces});
}
