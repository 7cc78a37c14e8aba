// Runs the contract suite over each back end, and each way of calling it.

#include <cstdlib>
#include <memory>
#include <mutex>

#include "pillarize/compact.hpp"
#include "support/device_memory.hpp"
#include "support/implementation.hpp"

namespace pillarize::test {
namespace {

using Call = Result (*)(Voxelizer&, std::span<const Frame>);

/// Dirty memory, so that a byte that is not written shows.
Block poisoned(std::size_t bytes) {
  static const Pool pool;
  Block block = pool(bytes);
  std::fill_n(block.get(), bytes, std::byte{0xCD});
  return block;
}

Result owning(Voxelizer& voxelizer, std::span<const Frame> frames) { return voxelizer(frames); }

/// Parts that end anywhere in a row, last first.
void in_parts(std::size_t bytes, const std::function<void(std::size_t, std::size_t)>& work) {
  for (std::size_t end = bytes; end > 0; end = end * 2 / 3) work(end * 2 / 3, end - end * 2 / 3);
}

Result compact(Voxelizer& voxelizer, std::span<const Frame> frames) {
  return expand(voxelizer.spec(), voxelizer(frames, {.allocator = poisoned, .compact = true}),
                poisoned, in_parts, voxelizer.outputs());
}

Result resident(Voxelizer& voxelizer, std::span<const Frame> frames) {
  const auto inputs = copy_to(voxelizer.device(), {frames.begin(), frames.end()});
  return copy_to(Device::cpu(), voxelizer(inputs));
}

Result asynchronous(Voxelizer& voxelizer, std::span<const Frame> frames) {
  const auto inputs = copy_to(voxelizer.device(), {frames.begin(), frames.end()});
  const CallerBuffers out(voxelizer, inputs);
  voxelizer.voxelize_async(inputs, out.buffers());
  return out.read();
}

/// For racecheck, which loses track of launches when threads call CUDA at once. It looks only
/// within a block, so it sees as much if they take turns.
std::unique_lock<std::mutex> take_turn() {
  static std::mutex mutex;
  static const bool wanted = std::getenv("PILLARIZE_TAKE_TURNS") != nullptr;
  return wanted ? std::unique_lock(mutex) : std::unique_lock<std::mutex>();
}

Implementation library(const char* name, Device device, Call call, int threads = 1) {
  const auto make = [=](const Spec& spec,
                        const std::optional<Encoding>& encoding = {}) -> Voxelize {
    const auto voxelizer = std::make_shared<Voxelizer>(spec, encoding, device, threads);
    return [=](std::span<const Frame> frames) {
      const auto turn = take_turn();
      return call(*voxelizer, frames);
    };
  };
  return {name, device.is_cuda(), make, make};
}

INSTANTIATE_TEST_SUITE_P(Library, Contract,
                         testing::Values(library("cpu", Device::cpu(), owning),
                                         library("cpu_async_threads", Device::cpu(), asynchronous,
                                                 3),
                                         library("cpu_compact", Device::cpu(), compact),
                                         library("cuda", Device::cuda(), owning),
                                         library("cuda_resident", Device::cuda(), resident),
                                         library("cuda_async", Device::cuda(), asynchronous),
                                         library("cuda_compact", Device::cuda(), compact)),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace pillarize::test
