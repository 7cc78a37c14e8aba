#include <algorithm>
#include <optional>

#include "../npy_header.hpp"
#include "pillarize/error.hpp"
#include "pillarize/text.hpp"
#include "records.hpp"

namespace pillarize::io {
namespace {

struct Header {
  std::vector<std::string> names;
  std::vector<std::string> types;
  std::vector<std::size_t> sizes;
  std::vector<std::size_t> counts;
  std::size_t width = 0;
  std::size_t height = 1;
  std::optional<std::size_t> points;
  std::string encoding;
};

Header read_header(Lines& lines) {
  Header header;
  for (auto words = lines.next(); !words.empty(); words = lines.next()) {
    const std::string key = to_lower(std::string(words.front().substr(0, 16)));
    if (key.starts_with('#') || key == "version" || key == "viewpoint") continue;
    const auto values = words.subspan(1);
    const auto one = [&] {
      if (values.empty()) lines.fail("has " + quote(words.front()) + " and no value");
      return values.front();
    };
    const auto counts = [&] {
      std::vector<std::size_t> all;
      for (const std::string_view word : values) all.push_back(lines.count(word));
      return all;
    };
    if (key == "fields" || key == "columns") {
      header.names = std::vector<std::string>(values.begin(), values.end());
    } else if (key == "type") {
      header.types = std::vector<std::string>(values.begin(), values.end());
    } else if (key == "size") {
      header.sizes = counts();
    } else if (key == "count") {
      header.counts = counts();
    } else if (key == "width") {
      header.width = lines.count(one());
    } else if (key == "height") {
      header.height = lines.count(one());
    } else if (key == "points") {
      header.points = lines.count(one());
    } else if (key == "data") {
      header.encoding = to_lower(std::string(one()));
      return header;
    } else {
      lines.fail("starts with " + quote(words.front()) + ", which is not in a PCD header");
    }
  }
  throw InvalidArgument("it is cut short, or is not a PCD file: the header has no DATA line");
}

ScalarType to_type(const std::string& letter, std::size_t size, const std::string& field) {
  const auto type = type_of_code(to_lower(letter) + std::to_string(size));
  if (type && type != ScalarType::float16) return *type;
  throw InvalidArgument("field " + quote(field) + " has TYPE " + quote(letter) + " and SIZE " +
                        std::to_string(size) + ", which PCD does not define");
}

/// A line that is left out gives every field the format's default.
template <typename Value>
void complete(std::vector<Value>& values, const std::string& key, std::size_t fields,
              const Value& otherwise) {
  if (values.empty()) values.assign(fields, otherwise);
  if (values.size() != fields) {
    throw InvalidArgument("the header has " + std::to_string(fields) + " FIELDS, and " +
                          std::to_string(values.size()) + " values of " + key);
  }
}

std::vector<StoredField> to_fields(Header header) {
  const std::size_t count = header.names.size();
  if (count > max_stored_fields) {
    throw InvalidArgument("it has over " + std::to_string(max_stored_fields) + " fields");
  }
  complete<std::string>(header.types, "TYPE", count, "F");
  complete<std::size_t>(header.sizes, "SIZE", count, 4);
  complete<std::size_t>(header.counts, "COUNT", count, 1);
  std::vector<StoredField> fields;
  for (std::size_t i = 0; i < count; ++i) {
    if (header.counts[i] == 0) continue;
    const std::string& name = header.names[i];
    fields.push_back(
        {name, to_type(header.types[i], header.sizes[i], name), header.counts[i], name == "_"});
  }
  if (std::ranges::none_of(fields, &StoredField::usable)) {
    throw InvalidArgument("the header has no FIELDS with a COUNT of 1");
  }
  return fields;
}

/// Some writers leave WIDTH or HEIGHT at 0, and some leave out POINTS.
std::size_t count_points(const Header& header) {
  const std::size_t area = header.width * header.height;
  if (!header.points && area == 0) throw InvalidArgument("the header has no POINTS line");
  if (header.points && area != 0 && area != *header.points) {
    throw InvalidArgument("the header has POINTS " + std::to_string(*header.points) +
                          ", but WIDTH times HEIGHT is " + std::to_string(area));
  }
  return header.points.value_or(area);
}

}  // namespace

Cloud read_pcd(const CloudFile& file) {
  Lines lines = Lines::of_file(file.bytes.text());
  const Header header = read_header(lines);
  const Records records{to_fields(header), count_points(header)};
  if (header.encoding == "ascii") return read_text(file, records, lines);
  if (header.encoding == "binary") return read_binary(file, records, lines.rest());
  if (header.encoding == "binary_compressed") return read_compressed(file, records, lines.rest());
  lines.fail("has DATA " + quote(header.encoding) + ", not ascii, binary or binary_compressed");
}

}  // namespace pillarize::io
