# What every target of this project shares.

# The floating-point contract. These flags follow CMAKE_<LANG>_FLAGS on the command line, so they
# overrule a user's -ffast-math or --use_fast_math.
add_library(pillarize_strict_fp INTERFACE)
target_compile_options(pillarize_strict_fp INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-fast-math;-ffp-contract=off;-fno-math-errno>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--ftz=false;--prec-div=true;--prec-sqrt=true>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fno-fast-math,-ffp-contract=off>")

# Gives a target our warnings and the floating-point contract, and passes neither on to its users.
function(pillarize_target target)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>"
    $<TARGET_PROPERTY:pillarize_strict_fp,INTERFACE_COMPILE_OPTIONS>)
endfunction()

# Adds the static library pillarize::<name>, whose public headers, if it has any, are in ./include.
function(pillarize_library name)
  if(SKBUILD AND name STREQUAL kernels)
    # The programs and modules of a wheel share one copy, whose CUDA runtime stays private.
    add_library(pillarize_${name} SHARED ${ARGN})
    target_compile_options(pillarize_${name} PRIVATE
      $<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)
    target_link_options(pillarize_${name} PRIVATE
      LINKER:--exclude-libs,ALL LINKER:-Bsymbolic-functions)
    install(TARGETS pillarize_${name} COMPONENT python)
  else()
    add_library(pillarize_${name} STATIC ${ARGN})
  endif()
  add_library(pillarize::${name} ALIAS pillarize_${name})
  pillarize_target(pillarize_${name})
  set_target_properties(pillarize_${name} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(pillarize_${name} PUBLIC cxx_std_20)
  target_include_directories(pillarize_${name} PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  install(TARGETS pillarize_${name} EXPORT pillarize COMPONENT development)
  install(DIRECTORY include/ TYPE INCLUDE COMPONENT development OPTIONAL)
endfunction()

# Adds a GoogleTest program, as one CTest test, in build/tests/bin.
function(pillarize_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  pillarize_target(${name})
  # Test code gains nothing from the optimiser, which would double its build time.
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  target_link_libraries(${name} PRIVATE pillarize_test_support GTest::gmock_main ${arg_LIBRARIES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()
