// The C++ columns of matrix.py, which writes a job as a line of JSON and reads a line back.

#include <algorithm>
#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>

#include "pillarize/io/config.hpp"
#include "pillarize/io/weights.hpp"
#include "pillarize/scatter.hpp"
#include "support/device_memory.hpp"
#include "support/golden.hpp"
#include "support/reference.hpp"

#if PILLARIZE_CUDA
#include "support/green_context.hpp"
#endif

namespace pillarize::bench {
namespace {

using Json = nlohmann::json;

ScalarType type_named(const std::string& name) {
  for (int code = 1;; ++code) {
    if (const auto type = static_cast<ScalarType>(code); name_of(type) == name) return type;
  }
}

Cloud read_cloud(const Json& json) {
  const auto file = std::make_shared<std::string>(test::read_file(json.at("file")));
  const std::size_t step = json.at("step");
  Cloud cloud{.data = std::as_bytes(std::span(*file)),
              .width = file->size() / step,
              .point_step = step,
              .time_lag = json.at("time_lag"),
              .owner = file};
  for (const Json& field : json.at("fields")) {
    cloud.fields.push_back({field[0], field[1], type_named(field[2])});
  }
  if (json.contains("transform")) cloud.transform = json.at("transform").get<Transform>();
  return cloud;
}

std::vector<Frame> read_batch(const Json& json) {
  std::vector<Frame> frames;
  for (const Json& clouds : json) {
    Frame& frame = frames.emplace_back();
    for (const Json& cloud : clouds) frame.clouds.push_back(read_cloud(cloud));
  }
  return frames;
}

/// `call(0)` and `call(1)` take the two inputs.
Json time_calls(double seconds, const std::function<Result(std::size_t)>& call) {
  const auto microseconds = [](const auto& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
        .count();
  };
  Result result;
  Json answer{{"first", microseconds([&] { result = call(0); })}};
  for (const Tensor& tensor : {result.voxels, result.coords, result.num_points,
                               result.point_to_pillar, result.features, result.canvas}) {
    if (tensor.present())
      answer["digests"].push_back(test::digest(test::copy_to(Device::cpu(), tensor)));
  }
  result = {};
  call(1);
  std::vector<double> samples;
  double total = 0;
  while (samples.size() < 3 || total < seconds * 1e6) {
    total += samples.emplace_back(microseconds([&] { call(samples.size() % 2); }));
  }
  std::ranges::sort(samples);
  answer["median"] = samples[samples.size() / 2];
  return answer;
}

Json time_scatter(const Json& job, const Result& pillars, Device place, Stream stream) {
  std::string values = test::read_file(job.at("scatter"));
  const std::int64_t rows = pillars.coords.shape[0];
  const Tensor features = test::copy_to(
      place, Tensor{values.data(), ScalarType::float32, {rows, std::ssize(values) / 4 / rows}});
  const Canvas canvas{pillars.grid_size, 1, job.at("channels_last")};
  return time_calls(job.at("seconds"), [&](std::size_t) {
    Result out{.voxels = scatter(features, pillars.coords, canvas, stream)};
    synchronize(place);
    return out;
  });
}

Json time_job(const Json& job, Device device) {
  const Device place = Device::parse(job.at("place").get<std::string>());
  std::vector<std::vector<Frame>> batches;
  for (const Json& batch : job.at("batches"))
    batches.push_back(test::copy_to(place, read_batch(batch)));
  std::optional<Encoding> encoding;
  if (const std::string file = job.at("encoder"); !file.empty()) {
    encoding = Encoding{io::load_encoder(file), job.at("canvas"), job.at("channels_last")};
  }
  Voxelizer voxelize(io::parse_spec(job.at("spec").get<std::string>()), encoding, device);
  CallOptions options;
#if PILLARIZE_CUDA
  options.stream = test::confined_stream();
#endif
  const auto call = [&](std::size_t i) { return voxelize(batches[i], options); };
  if (job.contains("scatter")) return time_scatter(job, call(0), place, options.stream);
  Json answer = time_calls(job.at("seconds"), call);
  answer["held"] = voxelize.bytes_held();
  return answer;
}

}  // namespace
}  // namespace pillarize::bench

int main(int argc, char** argv) {
  const auto device = pillarize::Device::parse(argc > 1 ? argv[1] : "cpu");
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << pillarize::bench::time_job(nlohmann::json::parse(line), device) << '\n'
              << std::flush;
  }
}
