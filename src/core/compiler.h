// What differs between the C compiler, nvcc and the host C++ compiler that builds the emulated GPU.
#pragma once

// A file sets this if each GPU thread has a matrix to itself, whose order is a constant. Its loops are then unrolled,
// so that arrays can be registers, and its teams need neither barriers nor reductions.
#ifndef FIXED_ORDER
#define FIXED_ORDER 0
#endif

// INLINE serves host and device code, the other two only the code that teams run. A TEAM_FUNCTION is too large to
// force inline on a CPU.
#ifdef __CUDACC__
#define INLINE static __host__ __device__ __forceinline__
#define TEAM_INLINE static __device__ __forceinline__
#define TEAM_FUNCTION TEAM_INLINE
#define UNROLLED _Pragma("unroll")
#define NOT_UNROLLED _Pragma("unroll 1")
#if FIXED_ORDER
#define UNROLLED_IF_FIXED UNROLLED
#define UNROLLED_BY_4 UNROLLED
#else
#define UNROLLED_IF_FIXED NOT_UNROLLED
#define UNROLLED_BY_4 _Pragma("unroll 4")
#endif
#else
#define INLINE static inline __attribute__((always_inline))
#define TEAM_INLINE INLINE
#define TEAM_FUNCTION static inline
#define UNROLLED _Pragma("GCC unroll 16")
#define UNROLLED_IF_FIXED
#define UNROLLED_BY_4
#define NOT_UNROLLED
#endif

// Only .cu files are C++.
#ifdef __cplusplus
#define ON_GPU 1
#define BEGIN_C extern "C" {
#define END_C }
#else
#define ON_GPU 0
#define BEGIN_C
#define END_C
#endif

#define PASTE_TOKENS(a, b) a##b
#define PASTE(a, b) PASTE_TOKENS(a, b)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

// Files built once for each type name their entry points TYPED(name); FOR_EACH_TYPE lists them in pumice_type's order.
#define TYPED(name) PASTE(PASTE(name, _), TYPE_NAME)
#define FOR_EACH_TYPE(name) name##_float32, name##_float64, name##_complex64, name##_complex128
