#pragma once

#include <string>

// gRPC, ONNX and Cairo take longer to load than a scan takes to convert, so the code that needs
// each is a module, opened on first use.
namespace pillarize::cli {

/// The address of the module's `pillarize_module`. Throws Error.
const void* open_module(const std::string& name);

/// What the module `Module::name` offers.
template <typename Module>
const Module& load() {
  static const void* const module = open_module(Module::name);
  return *static_cast<const Module*>(module);
}

}  // namespace pillarize::cli
