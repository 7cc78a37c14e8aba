#pragma once

#include <nanobind/nanobind.h>

#include <cstring>
#include <exception>

#include "gil.hpp"
#include "pillarize/fork.hpp"
#include "pillarize/memory.hpp"

namespace pillarize::python {

namespace nb = nanobind;

void bind_arrays(nb::module_& module);
void bind_encoder(nb::module_& module);
void bind_files(nb::module_& module);
void bind_spec(nb::module_& module);
void bind_sweeps(nb::module_& module);
void bind_training(nb::module_& module);
void bind_voxelizer(nb::module_& module);

/// This process's pool for results that no voxelizer owns.
Pool host_pool();

/// Raises `Thrown` as the class of that name in errors.py. Later registrations are tried first.
template <typename Thrown>
void translate(const char* name) {
  nb::object type = nb::module_::import_("pillarize.errors").attr(name);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* raised) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Thrown& error) {
          // A message may quote a file's name or contents, which need not be UTF-8.
          const auto message = nb::steal(
              PyUnicode_DecodeUTF8(error.what(), std::strlen(error.what()), "backslashreplace"));
          PyErr_SetObject(static_cast<PyObject*>(raised), message.ptr());
        }
      },
      type.release().ptr());
}

}  // namespace pillarize::python
