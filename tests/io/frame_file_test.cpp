#include "pillarize/io/frame_file.hpp"

#include "scratch.hpp"

namespace pillarize::io {
namespace {

using testing::HasSubstr;

TEST(FrameFile, TakesEachFormOfTransform) {
  for (const std::string form : {"[-1, 0, 0, 5, 0, -1, 0, 6, 0, 0, 1, 7]",
                                 "[-1, 0, 0, 5, 0, -1, 0, 6, 0, 0, 1, 7, 0, 0, 0, 1]",
                                 "[[-1, 0, 0, 5], [0, -1, 0, 6], [0, 0, 1, 7]]",
                                 "{rotation: [0, 0, 0, 1], translation: [5, 6, 7]}"}) {
    EXPECT_EQ(parse_frame_file("clouds: [{file: a.bin, transform: " + form + "}]")[0].transform,
              (Transform{-1, 0, 0, 5, 0, -1, 0, 6, 0, 0, 1, 7}))
        << form;
  }
}

TEST(FrameFile, KeepsEveryDigitOfAStamp) {
  EXPECT_EQ(parse_frame_file("clouds: [{file: a.bin, pose: {}, stamp_ns: 1700000000050000001}]")[0]
                .stamp_ns,
            1700000000050000001);
}

TEST(FrameFile, NamesItsMistakes) {
  for (const auto& [clouds, words] : std::vector<std::pair<std::string, std::string>>{
           {"[]", "1 to 4096"},
           {"[a.bin]\npreset: kitti", "one key"},
           {"\n- a.bin\n- {file: b.bin, lag: 1}", "line 3: 'lag' is not one of"},
           {"[{time_lag: 1}]", "no file"},
           {"[{file: a, time_lag: .nan}]", "finite"},
           {"[{file: a, transform: [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 5, 6, 7, 1]}]",
            "transposed"},
           {"[{file: a, transform: [[1, 0, 0], [0, 1, 0], [0, 0, 1]]}]", "4 numbers"},
           {"[{file: a, pose: {}}]", "go together"},
           {"[{file: a, pose: {}, stamp_ns: 1.7e18}]", "whole number"},
           {"[{file: a, pose: {}, stamp_ns: 1}, b]", "every cloud"},
       }) {
    EXPECT_THAT(test::refusal([&, text = clouds] { parse_frame_file("clouds: " + text); }),
                HasSubstr(words));
  }
}

}  // namespace
}  // namespace pillarize::io
