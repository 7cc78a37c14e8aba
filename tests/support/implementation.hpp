#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <ostream>
#include <span>
#include <string>

#include "pillarize/voxelizer.hpp"
#include "support/environment.hpp"

namespace pillarize::test {

/// Takes host points and gives host tensors.
using Voxelize = std::function<Result(std::span<const Frame>)>;

/// One way from points to tensors: a back end, or a transport to a server.
struct Implementation {
  std::string name;
  bool needs_gpu = false;
  /// A bad spec or cloud throws InvalidArgument, from here or from the call.
  std::function<Voxelize(const Spec&)> make;
  /// The same with an encoder. Where it is empty, the encoder's tests are skipped.
  std::function<Voxelize(const Spec&, const Encoding&)> make_encoder{};
};

inline std::ostream& operator<<(std::ostream& out, const Implementation& implementation) {
  return out << implementation.name;
}

/// The suite that every implementation passes. Link pillarize_contract_tests, then:
///
///   INSTANTIATE_TEST_SUITE_P(Service, Contract, testing::Values(...),
///                            testing::PrintToStringParamName());
class Contract : public testing::TestWithParam<Implementation> {
 protected:
  void SetUp() override {
    if (!GetParam().needs_gpu) return;
    SKIP_WITHOUT_GPU();
  }

  /// One frame through a new voxelizer.
  static Result voxelize(const Spec& spec, const Frame& frame) {
    return GetParam().make(spec)(std::span(&frame, 1));
  }
};

}  // namespace pillarize::test

#define SKIP_WITHOUT_ENCODERS() \
  if (!GetParam().make_encoder) GTEST_SKIP() << "this implementation takes no encoder"
