#include "pillarize/sweeps.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/float_mode.hpp"
#include "core/text.hpp"
#include "cuda/cuda.hpp"
#include "pillarize/limits.hpp"

namespace pillarize {
namespace {

constexpr std::size_t at(std::size_t row, std::size_t column) { return 4 * row + column; }

/// The inverse of a rigid pose's rotation, without its translation.
Transform inverse_rotation(const Transform& pose) {
  Transform transposed{};
  for (std::size_t i = 0; i < 3; ++i) {
    for (std::size_t j = 0; j < 3; ++j) transposed[at(i, j)] = pose[at(j, i)];
  }
  return transposed;
}

void check_rigid(const Transform& pose) {
  const Transform product = relative_pose(pose, pose);
  for (std::size_t row = 0; row < 3; ++row) {
    for (std::size_t column = 0; column < 4; ++column) {
      if (!(std::abs(product[at(row, column)] - (row == column ? 1 : 0)) < 1e-4)) {
        refuse("pose: ", join(pose), " is not a finite rotation and translation");
      }
    }
  }
}

double seconds_between(std::int64_t earlier_ns, std::int64_t later_ns) {
  const auto gap_ns = static_cast<std::uint64_t>(later_ns) - static_cast<std::uint64_t>(earlier_ns);
  return static_cast<double>(gap_ns) / 1e9;
}

}  // namespace

Transform make_pose(const std::array<double, 4>& rotation, const std::array<double, 3>& position) {
  const DefaultFloatMode mode;
  const auto [w, x, y, z] = rotation;
  const double s = 2 / (w * w + x * x + y * y + z * z);
  if (!std::isfinite(s) || s == 0) refuse("rotation: ", join(rotation), " is not a quaternion");
  return {1 - s * (y * y + z * z), s * (x * y - w * z),     s * (x * z + w * y),     position[0],
          s * (x * y + w * z),     1 - s * (x * x + z * z), s * (y * z - w * x),     position[1],
          s * (x * z - w * y),     s * (y * z + w * x),     1 - s * (x * x + y * y), position[2]};
}

Transform compose(const Transform& second, const Transform& first) {
  const DefaultFloatMode mode;
  Transform product{};
  for (std::size_t row = 0; row < 3; ++row) {
    for (std::size_t column = 0; column < 4; ++column) {
      double& sum = product[at(row, column)];
      for (std::size_t k = 0; k < 3; ++k) sum += second[at(row, k)] * first[at(k, column)];
    }
    product[at(row, 3)] += second[at(row, 3)];
  }
  return product;
}

Transform relative_pose(const Transform& reference, Transform pose) {
  const DefaultFloatMode mode;
  // Map positions run to millions of metres, and lose least if they are subtracted first.
  for (std::size_t row = 0; row < 3; ++row) pose[at(row, 3)] -= reference[at(row, 3)];
  return compose(inverse_rotation(reference), pose);
}

Frame merge_sweeps(std::span<const Sweep> newest_first) {
  if (newest_first.empty()) return {};
  const DefaultFloatMode mode;
  const Sweep& newest = newest_first.front();
  check_rigid(newest.pose);
  Frame frame = newest.frame;
  for (const Sweep& sweep : newest_first.subspan(1)) {
    check_rigid(sweep.pose);
    const Transform motion = relative_pose(newest.pose, sweep.pose);
    for (Cloud cloud : sweep.frame.clouds) {
      cloud.transform = cloud.transform ? compose(motion, *cloud.transform) : motion;
      cloud.time_lag += seconds_between(sweep.stamp_ns, newest.stamp_ns);
      frame.clouds.push_back(std::move(cloud));
    }
  }
  return frame;
}

Sweeps::Sweeps(std::size_t count, const SweepOptions& options) : count_(count), options_(options) {
  if (count < 1 || count > limits::clouds_per_frame) {
    refuse("sweeps: ", count, " is not between 1 and ", limits::clouds_per_frame);
  }
  if (!(options.max_gap > 0)) refuse("max_gap: ", options.max_gap, " is not above 0 seconds");
  if (options.device) require_device(*options.device);
}

Frame Sweeps::push(Frame frame, const Transform& pose, std::int64_t stamp_ns, Stream stream) {
  const DefaultFloatMode mode;
  check_rigid(pose);
  const std::int64_t last_ns = sweeps_.empty() ? stamp_ns : sweeps_.front().stamp_ns;
  if (!sweeps_.empty() && stamp_ns <= last_ns) {
    refuse("the stamp ", stamp_ns, " is not after the last one, ", last_ns,
           "; call clear() to start again");
  }
  for (Cloud& cloud : frame.clouds) keep(cloud, stream);

  if (seconds_between(last_ns, stamp_ns) > options_.max_gap) clear();
  if (sweeps_.size() == count_) sweeps_.pop_back();
  sweeps_.insert(sweeps_.begin(), {std::move(frame), pose, stamp_ns});
  return merge_sweeps(sweeps_);
}

void Sweeps::keep(Cloud& cloud, Stream stream) const {
  const Device from = cloud.device;
  const Device to = options_.device.value_or(from);
  cloud.device = to;
  if (cloud.data.empty() || (cloud.owner && from == to)) return;

  const auto copy = [&](std::span<const std::byte> source, std::byte* target) {
    if (from.is_cuda() || to.is_cuda()) {
      cuda::copy_points(source, from, target, to, stream);
    } else {
      std::memcpy(target, source.data(), source.size());
    }
  };
  // The count of live points changes with the caller's next sweep, so it is copied after the data.
  const std::size_t count_at = round_up(cloud.data.size(), sizeof(std::int32_t));
  const Pool pool = to.is_cuda() ? cuda::stream_pool(to.index, stream) : host_pool_;
  const Block block = pool(count_at + sizeof(std::int32_t));
  copy(cloud.data, block.get());
  if (cloud.live_points != nullptr) {
    copy(std::as_bytes(std::span(cloud.live_points, 1)), block.get() + count_at);
    cloud.live_points = reinterpret_cast<const std::int32_t*>(block.get() + count_at);
  }
  cloud.data = {block.get(), cloud.data.size()};
  cloud.owner = block;
}

}  // namespace pillarize
