#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pillarize/encoder.hpp"
#include "pillarize/io/file.hpp"

// Trained encoders as users have them. These are in the target pillarize::weights.
namespace pillarize::io {

/// What named weights leave open. An ONNX graph needs neither.
struct WeightOptions {
  /// Of each BatchNorm. Every stock encoder has the default.
  float epsilon = BatchNorm{}.epsilon;
  /// What the encoder's names start with, such as "vfe.", where there are several encoders.
  std::optional<std::string> prefix{};
};

/// Reads the encoder of an ONNX or safetensors file, which may hold a whole network. Throws
/// InvalidArgument, naming the file and the cause.
Encoder load_encoder(const std::filesystem::path& path, const WeightOptions& options = {});

/// The same, for a file already read. ONNX's external data is looked for beside `path`.
Encoder parse_encoder(const Bytes& file, const std::filesystem::path& path,
                      const WeightOptions& options = {});

/// The CRC-32 of each layer's weights and then its bias, which tells retrained weights apart.
std::uint32_t checksum(const Encoder& encoder);

/// An array in C order.
struct Weights {
  std::vector<std::int64_t> shape{};
  std::vector<double> values{};
};

/// What the names of the one encoder among a state dict's `names` start with.
std::string encoder_prefix(std::span<const std::string> names, const WeightOptions& options);

/// The encoder of a state dict, in any framework's style. Only its own arrays are read.
Encoder encoder_from_state(std::span<const std::string> names,
                           const std::function<Weights(const std::string&)>& read,
                           const WeightOptions& options = {});

}  // namespace pillarize::io
