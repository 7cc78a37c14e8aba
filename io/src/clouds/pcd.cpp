#include <algorithm>
#include <array>
#include <map>

#include "../npy_header.hpp"
#include "pillarize/text.hpp"
#include "records.hpp"

namespace pillarize::io {
namespace {

using Words = std::vector<std::string_view>;
/// The values of each line, by its key in lower case.
using Header = std::map<std::string, Words>;

constexpr std::array keys{"version", "fields", "size",      "type",   "count",
                          "width",   "height", "viewpoint", "points", "data"};

Header read_header(Lines& lines) {
  Header header;
  for (auto words = lines.next(); !words.empty(); words = lines.next()) {
    std::string key = to_lower(std::string(words.front().substr(0, 16)));
    if (key.starts_with('#')) continue;
    if (key == "columns") key = "fields";
    if (std::ranges::count(keys, key) == 0) {
      lines.fail("starts with " + quote(words.front()) + ", which is not in a PCD header");
    }
    if (words.size() > 1) header[key] = Words(words.begin() + 1, words.end());
    if (header.contains("data")) return header;
  }
  throw InvalidArgument("it is cut short, or is not a PCD file: the header has no DATA line");
}

std::vector<StoredField> to_fields(Header& header) {
  const Words& names = header["fields"];
  if (names.size() > max_stored_fields) {
    throw InvalidArgument("it has over " + to_text(max_stored_fields) + " fields");
  }
  // A line that is left out gives every field the format's default.
  const auto line = [&](const std::string& key, std::string_view otherwise) {
    Words values = header.try_emplace(to_lower(key), names.size(), otherwise).first->second;
    if (values.size() == names.size()) return values;
    throw InvalidArgument("the header has " + to_text(names.size()) + " FIELDS, and " +
                          to_text(values.size()) + " values of " + key);
  };
  const Words letters = line("TYPE", "F");
  const Words sizes = line("SIZE", "4");
  const Words counts = line("COUNT", "1");
  std::vector<StoredField> fields;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (to_count(counts[i]) == 0) continue;
    const auto type = type_of_code(to_lower(to_text(letters[i]) + to_text(sizes[i])));
    if (!type || type == ScalarType::float16) {
      throw InvalidArgument("field " + quote(names[i]) + " has TYPE " + quote(letters[i]) +
                            " and SIZE " + quote(sizes[i]) + ", which PCD does not define");
    }
    fields.push_back({to_text(names[i]), *type, to_count(counts[i]), names[i] == "_"});
  }
  if (std::ranges::none_of(fields, &StoredField::usable)) {
    throw InvalidArgument("the header has no FIELDS with a COUNT of 1");
  }
  return fields;
}

/// Some writers leave WIDTH or HEIGHT at 0, and some leave out POINTS.
std::size_t count_points(const Header& header) {
  const auto count = [&](const char* key, std::size_t otherwise) {
    return header.contains(key) ? to_count(header.at(key).front()) : otherwise;
  };
  const std::size_t area = count("width", 0) * count("height", 1);
  if (area == 0 && !header.contains("points")) throw InvalidArgument("it has no POINTS line");
  const std::size_t points = count("points", area);
  if (area == 0 || area == points) return points;
  throw InvalidArgument("the header has POINTS " + to_text(points) +
                        ", but WIDTH times HEIGHT is " + to_text(area));
}

}  // namespace

Cloud read_pcd(const CloudFile& file) {
  Lines lines = Lines::of_file(file.bytes.text());
  Header header = read_header(lines);
  const Records records{to_fields(header), count_points(header)};
  const std::string encoding = to_lower(to_text(header["data"].front()));
  if (encoding == "ascii") return read_text(file, records, lines);
  if (encoding == "binary") return read_binary(file, records, lines.rest());
  if (encoding == "binary_compressed") return read_compressed(file, records, lines.rest());
  lines.fail("has DATA " + quote(encoding) + ", not ascii, binary or binary_compressed");
}

}  // namespace pillarize::io
