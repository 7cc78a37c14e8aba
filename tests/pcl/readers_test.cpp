// Our readers give the bytes that PCL's give, for what PCL writes and for real sensors' files.

#include <gmock/gmock.h>
#include <pcl/io/pcd_io.h>
#include <pcl/io/ply_io.h>

#include <random>

#include "pillarize/io/cloud_file.hpp"
#include "pillarize/pcl.hpp"
#include "support/environment.hpp"
#include "support/folder.hpp"
#include "support/golden.hpp"

namespace pillarize {
namespace {

std::string column(const Cloud& cloud, const Field& field) {
  std::string bytes;
  for (std::size_t i = 0; i < cloud.size(); ++i) {
    bytes.append(reinterpret_cast<const char*>(&cloud.data[i * cloud.point_step + field.offset]),
                 size_of(field.type));
  }
  return bytes;
}

void expect_same_as_pcl(const std::filesystem::path& path) {
  SCOPED_TRACE(path);
  pcl::console::setVerbosityLevel(pcl::console::L_ERROR);
  pcl::PCLPointCloud2 points;
  ASSERT_EQ(path.extension() == ".pcd" ? pcl::PCDReader().read(path, points)
                                       : pcl::PLYReader().read(path, points),
            0);
  const Cloud theirs = from_pcl(points);
  const Cloud ours = io::read_cloud(path);
  ASSERT_GT(ours.size(), 0);
  ASSERT_EQ(ours.size(), theirs.size());
  ASSERT_EQ(ours.fields.size(), theirs.fields.size());
  for (std::size_t i = 0; i < ours.fields.size(); ++i) {
    EXPECT_EQ(ours.fields[i].name, theirs.fields[i].name);
    EXPECT_TRUE(column(ours, ours.fields[i]) == column(theirs, theirs.fields[i]))
        << ours.fields[i].name;
  }
}

/// A field of each type that both formats have, with values that repeat, so that LZF finds matches.
pcl::PCLPointCloud2 random_cloud() {
  using Pf = pcl::PCLPointField;
  pcl::PCLPointCloud2 cloud;
  cloud.width = 2000;
  cloud.height = 1;
  std::mt19937 random(1);
  const auto add = [&](const char* name, std::uint8_t type, auto value) {
    if (cloud.data.size() == cloud.point_step && cloud.row_step == 0) {
      cloud.fields.push_back({name, cloud.point_step, type, 1});
      cloud.point_step += sizeof value;
    }
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(&value);
    cloud.data.insert(cloud.data.end(), bytes, bytes + sizeof value);
  };
  for (std::size_t i = 0; i < cloud.width; ++i) {
    std::normal_distribution<double> normal(0, 30);
    add("x", Pf::FLOAT32, static_cast<float>(normal(random)));
    add("y", Pf::FLOAT32, static_cast<float>(normal(random) * 1e-20));
    add("z", Pf::FLOAT32, i % 9 == 0 ? NAN : 1.5F);
    add("stamp", Pf::FLOAT64, 1.7e9 + normal(random));
    add("i8", Pf::INT8, static_cast<std::int8_t>(random()));
    add("u8", Pf::UINT8, static_cast<std::uint8_t>(i % 64));
    add("i16", Pf::INT16, static_cast<std::int16_t>(random()));
    add("u16", Pf::UINT16, static_cast<std::uint16_t>(random()));
    add("i32", Pf::INT32, static_cast<std::int32_t>(random()));
    add("u32", Pf::UINT32, static_cast<std::uint32_t>(random()));
    cloud.row_step += cloud.point_step;
  }
  return cloud;
}

TEST(Readers, AgreeWithPclOnWhatItWrites) {
  const test::Folder folder;
  const pcl::PCLPointCloud2 cloud = random_cloud();
  const auto file = [&](const char* name) { return folder.write(name, ""); };
  ASSERT_EQ(pcl::PCDWriter().writeASCII(file("text.pcd"), cloud), 0);
  ASSERT_EQ(pcl::PCDWriter().writeBinary(file("binary.pcd"), cloud), 0);
  ASSERT_EQ(pcl::PCDWriter().writeBinaryCompressed(file("compressed.pcd"), cloud), 0);
  ASSERT_EQ(pcl::PLYWriter().writeASCII(file("text.ply"), cloud), 0);
  const std::filesystem::path last = file("binary.ply");
  ASSERT_EQ(pcl::PLYWriter().writeBinary(last, cloud), 0);
  for (const auto& entry : std::filesystem::directory_iterator(last.parent_path())) {
    expect_same_as_pcl(entry.path());
  }
}

TEST(Readers, AgreeWithPclOnSensorFiles) {
  SKIP_WITHOUT_DATA();
  for (const auto& row : test::golden_table("sensor_files.tsv")) {
    // PCL refuses a header with WIDTH 0.
    if (row.at("file").find("width0") != std::string::npos) continue;
    expect_same_as_pcl(test::data_folder() / row.at("file"));
  }
}

}  // namespace
}  // namespace pillarize
