#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "pillarize/error.hpp"
#include "transport/descriptor.hpp"

namespace pillarize::transport {

/// The text of a certificate or key file, which is empty only if `path` is.
/// Throws InvalidArgument, naming the file.
inline std::string read_pem(const std::filesystem::path& path) {
  if (path.empty()) return {};
  const std::ifstream file(path);
  if (!file) throw InvalidArgument("cannot read " + path.string() + ": " + last_error());
  std::ostringstream text;
  text << file.rdbuf();
  if (text.view().find("-----BEGIN ") == std::string::npos) {
    throw InvalidArgument(path.string() + " is not a PEM file");
  }
  return text.str();
}

}  // namespace pillarize::transport
