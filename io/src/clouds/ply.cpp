#include <algorithm>
#include <array>
#include <cstring>

#include "pillarize/error.hpp"
#include "pillarize/ros.hpp"
#include "pillarize/text.hpp"
#include "records.hpp"

namespace pillarize::io {
namespace {

using Words = std::span<const std::string_view>;

constexpr std::array formats{"ascii", "binary_little_endian", "binary_big_endian"};

/// In the order of ScalarType. Each also goes by NumPy's name for it.
constexpr std::array type_names{"char", "uchar", "short", "ushort",
                                "int",  "uint",  "float", "double"};

ScalarType to_type(std::string_view word, const Lines& lines) {
  for (std::size_t i = 0; i < type_names.size(); ++i) {
    const auto type = static_cast<ScalarType>(i + 1);
    if (word == type_names[i] || word == name_of(type)) return type;
  }
  lines.fail("has the unknown type " + quote(word));
}

struct Element {
  Records content;
  /// The fields that hold a list's length. The field after each holds its items.
  std::vector<std::size_t> lists{};
};

struct Header {
  std::string_view format;
  /// The vertices, last, and the elements before them. Later ones, such as faces, do not matter.
  std::vector<Element> elements;
};

void add_property(Words words, const Lines& lines, Element& element) {
  std::vector<StoredField>& fields = element.content.fields;
  if (fields.size() >= max_stored_fields) lines.fail("has a property too many");
  if (words[1] != "list" || words.size() < 4) {
    return fields.push_back({join(words.subspan(2), "_"), to_type(words[1], lines)});
  }
  element.lists.push_back(fields.size());
  fields.push_back({"", to_type(words[2], lines)});
  fields.push_back({.name = "", .type = to_type(words[3], lines), .count = 0, .padding = true});
}

/// PCL writes a point's padding as a list. Each list is taken to be as long as in the first vertex.
void measure_lists(Element& vertices, std::string_view format, std::string_view body) {
  std::vector<StoredField>& fields = vertices.content.fields;
  Lines lines(body);
  const Words words = format == "ascii" ? lines.next() : Words();
  std::size_t at = 0;
  for (std::size_t i = 0; vertices.content.points > 0 && i < fields.size(); ++i) {
    const bool length = std::ranges::binary_search(vertices.lists, i);
    if (length && at < words.size()) fields[i + 1].count = to_count(words[at]);
    if (length && format != "ascii" && at < body.size()) {
      std::string bytes(body.substr(at, fields[i].bytes()));
      if (format == "binary_big_endian") std::ranges::reverse(bytes);
      std::memcpy(&fields[i + 1].count, bytes.data(), std::min<std::size_t>(bytes.size(), 4));
    }
    at += format == "ascii" ? fields[i].count : fields[i].bytes();
  }
}

/// Drops the lists' lengths, which are the fields without a name, if they never change.
Cloud without_lists(Cloud cloud) {
  for (const Field& field : cloud.fields) {
    const auto value = [&](std::size_t point) {
      return cloud.data.subspan(point * cloud.point_step + field.offset, size_of(field.type));
    };
    for (std::size_t point = 1; field.name.empty() && point < cloud.size(); ++point) {
      if (std::ranges::equal(value(point), value(0))) continue;
      throw InvalidArgument("its vertices have lists of different lengths");
    }
  }
  std::erase_if(cloud.fields, [](const Field& field) { return field.name.empty(); });
  if (cloud.fields.empty()) throw InvalidArgument("its vertices have only lists");
  return cloud;
}

Header read_header(Lines& lines) {
  if (const Words first = lines.next(); first.size() != 1 || first[0] != "ply") {
    throw InvalidArgument("it is not a PLY file: its first line is not 'ply'");
  }
  Header header;
  bool has_vertices = false;
  bool past_vertices = false;
  for (Words words = lines.next(); !words.empty(); words = lines.next()) {
    const std::string_view key = words[0];
    if (key == "end_header") {
      if (header.format.empty()) throw InvalidArgument("the header has no format line");
      if (!has_vertices) throw InvalidArgument("the header has no vertex element");
      return header;
    }
    if (key == "format" && words.size() >= 2) {
      header.format = words[1];
      if (std::ranges::count(formats, words[1]) == 0)
        lines.fail("has the unknown format " + quote(words[1]));
    } else if (key == "element" && words.size() == 3) {
      past_vertices = has_vertices;
      if (past_vertices && words[2] != "0") header.elements.back().content.last = false;
      if (past_vertices) continue;
      has_vertices = words[1] == "vertex";
      header.elements.push_back({{.points = to_count(words[2])}});
    } else if (key == "property" && words.size() >= 3 && !header.elements.empty()) {
      if (!past_vertices) add_property(words, lines, header.elements.back());
    } else if (key != "comment" && key != "obj_info") {
      lines.fail("starts with " + quote(key) + ", and is not a line of a PLY header");
    }
  }
  throw InvalidArgument("it is cut short: the header has no end_header line");
}

}  // namespace

Cloud read_ply(const CloudFile& file) {
  Lines lines = Lines::of_file(file.bytes.text());
  Header header = read_header(lines);
  const bool text = header.format == "ascii";
  Element vertices = std::move(header.elements.back());
  const Records& records = vertices.content;
  if (records.fields.empty()) throw InvalidArgument("its vertices have no properties");
  header.elements.pop_back();

  std::string_view body = lines.rest();
  for (const auto& [before, lists] : header.elements) {
    if (text) {
      for (std::size_t i = 0; i < before.points && !lines.rest().empty(); ++i) lines.next_line();
    } else if (!lists.empty() && before.points > 0) {
      throw InvalidArgument("it has lists, such as faces, before its vertices");
    } else {
      body.remove_prefix(std::min(body.size(), before.points * before.point_step()));
    }
  }
  measure_lists(vertices, header.format, text ? lines.rest() : body);
  const Cloud cloud =
      without_lists(text ? read_text(file, records, lines) : read_binary(file, records, body));
  return header.format == "binary_big_endian" ? swap_bytes(cloud) : cloud;
}

}  // namespace pillarize::io
