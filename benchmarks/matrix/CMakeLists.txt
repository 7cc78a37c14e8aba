find_package(nlohmann_json CONFIG REQUIRED)

add_executable(matrix_native native.cpp)
pillarize_target(matrix_native)
target_link_libraries(matrix_native
  PRIVATE pillarize_test_support pillarize::io pillarize::weights nlohmann_json::nlohmann_json)
