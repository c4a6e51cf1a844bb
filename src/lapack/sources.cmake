# libpumice_lapack. It needs no LAPACK to link, since it takes the program's own.
file(GLOB lapack_sources CONFIGURE_DEPENDS src/lapack/*.c)
add_library(pumice_lapack SHARED ${lapack_sources})
add_library(pumice::lapack ALIAS pumice_lapack)
target_include_directories(pumice_lapack PRIVATE src)
target_compile_definitions(pumice_lapack PRIVATE _GNU_SOURCE)
target_link_libraries(pumice_lapack PRIVATE pumice OpenMP::OpenMP_C Threads::Threads ${CMAKE_DL_LIBS} m)
set_target_properties(pumice_lapack PROPERTIES EXPORT_NAME lapack SOVERSION 0 INSTALL_RPATH $ORIGIN)
