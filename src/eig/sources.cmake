target_sources(pumice PRIVATE src/eig/eig.c)
add_typed_sources(eig SOURCES src/eig/on_cpu.c src/eig/by_lapack.c src/eig/pencil.c src/eig/analysis/analysis.c
                  DEFINITIONS VARIANT=one_lane)
add_lane_sources(eig src/eig/on_cpu.c)
add_core_sources(eig src/eig/on_cpu.c)
add_gpu_sources(eig TYPED src/eig/on_gpu.cu src/eig/fixed_order.cu src/eig/large/solver.cu src/eig/large/hessenberg.cu
                src/eig/large/multishift.cu src/eig/large/eigenvectors.cu src/eig/analysis/on_gpu.cu)
