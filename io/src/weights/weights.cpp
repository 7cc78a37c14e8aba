#include <algorithm>
#include <bit>

#include "formats.hpp"
#include "pillarize/inspect.hpp"
#include "pillarize/limits.hpp"
#include "pillarize/text.hpp"

namespace pillarize::io {

std::size_t checked_size(std::span<const std::int64_t> shape) {
  constexpr std::int64_t largest = 2 * limits::encoder_width * limits::encoder_width;
  constexpr std::size_t max_rank = 8;
  std::int64_t size = 1;
  for (const std::int64_t length : shape) {
    if (shape.size() > max_rank || length < 0 || length > largest || size * length > largest) {
      throw InvalidArgument("an array of shape " + quote(join(shape)) +
                            " does not fit an encoder, whose widths are at most " +
                            to_text(limits::encoder_width));
    }
    size *= length;
  }
  return size;
}

Weights decode(std::vector<std::int64_t> shape, Element element, std::span<const std::byte> bytes) {
  std::vector<double> values(checked_size(shape));
  if (bytes.size() != values.size() * size_of(element.type)) {
    throw InvalidArgument("an array of shape [" + join(shape) + "] has " + to_text(bytes.size()) +
                          " bytes");
  }
  load_numbers(bytes.data(), size_of(element.type), element.type, values);
  if (element.bfloat16) {
    for (double& v : values) v = std::bit_cast<float>(static_cast<std::uint32_t>(v) << 16U);
  }
  return {std::move(shape), std::move(values)};
}

Encoder parse_encoder(const Bytes& file, const std::filesystem::path& path,
                      const WeightOptions& options) {
  const std::string_view text = file.text();
  if (text.empty()) throw InvalidArgument("the file is empty");
  // A safetensors file starts with a length of 8 bytes, whose top half is zero, and then JSON.
  if (text.size() > 8 && text.substr(4, 5) == std::string_view("\0\0\0\0{", 5)) {
    return from_safetensors(file, options);
  }
  if (text.starts_with("PK\3\4") || text.starts_with('\x80')) {
    throw InvalidArgument(
        "it is an archive or a pickle, such as a PyTorch checkpoint, and loading one can run code; "
        "give ONNX or safetensors, or in Python the dict from torch.load(path, weights_only=True)");
  }
  return from_onnx(file, path);
}

Encoder load_encoder(const std::filesystem::path& path, const WeightOptions& options) {
  const Bytes file = read_file(path);
  return naming(path, [&] { return parse_encoder(file, path, options); });
}

std::uint32_t checksum(const Encoder& encoder) {
  std::uint32_t crc = 0;
  for (const Layer& layer : encoder.layers()) {
    crc = checksum(std::as_bytes(std::span(layer.weights)), crc);
    crc = checksum(std::as_bytes(std::span(layer.bias)), crc);
  }
  return crc;
}

}  // namespace pillarize::io
