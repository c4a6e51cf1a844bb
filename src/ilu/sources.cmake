target_sources(pumice PRIVATE src/ilu/ilu.c src/ilu/matching.c)
add_typed_sources(ilu SOURCES src/ilu/on_cpu.c OPTIONS ${OpenMP_C_FLAGS})
add_gpu_sources(ilu TYPED src/ilu/on_gpu.cu)
