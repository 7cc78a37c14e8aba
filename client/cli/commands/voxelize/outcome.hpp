#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "input/frames.hpp"
#include "report/advice.hpp"

// What is recorded of each input: in the report, and in its .npz.
namespace pillarize::cli {

struct Outcome {
  enum class Status : std::uint8_t { written, up_to_date, failed };

  std::filesystem::path input;
  std::filesystem::path output;
  Status status = Status::failed;
  std::string error{};
  Stats stats{};
  std::int64_t pillars = 0;
  std::vector<Advice> advice{};

  /// Takes the counts of one frame of a result.
  void record(Status reached, const Result& result, std::size_t frame);
  [[nodiscard]] std::string json_line() const;
};

/// The lines of a stored result's `source`, with their newlines: how the files were read and
/// encoded, and then each frame's files. With the spec, they fix the result.
std::string source_line(const Settings& settings);
std::string source_line(const Input& input);

/// What a `source` says of its encoder. It is empty if there was none.
std::string encoder_in(std::string_view source);

}  // namespace pillarize::cli
