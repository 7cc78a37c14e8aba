#include "server/inference/codec.hpp"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "pillarize/columns.hpp"
#include "pillarize/spec_keys.hpp"
#include "pillarize/text.hpp"
#include "server/checks.hpp"

namespace pillarize::server::oip {
namespace {

using inference::InferParameter;
using inference::InferTensorContents;
using Message = inference::ModelInferRequest;
using Input = Message::InferInputTensor;
using Parameters = google::protobuf::Map<std::string, InferParameter>;

/// What a request's parameters change.
struct Settings {
  Spec spec{};
  std::optional<std::vector<std::string>> columns{};
  bool channels_last = false;
  Clock::time_point deadline = Clock::time_point::max();
};

std::string text_of(const InferParameter& parameter) {
  if (parameter.has_bool_param()) return parameter.bool_param() ? "true" : "false";
  if (parameter.has_int64_param()) return to_text(parameter.int64_param());
  if (parameter.has_uint64_param()) return to_text(parameter.uint64_param());
  if (parameter.has_double_param()) return to_text(parameter.double_param());
  return parameter.string_param();
}

/// Triton's clients add these by themselves, and none bears on a server without state.
bool is_scheduling_hint(std::string_view key) {
  return key == "priority" || key == "binary_data_output" || key.starts_with("sequence_") ||
         key.starts_with("triton_");
}

std::vector<std::string> columns_of(const InferParameter& parameter) {
  Spec names;
  set_key(names, "fields", text_of(parameter));
  return *names.fields;
}

Clock::time_point deadline_of(const InferParameter& microseconds) {
  if (!microseconds.has_int64_param() || microseconds.int64_param() < 0) {
    throw InvalidArgument("timeout must be an int64 of microseconds, 0 or more, not '" +
                          text_of(microseconds) + "'");
  }
  const std::chrono::microseconds timeout(microseconds.int64_param());
  return timeout.count() == 0 ? Clock::time_point::max() : deadline_after(timeout);
}

Settings settings_of(const Parameters& parameters) {
  Settings settings;
  for (const auto& [key, value] : parameters) {
    if (key == "columns") {
      settings.columns = columns_of(value);
    } else if (key == "channels_last") {
      if (!value.has_bool_param()) throw InvalidArgument("channels_last must be a boolean");
      settings.channels_last = value.bool_param();
    } else if (key == "timeout") {
      settings.deadline = deadline_of(value);
    } else if (!is_scheduling_hint(key)) {
      set_key(settings.spec, key, text_of(value));
    }
  }
  return settings;
}

/// Ignoring one of these would return something other than what was asked for.
void refuse_extensions(const std::string& tensor, const Parameters& parameters) {
  for (const auto& entry : parameters) {
    if (entry.first.starts_with("shared_memory_") || entry.first == "classification") {
      throw wire::Refusal(wire::Code::unimplemented, "'" + tensor + "' has the parameter " +
                                                         entry.first +
                                                         ", which this server does not support");
    }
  }
}

std::vector<std::size_t> named_outputs(const Message& request) {
  const auto names = result_tensors | std::views::keys;
  std::vector<std::size_t> outputs;
  for (const auto& output : request.outputs()) {
    const std::size_t place = std::ranges::find(names, output.name()) - names.begin();
    if (place == names.size()) {
      throw InvalidArgument("there is no output '" + output.name() + "'; the outputs are " +
                            join(names, ","));
    }
    if (std::ranges::count(outputs, place) > 0) {
      throw InvalidArgument("the output '" + output.name() + "' is asked for twice");
    }
    refuse_extensions(output.name(), output.parameters());
    outputs.push_back(place);
  }
  return outputs;
}

/// The request, but for its frame. Naming the point map or the canvas as an output is what asks for
/// it.
DecodedRequest without_points(const Models& models, const Message& request,
                              const Settings& settings, const std::vector<std::size_t>& outputs) {
  const auto wants = [&](Tensor Result::* member) {
    return std::ranges::any_of(outputs,
                               [&](std::size_t i) { return result_tensors[i].second == member; });
  };
  Spec spec = merge(models.find(request.model_name(), request.model_version()), settings.spec);
  if (wants(&Result::point_to_pillar)) spec.point_map = true;
  DecodedRequest decoded{.spec = resolve(spec),
                         .encoding = encoding_of(models.server(), request.model_name(),
                                                 wants(&Result::canvas), settings.channels_last),
                         .deadline = settings.deadline};
  const Result given = outline(decoded.spec, outputs_for(decoded.spec, decoded.encoding));
  for (const std::size_t i : outputs) {
    const auto& [name, member] = result_tensors[i];
    if (!(given.*member).present())
      throw InvalidArgument("this model and spec give no output " + quote(name));
  }
  return decoded;
}

/// The values of typed contents. They are taken as a blob, since they can pass max_header_bytes.
wire::Piece typed_values(const wire::Piece& contents, const Allocator& staging) {
  const auto loose = std::make_shared<InferTensorContents>();
  const auto runs = wire::parse({&contents.bytes, 1}, *loose,
                                {InferTensorContents::kFp32ContentsFieldNumber}, staging);
  const std::span<const float> values(loose->fp32_contents().data(), loose->fp32_contents_size());
  if (runs.empty()) return {std::as_bytes(values), loose};
  if (runs.size() > 1 || !values.empty()) throw InvalidArgument("fp32_contents is in several runs");
  return runs.front().piece;
}

/// Checks the input against the bytes that came, and returns the names of its columns.
std::vector<std::string> check_input(const Input& input, const ResolvedSpec& spec,
                                     const Settings& settings, std::size_t bytes) {
  if (input.name() != input_name) {
    throw InvalidArgument("there is no input '" + input.name() + "'; the input is 'points'");
  }
  if (input.datatype() != datatype_of(ScalarType::float32)) {
    throw InvalidArgument("points has datatype '" + input.datatype() + "', but must be FP32");
  }
  const auto stated = [&] { return "points has shape [" + join(input.shape(), ",") + "]"; };
  if (input.shape_size() != 2 || input.shape(0) < 0 || input.shape(1) < 1) {
    throw InvalidArgument(stated() + ", but must be [points,columns]");
  }
  const std::span<const std::string> columns =
      settings.columns ? *settings.columns : unnamed_columns(spec, input.shape(1));
  if (input.shape(1) != std::ssize(columns)) {
    throw InvalidArgument(stated() + ", but the parameter 'columns' is " + join(columns, ","));
  }
  const std::size_t row = columns.size() * sizeof(float);
  if (bytes % row != 0 || std::cmp_not_equal(bytes / row, input.shape(0))) {
    throw InvalidArgument(stated() + ", at " + std::to_string(row) + " bytes a row, but " +
                          std::to_string(bytes) + " bytes came");
  }
  return {columns.begin(), columns.end()};
}

/// `blobs` are the request's inputs and raw contents.
Cloud cloud_of(std::vector<wire::Blob> blobs, const ResolvedSpec& spec, const Settings& settings,
               const Allocator& staging) {
  const auto is_input = [](const auto& blob) { return blob.field == Message::kInputsFieldNumber; };
  if (const auto inputs = std::ranges::count_if(blobs, is_input); inputs != 1) {
    throw InvalidArgument("the model takes one input, 'points', not " + std::to_string(inputs));
  }
  const auto raw = std::ranges::partition(blobs, is_input);
  Input input;
  const auto typed =
      wire::parse({&blobs.front().piece.bytes, 1}, input, {Input::kContentsFieldNumber}, staging);
  refuse_extensions(input.name(), input.parameters());
  if (raw.size() + typed.size() > 1) {
    throw InvalidArgument("points must come once, in raw_input_contents or in its own contents");
  }

  wire::Piece points = raw.empty() ? wire::Piece{} : raw.front().piece;
  if (!typed.empty()) points = typed_values(typed.front().piece, staging);
  const auto columns = check_input(input, spec, settings, points.bytes.size());
  Cloud cloud = Cloud::packed(points.bytes, ScalarType::float32, columns);
  cloud.owner = points.owner;
  return cloud;
}

}  // namespace

DecodedRequest decode(wire::Parts message, const Models& models, const Allocator& staging,
                      Wanted& wanted) {
  Message request;
  std::vector<wire::Blob> blobs = wire::parse(
      message, request, {Message::kInputsFieldNumber, Message::kRawInputContentsFieldNumber},
      staging, transport::spread);
  const Settings settings = settings_of(request.parameters());
  wanted = {request.model_name(), request.id(), named_outputs(request)};
  DecodedRequest decoded = without_points(models, request, settings, wanted.outputs);
  decoded.frames.emplace_back(cloud_of(std::move(blobs), decoded.spec, settings, staging));
  return decoded;
}

wire::Pieces encode(const Wanted& wanted, const Result& result) {
  inference::ModelInferResponse reply;
  reply.set_model_name(wanted.model);
  reply.set_model_version(std::string(only_version));
  reply.set_id(wanted.id);
  Parameters& parameters = *reply.mutable_parameters();
  parameters["grid_size"].set_string_param(join(result.grid_size, ","));
  for (const auto& [name, member] : stats_members) {
    parameters[std::string(name)].set_int64_param(result.stats.front().*member);
  }

  std::vector<wire::Blob> blobs;
  const auto add = [&](std::size_t place) {
    const auto& [name, member] = result_tensors[place];
    const Tensor& tensor = result.*member;
    if (!tensor.present()) return;
    auto& output = *reply.add_outputs();
    output.set_name(std::string(name));
    output.set_datatype(datatype_of(tensor.type));
    output.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
    blobs.push_back({inference::ModelInferResponse::kRawOutputContentsFieldNumber,
                     {tensor.bytes(), tensor.owner}});
  };
  std::ranges::for_each(wanted.outputs, add);
  for (std::size_t i = 0; wanted.outputs.empty() && i < result_tensors.size(); ++i) add(i);
  return wire::serialize(reply, blobs);
}

}  // namespace pillarize::server::oip
