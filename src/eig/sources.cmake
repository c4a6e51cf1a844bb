target_sources(pumice PRIVATE src/eig/eig.c)
add_typed_sources(eig SOURCES src/eig/on_cpu.c src/eig/by_lapack.c DEFINITIONS VARIANT=one_lane)
add_lane_sources(eig src/eig/on_cpu.c)
add_gpu_sources(eig TYPED src/eig/on_gpu.cu)
