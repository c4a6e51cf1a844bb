# libpumice.
add_library(internals INTERFACE)
target_include_directories(internals INTERFACE include src)
target_link_libraries(internals INTERFACE gpu_runtime)

add_library(pumice SHARED
  src/core/context.c src/core/status.c src/core/tuning.c src/core/view.c
  src/backend/batch.c src/backend/devices.c src/backend/gemm.c src/backend/memory.c
  src/backend/cpu/blas.c src/backend/cpu/cpu.c src/backend/cpu/threads.c
  src/eig/eig.c src/matmul/matmul.c)
add_library(pumice::pumice ALIAS pumice)
target_include_directories(pumice PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(pumice PRIVATE $<BUILD_INTERFACE:internals> OpenMP::OpenMP_C Threads::Threads ${CMAKE_DL_LIBS} m)
target_link_options(pumice PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map LINKER:--as-needed)
if(NOT SKBUILD) # a wheel cannot hold the links
  set_target_properties(pumice PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()

# Compiles the SOURCES once for each of the four types.
function(add_typed_sources name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEFINITIONS;OPTIONS")
  set(types float32 float64 complex64 complex128)
  set(widths 32 64 32 64)
  set(complexities 0 0 1 1)
  foreach(type bits is_complex IN ZIP_LISTS types widths complexities)
    add_library(${name}_${type} OBJECT ${arg_SOURCES})
    target_compile_definitions(${name}_${type} PRIVATE TYPE_NAME=${type} REAL_BITS=${bits} IS_COMPLEX=${is_complex} ${arg_DEFINITIONS})
    target_compile_options(${name}_${type} PRIVATE ${arg_OPTIONS})
    target_link_libraries(${name}_${type} PRIVATE internals)
    target_sources(pumice PRIVATE $<TARGET_OBJECTS:${name}_${type}>)
  endforeach()
endfunction()

add_typed_sources(core SOURCES src/eig/on_cpu.c src/eig/by_lapack.c DEFINITIONS SOLVER=eig_on_core)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_typed_sources(avx2 SOURCES src/eig/on_cpu.c DEFINITIONS SOLVER=eig_in_avx2_lanes LANE_BYTES=32 OPTIONS -mavx2 -mfma)
  add_typed_sources(avx512 SOURCES src/eig/on_cpu.c DEFINITIONS SOLVER=eig_in_avx512_lanes LANE_BYTES=64
                    OPTIONS -mavx512f -mavx512dq -mavx512vl -mfma)
endif()

if(gpu STREQUAL none)
  target_sources(pumice PRIVATE src/backend/cuda/absent.c)
  return()
endif()
set(kernels src/backend/cuda/copy.cu)
set(typed_kernels src/eig/on_gpu.cu)
target_sources(pumice PRIVATE src/backend/cuda/cuda.c src/backend/cuda/cublas.c ${kernels})
add_typed_sources(gpu SOURCES ${typed_kernels})
if(gpu STREQUAL emulated)
  set_source_files_properties(${kernels} ${typed_kernels} PROPERTIES LANGUAGE CXX)
  target_sources(pumice PRIVATE tests/emulator/executor.cpp tests/emulator/runtime.cpp)
endif()
