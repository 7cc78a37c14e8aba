#pragma once

#include <type_traits>

namespace pillarize::cpu {

template <auto value>
using Known = std::integral_constant<decltype(value), value>;

/// Passes `value` on as a constant if it is one of `common`, so that the code in `use` is compiled
/// for that value: a copy of a known length is a move or two, and a switch on it is gone.
template <auto... common, typename Value, typename Use>
void with_known(Value value, const Use& use) {
  if (!((value == common && (use(Known<common>{}), true)) || ...)) use(value);
}

}  // namespace pillarize::cpu
