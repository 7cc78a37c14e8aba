#include "pillarize/pcl.hpp"

#include <gmock/gmock.h>
#include <pcl/conversions.h>
#include <pcl/point_types.h>

#include "pillarize/voxelizer.hpp"
#include "support/reference.hpp"

/// A driver's own point, with PCL's padding and an integer intensity.
struct alignas(16) RingPoint {
  float x, y, z;
  std::uint16_t ring;
  std::uint8_t intensity;
  double stamp;
};
// NOLINTNEXTLINE
POINT_CLOUD_REGISTER_POINT_STRUCT(
    RingPoint, (float, x, x)(float, y, y)(float, z, z)(std::uint16_t, ring,
                                                       ring)(std::uint8_t, intensity,
                                                             intensity)(double, stamp, stamp))

namespace pillarize {
namespace {

using testing::ElementsAre;

class Pcl : public testing::Test {
 protected:
  Pcl() {
    for (std::size_t i = 0; i < values.size(); i += 4) values[i + 3] = i / 4 % 256;
  }

  template <typename Point>
  [[nodiscard]] pcl::PointCloud<Point> typed() const {
    pcl::PointCloud<Point> points;
    for (std::size_t i = 0; i < values.size(); i += 4) {
      Point point{};
      point.x = values[i];
      point.y = values[i + 1];
      point.z = values[i + 2];
      point.intensity = values[i + 3];
      points.push_back(point);
    }
    return points;
  }

  [[nodiscard]] pcl::PCLPointCloud2 untyped() const {
    pcl::PCLPointCloud2 points;
    pcl::toPCLPointCloud2(typed<RingPoint>(), points);
    return points;
  }

  testing::AssertionResult same_as_packed(const Cloud& cloud) {
    return test::same(voxelizer(cloud), voxelizer(Cloud::packed(values, 4)));
  }

  std::vector<float> values = test::random_scan(3000, 4, 1);
  Voxelizer voxelizer{Spec{.preset = "kitti"}, Device::cpu()};
};

TEST_F(Pcl, ViewsTypedCloudsInPlace) {
  const auto points = typed<pcl::PointXYZI>();
  EXPECT_EQ(static_cast<const void*>(from_pcl(points).data.data()), points.data());
  EXPECT_TRUE(same_as_packed(from_pcl(points)));
  EXPECT_TRUE(same_as_packed(from_pcl(typed<RingPoint>())));
}

TEST_F(Pcl, ReadsAnUntypedCloudWithPaddedRows) {
  const pcl::PCLPointCloud2 flat = untyped();
  EXPECT_TRUE(same_as_packed(from_pcl(flat)));

  pcl::PCLPointCloud2 organized = flat;
  organized.height = 30;
  organized.width = 100;
  const std::size_t row = organized.width * flat.point_step;
  organized.row_step = row + 7;
  organized.data.assign(organized.row_step * organized.height, 0xff);
  for (std::size_t i = 0; i < organized.height; ++i) {
    std::copy_n(&flat.data[i * row], row, &organized.data[i * organized.row_step]);
  }
  EXPECT_TRUE(same_as_packed(from_pcl(organized)));
}

TEST_F(Pcl, CountsThePointsOfACloudWithNoWidth) {
  pcl::PCLPointCloud2 points = untyped();
  points.width = points.height = points.row_step = 0;
  EXPECT_TRUE(same_as_packed(from_pcl(points)));
}

TEST_F(Pcl, KeepsASharedCloudAlive) {
  const Cloud cloud = from_pcl(typed<pcl::PointXYZI>().makeShared());
  EXPECT_EQ(cloud.owner.use_count(), 1);
  EXPECT_TRUE(same_as_packed(cloud));
}

TEST_F(Pcl, AnEmptyCloudHasNoPillars) {
  EXPECT_EQ(voxelizer(from_pcl(pcl::PointCloud<pcl::PointXYZI>())).coords.shape[0], 0);
}

TEST_F(Pcl, LeavesOutPaddingAndArrays) {
  using Pf = pcl::PCLPointField;
  const std::vector<Pf> fields{{"x", 0, Pf::FLOAT64, 0},
                               {"_", 8, Pf::UINT8, 1},
                               {"histogram", 9, Pf::FLOAT32, 33},
                               {"valid", 141, Pf::BOOL, 1}};
  EXPECT_THAT(from_pcl(fields), ElementsAre(Field{"x", 0, ScalarType::float64},
                                            Field{"valid", 141, ScalarType::uint8}));
}

TEST_F(Pcl, RefusesWhatItWouldMisread) {
  pcl::PCLPointCloud2 points = untyped();
  points.data.resize(points.data.size() / 2);
  EXPECT_THROW(voxelizer(from_pcl(points)), InvalidArgument);
  points.is_bigendian = 1;
  EXPECT_THROW(voxelizer(from_pcl(points)), InvalidArgument);
  EXPECT_THROW(voxelizer(from_pcl(pcl::PointCloud<pcl::PointXYZ>(2, 1))), InvalidArgument);
}

}  // namespace
}  // namespace pillarize
