#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <optional>
#include <string>

namespace pillarize::test {

/// Why no GPU can be used, if none can. That also fails the test when PILLARIZE_REQUIRE_GPU is set.
std::optional<std::string> missing_gpu();

/// The folder of real scans that PILLARIZE_TEST_DATA names, or an empty path.
std::filesystem::path data_folder();

/// tests/golden, or the folder that PILLARIZE_GOLDEN names when the tests run away from the source.
std::filesystem::path golden_folder();

}  // namespace pillarize::test

#define SKIP_WITHOUT_GPU() \
  if (const auto why = ::pillarize::test::missing_gpu()) GTEST_SKIP() << *why

#define SKIP_WITHOUT_DATA() \
  if (::pillarize::test::data_folder().empty()) GTEST_SKIP() << "PILLARIZE_TEST_DATA is not set"
