#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "pillarize/error.hpp"

namespace pillarize::test {

/// A test with a folder of its own.
class Scratch : public testing::Test {
 protected:
  Scratch() {
    std::string name = std::filesystem::temp_directory_path() / "pillarize-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw Error("cannot make " + name);
    folder = name;
  }
  ~Scratch() override { std::filesystem::remove_all(folder); }

  std::filesystem::path write(const std::string& name, std::string_view content) {
    std::filesystem::create_directories((folder / name).parent_path());
    std::ofstream(folder / name, std::ios::binary) << content;
    return folder / name;
  }

  std::filesystem::path folder;
};

/// The message with which `call` refuses its input, or "accepted".
template <typename Call>
std::string refusal(const Call& call) {
  try {
    call();
  } catch (const InvalidArgument& error) {
    return error.what();
  }
  return "accepted";
}

}  // namespace pillarize::test
