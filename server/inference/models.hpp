#pragma once

#include <map>
#include <string>
#include <string_view>

#include "inference.pb.h"
#include "pillarize/error.hpp"
#include "pillarize/spec.hpp"

/// The Open Inference Protocol.
namespace pillarize::server::oip {

inline constexpr std::string_view input_name = "points";
inline constexpr std::string_view only_version = "1";

/// A bad request to which Triton gives another status than INVALID_ARGUMENT.
class Refusal : public InvalidArgument {
 public:
  /// gRPC's numbers.
  enum Code : int { not_found = 5, unimplemented = 12 };

  Refusal(Code status, const std::string& message) : InvalidArgument(message), code(status) {}

  Code code;
};

/// The protocol's name for the type of one of our tensors, such as "FP32".
std::string datatype_of(ScalarType type);

/// The items, with commas between them.
template <typename Range>
std::string comma_list(const Range& items) {
  std::string text;
  for (const auto& item : items) {
    if constexpr (std::is_arithmetic_v<std::remove_cvref_t<decltype(item)>>) {
      text += std::to_string(item) + ',';
    } else {
      text += std::string(item) + ',';
    }
  }
  return text.substr(0, text.size() - 1);
}

/// Each preset, and each of the server's spec files.
class Models {
 public:
  explicit Models(std::map<std::string, Spec> files);

  /// An empty version is the latest. Throws Refusal or InvalidArgument, as do the two below.
  [[nodiscard]] const Spec& find(const std::string& name, const std::string& version) const;

  [[nodiscard]] inference::ModelMetadataResponse metadata(const std::string& name,
                                                          const std::string& version) const;
  [[nodiscard]] inference::ModelConfigResponse config(const std::string& name,
                                                      const std::string& version) const;

 private:
  std::map<std::string, Spec> specs_;
};

}  // namespace pillarize::server::oip
