#include "outcome.hpp"

#include "report/json.hpp"

namespace pillarize::cli {

void Outcome::record(Status reached, const Result& result, std::size_t frame) {
  status = reached;
  stats = result.stats[frame];
  pillars = result.num_pillars.values<std::int32_t>()[frame];
}

std::string Outcome::json_line() const {
  if (status == Status::failed) return to_line(failure(input, error));
  return to_line({{"input", input.string()},
                  {"status", status == Status::written ? "written" : "up_to_date"},
                  {"output", output.string()},
                  {"pillars", pillars},
                  {"stats", counts(stats)},
                  {"hints", hints(advice)}});
}

std::string source_line(const Settings& settings) {
  const Reading& reading = settings.reading;
  Json line{{"columns", reading.columns.given},
            {"transform", reading.transform ? Json(*reading.transform) : Json()}};
  if (const Outputs& outputs = settings.outputs; outputs.features > 0) {
    line["encoder"] = {{"crc32", settings.weights_checksum},
                       {"canvas", outputs.canvas},
                       {"channels_last", outputs.channels_last}};
  }
  return to_line(line) + '\n';
}

std::string source_line(const Input& input) {
  Json files;
  for (const auto& [path, bytes] : input.files) {
    files.push_back({{"name", path.filename().string()},
                     {"bytes", bytes.data.size()},
                     {"crc32", io::checksum(bytes.data)}});
  }
  return to_line(files) + '\n';
}

std::string encoder_in(std::string_view source) {
  const std::string_view line = source.substr(0, source.find('\n'));
  const std::size_t at = line.find("\"encoder\":");
  return at == line.npos ? "" : std::string(line.substr(at, line.find('}', at) - at));
}

}  // namespace pillarize::cli
