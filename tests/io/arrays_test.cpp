#include <thread>

#include "pillarize/io/config.hpp"
#include "pillarize/io/npy.hpp"
#include "pillarize/io/npz.hpp"
#include "scratch.hpp"
#include "support/reference.hpp"

namespace pillarize::io {
namespace {

using test::refusal;
using testing::ElementsAre;
using testing::HasSubstr;
using Arrays = test::Scratch;

Result small_result(const Spec& spec) {
  const std::vector<float> values = test::random_scan(12, 4, 1);
  const std::vector<Frame> frames{Cloud::packed(values, 4), Cloud::packed(std::span<float>(), 4)};
  return Voxelizer(spec, Device::cpu())(frames);
}

TEST_F(Arrays, AResultComesBackWithItsSpec) {
  for (const Layout layout : {Layout::openpcdet, Layout::mean, Layout::dynamic}) {
    const Spec spec{
        .preset = "kitti", .layout = layout, .dtype = ScalarType::float16, .point_map = true};
    write_result(folder / "a.npz", small_result(spec), resolve(spec), "a test");
    const StoredResult stored = read_result(folder / "a.npz");
    EXPECT_TRUE(test::same(stored.result, small_result(spec)));
    EXPECT_EQ(resolve(stored.spec), resolve(spec));
    EXPECT_EQ(stored.source, "a test");
  }
}

// The files in stored/ stand for what users have kept. They are never to be written again.
TEST_F(Arrays, FilesOfTheFirstReleaseStillOpen) {
  const StoredResult stored = read_result(STORED_FOLDER "/version_1.npz");
  EXPECT_THAT(std::vector(stored.result.voxels.values<float>().begin(),
                          stored.result.voxels.values<float>().end()),
              ElementsAre(12.48F, -10.629F, 0, 0.5F));
  EXPECT_EQ(stored.result.coords.values<std::int32_t>()[3], 78);
  EXPECT_EQ(stored.result.stats,
            (std::vector<Stats>{{.points = 2, .kept = 1, .out_of_range = 1, .pillars_found = 1}}));
  EXPECT_EQ(resolve(stored.spec), resolve({.preset = "kitti", .max_points = 1, .point_map = true}));

  EXPECT_EQ(resolve(load_config(STORED_FOLDER "/version_1.yaml").spec),
            resolve({.preset = "nuscenes",
                     .max_points = 7,
                     .channels = {{"x", "dm_z", "distance"}},
                     .dtype = ScalarType::float16,
                     .fixed_shape = true,
                     .point_map = true,
                     .scale = {{{"intensity", 1.0 / 255}}},
                     .fill = {{{"intensity", 0.5}}},
                     .min_range = 0.25,
                     .clip_z = false}));
}

TEST_F(Arrays, NoCutOrFlippedByteGivesAWrongResult) {
  const Spec spec{.preset = "kitti", .max_points = 1};
  const Result result = small_result(spec);
  write_result(folder / "a.npz", result, resolve(spec));
  const Bytes file = read_file(folder / "a.npz");
  for (std::size_t at = 0; at + 4 < file.data.size(); ++at) {
    EXPECT_THROW(parse_npz({file.data.first(at)}), InvalidArgument) << at;
    file.data[at] ^= std::byte{0x40};
    refusal([&] { EXPECT_TRUE(test::same(to_result(parse_npz(file)).result, result)) << at; });
    file.data[at] ^= std::byte{0x40};
  }
}

TEST_F(Arrays, ATensorComesBack) {
  std::vector<std::int16_t> values{1, -2, 3, 4, 5, 6};
  write_npy(folder / "a.npy", {.data = values.data(), .type = ScalarType::int16, .shape = {6}});
  const Tensor read = read_npy(folder / "a.npy");
  EXPECT_THAT(read.shape, ElementsAre(6));
  EXPECT_EQ(read.type, ScalarType::int16);
  EXPECT_TRUE(std::ranges::equal(read.values<std::int16_t>(), values));
}

TEST_F(Arrays, AFailedWriteLeavesNothing) {
  std::filesystem::create_directory(folder / "taken");
  EXPECT_THROW(write_file(folder / "taken", {}), Error);
  EXPECT_THROW(write_file(write("taken/file", "") / "a", {}), Error);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / "."), {}), 1);
}

TEST_F(Arrays, WritersOfOneFileDoNotMix) {
  const auto keep_writing = [&](char letter, std::size_t size) {
    const std::string part(size, letter);
    const std::vector parts(8, std::as_bytes(std::span(part)));
    for (int i = 0; i < 30; ++i) {
      write_file(folder / "a", parts);
      const std::string read(read_file(folder / "a").text());
      EXPECT_TRUE(read == std::string(8000, 'a') || read == std::string(24000, 'b'));
    }
  };
  const std::jthread other(keep_writing, 'a', 1000);
  keep_writing('b', 3000);
}

TEST_F(Arrays, AFileOverTheLimitIsNotRead) {
  EXPECT_THAT(refusal([&] { read_file(write("a", "12345"), {}, 4); }),
              HasSubstr("/a: its 5 bytes are over"));
}

}  // namespace
}  // namespace pillarize::io
