target_sources(pumice PRIVATE src/krylov/gmres.c)
add_gpu_sources(gmres ONCE src/krylov/gmres_gpu.cu)
