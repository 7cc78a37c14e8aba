#include <array>

#include "options.hpp"
#include "pillarize/io/npy.hpp"
#include "report/console.hpp"

namespace pillarize::cli {

Exit run_sample(const SampleOptions& options) {
  const bool array = io::has_suffix(options.output, ".npy");
  if (!array &&
      (!io::has_suffix(options.output, ".bin") || io::has_suffix(options.output, ".pcd.bin"))) {
    throw UsageError("-o must name a .bin or .npy, and not a .pcd.bin, which has five columns");
  }
  std::vector<float> values = io::street_scene(options.scene);
  const Tensor points{.data = values.data(), .shape = {std::ssize(values) / 4, 4}};
  if (array) {
    io::write_npy(options.output, points);
  } else {
    io::write_file(options.output, std::array{std::as_bytes(points.bytes())});
  }
  print_line(options.output.string() + ": " + counted(points.shape[0], "point") +
             " of x, y, z, intensity");
  return Exit::done;
}

}  // namespace pillarize::cli
