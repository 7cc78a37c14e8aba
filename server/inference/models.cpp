#include "server/inference/models.hpp"

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <utility>
#include <vector>

#include "pillarize/outline.hpp"
#include "pillarize/spec_keys.hpp"
#include "pillarize/text.hpp"
#include "proto/status.hpp"
#include "server/checks.hpp"

namespace pillarize::server::oip {
namespace {

constexpr std::int64_t any_size = -1;

inference::DataType type_of(ScalarType type) {
  if (type == ScalarType::int32) return inference::TYPE_INT32;
  return type == ScalarType::float16 ? inference::TYPE_FP16 : inference::TYPE_FP32;
}

void describe(inference::ModelMetadataResponse::TensorMetadata& entry, std::string_view name,
              const Tensor& tensor) {
  entry.set_name(std::string(name));
  entry.set_datatype(datatype_of(tensor.type));
  entry.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
}

/// For a ModelInput or a ModelOutput.
void configure(auto& entry, const inference::ModelMetadataResponse::TensorMetadata& tensor) {
  entry.set_name(tensor.name());
  inference::DataType type{};
  if (inference::DataType_Parse("TYPE_" + tensor.datatype(), &type)) entry.set_data_type(type);
  *entry.mutable_dims() = tensor.shape();
}

}  // namespace

std::string datatype_of(ScalarType type) {
  return inference::DataType_Name(type_of(type)).substr(std::string_view("TYPE_").size());
}

Models::Models(const Config& config) : config_(config), specs_(config.models) {
  for (const std::string& name : preset_names()) specs_.try_emplace(name, Spec{.preset = name});
}

const Spec& Models::find(const std::string& name, const std::string& version) const {
  if (!std::ranges::all_of(version, [](char digit) { return digit >= '0' && digit <= '9'; })) {
    throw InvalidArgument("the model version '" + version + "' is not a whole number");
  }
  const auto found = specs_.find(name);
  if (found == specs_.end()) {
    throw wire::Refusal(wire::Code::not_found, "unknown model '" + name + "'; this server has " +
                                                   join(specs_ | std::views::keys, ","));
  }
  if (!version.empty() && version != only_version) {
    throw wire::Refusal(wire::Code::not_found, "model '" + name + "' has only version " +
                                                   std::string(only_version) + ", not " + version);
  }
  return found->second;
}

inference::ModelMetadataResponse Models::metadata(const std::string& name,
                                                  const std::string& version) const {
  const ResolvedSpec spec = resolve(find(name, version));
  inference::ModelMetadataResponse reply;
  reply.set_name(name);
  reply.add_versions(std::string(only_version));
  // Triton's clients have no `properties`, so this is where they can see the columns.
  reply.set_platform("pillarize(" + join(input_columns(spec), ",") + ")");
  describe(*reply.add_inputs(), input_name, {.shape = {any_size, std::ssize(input_columns(spec))}});
  const Result result =
      outline(spec, outputs_for(spec, encoding_of(config_, name)),
              {.frames = 1, .rows = spec.fixed_shape ? spec.max_pillars : any_size});
  for (const auto& [output, member] : result_tensors) {
    if ((result.*member).present()) describe(*reply.add_outputs(), output, result.*member);
  }
  const Spec complete = spec.to_spec();
  for (const SpecKey& key : spec_keys()) {
    if (const auto value = key.get(complete)) {
      (*reply.mutable_properties())[std::string(key.name)] = *value;
    }
  }
  return reply;
}

inference::ModelConfigResponse Models::config(const std::string& name,
                                              const std::string& version) const {
  const inference::ModelMetadataResponse model = metadata(name, version);
  inference::ModelConfigResponse reply;
  inference::ModelConfig& config = *reply.mutable_config();
  config.set_name(name);
  config.set_platform(model.platform());
  config.set_backend("pillarize");
  for (const auto& input : model.inputs()) configure(*config.add_input(), input);
  for (const auto& output : model.outputs()) configure(*config.add_output(), output);
  for (const auto& [key, value] : model.properties()) {
    (*config.mutable_parameters())[key].set_string_value(value);
  }
  return reply;
}

}  // namespace pillarize::server::oip
