#include "pillarize/sweeps.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/float_mode.hpp"
#include "core/text.hpp"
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

/// From the coordinates of `older` to those of `newest`.
Transform relative_pose(const Transform& newest, Transform older) {
  // Map positions run to millions of metres, and lose least if they are subtracted first.
  for (std::size_t row = 0; row < 3; ++row) older[at(row, 3)] -= newest[at(row, 3)];
  return compose(inverse_rotation(newest), older);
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

void take_copy(Cloud& cloud) {
  if (cloud.device.is_cuda()) refuse("a sweep on ", cloud.device.name(), " needs an owner");
  const auto copy = std::make_shared<std::vector<std::byte>>(cloud.data.begin(), cloud.data.end());
  cloud.data = *copy;
  cloud.owner = copy;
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

Sweeps::Sweeps(std::size_t count) : count_(count) {
  if (count < 1 || count > limits::clouds_per_frame) {
    refuse("sweeps: ", count, " is not between 1 and ", limits::clouds_per_frame);
  }
}

Frame Sweeps::push(Frame frame, const Transform& pose, std::int64_t stamp_ns) {
  const DefaultFloatMode mode;
  check_rigid(pose);
  if (!sweeps_.empty() && stamp_ns <= sweeps_.front().stamp_ns) {
    refuse("the stamp ", stamp_ns, " is not after the last one, ", sweeps_.front().stamp_ns,
           "; call clear() to start again");
  }
  for (Cloud& cloud : frame.clouds) {
    if (!cloud.owner) take_copy(cloud);
  }
  if (sweeps_.size() == count_) sweeps_.pop_back();
  sweeps_.insert(sweeps_.begin(), {std::move(frame), pose, stamp_ns});
  return merge_sweeps(sweeps_);
}

}  // namespace pillarize
