#pragma once

#include <memory>

#include "core/backend.hpp"

namespace pillarize::cpu {

std::unique_ptr<Backend> make_backend(int threads);

}  // namespace pillarize::cpu
