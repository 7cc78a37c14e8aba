#include "yaml.hpp"

#include <algorithm>

#include "pillarize/error.hpp"
#include "pillarize/spec_keys.hpp"
#include "pillarize/text.hpp"

namespace pillarize::io {
namespace {

/// Aliases can make a map merge itself, or a short list stand for a vast text.
constexpr int max_merge_depth = 16;
constexpr std::size_t max_layers = 64;
constexpr std::size_t longest_scalar = 4096;
constexpr std::size_t longest_list = 1024;

std::optional<YAML::Node> last_value(const YAML::Node& map, std::string_view key) {
  std::optional<YAML::Node> found;
  for (const auto& entry : map) {
    if (entry.first.IsScalar() && entry.first.Scalar() == key) found.emplace(entry.second);
  }
  return found;
}

std::string_view line_of(std::string_view text, int number) {
  for (int i = 0; i < number; ++i)
    text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  return text.substr(0, text.find('\n'));
}

/// yaml-cpp reads the first document, and says nothing of the rest.
bool has_second_document(std::string_view text, const YAML::Node& first) {
  // The mark does not count a byte-order mark, which is 3 bytes long.
  const std::size_t next = text.find("\n---", first.Mark().pos + 3);
  return next != std::string_view::npos && !YAML::Load(std::string(text.substr(next))).IsNull();
}

[[noreturn]] void expected(std::string_view what, std::string_view key) {
  throw InvalidArgument(std::string(key) + " must be " + std::string(what));
}

}  // namespace

YAML::Node parse_yaml(std::string_view text) {
  if (text.size() > max_yaml_bytes) {
    throw InvalidArgument("it is over the limit of " + std::to_string(max_yaml_bytes) + " bytes");
  }
  std::string lines(text);
  // YAML lets a CR alone end a line, and yaml-cpp does not.
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (lines[i] == '\r' && lines[i + 1] != '\n') lines[i] = '\n';
  }
  try {
    YAML::Node root = YAML::Load(lines);
    if (root.IsNull()) throw InvalidArgument("the file is empty");
    if (!root.IsMap()) throw InvalidArgument("it is not a YAML map, with lines like 'key: value'");
    if (has_second_document(lines, root)) throw InvalidArgument("it holds two YAML documents");
    return root;
  } catch (const YAML::Exception& error) {
    const bool pasted = text.find("\xc2\xa0") != std::string::npos;
    throw InvalidArgument(
        "line " + std::to_string(error.mark.line + 1) + " is not valid YAML (" + error.msg +
        "): " + quote(line_of(lines, error.mark.line)) +
        (pasted ? "; the file has a no-break space, which is no space to YAML" : ""));
  }
}

std::string scalar(const YAML::Node& node, std::string_view key) {
  if (!node.IsScalar() || node.Scalar().size() > longest_scalar) expected("a single value", key);
  return node.Scalar();
}

std::vector<std::string> scalars(const YAML::Node& node, std::string_view key) {
  if (!node.IsSequence() || node.size() > longest_list) expected("a list of values", key);
  std::vector<std::string> texts;
  for (const auto& item : node) texts.push_back(scalar(item, "each item of " + std::string(key)));
  return texts;
}

std::vector<std::pair<std::string, YAML::Node>> entries(const YAML::Node& map) {
  std::vector<std::pair<std::string, YAML::Node>> all;
  std::set<std::string> seen;
  for (const auto& entry : map) {
    const std::string line = "line " + std::to_string(entry.first.Mark().line + 1);
    const std::string key = scalar(entry.first, "the key on " + line);
    if (!seen.insert(key).second) throw InvalidArgument(line + " repeats " + quote(key));
    all.emplace_back(key, entry.second);
  }
  return all;
}

void Section::add_below(const YAML::Node& map, int depth) {
  if (!map.IsMap()) return;
  if (depth > max_merge_depth || layers_.size() == max_layers) {
    throw InvalidArgument("too many maps are merged with '<<'");
  }
  layers_.push_back(map);
  if (const auto merged = last_value(map, "<<")) {
    add_below(*merged, depth + 1);
    if (!merged->IsSequence()) return;
    for (const auto& each : *merged) add_below(each, depth + 1);
  }
}

std::set<std::string> Section::keys() const {
  std::set<std::string> all;
  for (const YAML::Node& layer : layers_) {
    for (const auto& entry : layer) all.insert(scalar(entry.first, "each key"));
  }
  all.erase("<<");
  return all;
}

std::optional<YAML::Node> Section::find(std::string_view key) const {
  for (const YAML::Node& layer : layers_) {
    if (auto value = last_value(layer, key)) return value->IsNull() ? std::nullopt : value;
  }
  return std::nullopt;
}

YAML::Node Section::at(std::string_view key) const {
  if (const auto value = find(key)) return *value;
  throw InvalidArgument("it has no " + std::string(key));
}

Section Section::section(std::string_view key) const {
  Section inner;
  for (const YAML::Node& layer : layers_) {
    if (const auto value = last_value(layer, key)) inner.add_base(*value);
  }
  return inner;
}

bool Section::flag(std::string_view key, bool otherwise) const {
  const auto node = find(key);
  // Python takes a key with no value for false.
  if (!node && otherwise && keys().contains(std::string(key))) expected("true or false", key);
  bool value = otherwise;
  if (node && !YAML::convert<bool>::decode(*node, value)) expected("true or false", key);
  return value;
}

void Section::copy(std::string_view key, Spec& spec, std::string_view spec_key) const {
  const YAML::Node value = at(key);
  const std::string given =
      value.IsSequence() ? join(scalars(value, key), ",") : scalar(value, key);
  try {
    set_key(spec, spec_key, given);
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(std::string(key) + ": " + error.what());
  }
}

}  // namespace pillarize::io
