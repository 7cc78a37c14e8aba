#include "cuda/workspace.hpp"

#include <algorithm>

#include "cuda/cuda.hpp"
#include "cuda/runtime.hpp"

namespace pillarize::cuda {
namespace {

/// Scans of one sensor differ a little in size, and should not make the workspace grow each time.
constexpr std::size_t growth_step = std::size_t{2} << 20U;

using Flag = std::shared_ptr<std::atomic<bool>>;

/// Sets the flag until the graph being captured, and all that is made from it, has gone.
void raise_during_graph(const Flag& flag, cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  check(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph), "joining a capture");
  const auto lower = [](void* held) {
    const std::unique_ptr<Flag> last(static_cast<Flag*>(held));
    **last = false;
  };
  cudaUserObject_t object = nullptr;
  check(cudaUserObjectCreate(&object, new Flag(flag), lower, 1, cudaUserObjectNoDestructorSync),
        "joining a capture");
  *flag = true;
  check(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove), "joining a capture");
}

}  // namespace

Block Workspace::allocate(std::size_t bytes) const {
  // Freeing waits for the device, so earlier launches keep their memory to the end.
  return {cuda::allocate(Pool::Kind::device, device_, bytes),
          [device = device_](std::byte* memory) { release(Pool::Kind::device, device, memory); }};
}

bool Workspace::holds(const WorkspaceSize& size) const {
  return size.zeroed <= size_.zeroed && size.scratch <= size_.scratch;
}

void Workspace::reserve(const WorkspaceSize& size, cudaStream_t stream) {
  if (size.zeroed > size_.zeroed) {
    const std::size_t bytes = round_up(size.zeroed, growth_step);
    Block zeroed = allocate(bytes);
    check(cudaMemsetAsync(zeroed.get(), 0, bytes, stream), "clearing a workspace");
    zeroed_ = std::move(zeroed);
    size_.zeroed = bytes;
  }
  if (size.scratch > size_.scratch) {
    const std::size_t bytes = round_up(size.scratch, growth_step);
    scratch_ = allocate(bytes);
    size_.scratch = bytes;
  }
}

Workspace& Workspaces::find(const WorkspaceSize& size, cudaStream_t stream) {
  if (is_capturing(stream)) return capture(size, stream);
  Workspace& workspace = streams_.find(stream_id(stream), device_);
  workspace.reserve(size, stream);
  return workspace;
}

Workspace& Workspaces::capture(const WorkspaceSize& size, cudaStream_t stream) {
  auto found = std::ranges::find_if(captured_, [&](const Captured& earlier) {
    return !*earlier.in_use && earlier.workspace.holds(size);
  });
  if (found == captured_.end()) {
    // The memory is cleared now, outside the graph, as replays leave it clean.
    Workspace workspace(device_);
    run_aside([&](cudaStream_t side) { workspace.reserve(size, side); });
    found = captured_.insert(found, {std::move(workspace), std::make_shared<std::atomic<bool>>()});
  }
  raise_during_graph(found->in_use, stream);
  return found->workspace;
}

std::size_t Workspaces::bytes() const {
  std::size_t total = 0;
  for (const auto& [stream, workspace] : streams_.items()) total += workspace.bytes();
  for (const Captured& captured : captured_) total += captured.workspace.bytes();
  return total;
}

}  // namespace pillarize::cuda
