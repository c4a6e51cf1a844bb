// Small products and matrix-vector products in AVX2, where the BLAS would spend as long on its call and its packing,
// or would need a copy of a strided operand. The left factor and the result may have any strides.
#include "backend/cpu/lines.h"
#include "backend/cpu/threads.h"
#include "matmul/tiny_steps.h"

#define TILE_ROWS 4
#define MOST_TILE_STRETCHES 4
#define WORK_PER_ITEM 65536
#define WORDS (1 + IS_COMPLEX)

#if REAL_BITS == 32
#define MASKED_LOAD _mm256_maskload_ps
#else
#define MASKED_LOAD _mm256_maskload_pd
#endif

INLINE stretch_mask first_entries(int64_t count) { return WORD_NUMBERS < (word_bits)(WORDS * MIN(count, STRETCH)); }
INLINE stretch load_some(const scalar *x, stretch_mask mask) { return MASKED_LOAD((const word *)x, (__m256i)mask); }
INLINE stretch alternating(stretch x) { return x * __builtin_convertvector((WORD_NUMBERS & 1) * 2 - 1, stretch); }

INLINE stretch load_apart(const scalar *x, int64_t stride, int64_t count) {
#if IS_COMPLEX && REAL_BITS == 64
    if (count == STRETCH)
        return _mm256_loadu2_m128d((const word *)&x[stride], (const word *)x);
#endif
    stretch found = {0};
    UNROLLED
    for (int k = 0; k < WORDS * STRETCH; k++)
        found[k] = k / WORDS < count ? ((const word *)&x[k / WORDS * stride])[k % WORDS] : 0;
    return found;
}

// One member. The right factor's rows have no gaps, or else it is one column without any.
typedef struct {
    const scalar *a, *b;
    scalar *c;
    int64_t b_pitch;
    bool is_plain; // the sums are the result
} factors;

// With a conjugate left factor, the right one was conjugated instead: conj(a) b is conj(a conj(b)).
INLINE bool is_plain_product(const tiny_products *p) {
    const product_options *o = &p->options;
    return o->alpha[0] == 1 && o->alpha[1] == 0 && o->beta[0] == 0 && o->beta[1] == 0 && !o->conjugates_a;
}

// Out of line, so that the sums stay in registers on the usual way.
static __attribute__((noinline)) void scale_and_store(const product_options *o, stretch sums, scalar *c, int64_t stride,
                                                      int64_t count) {
    scalar alpha = scalar_of(o->alpha), beta = scalar_of(o->beta);
    for (int64_t k = 0; k < count; k++) {
        scalar sum = from_complex(complex_of(sums[WORDS * k], sums[WORDS * k + IS_COMPLEX]));
        store_sum(alpha, conjugate_if(o->conjugates_a, sum), beta, c + k * stride);
    }
}

// A masked store is slow on some processors.
INLINE void store_sums(const tiny_products *p, factors f, stretch sums, scalar *c, int64_t stride, int64_t count) {
    if (!f.is_plain) {
        scale_and_store(&p->options, sums, c, stride, MIN(count, STRETCH));
    } else if (stride == 1 && count >= STRETCH) {
        *stretch_at(c) = sums;
    } else {
        UNROLLED
        for (int k = 0; k < STRETCH; k++) {
            if (k >= count)
                break;
            c[k * stride] = from_complex(complex_of(sums[WORDS * k], sums[WORDS * k + IS_COMPLEX]));
        }
    }
}

// ---- A tile of the result, as a sum of outer products ----

// Only its last stretch may be short.
INLINE void multiply_tile(const tiny_products *p, factors f, int64_t i, int64_t j, int height, int width) {
    const scalar *rows[TILE_ROWS], *b = f.b + j;
    stretch sums[TILE_ROWS * MOST_TILE_STRETCHES];
    stretch_mask mask = first_entries(p->c.columns - j - (width - 1) * STRETCH);
    UNROLLED
    for (int r = 0; r < height; r++)
        rows[r] = f.a + MIN(i + r, p->c.rows - 1) * p->a.row_stride;
    UNROLLED
    for (int k = 0; k < height * width; k++)
        sums[k] = (stretch){0};
    for (int64_t left = p->a.columns, step = p->a.column_stride, at = 0; left > 0; left--, at += step, b += f.b_pitch) {
        UNROLLED
        for (int part = 0; part < WORDS; part++) {
            stretch x[MOST_TILE_STRETCHES];
            UNROLLED
            for (int s = 0; s < width; s++) {
                x[s] = s + 1 < width ? *stretch_at(b + s * STRETCH) : load_some(b + s * STRETCH, mask);
                x[s] = part ? alternating(SWAP_PARTS(x[s])) : x[s];
            }
            UNROLLED
            for (int k = 0; k < height * width; k++)
                sums[k] += ((const word *)&rows[k / width][at])[part] * x[k % width];
        }
    }
    UNROLLED
    for (int k = 0; k < height * width; k++) {
        int64_t row = i + k / width, column = j + k % width * STRETCH;
        if (row < p->c.rows)
            store_sums(p, f, sums[k], f.c + entry_index(&p->c, 0, row, column), p->c.column_stride,
                       p->c.columns - column);
    }
}

INLINE void multiply_by_tiles(const tiny_products *p, factors f) {
    for (int64_t i = 0; i < p->c.rows; i += TILE_ROWS) {
        int64_t j = 0;
        for (; p->c.rows == 1 && j + (MOST_TILE_STRETCHES - 1) * STRETCH < p->c.columns;
             j += MOST_TILE_STRETCHES * STRETCH)
            multiply_tile(p, f, 0, j, 1, MOST_TILE_STRETCHES);
        for (; j + STRETCH < p->c.columns; j += 2 * STRETCH)
            multiply_tile(p, f, i, j, TILE_ROWS, 2);
        if (j < p->c.columns)
            multiply_tile(p, f, i, j, TILE_ROWS, 1);
    }
}

// ---- One column of the result, as inner products ----

// The totals of the words of four stretches.
INLINE stretch totals(stretch a, stretch b, stretch c, stretch d) {
#if REAL_BITS == 32
    stretch halves = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
    return halves + _mm256_permute2f128_ps(halves, halves, 1);
#else
    stretch low = _mm256_hadd_pd(a, b), high = _mm256_hadd_pd(c, d);
    return _mm256_permute2f128_pd(low, high, 0x21) + _mm256_blend_pd(low, high, 0xc);
#endif
}

INLINE void add_inner_products(stretch *sums, const scalar *const *rows, int64_t ahead, int64_t stride, const scalar *b,
                               int64_t k, int64_t count) {
    stretch_mask mask = first_entries(count);
    stretch x = count == STRETCH ? *stretch_at(b + k) : load_some(b + k, mask);
    UNROLLED
    for (int r = 0; r < TILE_ROWS; r++) {
        const scalar *a = rows[r] + k * stride;
        __builtin_prefetch(a + ahead); // the hardware does not foresee the next rows
        stretch y = stride != 1 ? load_apart(a, stride, count) : count == STRETCH ? *stretch_at(a) : load_some(a, mask);
        sums[WORDS * r] += y * (IS_COMPLEX ? -alternating(x) : x);
        if (IS_COMPLEX)
            sums[WORDS * r + 1] += y * (stretch)SWAP_PARTS(x);
    }
}

INLINE void multiply_by_rows(const tiny_products *p, factors f, int64_t stride) {
    for (int64_t i = 0; i < p->c.rows; i += TILE_ROWS) {
        const scalar *rows[TILE_ROWS];
        stretch sums[2 * TILE_ROWS];
        UNROLLED
        for (int r = 0; r < TILE_ROWS; r++)
            rows[r] = f.a + MIN(i + r, p->c.rows - 1) * p->a.row_stride, sums[r] = sums[TILE_ROWS + r] = (stretch){0};
        int64_t k = 0;
        for (; k + STRETCH <= p->a.columns; k += STRETCH)
            add_inner_products(sums, rows, TILE_ROWS * p->a.row_stride, stride, f.b, k, STRETCH);
        if (k < p->a.columns)
            add_inner_products(sums, rows, TILE_ROWS * p->a.row_stride, stride, f.b, k,
                               (p->a.columns - k) & (STRETCH - 1));
        UNROLLED
        for (int part = 0; part < WORDS; part++) {
            int64_t height = TILE_ROWS / WORDS, row = i + part * height;
            if (row < p->c.rows)
                store_sums(p, f, totals(sums[4 * part], sums[4 * part + 1], sums[4 * part + 2], sums[4 * part + 3]),
                           f.c + row * p->c.row_stride, p->c.row_stride, MIN(p->c.rows - row, height));
        }
    }
}

// ---- Members ----

static int64_t work_of(const tiny_products *p) { return p->c.rows * p->c.columns * p->a.columns; }

static void pack(pumice_matrix layout, const scalar *b, bool conjugates, scalar *packed) {
    layout = layout.columns == 1 ? transpose(layout) : layout;
    for (int64_t k = 0; k < layout.rows; k++, b += layout.row_stride)
        for (int64_t j = 0; j < layout.columns; j++)
            *packed++ = conjugate_if(conjugates, b[j * layout.column_stride]);
}

static void multiply_item(int64_t item, int thread, void *argument) {
    (void)thread;
    const tiny_products p = *(const tiny_products *)argument;
    _Alignas(STRETCH_BYTES) scalar packed[PACKED_BYTES / sizeof(scalar)];
    bool packs = must_pack(&p), is_plain = is_plain_product(&p),
         conjugates = p.options.conjugates_a != p.options.conjugates_b;
    int64_t count = divide_up(WORK_PER_ITEM, work_of(&p));
    for (int64_t member = item * count; member < MIN((item + 1) * count, p.c.batch); member++) {
        const scalar *b = (const scalar *)p.b.data + member * p.b.batch_stride;
        if (packs)
            pack(p.b, b, conjugates, packed);
        factors f = {(const scalar *)p.a.data + member * p.a.batch_stride, packs ? packed : b,
                     (scalar *)p.c.data + member * p.c.batch_stride, packs ? p.b.columns : p.b.row_stride, is_plain};
        if (p.c.columns > 1)
            multiply_by_tiles(&p, f);
        else if (p.a.column_stride == 1)
            multiply_by_rows(&p, f, 1);
        else
            multiply_by_rows(&p, f, p.a.column_stride);
    }
}

pumice_status TYPED(multiply_small_on_cpu)(pumice_context *ctx, const tiny_products *job) {
    int64_t items = divide_up(job->c.batch, divide_up(WORK_PER_ITEM, work_of(job)));
    parallel_for(items, threads_for(items / 2), multiply_item, (void *)job);
    return (void)ctx, PUMICE_OK;
}
