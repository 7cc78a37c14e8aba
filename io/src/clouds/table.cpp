// .csv, .txt and .xyz: a point on each line, under an optional title and header.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <optional>

#include "pillarize/columns.hpp"
#include "pillarize/text.hpp"
#include "records.hpp"
#include "table_header.hpp"

namespace pillarize::io {
namespace {

/// A space stands for any run of spaces and tabs.
constexpr std::string_view separators = ";\t|, ";
constexpr std::size_t max_title_lines = 1000;

std::optional<double> with_either_mark(std::string_view cell) {
  const auto value = parse_number<double>(cell);
  return value ? value : parse_number<double>(cell, ',');
}

bool is_number(std::string_view cell) { return with_either_mark(cell).has_value(); }

Cells cells_of(std::string_view line, char separator) {
  Cells cells;
  split_cells(line, separator, cells);
  return cells;
}

std::size_t count_numbers(const Cells& cells) { return std::ranges::count_if(cells, is_number); }

/// A row that starts with a spreadsheet's error, such as #N/A, is a damaged point and no comment.
bool is_comment(std::string_view line, const Cells& cells) {
  if (!line.starts_with('#')) return line.starts_with("//");
  const std::string_view first = cells.front().substr(1);
  return first.empty() || is_number(first) || first.find(' ') != first.npos ||
         count_numbers(cells) < 2;
}

std::string_view without_comment_mark(std::string_view line) {
  return line.substr(std::min(line.find_first_not_of("#/"), line.size()));
}

std::size_t without_last_blanks(const Cells& cells) {
  std::size_t count = cells.size();
  while (count > 0 && cells[count - 1].empty()) --count;
  return count;
}

/// What stands above the first point.
struct Preamble {
  /// Empty if there is no header.
  std::vector<Column> columns{};
  char separator = ' ';
  std::string_view first_row{};
  /// As CloudCompare states it, under its header.
  std::size_t promised = 0;
};

/// The separator that gives as many cells as the header has, and then the most numbers.
char best_separator(std::string_view line, std::size_t columns) {
  return *std::ranges::max_element(separators, {}, [&](char separator) {
    const Cells cells = cells_of(line, separator);
    const std::size_t used = without_last_blanks(cells);
    return std::tuple(columns > 0 && used <= columns && columns <= cells.size(),
                      count_numbers(cells), -static_cast<std::ptrdiff_t>(used));
  });
}

std::optional<std::vector<Column>> as_header(std::string_view line) {
  for (const char separator : separators) {
    Cells cells = cells_of(line, separator);
    cells.resize(without_last_blanks(cells));
    if (count_numbers(cells) > 0) continue;
    auto columns = to_columns(cells);
    if (std::ranges::count_if(columns, &Column::is_axis) >= 3) return columns;
  }
  return std::nullopt;
}

/// A damaged point must not pass for a title, or for a line of units or settings under the header.
bool is_point(const Cells& cells, const std::vector<Column>& columns) {
  const std::size_t numbers = count_numbers(cells);
  const std::size_t words = cells.size() - numbers - std::ranges::count(cells, "");
  if (numbers >= 2 && words == 0) return true;
  if (columns.empty()) return numbers >= 3 && numbers > words;
  if (numbers + words < 2) return false;
  for (std::size_t i = 0; without_last_blanks(cells) <= columns.size() && i < cells.size(); ++i) {
    if (cells.size() >= columns.size() && is_number(cells[i]) && columns[i].is_axis()) return true;
  }
  return is_number(cells.front());
}

/// Whether a line with numbers, such as a date, is no whole point and has a header soon after it.
bool is_title(const Cells& cells, Lines rest) {
  constexpr int max_distance = 20;
  const std::size_t numbers = count_numbers(cells);
  if (numbers >= 3 && numbers + std::ranges::count(cells, "") == cells.size()) return false;
  for (int i = 0; i < max_distance; ++i) {
    if (as_header(without_comment_mark(rest.next_row()))) return true;
  }
  return false;
}

/// Looks at the line above the first point, where no header names the axes. Words there are a
/// header all the same, since they say that the columns may be others.
std::vector<Column> columns_above(std::string_view line, const Preamble& found) {
  Cells cells = cells_of(without_comment_mark(line), found.separator);
  cells.resize(without_last_blanks(cells));
  if (cells.size() != without_last_blanks(cells_of(found.first_row, found.separator))) return {};
  if (count_numbers(cells) == 0) return to_columns(cells);
  if (count_numbers(cells) * 2 < cells.size() || line != without_comment_mark(line)) return {};
  throw InvalidArgument("the line " + quote(line) + " could be a title or a damaged point");
}

Preamble read_preamble(Lines& lines) {
  Preamble found;
  std::string_view above;
  std::size_t skipped = 0;
  for (std::size_t count = 0; count < max_title_lines; ++count) {
    const std::string_view line = found.first_row = lines.next_row();
    if (line.empty() && !found.columns.empty() && skipped == 0) return found;
    if (line.empty()) break;
    if (auto header = as_header(without_comment_mark(line))) {
      found.columns = *std::move(header);
      above = line;
      skipped = 0;
      continue;
    }
    found.separator = best_separator(line, found.columns.size());
    const Cells cells = cells_of(line, found.separator);
    const bool comment = is_comment(line, cells);
    if (!comment && is_point(cells, found.columns)) {
      if (!found.columns.empty()) return found;
      if (is_title(cells, lines)) continue;
      found.columns = columns_above(above, found);
      return found;
    }
    const std::string_view words = without_comment_mark(line);
    read_units(cells_of(words, best_separator(words, found.columns.size())), found.columns);
    if (is_number(line)) {
      if (above.starts_with("//")) found.promised = to_number<std::size_t>(line).value_or(0);
    } else if (without_last_blanks(cells) > 0) {
      above = line;
      // Under a header there may be one line of units, or of a sensor's settings.
      if (!comment && !found.columns.empty() && (++skipped > 1 || cells.size() < 2)) {
        lines.fail("is not a point, with a value for each of the header's columns");
      }
    }
  }
  throw InvalidArgument("it has no rows of three or more numbers");
}

/// pandas writes 0,1,2,3 over columns that have no names.
void refuse_numbered_header(const Preamble& preamble, const Lines& lines) {
  Cells cells = cells_of(preamble.first_row, preamble.separator);
  if (cells.front().empty()) cells.erase(cells.begin());
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (cells[i] != to_text(i)) return;
  }
  if (Lines(lines).next_row().find('.') == std::string_view::npos) return;
  lines.fail("could be a point, or the columns' numbers; name the columns in it, or remove it");
}

/// Reads the numbers of one file, which has either decimal points or decimal commas.
class Numbers {
 public:
  /// Semicolons are the separator where the comma is the decimal mark.
  explicit Numbers(char separator) : comma_is_decimal_(separator == ';') {}

  /// Empty for a cell that is no number, or that has the other mark than those before.
  std::optional<double> parse(std::string_view cell) {
    if (mark_ == 0 && is_number(cell)) {
      if (const std::size_t at = cell.find_first_of(".,"); at != cell.npos) mark_ = cell[at];
    }
    const auto value = parse_number<double>(cell, mark_ == ',' ? ',' : '.');
    if (const std::size_t at = mark_ == ',' ? cell.find(',') : cell.npos;
        value && at != cell.npos) {
      const double size = std::abs(*value);
      comma_is_decimal_ = comma_is_decimal_ || cell.size() != at + 4 || size < 1 || size >= 1000;
      example_ = cell;
    }
    return value;
  }

  void check_commas() const {
    if (mark_ != ',' || comma_is_decimal_) return;
    throw InvalidArgument("the comma in numbers such as " + quote(example_) +
                          " could mark decimals or thousands; save it with decimal points");
  }

 private:
  char mark_ = 0;
  bool comma_is_decimal_;
  std::string_view example_;
};

[[noreturn]] void refuse_cell(std::string_view cell, const Field& field, const Lines& lines) {
  const std::string column = field.name.empty()
                                 ? "column " + to_text(field.offset / sizeof(double) + 1)
                                 : quote(field.name);
  lines.fail(cell.empty()
                 ? "has no value for " + column
                 : "has " + quote(cell) + " for " + column +
                       (is_number(cell) ? ", but earlier numbers have the other decimal mark"
                                        : ", which is not a number"));
}

/// A field of doubles for each column. Blank ones at the left are only a margin.
std::vector<Field> to_fields(const CloudFile& file, std::vector<Column>& columns,
                             const Cells& first, std::size_t rows) {
  if (columns.empty()) columns.resize(without_last_blanks(first));
  if (columns.size() > max_stored_fields) {
    throw InvalidArgument("it has over " + to_text(max_stored_fields) +
                          " columns; is it transposed?");
  }
  std::vector<Field> fields;
  for (std::uint32_t i = 0; i < columns.size(); ++i) {
    const bool margin = columns[i].name.empty() && (i >= first.size() || first[i].empty());
    if (margin && fields.empty()) continue;
    fields.push_back({columns[i].name, i * 8, ScalarType::float64});
  }
  if (file.given.empty()) name_intensity(file.spec, fields);
  name_columns(fields, file, rows);
  return fields;
}

/// For each field, whether a cell that is no number is an error. Other such columns are left out.
std::vector<char> needed_fields(const ResolvedSpec& spec, const std::vector<Field>& fields) {
  std::vector<char> needed(fields.size(), is_unnamed(fields));
  static const std::vector<std::string> axes{"x", "y", "z"};
  for (const std::string& name : spec.fields.empty() ? axes : spec.fields) {
    if (const auto field = find_field(spec, fields, name)) {
      needed[std::ranges::find(fields, *field) - fields.begin()] = 1;
    }
  }
  return needed;
}

/// For each field, what its values are divided by. The axes may have their names from the user.
std::vector<double> divisors(const std::vector<Field>& fields, const std::vector<Column>& columns) {
  std::vector<double> found;
  for (const Field& field : fields) {
    const Column column{to_lower(field.name), columns[field.offset / sizeof(double)].unit};
    found.push_back(column.is_axis() ? units_per_metre(column) : 1);
  }
  return found;
}

}  // namespace

bool names_axes(std::string_view text) {
  Lines lines = Lines::of_file(text);
  return std::ranges::any_of(read_preamble(lines).columns, &Column::is_axis);
}

Cloud read_table(const CloudFile& file) {
  // Excel's "CSV (Macintosh)" ends its lines in CR alone.
  std::string copy(file.bytes.text().find('\n') == std::string_view::npos ? file.bytes.text() : "");
  std::ranges::replace(copy, '\r', '\n');
  Lines lines = Lines::of_file(copy.empty() ? file.bytes.text() : copy);
  const std::size_t line_ends = std::ranges::count(lines.rest(), '\n');
  Preamble preamble = read_preamble(lines);
  std::vector<Column>& columns = preamble.columns;
  if (columns.empty()) refuse_numbered_header(preamble, lines);
  Cells cells = cells_of(preamble.first_row, preamble.separator);
  const std::vector<Field> fields = to_fields(file, columns, cells, line_ends);
  const std::vector<char> needed = needed_fields(file.spec, fields);
  const std::vector<double> per_metre = divisors(fields, columns);
  const std::size_t margin = columns.size() - fields.size();
  std::vector<char> numeric(fields.size(), 1);

  // Each row takes a line, and at least a byte for each column.
  const std::size_t room = std::min(line_ends, lines.rest().size() / columns.size()) + 2;
  Cloud cloud{.point_step = columns.size() * sizeof(double)};
  const Bytes rows = allocate(room * cloud.point_step, file.allocator);
  Numbers numbers(preamble.separator);
  std::vector<double> row(columns.size());
  for (auto line = preamble.first_row; !line.empty(); line = lines.next_row()) {
    split_cells(line, preamble.separator, cells);
    const std::size_t used = without_last_blanks(cells);
    if (used == 0 || is_comment(line, cells)) continue;
    if (cells.back().starts_with('"') && std::ranges::count(cells.back(), '"') % 2 != 0) {
      lines.fail("has a quote that is not closed; a cell cannot span lines");
    }
    if (used > columns.size() || cells.size() < columns.size()) {
      lines.fail("has " + to_text(used) + " values for " + to_text(columns.size()) + " columns" +
                 (preamble.separator == ',' && used > columns.size()
                      ? "; a comma cannot both separate them and mark decimals"
                      : ""));
    }
    if (!std::all_of(cells.begin(), cells.begin() + margin,
                     std::mem_fn(&std::string_view::empty))) {
      lines.fail("starts with a value, where the first row has none");
    }
    for (std::size_t f = 0; f < fields.size(); ++f) {
      const std::size_t i = fields[f].offset / sizeof(double);
      if (numeric[f] == 0) continue;
      const auto value = needed[f] != 0 ? numbers.parse(cells[i]) : with_either_mark(cells[i]);
      if (!value && needed[f] != 0) refuse_cell(cells[i], fields[f], lines);
      numeric[f] = value ? 1 : 0;
      row[i] = value.value_or(0) / per_metre[f];
    }
    std::memcpy(&rows.data[cloud.width++ * cloud.point_step], row.data(), cloud.point_step);
  }
  numbers.check_commas();
  if (cloud.width < preamble.promised) cut_short(preamble.promised, cloud.width);
  for (std::size_t f = 0; f < fields.size(); ++f) {
    if (needed[f] != 0 || (numeric[f] != 0 && !fields[f].name.empty())) {
      cloud.fields.push_back(fields[f]);
    }
  }
  cloud.data = rows.data.first(cloud.width * cloud.point_step);
  cloud.owner = rows.owner;
  return cloud;
}

}  // namespace pillarize::io
