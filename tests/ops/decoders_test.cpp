// The fuzzer's targets, on seeded mutations that need no special build.

#include "fuzz/decoders.hpp"

#include <gtest/gtest.h>

#include <random>

#include "messages.hpp"

namespace pillarize::test {
namespace {

void mutate(std::string& input, const std::string& other, std::mt19937& dice) {
  const std::size_t place = dice() % input.size();
  switch (dice() % 6) {
    case 0:
      input.resize(place + 1);
      break;
    case 1:
      input.insert(place, other.substr(dice() % other.size(), dice() % 32));
      break;
    case 2:
      input[place] = "\x00\x01\x7F\x80\xFF"[dice() % 5];
      break;
    default:
      input[place] = static_cast<char>(static_cast<unsigned>(input[place]) ^ (1U << dice() % 8));
  }
}

class EachDecoder : public testing::TestWithParam<Decoder> {};

INSTANTIATE_TEST_SUITE_P(Fuzz, EachDecoder, testing::ValuesIn(decoders),
                         [](const auto& test) { return std::string(test.param.name); });

TEST_P(EachDecoder, AcceptsItsSeeds) {
  for (const std::string& seed : GetParam().seeds()) EXPECT_TRUE(GetParam().run(bytes_of(seed)));
}

TEST_P(EachDecoder, RefusesDamagedInputOrIsRightAboutIt) {
  constexpr int tries = 10'000;
  const std::vector<std::string> seeds = GetParam().seeds();
  std::mt19937 dice(1);
  int accepted = 0;
  for (int i = 0; i < tries; ++i) {
    std::string input = seeds[dice() % seeds.size()];
    for (auto left = 1 + dice() % 3; left > 0; --left) {
      mutate(input, seeds[dice() % seeds.size()], dice);
    }
    ASSERT_NO_THROW(accepted += GetParam().run(bytes_of(input))) << testing::PrintToString(input);
  }
  EXPECT_GT(accepted, tries / 50);
  EXPECT_LT(accepted, tries * 9 / 10);
}

TEST(Findings, AFieldWithoutANameAmongNamedOnesIsPassedOver) {
  const std::vector<float> values{-50, 1, 2, 0, 0.5F};
  const Job job{{.preset = "kitti"}, {Cloud::packed(values, {"", "x", "y", "z", "intensity"})}};
  EXPECT_TRUE(decoders[0].run(bytes_of(request_for(job, false))));
}

}  // namespace
}  // namespace pillarize::test
