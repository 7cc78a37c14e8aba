#pragma once

#include <map>
#include <string>
#include <string_view>

#include "inference.pb.h"
#include "server/config.hpp"

/// The Open Inference Protocol.
namespace pillarize::server::oip {

inline constexpr std::string_view input_name = "points";
inline constexpr std::string_view only_version = "1";

/// The protocol's name for the type of one of our tensors, such as "FP32".
std::string datatype_of(ScalarType type);

/// Each preset, and each of the server's spec files.
class Models {
 public:
  /// `config` must outlive it.
  explicit Models(const Config& config);

  [[nodiscard]] const Config& server() const { return config_; }

  /// An empty version is the latest. Throws InvalidArgument, as do the two below.
  [[nodiscard]] const Spec& find(const std::string& name, const std::string& version) const;

  [[nodiscard]] inference::ModelMetadataResponse metadata(const std::string& name,
                                                          const std::string& version) const;
  [[nodiscard]] inference::ModelConfigResponse config(const std::string& name,
                                                      const std::string& version) const;

 private:
  const Config& config_;
  std::map<std::string, Spec> specs_;
};

}  // namespace pillarize::server::oip
