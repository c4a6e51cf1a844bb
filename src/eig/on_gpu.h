// What the small solver's kernels share.
#pragma once

#include "backend/cuda/launch.h"
#include "eig/stages.h"

// Up to this order a thread may take a matrix through every stage. Above it only the iteration gains: the other stages
// would be long stretches of code that run once, and wait for their instructions.
#define MAX_THREAD_ORDER 4

typedef struct {
    eig_job job;
    char *work, *spill; // `spill` stands in for shared memory
    size_t work_stride, spill_stride;
    int seats;
    bool is_spilled;
} stage_arguments;

typedef void (*kernel_pointer)(stage_arguments);

kernel_pointer TYPED(kernel_of_order)(eig_stage stage, int n);
