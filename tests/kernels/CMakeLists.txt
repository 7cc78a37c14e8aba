pillarize_test(kernels_test
  SOURCES backends_test.cpp
  LIBRARIES pillarize_contract_tests)
