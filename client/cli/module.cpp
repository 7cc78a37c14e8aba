#include "module.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "pillarize/error.hpp"

namespace pillarize::cli {

const void* open_module(const std::string& name) {
  const auto path = std::filesystem::read_symlink("/proc/self/exe").parent_path() /
                    PILLARIZE_MODULE_FOLDER / (name + ".so");
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  const void* module = library == nullptr ? nullptr : dlsym(library, "pillarize_module");
  if (module == nullptr) throw Error(std::string("cannot load a part of pillarize: ") + dlerror());
  return module;
}

}  // namespace pillarize::cli
