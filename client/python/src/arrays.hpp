#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bindings.hpp"
#include "pillarize/cloud.hpp"
#include "pillarize/result.hpp"

/// Arrays cross between Python and the library as views, in both directions.
namespace pillarize::python {

/// A batch as Python gives it: a list of clouds for each frame.
using CloudLists = std::vector<std::vector<Cloud>>;

/// How a tensor is handed to its framework.
enum class Handover : std::uint8_t {
  /// An object with the buffer protocol and `__dlpack__`.
  object,
  /// A bare DLPack capsule, which PyTorch imports several times faster.
  capsule,
  /// An object, for a framework that hides its stream. It may drop the tensor while work that reads
  /// it is still queued, so the GPU is waited for before the memory is used again.
  unordered,
};

/// Who takes a call's tensors, and on which CUDA stream.
struct Recipient {
  Handover handover = Handover::object;
  /// The stream's handle as a Python int. CuPy's also keeps the stream alive, so each tensor holds
  /// it: freeing a tensor uses its stream.
  nb::handle stream_object{};

  [[nodiscard]] Stream stream() const {
    return reinterpret_cast<Stream>(nb::cast<std::uintptr_t>(stream_object));
  }
};

/// A result from Python: each of `result_tensors`, and each frame's `stats_members`.
using Tensors = std::array<std::optional<Tensor>, result_tensors.size()>;
using Counts = std::vector<std::array<std::int64_t, stats_members.size()>>;

Result to_result(const Tensors& tensors, const Counts& counts, const GridSize& grid_size);

/// Does nothing without names, or if the cloud has its own.
void name_columns(Cloud& cloud, const std::vector<std::string>& names);

std::vector<Frame> to_frames(CloudLists batch);

/// Allocates by calling `make(count)` for a flat array of `type`, so that the framework's
/// record_stream() and statistics cover the memory. Empty if `make` is None. It needs no GIL.
Allocator framework_allocator(nb::handle make, ScalarType type);

/// None for an absent tensor.
nb::object to_python(const Tensor& tensor, const Recipient& recipient = {});
/// A list of `result_tensors`, and a list of each frame's `stats_members`.
nb::tuple to_python(const Result& result, const Recipient& recipient = {});

}  // namespace pillarize::python
