#include <algorithm>
#include <array>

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
  bool has_list = false;
};

struct Header {
  std::string_view format;
  /// The vertices, last, and the elements before them. Later ones, such as faces, do not matter.
  std::vector<Element> elements;
};

void add_property(Words words, const Lines& lines, Element& element) {
  if (words[1] == "list") {
    element.has_list = true;
    return;
  }
  if (element.content.fields.size() == max_stored_fields) lines.fail("has a property too many");
  element.content.fields.push_back({join(words.subspan(2), "_"), to_type(words[1], lines)});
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
  if (header.elements.back().has_list) throw InvalidArgument("its vertices have a list property");
  Records vertices = std::move(header.elements.back().content);
  if (vertices.fields.empty()) throw InvalidArgument("its vertices have no properties");
  header.elements.pop_back();

  std::string_view body = lines.rest();
  for (const auto& [before, has_list] : header.elements) {
    if (text) {
      for (std::size_t i = 0; i < before.points && !lines.rest().empty(); ++i) lines.next_line();
    } else if (has_list && before.points > 0) {
      throw InvalidArgument("it has lists, such as faces, before its vertices");
    } else {
      body.remove_prefix(std::min(body.size(), before.points * before.point_step()));
    }
  }
  const Cloud cloud = text ? read_text(file, vertices, lines) : read_binary(file, vertices, body);
  return header.format == "binary_big_endian" ? swap_bytes(cloud) : cloud;
}

}  // namespace pillarize::io
