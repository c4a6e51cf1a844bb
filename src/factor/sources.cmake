target_sources(pumice PRIVATE
  src/factor/blocked.c src/factor/by_lapack.c src/factor/call.c src/factor/factors.c src/factor/lu_calls.c
  src/factor/qr.c src/factor/refine.c src/factor/repair.c src/factor/review.c src/factor/small_job.c src/factor/solve.c
  src/factor/substitution.c src/factor/triangular.c src/factor/update.c)
add_typed_sources(factor SOURCES src/factor/small_cpu.c DEFINITIONS VARIANT=one_lane)
add_lane_sources(factor src/factor/lu_cpu.c src/factor/small_cpu.c)
add_gpu_sources(factor
  ONCE src/factor/pack.cu src/factor/qr_panels.cu src/factor/recursion.c src/factor/review_gpu.cu
  TYPED src/factor/diagonal.cu src/factor/lu.cu src/factor/small_gpu.cu src/factor/substitute.cu
        src/factor/tiles.cu)
