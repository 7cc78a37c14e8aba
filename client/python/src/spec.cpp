#include "pillarize/spec.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "pillarize/io/config.hpp"
#include "pillarize/spec_keys.hpp"

namespace pillarize::python {
namespace {

using Texts = std::map<std::string, std::string>;

Spec from_texts(const Texts& texts) {
  Spec spec;
  for (const auto& [key, text] : texts) set_key(spec, key, text);
  return spec;
}

Texts to_texts(const Spec& spec) {
  Texts texts;
  for (const SpecKey& key : spec_keys()) {
    if (auto text = key.get(spec)) texts.emplace(key.name, *std::move(text));
  }
  return texts;
}

nb::dict resolved_values(const Spec& stated) {
  const ResolvedSpec spec = resolve(stated);
  nb::dict values;
  values["range"] = nb::tuple(nb::cast(spec.range));
  values["voxel_size"] = nb::tuple(nb::cast(spec.voxel_size));
  values["grid_size"] = nb::tuple(nb::cast(spec.grid_size));
  values["max_points"] = spec.max_points;
  values["max_pillars"] = spec.max_pillars;
  values["fields"] = nb::tuple(nb::cast(spec.fields));
  values["layout"] = spec.layout ? std::optional(name_of(*spec.layout)) : std::nullopt;
  values["channels"] = nb::tuple(nb::cast(spec.channels));
  values["dtype"] = name_of(spec.dtype);
  values["fixed_shape"] = spec.fixed_shape;
  values["point_map"] = spec.point_map;
  values["scale"] = spec.scale;
  values["fill"] = spec.fill;
  values["min_range"] = spec.min_range;
  values["sweep_min_range"] = spec.sweep_min_range;
  values["clip_z"] = spec.clip_z;
  return values;
}

}  // namespace

void bind_spec(nb::module_& module) {
  nb::class_<Spec>(module, "Spec")
      .def("__init__", [](Spec* self, const Texts& texts) { new (self) Spec(from_texts(texts)); })
      .def("texts", to_texts)
      .def("merge", merge)
      .def("resolved_values", resolved_values)
      .def("resolved_yaml", [](const Spec& spec) { return io::to_yaml(resolve(spec).to_spec()); });
  module.def("parse_spec", io::parse_spec);
  module.def("preset_names", preset_names);
  module.def("key_names", [] {
    std::vector<std::string_view> names;
    for (const SpecKey& key : spec_keys()) names.push_back(key.name);
    return names;
  });
}

}  // namespace pillarize::python
