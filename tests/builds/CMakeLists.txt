add_executable(fingerprint fingerprint.cpp)
pillarize_target(fingerprint)
target_link_libraries(fingerprint PRIVATE pillarize::kernels)
set_target_properties(fingerprint PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

foreach(way installed debug fast_math)
  add_test(NAME build_${way} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${PROJECT_BINARY_DIR} ${way})
endforeach()

# The tests above build this as a user would. Here it gets our warnings and linters.
if(TARGET pillarize::pcl)
  add_library(outside_sources OBJECT outside/service.cpp)
  pillarize_target(outside_sources)
  target_link_libraries(outside_sources PRIVATE pillarize::client pillarize::pcl)
endif()
