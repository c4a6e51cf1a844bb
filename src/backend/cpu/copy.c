#include "backend/cpu/copy.h"

#include <stdlib.h>
#include <string.h>

#include "backend/cpu/products.h"
#include "core/arena.h"

// A copy that crosses the source's lines takes this many at a time, which stay in the cache.
#define STRIP 16
// A thread takes about this many entries at a time.
#define PART_ENTRIES 65536

static bool is_by_columns(pumice_matrix a) {
    return a.columns == 1 || (a.rows > 1 && llabs(a.row_stride) < llabs(a.column_stride));
}

// Along the destination's rows.
INLINE void copy_strips(pumice_matrix from, pumice_matrix to, int64_t size) {
    int64_t width = is_by_columns(from) ? STRIP : to.columns;
    for (int64_t member = 0; member < to.batch; member++) {
        for (int64_t left = 0; left < to.columns; left += width) {
            for (int64_t i = 0, count = MIN(width, to.columns - left); i < to.rows; i++) {
                char *target = (char *)to.data + size * entry_index(&to, member, i, left);
                const char *source = (const char *)from.data + size * entry_index(&from, member, i, left);
                for (int64_t k = 0; k < count; k++)
                    memcpy(target + size * k * to.column_stride, source + size * k * from.column_stride, size);
            }
        }
    }
}

void copy_on_this_thread(pumice_matrix from, pumice_matrix to) {
    if (!to.data)
        return;
    if (is_by_columns(to))
        from = transpose(from), to = transpose(to);
    int64_t size = (int64_t)pumice_type_size(to.type);
    if (size == 4) // a constant size makes each memcpy one move
        copy_strips(from, to, 4);
    else if (size == 8)
        copy_strips(from, to, 8);
    else if (size == 16)
        copy_strips(from, to, 16);
    else
        copy_strips(from, to, size);
}

typedef struct {
    pumice_matrix from, to;
    int64_t members, rows, columns; // of a part
    int64_t down, across;           // the parts of a member
} copy_job;

static pumice_matrix part_of(const copy_job *job, pumice_matrix a, int64_t item) {
    int64_t first = item / job->across / job->down * job->members;
    int64_t top = item / job->across % job->down * job->rows, left = item % job->across * job->columns;
    return block_of(pumice_members(a, first, MIN(job->members, a.batch - first)), top, left,
                    MIN(job->rows, a.rows - top), MIN(job->columns, a.columns - left));
}

static void copy_part(int64_t item, int thread, void *argument) {
    const copy_job *job = argument;
    copy_on_this_thread(part_of(job, job->from, item), part_of(job, job->to, item));
    (void)thread;
}

pumice_status copy_on_cpu(pumice_context *ctx, pumice_matrix from, pumice_matrix to) {
    double entries = (double)to.rows * (double)to.columns * (double)to.batch;
    if (entries <= PART_ENTRIES) {
        copy_on_this_thread(from, to);
        return PUMICE_OK;
    }
    if (is_by_columns(to))
        from = transpose(from), to = transpose(to);
    copy_job job = {from, to, divide_up(PART_ENTRIES, to.rows * to.columns)};
    job.columns = MIN(to.columns, PART_ENTRIES / MIN(to.rows, STRIP)), job.rows = PART_ENTRIES / job.columns;
    job.down = divide_up(to.rows, job.rows), job.across = divide_up(to.columns, job.columns);
    for_each_part(1, divide_up(to.batch, job.members) * job.down * job.across, entries, copy_part, &job);
    return (void)ctx, PUMICE_OK;
}
