add_executable(fingerprint fingerprint.cpp)
pillarize_target(fingerprint)
target_link_libraries(fingerprint PRIVATE pillarize::kernels)
set_target_properties(fingerprint PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

foreach(way installed debug fast_math)
  add_test(NAME build_${way} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${PROJECT_BINARY_DIR} ${way})
endforeach()

# The tests above build these as a user would. Here they get our warnings and linters.
add_library(outside_sources OBJECT ${PROJECT_SOURCE_DIR}/examples/cpp/quickstart.cpp)
pillarize_target(outside_sources)
target_link_libraries(outside_sources PRIVATE pillarize::kernels)
if(PILLARIZE_CLI)
  target_sources(outside_sources PRIVATE outside/service.cpp)
  target_link_libraries(outside_sources PRIVATE pillarize::client pillarize::pcl)
endif()
