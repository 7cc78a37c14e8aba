#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"
#include "pillarize/io/cloud_file.hpp"
#include "pillarize/io/config.hpp"
#include "pillarize/io/npz.hpp"
#include "pillarize/io/scene.hpp"

namespace pillarize::python {
namespace {

using Names = std::vector<std::string>;
using Path = std::filesystem::path;

nb::tuple load_config(const Path& path, bool training) {
  const io::Config config = io::load_config(path, training ? io::Phase::train : io::Phase::test);
  return nb::make_tuple(config.spec, config.columns, config.notes);
}

/// The points of a .bin or .npy as an [N, C] array, and the names of its columns.
nb::tuple read_scan(const Path& path, const std::optional<Tensor>& contents, const Names& given,
                    const Names& assumed) {
  const io::Columns columns{.given = given, .assumed = assumed};
  const Pool pool = host_pool();
  Cloud cloud = without_gil([&] {
    const io::Bytes file =
        contents ? io::Bytes{contents->bytes(), contents->owner} : io::read_file(path, pool);
    return io::naming(path, [&] { return io::parse_cloud(file, path, columns); });
  });
  Names names;
  for (const Field& field : cloud.fields) names.push_back(field.name);
  const Tensor points{.data = const_cast<std::byte*>(cloud.data.data()),
                      .type = cloud.fields.at(0).type,
                      .shape = {static_cast<std::int64_t>(cloud.size()), std::ssize(names)},
                      .owner = cloud.owner};
  return nb::make_tuple(to_python(points), names);
}

void write_result(const Path& path, const Spec& stated, const Tensors& tensors,
                  const Counts& counts, const std::string& source) {
  const ResolvedSpec spec = resolve(stated);
  const Result result = to_result(tensors, counts, spec.grid_size);
  without_gil([&] { io::write_result(path, result, spec, source); });
}

nb::tuple read_result(const Path& path) {
  const Pool pool = host_pool();
  const io::StoredResult stored = without_gil([&] { return io::read_result(path, pool); });
  return nb::make_tuple(stored.spec, to_python(stored.result));
}

nb::object street_scene(std::uint64_t seed, std::size_t points) {
  const auto values = std::make_shared<std::vector<float>>(
      without_gil([&] { return io::street_scene({.seed = seed, .points = points}); }));
  return to_python(
      Tensor{.data = values->data(), .shape = {std::ssize(*values) / 4, 4}, .owner = values});
}

}  // namespace

void bind_files(nb::module_& module) {
  module.def("load_config", load_config);
  module.def("read_scan", read_scan, nb::arg("path"), nb::arg("contents").none(), nb::arg("given"),
             nb::arg("assumed"));
  module.def("write_result", write_result);
  module.def("read_result", read_result);
  module.def("street_scene", street_scene);
}

}  // namespace pillarize::python
