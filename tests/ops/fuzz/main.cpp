// libFuzzer's entry points. The first argument is the corpus, a folder named after its decoder.

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "fuzz/decoders.hpp"

namespace {

using pillarize::test::Decoder;
using pillarize::test::decoders;

const Decoder* decoder = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const std::filesystem::path corpus = *argc > 1 ? (*argv)[1] : "";
  decoder = std::ranges::find(decoders, corpus.filename().native(), &Decoder::name);
  if (decoder == decoders.end()) throw std::invalid_argument("no decoder is " + corpus.string());
  std::filesystem::create_directories(corpus);
  int number = 0;
  for (const std::string& seed : decoder->seeds()) {
    std::ofstream(corpus / ("seed-" + std::to_string(number++))) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  decoder->run(std::as_bytes(std::span(data, size)));
  return 0;
}
// NOLINTEND(readability-identifier-naming)
