// The service as a client in any language sees it, through a generated stub.

#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>

#include <atomic>
#include <thread>

#include "harness.hpp"
#include "pillarize/v1/voxelizer.grpc.pb.h"

namespace pillarize::test {
namespace {

using Stub = v1::Voxelizer::Stub;
using Code = grpc::StatusCode;

v1::VoxelizeRequest request_for(const Scan& scan) {
  v1::VoxelizeRequest request;
  request.mutable_spec()->set_preset("kitti");
  request.add_points(scan.bytes());
  return request;
}

std::string text_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data), tensor.bytes().size()};
}

class PlainStub : public testing::Test {
 protected:
  grpc::Status call(const v1::VoxelizeRequest& request) {
    grpc::ClientContext context;
    return stub.Voxelize(&context, request, &reply);
  }

  void expect_refusal(const v1::VoxelizeRequest& request, Code code, const std::string& cause) {
    const grpc::Status status = call(request);
    EXPECT_EQ(status.error_code(), code) << cause;
    EXPECT_THAT(status.error_message(), HasSubstr(cause));
    EXPECT_TRUE(call(request_for(scan)).ok());
  }

  Scan scan{2000};
  TestServer server{{.models = {{"small", {.preset = "kitti", .max_points = 2}}}}};
  Stub stub{connect(server.tcp)};
  v1::VoxelizeReply reply;
};

TEST_F(PlainStub, APresetAndAnArrayGiveDenseTensors) {
  ASSERT_TRUE(call(request_for(scan)).ok());
  const Result expected = reference(kitti, std::array{scan.frame()});
  EXPECT_FALSE(reply.compact());
  EXPECT_EQ(reply.dtype(), v1::SCALAR_TYPE_FLOAT32);
  EXPECT_THAT(reply.voxels_shape(), testing::ElementsAreArray(expected.voxels.shape));
  EXPECT_THAT(reply.grid_size(), testing::ElementsAre(432, 496, 1));
  EXPECT_TRUE(reply.voxels() == text_of(expected.voxels));
  EXPECT_TRUE(reply.coords() == text_of(expected.coords));
  EXPECT_TRUE(reply.num_points() == text_of(expected.num_points));
  EXPECT_TRUE(reply.num_pillars() == text_of(expected.num_pillars));
  EXPECT_EQ(reply.stats(0).kept(), expected.stats[0].kept);
}

TEST_F(PlainStub, ColumnsAreNamedAndAModelIsTheBaseOfTheSpec) {
  v1::VoxelizeRequest request;
  request.set_model("small");
  request.mutable_spec()->set_layout("openpcdet");
  request.add_points(scan.bytes());
  const std::vector<std::string> columns{"y", "x", "z", "intensity"};
  request.add_frames()->add_clouds()->mutable_columns()->Assign(columns.begin(), columns.end());
  ASSERT_TRUE(call(request).ok());
  const Spec spec{.preset = "kitti", .max_points = 2, .layout = Layout::openpcdet};
  const Frame frame = Cloud::packed(scan.values, columns);
  EXPECT_TRUE(reply.voxels() == text_of(reference(spec, {&frame, 1}).voxels));
}

TEST_F(PlainStub, ABadRequestIsToldWhyAndTheServerCarriesOn) {
  using Change = std::function<void(v1::VoxelizeRequest&)>;
  const auto cloud = [](auto& request) { return request.add_frames()->add_clouds(); };
  const std::vector<std::pair<std::string, Change>> cases{
      {"range", [](auto& r) { r.clear_spec(); }},
      {"kitty", [](auto& r) { r.mutable_spec()->set_preset("kitty"); }},
      {"aaa", [](auto& r) { r.mutable_spec()->set_preset(std::string(100'000, 'a')); }},
      {"max_points", [](auto& r) { r.mutable_spec()->set_max_points(0); }},
      {"needs 6 numbers", [](auto& r) { r.mutable_spec()->add_range(1); }},
      {"openpcdet", [](auto& r) { r.mutable_spec()->set_layout("pcdet"); }},
      {"this server has small", [](auto& r) { r.set_model("large"); }},
      {"31999", [](auto& r) { r.mutable_points(0)->pop_back(); }},
      {"0 clouds", [](auto& r) { r.add_frames(); }},
      {"needs 12 numbers", [&](auto& r) { cloud(r)->add_transform(1); }},
      {"no ScalarType", [&](auto& r) { cloud(r)->mutable_layout()->add_fields(); }},
      {"hold more points",
       [&](auto& r) {
         v1::PointLayout& layout = *cloud(r)->mutable_layout();
         layout.set_width(1999);
         layout.set_point_step(16);
       }},
  };
  for (const auto& [cause, change] : cases) {
    v1::VoxelizeRequest request = request_for(scan);
    change(request);
    expect_refusal(request, Code::INVALID_ARGUMENT, cause);
  }
}

TEST_F(PlainStub, ATinyRequestForAHugeResultIsRefusedBeforeAnyAllocation) {
  v1::VoxelizeRequest request = request_for(Scan(1));
  request.mutable_spec()->set_fixed_shape(true);
  request.mutable_spec()->set_max_pillars(10'000'000);
  request.mutable_spec()->set_max_points(1000);
  ASSERT_LT(request.ByteSizeLong(), 100U);
  expect_refusal(request, Code::RESOURCE_EXHAUSTED, "--max-output-bytes");
  EXPECT_LT(server.load().pooled_bytes, 16U << 20U);
}

TEST_F(PlainStub, CompressedRequestsAreRefused) {
  v1::VoxelizeRequest request = request_for(scan);
  request.set_points(0, std::string(1 << 20, 0));
  grpc::ClientContext context;
  context.set_compression_algorithm(GRPC_COMPRESS_GZIP);
  EXPECT_EQ(stub.Voxelize(&context, request, &reply).error_code(), Code::UNIMPLEMENTED);
}

TEST_F(PlainStub, AStreamAnswersInOrderAndOutlivesBadFrames) {
  grpc::ClientContext context;
  const auto stream = stub.VoxelizeStream(&context);
  const auto scan_of = [](unsigned i) { return Scan(i % 2 == 0 ? 20'000 : 10, i); };
  const std::jthread writer([&] {
    for (unsigned i = 0; i < 30; ++i) {
      v1::VoxelizeRequest request = request_for(scan_of(i));
      request.set_id(i);
      if (i % 5 == 1) request.mutable_spec()->set_max_pillars(-1);
      stream->Write(request);
    }
    stream->WritesDone();
  });
  unsigned count = 0;
  for (; stream->Read(&reply); ++count) {
    EXPECT_EQ(reply.id(), count);
    EXPECT_EQ(reply.error().code(), count % 5 == 1 ? Code::INVALID_ARGUMENT : Code::OK);
    if (reply.has_error()) continue;
    EXPECT_GT(reply.timings().compute_ns(), 0);
    EXPECT_TRUE(reply.voxels() ==
                text_of(reference(kitti, std::array{scan_of(count).frame()}).voxels));
  }
  EXPECT_EQ(count, 30U);
  EXPECT_TRUE(stream->Finish().ok());
}

TEST_F(PlainStub, AnAgedStreamIsAnsweredAndEnded) {
  const TestServer aging({.max_connection_seconds = 1});
  Stub retired(connect(aging.tcp));
  grpc::ClientContext context;
  const auto stream = retired.VoxelizeStream(&context);
  EXPECT_TRUE(
      eventually([&] { return !stream->Write(request_for(scan)) || !stream->Read(&reply); }));
  EXPECT_EQ(stream->Finish().error_code(), Code::UNAVAILABLE);
}

TEST_F(PlainStub, ReflectionListsTheServices) {
  grpc::GenericStub generic(connect(server.tcp));
  grpc::ClientContext context;
  grpc::CompletionQueue queue;
  const auto done = [&] {
    void* tag = nullptr;
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  };
  const auto stream = generic.PrepareCall(
      &context, "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", &queue);
  const grpc::Slice list_services(std::string("\x3a\x01*"));
  grpc::ByteBuffer answer;
  grpc::Slice text;
  grpc::Status status;
  stream->StartCall(this);
  ASSERT_TRUE(done());
  stream->WriteLast({&list_services, 1}, {}, this);
  ASSERT_TRUE(done());
  stream->Read(&answer, this);
  ASSERT_TRUE(done() && answer.DumpToSingleSlice(&text).ok());
  stream->Finish(&status, this);
  ASSERT_TRUE(done());
  EXPECT_THAT(std::string(text.begin(), text.end()),
              testing::AllOf(HasSubstr("pillarize.v1.Voxelizer"), HasSubstr("grpc.health.v1")));
}

/// Sends requests with replies of 2 MB, and reads none.
class SlowReader {
 public:
  explicit SlowReader(const std::string& address) : stub_(connect(address, true)) {
    writer_ = std::jthread([this] {
      v1::VoxelizeRequest request = request_for(Scan(5000));
      request.mutable_spec()->set_max_pillars(4000);
      request.mutable_spec()->set_fixed_shape(true);
      const auto stream = stub_.VoxelizeStream(&context_);
      while (sent < 1000 && stream->Write(request)) ++sent;
    });
  }
  ~SlowReader() { context_.TryCancel(); }

  std::atomic<int> sent = 0;

 private:
  Stub stub_;
  grpc::ClientContext context_;
  std::jthread writer_;
};

TEST(SlowReaders, AreNoLongerReadAndCountAgainstMemoryUntilTheyGo) {
  const TestServer server;
  {
    const SlowReader reader(server.tcp);
    EXPECT_TRUE(eventually([&] { return server.load().requests == 8; }));
    std::this_thread::sleep_for(200ms);
    EXPECT_EQ(server.load().requests, 8U);
    EXPECT_GT(server.load().admitted_bytes, 8 * 2'048'000U);
    EXPECT_LT(reader.sent, 1000);
  }
  EXPECT_TRUE(eventually([&] { return server.load().admitted_bytes == 0; }));
}

TEST(SlowReaders, TakeOnlyTheirShare) {
  const TestServer server({.metrics = "127.0.0.1:0", .limits = {.memory_bytes = 18 << 20}});
  const SlowReader reader(server.tcp);
  // Of the stream's eight, two results fit its share, or one while the others' points are queued.
  EXPECT_TRUE(eventually(
      [&] { return server.metric("pillarize_requests_total{status=\"UNAVAILABLE\"}") >= 6; }));
  EXPECT_LE(server.load().admitted_bytes, (18U << 20U) / 4);
  const Scan scan(10'000);
  EXPECT_TRUE(scan.gives(Client(server.tcp, kitti, {.compact = false})(scan.frame())));
}

TEST(SlowReaders, AreCancelledAtTheReplyTimeout) {
  const TestServer server({.limits = {.reply_seconds = 1}});
  const SlowReader reader(server.tcp);
  EXPECT_TRUE(eventually([&] { return server.load().requests > 0; }));
  EXPECT_TRUE(eventually([&] { return server.load().requests == 0; }));
}

TEST(SlowReaders, DelayAStopOnlyUntilTheDrainTimeout) {
  TestServer server({.drain_timeout = 1s});
  const SlowReader reader(server.tcp);
  EXPECT_TRUE(eventually([&] { return server.load().requests == 8; }));
  server.server.reset();
}

}  // namespace
}  // namespace pillarize::test
