#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/support/byte_buffer.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "harness.hpp"
#include "messages.hpp"

/// What the load tests share. By default each is short. Variables make the full runs.
namespace pillarize::test {

inline const std::string voxelize_method = "/pillarize.v1.Voxelizer/Voxelize";

/// The number in an environment variable, if it is set.
std::int64_t setting(const char* variable, std::int64_t otherwise);

/// A job, its serialized request and its right answer.
struct Case {
  explicit Case(Job from, bool compact = false);
  /// One frame of x, y, z and intensity.
  Case(const Spec& spec, std::vector<float> points);

  [[nodiscard]] testing::AssertionResult answered_by(const grpc::ByteBuffer& reply) const;

  Job job;
  std::string request;
  Result expected;
};

/// One point in each of that many cells of the KITTI grid.
std::vector<float> one_point_a_cell(std::size_t cells);

/// Borrows `message`, which must outlive every call that sends it.
grpc::ByteBuffer buffer_of(const std::string& message);

/// pillarize-server with metrics, on the device that PILLARIZE_LOAD_DEVICE names, or the CPU.
class WatchedServer : public ServerProcess {
 public:
  explicit WatchedServer(const std::string& listen, std::vector<std::string> flags = {});

  [[nodiscard]] double metric(const std::string& series) const;
  /// Whether it comes to hold no request, and no memory of any client's.
  [[nodiscard]] bool settles() const;
  /// An entry of /proc/PID/status, such as "VmRSS".
  [[nodiscard]] double mebibytes(const std::string& entry) const;

 private:
  std::string metrics_;
};

}  // namespace pillarize::test
