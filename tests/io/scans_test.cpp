#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "pillarize/io/cloud_file.hpp"
#include "pillarize/io/scene.hpp"
#include "pillarize/spec_keys.hpp"
#include "pillarize/voxelizer.hpp"
#include "scratch.hpp"
#include "support/environment.hpp"
#include "support/golden.hpp"
#include "support/reference.hpp"

namespace pillarize::io {
namespace {

using test::refusal;
using testing::AllOf;
using testing::HasSubstr;
using Row = std::array<float, 8>;

const std::vector<std::string> xyzi{"x", "y", "z", "intensity"};

/// A street scene with the further columns that drivers add.
std::vector<Row> wide_scan(std::size_t points, unsigned seed) {
  const std::vector<float> scene = street_scene({.seed = seed, .points = points});
  std::vector<Row> rows;
  for (std::size_t i = 0; i < points; ++i) {
    const float* p = &scene[4 * i];
    rows.push_back({p[0], p[1], p[2], p[3], std::floor(64.0F * i / points), 0.1F * i / points,
                    std::hypot(p[0], p[1]), 0});
  }
  return rows;
}

std::vector<float> first_columns(const std::vector<Row>& rows, std::size_t width) {
  std::vector<float> values;
  for (const Row& row : rows) values.insert(values.end(), row.begin(), row.begin() + width);
  return values;
}

/// As a sensor that fires an upper and a lower beam in turn orders them.
std::vector<Row> interleaved(std::vector<Row> rows) {
  std::ranges::sort(rows, {}, [](const Row& row) { return std::atan2(row[1], row[0]); });
  for (auto firing = rows.begin(); rows.end() - firing >= 4; firing += 4) {
    std::ranges::sort(firing, firing + 4, {}, [](const Row& row) { return row[4]; });
    std::swap(firing[1], firing[2]);
  }
  return rows;
}

std::string check(const std::vector<float>& values, std::size_t width) {
  return refusal(
      [&] { check_rows(std::as_bytes(std::span(values)), std::vector<std::string>(width)); });
}

TEST(Width, IsFoundInAnyOrderOfPoints) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    const std::vector<Row> ordered = wide_scan(1000 + seed * seed * 100, seed);
    std::vector<Row> shuffled = ordered;
    std::shuffle(shuffled.begin(), shuffled.end(), std::mt19937(seed));
    for (std::size_t width = 3; width <= 8; ++width) {
      for (const auto& rows : {ordered, shuffled, interleaved(ordered)}) {
        const std::vector<float> values = first_columns(rows, width);
        EXPECT_EQ(check(values, width), "accepted") << seed;
        EXPECT_THAT(check(values, width == 4 ? 5 : 4), HasSubstr("fit " + std::to_string(width)))
            << seed;
      }
    }
  }
}

TEST(Width, IsNotMadeUpWhereTheColumnsAreAlike) {
  std::vector<float> noise(4000);
  std::mt19937 random(1);
  std::ranges::generate(noise, [&] { return std::normal_distribution<float>(0, 20)(random); });
  EXPECT_EQ(check(noise, 4), "accepted");
  EXPECT_EQ(check(std::vector<float>(4000, 0), 4), "accepted");
  EXPECT_EQ(check(std::vector<float>(4000, NAN), 4), "accepted");
  std::iota(noise.begin(), noise.end(), 0);
  EXPECT_EQ(check(noise, 4), "accepted");
}

class BinFile : public test::Scratch {
 protected:
  std::filesystem::path five_columns(const std::string& name, std::size_t points) {
    const std::vector<float> values = first_columns(wide_scan(points, 0), 5);
    return write(name,
                 {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
  }
};

TEST_F(BinFile, OfAnotherWidthIsRefusedWhetherOrNotItsSizeDivides) {
  for (const std::size_t points : {1000, 1001}) {
    const auto path = five_columns("scan.bin", points);
    EXPECT_THAT(refusal([&] { read_cloud(path, {.assumed = xyzi}); }),
                AllOf(HasSubstr("scan.bin: "), HasSubstr("fit 5 columns")));
  }
  EXPECT_THAT(refusal([&] { read_cloud(five_columns("few.bin", 11), {.assumed = xyzi}); }),
              HasSubstr("has 5 columns"));
}

TEST_F(BinFile, TakesGivenNamesThenItsSuffixThenTheSpecsFields) {
  const std::vector<std::string> timed{"x", "y", "z", "intensity", "time_lag"};
  const auto path = five_columns("SWEEP.PCD.BIN", 10);
  EXPECT_EQ(read_cloud(path, {.given = timed, .assumed = xyzi}).fields.back().name, "time_lag");
  EXPECT_EQ(read_cloud(path, {.assumed = timed}).fields.back().name, "ring");
  EXPECT_THAT(refusal([&] { read_cloud(five_columns("a.bin", 10), {.assumed = timed}); }),
              HasSubstr("--columns"));
}

TEST(SensorFiles, GiveTheGoldenResults) {
  SKIP_WITHOUT_DATA();
  for (const auto& row : test::golden_table("sensor_files.tsv")) {
    SCOPED_TRACE(row.at("file"));
    Spec spec{.preset = row.at("preset")};
    set_key(spec, "fields", row.at("fields"));
    const Result out =
        Voxelizer(spec, Device::cpu())(read_cloud(test::data_folder() / row.at("file")));
    EXPECT_EQ(test::digest(out.voxels), row.at("voxels"));
    EXPECT_EQ(test::digest(out.coords), row.at("coords"));
    EXPECT_EQ(test::digest(out.num_points), row.at("num_points"));
  }
}

TEST(Scene, HasExactlyThePointsAskedFor) {
  for (const std::size_t points : {0, 1, 63, 5000})
    EXPECT_EQ(street_scene({.points = points}).size(), 4 * points);
  EXPECT_EQ(street_scene({.seed = 1, .points = 99}), street_scene({.seed = 1, .points = 99}));
  EXPECT_NE(street_scene({.seed = 1, .points = 99}), street_scene({.seed = 2, .points = 99}));
  EXPECT_THROW(street_scene({.points = 1'000'000'000}), InvalidArgument);
}

}  // namespace
}  // namespace pillarize::io
