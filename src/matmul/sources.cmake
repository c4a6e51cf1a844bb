target_sources(pumice PRIVATE src/matmul/matmul.c)
