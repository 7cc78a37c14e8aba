#include "load.hpp"

#include <cstdlib>
#include <utility>

#include "proto/grpc_buffer.hpp"
#include "support/golden.hpp"

namespace pillarize::test {
namespace {

Job job_of(const Spec& spec, std::vector<float> points) {
  const auto owner = std::make_shared<const std::vector<float>>(std::move(points));
  Cloud cloud = Cloud::packed(*owner, 4);
  cloud.owner = owner;
  return {spec, {cloud}};
}

std::vector<std::string> watched(std::vector<std::string> flags) {
  const char* device = std::getenv("PILLARIZE_LOAD_DEVICE");
  flags.insert(flags.end(),
               {"--metrics", "127.0.0.1:0", "--device", device != nullptr ? device : "cpu"});
  return flags;
}

}  // namespace

std::int64_t setting(const char* variable, std::int64_t otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoll(text) : otherwise;
}

Case::Case(Job from, bool compact)
    : job(std::move(from)),
      request(request_for(job, compact)),
      expected(reference(job.spec, job.frames)) {}

Case::Case(const Spec& spec, std::vector<float> points) : Case(job_of(spec, std::move(points))) {}

testing::AssertionResult Case::answered_by(const grpc::ByteBuffer& reply) const {
  return same(read_reply(wire::Received(reply).parts(), job), expected);
}

std::vector<float> one_point_a_cell(std::size_t cells) {
  constexpr std::size_t row = 400;
  const auto centre = [](std::size_t index) { return (static_cast<float>(index) + 0.5F) * 0.16F; };
  std::vector<float> points;
  for (std::size_t i = 0; i < cells; ++i) {
    points.insert(points.end(), {centre(i % row), centre(i / row) - 32, 0, centre(i % 5)});
  }
  return points;
}

grpc::ByteBuffer buffer_of(const std::string& message) {
  return wire::to_buffer({{bytes_of(message)}});
}

WatchedServer::WatchedServer(const std::string& listen, std::vector<std::string> flags)
    : ServerProcess(listen, watched(std::move(flags))), metrics_(await("metrics on ")) {}

double WatchedServer::metric(const std::string& series) const {
  return test::metric(metrics_, series);
}

bool WatchedServer::settles() const {
  return eventually([&] {
    return metric("pillarize_requests_in_hand") == 0 &&
           metric(R"(pillarize_memory_bytes{kind="admitted"})") == 0 &&
           metric(R"(pillarize_memory_bytes{kind="shared"})") == 0;
  });
}

double WatchedServer::mebibytes(const std::string& entry) const {
  const std::string status = read_file("/proc/" + std::to_string(pid()) + "/status");
  return std::stod(status.substr(status.find(entry + ":") + entry.size() + 1)) / 1024;
}

}  // namespace pillarize::test
