#include <array>

#include "input/frames.hpp"
#include "module.hpp"
#include "overwrite.hpp"
#include "picture.hpp"
#include "report/advice.hpp"
#include "report/console.hpp"

namespace pillarize::cli {
namespace {

/// A PNG's signature and header chunk take this many bytes. Our mark follows them.
constexpr std::size_t png_header_bytes = 33;

/// A text chunk that names the program: its length, type, contents and CRC-32.
constexpr std::string_view mark{"\0\0\0\x12tEXtSoftware\0pillarize\xe1\x68\xc0\x1d", 30};

}  // namespace

Exit run_view(const ViewOptions& options) {
  if (!io::has_suffix(options.output, ".png")) throw UsageError("-o must name a .png");
  const Settings settings = settle(options.spec);
  check_replaceable(options.output, options.force, [](const io::Bytes& file) {
    return file.text().find(mark) == png_header_bytes;
  });
  const Frame frame = to_frame(read_input(options.input), settings.reading);
  const Survey found = io::naming(options.input, [&] { return survey(settings.spec, frame); });
  std::string png =
      load<Picture>().draw(options.input.filename(), settings.spec, frame, found, options.size);
  png.insert(png_header_bytes, mark);
  io::write_file(options.output, std::array{std::as_bytes(std::span(png))});
  print_line(options.output.string() + ": " + kept_in_words(found.stats, found.pillars));
  print_hints(advise(settings, frame, found.stats));
  return Exit::done;
}

}  // namespace pillarize::cli
