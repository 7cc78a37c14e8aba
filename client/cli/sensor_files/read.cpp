#include <dlfcn.h>

#include <filesystem>

#include "pillarize/error.hpp"
#include "sensor_file.hpp"

namespace pillarize::cli {
namespace {

auto load_decoder() {
  const auto path =
      std::filesystem::read_symlink("/proc/self/exe").parent_path() / PILLARIZE_PCL_DECODER;
  void* module = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* function = module == nullptr ? nullptr : dlsym(module, "pillarize_decode");
  if (function == nullptr) {
    throw Error(std::string("PCD and PLY files need PCL, which did not load: ") + dlerror());
  }
  return reinterpret_cast<decltype(&pillarize_decode)>(function);
}

}  // namespace

Cloud decode(const SensorFile& file) {
  static const auto decoder = load_decoder();
  Cloud cloud;
  decoder(file, cloud);
  return cloud;
}

}  // namespace pillarize::cli
