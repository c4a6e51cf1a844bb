target_sources(pumice PRIVATE src/svd/svd.c src/svd/least_squares.c src/svd/steps.c)
add_typed_sources(svd SOURCES src/svd/small_on_cpu.c src/svd/by_lapack.c src/svd/lstsq_by_lapack.c
                  DEFINITIONS VARIANT=one_lane OPTIONS -fopenmp-simd)
add_lane_sources(svd src/svd/small_on_cpu.c)
add_core_sources(svd src/svd/small_on_cpu.c)
set_source_files_properties(src/svd/small_on_cpu.c PROPERTIES COMPILE_OPTIONS -fpeel-loops) # those over the lanes
add_gpu_sources(svd ONCE src/svd/large.c src/svd/tall.c src/svd/panels.c src/svd/steps_on_gpu.cu
                TYPED src/svd/small_on_gpu.cu src/svd/direct.cu src/svd/phases.cu)
