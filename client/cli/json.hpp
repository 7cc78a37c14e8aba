#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "compare.hpp"
#include "explain.hpp"
#include "inputs.hpp"
#include "inspect.hpp"
#include "pillarize/io/npz.hpp"
#include "voxelize.hpp"

// Every line of JSON that the command writes. docs/cli.md lists the keys.
namespace pillarize::cli {

std::string to_json(const Outcome& outcome);
std::string to_json(const Inspection& inspection);
std::string to_json(const std::filesystem::path& path, const io::StoredResult& stored);
std::string to_json(const std::vector<AxisExplanation>& axes);
std::string to_json(const std::filesystem::path& path, const FrameExplanation& counts);
std::string to_json(const Comparison& found, const std::vector<std::string>& compared);

/// The lines of a stored result's `source`, with their newlines: how the files were read, and then
/// each frame's files. With the spec, they fix the result.
std::string source_line(const Reading& reading);
std::string source_line(const Input& input);

}  // namespace pillarize::cli
