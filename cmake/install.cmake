if(SKBUILD)
  set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  set_target_properties(pumice_program PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  if(gpu STREQUAL cuda) # NVIDIA's own wheels give cuBLAS where there is no toolkit
    set_target_properties(pumice PROPERTIES INSTALL_RPATH $ORIGIN/../../nvidia/cu${cuda_major}/lib)
  endif()
  install(TARGETS _native DESTINATION pumice)
  install(TARGETS pumice pumice_program LIBRARY DESTINATION pumice/lib RUNTIME DESTINATION pumice/bin)
  return()
endif()

include(CMakePackageConfigHelpers)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(pumice_program PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
install(TARGETS pumice pumice_lapack EXPORT pumice)
install(TARGETS pumice_program)
install(FILES include/pumice.h TYPE INCLUDE)
if(TARGET pumice_fortran) # with the source, since only this compiler can read its module
  install(TARGETS pumice_fortran EXPORT pumice)
  install(FILES ${fortran_folder}/pumice.mod ${fortran_folder}/pumice.f90 TYPE INCLUDE)
endif()

install(EXPORT pumice NAMESPACE pumice:: FILE pumiceConfig.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/pumice)
write_basic_package_version_file(pumiceConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/pumiceConfigVersion.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/pumice)

file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/pumice.pc.in pumice.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/pumice.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
