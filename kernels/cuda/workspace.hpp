#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstddef>
#include <list>
#include <memory>

#include "cuda/per_stream.hpp"
#include "pillarize/memory.hpp"

namespace pillarize::cuda {

struct WorkspaceSize {
  std::size_t zeroed = 0;
  std::size_t scratch = 0;
};

/// The device memory that launches need beside their input and output. It only grows.
class Workspace {
 public:
  explicit Workspace(int device) : device_(device) {}

  /// New zeroed memory is cleared on `stream`.
  void reserve(const WorkspaceSize& size, cudaStream_t stream);
  [[nodiscard]] bool holds(const WorkspaceSize& size) const;

  /// It starts as zeros, and kernels leave it as they find it.
  [[nodiscard]] std::byte* zeroed() const { return zeroed_.get(); }
  [[nodiscard]] std::byte* scratch() const { return scratch_.get(); }
  [[nodiscard]] std::size_t bytes() const { return size_.zeroed + size_.scratch; }

 private:
  [[nodiscard]] Block allocate(std::size_t bytes) const;

  int device_;
  WorkspaceSize size_;
  Block zeroed_;
  Block scratch_;
};

/// Launches that may overlap never share a workspace: each stream has its own, and so has each
/// call that is captured, because its graph can be replayed on any stream.
class Workspaces {
 public:
  explicit Workspaces(int device) : device_(device) {}

  Workspace& find(const WorkspaceSize& size, cudaStream_t stream);
  [[nodiscard]] std::size_t bytes() const;

 private:
  struct Captured {
    Workspace workspace;
    /// Cleared when no graph refers to the workspace any more.
    std::shared_ptr<std::atomic<bool>> in_use;
  };

  Workspace& capture(const WorkspaceSize& size, cudaStream_t stream);

  int device_;
  PerStream<Workspace> streams_;
  std::list<Captured> captured_;
};

}  // namespace pillarize::cuda
