target_sources(pumice PRIVATE src/select/select.c)
add_typed_sources(select SOURCES src/select/on_cpu.c OPTIONS ${OpenMP_C_FLAGS})
add_gpu_sources(select TYPED src/select/on_gpu.cu)
