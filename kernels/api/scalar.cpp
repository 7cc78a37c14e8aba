#include "pillarize/scalar.hpp"

#include <array>

#include "core/text.hpp"

namespace pillarize {
namespace {

struct Traits {
  std::string_view name;
  std::size_t size;
};

const Traits& traits_of(ScalarType type) {
  static constexpr std::array<Traits, 11> all{{{"int8", 1},
                                               {"uint8", 1},
                                               {"int16", 2},
                                               {"uint16", 2},
                                               {"int32", 4},
                                               {"uint32", 4},
                                               {"float32", 4},
                                               {"float64", 8},
                                               {"int64", 8},
                                               {"uint64", 8},
                                               {"float16", 2}}};
  const auto number = static_cast<std::size_t>(type);
  if (number < 1 || number > all.size()) refuse(number, " is not a scalar type");
  return all[number - 1];
}

}  // namespace

std::size_t size_of(ScalarType type) { return traits_of(type).size; }

std::string_view name_of(ScalarType type) { return traits_of(type).name; }

}  // namespace pillarize
