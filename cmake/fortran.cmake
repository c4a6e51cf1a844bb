# The Fortran module and its example, where there is a compiler for them.
include(CheckLanguage)
check_language(Fortran)
find_package(Python 3.11 COMPONENTS Interpreter)
if(NOT CMAKE_Fortran_COMPILER OR NOT Python_Interpreter_FOUND)
  message(STATUS "No Fortran module: it needs a Fortran compiler and Python")
  return()
endif()
enable_language(Fortran)

set(fortran_folder ${PROJECT_BINARY_DIR}/fortran)
set(generator_files src/fortran/generate.py include/pumice.h src/fortran/pumice.f90.in)
file(MAKE_DIRECTORY ${fortran_folder})
add_custom_command(OUTPUT ${fortran_folder}/pumice.f90 DEPENDS ${generator_files} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                   COMMAND Python::Interpreter ${generator_files} ${fortran_folder}/pumice.f90)
add_library(pumice_fortran STATIC ${fortran_folder}/pumice.f90)
add_library(pumice::fortran ALIAS pumice_fortran)
set_target_properties(pumice_fortran PROPERTIES EXPORT_NAME fortran Fortran_MODULE_DIRECTORY ${fortran_folder})
target_include_directories(pumice_fortran INTERFACE $<BUILD_INTERFACE:${fortran_folder}>)
target_link_libraries(pumice_fortran PUBLIC pumice)

add_executable(kpoints examples/kpoints.f90)
target_link_libraries(kpoints PRIVATE pumice_fortran)
set_target_properties(kpoints PROPERTIES RUNTIME_OUTPUT_DIRECTORY bin)
