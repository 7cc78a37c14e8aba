#include "pillarize/io/npz.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "npy_header.hpp"
#include "pillarize/io/config.hpp"
#include "pillarize/io/npy.hpp"
#include "pillarize/outline.hpp"
#include "pillarize/text.hpp"
#include "zip.hpp"

namespace pillarize::io {
namespace {

using Shape = std::vector<std::int64_t>;

constexpr std::int64_t stats_columns = stats_members.size();

ZipMember array(std::string_view name, ScalarType type, const Shape& shape,
                std::span<const std::byte> elements) {
  return {std::string(name) + ".npy", npy_header(npy_type(type), shape), elements};
}

/// NumPy's byte strings have at least one byte, and drop the zeros at their end.
ZipMember byte_string(std::string_view name, std::string text) {
  if (text.empty()) text.push_back('\0');
  return {
      std::string(name) + ".npy", npy_header("|S" + std::to_string(text.size()), {}) + text, {}};
}

/// A member of this type and shape, in which -1 stands for any extent.
const Tensor& member(const Arrays& arrays, const std::string& name, ScalarType type,
                     const Shape& shape) {
  const auto found = arrays.find(name);
  if (found == arrays.end() || found->second.type != type ||
      !std::ranges::equal(found->second.shape, shape,
                          [](auto has, auto wanted) { return wanted < 0 || has == wanted; })) {
    throw InvalidArgument("it is not a pillarize result: it has no valid '" + name + "'");
  }
  return found->second;
}

std::string text_member(const Arrays& arrays, const std::string& name) {
  const auto text = member(arrays, name, ScalarType::uint8, {-1}).values<char>();
  return {text.begin(), std::ranges::find(text, '\0')};
}

}  // namespace

void write_result(const std::filesystem::path& path, const Result& result, const ResolvedSpec& spec,
                  std::string_view source) {
  if (result.coords.device.is_cuda()) throw InvalidArgument("only a host result can be written");
  check_result(result, spec, outputs_of(result));
  std::vector<ZipMember> members;
  for (const auto& [name, field] : result_tensors) {
    const Tensor& tensor = result.*field;
    if (tensor.present()) members.push_back(array(name, tensor.type, tensor.shape, tensor.bytes()));
  }
  std::vector<std::int64_t> stats;
  for (const Stats& frame : result.stats) {
    for (const auto& [name, count] : stats_members) stats.push_back(frame.*count);
  }
  members.push_back(
      array("grid_size", ScalarType::int64, {3}, std::as_bytes(std::span(result.grid_size))));
  members.push_back(array("stats", ScalarType::int64, {std::ssize(result.stats), stats_columns},
                          std::as_bytes(std::span(stats))));
  members.push_back(byte_string("spec", to_yaml(spec.to_spec())));
  members.push_back(byte_string("source", std::string(source)));
  members.push_back(array("format_version", ScalarType::int32, {},
                          std::as_bytes(std::span(&result_format_version, 1))));
  write_zip(path, members);
}

bool is_result(const Arrays& arrays) {
  return arrays.contains("format_version") && arrays.contains("spec");
}

StoredResult to_result(const Arrays& arrays) {
  const auto version =
      member(arrays, "format_version", ScalarType::int32, {1}).values<std::int32_t>()[0];
  if (version > result_format_version) {
    throw InvalidArgument("its format version, " + std::to_string(version) +
                          ", needs a later release of pillarize");
  }
  StoredResult stored{.spec = parse_spec(text_member(arrays, "spec")),
                      .source = text_member(arrays, "source")};
  Result& result = stored.result;
  for (const auto& [name, tensor] : result_tensors) {
    const auto found = arrays.find(std::string(name));
    if (found != arrays.end()) result.*tensor = found->second;
  }
  std::ranges::copy(member(arrays, "grid_size", ScalarType::int64, {3}).values<std::int64_t>(),
                    result.grid_size.begin());
  const Tensor& stats = member(arrays, "stats", ScalarType::int64, {-1, stats_columns});
  auto counts = stats.values<std::int64_t>().begin();
  result.stats.resize(stats.shape[0]);
  for (Stats& frame : result.stats) {
    for (const auto& [name, count] : stats_members) frame.*count = *counts++;
  }
  check_result(result, resolve(stored.spec), outputs_of(result));
  return stored;
}

StoredResult read_result(const std::filesystem::path& path, const Allocator& allocator) {
  const Bytes file = read_file(path, allocator);
  return naming(path, [&] { return to_result(parse_npz(file)); });
}

Arrays parse_npz(const Bytes& file) {
  constexpr std::string_view suffix = ".npy";
  Arrays arrays;
  for (const auto& [name, bytes] : parse_zip(file)) {
    if (!name.ends_with(suffix)) continue;
    try {
      arrays.emplace(name.substr(0, name.size() - suffix.size()), parse_npy(bytes));
    } catch (const NotNumeric&) {
      continue;
    } catch (const InvalidArgument& error) {
      throw InvalidArgument("member " + quote(name) + ": " + error.what());
    }
  }
  return arrays;
}

}  // namespace pillarize::io
