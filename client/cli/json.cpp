#include "json.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "pillarize/io/config.hpp"

namespace pillarize::cli {
namespace {

using Json = nlohmann::ordered_json;

/// In ASCII, whatever bytes a file's name holds.
std::string line(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

Json counts(const Stats& stats) {
  Json json;
  for (const auto& [name, count] : stats_members) json[std::string(name)] = stats.*count;
  return json;
}

Json hints(const std::vector<Advice>& all) {
  Json json = Json::object();
  for (const auto& [topic, text] : all) json[std::string(topic)] = text;
  return json;
}

Json summary(const CloudSummary& cloud) {
  Json json{{"points", cloud.points}, {"time_lag", cloud.time_lag}, {"fields", Json::array()}};
  for (const FieldSummary& field : cloud.fields) {
    json["fields"].push_back({{"name", field.name},
                              {"type", name_of(field.type)},
                              {"min", field.min},
                              {"max", field.max},
                              {"non_finite", field.non_finite}});
  }
  return json;
}

Json number(float value) {
  return {{"value", value}, {"bits", fmt::format("{:08x}", std::bit_cast<std::uint32_t>(value))}};
}

}  // namespace

std::string to_json(const Outcome& outcome) {
  using Status = Outcome::Status;
  if (outcome.status == Status::failed) {
    return line(
        {{"input", outcome.input.string()}, {"status", "failed"}, {"error", outcome.error}});
  }
  return line({{"input", outcome.input.string()},
               {"status", outcome.status == Status::written ? "written" : "up_to_date"},
               {"output", outcome.output.string()},
               {"pillars", outcome.pillars},
               {"stats", counts(outcome.stats)},
               {"hints", hints(outcome.advice)}});
}

std::string to_json(const Inspection& inspection) {
  Json json{{"input", inspection.input.string()}};
  for (const CloudSummary& cloud : inspection.clouds) json["clouds"].push_back(summary(cloud));
  if (const auto& fit = inspection.fit) {
    json["fit"] = {
        {"pillars", fit->pillars},
        {"stats", counts(fit->stats)},
        {"in_range", fit->in_range()},
        {"outside", fit->outside},
        {"overflowing_pillars", fit->overflowing},
        {"fill", fit->fill},
        {"points_per_cell",
         {{"median", fit->median_points}, {"p99", fit->p99_points}, {"max", fit->most_points}}},
        {"hints", hints(fit->advice)}};
  }
  return line(json);
}

std::string to_json(const std::filesystem::path& path, const io::StoredResult& stored) {
  Json json{{"input", path.string()}, {"spec", io::to_yaml(stored.spec)}};
  for (const auto& [name, member] : result_tensors) {
    const Tensor& tensor = stored.result.*member;
    if (tensor.present())
      json["tensors"][std::string(name)] = {{"shape", tensor.shape},
                                            {"type", name_of(tensor.type)}};
  }
  for (const Stats& stats : stored.result.stats) json["stats"].push_back(counts(stats));
  return line(json);
}

std::string to_json(const std::vector<AxisExplanation>& axes) {
  Json json;
  for (const AxisExplanation& found : axes) {
    Json& axis = json[std::string(1, "xyz"[found.axis])];
    const IndexSteps& steps = found.steps;
    axis = {{"input", number(found.value)},
            {"min", number(steps.min)},
            {"size", number(steps.size)},
            {"offset", number(steps.offset)},
            {"quotient", number(steps.quotient)},
            {"index", steps.index},
            {"inside", steps.inside}};
    for (std::size_t i = 0; i < ports.size(); ++i)
      axis["ports"][std::string(ports[i].key)] = std::floor(found.quotients[i]);
  }
  return line(json);
}

std::string to_json(const std::filesystem::path& path, const FrameExplanation& counts) {
  Json json{{"input", path.string()}, {"points", counts.points}, {"in_range", counts.in_range}};
  for (std::size_t i = 0; i < ports.size(); ++i)
    json["moved"][std::string(ports[i].key)] = counts.moved[i];
  return line(json);
}

std::string to_json(const Comparison& found, const std::vector<std::string>& compared) {
  return line({{"same", found.difference.empty()},
               {"difference", found.difference},
               {"hint", found.hint},
               {"tensors", compared},
               {"pillars_compared", found.pillars_compared},
               {"pillars_differing", found.pillars_differing},
               {"full_pillars_excused", found.full_pillars_excused},
               {"capped_cells_excused", found.capped_cells_excused},
               {"largest_difference", found.largest_difference}});
}

std::string source_line(const Reading& reading) {
  return line({{"columns", reading.columns.given},
               {"assumed_columns", reading.columns.assumed},
               {"transform", reading.transform ? Json(*reading.transform) : Json()}}) +
         '\n';
}

std::string source_line(const Input& input) {
  Json files;
  for (const auto& [path, bytes] : input.files) {
    files.push_back({{"name", path.filename().string()},
                     {"bytes", bytes.data.size()},
                     {"crc32", io::checksum(bytes.data)}});
  }
  return line(files) + '\n';
}

}  // namespace pillarize::cli
