#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string>

#include "pillarize/error.hpp"
#include "pillarize/spec.hpp"
#include "pillarize/v1/voxelizer.pb.h"

namespace pillarize::wire {

/// Each spec key needs a line in both functions, which a test checks.
void encode(const Spec& spec, v1::Spec& message);
Spec decode(const v1::Spec& message);

/// The model that a request names, among a server's. Throws InvalidArgument.
const Spec& find_model(const std::map<std::string, Spec>& models, const std::string& name);

/// Reads a list of a fixed length, unless it is empty. Throws InvalidArgument.
template <typename T, std::size_t count, typename Repeated>
void take(const Repeated& from, std::optional<std::array<T, count>>& list, const char* name) {
  if (from.empty()) return;
  if (from.size() != static_cast<int>(count)) {
    throw InvalidArgument(std::string(name) + " needs " + std::to_string(count) +
                          " numbers, but has " + std::to_string(from.size()));
  }
  std::copy(from.begin(), from.end(), list.emplace().begin());
}

}  // namespace pillarize::wire
