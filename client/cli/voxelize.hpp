#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "advice.hpp"
#include "engine.hpp"
#include "settings.hpp"

namespace pillarize::cli {

/// What became of one input.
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
  void record(Status reached, const Result& result, std::size_t frame) {
    status = reached;
    stats = result.stats[frame];
    pillars = result.num_pillars.values<std::int32_t>()[frame];
  }
};

/// Writes an .npz for each input, under `options.output`.
Exit convert_folder(const VoxelizeOptions& options, const Settings& settings, const Engine& engine);

}  // namespace pillarize::cli
