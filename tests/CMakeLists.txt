if(gpu STREQUAL emulated)
  add_library(emulated_cublas MODULE emulator/cublas.c)
  target_include_directories(emulated_cublas PRIVATE ../src)
  target_link_libraries(emulated_cublas PRIVATE pumice m)
endif()

# Python tests run these.
file(GLOB c_tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${c_tests})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE pumice m)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endforeach()
