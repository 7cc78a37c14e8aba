#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "support/reference.hpp"

namespace pillarize::test {
namespace {

bool is_nan(const Tensor& tensor, std::size_t index) {
  if (tensor.type == ScalarType::float32) return std::isnan(tensor.values<float>()[index]);
  return tensor.type == ScalarType::float16 &&
         (tensor.values<std::uint16_t>()[index] & 0x7FFFU) > 0x7C00U;
}

std::string show(const Tensor& tensor, std::size_t index) {
  if (tensor.type == ScalarType::int32) return std::to_string(tensor.values<std::int32_t>()[index]);
  std::ostringstream text;
  if (tensor.type == ScalarType::float32) {
    text << std::setprecision(9) << tensor.values<float>()[index];
  } else {
    text << "0x" << std::hex << tensor.values<std::uint16_t>()[index];
  }
  return text.str();
}

testing::AssertionResult same(const Tensor& actual, const Tensor& expected) {
  if (actual.shape != expected.shape || (expected.present() && actual.type != expected.type)) {
    return testing::AssertionFailure()
           << " is " << testing::PrintToString(actual.shape) << ' ' << name_of(actual.type)
           << ", not " << testing::PrintToString(expected.shape) << ' ' << name_of(expected.type);
  }
  const auto ours = actual.bytes();
  const auto theirs = expected.bytes();
  if (std::ranges::equal(ours, theirs)) return testing::AssertionSuccess();
  const std::size_t size = size_of(actual.type);
  for (std::size_t byte = 0; byte < ours.size(); ++byte) {
    const std::size_t index = byte / size;
    if (ours[byte] == theirs[byte] || (is_nan(actual, index) && is_nan(expected, index))) continue;
    return testing::AssertionFailure()
           << ' ' << testing::PrintToString(actual.shape) << " has " << show(actual, index)
           << ", not " << show(expected, index) << ", at element " << index;
  }
  return testing::AssertionSuccess();
}

}  // namespace

testing::AssertionResult same(const Result& actual, const Result& expected) {
  if (actual.grid_size != expected.grid_size || actual.stats.size() != expected.stats.size()) {
    return testing::AssertionFailure() << "the grid size or the number of frames differs";
  }
  for (std::size_t frame = 0; frame < actual.stats.size(); ++frame) {
    for (const auto& [name, member] : stats_members) {
      if (actual.stats[frame].*member == expected.stats[frame].*member) continue;
      return testing::AssertionFailure()
             << name << " of frame " << frame << " is " << actual.stats[frame].*member << ", not "
             << expected.stats[frame].*member;
    }
  }
  for (const auto& [name, member] : result_tensors) {
    const auto verdict = same(actual.*member, expected.*member);
    if (!verdict) return testing::AssertionFailure() << name << verdict.message();
  }
  return testing::AssertionSuccess();
}

std::string digest(const Tensor& tensor) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  SHA256(static_cast<const unsigned char*>(tensor.data), tensor.bytes().size(), hash.data());
  std::ostringstream text;
  for (std::size_t i = 0; i < 8; ++i) {
    text << std::hex << std::setw(2) << std::setfill('0') << int{hash[i]};
  }
  return text.str();
}

}  // namespace pillarize::test
