# What find_package(pillarize) reads.

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/pillarize)
configure_package_config_file(cmake/pillarizeConfig.cmake.in pillarizeConfig.cmake
  INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(pillarizeConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/pillarizeConfig.cmake ${PROJECT_BINARY_DIR}/pillarizeConfigVersion.cmake
  DESTINATION ${package_folder} COMPONENT development)
install(EXPORT pillarize NAMESPACE pillarize:: FILE pillarizeTargets.cmake
  DESTINATION ${package_folder} COMPONENT development)
