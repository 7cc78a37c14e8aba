find_package(GTest CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)

add_library(pillarize_test_support STATIC
  support/compare.cpp support/environment.cpp support/reference.cpp support/scans.cpp)
pillarize_target(pillarize_test_support)
target_include_directories(pillarize_test_support PUBLIC .)
target_link_libraries(pillarize_test_support
  PUBLIC pillarize::kernels GTest::gmock PRIVATE OpenSSL::Crypto)
set_source_files_properties(support/environment.cpp PROPERTIES
  COMPILE_DEFINITIONS GOLDEN_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/golden")

# The suite that every back end and every transport passes.
file(GLOB contract_sources CONFIGURE_DEPENDS contract/*.cpp)
add_library(pillarize_contract_tests OBJECT ${contract_sources})
pillarize_target(pillarize_contract_tests)
target_compile_options(pillarize_contract_tests PRIVATE -O0)
target_link_libraries(pillarize_contract_tests PUBLIC pillarize_test_support rapidcheck)

add_subdirectory(kernels)
pillarize_add(io PILLARIZE_IO)
pillarize_add(service PILLARIZE_CLIENT AND PILLARIZE_SERVER)
pillarize_add(cli PILLARIZE_CLI)
pillarize_add(ops PILLARIZE_CLIENT AND PILLARIZE_SERVER)
