#include "core/tuning.h"

#include <string.h>

#include "core/context.h"

#define ALL(value)                                                                                                     \
    { value, value, value, value }

// One value for each of float32, float64, complex64 and complex128; measured as docs/performance.md describes.
static const struct {
    const char *name;
    int64_t value[FLOATING_TYPES];
} table[TUNING_KEYS] = {
    // Workspace and staging for one chunk: below 1 GiB by a margin for the allocator's rounding.
    [CHUNK_BYTES] = {"chunk_bytes", ALL(960 << 20)},
    // The sum of n³ that a thread takes between two reports of progress: about a fifth of a second.
    [CPU_CHUNK_WORK] = {"cpu_chunk_work", ALL(100000000)},
    // The widest SIMD registers to use, if the processor has them.
    [CPU_VECTOR_BYTES] = {"cpu_vector_bytes", ALL(64)},

    // A team takes the whole matrix; the blocked algorithms above.
    [FACTOR_CPU_TEAM_MAX_N] = {"factor_cpu_team_max_n", ALL(48)},
    [FACTOR_GPU_TEAM_MAX_N] = {"factor_gpu_team_max_n", ALL(32)},
    // Cholesky's factor and a triangle's inverse have less work for each entry that a CPU gathers into lanes.
    [TRIANGLE_CPU_TEAM_MAX_N] = {"triangle_cpu_team_max_n", {20, 16, 20, 16}},
    // Our own elimination, on one core; LAPACK's above.
    [LU_CPU_BY_ROWS_MAX_N] = {"lu_cpu_by_rows_max_n", {600, 520, 450, 400}},
    // The order at which the GPU's recursions end, if the kernels take that much.
    [FACTOR_BASE] = {"factor_base", ALL(128)},
    // The greatest depth of the trailing update, in full precision and below it: enough to be bound by arithmetic.
    [FACTOR_DEPTH] = {"factor_depth", ALL(1024)},
    [FACTOR_NARROW_DEPTH] = {"factor_narrow_depth", ALL(2048)},
    // A Hermitian update by general products takes this many columns at a time.
    [CHOLESKY_STRIP] = {"cholesky_strip", ALL(1024)},
    // The columns that are updated after every leaf: this many, or as many as have this many entries.
    [LU_PANEL] = {"lu_panel", ALL(256)},
    [LU_PANEL_ENTRIES] = {"lu_panel_entries", ALL(1 << 21)},
    // The most threads in a block of a leaf, and the most blocks in its cluster.
    [LU_LEAF_THREADS] = {"lu_leaf_threads", ALL(256)},
    [LU_CLUSTER_BLOCKS] = {"lu_cluster_blocks", ALL(16)},
    // A block takes the whole matrix while m n min(m, n) is below this, or where the alternative is cuSOLVER, this
    // times
    // the batch.
    [QR_GPU_TEAM_MAX_WORK] = {"qr_gpu_team_max_work", ALL(250000)},
    // Our panels take a matrix whose shorter side is at most this.
    [QR_GPU_PANELS_MAX_N] = {"qr_gpu_panels_max_n", ALL(8192)},
    // Up to this order, the inverse takes less time than the solves of a condition estimate.
    [CONDITION_GPU_EXACT_MAX_N] = {"condition_gpu_exact_max_n", ALL(640)},
    // From these orders "auto" factors in FP32, and a matrix with a dominant entry in each row in FP16.
    [SOLVE_CPU_FP32_MIN_N] = {"solve_cpu_fp32_min_n", ALL(600)},
    [SOLVE_GPU_FP32_MIN_N] = {"solve_gpu_fp32_min_n", ALL(8000)},
    [SOLVE_GPU_FP16_MIN_N] = {"solve_gpu_fp16_min_n", ALL(4000)},
    // From this order the host waits to see whether elimination grew, since one block would take too long to repair it.
    [SOLVE_WAITS_MIN_N] = {"solve_waits_min_n", ALL(1025)},
    // Batched products up to this size are ours; the library's above.
    [MATMUL_TINY_MAX_N] = {"matmul_tiny_max_n", ALL(8)},
    // A team evaluates a whole derivative up to this order, or 32 on a GPU; above, the library multiplies and solves.
    [DERIVATIVE_TEAM_MAX_N] = {"derivative_team_max_n", ALL(64)},
    // On the GPU, long rows are cut into segments of 2^this entries.
    [OPERATOR_SEGMENT_BITS] = {"operator_segment_bits", ALL(7)},
    // A dense matrix in a narrow format is widened this much at a time.
    [OPERATOR_PANEL_BYTES] = {"operator_panel_bytes", ALL(64 << 20)},
    // A block of the sparse product, and its rows. With more, the tiles in flight overflow L2.
    [OPERATOR_GPU_THREADS] = {"operator_gpu_threads", ALL(256)},
    [OPERATOR_GPU_TILE_ROWS] = {"operator_gpu_tile_rows", ALL(128)},
    // Probes in one pass over a sparse matrix; twice as many for a dense one, or on a GPU if their number is fixed.
    [TRACE_CPU_PROBES] = {"trace_cpu_probes", ALL(16)},
    [TRACE_GPU_PROBES] = {"trace_gpu_probes", ALL(32)},
    // From this size of a vector on the GPU, probes are alike enough to try following the first block's recurrence.
    [TRACE_GUIDED_MIN_BYTES] = {"trace_guided_min_bytes", ALL(256 << 10)},
    // "auto" is exact up to the first size, and up to the second where sampling would cost more or not converge.
    [TRACE_EXACT_N] = {"trace_exact_n", ALL(256)},
    [TRACE_EXACT_MAX_N] = {"trace_exact_max_n", ALL(8192)},
    // The sample from which a long row gets its splitters.
    [SELECT_SAMPLES] = {"select_samples", ALL(16384)},
    // The polynomial's products may cost this times n and the block's width for each vector, up to this degree.
    [EIGSH_FILTER_WORK] = {"eigsh_filter_work", ALL(16)},
    [EIGSH_MAX_DEGREE] = {"eigsh_max_degree", ALL(100)},

    // LAPACK's limit; an ordinary matrix takes two.
    [EIG_SWEEPS_PER_ROW] = {"eig_sweeps_per_row", ALL(30)},
    // One matrix to a SIMD lane, while a cohort fits in cache and each thread has enough matrices to fill some lanes.
    [EIG_CPU_LANES_MAX_N] = {"eig_cpu_lanes_max_n", ALL(128)},
    [EIG_CPU_LANES_MIN_BATCH] = {"eig_cpu_lanes_min_batch", ALL(3)},
    // One matrix to a core, up to half this order without AVX2; LAPACK above.
    [EIG_CPU_CORE_MAX_N] = {"eig_cpu_core_max_n", ALL(192)},

    // The small solver, which is the better one up to a higher order once the batch fills the GPU twice.
    [EIG_GPU_MAX_N] = {"eig_gpu_max_n", {72, 60, 72, 56}},
    [EIG_GPU_BATCHED_MAX_N] = {"eig_gpu_batched_max_n", {160, 132, 144, 108}},
    [EIG_GPU_BATCHED_MIN_BATCH] = {"eig_gpu_batched_min_batch", ALL(265)},
    // Narrow teams share the scalar work among more matrices; wide ones need less shared memory for each warp.
    // Above order 4, a team of one takes only the iteration.
    [EIG_GPU_TEAM_1_MAX_N] = {"eig_gpu_team_1_max_n", {8, 8, 4, 4}},
    [EIG_GPU_TEAM_2_MAX_N] = {"eig_gpu_team_2_max_n", {7, 7, 7, 5}},
    [EIG_GPU_TEAM_4_MAX_N] = {"eig_gpu_team_4_max_n", ALL(12)},
    [EIG_GPU_TEAM_8_MAX_N] = {"eig_gpu_team_8_max_n", {20, 20, 20, 15}},
    [EIG_GPU_TEAM_16_MAX_N] = {"eig_gpu_team_16_max_n", {34, 34, 34, 38}},
    // If positive, this replaces the team width that the rows above choose.
    [EIG_GPU_TEAM] = {"eig_gpu_team", ALL(0)},
    // The large solver. A window's Schur form takes its order squared in steps, and deflates about a quarter of it.
    [EIG_GPU_DEFLATION_WINDOW] = {"eig_gpu_deflation_window", {48, 48, 48, 56}},
    // Below that limit, its order is this percentage of the root of the rows that are left.
    [EIG_GPU_WINDOW_PERCENT] = {"eig_gpu_window_percent", ALL(135)},
    // Steps of a chain in one window: more need fewer barriers, but a wider window.
    [EIG_GPU_CHAIN_STEPS] = {"eig_gpu_chain_steps", ALL(48)},
    // Between two reports of progress.
    [EIG_GPU_ROUNDS_PER_LAUNCH] = {"eig_gpu_rounds_per_launch", ALL(128)},
    // Rows in a block of the back-substitution, and the fewest vectors in a panel.
    [EIG_GPU_VECTOR_BLOCK] = {"eig_gpu_vector_block", {64, 64, 64, 56}},
    [EIG_GPU_PANEL_VECTORS] = {"eig_gpu_panel_vectors", ALL(384)},
    // The order of the windows in which a Schur form is reordered; they fit in any GPU's shared memory.
    [EIG_REORDER_WINDOW] = {"eig_reorder_window", {64, 64, 64, 56}},

    // LAPACK's limit; an ordinary matrix takes two.
    [EIGH_SWEEPS_PER_ROW] = {"eigh_sweeps_per_row", ALL(30)},
    // As for eig: SIMD lanes, one matrix to a core, then LAPACK.
    [EIGH_CPU_LANES_MAX_N] = {"eigh_cpu_lanes_max_n", ALL(96)},
    [EIGH_CPU_CORE_MAX_N] = {"eigh_cpu_core_max_n", {26, 26, 32, 32}},
    // The QL iteration, which a batch too small to fill the GPU leaves sooner, with this many rows to a thread; divide
    // and conquer above, down to leaves of this order.
    [EIGH_GPU_SMALL_MAX_N] = {"eigh_gpu_small_max_n", ALL(32)},
    [EIGH_GPU_FEW_MAX_N] = {"eigh_gpu_few_max_n", {28, 21, 26, 24}},
    [EIGH_GPU_THREAD_ROWS] = {"eigh_gpu_thread_rows", {4, 4, 4, 3}},
    [EIGH_GPU_LEAF] = {"eigh_gpu_leaf", ALL(16)},
    // Entries for each thread where one block reduces a matrix.
    [EIGH_GPU_THREAD_ENTRIES] = {"eigh_gpu_thread_entries", {40, 32, 32, 20}},
    // The threads of each block where several do, beyond which each takes more rows.
    [EIGH_GPU_SPREAD_THREADS] = {"eigh_gpu_spread_threads", ALL(512)},
    // From here the one-stage reduction spends more time on memory than two stages take in all, if it can run at all.
    [EIGH_GPU_TWO_STAGE_MIN_N] = {"eigh_gpu_two_stage_min_n", ALL(4000)},
    // From here an update is long enough to be worth overlapping with the next panel.
    [EIGH_GPU_LOOK_AHEAD_MIN_N] = {"eigh_gpu_look_ahead_min_n", ALL(512)},
    // The blocks that share a panel, as far as each gets this many rows and can hold its share.
    [EIGH_GPU_PANEL_BLOCKS] = {"eigh_gpu_panel_blocks", ALL(16)},
    [EIGH_GPU_PANEL_MIN_ROWS] = {"eigh_gpu_panel_min_rows", ALL(64)},
    // Reflectors that are applied together; more in a large matrix.
    [EIGH_GPU_REFLECTOR_MIN_BLOCK] = {"eigh_gpu_reflector_min_block", ALL(32)},
    // Groups of a chase's reflectors in one task: long runs save traffic, short ones give few vectors more tasks.
    [EIGH_GPU_RUN_GROUPS] = {"eigh_gpu_run_groups", ALL(32)},
    [EIGH_GPU_SHORT_RUN_GROUPS] = {"eigh_gpu_short_run_groups", ALL(8)},
    // If positive, the blocks that may wait for one another; else one for each multiprocessor.
    [GPU_RESIDENT_BLOCKS] = {"gpu_resident_blocks", ALL(0)},
    // Columns of a pencil that are reduced to standard form by one pair of products; more in a large matrix.
    [EIGH_PENCIL_MIN_STRIP] = {"eigh_pencil_min_strip", ALL(256)},

    // Of Jacobi's method, and of the CPU's QL iteration for each row; an ordinary matrix takes under ten.
    [SVD_MAX_SWEEPS] = {"svd_max_sweeps", ALL(60)},
    // On the CPU: SIMD lanes, then one matrix to a core, up to as many entries as a square of these orders.
    [SVD_CPU_LANES_MAX_N] = {"svd_cpu_lanes_max_n", {88, 88, 68, 68}},
    [SVD_CPU_CORE_MAX_N] = {"svd_cpu_core_max_n", ALL(24)},
    // On the GPU: Jacobi's method, up to this longer side and these shorter ones.
    [SVD_SMALL_MAX_ROWS] = {"svd_small_max_rows", ALL(128)},
    [SVD_GPU_SMALL_MAX_N] = {"svd_gpu_small_max_n", {36, 28, 28, 22}},
    // A block takes each matrix if there are at most this many for each multiprocessor.
    [SVD_GPU_FEW_PER_PROCESSOR] = {"svd_gpu_few_per_processor", ALL(8)},
    // Zero goes straight to LAPACK's QR iteration, which otherwise only backs up its divide and conquer.
    [SVD_CPU_DIVIDES] = {"svd_cpu_divides", ALL(1)},
    // A block bidiagonalises a matrix up to this order, with so many threads; two stages above.
    [SVD_GPU_ONE_BLOCK_MAX_N] = {"svd_gpu_one_block_max_n", ALL(240)},
    [SVD_GPU_THREADS_PER_ROW] = {"svd_gpu_threads_per_row", {2, 2, 2, 4}},
    // But from this order a matrix is spread over many blocks, if the batch then takes at most so many launches.
    [SVD_GPU_SPREAD_MIN_N] = {"svd_gpu_spread_min_n", ALL(96)},
    [SVD_GPU_SPREAD_ROUNDS] = {"svd_gpu_spread_rounds", ALL(2)},
    // A very tall matrix is factored in slabs of this height.
    [SVD_GPU_SLAB_ROWS] = {"svd_gpu_slab_rows", ALL(3072)},

    // Teams are widened until the batch gives each multiprocessor this many warps.
    [GPU_MIN_WARPS_PER_PROCESSOR] = {"gpu_min_warps_per_processor", ALL(4)},
    // From this size a copy to or from the host is worth all the cores.
    [GPU_PINNED_MIN_BYTES] = {"gpu_pinned_min_bytes", ALL(4 << 20)},
    // Shared memory for one block, if the device has that much.
    [GPU_SHARED_BYTES] = {"gpu_shared_bytes", ALL(1 << 20)},
};

int64_t tuned(const pumice_context *ctx, tuning_key key, pumice_type type) {
    return ctx->tuning.is_set[key] ? ctx->tuning.value[key] : table[key].value[type % FLOATING_TYPES];
}

pumice_status pumice_context_tune(pumice_context *ctx, const char *name, int64_t value) {
    if (!name) {
        ctx->tuning = (tuning_overrides){0};
        return PUMICE_OK;
    }
    if (value < 0 || value > INT32_MAX)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the tuning value of %s must be from 0 to %d", name, INT32_MAX);
    for (int key = 0; key < TUNING_KEYS; key++) {
        if (strcmp(name, table[key].name) == 0) {
            ctx->tuning.is_set[key] = true;
            ctx->tuning.value[key] = value;
            return PUMICE_OK;
        }
    }
    return fail(ctx, PUMICE_BAD_ARGUMENT, "there is no tuning value named %s", name);
}
