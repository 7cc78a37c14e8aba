#include "pillarize/spec.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "pillarize/inspect.hpp"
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
  for (const SpecKey& key : spec_keys()) {
    if (key.resolved == nullptr) continue;
    const nb::object value = nb::cast(key.resolved(spec));
    values[nb::cast(key.name)] = nb::isinstance<nb::list>(value) ? nb::tuple(value) : value;
  }
  return values;
}

nb::tuple load_config(const std::filesystem::path& path, bool training,
                      std::string_view loader_steps, const Spec& keys) {
  const io::Config config = io::load_config(path, {training ? io::Phase::train : io::Phase::test,
                                                   io::parse_loader_steps(loader_steps), keys});
  return nb::make_tuple(config.spec, config.notes);
}

}  // namespace

void bind_spec(nb::module_& module) {
  nb::class_<Spec>(module, "Spec")
      .def("__init__", [](Spec* self, const Texts& texts) { new (self) Spec(from_texts(texts)); })
      .def("texts", to_texts)
      .def("merge", merge)
      .def("for_encoder", for_encoder)
      .def("resolved_values", resolved_values)
      .def("resolved_yaml", [](const Spec& spec) { return io::to_yaml(resolve(spec)); });
  module.def("load_config", load_config);
  module.def("should_apply", [](const std::vector<std::string>& steps, std::string_view choice) {
    return io::should_apply(steps, io::parse_loader_steps(choice));
  });
  module.def("parse_spec", io::parse_spec);
  module.def("axis_cells", [](double min, double max, double size) {
    return axis_cells(min, max, size).rounded;
  });
  module.def("preset_names", preset_names);
  module.def("key_names", [] {
    std::vector<std::string_view> names;
    for (const SpecKey& key : spec_keys()) names.push_back(key.name);
    return names;
  });
}

}  // namespace pillarize::python
