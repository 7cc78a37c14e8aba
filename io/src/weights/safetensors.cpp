#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "formats.hpp"
#include "pillarize/text.hpp"

namespace pillarize::io {
namespace {

using Json = nlohmann::json;

/// The format's own limit.
constexpr std::uint64_t max_header_bytes = 100'000'000;

Weights read_array(const Json& entry, std::span<const std::byte> data) {
  static const std::map<std::string, Element> elements{{"F64", {ScalarType::float64}},
                                                       {"F32", {ScalarType::float32}},
                                                       {"F16", {ScalarType::float16}},
                                                       {"BF16", {ScalarType::uint16, true}}};
  const auto whole = [](const Json& number) {
    if (!number.is_number_unsigned()) throw InvalidArgument("a size is not a whole number");
    return number.get<std::uint64_t>();
  };
  const auto type = entry.at("dtype").get<std::string>();
  if (!elements.contains(type)) throw InvalidArgument(quote(type) + " is not a float type");
  const std::uint64_t begin = whole(entry.at("data_offsets").at(0));
  const std::uint64_t end = whole(entry.at("data_offsets").at(1));
  if (begin > end || end > data.size()) throw InvalidArgument("the file is cut short");
  std::vector<std::int64_t> shape;
  for (const Json& length : entry.at("shape")) {
    shape.push_back(static_cast<std::int64_t>(whole(length)));
  }
  return decode(std::move(shape), elements.at(type), data.subspan(begin, end - begin));
}

}  // namespace

Encoder from_safetensors(const Bytes& file, const WeightOptions& options) try {
  std::uint64_t length = 0;
  std::memcpy(&length, file.data.data(), sizeof length);
  if (length > file.data.size() - sizeof length || length > max_header_bytes) {
    throw InvalidArgument("its safetensors header is cut short, or over the format's limit");
  }
  const Json header = Json::parse(file.text().substr(sizeof length, length));
  std::vector<std::string> names;
  for (const auto& entry : header.items()) {
    if (entry.key() != "__metadata__") names.push_back(entry.key());
  }
  const auto data = file.data.subspan(sizeof length + length);
  return encoder_from_state(
      names, [&](const std::string& name) { return read_array(header.at(name), data); }, options);
} catch (const Json::exception& error) {
  throw InvalidArgument("its safetensors header is not valid: " + quote(error.what()));
}

}  // namespace pillarize::io
