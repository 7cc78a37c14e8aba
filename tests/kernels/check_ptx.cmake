# Fails if the files in PTX hold a floating-point instruction that could break the contract.
# With EXPECT_FAULTS, fails if they hold none.

foreach(file IN LISTS PTX)
  file(STRINGS ${file} instructions REGEX "^[ \t]+(@!?%p[0-9]+ +)?[a-z0-9_]+(\\.[a-z0-9]+)*\\.f(16|32|64)")
  foreach(line IN LISTS instructions)
    string(REGEX MATCH "[a-z0-9_]+(\\.[a-z0-9]+)+" instruction "${line}")
    if(instruction MATCHES "\\.(approx|full|ftz)|^(fma|mad|rcp|rsqrt)\\.")
      list(APPEND faults ${instruction})
    elseif(instruction MATCHES "^(add|sub|mul|div|sqrt)\\." AND NOT instruction MATCHES "\\.rn\\.")
      # Without a rounding mode, the assembler is free to fuse it.
      list(APPEND faults ${instruction})
    elseif(instruction STREQUAL "div.rn.f32")
      set(divides ON)
    endif()
  endforeach()
endforeach()
list(REMOVE_DUPLICATES faults)

if(EXPECT_FAULTS)
  if(NOT faults)
    message(FATAL_ERROR "The check found nothing in code that breaks the contract")
  endif()
  message(STATUS "Found, as it should: ${faults}")
elseif(faults)
  message(FATAL_ERROR "The kernels hold inexact instructions: ${faults}")
elseif(NOT divides)
  message(FATAL_ERROR "There is no true division in ${PTX}, so it is not the kernel")
endif()
