#include "fuzz/decoders.hpp"

#include <algorithm>
#include <optional>
#include <stdexcept>

#include "messages.hpp"
#include "pillarize/columns.hpp"
#include "proto/request.hpp"
#include "server/checks.hpp"
#include "server/inference/codec.hpp"
#include "server/messages.hpp"
#include "support/reference.hpp"

namespace pillarize::test {
namespace {

constexpr std::size_t job_count = 64;
constexpr server::Limits small_limits{.points = 4096, .frames = 16, .output_bytes = 500'000};
const server::Config small_config{.models = {{"small", {.preset = "kitti", .max_points = 2}}}};

const std::vector<Job>& jobs() {
  static const std::vector<Job> all = [] {
    std::vector<Job> made;
    for (unsigned seed = 0; made.size() < job_count; ++seed) {
      Job job = random_job(seed, 6);
      const Capacity needed = capacity(resolve(job.spec), job.frames);
      if (needed.points <= 40 && needed.total_bytes <= 8192) made.push_back(std::move(job));
    }
    return made;
  }();
  return all;
}

/// Cut in three, as a transport may cut it.
std::array<wire::Bytes, 3> parts_of(wire::Bytes message) {
  const std::size_t first = message.size() % 7;
  const std::size_t second = (message.size() - first) / 2;
  return {message.first(first), message.subspan(first, second), message.subspan(first + second)};
}

void require(const testing::AssertionResult& verdict, const Job& job) {
  if (!verdict) throw std::logic_error(verdict.message() + (": " + job.describe()));
}

/// The job that a server admits, if the failures that it has a status for let it.
std::optional<Job> admit(const auto& decode) {
  try {
    const server::DecodedRequest request = decode();
    const Capacity needed = server::check_batch(small_limits, request.spec, request.frames);
    if (request.check) request.check();
    if (std::cmp_greater(needed.total_bytes, small_limits.output_bytes)) return std::nullopt;
    return Job{request.spec.to_spec(), request.frames};
  } catch (const InvalidArgument&) {
    return std::nullopt;
  } catch (const ResourceExhausted&) {
    return std::nullopt;
  }
}

/// The reference matches fields by their exact names only.
Result expected_for(Job job) {
  const ResolvedSpec spec = resolve(job.spec);
  for (Frame& frame : job.frames) {
    for (Cloud& cloud : frame.clouds) {
      std::vector<Field> used;
      for (const std::string& name : spec.fields) {
        if (const auto field = find_field(spec, cloud.fields, name))
          used.push_back({name, field->offset, field->type});
      }
      if (!used.empty()) cloud.fields = used;
    }
  }
  return reference(job.spec, job.frames);
}

Result compute(const Job& job, bool compact) {
  return Voxelizer(job.spec, Device::cpu())(job.frames,
                                            {.allocator = heap_block, .compact = compact});
}

bool run_request(wire::Bytes input) {
  v1::VoxelizeRequest header;
  const auto job = admit([&] {
    const wire::Pieces points = wire::parse_request(parts_of(input), header, heap_block);
    return server::decode_request(header, points, small_config);
  });
  if (!job) return false;
  const std::string reply = reply_for(compute(*job, header.compact()), header.compact());
  require(same(read_reply(parts_of(bytes_of(reply)), *job), expected_for(*job)), *job);
  return true;
}

std::vector<std::string> request_seeds() {
  std::vector<std::string> seeds;
  for (const Job& job : jobs()) seeds.push_back(request_for(job, seeds.size() % 2 == 0));
  v1::VoxelizeRequest plain;
  plain.add_points(std::string(48, '?'));
  plain.set_model("small");
  seeds.push_back(plain.SerializeAsString());
  plain.mutable_spec()->set_preset("autoware");
  v1::Cloud& cloud = *plain.add_frames()->add_clouds();
  for (const char* name : {"z", "y", "x"}) cloud.add_columns(name);
  seeds.push_back(plain.SerializeAsString());
  return seeds;
}

/// Whether a caller can index with the result and stay within its arrays.
testing::AssertionResult safe_to_use(const Result& result, const Job& job) {
  const ResolvedSpec spec = resolve(job.spec);
  const auto values = [](const Tensor& tensor) { return tensor.values<const std::int32_t>(); };
  const std::int64_t rows = result.coords.shape[0];
  const std::array ends{std::int64_t{std::ssize(job.frames)}, spec.grid_size[2], spec.grid_size[1],
                        spec.grid_size[0]};
  bool safe = result.num_points.shape[0] == rows && result.num_pillars.shape[0] == ends[0] &&
              (!result.voxels.present() || spec.packed || result.voxels.shape[0] == rows);
  std::size_t column = 0;
  for (const std::int32_t index : values(result.coords)) {
    safe &= index >= (spec.fixed_shape ? -1 : 0) && index < ends[column++ % 4];
  }
  for (const std::int32_t count : values(result.num_points)) {
    safe &= count >= 0 && (spec.max_points == 0 || count <= spec.max_points);
  }
  for (const std::int32_t count : values(result.num_pillars)) safe &= count >= 0 && count <= rows;
  for (const std::int32_t row : values(result.point_to_pillar)) safe &= row >= -1 && row < rows;
  // Under a sanitizer, this checks that every byte that the shapes promise is there.
  safe &= !reply_for(result, false).empty();
  return testing::AssertionResult(safe) << "an index or a shape is out of bounds";
}

/// The first byte picks the request that the rest answers.
bool run_reply(wire::Bytes input) {
  if (input.empty()) return false;
  const Job& job = jobs()[std::to_integer<std::size_t>(input[0]) % job_count];
  Result result;
  try {
    result = read_reply(parts_of(input.subspan(1)), job);
  } catch (const Error&) {
    return false;
  }
  require(safe_to_use(result, job), job);
  return true;
}

std::vector<std::string> reply_seeds() {
  std::vector<std::string> seeds;
  for (std::size_t i = 0; i < job_count; ++i) {
    for (const bool compact : {false, true}) {
      seeds.push_back(static_cast<char>(i) + reply_for(compute(jobs()[i], compact), compact));
    }
  }
  return seeds;
}

bool run_inference(wire::Bytes input) {
  static const server::oip::Models models(small_config);
  server::oip::Wanted wanted;
  const auto job =
      admit([&] { return server::oip::decode(parts_of(input), models, heap_block, wanted); });
  if (!job) return false;
  const Result result = compute(*job, false);
  require(same(result, expected_for(*job)), *job);
  inference::ModelInferResponse reply;
  const bool whole = reply.ParseFromString(joined(server::oip::encode(wanted, result))) &&
                     reply.outputs_size() == reply.raw_output_contents_size() &&
                     (wanted.outputs.empty() || reply.outputs_size() == std::ssize(wanted.outputs));
  require(testing::AssertionResult(whole) << "the reply lacks an output", *job);
  return true;
}

std::vector<std::string> inference_seeds() {
  std::vector<std::string> seeds;
  for (const auto& [key, value] :
       std::map<std::string, std::string>{{"columns", "y,x,z,intensity"},
                                          {"channels", "x,dm_y,dc_z,distance"},
                                          {"dtype", "float16"},
                                          {"layout", "mean"},
                                          {"range", "0,-8,-3,16,8,1"},
                                          {"scale", "intensity=1/255"},
                                          {"voxel_size", "0.32,0.32,1"}}) {
    inference::ModelInferRequest request;
    request.set_model_name("small");
    auto& parameters = *request.mutable_parameters();
    parameters[key].set_string_param(value);
    parameters["timeout"].set_int64_param(1000);
    parameters["min_range"].set_double_param(0.5);
    auto& input = *request.add_inputs();
    input.set_name("points");
    input.set_datatype("FP32");
    input.add_shape(2);
    input.add_shape(4);
    request.add_raw_input_contents(std::string(32, '?'));
    seeds.push_back(request.SerializeAsString());
    request.clear_raw_input_contents();
    input.mutable_contents()->mutable_fp32_contents()->Resize(8, 0.75F);
    for (const char* name : {"point_to_pillar", "voxels"}) request.add_outputs()->set_name(name);
    seeds.push_back(request.SerializeAsString());
  }
  return seeds;
}

}  // namespace

const std::array<Decoder, 3> decoders{{{"request", run_request, request_seeds},
                                       {"reply", run_reply, reply_seeds},
                                       {"inference", run_inference, inference_seeds}}};

}  // namespace pillarize::test
