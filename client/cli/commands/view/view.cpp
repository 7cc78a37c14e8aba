#include <array>

#include "input/frames.hpp"
#include "module.hpp"
#include "picture.hpp"
#include "report/advice.hpp"
#include "report/console.hpp"

namespace pillarize::cli {

Exit run_view(const ViewOptions& options) {
  if (!io::has_suffix(options.output, ".png")) throw UsageError("-o must name a .png");
  const Settings settings = settle(options.spec);
  const Frame frame = read_frame(options.input, settings);
  const Survey found = survey(settings.spec, frame);
  const std::string png =
      load<Picture>().draw(options.input.filename(), settings.spec, found, options.size);
  io::write_file(options.output, std::array{std::as_bytes(std::span(png))});
  print_line(options.output.string() + ": " + kept_in_words(found.stats, found.pillars));
  print_hints(advise(settings, frame, found.stats));
  return Exit::done;
}

}  // namespace pillarize::cli
