#pragma once

#include <cfenv>

namespace pillarize {

/// Gives this thread round-to-nearest, subnormals and no traps until the scope ends, whatever the
/// caller had set. Every entry point that computes holds one.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

}  // namespace pillarize
