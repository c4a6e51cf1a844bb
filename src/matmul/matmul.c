// matmul. What BLAS cannot take as it is, it gets as a copy.
#include <limits.h>

#include "backend/batch.h"
#include "backend/cpu/variants.h"
#include "backend/entries.h"
#include "backend/scratch.h"
#include "core/narrow.h"
#include "matmul/tiny.h"

// The tiny kernel has a block of 256 threads for at least one member.
#define LARGEST_TINY 16
// Above this, the BLAS makes up for its call with its vectors.
#define LARGEST_COMPLEX_ON_CPU 4
// Tensor cores read a member by pointer only from such a boundary.
#define INDIRECT_ALIGNMENT 16

enum { A, B, C, OPERANDS };

static product_options options_of(const pumice_matmul_options *o) {
    return (product_options){{o->alpha[0], o->alpha[1]}, {o->beta[0], o->beta[1]}, o->conjugate_a, o->conjugate_b};
}

static bool reads_c(const product_options *o) { return o->beta[0] != 0 || o->beta[1] != 0; }

static bool is_tiny(const pumice_context *ctx, const pumice_matrix *m) {
    int64_t most = ctx->device != PUMICE_CPU    ? LARGEST_TINY
                   : is_complex_type(m[A].type) ? LARGEST_COMPLEX_ON_CPU
                                                : CPU_TINY_DEPTH;
    return !is_narrow_type(m[A].type) && (ctx->device != PUMICE_CPU || m[A].columns > 0) &&
           MAX(MAX(m[A].rows, m[A].columns), m[B].columns) <= MIN(tuned(ctx, MATMUL_TINY_MAX_N, m[A].type), most);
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
    const product_options *options = call->plan;
    if (is_empty(chunk[C]))
        return PUMICE_OK;
    if (is_tiny(ctx, chunk)) {
        tiny_products tiny = {chunk[A], chunk[B], chunk[C], *options};
#ifdef HAS_GPU
        if (ctx->device != PUMICE_CPU)
            return OF_TYPE(chunk[C].type, multiply_tiny)(ctx, &tiny);
#endif
        return OF_TYPE(chunk[C].type, multiply_tiny_on_cpu)(ctx, &tiny);
    }
    SCRATCH(memory, ctx);
    pumice_matrix used[OPERANDS];
    TRY(take_copies(&memory, chunk, options, used));
    return multiply_copies(ctx, chunk, *options, used);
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
    batch_call call = {.operands = {{"a", a, INPUT}, {"b", b, INPUT}, {"c", c, reads_c(&given) ? UPDATED : OUTPUT}},
                       .device = ctx->device,
                       .work_per_member = (double)a.rows * (double)a.columns * (double)b.columns / 100,
                       .plan = &given,
                       .run = multiply_chunk};
    m[C].location = ctx->device;
    for (int k = 0; k < OPERANDS && !is_tiny(ctx, m); k++) {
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
