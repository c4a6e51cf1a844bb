// Tiny batched products on the CPU, where a call of the BLAS costs more than the arithmetic.
#include "backend/cpu/threads.h"
#include "matmul/tiny_steps.h"

#define MEMBERS_PER_ITEM 1024

// With a constant depth, a row of a stays in registers.
INLINE void multiply_members(const tiny_products *job, int64_t first, int64_t end, int depth) {
    const tiny_products p = *job;
    scalar alpha = scalar_of(p.options.alpha), beta = scalar_of(p.options.beta);
    bool conjugates = p.options.conjugates_b; // a conj(b) is conj(conj(a) b)
    for (int64_t member = first; member < end; member++) {
        for (int64_t i = 0; i < p.c.rows; i++) {
            const scalar *a = (const scalar *)p.a.data + entry_index(&p.a, member, i, 0);
            const scalar *b = (const scalar *)p.b.data + entry_index(&p.b, member, 0, 0);
            scalar *c = (scalar *)p.c.data + entry_index(&p.c, member, i, 0), row[CPU_TINY_DEPTH];
            UNROLLED
            for (int k = 0; k < depth; k++)
                row[k] = conjugate_if(p.options.conjugates_a != conjugates, a[k * p.a.column_stride]);
            for (int64_t j = 0; j < p.c.columns; j++, b += p.b.column_stride, c += p.c.column_stride) {
                scalar sum = multiply(row[0], *b);
                UNROLLED
                for (int k = 1; k < depth; k++)
                    sum = add_product(sum, row[k], b[k * p.b.row_stride]);
                store_sum(alpha, conjugate_if(conjugates, sum), beta, c);
            }
        }
    }
}

static void multiply_item(int64_t item, int thread, void *argument) {
    const tiny_products *job = argument;
    int64_t first = item * MEMBERS_PER_ITEM, end = MIN(first + MEMBERS_PER_ITEM, job->c.batch);
    UNROLLED
    for (int depth = 1; depth <= CPU_TINY_DEPTH; depth++)
        if (job->a.columns == depth)
            multiply_members(job, first, end, depth);
    (void)thread;
}

pumice_status TYPED(multiply_tiny_on_cpu)(pumice_context *ctx, const tiny_products *job) {
    int64_t items = divide_up(job->c.batch, MEMBERS_PER_ITEM);
    parallel_for(items, threads_for(items), multiply_item, (void *)job);
    return (void)ctx, PUMICE_OK;
}
