#include "support/golden.hpp"

#include <bit>
#include <cmath>

#include "support/implementation.hpp"
#include "support/reference.hpp"

namespace pillarize::test {
namespace {

/// The cells, or -1, that an implementation gives values along one axis.
std::vector<std::int32_t> cells_along(const Implementation& implementation,
                                      const GoldenAxis& golden, std::size_t axis,
                                      const std::vector<float>& values) {
  std::vector<float> points(3 * values.size());
  for (std::size_t i = 0; i < values.size(); ++i) points[3 * i + axis] = values[i];
  const Frame frame(Cloud::packed(points, 3));
  const Result result = implementation.make(golden.as_axis(axis))(std::span(&frame, 1));
  std::vector<std::int32_t> cells;
  for (const std::int32_t row : result.point_to_pillar.values<std::int32_t>()) {
    cells.push_back(row < 0 ? -1 : result.coords.values<std::int32_t>()[4 * row + 3 - axis]);
  }
  return cells;
}

std::span<const std::byte> bytes_of(const std::string& file) {
  return std::as_bytes(std::span(file));
}

std::string npy_data(const std::string& name) {
  const std::string file = read_file(data_folder() / "mmcv" / name);
  return file.substr(file.find('\n') + 1);
}

TEST_P(Contract, EveryEdgeAndItsNeighbours) {
  const auto axes = golden_axes();
  ASSERT_EQ(axes.size(), 15);
  for (const GoldenAxis& golden : axes) {
    std::vector<float> values;
    std::vector<std::int32_t> expected;
    for (const float edge : golden.edges) {
      for (const float value :
           {std::nextafter(edge, -INFINITY), edge, std::nextafter(edge, INFINITY)}) {
        values.push_back(value);
        expected.push_back(golden.cell(value));
      }
    }
    for (std::size_t axis = 0; axis < 3; ++axis) {
      EXPECT_EQ(cells_along(GetParam(), golden, axis, values), expected) << golden.min;
    }
  }
}

TEST_P(Contract, NamedBoundaryCases) {
  const auto rows = golden_table("cases.tsv");
  ASSERT_FALSE(rows.empty());
  for (const auto& row : rows) {
    const GoldenAxis golden{std::stod(row.at("min")), std::stod(row.at("max")),
                            std::stod(row.at("size"))};
    const auto bits = static_cast<std::uint32_t>(std::stoul(row.at("bits"), nullptr, 16));
    const int cell = row.at("cell") == "out" ? -1 : std::stoi(row.at("cell"));
    for (std::size_t axis = 0; axis < 3; ++axis) {
      EXPECT_EQ(cells_along(GetParam(), golden, axis, {std::bit_cast<float>(bits)}).at(0), cell)
          << row.at("why");
    }
  }
}

TEST_P(Contract, ThePointThatPortsMove) {
  const std::vector<float> point{12.48F, -10.629F, 0, 0};
  const Result result = voxelize({.preset = "kitti"}, Cloud::packed(point, 4));
  const auto coords = result.coords.values<std::int32_t>();
  ASSERT_EQ(coords.size(), 4);
  EXPECT_EQ(coords[2] * result.grid_size[0] + coords[3], 78270);
}

TEST_P(Contract, RealFrames) {
  SKIP_WITHOUT_DATA();
  const auto rows = golden_table("real_frames.tsv");
  ASSERT_FALSE(rows.empty());
  for (const auto& row : rows) {
    SCOPED_TRACE(row.at("file") + " as " + row.at("preset"));
    const Spec spec{.preset = row.at("preset")};
    const std::string file = read_file(data_folder() / row.at("file"));
    const Result result =
        voxelize(spec, Cloud::packed(bytes_of(file), ScalarType::float32, resolve(spec).fields));
    EXPECT_EQ(result.stats.at(0).points, std::stoi(row.at("points")));
    EXPECT_EQ(result.stats.at(0).kept, std::stoi(row.at("kept")));
    EXPECT_EQ(result.num_pillars.values<std::int32_t>()[0], std::stoi(row.at("pillars")));
    EXPECT_EQ(digest(result.voxels), row.at("voxels"));
    EXPECT_EQ(digest(result.coords), row.at("coords"));
    EXPECT_EQ(digest(result.num_points), row.at("num_points"));
  }
}

TEST_P(Contract, TensorsThatMmcvExpects) {
  SKIP_WITHOUT_DATA();
  const std::string points = npy_data("mmcv_golden_points.npy");
  const Result result =
      voxelize({.preset = "kitti-voxel", .voxel_size = {{0.5, 0.5, 0.5}}, .max_points = 1000},
               Cloud::packed(bytes_of(points), ScalarType::float32, std::vector<std::string>(4)));
  std::string zyx;
  for (std::int64_t row = 0; row < result.coords.shape.at(0); ++row) {
    zyx.append(static_cast<const char*>(result.coords.data) + 16 * row + 4, 12);
  }
  EXPECT_EQ(zyx, npy_data("mmcv_golden_coords_zyx.npy"));
  EXPECT_TRUE(
      std::ranges::equal(result.voxels.bytes(), bytes_of(npy_data("mmcv_golden_voxels.npy"))));
  EXPECT_TRUE(std::ranges::equal(result.num_points.bytes(),
                                 bytes_of(npy_data("mmcv_golden_num_points.npy"))));
}

}  // namespace
}  // namespace pillarize::test
