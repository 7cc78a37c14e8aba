#include <sys/xattr.h>

#include <array>

#include "options.hpp"
#include "overwrite.hpp"
#include "pillarize/io/npy.hpp"
#include "report/console.hpp"

namespace pillarize::cli {
namespace {

/// A .bin has no room to say who wrote it, so the checksum of a sample's points goes in an extended
/// attribute. Where the file system has none, only the very same sample is recognised.
constexpr const char* attribute = "user.pillarize.sample";

}  // namespace

Exit run_sample(const SampleOptions& options) {
  const std::filesystem::path& output = options.output;
  const bool array = io::has_suffix(output, ".npy");
  if (!array && (!io::has_suffix(output, ".bin") || io::has_suffix(output, ".pcd.bin"))) {
    throw UsageError("-o must name a .bin or .npy, and not a .pcd.bin, which has five columns");
  }
  std::vector<float> values = io::street_scene(options.scene);
  const Tensor points{.data = values.data(), .shape = {std::ssize(values) / 4, 4}};
  const std::uint32_t crc = io::checksum(points.bytes());
  check_replaceable(output, options.force, [&](const io::Bytes& file) {
    std::uint32_t marked = crc;
    ::getxattr(output.c_str(), attribute, &marked, sizeof marked);
    const std::uint32_t found = io::checksum(array ? io::parse_npy(file).bytes() : file.data);
    return found == marked || found == crc;
  });
  if (array) {
    io::write_npy(output, points);
  } else {
    io::write_file(output, std::array{std::as_bytes(points.bytes())});
  }
  ::setxattr(output.c_str(), attribute, &crc, sizeof crc, 0);
  print_line(output.string() + ": " + counted(points.shape[0], "point") + " of x, y, z, intensity");
  return Exit::done;
}

}  // namespace pillarize::cli
