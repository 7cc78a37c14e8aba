#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "advice.hpp"
#include "pillarize/result.hpp"

// What the commands' lines of JSON share.
namespace pillarize::cli {

using Json = nlohmann::ordered_json;

/// In ASCII, whatever bytes a file's name holds.
inline std::string to_line(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

inline Json counts(const Stats& stats) {
  Json json;
  for (const auto& [name, count] : stats_members) json[std::string(name)] = stats.*count;
  return json;
}

inline Json hints(const std::vector<Advice>& all) {
  Json json = Json::object();
  for (const auto& [topic, text] : all) json[std::string(topic)] = text;
  return json;
}

inline Json failure(const std::filesystem::path& input, const std::string& error) {
  return {{"input", input.string()}, {"status", "failed"}, {"error", error}};
}

}  // namespace pillarize::cli
