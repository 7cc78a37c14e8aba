#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <string>

#include "pillarize/error.hpp"
#include "support/folder.hpp"

namespace pillarize::test {

/// A test with a folder of its own.
class Scratch : public testing::Test {
 protected:
  std::filesystem::path write(const std::string& name, std::string_view content) {
    return folder.write(name, content);
  }

  Folder folder;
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
