#include "pillarize/io/config.hpp"

#include <algorithm>

#include "pillarize/io/file.hpp"
#include "pillarize/spec_keys.hpp"
#include "pillarize/text.hpp"
#include "training_configs.hpp"

namespace pillarize::io {
namespace {

using Form = SpecKey::Form;

/// A YAML value in the syntax of the table of keys.
std::string key_text(const YAML::Node& value, const SpecKey& key) {
  if (value.IsNull()) throw InvalidArgument(std::string(key.name) + " has no value");
  if (key.form == Form::values && value.IsMap()) {
    std::vector<std::string> pairs;
    for (const auto& [name, number] : entries(value)) {
      pairs.push_back(name + "=" + scalar(number, std::string(key.name) + " of " + name));
    }
    return join(pairs, ",");
  }
  if ((key.form == Form::numbers || key.form == Form::names) && value.IsSequence()) {
    return join(scalars(value, key.name), ",");
  }
  if (bool on = false; key.form == Form::flag && YAML::convert<bool>::decode(value, on)) {
    return on ? "true" : "false";
  }
  return scalar(value, key.name);
}

Spec to_spec(const YAML::Node& root) {
  Spec spec;
  const auto keys = spec_keys();
  for (const auto& [name, value] : entries(root)) {
    const auto key = std::ranges::find(keys, name, &SpecKey::name);
    set_key(spec, name, key == keys.end() ? value.Scalar() : key_text(value, *key));
  }
  return spec;
}

/// YAML 1.1, which PyYAML follows, takes 1e-05 for a word and 1.0e-05 for a number.
std::string yaml_number(std::string_view number) {
  std::string text(number);
  const std::size_t exponent = text.find('e');
  if (exponent != std::string::npos && text.find('.') > exponent) text.insert(exponent, ".0");
  return text;
}

void emit(YAML::Emitter& out, Form form, const std::string& text) {
  if (form == Form::values) {
    out << YAML::Flow << YAML::BeginMap;
    for (const std::string_view pair : split(text)) {
      const std::size_t equals = pair.rfind('=');
      out << std::string(pair.substr(0, equals)) << yaml_number(pair.substr(equals + 1));
    }
    out << YAML::EndMap;
  } else if (form == Form::numbers || form == Form::names) {
    out << YAML::Flow << YAML::BeginSeq;
    for (const std::string_view item : split(text)) {
      out << (form == Form::numbers ? yaml_number(item) : std::string(item));
    }
    out << YAML::EndSeq;
  } else {
    out << (form == Form::number ? yaml_number(text) : text);
  }
}

Config read_any(const YAML::Node& root, const std::filesystem::path& path,
                const ConfigOptions& options) {
  const Section top(root);
  if (is_openpcdet(top)) return from_openpcdet(top, path, options);
  if (is_opencood(top)) return from_opencood(top, options);
  if (const Section ros = ros_parameters(root); !ros.empty()) return from_autoware(ros, options);
  return {.spec = to_spec(root)};
}

}  // namespace

Config load_config(const std::filesystem::path& path, const ConfigOptions& options) {
  const Bytes file = read_file(path, Pool(), max_yaml_bytes);
  return naming(path, [&] { return parse_config(file.text(), path, options); });
}

Config parse_config(std::string_view yaml, const std::filesystem::path& path,
                    const ConfigOptions& options) {
  if (has_suffix(path, ".py")) {
    throw InvalidArgument(
        "a Python config is a program, and is not run; for one of mmdet3d's, save "
        "pillarize.from_mmdet3d(config).to_yaml() as a spec file");
  }
  Config config = read_any(parse_yaml(yaml), path, options);
  const Spec& keys = options.keys;
  // A dynamic encoder has no caps, whatever layout its points are wanted in.
  if (config.spec.layout == Layout::dynamic && (keys.layout || keys.channels) && !keys.max_points) {
    config.spec.capped = false;
  }
  config.spec = merge(std::move(config.spec), keys);
  return config;
}

Spec parse_spec(std::string_view yaml) { return to_spec(parse_yaml(yaml)); }

std::string to_yaml(const Spec& spec) {
  YAML::Emitter out;
  out << YAML::BeginMap;
  for (const SpecKey& key : spec_keys()) {
    if (const auto text = key.get(spec)) emit(out << std::string(key.name), key.form, *text);
  }
  out << YAML::EndMap << YAML::Newline;
  return out.c_str();
}

std::string to_yaml(const ResolvedSpec& spec) {
  Spec shorter = spec.to_spec();
  shorter.grid_size.reset();
  try {
    return to_yaml(resolve(shorter) == spec ? shorter : spec.to_spec());
  } catch (const InvalidArgument&) {
    return to_yaml(spec.to_spec());
  }
}

}  // namespace pillarize::io
