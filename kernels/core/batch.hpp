#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/source.hpp"
#include "pillarize/cloud.hpp"
#include "pillarize/spec.hpp"

namespace pillarize {

/// The clouds of a call, checked and bound to the spec's fields. Points are numbered through the
/// whole batch, and empty clouds are left out. Binding again reuses the memory.
struct Batch {
  struct Start {
    std::uint32_t source;
    std::uint32_t point;
  };

  /// A source whose time_lag was found under another name, and so may hold absolute stamps.
  struct Lags {
    std::uint32_t source;
    FieldSource field;
  };

  std::vector<Source> sources;
  /// Neighbouring clouds of one layout share their fields.
  std::vector<FieldSource> fields;
  std::vector<Matrix> transforms;
  /// For each source, the bytes from its `data` to the end of its last point.
  std::vector<std::size_t> extents;
  /// One for each frame, and one for the end.
  std::vector<Start> starts;
  /// Those on a GPU, which bind() cannot read.
  std::vector<Lags> unchecked_lags;
  /// Where the points are, unless there is no cloud.
  std::optional<Device> device;
  bool has_live_points = false;

  /// Throws InvalidArgument, naming the cloud and the cause.
  void bind(const ResolvedSpec& spec, std::span<const Frame> frames);

  [[nodiscard]] std::uint32_t frames() const { return starts.size() - 1; }
  [[nodiscard]] std::uint32_t points() const { return starts.back().point; }
  [[nodiscard]] std::uint32_t points_in(std::uint32_t frame) const {
    return starts[frame + 1].point - starts[frame].point;
  }
  [[nodiscard]] std::span<const Source> sources_of(std::uint32_t frame) const {
    return {sources.data() + starts[frame].source, sources.data() + starts[frame + 1].source};
  }
  [[nodiscard]] Reader reader(const Source& source) const {
    return {source, fields.data(), transforms.data()};
  }
};

/// Throws InvalidArgument if a value of sample_lag() is too large to be an age.
void check_lags(const ResolvedSpec& spec, std::span<const float> samples);

/// The same, for a call that cannot wait for values on a GPU: the types of clocks are refused.
void check_lag_types(const ResolvedSpec& spec, const Batch& batch);

}  // namespace pillarize
