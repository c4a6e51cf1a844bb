// Rounds the two operands of a product to FP16 or BF16, in one launch. It is bound by memory.
#include "backend/cuda/launch.h"
#include "core/arena.h"
#include "core/narrow.h"
#include "factor/kernels.h"

#define PACK_THREADS 256
#define LINES_PER_THREAD 4

// Seen as width x depth, whichever side of the product it is on.
typedef struct {
    pumice_matrix from, to;
    float scale, imaginary_sign;
    bool is_right, is_along_depth;
    unsigned across, down; // the blocks of a member
    int shift;             // a block is 2^shift threads along the contiguous lines
} packed_operand;

typedef struct {
    packed_operand operands[2];
    unsigned first_blocks;
    int terms;
} pack_arguments;

// The small terms come first, where the tensor cores' truncating sum loses least.
TEAM_INLINE void store_terms(const packed_operand &o, int terms, int64_t member, int i, int k, float x) {
    uint16_t *to = (uint16_t *)o.to.data + entry_index(&o.to, member, i, k);
    if (o.to.type == PUMICE_BFLOAT16) {
        *to = (uint16_t)round_float_to_code(PUMICE_BFLOAT16, x);
        return;
    }
    uint16_t high = (uint16_t)round_float_to_code(PUMICE_FLOAT16, x);
    if (terms == 1) {
        *to = high;
        return;
    }
    uint16_t low = (uint16_t)round_float_to_code(PUMICE_FLOAT16, x - widen_fp16(high));
    int64_t step = (int)o.to.columns / 3 * o.to.column_stride;
    to[0] = o.is_right ? high : low;
    to[step] = o.is_right ? low : high;
    to[2 * step] = high;
}

template <int PARTS> static __global__ void pack(const __grid_constant__ pack_arguments p) {
    bool is_second = blockIdx.x >= p.first_blocks;
    const packed_operand &o = p.operands[is_second];
    unsigned block = blockIdx.x - is_second * p.first_blocks, step = PACK_THREADS >> o.shift;
    int64_t member = block / o.across / o.down;
    int along = (int)((block % o.across << o.shift) + (threadIdx.x & ((1 << o.shift) - 1)));
    int first_line = (int)(block / o.across % o.down * step * LINES_PER_THREAD + (threadIdx.x >> o.shift));
    float x[LINES_PER_THREAD][2] = {};
    UNROLLED
    for (int pass = 0; pass < 2; pass++) { // all the loads come before their first use
        UNROLLED
        for (int h = 0; h < LINES_PER_THREAD; h++) {
            int line = first_line + h * (int)step, i = o.is_along_depth ? line : along,
                k = o.is_along_depth ? along : line;
            if (i >= o.from.rows || k >= o.from.columns)
                continue;
            float re = o.scale * x[h][0], im = o.scale * o.imaginary_sign * x[h][1];
            if (pass == 0) {
                for (int part = 0; part < PARTS; part++)
                    x[h][part] = ((const float *)o.from.data)[PARTS * entry_index(&o.from, member, i, k) + part];
            } else if (PARTS == 1) {
                store_terms(o, p.terms, member, i, k, re);
            } else { // (re, im) on the left meets the rows (re, im) and (-im, re) on the right
                for (int e = 0; e < (o.is_right ? 4 : 2); e++)
                    store_terms(o, p.terms, member, o.is_right ? 2 * i + e / 2 : i, 2 * k + e % 2,
                                e == 0 || e == 3       ? re
                                : e == 1 && o.is_right ? -im
                                                       : im);
            }
        }
    }
}

static packed_operand plan_operand(pumice_matrix from, pumice_matrix to, float scale, bool conjugates, bool is_right) {
    packed_operand o = {from, to, scale, conjugates ? -1.0f : 1.0f, is_right, to.column_stride == 1};
    int64_t length = o.is_along_depth ? from.columns : from.rows, lines = from.rows + from.columns - length;
    for (o.shift = 5; (1 << o.shift) < MIN(length, PACK_THREADS);)
        o.shift++;
    o.across = (unsigned)divide_up(length, 1 << o.shift);
    o.down = (unsigned)divide_up(lines, (PACK_THREADS >> o.shift) * LINES_PER_THREAD);
    return o;
}

pumice_status pack_operands(pumice_context *ctx, const packing *job) {
    packed_operand a = plan_operand(job->a, job->packed_a, job->scale, false, false);
    packed_operand b = plan_operand(transpose(job->b), transpose(job->packed_b), 1, job->conjugates_b, true);
    pack_arguments p = {{a, b}, (unsigned)(job->a.batch * a.across * a.down), job->terms};
    return launch(ctx, is_complex_type(job->a.type) ? pack<2> : pack<1>,
                  p.first_blocks + job->a.batch * b.across * b.down, PACK_THREADS, 0, p);
}
