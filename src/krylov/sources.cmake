target_sources(pumice PRIVATE src/krylov/cg.c src/krylov/eigsh.c src/krylov/gmres.c src/krylov/preconditioner.c src/krylov/solve.c)
add_gpu_sources(gmres ONCE src/krylov/gmres_gpu.cu)
