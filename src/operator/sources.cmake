target_sources(pumice PRIVATE src/operator/basis.c src/operator/dense.c src/operator/operator.c src/operator/product.c
  src/operator/sparse.c src/operator/spread.c src/operator/term.c)
add_typed_sources(operator SOURCES src/operator/on_cpu.c OPTIONS ${OpenMP_C_FLAGS})
add_gpu_sources(operator TYPED src/operator/on_gpu.cu)
