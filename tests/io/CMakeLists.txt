pillarize_test(io_tests
  SOURCES arrays_test.cpp config_test.cpp frame_file_test.cpp scans_test.cpp
  LIBRARIES pillarize::io)
set_property(SOURCE arrays_test.cpp PROPERTY COMPILE_DEFINITIONS
  STORED_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/stored")
