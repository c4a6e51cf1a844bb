target_sources(pumice PRIVATE src/derivative/derivative.c src/derivative/rules.c)
add_typed_sources(derivative SOURCES src/derivative/on_cpu.c DEFINITIONS VARIANT=one_lane)
add_lane_sources(derivative src/derivative/on_cpu.c)
add_gpu_sources(derivative TYPED src/derivative/on_gpu.cu)
