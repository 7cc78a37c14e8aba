#pragma once

#include <string>

#include "report/survey.hpp"

namespace pillarize::cli {

/// The module that draws.
struct Picture {
  static constexpr const char* name = "picture";

  /// The bytes of a PNG, in which the grid's longer side takes about `size` pixels.
  std::string (*draw)(const std::string& title, const ResolvedSpec& spec, const Frame& frame,
                      const Survey& found, int size);
};

}  // namespace pillarize::cli
