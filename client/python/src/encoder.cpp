#include "pillarize/encoder.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "pillarize/io/weights.hpp"
#include "pillarize/text.hpp"

namespace pillarize::python {
namespace {

template <typename Real>
using Array = nb::ndarray<const Real, nb::c_contig, nb::device::cpu>;
using Names = std::vector<std::string>;
using Prefix = std::optional<std::string>;

std::vector<float> to_vector(const Array<float>& array) {
  return {array.data(), array.data() + array.size()};
}

nb::bytes to_bytes(const std::vector<float>& values) {
  return nb::bytes(values.data(), values.size() * sizeof(float));
}

void construct(Encoder* self, const std::vector<std::pair<Array<float>, Array<float>>>& arrays,
               std::int64_t max_points) {
  std::vector<Layer> layers;
  layers.reserve(arrays.size());
  for (const auto& [weights, bias] : arrays)
    layers.push_back({to_vector(weights), to_vector(bias)});
  new (self) Encoder(std::move(layers), max_points);
}

nb::list layers_of(const Encoder& encoder) {
  nb::list layers;
  for (const Layer& layer : encoder.layers()) {
    layers.append(nb::make_tuple(to_bytes(layer.weights), to_bytes(layer.bias)));
  }
  return layers;
}

/// `read` gives the array of a name, as float64.
Encoder from_state(const Names& names, const nb::callable& read, float epsilon, Prefix prefix) {
  const auto weights = [&](const std::string& name) {
    const auto array = nb::cast<Array<double>>(read(name));
    return io::Weights{{array.shape_ptr(), array.shape_ptr() + array.ndim()},
                       {array.data(), array.data() + array.size()}};
  };
  return io::encoder_from_state(names, weights, {epsilon, std::move(prefix)});
}

}  // namespace

void bind_encoder(nb::module_& module) {
  using namespace nb::literals;
  // As text, since the float's own value is not the number that configs have.
  module.def("stock_epsilon", [] { return to_text(BatchNorm{}.epsilon); });
  nb::class_<Encoder>(module, "Encoder")
      .def("__init__", construct)
      .def("layers", layers_of)
      .def_prop_ro("max_points", &Encoder::max_points);
  module.def(
      "load_encoder",
      [](const std::filesystem::path& path, float epsilon, const Prefix& prefix) {
        return without_gil([&] { return io::load_encoder(path, {epsilon, prefix}); });
      },
      "path"_a, "epsilon"_a, "prefix"_a.none());
  module.def("encoder_from_state", from_state, "names"_a, "read"_a, "epsilon"_a, "prefix"_a.none());
  module.def(
      "encoder_prefix",
      [](const Names& names, const Prefix& prefix) {
        return io::encoder_prefix(names, {.prefix = prefix});
      },
      "names"_a, "prefix"_a.none());
}

}  // namespace pillarize::python
