#pragma once

#include <yaml-cpp/yaml.h>

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pillarize/spec.hpp"

namespace pillarize::io {

/// A hundred times the largest real config.
inline constexpr std::size_t max_yaml_bytes = std::size_t{1} << 20U;

/// Parses a document whose top is a map. Throws InvalidArgument, naming the line.
YAML::Node parse_yaml(std::string_view text);

/// The text of a value, or of each in a list. `key` names it in errors.
std::string scalar(const YAML::Node& node, std::string_view key);
std::vector<std::string> scalars(const YAML::Node& node, std::string_view key);

/// A map's entries in order, for our own formats, where a key given twice is a mistake.
std::vector<std::pair<std::string, YAML::Node>> entries(const YAML::Node& map);

/// Maps laid over one another, read as PyYAML reads them: the last of a repeated key counts, and
/// `<<` merges in other maps.
class Section {
 public:
  Section() = default;
  explicit Section(const YAML::Node& map) { add_below(map, 0); }

  /// Supplies the keys that this section lacks.
  void add_base(const YAML::Node& map) { add_below(map, 0); }

  [[nodiscard]] bool empty() const { return layers_.empty(); }
  [[nodiscard]] std::set<std::string> keys() const;
  [[nodiscard]] std::optional<YAML::Node> find(std::string_view key) const;
  /// Throws InvalidArgument if the key is missing.
  [[nodiscard]] YAML::Node at(std::string_view key) const;
  /// The maps under `key` in every layer, laid over one another in the same way.
  [[nodiscard]] Section section(std::string_view key) const;
  [[nodiscard]] std::string text(std::string_view key) const { return scalar(at(key), key); }
  [[nodiscard]] bool flag(std::string_view key, bool otherwise) const;

  /// Sets one of our keys from this section's `key`.
  void copy(std::string_view key, Spec& spec, std::string_view spec_key) const;

 private:
  void add_below(const YAML::Node& map, int depth);

  std::vector<YAML::Node> layers_;
};

}  // namespace pillarize::io
