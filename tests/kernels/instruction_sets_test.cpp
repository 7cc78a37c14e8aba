// The vector code, on every instruction set that this processor has.

#include <hwy/targets.h>

#include <memory>
#include <mutex>

#include "support/implementation.hpp"

namespace pillarize::test {
namespace {

std::vector<Implementation> instruction_sets() {
  std::vector<Implementation> all;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    const auto make = [target](const Spec& spec,
                               const std::optional<Encoding>& encoding = {}) -> Voxelize {
      const auto voxelizer = std::make_shared<Voxelizer>(spec, encoding, Device::cpu());
      return [=](std::span<const Frame> frames) {
        static std::mutex one_at_a_time;
        const std::scoped_lock lock(one_at_a_time);
        hwy::SetSupportedTargetsForTest(target);
        const std::shared_ptr<void> restore(nullptr,
                                            [](void*) { hwy::SetSupportedTargetsForTest(0); });
        const std::string name = hwy::TargetName(target);
        EXPECT_EQ(describe(Device::cpu()),
                  "cpu (" + (name.starts_with("AVX3") ? "AVX-512" : name) + ")");
        return (*voxelizer)(frames);
      };
    };
    all.push_back({hwy::TargetName(target), false, make, make});
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(InstructionSets, Contract, testing::ValuesIn(instruction_sets()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace pillarize::test
