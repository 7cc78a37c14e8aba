#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "pillarize/encoder.hpp"
#include "pillarize/error.hpp"
#include "pillarize/io/scene.hpp"
#include "pillarize/spec.hpp"

// The command line, as it was typed.
namespace pillarize::cli {

using Paths = std::vector<std::filesystem::path>;

/// The command itself is wrong, whatever its files hold.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Returns `work()`, and turns an InvalidArgument into a UsageError.
template <typename Work>
auto as_usage(const Work& work) {
  try {
    return work();
  } catch (const InvalidArgument& error) {
    throw UsageError(error.what());
  }
}

enum class Exit : int { done = 0, failed = 1, usage = 2 };

/// The spec, and how to read the inputs.
struct SpecOptions {
  std::filesystem::path config;
  bool train = false;
  std::string loader_steps;
  /// The keys that were given as flags.
  Spec keys;
  std::string columns;
  std::string origin;
  std::string transform;
};

struct ServerOptions {
  std::string address;
  double timeout_s = 30;
  bool tls = false;
  std::filesystem::path ca;
  std::filesystem::path cert;
  std::filesystem::path key;
  std::string server_name;
  std::string model;
};

struct EncoderOptions {
  std::filesystem::path file;
  float epsilon = BatchNorm{}.epsilon;
  std::optional<std::string> prefix;
  bool canvas = false;
  bool channels_last = false;
};

struct VoxelizeOptions {
  Paths inputs;
  std::filesystem::path output;
  SpecOptions spec;
  ServerOptions server;
  EncoderOptions encoder;
  std::string device = "cpu";
  /// 0 chooses by the number of cores.
  std::size_t jobs = 0;
  bool force = false;
  bool json = false;
};

struct SampleOptions {
  std::filesystem::path output;
  io::SceneOptions scene;
  bool force = false;
};

struct InspectOptions {
  Paths inputs;
  SpecOptions spec;
  bool json = false;
};

struct ExplainOptions {
  /// One of these.
  std::filesystem::path input;
  std::string point;
  SpecOptions spec;
  bool json = false;
};

struct ViewOptions {
  std::filesystem::path input;
  std::filesystem::path output;
  SpecOptions spec;
  int size = 1000;
  bool force = false;
};

struct CompareOptions {
  std::filesystem::path ours;
  /// An .npz, or a folder of .npy files.
  std::filesystem::path reference;
  /// For a tensor, the reference's own name for it, or an .npy file.
  std::map<std::string, std::string> tensors;
  std::string coords_order = "zyx";
  double tolerance = 0;
  bool any_order = false;
  bool json = false;
};

struct DemoOptions {
  std::filesystem::path output = "pillarize-demo";
};

Exit run_voxelize(const VoxelizeOptions& options);
Exit run_sample(const SampleOptions& options);
Exit run_inspect(const InspectOptions& options);
Exit run_explain(const ExplainOptions& options);
Exit run_view(const ViewOptions& options);
Exit run_compare(const CompareOptions& options);
Exit run_config(const SpecOptions& options);
Exit run_health(const ServerOptions& options);
Exit run_demo(const DemoOptions& options);

/// Runs the command that the arguments name.
Exit run(int argc, const char* const* argv);

}  // namespace pillarize::cli
