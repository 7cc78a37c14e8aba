#include "mixed_user.hpp"

#include <grpcpp/generic/generic_stub.h>

#include <array>
#include <optional>
#include <random>

#include "inference.pb.h"
#include "load.hpp"
#include "pillarize/io/config.hpp"
#include "pillarize/v1/voxelizer.grpc.pb.h"

namespace pillarize::test {
namespace {

struct BadRequest {
  std::string message;
  grpc::StatusCode code;
  std::string cause;
};

const Spec model_spec{
    .preset = "kitti", .voxel_size = {{2.16, 2.48, 4}}, .layout = Layout::openpcdet};

/// Everything that users send. Few requests are large, so that many can be sent.
struct Catalogue {
  Catalogue() {
    for (unsigned seed = 0; varied.size() < 200; ++seed) {
      Job job = random_job(seed, 200);
      if (capacity(resolve(job.spec), job.frames).total_bytes > 300'000) continue;
      varied.emplace_back(std::move(job), seed % 2 == 0);
    }

    const auto spoil = [&](grpc::StatusCode code, const char* cause, const auto& change) {
      v1::VoxelizeRequest request;
      EXPECT_TRUE(request.ParseFromString(small.request));
      change(request);
      bad.push_back({request.SerializeAsString(), code, cause});
    };
    constexpr auto invalid = grpc::INVALID_ARGUMENT;
    spoil(invalid, "kitty", [](auto& r) { r.mutable_spec()->set_preset("kitty"); });
    spoil(invalid, "max_points", [](auto& r) { r.mutable_spec()->set_max_points(-1); });
    spoil(invalid, "bytes", [](auto& r) { r.mutable_points(0)->pop_back(); });
    spoil(invalid, "clouds", [](auto& r) { r.clear_points(); });
    spoil(grpc::RESOURCE_EXHAUSTED, "--max-output-bytes", [](auto& r) {
      r.mutable_spec()->set_fixed_shape(true);
      r.mutable_spec()->set_max_points(65'536);
    });
    bad.push_back({small.request.substr(0, small.request.size() / 2), invalid, "cut short"});
    bad.push_back({std::string(300, '\xFF'), invalid, "not valid Protobuf"});

    inference::ModelInferRequest request;
    request.set_model_name("kitti");
    const Cloud& cloud = small.job.frames[0].clouds[0];
    auto& input = *request.add_inputs();
    input.set_name("points");
    input.set_datatype("FP32");
    input.add_shape(static_cast<std::int64_t>(cloud.size()));
    input.add_shape(4);
    request.add_raw_input_contents(cloud.data.data(), cloud.data.size());
    small_inference = request.SerializeAsString();
  }

  std::vector<Case> varied;
  std::vector<BadRequest> bad;
  Case small{kitti, random_scan(100, 4, 1)};
  std::string small_inference;
  std::array<Case, 2> empty{{{kitti, {}}, {kitti, std::vector<float>(400, -50)}}};
  Case overfull{{.preset = "kitti", .max_points = 2, .max_pillars = 10}, random_scan(500, 4, 2)};
  std::array<Case, 2> large{
      {{kitti, one_point_a_cell(50'000)}, {kitti, random_scan(120'000, 4, 3)}}};
  /// Its reply does not fit a small window.
  Case wide{kitti, one_point_a_cell(400)};
  Encoder encoder = random_encoder(10, {16, 32}, 1);
  /// What the model gives for `overfull`'s points, without the canvas and with it.
  std::array<Result, 2> encoded{
      reference(model_spec, overfull.job.frames, Encoding{encoder}),
      reference(model_spec, overfull.job.frames, Encoding{encoder, true})};
};

const Catalogue& catalogue() {
  static const Catalogue all;
  return all;
}

/// A stream whose replies lie unread while other requests come and go.
class SlowReader {
 public:
  static constexpr int requests = 3;

  explicit SlowReader(v1::Voxelizer::Stub& stub) : stream_(stub.VoxelizeStream(&context_)) {
    v1::VoxelizeRequest request;
    EXPECT_TRUE(request.ParseFromString(catalogue().wide.request));
    for (int i = 0; i < requests; ++i) EXPECT_TRUE(stream_->Write(request));
  }

  ~SlowReader() {
    context_.TryCancel();
    stream_->Finish();
  }

  void read(std::size_t replies) {
    for (v1::VoxelizeReply reply; replies > 0; --replies) {
      ASSERT_TRUE(stream_->Read(&reply));
      EXPECT_TRUE(catalogue().wide.answered_by(buffer_of(reply.SerializeAsString())));
    }
  }

 private:
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::VoxelizeRequest, v1::VoxelizeReply>> stream_;
};

}  // namespace

std::vector<std::string> model_flags(const Folder& folder) {
  std::string header;
  std::string data;
  const auto add = [&](const std::string& name, const std::vector<float>& values,
                       const std::string& shape) {
    header += (header.empty() ? "{\"" : ",\"") + name + R"(":{"dtype":"F32","shape":[)" + shape +
              R"(],"data_offsets":[)" + std::to_string(data.size()) + ",";
    data += joined({{std::as_bytes(std::span(values))}});
    header += std::to_string(data.size()) + "]}";
  };
  for (int i = 0; const Layer& layer : catalogue().encoder.layers()) {
    const std::string name = "pfn_layers." + std::to_string(i++) + ".linear.";
    const std::string outputs = std::to_string(layer.outputs());
    add(name + "weight", layer.weights, outputs + "," + std::to_string(layer.inputs()));
    add(name + "bias", layer.bias, outputs);
  }
  const std::uint64_t size = (header += '}').size();
  const std::string weights = joined({{std::as_bytes(std::span(&size, 1))}}) + header + data;
  return {"--model=pillars=" + folder.write("spec.yaml", io::to_yaml(model_spec)),
          "--encoder=pillars=" + folder.write("weights.safetensors", weights)};
}

class MixedUser::State {
 public:
  State(const std::string& tcp, std::string local, unsigned seed)
      : tcp_(tcp),
        local_(std::move(local)),
        dice_(seed),
        stub_(connect(tcp)),
        slow_stub_(connect(tcp, true)) {}

  void send(std::int64_t requests) {
    for (const auto end = sent_ + requests; sent_ < end && !testing::Test::HasFailure();) step();
    slow_reader_.reset();
    sdk_.reset();
    model_clients_.clear();
  }

  void send_large() {
    for (const Case& each : all_.large) expect_answer("large", each);
  }

  Counts counts;

 private:
  enum class Ending : std::uint8_t { answer, cancel, deadline };

  /// Clients of one spec.
  struct Sdk {
    const Case& work;
    Client shared_memory;
    Client stream;
  };

  void step() {
    if (below(20) == 0) current_ = &pick(all_.varied);
    if (below(200) == 0) replace_slow_reader();
    if (below(2000) == 0) sdk_.reset();
    if (below(10'000) == 0) send_large();

    const std::size_t percent = below(100);
    if (percent < 10) return encode();
    if (percent < 30) return expect_answer("changing specs", *current_);
    if (percent < 40) return expect_answer("empty", pick(all_.empty));
    if (percent < 50) return expect_answer("overfull", all_.overfull);
    if (percent < 65) return expect_refusal(pick(all_.bad));
    if (percent < 75) return give_up(below(2) == 0 ? Ending::cancel : Ending::deadline);
    if (percent < 80) return infer();
    if (percent < 85) return submit();
    count("shared memory");
    const Reply reply = sdk().shared_memory(sdk().work.job.frames);
    EXPECT_EQ(reply.transport, Transport::shared_memory);
    EXPECT_TRUE(same(reply, sdk().work.expected));
  }

  void expect_answer(const char* kind, const Case& work) {
    count(kind);
    const grpc::Status status = call(voxelize_method, work.request);
    ASSERT_TRUE(status.ok()) << status.error_message();
    EXPECT_TRUE(work.answered_by(reply_)) << work.job.describe();
  }

  void encode() {
    count("encoder model");
    const std::size_t kind = below(4);
    const bool canvas = kind % 2 == 1;
    const ClientOptions options{.model = "pillars", .canvas = canvas};
    Client& client =
        model_clients_.try_emplace(kind, kind < 2 ? tcp_ : local_, Spec(), options).first->second;
    EXPECT_TRUE(same(client(all_.overfull.job.frames), all_.encoded.at(kind % 2)));
  }

  void expect_refusal(const BadRequest& request) {
    count("malformed or past a limit");
    const grpc::Status status = call(voxelize_method, request.message);
    EXPECT_EQ(status.error_code(), request.code);
    EXPECT_THAT(status.error_message(), HasSubstr(request.cause));
  }

  void give_up(Ending ending) {
    count("cancelled or expired");
    const grpc::Status status = call(voxelize_method, current_->request, ending);
    if (status.ok()) {
      EXPECT_TRUE(current_->answered_by(reply_));
    } else {
      EXPECT_THAT(status.error_code(), testing::AnyOf(grpc::CANCELLED, grpc::DEADLINE_EXCEEDED))
          << status.error_message();
    }
  }

  void infer() {
    count("inference protocol");
    ASSERT_TRUE(call("/inference.GRPCInferenceService/ModelInfer", all_.small_inference).ok());
    inference::ModelInferResponse reply;
    ASSERT_TRUE(grpc::SerializationTraits<decltype(reply)>::Deserialize(&reply_, &reply).ok());
    ASSERT_EQ(reply.raw_output_contents_size(), 4);
    for (int i = 0; i < 4; ++i) {
      const Tensor& expected = all_.small.expected.*result_tensors[i].second;
      EXPECT_TRUE(reply.raw_output_contents(i) == joined({{expected.bytes()}}));
    }
  }

  /// The second of the three calls is abandoned.
  void submit() {
    count("streamed", 3);
    const auto& frames = sdk().work.job.frames;
    Pending first = sdk().stream.submit(frames);
    sdk().stream.submit(frames);
    EXPECT_TRUE(same(sdk().stream.submit(frames).get(), sdk().work.expected));
    EXPECT_TRUE(same(first.get(), sdk().work.expected));
  }

  void replace_slow_reader() {
    count("slow readers", SlowReader::requests);
    if (slow_reader_) slow_reader_->read(below(SlowReader::requests + 1));
    slow_reader_.emplace(slow_stub_);
  }

  grpc::Status call(const std::string& method, const std::string& message,
                    Ending ending = Ending::answer) {
    const auto moment = std::chrono::system_clock::now() + std::chrono::microseconds(below(400));
    grpc::ClientContext context;
    context.set_deadline(ending == Ending::deadline ? moment : moment + 60s);
    grpc::Status status;
    const auto reader = stub_.PrepareUnaryCall(&context, method, buffer_of(message), &queue_);
    reader->StartCall();
    reader->Finish(&reply_, &status, this);
    void* tag = nullptr;
    bool ok = false;
    if (ending == Ending::cancel) {
      if (queue_.AsyncNext(&tag, &ok, moment) == grpc::CompletionQueue::GOT_EVENT) return status;
      context.TryCancel();
    }
    queue_.Next(&tag, &ok);
    return status;
  }

  Sdk& sdk() {
    if (!sdk_) {
      sdk_.emplace(Sdk{*current_, {local_, current_->job.spec}, {tcp_, current_->job.spec}});
    }
    return *sdk_;
  }

  void count(const char* kind, int requests = 1) {
    counts[kind] += requests;
    sent_ += requests;
  }

  std::size_t below(std::size_t end) { return dice_() % end; }
  template <typename Choices>
  auto pick(const Choices& choices) -> decltype(choices[0]) {
    return choices[below(choices.size())];
  }

  const Catalogue& all_ = catalogue();
  std::string tcp_;
  std::string local_;
  std::mt19937 dice_;
  std::int64_t sent_ = 0;
  const Case* current_ = &all_.small;
  grpc::GenericStub stub_;
  grpc::CompletionQueue queue_;
  grpc::ByteBuffer reply_;
  v1::Voxelizer::Stub slow_stub_;
  std::optional<SlowReader> slow_reader_;
  std::optional<Sdk> sdk_;
  std::map<std::size_t, Client> model_clients_;
};

MixedUser::MixedUser(const std::string& tcp, const std::string& local, unsigned seed)
    : state_(std::make_unique<State>(tcp, local, seed)) {}

MixedUser::~MixedUser() = default;

void MixedUser::send(std::int64_t requests) { state_->send(requests); }
void MixedUser::send_large() { state_->send_large(); }
const Counts& MixedUser::counts() const { return state_->counts; }

}  // namespace pillarize::test
