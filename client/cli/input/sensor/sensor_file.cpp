#include "sensor_file.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <future>
#include <thread>

#include "module.hpp"
#include "pillarize/error.hpp"
#include "pillarize/text.hpp"

namespace pillarize::cli {
namespace {

/// LZF's longest match is 264 bytes, and takes 3.
constexpr std::size_t best_lzf_ratio = 88;

[[noreturn]] void cut_short(std::size_t promised, std::size_t held, const char* what = "points") {
  throw InvalidArgument("it is cut short: the header promises " + std::to_string(promised) + " " +
                        what + ", and the file holds " + std::to_string(held));
}

void check_size(const SensorFile& file) {
  if (file.points * file.point_step() > max_cloud_bytes) {
    throw InvalidArgument("its points are over the limit of " + std::to_string(max_cloud_bytes) +
                          " bytes");
  }
}

void check_value(std::string_view word, SensorField& field, const Lines& lines) {
  const auto refuse = [&](const std::string& why) {
    lines.fail("has " + quote(word) + " for " + quote(field.name) + ", which " + why);
  };
  const auto value = to_number<double>(word);
  if (!value) refuse(word.find(',') == word.npos ? "is not a number" : "has a comma");
  if (field.type == ScalarType::float32 || field.type == ScalarType::float64) return;
  const std::string_view type = name_of(field.type);
  const bool is_signed = type.starts_with("int");
  const double span = std::ldexp(1, 8 * size_of(field.type) - (is_signed ? 1 : 0));
  if (*value != std::trunc(*value) || *value >= span || *value < (is_signed ? -span : 0)) {
    refuse("does not fit its type, " + std::string(type));
  }
  // numpy.savetxt writes 12 as 1.2e+01, which PCL reads as the integer 1.
  if (word.find_first_of("eE") != word.npos) field.type = ScalarType::float64;
}

/// In place, unless the header's length leaves floats unaligned: those take longer to read than to
/// copy.
io::Bytes plain_points(const SensorFile& file, const io::Bytes& bytes, const Allocator& allocator) {
  const std::size_t start = file.body.data() - bytes.text().data();
  const auto body = bytes.data.subspan(start, file.body.size());
  if (start % sizeof(float) == 0 || file.point_step() % sizeof(float) != 0)
    return {body, bytes.owner};
  io::Bytes copy = io::allocate(body.size(), allocator);
  std::memcpy(copy.data.data(), body.data(), body.size());
  return copy;
}

/// PCL takes most of a microsecond for each point of a text, so the cores share the lines.
io::Bytes decode_text(const SensorFile& file, const Allocator& allocator) {
  constexpr std::size_t least_share = 4096;
  const std::size_t cores = std::max(std::thread::hardware_concurrency(), 1U);
  const std::size_t share = std::max(file.points / cores + 1, least_share);
  io::Bytes all = io::allocate(file.points * file.point_step(), allocator);
  std::vector<std::future<void>> workers;
  Lines lines(file.body);
  for (std::size_t first = 0; first < file.points; first += share) {
    const SensorFile part{.fields = file.fields,
                          .points = std::min(share, file.points - first),
                          .body = lines.rest()};
    workers.push_back(
        std::async(std::launch::async, [part, to = &all.data[first * file.point_step()]] {
          std::ranges::copy(load<PclDecoder>().decode(part).data, to);
        }));
    for (std::size_t i = 0; i < part.points; ++i) lines.next_line();
  }
  for (auto& worker : workers) worker.get();
  return all;
}

io::Bytes points_of(const SensorFile& file, const io::Bytes& bytes, const Allocator& allocator) {
  if (file.points == 0) return {};
  if (file.encoding == SensorFile::Encoding::binary) return plain_points(file, bytes, allocator);
  if (file.encoding == SensorFile::Encoding::text) return decode_text(file, allocator);
  return load<PclDecoder>().decode(file);
}

}  // namespace

std::size_t SensorFile::point_step() const {
  std::size_t step = 0;
  for (const SensorField& field : fields) step += field.bytes();
  return step;
}

void SensorFile::take_text(Lines& lines) {
  body = lines.rest();
  std::size_t values = 0;
  for (const SensorField& field : fields) values += field.count;
  for (std::size_t point = 0; point < points; ++point) {
    auto words = lines.next();
    if (words.size() < values && lines.rest().empty()) cut_short(points, point);
    if (words.size() != values) {
      lines.fail("has " + std::to_string(words.size()) +
                 " values, and the header gives each point " + std::to_string(values) +
                 ", separated by spaces");
    }
    for (SensorField& field : fields) {
      if (field.usable()) check_value(words.front(), field, lines);
      words = words.subspan(field.count);
    }
  }
  check_size(*this);
}

void SensorFile::take_binary(std::string_view bytes) {
  if (const std::size_t held = bytes.size() / point_step(); held < points) cut_short(points, held);
  check_size(*this);
  body = bytes.substr(0, points * point_step());
}

void SensorFile::take_compressed(std::string_view bytes) {
  if (points == 0) return;
  std::array<std::uint32_t, 2> sizes{};
  if (bytes.size() < sizeof sizes) cut_short(points, 0);
  std::memcpy(sizes.data(), bytes.data(), sizeof sizes);
  const auto [packed, unpacked] = sizes;
  if (const std::size_t held = bytes.size() - sizeof sizes; held < packed) {
    cut_short(packed, held, "compressed bytes");
  }
  const auto fits = [&, size = unpacked] {
    return size % point_step() == 0 && size / point_step() == points;
  };
  // PCL leaves padding out of compressed points, and other writers keep it.
  if (!fits()) std::erase_if(fields, [](const SensorField& field) { return field.padding; });
  if (!fits() || unpacked > packed * best_lzf_ratio || unpacked > max_cloud_bytes) {
    throw InvalidArgument("its " + std::to_string(packed) + " compressed bytes cannot be the " +
                          std::to_string(points) + " points that the header promises");
  }
  body = bytes.substr(0, sizeof sizes + packed);
}

Cloud to_cloud(const SensorFile& file, const io::Bytes& bytes, const Allocator& allocator) {
  Cloud cloud{.width = file.points};
  for (const SensorField& field : file.fields) {
    const auto offset = static_cast<std::uint32_t>(cloud.point_step);
    if (field.usable()) cloud.fields.push_back({field.name, offset, field.type});
    cloud.point_step += field.bytes();
  }
  const io::Bytes points = points_of(file, bytes, allocator);
  cloud.data = points.data;
  cloud.owner = points.owner;
  return cloud;
}

}  // namespace pillarize::cli
