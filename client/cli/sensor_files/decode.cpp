#include <boost/version.hpp>
// PCL includes a part of Boost that, before 1.81, counts past the ends of its enums, which clang
// refuses. Nothing uses those values.
#if defined(__clang__) && BOOST_VERSION < 108100
#include <boost/mpl/aux_/static_cast.hpp>
#undef BOOST_MPL_AUX_STATIC_CAST
#define BOOST_MPL_AUX_STATIC_CAST(T, expr) static_cast<T>(__is_enum(T) ? 0 : (expr))
#endif

#include <pcl/console/print.h>
#include <pcl/io/pcd_io.h>
#include <pcl/io/ply_io.h>
#include <sys/mman.h>

#include <cstdio>
#include <memory>
#include <sstream>

#include "pillarize/error.hpp"
#include "pillarize/pcl.hpp"
#include "sensor_file.hpp"

namespace pillarize::cli {
namespace {

using Encoding = SensorFile::Encoding;

/// The cloud's fields go by number, so that PCL gives none of them the special treatment that it
/// gives to "_", "red" or "intensity".
void describe_points(const SensorFile& file, pcl::PCLPointCloud2& cloud) {
  for (const SensorField& field : file.fields) {
    pcl::PCLPointField& described = cloud.fields.emplace_back();
    described.name = "f" + std::to_string(cloud.fields.size());
    described.offset = cloud.point_step;
    described.datatype = static_cast<std::uint8_t>(field.type);
    described.count = field.count;
    cloud.point_step += field.bytes();
  }
  cloud.width = file.points;
  cloud.height = 1;
  cloud.row_step = cloud.width * cloud.point_step;
}

int decode_pcd(const SensorFile& file, pcl::PCLPointCloud2& cloud) {
  pcl::PCDReader reader;
  cloud.data.resize(cloud.row_step);
  if (file.encoding == Encoding::text) {
    std::istringstream text(file.text);
    return reader.readBodyASCII(text, cloud, pcl::PCDReader::PCD_V7);
  }
  const auto fields = cloud.fields;
  // Plain points need no fields, and without them PCL skips a slow search of each value for NaNs.
  if (file.encoding == Encoding::binary) cloud.fields.clear();
  const int status =
      reader.readBodyBinary(reinterpret_cast<const unsigned char*>(file.body.data()), cloud,
                            pcl::PCDReader::PCD_V7, file.encoding == Encoding::compressed, 0);
  cloud.fields = fields;
  return status;
}

/// PCL reads PLY only from a named file, so the checked vertices go into one in memory.
int decode_ply(const SensorFile& file, pcl::PCLPointCloud2& cloud) {
  const char* format = file.encoding == Encoding::text     ? "ascii"
                       : file.encoding == Encoding::binary ? "binary_little_endian"
                                                           : "binary_big_endian";
  std::string header = "ply\nformat " + std::string(format) + " 1.0\nelement vertex " +
                       std::to_string(file.points) + "\n";
  for (std::size_t i = 0; i < file.fields.size(); ++i) {
    header +=
        "property " + std::string(name_of(file.fields[i].type)) + " " + cloud.fields[i].name + "\n";
  }
  header += "end_header\n";
  const std::string_view body = file.encoding == Encoding::text ? file.text : file.body;
  const std::unique_ptr<FILE, int (*)(FILE*)> memory(
      fdopen(memfd_create("vertices", MFD_CLOEXEC), "w"), std::fclose);
  if (!memory || std::fputs(header.c_str(), memory.get()) < 0 ||
      std::fwrite(body.data(), body.size(), 1, memory.get()) != 1 ||
      std::fflush(memory.get()) != 0) {
    throw ResourceExhausted("there is no memory for a copy of the vertices");
  }
  cloud = {};
  return pcl::PLYReader().read("/proc/self/fd/" + std::to_string(fileno(memory.get())), cloud);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void pillarize_decode(const SensorFile& file,
                                                                Cloud& cloud) {
  [[maybe_unused]] static const bool silenced =
      (pcl::console::setVerbosityLevel(pcl::console::L_ALWAYS), true);
  const auto points = std::make_shared<pcl::PCLPointCloud2>();
  describe_points(file, *points);
  const auto decode = file.format == SensorFile::Format::pcd ? decode_pcd : decode_ply;
  if ((file.points > 0 && decode(file, *points) != 0) ||
      points->fields.size() != file.fields.size() ||
      points->data.size() != file.points * file.point_step()) {
    throw InvalidArgument("its points are damaged, and PCL cannot decode them");
  }
  for (std::size_t i = 0; i < file.fields.size(); ++i) points->fields[i].name = file.fields[i].name;
  cloud = from_pcl(points);
}

}  // namespace pillarize::cli
