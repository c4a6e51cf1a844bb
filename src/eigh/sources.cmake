target_sources(pumice PRIVATE src/eigh/eigh.c src/eigh/letters.c src/eigh/pencil.c)
add_typed_sources(eigh SOURCES src/eigh/small_on_cpu.c src/eigh/by_lapack.c src/eigh/ends_on_cpu.c
                  DEFINITIONS VARIANT=one_lane)
add_lane_sources(eigh src/eigh/small_on_cpu.c)
add_core_sources(eigh src/eigh/small_on_cpu.c)
add_gpu_sources(eigh ONCE src/eigh/divide.cu src/eigh/reflectors.c
                TYPED src/eigh/small_on_gpu.cu src/eigh/large_on_gpu.cu src/eigh/chase.cu src/eigh/reflector_kernels.cu)
