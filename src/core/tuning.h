// Every crossover and block size. The values and their reasons are in tuning.c.
#pragma once

#include "core/view.h"

BEGIN_C

typedef enum {
    CHUNK_BYTES,
    CPU_CHUNK_WORK,
    CPU_VECTOR_BYTES,
    FACTOR_CPU_TEAM_MAX_N,
    FACTOR_GPU_TEAM_MAX_N,
    FACTOR_BASE,
    FACTOR_DEPTH,
    FACTOR_NARROW_DEPTH,
    CHOLESKY_STRIP,
    LU_PANEL,
    LU_PANEL_ENTRIES,
    LU_LEAF_THREADS,
    LU_CLUSTER_BLOCKS,
    QR_GPU_TEAM_MAX_WORK,
    SOLVE_CPU_FP32_MIN_N,
    SOLVE_GPU_FP32_MIN_N,
    SOLVE_GPU_FP16_MIN_N,
    SOLVE_WAITS_MIN_N,
    MATMUL_TINY_MAX_N,
    EIG_SWEEPS_PER_ROW,
    EIG_CPU_LANES_MAX_N,
    EIG_CPU_LANES_MIN_BATCH,
    EIG_CPU_CORE_MAX_N,
    EIG_GPU_MAX_N,
    EIG_GPU_BATCHED_MAX_N,
    EIG_GPU_BATCHED_MIN_BATCH,
    EIG_GPU_TEAM_1_MAX_N,
    EIG_GPU_TEAM_2_MAX_N,
    EIG_GPU_TEAM_4_MAX_N,
    EIG_GPU_TEAM_8_MAX_N,
    EIG_GPU_TEAM_16_MAX_N,
    EIG_GPU_TEAM,
    EIG_GPU_REDUCE_THREADS,
    EIG_GPU_ITERATE_THREADS,
    EIG_GPU_VECTOR_THREADS,
    EIG_GPU_VECTOR_SHARED_BYTES,
    GPU_MIN_WARPS_PER_PROCESSOR,
    GPU_SHARED_BYTES,
    TUNING_KEYS
} tuning_key;

typedef struct {
    bool is_set[TUNING_KEYS];
    int64_t value[TUNING_KEYS];
} tuning_overrides;

int64_t tuned(const pumice_context *ctx, tuning_key key, pumice_type type);

END_C
