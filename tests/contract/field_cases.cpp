// The kinds of fault that users of other voxelizers have reported.

#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <future>

#include "pillarize/sweeps.hpp"
#include "support/implementation.hpp"
#include "support/reference.hpp"

namespace pillarize::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Floats = std::vector<float>;
using Ints = std::vector<std::int32_t>;

const Spec kitti{.preset = "kitti"};
const Spec kitti_xyz{.preset = "kitti", .fields = {{"x", "y", "z"}}, .point_map = true};

Cloud xyz(const Floats& values) { return Cloud::packed(values, {"x", "y", "z"}); }

Ints ints(const Tensor& tensor) {
  return {tensor.values<std::int32_t>().begin(), tensor.values<std::int32_t>().end()};
}

TEST_P(Contract, TopEdge) {
  EXPECT_EQ(voxelize(kitti_xyz, xyz({1, 39.679996F, 0, 1, 1, 0.99999994F})).stats[0].out_of_range,
            2);
  EXPECT_EQ(voxelize({.preset = "autoware"}, xyz({76.799995F, 0, 0})).stats[0].out_of_range, 1);
}

TEST_P(Contract, Range) {
  const Result result = voxelize(kitti_xyz, xyz({-0.01F, 0, 0, 69.12F, 0, 0, 1, 1, 1, 0, 0, 0}));
  EXPECT_EQ(ints(result.coords), (Ints{0, 0, 248, 0}));
  EXPECT_EQ(ints(result.point_to_pillar), (Ints{-1, -1, -1, 0}));
}

TEST_P(Contract, HugeGrid) {
  const Spec spec =
      merge(kitti_xyz, {.range = {{0, 0, 0, 65536, 65536, 1024}}, .voxel_size = {{1, 1, 1}}});
  const Result result =
      voxelize(spec, xyz({65535.5F, 65535.5F, 1023.5F, 1, 2, 3, 1, 2, 4, 1, 2, 3}));
  EXPECT_EQ(ints(result.coords), (Ints{0, 1023, 65535, 65535, 0, 3, 2, 1, 0, 4, 2, 1}));
  EXPECT_EQ(ints(result.num_points), (Ints{1, 2, 1}));
}

TEST_P(Contract, TooManyPillars) {
  Floats points;
  for (int row = 0; row < 125; ++row) {
    for (int column = 0; column < 400; ++column) {
      points.insert(points.end(), {0.16F * column + 0.08F, 0.16F * row + 0.08F, 0});
    }
  }
  const Result result = voxelize(kitti_xyz, xyz(points));
  EXPECT_EQ(ints(result.num_pillars), Ints{40'000});
  EXPECT_EQ(
      result.stats[0],
      (Stats{
          .points = 50'000, .kept = 40'000, .over_max_pillars = 10'000, .pillars_found = 50'000}));
}

TEST_P(Contract, PillarsKeepFillingAfterTheCap) {
  const Result result = voxelize(merge(kitti_xyz, {.max_pillars = 2}),
                                 xyz({1, 1, 0, 2, 2, 0, 3, 3, 0, 1.05F, 1.05F, -0.5F}));
  EXPECT_EQ(ints(result.coords), (Ints{0, 0, 254, 6, 0, 0, 260, 12}));
  EXPECT_EQ(ints(result.num_points), (Ints{2, 1}));
  EXPECT_EQ(ints(result.point_to_pillar), (Ints{0, 1, -1, 0}));
}

TEST_P(Contract, RepeatsItselfAmongOtherCallers) {
  const Floats points = random_scan(30'000, 4, 1);
  const std::vector<Frame> frames{Cloud::packed(points, 4)};
  const Result expected = reference(kitti, frames);
  ASSERT_GT(expected.stats[0].over_max_points, 1000);
  std::array<std::future<void>, 8> callers;
  for (auto& caller : callers) {
    caller = std::async(std::launch::async, [&, call = GetParam().make(kitti)] {
      for (int run = 0; run < 13; ++run) ASSERT_TRUE(same(call(frames), expected));
    });
  }
  for (auto& caller : callers) caller.get();
}

TEST_P(Contract, NothingIsLeftOver) {
  for (const Spec& spec : {kitti, Spec{.preset = "kitti-voxel", .fixed_shape = true}}) {
    const Voxelize call = GetParam().make(spec);
    for (const std::size_t count : {100'000, 80'000, 1, 0}) {
      const Floats points = random_scan(count, 4, count);
      const std::vector<Frame> frames{Cloud::packed(points, 4)};
      EXPECT_TRUE(same(call(frames), reference(spec, frames))) << count;
    }
  }
}

TEST_P(Contract, ResultsOutliveLaterCallsAndTheirMaker) {
  const Floats first = random_scan(5000, 4, 1);
  const Floats second = random_scan(5000, 4, 2);
  const std::vector<Frame> frames{Cloud::packed(first, 4)};
  Result kept;
  {
    const Voxelize call = GetParam().make(kitti);
    kept = call(frames);
    for (int i = 0; i < 3; ++i) call(std::vector<Frame>{Cloud::packed(second, 4)});
  }
  EXPECT_TRUE(same(kept, reference(kitti, frames)));
}

TEST_P(Contract, Empty) {
  EXPECT_THAT(voxelize(kitti_xyz, xyz({})).voxels.shape, ElementsAre(0, 32, 3));
  const Result outside = voxelize(kitti_xyz, xyz(Floats(300, -50)));
  EXPECT_EQ(outside.stats[0], (Stats{.points = 100, .out_of_range = 100}));
  EXPECT_EQ(ints(outside.num_pillars), Ints{0});
  EXPECT_THAT(GetParam().make(kitti)({}).num_pillars.shape, ElementsAre(0));
}

TEST_P(Contract, EmptyFramesAndAxisOrderInABatch) {
  const Floats three{1, 1, 0, 2, 2, 0, 1, 1, 0};
  const Floats one{10, -5, 0};
  const Result result =
      GetParam().make(kitti_xyz)(std::vector<Frame>{xyz(three), xyz({}), xyz(one), Frame()});
  EXPECT_EQ(ints(result.num_pillars), (Ints{2, 0, 1, 0}));
  EXPECT_EQ(ints(result.coords), (Ints{0, 0, 254, 6, 0, 0, 260, 12, 2, 0, 216, 62}));
  EXPECT_EQ(ints(result.point_to_pillar), (Ints{0, 1, 0, 2}));
}

TEST_P(Contract, PointsWithNoReturn) {
  const Floats points{NAN, 0, 0, 1, INFINITY, 0, 0, 0, 0, 1, 1, 0};
  EXPECT_EQ(voxelize(kitti_xyz, xyz(points)).stats[0],
            (Stats{.points = 4, .kept = 2, .non_finite = 2, .pillars_found = 2}));
  EXPECT_EQ(voxelize(merge(kitti_xyz, {.min_range = 0.5}), xyz(points)).stats[0],
            (Stats{.points = 4, .kept = 1, .non_finite = 2, .too_close = 1, .pillars_found = 1}));
}

TEST_P(Contract, OtherSizes) {
  const std::vector<std::string> names{"x", "y", "z", "a", "b", "c", "d"};
  for (const int max_points : {1, 20, 33, 100, 1000}) {
    for (const int fields : {3, 4, 5, 7}) {
      const Floats points = random_scan(2000, fields, max_points);
      const std::vector<Frame> frames{Cloud::packed(points, fields)};
      const Spec spec{.preset = "kitti",
                      .voxel_size = {{5.76, 4.96, 4}},
                      .max_points = max_points,
                      .fields = {{names.begin(), names.begin() + fields}},
                      .layout = fields == 4 ? Layout::raw : Layout::pointpillars};
      EXPECT_TRUE(same(voxelize(spec, frames[0]), reference(spec, frames)));
    }
  }
}

TEST_P(Contract, IndicesNeverSeeHalfPrecision) {
  const Result result = voxelize({.preset = "kitti", .dtype = ScalarType::float16},
                                 Cloud::packed(Floats{64.47F, 0, 0, -1e9F}, 4));
  EXPECT_EQ(ints(result.coords), (Ints{0, 0, 248, 402}));
  EXPECT_EQ(result.voxels.values<std::uint16_t>()[3], 0xFBFF) << "saturates at -65504";
}

TEST_P(Contract, CopiedFieldsKeepTheirBits) {
  // PCL packs colours into floats, many of which are signalling NaNs.
  const std::vector<std::uint32_t> point{0x80000000, 0, 1, 0xFF812345};
  const Result result = voxelize(
      kitti, Cloud::packed(std::as_bytes(std::span(point)), ScalarType::float32, {"", "", "", ""}));
  EXPECT_TRUE(std::ranges::equal(result.voxels.bytes().first(16), std::as_bytes(std::span(point))));
}

TEST_P(Contract, MapCoordinates) {
  const std::vector<double> points{492818.039, 5527515.90, 0, 492818.039, 5527516.10, 0};
  Cloud cloud =
      Cloud::packed(std::as_bytes(std::span(points)), ScalarType::float64, {"x", "y", "z"});
  cloud.transform = {1, 0, 0, -492800, 0, 1, 0, -5527500, 0, 0, 1, 0};
  EXPECT_EQ(ints(voxelize(kitti_xyz, cloud).coords), (Ints{0, 0, 347, 112, 0, 0, 348, 112}));
}

TEST_P(Contract, StridesAndIntegerIntensity) {
  Floats points = random_scan(3000, 4, 7);
  for (std::size_t i = 0; i < 3000; ++i) points[4 * i + 3] = static_cast<float>(i % 256);
  const Result expected = voxelize(kitti, Cloud::packed(points, 4));
  const std::vector<std::pair<std::size_t, Field>> layouts{
      {16, {"intensity", 12, ScalarType::uint8}},
      {18, {"intensity", 16, ScalarType::uint16}},
      {26, {"intensity", 12, ScalarType::float32}},
      {32, {"intensity", 16, ScalarType::float32}},
      {48, {"intensity", 16, ScalarType::float32}}};
  for (const auto& [step, intensity] : layouts) {
    std::vector<std::byte> bytes(3000 * step, std::byte{0xFF});
    for (std::size_t i = 0; i < 3000; ++i) {
      const std::uint32_t integer = i % 256;
      const void* value = &integer;
      if (intensity.type == ScalarType::float32) value = &points[4 * i + 3];
      std::memcpy(&bytes[i * step], &points[4 * i], 12);
      std::memcpy(&bytes[i * step + intensity.offset], value, size_of(intensity.type));
    }
    const Cloud cloud{.data = bytes,
                      .width = 3000,
                      .point_step = step,
                      .fields = {{"x", 0}, {"y", 4}, {"z", 8}, intensity}};
    EXPECT_TRUE(same(voxelize(kitti, cloud), expected)) << step;
  }
}

TEST_P(Contract, PastSweeps) {
  Sweeps sweeps(2);
  sweeps.push(xyz({10, 0.05F, 0}), make_pose({1, 0, 0, 0}, {500, 7, 0}), 1'700'000'000'050'000'000);
  const Frame frame = sweeps.push(xyz({12.48F, -0.0F, 0.1F}), make_pose({1, 0, 0, 0}, {501, 7, 0}),
                                  1'700'000'000'100'000'000);
  const Result result = voxelize(
      {.preset = "kitti", .max_points = 1, .fields = {{"x", "y", "z", "time_lag"}}}, frame);
  EXPECT_EQ(ints(result.coords), (Ints{0, 0, 248, 78, 0, 0, 248, 56}));
  const Floats expected{12.48F, -0.0F, 0.1F, 0, 9, 0.05F, 0, 0.05F};
  EXPECT_TRUE(std::ranges::equal(result.voxels.bytes(), std::as_bytes(std::span(expected))));
}

TEST_P(Contract, BigClouds) {
  for (const std::size_t count : {262'144, 1'812'500}) {
    const Floats points = random_scan(count, 4, 8);
    const std::vector<Frame> frames{Cloud::packed(points, 4)};
    EXPECT_TRUE(same(voxelize(kitti, frames[0]), Voxelizer(kitti, Device::cpu())(frames)));
  }
}

TEST_P(Contract, BadSpecsAreNamed) {
  EXPECT_THAT([] { voxelize({.preset = "kitti", .voxel_size = {{0.16, -1, 4}}}, {}); },
              ThrowsMessage<InvalidArgument>(AllOf(HasSubstr("voxel_size"), HasSubstr("-1"))));
  EXPECT_THAT([] { voxelize({.preset = "kitti", .max_points = 0}, {}); },
              ThrowsMessage<InvalidArgument>(HasSubstr("max_points: 0")));
}

TEST_P(Contract, BadCloudsAreNamedAndChangeNothing) {
  const Floats points = random_scan(100, 4, 9);
  const Cloud good = Cloud::packed(points, {"x", "y", "z", "intensity"});
  const Voxelize call = GetParam().make(kitti);
  const auto expect_refusal = [&](const char* cause, const std::function<void(Cloud&)>& spoil) {
    std::vector<Frame> frames{good, good};
    spoil(frames[1].clouds[0]);
    EXPECT_THAT([&] { call(frames); }, ThrowsMessage<InvalidArgument>(HasSubstr(cause)));
  };
  expect_refusal("frame 1, cloud 0: the buffer is too short", [](Cloud& c) { c.width = 101; });
  expect_refusal("a width of 0", [](Cloud& c) {
    c.width = 0;
    c.data = c.data.first(20);
  });
  expect_refusal("past the point_step", [](Cloud& c) { c.fields[3].offset = 13; });
  expect_refusal("row_step", [](Cloud& c) { c.row_step = 16; });
  expect_refusal("no field 'intensity' among 'x', 'y', 'z', 'ring'",
                 [](Cloud& c) { c.fields[3].name = "ring"; });
  expect_refusal("several fields are named 'x'", [](Cloud& c) { c.fields[3].name = "x"; });
  expect_refusal("transform is not finite", [](Cloud& c) { c.transform = {{NAN}}; });
  expect_refusal("time_lag", [](Cloud& c) { c.time_lag = INFINITY; });
  expect_refusal("5 unnamed columns", [&](Cloud& c) { c = Cloud::packed(points, 5); });
  expect_refusal("limit", [](Cloud& c) { c.width = c.height = 1U << 31U; });
  const std::vector<Frame> frames{good};
  EXPECT_TRUE(same(call(frames), reference(kitti, frames)));
}

TEST_P(Contract, UnnamedColumnsAreNeverATimeLag) {
  EXPECT_THAT([] { voxelize({.preset = "autoware"}, Cloud::packed(Floats{1, 1, 0, 0.7F}, 4)); },
              ThrowsMessage<InvalidArgument>(HasSubstr("--columns")));
  const Result result =
      voxelize({.preset = "nuscenes"},
               Cloud::packed(Floats{1, 1, 0, 9, 31}, {"x", "y", "z", "intensity", "ring"}));
  EXPECT_EQ(result.voxels.values<float>()[3], 9);
  EXPECT_EQ(result.voxels.values<float>()[4], 0);
}

}  // namespace
}  // namespace pillarize::test
