// libFuzzer's way in to each parser, which PARSER names. A file must be refused with an
// InvalidArgument, or give something that can be read from end to end.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <string>

#include "pillarize/io/cloud_file.hpp"
#include "pillarize/io/config.hpp"
#include "pillarize/io/frame_file.hpp"
#include "pillarize/io/npy.hpp"
#include "pillarize/io/npz.hpp"
#include "pillarize/io/weights.hpp"

namespace {

using namespace pillarize;

void require(bool holds) {
  if (!holds) std::abort();
}

/// Reads every byte in code that the sanitizers watch.
void touch(std::span<const std::byte> bytes) {
  [[maybe_unused]] const volatile auto zeros = std::ranges::count(bytes, std::byte{});
}

void touch(const Cloud& cloud) {
  require(cloud.data.size() == cloud.size() * cloud.point_step);
  for (const Field& field : cloud.fields)
    require(field.offset + size_of(field.type) <= cloud.point_step);
  touch(cloud.data);
}

Cloud parse(const io::Bytes& file, const char* name) {
  return io::parse_cloud(file, name, {.assumed = {"x", "y", "z", "intensity"}}, {}, heap_block);
}

void npy(const io::Bytes& file) {
  touch(parse(file, "scan.npy"));
  touch(io::parse_npy(file).bytes());
}

void npz(const io::Bytes& file) {
  for (const auto& [name, array] : io::parse_npz(file)) touch(array.bytes());
  touch(io::to_result(io::parse_npz(file)).result.coords.bytes());
}

void bin(const io::Bytes& file) {
  const std::vector<std::string> names(3 + file.data.size() % 7, "x");
  touch(io::parse_cloud(file, "scan.bin", {.given = names}));
}

void config(const io::Bytes& file) {
  for (const io::Phase phase : {io::Phase::test, io::Phase::train}) {
    const ResolvedSpec spec =
        resolve(io::parse_config(file.text(), "model.yaml", {phase, io::LoaderSteps::apply}).spec);
    try {
      require(resolve(io::parse_spec(io::to_yaml(spec.to_spec()))) == spec);
    } catch (const InvalidArgument&) {
      std::abort();
    }
  }
}

void frame(const io::Bytes& file) { require(!io::parse_frame_file(file.text()).empty()); }

void pcd(const io::Bytes& file) { touch(parse(file, "scan.pcd")); }
void csv(const io::Bytes& file) {
  touch(io::parse_cloud(file, "scan.csv", {}, {}, heap_block));
  touch(parse(file, "scan.csv"));
}
void weights(const io::Bytes& file) { io::parse_encoder(file, "model.onnx"); }
void ply(const io::Bytes& file) { touch(parse(file, "scan.ply")); }

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::map<std::string, void (*)(const io::Bytes&)> parsers{
      {"npy", npy}, {"npz", npz}, {"bin", bin}, {"config", config},  {"frame", frame},
      {"pcd", pcd}, {"ply", ply}, {"csv", csv}, {"weights", weights}};
  static const char* const name = std::getenv("PARSER");
  static const auto parse = parsers.at(name == nullptr ? "" : name);
  // Not from a pool, whose spare bytes would hide a read past the end.
  const auto bytes = std::as_bytes(std::span(data, size));
  std::vector<std::byte> copy(bytes.begin(), bytes.end());
  try {
    parse({copy});
  } catch (const InvalidArgument&) {
    return 0;
  }
  return 0;
}
