target_sources(pumice PRIVATE src/matmul/convert.c src/matmul/matmul.c)
add_typed_sources(matmul SOURCES src/matmul/tiny_cpu.c)
add_core_sources(matmul src/matmul/small_cpu.c)
add_gpu_sources(matmul TYPED src/matmul/tiny.cu)
