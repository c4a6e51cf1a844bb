target_sources(pumice PRIVATE
  src/trace/deflate.c src/trace/delegate.c src/trace/recurrence.c src/trace/statistics.c
  src/trace/exact.c src/trace/guide.c src/trace/hutchinson.c src/trace/integrand.c src/trace/interpolate.c
  src/trace/lanczos.c src/trace/quadrature.c src/trace/sampling.c src/trace/tolerance.c src/trace/trace.c)
