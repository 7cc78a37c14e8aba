#include <gmock/gmock.h>

#include "pillarize/spec_keys.hpp"
#include "pillarize/voxelizer.hpp"
#include "support/random_job.hpp"

namespace pillarize::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Keys = std::vector<std::pair<std::string, std::string>>;

ResolvedSpec kitti_with(const Keys& keys) {
  Spec spec{.preset = "kitti"};
  for (const auto& [key, text] : keys) set_key(spec, key, text);
  return resolve(spec);
}

TEST(Spec, PresetsHaveTheirPublishedGrids) {
  const std::map<std::string, GridSize> grids{
      {"kitti", {432, 496, 1}},          {"nuscenes", {512, 512, 1}},
      {"waymo", {468, 468, 1}},          {"autoware", {480, 480, 1}},
      {"kitti-voxel", {1408, 1600, 40}}, {"nuscenes-voxel", {1440, 1440, 40}}};
  EXPECT_EQ(preset_names().size(), grids.size());
  for (const auto& [name, grid] : grids) EXPECT_EQ(resolve({.preset = name}).grid_size, grid);
}

TEST(Spec, GridSizeIsRoundedOrStated) {
  EXPECT_EQ(
      kitti_with({{"range", "-75.2,0,-3,75.2,1,1"}, {"voxel_size", "0.1,0.1,4"}}).grid_size[0],
      1504);
  EXPECT_EQ(kitti_with({{"range", "-10,0,-3,40,16,1"}, {"grid_size", "313,100,1"}}).grid_size[0],
            313);
}

TEST(Spec, OneLayerPresetsStayOneLayer) {
  const ResolvedSpec taller = kitti_with({{"range", "0,0,-10,16,16,7.3"}});
  EXPECT_EQ(taller.grid_size, (GridSize{100, 100, 1}));
  EXPECT_EQ(resolve({.preset = "kitti-voxel", .range = {{0, 0, 0, 1, 1, 1}}}).grid_size[2], 10);
}

TEST(Spec, WholeNumbersMayBeWrittenAsFloats) {
  Spec spec;
  set_key(spec, "max_points", "20.0");
  set_key(spec, "max_pillars", "4e4");
  EXPECT_EQ(spec, (Spec{.max_points = 20, .max_pillars = 40'000}));
}

TEST(Spec, LayoutsAreListsOfChannels) {
  EXPECT_THAT(kitti_with({{"layout", "mmdet3d-legacy"}}).channels,
              ElementsAre("dc_x", "dc_y", "dc_z", "intensity", "dm_x", "dm_y", "dm_z", "dc_x",
                          "dc_y", "dc_z"));
  EXPECT_THAT(kitti_with({{"layout", "pointpillars"}}).channels,
              ElementsAre("x", "y", "z", "intensity", "dm_x", "dm_y", "dm_z", "dc_x", "dc_y"));
  EXPECT_EQ(kitti_with({{"layout", "openpcdet"}}).channels.back(), "dc_z");
  EXPECT_TRUE(kitti_with({{"layout", "dynamic"}}).point_map);
}

TEST(Spec, MergingDropsWhatAChangeOutdates) {
  const Spec base = kitti_with({{"layout", "openpcdet"}}).to_spec();
  const ResolvedSpec changed =
      resolve(merge(base, {.voxel_size = {{0.32, 0.32, 4}}, .channels = {{"z"}}}));
  EXPECT_EQ(changed.grid_size, (GridSize{216, 248, 1}));
  EXPECT_THAT(changed.channels, ElementsAre("z"));
}

TEST(Spec, ScalesMayBeFractions) {
  EXPECT_EQ(kitti_with({{"scale", " intensity = 1/255 "}}).scale.at("intensity"), 1.0 / 255);
}

TEST(Spec, RefusalsNameTheKeyAndTheValue) {
  const std::vector<std::pair<Keys, std::string>> cases{
      {{{"range", "-10,0,-3,40,16,1"}}, "round to 312 and others to 313"},
      {{{"range", "5,0,-3,5,16,1"}}, "range: x runs from 5 to 5"},
      {{{"range", "0,0,-3,1,inf,1"}}, "range: y runs from 0 to inf"},
      {{{"range", "0,1,2"}}, "range: '0,1,2' has 3 values, not 6"},
      {{{"voxel_size", "0,1,1"}}, "voxel_size: 0 is"},
      {{{"voxel_size", "1,nan,1"}}, "voxel_size: nan is"},
      {{{"voxel_size", "1,1,100"}}, "at least one"},
      {{{"voxel_size", "1e-9,1,1"}}, "the limit is 16777216"},
      {{{"range", "0,0,0,1e6,1e6,1e6"}, {"voxel_size", "1,1,1"}}, "the limit is 281474976710656"},
      {{{"grid_size", "400,496,1"}}, "grid_size: 400 does not fit"},
      {{{"max_points", "32.5"}}, "max_points: '32.5' is not a whole number"},
      {{{"max_pillars", "-1"}}, "max_pillars: -1"},
      {{{"max_pionts", "32"}},
       "unknown key 'max_pionts' (set to '32'); the keys are preset, range"},
      {{{"preset", "kiti\n\x1b"}}, "preset: 'kiti\\n\\x1b' is not one of kitti, nuscenes"},
      {{{"layout", "pfn"}}, "layout: 'pfn' is not one of raw, pointpillars"},
      {{{"dtype", "int8"}}, "dtype: 'int8'"},
      {{{"fields", "y,x,z"}}, "fields: 'y,x,z' does not start"},
      {{{"fields", "x,y,z,a,a"}}, "fields: 'a' appears twice"},
      {{{"fields", "x,y,z,dm_x"}}, "derived channel"},
      {{{"channels", "x,ring"}}, "channels: 'ring' is not one of x, y, z, intensity, dm_x"},
      {{{"channels", "x"}, {"layout", "raw"}}, "both set"},
      {{{"fields", "x,y,z,distance"}, {"channels", "distance"}}, "could be the field"},
      {{{"scale", "x=2"}}, "scale: 'x' is not one of the fields after"},
      {{{"scale", "intensity=1/0"}}, "scale: intensity=inf"},
      {{{"fill", "intensity"}}, "field=number"},
      {{{"min_range", "-1"}}, "min_range: -1"},
      {{{"layout", "dynamic"}, {"fixed_shape", "true"}}, "fixed_shape"},
  };
  for (const auto& refused : cases) {
    EXPECT_THAT([&] { kitti_with(refused.first); },
                ThrowsMessage<InvalidArgument>(HasSubstr(refused.second)));
  }
  EXPECT_THAT([] { resolve({}); }, ThrowsMessage<InvalidArgument>(HasSubstr("range is not set")));
}

TEST(Spec, AnOutputTooLargeToAddressIsRefused) {
  const ResolvedSpec spec =
      kitti_with({{"max_pillars", "2000000000"}, {"max_points", "1000"}, {"fixed_shape", "true"}});
  EXPECT_THAT([&] { capacity(spec, std::vector<Frame>(1)); },
              ThrowsMessage<InvalidArgument>(HasSubstr("max_pillars")));
}

TEST(Spec, AnySpecSurvivesBeingText) {
  for (std::uint32_t seed = 0; seed < 200; ++seed) {
    const ResolvedSpec original = resolve(random_job(seed, 0).spec);
    Spec copy;
    for (const SpecKey& key : spec_keys()) {
      if (const auto text = key.get(original.to_spec())) set_key(copy, key.name, *text);
    }
    ASSERT_TRUE(resolve(copy) == original) << seed;
  }
}

}  // namespace
}  // namespace pillarize::test
