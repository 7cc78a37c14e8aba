#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"
#include "pillarize/io/cloud_file.hpp"
#include "pillarize/io/npz.hpp"
#include "pillarize/io/scene.hpp"

namespace pillarize::python {
namespace {

using Names = std::vector<std::string>;
using Path = std::filesystem::path;

nb::bytes to_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }

/// The points as rows of bytes; each field's name, offset and type; and any warnings.
nb::tuple read_scan(const Path& path, const std::optional<Tensor>& contents, const Names& given,
                    const Names& assumed, const Spec& spec) {
  const io::Columns columns{given, assumed, resolve(spec)};
  const Pool pool = host_pool();
  Names doubts;
  const Cloud cloud = without_gil([&] {
    io::check_cloud_suffix(path);
    const io::Bytes file =
        contents ? io::Bytes{contents->bytes(), contents->owner} : io::read_file(path, pool);
    return io::parse_cloud(
        file, path, columns, [&](const std::string& doubt) { doubts.push_back(doubt); }, pool);
  });
  nb::list fields;
  for (const auto& [name, offset, type] : cloud.fields) {
    fields.append(nb::make_tuple(to_bytes(name), offset, std::string(name_of(type))));
  }
  nb::list warnings;
  for (const std::string& doubt : doubts) warnings.append(to_bytes(doubt));
  const Tensor rows{.data = const_cast<std::byte*>(cloud.data.data()),
                    .type = ScalarType::uint8,
                    .shape = {static_cast<std::int64_t>(cloud.size()),
                              static_cast<std::int64_t>(cloud.point_step)},
                    .owner = cloud.owner};
  return nb::make_tuple(to_python(rows), fields, warnings);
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
  module.def("read_scan", read_scan, nb::arg("path"), nb::arg("contents").none(), nb::arg("given"),
             nb::arg("assumed"), nb::arg("spec"));
  module.def("write_result", write_result);
  module.def("read_result", read_result);
  module.def("street_scene", street_scene);
}

}  // namespace pillarize::python
