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
  const bool per_point = spec.layout != Layout::dynamic && spec.layout != Layout::mean;
  if (per_point && !spec.capped && !spec.packed) {
    print_line("# voxels: none, as the spec is for an encoder");
  } else if (const Tensor voxels = outline(spec).voxels; !voxels.present()) {
    print_line("# voxels: none");
  } else {
    print_line(fmt::format("# voxels: [{}, {}] {}", spec.packed ? "points" : "pillars",
                           fmt::join(std::span(voxels.shape).subspan(1), ", "),
                           name_of(voxels.type)));
  }
  if (!spec.channels.empty())
    print_line(fmt::format("# channel order: {}", fmt::join(spec.channels, ", ")));
  fmt::print("{}", io::to_yaml(spec));
  return Exit::done;
}

}  // namespace pillarize::cli
