// What the library promises beyond the values, on each device.

#include <gmock/gmock.h>

#include <cfenv>
#include <cmath>
#include <random>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "pillarize/compact.hpp"
#include "pillarize/scatter.hpp"
#include "pillarize/sweeps.hpp"
#include "support/device_memory.hpp"
#include "support/environment.hpp"
#include "support/reference.hpp"

namespace pillarize::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class OnDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!device.is_cuda()) return;
    SKIP_WITHOUT_GPU();
  }

  const Device device = Device::parse(GetParam());
};

INSTANTIATE_TEST_SUITE_P(Library, OnDevice, testing::Values("cpu", "cuda"),
                         [](const auto& named) { return named.param; });

TEST_P(OnDevice, TheCallersFloatModeChangesNothing) {
  std::vector<float> points = random_scan(5000, 4, 1);
  points[0] = -1e-45F;
  points[1] = points[2] = 0;
  std::vector<Frame> frames{Cloud::packed(points, 4), Cloud::packed(points, 4)};
  frames[1].clouds[0].transform = make_pose({1, 0, 0, 0.1}, {0.1, 0.2, 0});
  const Spec spec{
      .preset = "kitti", .layout = Layout::openpcdet, .scale = {{{"intensity", 1e-40}}}};
  const Result expected = reference(spec, frames);
  const Encoding encoding{random_encoder(10, {16, 8}, 1)};

  std::fesetround(FE_UPWARD);
#ifdef __x86_64__
  _mm_setcsr(_mm_getcsr() | 0x8040U);  // What torch.set_flush_denormal(True) does.
#endif
  Voxelizer voxelize(spec, device, 2);
  const Result result = voxelize(frames);
  const Result expanded = expand(voxelize.spec(), voxelize(frames, {.compact = true}), Pool());
  const Result encoded = Voxelizer(spec, encoding, device, 2)(frames);
  const int mode_afterwards = std::fegetround();
  std::fesetenv(FE_DFL_ENV);
  EXPECT_TRUE(same(result, expected));
  EXPECT_TRUE(same(expanded, expected));
  EXPECT_TRUE(same(encoded, reference(spec, frames, encoding)));
  EXPECT_EQ(mode_afterwards, FE_UPWARD);
}

TEST_P(OnDevice, PointCountsCanComeFromMemory) {
  const std::vector<float> points = random_scan(3000, 4, 2);
  const Cloud all = Cloud::packed(points, 4);
  Voxelizer voxelizer(
      {.preset = "kitti", .max_points = 2, .fixed_shape = true, .keep_points = KeepPoints::random},
      device);
  for (std::int32_t live : {1234, 0, -5, 1 << 30}) {
    std::vector<Frame> frames = copy_to(device, {Frame({all, all})});
    const Tensor count = copy_to(device, Tensor{&live, ScalarType::int32, {1}});
    frames[0].clouds[0].live_points = count.values<std::int32_t>().data();
    const CallerBuffers out(voxelizer, frames);
    voxelizer.voxelize_async(frames, out.buffers());

    Cloud part = all;
    part.width = std::clamp(live, 0, 3000);
    EXPECT_TRUE(
        same(out.read(), reference(voxelizer.spec().to_spec(), std::vector{Frame({part, all})})));
  }
}

TEST_P(OnDevice, ThePointMapHasAPlaceForPointsThatAreNotLive) {
  const std::vector<float> points{1, 1, 0, 0, 9, 9, 0, 0, 5, 5, 0, 0};
  const Cloud all = Cloud::packed(points, 4);
  Voxelizer voxelizer({.preset = "kitti",
                       .max_pillars = 2,
                       .point_map = true,
                       .keep_pillars = KeepPillars::nearest},
                      device);
  std::vector<Frame> frames = copy_to(device, {Frame({all, all})});
  std::int32_t live = 1;
  const Tensor count = copy_to(device, Tensor{&live, ScalarType::int32, {1}});
  frames[0].clouds[0].live_points = count.values<std::int32_t>().data();
  const CallerBuffers out(voxelizer, frames);
  voxelizer.voxelize_async(frames, out.buffers());
  const Result result = out.read();
  EXPECT_TRUE(std::ranges::equal(result.point_to_pillar.values<std::int32_t>(),
                                 std::array{0, -1, -1, 0, -1, 1}));
}

TEST_P(OnDevice, ShortBuffersAreRefused) {
  const std::vector<float> points = random_scan(100, 4, 3);
  const std::vector<Frame> frames = copy_to(device, {Frame(Cloud::packed(points, 4))});
  Voxelizer voxelizer({.preset = "kitti"}, device);
  const CallerBuffers out(voxelizer, frames);
  Buffers buffers = out.buffers();
  buffers.coords = buffers.coords.first(399);
  EXPECT_THAT([&] { voxelizer.voxelize_async(frames, buffers); },
              ThrowsMessage<InvalidArgument>(HasSubstr("coords buffer has 399")));
}

TEST_P(OnDevice, MemoryFollowsThePoints) {
  for (const char* preset : {"kitti", "kitti-voxel"}) {
    for (const std::size_t count : {10, 120'000, 3'000'000}) {
      const std::vector<float> points = random_scan(count, 4, 4);
      const Frame frame(Cloud::packed(points, 4));
      Voxelizer voxelize({.preset = preset, .max_points = 4}, device);
      const Result first = voxelize(frame);
      EXPECT_LE(voxelize.workspace_bytes(), 64 * count + 16'000'000) << preset << ' ' << count;
      voxelize(frame);
      const std::size_t warm = voxelize.bytes_held();
      EXPECT_TRUE(same(voxelize(frame), first));
      EXPECT_EQ(voxelize.bytes_held(), warm);
    }
  }
}

TEST_P(OnDevice, AnEncodersMemoryFollowsThePoints) {
  std::vector<float> points = random_scan(20'000, 4, 4);
  std::fill_n(points.begin(), 4 * 15'000, 0.5F);
  for (const bool capped : {true, false}) {
    Voxelizer voxelize(
        {.preset = "kitti", .max_points = 10'000, .layout = Layout::openpcdet, .capped = capped},
        Encoding{random_encoder(10, {256, 16}, 1)}, device);
    voxelize(Cloud::packed(points, 4));
    EXPECT_LE(voxelize.workspace_bytes(), 256 * 20'000 + 16'000'000) << capped;
  }
}

TEST_P(OnDevice, ACanvasNeedsNoBufferForFeatures) {
  const std::vector<float> points = random_scan(5000, 4, 8);
  const std::vector<Frame> host{Cloud::packed(points, 4), Frame()};
  const std::vector<Frame> frames = copy_to(device, host);
  const Spec spec{.preset = "kitti", .layout = Layout::openpcdet, .dtype = ScalarType::float16};
  const Encoding encoding{random_encoder(10, {8}, 1), true};
  Voxelizer voxelizer(spec, encoding, device);
  const CallerBuffers out(voxelizer, frames);
  Buffers buffers = out.buffers();
  buffers.features = {};
  voxelizer.voxelize_async(frames, buffers);
  Result result = out.read();
  Result expected = reference(spec, host, encoding);
  result.features = expected.features = {};
  EXPECT_TRUE(same(result, expected));
}

TEST_P(OnDevice, KeptResultsHoldLittleMoreThanTheirTensors) {
  const std::vector<float> points = random_scan(100'000, 4, 4);
  const std::vector<Frame> frames = copy_to(device, {Frame(Cloud::packed(points, 4))});
  Voxelizer voxelize({.preset = "kitti", .voxel_size = {{0.64, 0.64, 4}}}, device);
  const std::size_t voxel_bytes = voxelize(frames).voxels.bytes().size();
  const auto growth = [&](Tensor Result::* member) {
    const std::size_t before = voxelize.bytes_held();
    std::array<Tensor, 20> kept;
    for (Tensor& tensor : kept) tensor = voxelize(frames).*member;
    return (voxelize.bytes_held() - before) / kept.size();
  };
  EXPECT_LT(growth(&Result::coords), voxel_bytes / 4);
  EXPECT_LT(growth(&Result::voxels), 2 * voxel_bytes);
}

TEST_P(OnDevice, AFrameMayBeFarFullerThanThoseBefore) {
  const Spec spec{.preset = "kitti", .point_map = true};
  Voxelizer voxelize(spec, device);
  for (const std::size_t count : {10, 50'000}) {
    const std::vector<float> points = random_scan(count, 4, 4);
    const std::vector<Frame> frames{Cloud::packed(points, 4)};
    EXPECT_TRUE(
        same(copy_to(Device::cpu(), voxelize(copy_to(device, frames))), reference(spec, frames)));
  }
}

TEST_P(OnDevice, BatchesOfWholeScans) {
  const std::vector<float> points = random_scan(400'000, 4, 5);
  std::vector<Frame> frames;
  for (const std::size_t count : {400'000, 0, 350'000, 390'000, 5, 400'000}) {
    frames.emplace_back(Cloud::packed(std::span(points).last(4 * count), 4));
  }
  // The worst case is too large to allocate for, so a GPU has to find out what is needed.
  const Spec spec{.preset = "kitti", .max_pillars = 1'000'000, .point_map = true};
  const Result result = Voxelizer(spec, device, 2)(copy_to(device, frames));
  EXPECT_TRUE(same(copy_to(Device::cpu(), result), Voxelizer(spec, Device::cpu())(frames)));
}

TEST_P(OnDevice, ScatterPutsRowsInTheirCells) {
  std::mt19937 random(6);
  for (int trial = 0; trial < 64; ++trial) {
    const Canvas canvas{{trial % 4 < 2 ? 48 : 37, 1 + trial % 13 * (trial < 32 ? 1 : 23), 1},
                        1 + trial % 3,
                        trial / 4 % 2 == 1};
    const auto [width, height, layers] = canvas.grid_size;
    const std::int64_t rows = random() % 300;
    const std::int64_t channels = std::array{64, 1, 7, 12}[trial / 8 % 4];
    const ScalarType type = trial % 2 == 0 ? ScalarType::float32 : ScalarType::float16;
    const std::size_t size = size_of(type);
    std::vector<std::uint8_t> features(rows * channels * size);
    std::ranges::generate(features, std::ref(random));

    std::vector<std::int32_t> coords;
    std::vector<std::uint8_t> expected(canvas.frames * channels * height * width * size);
    for (std::int64_t row = 0; row < rows; ++row) {
      const auto near = [&](std::int64_t count) {
        return static_cast<std::int32_t>(random() % (count + 2)) - 1;
      };
      const auto [f, y, x] = std::array{near(canvas.frames), near(height), near(width)};
      coords.insert(coords.end(), {f, 0, y, x});
      if (f < 0 || y < 0 || x < 0 || f == canvas.frames || y == height || x == width) continue;
      for (std::int64_t c = 0; c < channels; ++c) {
        const std::int64_t at = canvas.channels_last
                                    ? ((f * height + y) * width + x) * channels + c
                                    : ((f * channels + c) * height + y) * width + x;
        std::copy_n(&features[(row * channels + c) * size], size, &expected[at * size]);
      }
    }
    const Tensor out =
        scatter(copy_to(device, Tensor{features.data(), type, {rows, channels}}),
                copy_to(device, Tensor{coords.data(), ScalarType::int32, {rows, 4}}), canvas);
    ASSERT_TRUE(
        std::ranges::equal(copy_to(Device::cpu(), out).bytes(), std::as_bytes(std::span(expected))))
        << trial;
  }
}

TEST(Scatter, RefusesSeveralLayersAndWrongTensors) {
  const Tensor features{nullptr, ScalarType::float32, {0, 8}};
  const Tensor coords{nullptr, ScalarType::int32, {0, 4}};
  EXPECT_THAT([&] { scatter(features, coords, {{4, 4, 40}}); },
              ThrowsMessage<InvalidArgument>(HasSubstr("one layer")));
  EXPECT_THAT([&] { scatter(features, features, {{4, 4, 1}}); },
              ThrowsMessage<InvalidArgument>(HasSubstr("coords must be [0, 4] int32")));
  EXPECT_THAT([&] { scatter_async(features, coords, {{4, 5, 1}}, features); },
              ThrowsMessage<InvalidArgument>(HasSubstr("must be [1, 8, 5, 4] float32")));
}

TEST(Expand, TrustsNothing) {
  const std::vector<float> points = random_scan(500, 4, 7);
  Voxelizer voxelize({.preset = "kitti", .point_map = true}, Device::cpu());
  const std::vector<std::function<void(Result&)>> faults{
      [](Result& r) { --r.voxels.shape[0]; },
      [](Result& r) { r.coords.type = ScalarType::uint8; },
      [](Result& r) { r.point_to_pillar = {}; },
      [](Result& r) { ++r.stats[0].kept; },
      [](Result& r) { r.stats.clear(); },
      [](Result& r) { ++r.num_points.values<std::int32_t>()[0]; },
      [](Result& r) { r.num_points.values<std::int32_t>()[0] = -1; },
      [](Result& r) { ++r.num_pillars.values<std::int32_t>()[0]; },
      [](Result& r) { r.coords.values<std::int32_t>()[3] = 432; },
      [](Result& r) { r.point_to_pillar.values<std::int32_t>()[9] = 500; }};
  for (const auto& spoil : faults) {
    Result compact = voxelize(Cloud::packed(points, 4), {.compact = true});
    spoil(compact);
    EXPECT_THAT([&] { expand(voxelize.spec(), compact, Pool()); },
                ThrowsMessage<InvalidArgument>(HasSubstr("malformed")));
  }
}

TEST(Sweeps, KeepsTheLastFewRelativeToTheNewest) {
  Sweeps sweeps(2);
  std::vector<float> point{1, 0, 0};
  const double half = std::sqrt(0.5);
  sweeps.push(Cloud::packed(point, 3), make_pose({1, 0, 0, 0}, {0, 0, 0}), 0);
  sweeps.push(Cloud::packed(point, 3), make_pose({1, 0, 0, 0}, {5e6, 0, 0}), 100);
  point[0] = 2;
  const Frame frame =
      sweeps.push(Cloud::packed(point, 3), make_pose({half, 0, 0, half}, {5e6, 3, 0}), 250'000'100);

  ASSERT_EQ(frame.clouds.size(), 2);
  EXPECT_FALSE(frame.clouds[0].transform);
  EXPECT_EQ(frame.clouds[1].time_lag, 0.25);
  EXPECT_EQ(reinterpret_cast<const float*>(frame.clouds[1].data.data())[0], 1) << "it was copied";
  EXPECT_THAT(*frame.clouds[1].transform,
              testing::Pointwise(testing::DoubleNear(1e-12),
                                 Transform{0, 1, 0, -3, -1, 0, 0, 0, 0, 0, 1, 0}));
  EXPECT_THROW(sweeps.push({}, make_pose({1, 0, 0, 0}, {}), 5), InvalidArgument);
  EXPECT_THROW(sweeps.push({}, Transform{2}, 1'000'000'000), InvalidArgument);
}

TEST(Tensor, IsNotReadAsAnotherType) {
  const Tensor halves{nullptr, ScalarType::float16, {0}};
  EXPECT_THAT(
      [&] { return halves.values<float>(); },
      ThrowsMessage<InvalidArgument>(HasSubstr("float16 tensor cannot be read as 32-bit floats")));
  const Tensor floats{nullptr, ScalarType::float32, {0}};
  EXPECT_THAT([&] { return floats.values<int>(); }, testing::Throws<InvalidArgument>());
  EXPECT_TRUE(halves.values<std::uint16_t>().empty());
}

TEST(Pool, ReusesBlocksAndLetsGoOfIdleOnes) {
  const Pool pool(Pool::Kind::host, {}, 3 << 20);
  const std::byte* first = pool(1'000'000).get();
  EXPECT_EQ(pool(990'000).get(), first);
  std::vector<Block> held(10);
  for (Block& block : held) block = pool(1 << 20);
  EXPECT_EQ(pool.bytes_held(), 10 << 20);
  held.clear();
  EXPECT_EQ(pool.bytes_held(), 3 << 20);
  EXPECT_THROW(pool(~std::size_t{0}), ResourceExhausted);
}

TEST(Device, IsParsedOrRefused) {
  EXPECT_EQ(Device::parse("cuda:3"), Device::cuda(3));
  EXPECT_EQ(Device::parse("auto").is_cuda(), !missing_gpu());
  for (const char* text : {"gpu", "cuda:", "cuda:-1", "cuda:1x"})
    EXPECT_THROW(Device::parse(text), InvalidArgument);
  EXPECT_THAT([] { Voxelizer({.preset = "kitti"}, Device::cuda(99)); },
              ThrowsMessage<DeviceUnavailable>(HasSubstr("be used")));
}

}  // namespace
}  // namespace pillarize::test
