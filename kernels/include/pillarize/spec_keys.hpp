#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "pillarize/spec.hpp"

namespace pillarize {

/// One key of Spec, with its value as text. YAML files, flags, Python keywords and request
/// parameters all go through this table, so they agree on names, syntax and messages.
struct SpecKey {
  enum class Form : std::uint8_t {
    flag,     ///< "true" or "false"
    number,   ///< "32", "0.16" or "1/255"
    name,     ///< "openpcdet"
    numbers,  ///< "0.16,0.16,4"
    names,    ///< "x,y,z"
    values,   ///< "intensity=1/255,ring=2"
  };

  using Value = std::variant<std::monostate, bool, std::int64_t, double, std::string_view,
                             std::vector<std::int64_t>, std::vector<double>,
                             std::vector<std::string>, FieldValues>;

  std::string_view name;
  Form form;
  std::string_view help;
  /// Throws InvalidArgument, naming the key, the text and any valid choices.
  void (*set)(Spec& spec, std::string_view key, std::string_view text);
  /// Text that `set` reads back to the same bits, or nothing if the key is unset.
  std::optional<std::string> (*get)(const Spec& spec);
  /// The completed value, or nothing if there is none. Null for `preset`.
  Value (*resolved)(const ResolvedSpec& spec);
};

/// Every key, in the order of Spec's members.
std::span<const SpecKey> spec_keys();

/// Sets one key from text, in any locale. An unknown key is an InvalidArgument that lists the keys.
void set_key(Spec& spec, std::string_view key, std::string_view text);

}  // namespace pillarize
