// matmul. What BLAS cannot take as it is, it gets as a copy.
#include <limits.h>

#include "backend/batch.h"
#include "backend/cpu/cohorts.h"
#include "backend/cpu/variants.h"
#include "backend/entries.h"
#include "backend/scratch.h"
#include "core/narrow.h"
#include "matmul/tiny.h"

// Beyond its tiny order the GPU's kernel takes so much work in all, counted in bytes of one factor, or a vector's
// products with so many rows; but no more terms for a thread than this.
#define LAUNCH_BOUND_BYTES 3e7
#define MOST_VECTOR_ROWS 1e7
#define MOST_TERMS_PER_THREAD 48
// cuBLAS reads longer ones faster.
#define SHORT_COMPLEX_ROW 16
// Above this, the CPU is faster with vectors.
#define LARGEST_WITHOUT_VECTORS 3
// The CPU's small kernel takes as much work as a cube of so many times the tiny order, any product with up to so many
// columns, and a row times a matrix of up to so many entries.
#define SMALL_ORDERS(type) (is_complex_type(type) ? 3 : 7)
#define FEW_COLUMNS 4
#define SMALL_ROW_WORK 8192
// For one column, the BLAS reads longer ones faster.
#define LONGEST_STREAMED_ROW_BYTES 4096
// Tensor cores read a member by pointer only from such a boundary.
#define INDIRECT_ALIGNMENT 16

enum { A, B, C, OPERANDS };

static product_options options_of(const pumice_matmul_options *o) {
    return (product_options){{o->alpha[0], o->alpha[1]}, {o->beta[0], o->beta[1]}, o->conjugate_a, o->conjugate_b};
}

static bool reads_c(const product_options *o) { return o->beta[0] != 0 || o->beta[1] != 0; }

typedef struct {
    product_options options;
    tiny_kernel *kernel; // NULL for the library
    bool is_transposed;  // for that kernel
} product_plan;

static tiny_products products_of(const pumice_matrix *m, const product_plan *plan) {
    if (!plan->is_transposed)
        return (tiny_products){m[A], m[B], m[C], plan->options};
    tiny_products p = {transpose(m[B]), transpose(m[A]), transpose(m[C]), plan->options};
    p.options.conjugates_a = plan->options.conjugates_b, p.options.conjugates_b = plan->options.conjugates_a;
    return p;
}

// The product is turned so that vectors run along lines without gaps. The kernel reads a matrix once for a vector, as
// the BLAS does; but it has no blocking, and gives a member one thread.
static inline bool suits_small_kernel(const pumice_context *ctx, const pumice_matrix *m, int64_t tiny_order,
                                      product_plan *plan) {
    bool is_a_by_columns = m[A].row_stride == 1 && m[A].column_stride != 1;
    plan->is_transposed = m[C].columns == 1 ? m[C].rows > 1 && is_a_by_columns
                                            : m[B].column_stride != 1 && (m[C].rows == 1 || is_a_by_columns);
    tiny_products p = products_of(m, plan);
    double work = (double)p.c.rows * (double)p.c.columns * (double)p.a.columns;
    double order = (double)(SMALL_ORDERS(p.c.type) * tiny_order);
    bool is_small = work <= (p.c.rows == 1 ? SMALL_ROW_WORK : order * order * order);
    bool is_streamed = p.c.columns <= FEW_COLUMNS && p.c.batch >= pumice_get_threads() && p.a.column_stride == 1 &&
                       (p.c.columns > 1 || p.a.columns * pumice_type_size(p.a.type) <= LONGEST_STREAMED_ROW_BYTES);
    bool spares_copy = !is_blas_layout(p.a) && (p.c.columns == 1 || p.c.batch >= pumice_get_threads());
    return tiny_order > 0 && (is_small || is_streamed || spares_copy) && widest_lanes(ctx, p.c.type) > 0 &&
           (member_bytes(p.b) <= PACKED_BYTES || (!must_pack(&p) && is_blas_layout(p.b)));
}

static inline bool suits_gpu_kernel(const pumice_matrix *m, product_plan *plan) {
    plan->is_transposed = m[C].rows == 1;
    tiny_products p = products_of(m, plan);
    double entries = (double)p.c.rows * (double)p.c.columns * (double)p.c.batch;
    double bytes = entries * (double)(p.a.columns + 1) * (double)pumice_type_size(p.c.type);
    bool is_streamed =
        p.c.columns == 1 && (!is_complex_type(p.c.type) || p.a.columns <= SHORT_COMPLEX_ROW || !is_blas_layout(p.a));
    return p.a.columns <= (int64_t)MOST_TERMS_PER_THREAD * sharers_of_entry(&p) &&
           (bytes <= LAUNCH_BOUND_BYTES || (is_streamed && entries <= MOST_VECTOR_ROWS));
}

static tiny_kernel *own_kernel(const pumice_context *ctx, const pumice_matrix *m, product_plan *plan) {
    pumice_type type = m[A].type;
    if (is_narrow_type(type))
        return NULL;
    int64_t order = MAX(MAX(m[A].rows, m[A].columns), m[B].columns), tiny_order = tuned(ctx, MATMUL_TINY_MAX_N, type);
#ifdef HAS_GPU
    if (ctx->device != PUMICE_CPU)
        return order <= tiny_order || (tiny_order > 0 && suits_gpu_kernel(m, plan)) ? OF_TYPE(type, multiply_tiny)
                                                                                    : NULL;
#endif
    if (is_empty(m[A]) || is_empty(m[B]))
        return NULL;
#ifdef __x86_64__
    bool must_gather = m[B].columns == 1 && !is_blas_layout(m[A]);
    if (order > (must_gather ? CPU_TINY_DEPTH : LARGEST_WITHOUT_VECTORS) &&
        suits_small_kernel(ctx, m, tiny_order, plan))
        return OF_TYPE(type, multiply_small_on_cpu);
#endif
    plan->is_transposed = false;
    return order <= MIN(tiny_order, CPU_TINY_DEPTH) ? OF_TYPE(type, multiply_tiny_on_cpu) : NULL;
}

// The CPU's BLAS has no narrow types, and no BLAS conjugates without transposing.
static bool needs_copy(const pumice_matrix *m, const product_options *o, int which) {
    bool conjugates = which == A ? o->conjugates_a : which == B && o->conjugates_b;
    return (is_narrow_type(m[which].type) && m[C].location == PUMICE_CPU) ||
           (conjugates && !can_conjugate(m[which], m[C]));
}

// Each operand as BLAS can take it: itself, or room for a copy.
static pumice_status take_copies(scratch *memory, const pumice_matrix *given, const product_options *o,
                                 pumice_matrix *used) {
    for (int k = 0; k < OPERANDS; k++) {
        used[k] = given[k];
        if (!needs_copy(given, o, k))
            continue;
        used[k].type = is_narrow_type(given[k].type) ? PUMICE_FLOAT32 : given[k].type;
        used[k] = gapless_like(used[k], given[C].location);
        TRY(take_bytes(memory, used[k].location, total_bytes(used[k]), &used[k].data));
    }
    return PUMICE_OK;
}

static pumice_status multiply_copies(pumice_context *ctx, const pumice_matrix *given, product_options o,
                                     const pumice_matrix *used) {
    bool *conjugates[] = {&o.conjugates_a, &o.conjugates_b, &(bool){false}};
    for (int k = 0; k < OPERANDS; k++) {
        if (!needs_copy(given, &o, k) || (k == C && !reads_c(&o)))
            continue;
        TRY(map_entries(ctx, &(entry_source){given[k], .conjugates = *conjugates[k]}, used[k], false));
        *conjugates[k] = false;
    }
    TRY(general_product(ctx, used[A], used[B], used[C], &o));
    return needs_copy(given, &o, C) ? map_entries(ctx, &(entry_source){used[C]}, given[C], false) : PUMICE_OK;
}

static pumice_status multiply_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                    status_sink statuses) {
    (void)statuses;
    const product_plan *plan = call->plan;
    if (is_empty(chunk[C]))
        return PUMICE_OK;
    if (plan->kernel) {
        tiny_products products = products_of(chunk, plan);
        return plan->kernel(ctx, &products);
    }
    SCRATCH(memory, ctx);
    pumice_matrix used[OPERANDS];
    TRY(take_copies(&memory, chunk, &plan->options, used));
    return multiply_copies(ctx, chunk, plan->options, used);
}

static pumice_status check_product(pumice_context *ctx, const pumice_matrix *m, const product_options *o) {
    pumice_matrix a = m[A];
    bool is_half = a.type == PUMICE_FLOAT16 || a.type == PUMICE_BFLOAT16;
    if (!is_half && (unsigned)a.type >= FLOATING_TYPES)
        return fail(ctx, PUMICE_BAD_TYPE,
                    "a must be float16, bfloat16, float32, float64, complex64 or complex128, not %s",
                    pumice_type_name(a.type));
    TRY(check_shape(ctx, "b", m[B], a.type, a.columns, m[B].columns, a.batch));
    TRY(check_shape(ctx, "c", m[C], is_half && m[C].type == PUMICE_FLOAT32 ? PUMICE_FLOAT32 : a.type, a.rows,
                    m[B].columns, a.batch));
    if (!is_complex_type(a.type) && (o->alpha[1] != 0 || o->beta[1] != 0))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "alpha and beta must be real for real matrices");
    if (MAX(MAX(a.rows, a.columns), m[B].columns) > INT_MAX)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "BLAS takes at most %d rows and columns", INT_MAX);
    return PUMICE_OK;
}

pumice_status pumice_matmul(pumice_context *ctx, pumice_matrix a, pumice_matrix b, pumice_matrix c,
                            const pumice_matmul_options *options) {
    product_options given = options ? options_of(options) : (product_options){{1}};
    pumice_matrix m[] = {a, b, c};
    TRY(check_product(ctx, m, &given));
    product_plan plan = {given};
    plan.kernel = own_kernel(ctx, m, &plan);
    batch_call call = {.operands = {{"a", a, INPUT}, {"b", b, INPUT}, {"c", c, reads_c(&given) ? UPDATED : OUTPUT}},
                       .device = ctx->device,
                       .work_per_member = (double)a.rows * (double)a.columns * (double)b.columns / 100,
                       .plan = &plan,
                       .run = multiply_chunk};
    m[C].location = ctx->device;
    for (int k = 0; k < OPERANDS && !plan.kernel; k++) {
        call.operands[k].needs_gapless = !is_blas_layout(m[k]);
        call.bytes_per_member += needs_copy(m, &given, k) ? 2 * member_bytes(m[k]) : 0;
    }
    return run_batch(ctx, &call);
}

// ---- Groups ----

static void *const *addresses_of(const pumice_matmul_group *group, int which) {
    return which == A ? group->a_members : which == B ? group->b_members : group->c_members;
}

static void views_of(const pumice_matmul_group *group, pumice_matrix *m) {
    m[A] = group->a, m[B] = group->b, m[C] = group->c;
    for (int k = 0; k < OPERANDS; k++) {
        m[k].batch = group->a.batch;
        m[k].batch_stride = 0;
    }
}

static pumice_matrix member_of(const pumice_matmul_group *group, int which, int64_t member) {
    pumice_matrix m[OPERANDS];
    views_of(group, m);
    m[which].batch = 1;
    m[which].data = addresses_of(group, which)[member];
    return m[which];
}

// Tells whether the library can take the whole group in one call.
static pumice_status check_group(pumice_context *ctx, const pumice_matmul_group *group, bool *is_direct) {
    pumice_matrix m[OPERANDS];
    product_options options = options_of(&group->options);
    views_of(group, m);
    TRY(check_product(ctx, m, &options));
    if (m[A].batch < 0 || (m[A].batch > 0 && !(group->a_members && group->b_members && group->c_members)))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "a group needs a count of at least 0, and three arrays of addresses");
    *is_direct = !is_empty(m[A]) && !is_empty(m[B]);
    for (int k = 0; k < OPERANDS; k++) {
        *is_direct &= m[k].location == ctx->device && is_blas_layout(m[k]) && !needs_copy(m, &options, k);
        for (int64_t member = 0; member < m[k].batch; member++) {
            pumice_matrix one = member_of(group, k, member);
            TRY(check_view(ctx, (const char *[]){"a", "b", "c"}[k], one, k == C));
            *is_direct &= ctx->device == PUMICE_CPU || (uintptr_t)one.data % INDIRECT_ALIGNMENT == 0 ||
                          !is_narrow_type(m[A].type);
        }
    }
    return PUMICE_OK;
}

static pumice_status multiply_indirectly(pumice_context *ctx, const pumice_matmul_group *group, void **uploaded) {
    pumice_matrix m[OPERANDS];
    product_options options = options_of(&group->options);
    options.is_indirect = true;
    views_of(group, m);
    for (int k = 0; k < OPERANDS; k++) {
        m[k].data = uploaded ? (void *)(uploaded + k * m[k].batch) : (void *)addresses_of(group, k);
        if (uploaded) {
            TRY(cuda_backend.check_location(ctx, "a member", member_of(group, k, 0)));
            TRY(cuda_backend.transfer(ctx, addresses_of(group, k), m[k].data, m[k].batch * sizeof *uploaded));
        }
    }
    return general_product(ctx, m[A], m[B], m[C], &options);
}

static pumice_status multiply_group(pumice_context *ctx, const pumice_matmul_group *group) {
    bool is_direct = false;
    TRY(check_group(ctx, group, &is_direct));
    for (int64_t member = 0; !is_direct && member < group->a.batch; member++)
        TRY(pumice_matmul(ctx, member_of(group, A, member), member_of(group, B, member), member_of(group, C, member),
                          &group->options));
    if (!is_direct)
        return PUMICE_OK;
    if (ctx->device == PUMICE_CPU)
        return multiply_indirectly(ctx, group, NULL);
    void *uploaded = NULL;
    TRY(cuda_backend.enter(ctx, ctx->device));
    pumice_status status = acquire_workspace(ctx, ctx->device, OPERANDS * group->a.batch * sizeof(void *), &uploaded);
    if (status == PUMICE_OK)
        status = multiply_indirectly(ctx, group, uploaded);
    release_workspace(ctx, ctx->device, uploaded);
    cuda_backend.leave(ctx);
    return status;
}

// Nothing is written unless every group is sound.
pumice_status pumice_matmul_grouped(pumice_context *ctx, const pumice_matmul_group *groups, int64_t count) {
    if (count < 0 || (count > 0 && !groups))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the groups are NULL, or their count is negative");
    for (int64_t k = 0; k < count; k++)
        TRY(check_group(ctx, groups + k, &(bool){false}));
    for (int64_t k = 0; k < count; k++)
        TRY(multiply_group(ctx, groups + k));
    return PUMICE_OK;
}
