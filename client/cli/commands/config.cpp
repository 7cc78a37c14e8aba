#include "pillarize/io/config.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "input/settings.hpp"
#include "pillarize/outline.hpp"
#include "report/console.hpp"

namespace pillarize::cli {

Exit run_config(const SpecOptions& options) {
  const Settings settings = settle(options);
  const ResolvedSpec& spec = settings.spec;
  print_line(fmt::format("# grid: {} cells (x, y, z)", fmt::join(spec.grid_size, " x ")));
  if (const Tensor voxels = outline(spec).voxels; !voxels.present()) {
    print_line("# voxels: none");
  } else {
    print_line(fmt::format("# voxels: [pillars, {}] {}",
                           fmt::join(std::span(voxels.shape).subspan(1), ", "),
                           name_of(voxels.type)));
    print_line(fmt::format("# channel order: {}", fmt::join(spec.channels, ", ")));
  }
  fmt::print("{}", io::to_yaml(spec));
  return Exit::done;
}

}  // namespace pillarize::cli
