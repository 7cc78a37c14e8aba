find_package(hwy CONFIG REQUIRED)
set(kernels ${PROJECT_SOURCE_DIR}/kernels)

pillarize_test(kernels_test
  SOURCES backends_test.cpp instruction_sets_test.cpp library_test.cpp spec_test.cpp
  LIBRARIES pillarize_contract_tests hwy::hwy)
get_source_file_property(targets ${kernels}/cpu/vector.cpp TARGET_DIRECTORY pillarize_kernels
  COMPILE_DEFINITIONS)
set_source_files_properties(instruction_sets_test.cpp PROPERTIES COMPILE_DEFINITIONS "${targets}")

# It needs the private headers, so it lives in kernels/tests.
# Minutes on a CPU, so it is built but left for `scripts/test --slow`.
add_executable(every_float_test ${kernels}/tests/every_float_test.cpp)
pillarize_target(every_float_test)
target_include_directories(every_float_test PRIVATE ${kernels})
target_link_libraries(every_float_test PRIVATE pillarize_test_support GTest::gtest_main)
set_target_properties(every_float_test PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

if(NOT PILLARIZE_CUDA)
  return()
endif()
target_sources(kernels_test PRIVATE gpu_limits_test.cpp streams_test.cpp)
target_include_directories(kernels_test PRIVATE ${PROJECT_SOURCE_DIR}/examples/cpp)
target_sources(every_float_test PRIVATE ${kernels}/tests/every_float.cu)

# The kernel's PTX: as we build it, the same under a user's fast-math, and with fast-math alone.
foreach(variant strict overruled fast)
  add_library(ptx_${variant} OBJECT ${kernels}/cuda/voxelize.cu)
  set_target_properties(ptx_${variant} PROPERTIES CUDA_PTX_COMPILATION ON CUDA_ARCHITECTURES 75-virtual)
  target_include_directories(ptx_${variant} PRIVATE ${kernels} ${kernels}/include)
  if(NOT variant STREQUAL strict)
    target_compile_options(ptx_${variant} PRIVATE --use_fast_math)
  endif()
  if(NOT variant STREQUAL fast)
    pillarize_target(ptx_${variant})
  endif()
  add_test(NAME ptx_${variant} COMMAND ${CMAKE_COMMAND} -DPTX=$<TARGET_OBJECTS:ptx_${variant}>
    -DEXPECT_FAULTS=$<STREQUAL:${variant},fast> -P ${CMAKE_CURRENT_SOURCE_DIR}/check_ptx.cmake)
endforeach()
