find_package(GTest CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)

add_library(pillarize_test_support STATIC
  support/compare.cpp support/device_memory.cpp support/environment.cpp support/golden.cpp support/random_job.cpp
  support/reference.cpp support/scans.cpp)
pillarize_target(pillarize_test_support)
target_include_directories(pillarize_test_support PUBLIC .)
target_link_libraries(pillarize_test_support
  PUBLIC pillarize::kernels GTest::gmock PRIVATE OpenSSL::Crypto rapidcheck)
if(PILLARIZE_CUDA)
  target_link_libraries(pillarize_test_support PUBLIC CUDA::cudart_static)
endif()
set_source_files_properties(support/environment.cpp PROPERTIES
  COMPILE_DEFINITIONS GOLDEN_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/golden")

# The suite that every back end and every transport passes.
add_library(pillarize_contract_tests OBJECT
  contract/encoders.cpp contract/field_cases.cpp contract/golden.cpp contract/properties.cpp)
pillarize_target(pillarize_contract_tests)
target_compile_options(pillarize_contract_tests PRIVATE -O0)
target_link_libraries(pillarize_contract_tests PUBLIC pillarize_test_support)
if(TARGET pillarize::weights)
  target_sources(pillarize_contract_tests PRIVATE contract/trained_encoders.cpp)
  target_link_libraries(pillarize_contract_tests PUBLIC pillarize::weights)
endif()

add_subdirectory(kernels)
add_subdirectory(robots)
add_subdirectory(builds)
if(PILLARIZE_IO)
  add_subdirectory(io)
endif()
if(PILLARIZE_CLIENT AND PILLARIZE_SERVER)
  add_subdirectory(service)
  add_subdirectory(ops)
endif()
if(TARGET pillarize::pcl AND PILLARIZE_IO)
  add_subdirectory(pcl)
endif()
if(PILLARIZE_CLI)
  add_subdirectory(cli)
  add_subdirectory(docs)
endif()
