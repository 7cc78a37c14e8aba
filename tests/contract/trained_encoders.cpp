// Apart from encoders.cpp, since it needs the weights' readers.

#include <sstream>

#include "pillarize/io/weights.hpp"
#include "support/golden.hpp"
#include "support/implementation.hpp"
#include "support/reference.hpp"

namespace pillarize::test {
namespace {

TEST_P(Contract, TrainedEncodersOnRealFrames) {
  SKIP_WITHOUT_DATA();
  SKIP_WITHOUT_ENCODERS();
  const auto rows = golden_table("encoders.tsv");
  ASSERT_EQ(rows.size(), 2);
  for (const auto& row : rows) {
    Spec spec{.preset = row.at("preset")};
    std::istringstream channels(row.at("channels"));
    spec.channels.emplace();
    for (std::string name; std::getline(channels, name, ',');) spec.channels->push_back(name);
    const std::string file = read_file(data_folder() / row.at("file"));
    const Frame frame(
        Cloud::packed(std::as_bytes(std::span(file)), ScalarType::float32, resolve(spec).fields));
    const Encoding encoding{io::load_encoder(data_folder() / row.at("encoder"))};
    const Result result = GetParam().make_encoder(spec, encoding)(std::span(&frame, 1));
    EXPECT_EQ(result.features.shape.at(0), std::stoi(row.at("pillars")));
    EXPECT_EQ(digest(result.features), row.at("features")) << row.at("encoder");
  }
}

}  // namespace
}  // namespace pillarize::test
