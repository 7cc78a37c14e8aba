#include "server/checks.hpp"

#include <algorithm>
#include <utility>

#include "pillarize/outline.hpp"

namespace pillarize::server {

std::string setting_of(const Limits& limits, std::int64_t Limits::* limit) {
  const std::string_view name = std::ranges::find(limit_keys, limit, &LimitKey::member)->name;
  return "--" + std::string(name) + "=" + std::to_string(limits.*limit);
}

void check_limit(const Limits& limits, std::int64_t Limits::* limit, std::size_t amount,
                 std::string_view what) {
  if (std::cmp_less_equal(amount, limits.*limit)) return;
  throw ResourceExhausted("the request needs " + std::to_string(amount) + " " + std::string(what) +
                          ", which is past the server's limit " + setting_of(limits, limit));
}

std::optional<Encoding> encoding_of(const Config& config, const std::string& model, bool canvas,
                                    bool channels_last) {
  const auto found = config.encoders.find(model);
  if (found != config.encoders.end()) return Encoding{found->second, canvas, channels_last};
  if (canvas) throw InvalidArgument("a canvas needs a model that the server has an --encoder for");
  return std::nullopt;
}

std::size_t point_bytes(std::span<const Frame> frames) {
  std::size_t bytes = 0;
  for (const Frame& frame : frames) {
    for (const Cloud& cloud : frame.clouds) bytes += cloud.data.size();
  }
  return bytes;
}

Capacity check_batch(const Limits& limits, const ResolvedSpec& spec, std::span<const Frame> frames,
                     const Outputs& outputs) {
  check_limit(limits, &Limits::frames, frames.size(), "frames");
  check_limit(limits, &Limits::fields, spec.fields.size(), "fields");
  for (const Frame& frame : frames) {
    for (const Cloud& cloud : frame.clouds) {
      check_limit(limits, &Limits::fields, cloud.fields.size(), "fields in a cloud");
    }
  }
  // Clouds in shared memory have no message to bound them, and may all view the same bytes.
  check_limit(limits, &Limits::request_bytes, point_bytes(frames), "bytes of points");

  const Capacity needed = capacity(spec, frames, outputs);
  check_limit(limits, &Limits::points, needed.points, "points");
  check_limit(limits, &Limits::output_bytes,
              spec.fixed_shape ? needed.total_bytes : needed.canvas_bytes, "bytes of output");
  return needed;
}

void check_output(const Limits& limits, const ResolvedSpec& spec, const Outputs& outputs,
                  std::span<const Stats> stats) {
  const Result dense = outline(spec, outputs, extent_of(spec, outputs, stats));
  std::size_t bytes = 0;
  for (const auto& entry : result_tensors) {
    const Tensor& tensor = dense.*entry.second;
    if (tensor.present()) bytes += tensor.size() * size_of(tensor.type);
  }
  check_limit(limits, &Limits::output_bytes, bytes, "bytes of output");
}

}  // namespace pillarize::server
