// Rule 9.

#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "pillarize/sweeps.hpp"
#include "support/implementation.hpp"
#include "support/random_job.hpp"
#include "support/reference.hpp"

namespace pillarize::test {
namespace {

using testing::ElementsAre;

testing::AssertionResult is_exact(const Implementation& implementation, const Job& job) {
  return same(implementation.make_encoder(job.spec, *job.encoding)(job.frames),
              reference(job.spec, job.frames, job.encoding));
}

/// The features of one pillar whose points each have one channel.
std::vector<float> features_of(const Implementation& implementation, Spec spec,
                               const std::vector<float>& values, const std::vector<Layer>& layers) {
  std::vector<float> points;
  for (const float value : values) points.insert(points.end(), {1, 1, 0, value});
  spec.preset = "kitti";
  spec.channels = {{"intensity"}};
  const Frame frame(Cloud::packed(points, 4));
  const Result result = implementation.make_encoder(spec, {Encoder(layers)})(std::span(&frame, 1));
  return {result.features.values<float>().begin(), result.features.values<float>().end()};
}

TEST_P(Contract, AnyEncoderGivesTheReference) {
  SKIP_WITHOUT_ENCODERS();
  for_random_jobs([](const Job& job) { return is_exact(GetParam(), job); }, true);
}

TEST_P(Contract, EncodersInCommonUse) {
  SKIP_WITHOUT_ENCODERS();
  const auto points = random_scan(8000, 4, 1);
  Cloud sweep = Cloud::packed(points, {"x", "y", "z", "intensity"});
  const Frame scan(sweep);
  sweep.transform = make_pose({1, 0, 0, 0.001}, {0.05, 0, 0});
  sweep.time_lag = 0.05;
  const Frame sweeps({scan.clouds[0], sweep});
  constexpr Layout openpcdet = Layout::openpcdet;
  const std::vector<Job> jobs{
      {{.preset = "kitti", .layout = openpcdet, .dtype = ScalarType::float16},
       {scan},
       {{random_encoder(10, {64}, 1), true}}},
      {{.preset = "nuscenes", .layout = Layout::pointpillars},
       {sweeps},
       {{random_encoder(10, {32, 64}, 2)}}},
      {{.preset = "autoware",
        .max_pillars = 1000,
        .layout = Layout::pointpillars,
        .fixed_shape = true},
       {scan, Frame(), scan},
       {{random_encoder(9, {16, 32}, 3), true, true}}},
      {{.preset = "kitti-voxel", .layout = openpcdet, .capped = false},
       {scan},
       {{random_encoder(10, {32}, 4)}}}};
  for (const Job& job : jobs) EXPECT_TRUE(is_exact(GetParam(), job)) << job.describe();
}

TEST_P(Contract, EncodingCrowdedCells) {
  SKIP_WITHOUT_ENCODERS();
  // Neighbouring pillars of many sizes, with their points interleaved.
  auto points = random_scan(9000, 4, 2);
  for (std::uint32_t i = 0; i < 9000; ++i) {
    points[4 * i] = 0.16F * static_cast<float>(std::countr_zero(i + 1)) + points[4 * i + 3] / 10;
    points[4 * i + 1] = 0.05F;
  }
  for (const std::int64_t max_points : {0, 191, 192, 1000}) {
    Spec spec{.preset = "kitti", .layout = Layout::openpcdet, .capped = max_points != 0};
    if (max_points != 0) spec.max_points = max_points;
    const Job job{spec, {Cloud::packed(points, 4)}, {{random_encoder(10, {20, 7, 33}, 5)}}};
    EXPECT_TRUE(is_exact(GetParam(), job)) << max_points;
  }
}

TEST_P(Contract, PaddingJoinsTheMaximumUnlessThePillarIsFull) {
  SKIP_WITHOUT_ENCODERS();
  const Layer falling{{-1}, {5}};
  EXPECT_THAT(features_of(GetParam(), {.max_points = 3}, {2, 3}, {falling}), ElementsAre(5));
  EXPECT_THAT(features_of(GetParam(), {.max_points = 2}, {2, 3}, {falling}), ElementsAre(3));
  EXPECT_THAT(features_of(GetParam(), {.capped = false}, {2, 3}, {falling}), ElementsAre(3));
  // The pooled value less the row's own is greatest in the padding.
  const std::vector<Layer> two{{{1}, {0}}, {{-1, 1}, {0}}};
  EXPECT_THAT(features_of(GetParam(), {.max_points = 3}, {2, 3}, two), ElementsAre(3));
  EXPECT_THAT(features_of(GetParam(), {.max_points = 2}, {2, 3}, two), ElementsAre(1));
}

TEST_P(Contract, EachMultiplyAddIsRoundedOnce) {
  SKIP_WITHOUT_ENCODERS();
  // Each product falls just short of half the step from an odd bias to the next float. Rounding the
  // product, or the sum to a double, makes that a tie, which goes up.
  constexpr float above = 1 + 0x1p-23F;
  constexpr float below = 1 - 0x1p-23F;
  constexpr float subnormal = 0x1p-126F - 0x1p-149F;
  EXPECT_THAT(features_of(GetParam(), {}, {below}, {{{above * 0x1p-24F}, {above}}}),
              ElementsAre(above));
  EXPECT_THAT(features_of(GetParam(), {}, {below * 0x1p-75F}, {{{above * 0x1p-75F}, {subnormal}}}),
              ElementsAre(subnormal));
}

TEST_P(Contract, NoFeatureIsNanOrNegativeZero) {
  SKIP_WITHOUT_ENCODERS();
  const Layer layer{{1, -1, 0}, {-0.0F, -0.0F, 2}};
  const auto bits = [&](const std::vector<float>& values) {
    std::vector<std::uint32_t> all;
    for (const float feature : features_of(GetParam(), {.capped = false}, values, {layer}))
      all.push_back(std::bit_cast<std::uint32_t>(feature));
    return all;
  };
  EXPECT_THAT(bits({NAN}), ElementsAre(0, 0, 0));
  EXPECT_THAT(bits({-0.0F}), ElementsAre(0, 0, 0x40000000));
  EXPECT_THAT(bits({INFINITY}), ElementsAre(0x7F800000, 0, 0));
  EXPECT_THAT(bits({NAN, 1, NAN}), ElementsAre(0x3F800000, 0, 0x40000000));
}

}  // namespace
}  // namespace pillarize::test
