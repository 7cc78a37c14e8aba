#include "client/cpp/points.hpp"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "pillarize/columns.hpp"
#include "pillarize/error.hpp"
#include "proto/pieces.hpp"
#include "transport/gpu.hpp"
#include "transport/spread.hpp"

namespace pillarize::sdk {
namespace {

/// Points whose records stay in the nearest cache while each of their fields is copied.
constexpr std::size_t points_per_pass = 128;

std::size_t row_step(const Cloud& cloud) {
  return std::max(cloud.row_step, cloud.width * cloud.point_step);
}

/// Leaves out whatever follows the cloud in its buffer.
wire::Bytes used_bytes(const Cloud& cloud) {
  if (cloud.size() == 0) return {};
  const bool ends_early = row_step(cloud) > cloud.data.size() / cloud.height;
  return ends_early ? cloud.data : cloud.data.first(row_step(cloud) * cloud.height);
}

/// Records of only the fields that a spec uses, each aligned.
struct Packing {
  std::vector<Field> fields;
  /// Where each lies in the cloud's own records.
  std::vector<std::uint32_t> sources;
  std::size_t step = 0;
};

/// Nothing if too little is saved, or on a GPU. The columns of an unnamed cloud are all used.
std::optional<Packing> packing_of(const ResolvedSpec& spec, const Cloud& cloud) {
  if (cloud.device.is_cuda()) return std::nullopt;
  Packing packing;
  std::size_t alignment = 1;
  for (const std::string& name : spec.fields) {
    const std::optional<Field> field = find_field(spec, cloud.fields, name);
    if (!field) continue;
    const std::size_t size = size_of(field->type);
    const auto offset = static_cast<std::uint32_t>(round_up(packing.step, size));
    packing.fields.push_back({field->name, offset, field->type});
    packing.sources.push_back(field->offset);
    packing.step = offset + size;
    alignment = std::max(alignment, size);
  }
  packing.step = round_up(packing.step, alignment);
  if (packing.step == 0 || 4 * packing.step > 3 * cloud.point_step) return std::nullopt;
  return packing;
}

template <std::size_t size>
void copy_field(const std::byte* from, std::size_t from_step, std::byte* to, std::size_t to_step,
                std::size_t points) {
#pragma GCC unroll 8
  for (std::size_t i = 0; i < points; ++i)
    std::memcpy(to + i * to_step, from + i * from_step, size);
}

/// Writes the records of the points from `first` up to `end`.
void pack(const Cloud& cloud, const Packing& packing, std::size_t first, std::size_t end,
          std::byte* records) {
  while (first < end) {
    const std::size_t column = first % cloud.width;
    const std::size_t points = std::min({end - first, cloud.width - column, points_per_pass});
    const std::byte* from =
        cloud.data.data() + first / cloud.width * row_step(cloud) + column * cloud.point_step;
    std::byte* to = records + first * packing.step;
    // No byte of an earlier call may travel in the gaps between fields.
    std::memset(to, 0, points * packing.step);
    for (std::size_t f = 0; f < packing.fields.size(); ++f) {
      const std::size_t size = size_of(packing.fields[f].type);
      const auto copy = size == 1   ? copy_field<1>
                        : size == 2 ? copy_field<2>
                        : size == 4 ? copy_field<4>
                                    : copy_field<8>;
      copy(from + packing.sources[f], cloud.point_step, to + packing.fields[f].offset, packing.step,
           points);
    }
    first += points;
  }
}

/// The planned copy of one cloud into a block.
struct Move {
  Cloud& cloud;
  std::optional<Packing> packing;

  [[nodiscard]] std::size_t bytes() const {
    return packing ? cloud.size() * packing->step : cloud.data.size();
  }

  void into(const Block& block, std::byte* to, Device target, bool gpu_reads) {
    const std::size_t size = bytes();
    const auto on_host = [&](std::size_t offset, std::size_t part) {
      if (packing) {
        pack(cloud, *packing, offset / packing->step, (offset + part) / packing->step, to);
      } else if (gpu_reads) {
        transport::copy_uncached(to + offset, cloud.data.data() + offset, part);
      } else {
        std::memcpy(to + offset, cloud.data.data() + offset, part);
      }
    };
    if (cloud.device.is_cuda()) {
      transport::gpu::copy(to, target, cloud.data, cloud.device);
    } else {
      transport::spread(size, on_host);
    }
    cloud.device = target;
    cloud.data = {to, size};
    cloud.owner = block;
    if (!packing) return;
    cloud.fields = std::move(packing->fields);
    cloud.point_step = packing->step;
    cloud.row_step = 0;
  }
};

}  // namespace

Points::Points(const ResolvedSpec& spec, std::span<const Frame> frames, Stream stream)
    : spec_(spec), frames_(frames.begin(), frames.end()) {
  for (Frame& frame : frames_) {
    for (Cloud& cloud : frame.clouds) {
      if (cloud.live_points != nullptr && cloud.size() > 0) {
        throw InvalidArgument("live_points is only for voxelize_async");
      }
      cloud.data = used_bytes(cloud);
      if (!cloud.data.empty()) device_ = cloud.device;
    }
  }
  if (device_.is_cuda()) transport::gpu::wait(device_, stream);
}

bool Points::shrinks(const Cloud& cloud) const { return packing_of(spec_, cloud).has_value(); }

bool Points::gather(const std::function<bool(const Cloud&)>& stays, const Allocator& allocator,
                    Device to, bool gpu_reads) {
  std::vector<Move> moves;
  std::size_t bytes = 0;
  for (Frame& frame : frames_) {
    for (Cloud& cloud : frame.clouds) {
      if (cloud.data.empty() || stays(cloud)) continue;
      moves.push_back({cloud, packing_of(spec_, cloud)});
      bytes += wire::aligned(moves.back().bytes());
    }
  }
  if (moves.empty()) return true;
  const Block block = allocator(bytes);
  if (!block) return false;
  std::byte* next = block.get();
  for (Move& move : moves) {
    move.into(block, std::exchange(next, next + wire::aligned(move.bytes())), to, gpu_reads);
  }
  device_ = to;
  return true;
}

}  // namespace pillarize::sdk
