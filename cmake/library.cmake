# libpumice.
add_library(internals INTERFACE)
target_include_directories(internals INTERFACE include src)
target_link_libraries(internals INTERFACE gpu_runtime)

add_library(pumice SHARED
  src/core/context.c src/core/status.c src/core/tuning.c src/core/view.c
  src/backend/batch.c src/backend/devices.c src/backend/entries.c src/backend/gemm.c src/backend/memory.c
  src/backend/scratch.c src/backend/visit.c
  src/backend/cpu/bands.c src/backend/cpu/blas.c src/backend/cpu/cohorts.c src/backend/cpu/copy.c src/backend/cpu/cpu.c src/backend/cpu/products.c src/backend/cpu/threads.c)
set_source_files_properties(src/backend/cpu/bands.c PROPERTIES COMPILE_OPTIONS -Wno-psabi) # it inlines every vector argument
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
    if(${name}_${type} MATCHES "float32|complex128|avx512") # the other builds of the same source stand for these
      set_target_properties(${name}_${type} PROPERTIES UNSANITIZED ON)
    endif()
    target_sources(pumice PRIVATE $<TARGET_OBJECTS:${name}_${type}>)
  endforeach()
endfunction()

# Once for each type and each width of SIMD lanes; VARIANT is then avx2_lanes or avx512_lanes.
function(add_lane_sources name)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_typed_sources(${name}_avx2 SOURCES ${ARGN} DEFINITIONS VARIANT=avx2_lanes LANE_BYTES=32 OPTIONS -mavx2 -mfma)
    add_typed_sources(${name}_avx512 SOURCES ${ARGN} DEFINITIONS VARIANT=avx512_lanes LANE_BYTES=64
                      OPTIONS -mavx512f -mavx512dq -mavx512vl -mfma)
  endif()
endfunction()

# Once more for each type, with one matrix to a core that has AVX2; VARIANT is then avx2_core.
# The compiler's own vectors would fuse other products in each copy of a formula, and eig would differ from eigvals.
function(add_core_sources name)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_typed_sources(${name}_core SOURCES ${ARGN} DEFINITIONS VARIANT=avx2_core ALONG_LINES
                      OPTIONS -mavx2 -mfma -fno-tree-vectorize)
  endif()
endfunction()

# Sources that only a build with a GPU has: ONCE, or TYPED for each type.
function(add_gpu_sources name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "ONCE;TYPED")
  if(gpu STREQUAL none)
    return()
  endif()
  target_sources(pumice PRIVATE ${arg_ONCE})
  if(arg_TYPED)
    add_typed_sources(${name}_gpu SOURCES ${arg_TYPED})
  endif()
  set(kernels ${arg_ONCE} ${arg_TYPED})
  list(FILTER kernels INCLUDE REGEX "[.]cu$")
  if(gpu STREQUAL emulated)
    set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
  endif()
endfunction()

add_gpu_sources(backend ONCE src/backend/cuda/cuda.c src/backend/cuda/cublas.c src/backend/cuda/cusolver.c src/backend/cuda/room.c src/backend/cuda/streams.c
                src/backend/cuda/transfer.c src/backend/cuda/copy.cu src/backend/cuda/entries.cu)
if(gpu STREQUAL none)
  target_sources(pumice PRIVATE src/backend/cuda/absent.c)
elseif(gpu STREQUAL emulated)
  target_sources(pumice PRIVATE tests/emulator/executor.cpp tests/emulator/runtime.cpp tests/emulator/ledger.c)
  target_link_options(pumice PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=posix_memalign,--wrap=free)
endif()

file(GLOB capabilities CONFIGURE_DEPENDS src/*/sources.cmake)
foreach(capability ${capabilities})
  include(${capability})
endforeach()
