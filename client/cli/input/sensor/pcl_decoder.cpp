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
#include <istream>
#include <memory>

#include "pillarize/error.hpp"
#include "sensor_file.hpp"

namespace pillarize::cli {
namespace {

using Encoding = SensorFile::Encoding;

/// The cloud's fields go by number, so that PCL gives none of them the special treatment that it
/// gives to "red" or "intensity". The values of text that were not checked go by "_", and are
/// skipped.
void describe_points(const SensorFile& file, pcl::PCLPointCloud2& cloud) {
  for (const SensorField& field : file.fields) {
    pcl::PCLPointField& described = cloud.fields.emplace_back();
    const bool skipped = file.encoding == Encoding::text && !field.usable();
    described.name = skipped ? "_" : "f" + std::to_string(cloud.fields.size());
    described.offset = cloud.point_step;
    described.datatype = static_cast<std::uint8_t>(field.type);
    described.count = field.count;
    cloud.point_step += field.bytes();
  }
  cloud.width = file.points;
  cloud.height = 1;
  cloud.row_step = cloud.width * cloud.point_step;
}

/// A text without its blank lines, which PCL would count as points.
class LineBuffer : public std::streambuf {
 public:
  explicit LineBuffer(std::string_view text) : lines_(text) {}

 private:
  int_type underflow() override {
    line_ = lines_.next_line();
    if (line_.empty()) return traits_type::eof();
    line_ += '\n';
    setg(line_.data(), line_.data(), line_.data() + line_.size());
    return traits_type::to_int_type(line_.front());
  }

  Lines lines_;
  std::string line_;
};

/// Text vertices are written as PCD's points are, and PCL reads the latter faster.
int decode_pcd(const SensorFile& file, pcl::PCLPointCloud2& cloud) {
  pcl::PCDReader reader;
  cloud.data.resize(cloud.row_step);
  if (file.encoding == Encoding::compressed) {
    return reader.readBodyBinary(reinterpret_cast<const unsigned char*>(file.body.data()), cloud,
                                 pcl::PCDReader::PCD_V7, true, 0);
  }
  LineBuffer lines(file.body);
  std::istream text(&lines);
  return reader.readBodyASCII(text, cloud, pcl::PCDReader::PCD_V7);
}

/// PCL reads PLY only from a named file, so the checked vertices go into one in memory.
int decode_big_endian(const SensorFile& file, pcl::PCLPointCloud2& cloud) {
  std::string header =
      "ply\nformat binary_big_endian 1.0\nelement vertex " + std::to_string(file.points) + "\n";
  for (std::size_t i = 0; i < file.fields.size(); ++i) {
    header +=
        "property " + std::string(name_of(file.fields[i].type)) + " " + cloud.fields[i].name + "\n";
  }
  header += "end_header\n";
  const std::unique_ptr<FILE, int (*)(FILE*)> memory(
      fdopen(memfd_create("vertices", MFD_CLOEXEC), "w"), std::fclose);
  if (!memory || std::fputs(header.c_str(), memory.get()) < 0 ||
      std::fwrite(file.body.data(), file.body.size(), 1, memory.get()) != 1 ||
      std::fflush(memory.get()) != 0) {
    throw ResourceExhausted("there is no memory for a copy of the vertices");
  }
  cloud = {};
  return pcl::PLYReader().read("/proc/self/fd/" + std::to_string(fileno(memory.get())), cloud);
}

io::Bytes decode(const SensorFile& file) {
  [[maybe_unused]] static const bool silenced =
      (pcl::console::setVerbosityLevel(pcl::console::L_ALWAYS), true);
  const auto cloud = std::make_shared<pcl::PCLPointCloud2>();
  describe_points(file, *cloud);
  const auto read = file.encoding == Encoding::big_endian ? decode_big_endian : decode_pcd;
  if (read(file, *cloud) != 0 || cloud->data.size() != file.points * file.point_step()) {
    throw InvalidArgument("its points are damaged, and PCL cannot decode them");
  }
  return {std::as_writable_bytes(std::span(cloud->data)), cloud};
}

}  // namespace

extern "C" const PclDecoder pillarize_module{decode};

}  // namespace pillarize::cli
