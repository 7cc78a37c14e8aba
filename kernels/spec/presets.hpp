#pragma once

#include "pillarize/spec.hpp"

namespace pillarize {

/// `spec` on top of the preset that it names, if any.
Spec apply_preset(const Spec& spec);

}  // namespace pillarize
