#include <algorithm>
#include <array>
#include <bit>
#include <random>

#include "pillarize/sweeps.hpp"
#include "support/implementation.hpp"
#include "support/random_job.hpp"
#include "support/reference.hpp"

namespace pillarize::test {
namespace {

testing::AssertionResult is_exact(const Implementation& implementation, const Spec& spec,
                                  const std::vector<Frame>& frames) {
  return same(implementation.make(spec)(frames), reference(spec, frames));
}

TEST_P(Contract, AnySpecAndCloudsGiveTheReference) {
  for_random_jobs([](const Job& job) { return is_exact(GetParam(), job.spec, job.frames); });
}

TEST_P(Contract, EveryLayoutAndType) {
  const auto points = random_scan(20'000, 4, 1);
  for (int layout = 0; layout < 6; ++layout) {
    for (const ScalarType dtype : {ScalarType::float32, ScalarType::float16}) {
      const Spec spec{.preset = "kitti", .layout = static_cast<Layout>(layout), .dtype = dtype};
      EXPECT_TRUE(is_exact(GetParam(), spec, {Cloud::packed(points, 4)})) << layout;
    }
  }
}

TEST_P(Contract, EveryRoundingToHalfPrecision) {
  // Floats on and beside each tie, from far below the least float16 to past the greatest.
  std::vector<float> points;
  for (std::uint32_t bits = 100U << 23U; bits < 145U << 23U; bits += 1U << 12U) {
    points.insert(points.end(), {1, 1, 0, std::bit_cast<float>(bits - 1),
                                 std::bit_cast<float>(bits), -std::bit_cast<float>(bits + 1)});
  }
  const Spec spec{.preset = "kitti",
                  .fields = {{"x", "y", "z", "below", "on", "above"}},
                  .dtype = ScalarType::float16,
                  .packed = true,
                  .capped = false};
  EXPECT_TRUE(is_exact(GetParam(), spec, {Cloud::packed(points, 6)}));
}

TEST_P(Contract, EveryHalfPrecisionNumberIsRead) {
  std::vector<std::uint16_t> points;
  for (std::uint16_t bits = 0; bits <= 0x7C00; ++bits) {
    for (const std::uint16_t value : {bits, static_cast<std::uint16_t>(bits | 0x8000U)})
      points.insert(points.end(), {to_half(1), to_half(2), 0, value, value});
  }
  Cloud cloud{.data = std::as_bytes(std::span(points)), .width = points.size() / 5};
  Spec spec{.preset = "kitti", .packed = true, .capped = false};
  spec.fields = {"x", "y", "z", "fourth", "fifth"};
  for (const std::string& name : *spec.fields) {
    cloud.fields.push_back(
        {name, static_cast<std::uint32_t>(cloud.point_step), ScalarType::float16});
    cloud.point_step += 2;
  }
  EXPECT_TRUE(is_exact(GetParam(), spec, {cloud}));
}

TEST_P(Contract, ThePointMapChangesNothingElse) {
  const auto points = random_scan(20'000, 4, 2);
  Spec spec{.preset = "kitti", .max_pillars = 2000, .layout = Layout::openpcdet};
  const Result without = voxelize(spec, Cloud::packed(points, 4));
  spec.point_map = true;
  Result with = voxelize(spec, Cloud::packed(points, 4));
  EXPECT_EQ(with.point_to_pillar.size(), 20'000);
  with.point_to_pillar = {};
  EXPECT_TRUE(same(with, without));
}

TEST_P(Contract, CrowdedCells) {
  // Every `gap`th point, over a stretch far longer than a scan, and then all of a late stretch.
  for (const std::size_t gap : {1, 2, 37, 9001}) {
    auto points = random_scan(600'000, 4, gap);
    for (std::size_t i = 0; i < 600'000; ++i) {
      if (i % gap != 0 && i < 590'000) continue;
      points[4 * i] = 20.01F + points[4 * i + 3] / 10;
      points[4 * i + 1] = 0.05F;
    }
    const Spec spec{.preset = "kitti",
                    .max_points = gap == 2 ? 32 : 100,
                    .max_pillars = 500,
                    .layout = gap == 37 ? Layout::mean : Layout::pointpillars};
    EXPECT_TRUE(is_exact(GetParam(), spec, {Cloud::packed(points, 4)})) << gap;
  }
}

TEST_P(Contract, OverflowPoliciesOnAWholeScan) {
  auto points = random_scan(60'000, 4, 6);
  for (std::size_t i = 0; i < 60'000; i += 5)
    points[4 * i] = points[4 * i + 1] = points[4 * i + 2] = 0.01F;
  const std::vector<Frame> frames{Cloud::packed(points, 4),
                                  Cloud::packed(std::span(points).last(4000), 4)};
  for (const KeepPillars policy : {KeepPillars::first, KeepPillars::nearest, KeepPillars::front}) {
    for (const char* preset : {"kitti", "kitti-voxel"}) {
      const bool random = (policy == KeepPillars::front) != (preset == std::string("kitti"));
      const Spec spec{.preset = preset,
                      .max_pillars = 3000,
                      .layout = Layout::pointpillars,
                      .point_map = true,
                      .keep_pillars = policy,
                      .keep_points = random ? KeepPoints::random : KeepPoints::first};
      EXPECT_TRUE(is_exact(GetParam(), spec, frames)) << name_of(policy) << ' ' << preset;
    }
  }
}

TEST_P(Contract, TiedPillarsGoToTheFirstAndKeepTheirOrder) {
  // The x and y indices are 30 16, 17 17, 16 16, 14 14, 30 0 and 17 14, about a centre of 16 16.
  const std::vector<float> points{14.5F, 0.5F,  0, 1.5F,  1.5F,   0, 0.5F, 0.5F,  0,
                                  -1.5F, -1.5F, 0, 14.5F, -15.5F, 0, 1.5F, -1.5F, 0};
  const auto rows = [&](KeepPillars policy) {
    const Result result = voxelize({.range = {{-16, -16, -1, 16, 16, 1}},
                                    .voxel_size = {{1, 1, 2}},
                                    .max_points = 1,
                                    .max_pillars = 3,
                                    .fields = {{"x", "y", "z"}},
                                    .point_map = true,
                                    .keep_pillars = policy},
                                   Cloud::packed(points, 3));
    const auto map = result.point_to_pillar.values<std::int32_t>();
    return std::vector(map.begin(), map.end());
  };
  EXPECT_EQ(rows(KeepPillars::first), (std::vector{0, 1, 2, -1, -1, -1}));
  EXPECT_EQ(rows(KeepPillars::nearest), (std::vector{-1, 0, 1, 2, -1, -1}));
  EXPECT_EQ(rows(KeepPillars::front), (std::vector{0, 1, -1, -1, 2, -1}));
}

TEST_P(Contract, CrowdedCellsWithoutCaps) {
  auto points = random_scan(100'000, 4, 7);
  for (std::size_t i = 0; i < 100'000; ++i) {
    if (i % 4 != 0) std::ranges::copy(std::array{20.01F, 0.01F, 0.01F}, &points[4 * i]);
  }
  for (const Layout layout : {Layout::raw, Layout::openpcdet, Layout::mean}) {
    const Spec spec{.preset = layout == Layout::raw ? "kitti-voxel" : "kitti",
                    .layout = layout,
                    .packed = layout != Layout::mean,
                    .capped = false};
    EXPECT_TRUE(is_exact(GetParam(), spec, {Cloud::packed(points, 4)})) << name_of(layout);
  }
}

TEST_P(Contract, CellsOfEverySize) {
  // Cell i has i points, interleaved, whose sums depend on their order. One is all at the origin.
  std::vector<float> points = random_scan(400 * 399 / 2, 5, 8);
  for (std::size_t at = 0, turn = 1; turn < 400; ++turn) {
    for (std::size_t cell = turn; cell < 400; ++cell, at += 5) {
      points[at] = 0.16F * static_cast<float>(cell) + 0.01F + points[at + 3] / 10;
      points[at + 1] = 0.01F + points[at + 3] / 8;
      points[at + 2] = points[at + 3] - 1;
      if (cell == 300) std::ranges::copy(std::array{0.0F, -0.0F, 0.0F}, &points[at]);
    }
  }
  const Cloud cloud = Cloud::packed(points, 5);
  Cloud moved = Cloud::packed(std::span(points).last(100'000), 5);
  moved.transform = make_pose({1, 0, 0, 0}, {0, 0, 0.25});
  const std::vector<Frame> frames{cloud, Frame(), Frame({moved, cloud})};
  const Spec base{.preset = "kitti", .fields = {{"x", "y", "z", "intensity", "ring"}}};
  for (const Spec& change :
       {Spec{.layout = Layout::mean, .capped = false},
        Spec{.layout = Layout::openpcdet, .point_map = true, .packed = true, .capped = false},
        Spec{.max_points = 257, .max_pillars = 350, .layout = Layout::mmdet3d_legacy},
        Spec{.max_points = 129, .dtype = ScalarType::float16, .keep_points = KeepPoints::random}}) {
    EXPECT_TRUE(is_exact(GetParam(), merge(base, change), frames));
  }
}

TEST_P(Contract, AnAxisOfTheGreatestLength) {
  std::vector<float> points;
  for (const float edge : {0x1p22F, 0x1p23F, 0x1p24F}) {
    for (const float step : {-1.0F, -0.5F, 0.0F, 1.0F})
      points.insert(points.end(), {edge + step, 0, 0});
  }
  for (const double cells : {0x1p23, 0x1p24}) {
    const Spec spec{.range = {{0, -1, -1, cells, 1, 1}},
                    .voxel_size = {{1, 2, 2}},
                    .fields = {{"x", "y", "z"}},
                    .layout = Layout::dynamic};
    EXPECT_TRUE(is_exact(GetParam(), spec, {Cloud::packed(points, 3)})) << cells;
  }
}

TEST_P(Contract, ManyFrames) {
  const auto points = random_scan(3000, 4, 3);
  std::vector<Frame> frames;
  frames.reserve(75);
  for (std::size_t i = 0; i < 75; ++i) {
    frames.emplace_back(Cloud::packed(std::span(points).subspan(4 * i, 4 * (i * 137 % 900)), 4));
  }
  for (const bool fixed_shape : {false, true}) {
    const Spec spec{
        .preset = "kitti", .max_pillars = 90, .fixed_shape = fixed_shape, .point_map = true};
    EXPECT_TRUE(is_exact(GetParam(), spec, frames));
  }
}

TEST_P(Contract, ManyClouds) {
  const auto points = random_scan(500, 4, 4);
  Frame frame;
  for (int i = 0; i < 60; ++i) {
    Cloud& cloud = frame.clouds.emplace_back(Cloud::packed(points, {"x", "y", "z", "intensity"}));
    cloud.transform = make_pose({1, 0, 0, 0.001 * i}, {0.01 * i, 0, 0});
    cloud.time_lag = 0.05 * i;
  }
  EXPECT_TRUE(
      is_exact(GetParam(), {.preset = "nuscenes", .layout = Layout::openpcdet}, {frame, frame}));
}

TEST_P(Contract, ManyFields) {
  const auto points = random_scan(2000, 64, 5);
  Spec spec{.preset = "kitti", .max_points = 9, .fields = {{"x", "y", "z"}}};
  while (spec.fields->size() < 64)
    spec.fields->push_back("f" + std::to_string(spec.fields->size()));
  for (const Layout layout : {Layout::raw, Layout::openpcdet, Layout::mean}) {
    spec.layout = layout;
    EXPECT_TRUE(is_exact(GetParam(), spec, {Cloud::packed(points, 64)}));
  }
}

}  // namespace
}  // namespace pillarize::test
